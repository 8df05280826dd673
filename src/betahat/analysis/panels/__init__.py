"""Questions about absorbed effects and instruments."""
