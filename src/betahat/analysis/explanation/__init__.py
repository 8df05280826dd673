"""A fit in plain words, and its calculation step by step."""
