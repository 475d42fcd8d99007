"""The rules of ONNX's ops, a file for each family. Importing a family registers it."""
