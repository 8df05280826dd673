"""The fitting functions, their results, and saving them."""
