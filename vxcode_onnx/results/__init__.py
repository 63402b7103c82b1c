"""Explanations: save, load and draw them. Knows nothing of how they were computed."""
