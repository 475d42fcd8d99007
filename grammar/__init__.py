"""Lark grammars; installed as `shapesmt.grammar`."""
