"""Run an ONNX graph fast on variants of one input. Knows nothing of boxes."""
