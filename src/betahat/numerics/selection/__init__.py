"""Searches among a fit's terms, from its root alone: `stepwise`, and the exact `best_subsets`.
Both work on the `columns` of the terms, which are made independent once, beforehand.
"""
