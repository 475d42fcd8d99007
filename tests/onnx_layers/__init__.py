"""Random one-node models of ONNX's layers, held against onnxruntime at symbolic sizes."""
