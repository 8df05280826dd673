"""Predictions for the periods after the data."""
