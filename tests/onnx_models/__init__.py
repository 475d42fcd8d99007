"""Published ONNX models, held against onnxruntime and beside the peers. They are downloaded."""
