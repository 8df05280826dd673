"""Absorbing factors of many levels. A factor is its rows' codes, from 0 to below its size."""
