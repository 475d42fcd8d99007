"""Deduced dtypes, held against the type checker of onnx."""
