"""Turn PyTorch checkpoints into self-describing ONNX files. Needs the `export` extra."""
