"""Arrays in, arrays out. Nothing here knows a column name."""
