"""Tests and estimates that follow from a fit's covariance."""
