"""Deducing the loosest dtypes of a graph or a function from the schemas of its ops."""
