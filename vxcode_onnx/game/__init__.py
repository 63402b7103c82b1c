"""Turn masks and sets of cells into rewards. Knows nothing of search."""
