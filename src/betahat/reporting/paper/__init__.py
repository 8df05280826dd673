"""Models side by side, for a paper."""
