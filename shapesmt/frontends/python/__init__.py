"""The Python front end: Dims, tensors and op decorators over a Builder."""
