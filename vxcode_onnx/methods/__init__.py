"""One file a method. Knows nothing of ONNX."""
