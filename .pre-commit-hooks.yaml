# Neither hook takes a .py file: a script runs only where it is named, in its project's environment.
- id: shapesmt
  name: shapesmt
  description: Prove that every declared size of a spec or a .pt2 archive works
  entry: shapesmt check --jobs auto
  language: python
  files: (?i)\.(shape|shape\.json|pt2)$
  require_serial: true

- id: shapesmt-onnx
  name: shapesmt (ONNX)
  description: Prove that every declared size of an ONNX model works
  entry: shapesmt check --jobs auto
  language: python
  additional_dependencies: [".[onnx]"]
  files: (?i)\.(onnx|onnxtxt)$
  require_serial: true
