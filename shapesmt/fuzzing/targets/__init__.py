"""The things that can be run. Each is imported only when it is wanted, as they need torch or onnxruntime."""
