"""Seeded random ONNX graphs over the dims `a` and `b`."""
