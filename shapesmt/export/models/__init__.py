"""Explaining the export of a model, and finding fixes that are verified by exporting again."""
