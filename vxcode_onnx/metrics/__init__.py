"""Score an explanation. Knows nothing of who made it."""
