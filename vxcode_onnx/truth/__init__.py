"""Ground truth: reading it, and judging detections and heat maps by it."""
