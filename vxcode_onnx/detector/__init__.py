"""What a model's tensors mean. Knows nothing of cells."""
