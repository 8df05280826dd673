"""Penalised paths. `training` makes a standardised problem of each fold's rows, and `tuning` solves
and scores them all: with `ridge`, or with `lasso`, which is exact by `active_set` and goes by
coordinate `descent` where that would be too large. `accuracy` checks the results at tiny lambdas.
"""
