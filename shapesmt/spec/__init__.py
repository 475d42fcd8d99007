"""Dims, tensor types, assumptions and requirements, each with its origin; and the path explorer."""
