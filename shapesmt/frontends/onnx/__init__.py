"""ONNX models. Importing anything here needs the `onnx` extra."""
