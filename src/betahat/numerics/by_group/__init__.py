"""Least squares in many groups at once: each group's `triangles`, and their `solutions`."""
