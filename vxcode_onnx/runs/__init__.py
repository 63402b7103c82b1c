"""Whole data sets: choosing, resuming, workers, and summing up."""
