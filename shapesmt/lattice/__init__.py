"""Partial tensor types: their order and their merge, inputs of such a type, and claims to have one."""
