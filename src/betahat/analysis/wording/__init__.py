"""Names and numbers as a reader who does not code should see them."""
