"""Questions about a fit."""
