"""Tracing a PyTorch model through the op rules. It is imported only when a model is given."""
