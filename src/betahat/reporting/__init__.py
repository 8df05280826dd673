"""Plots and documents, drawn from results."""
