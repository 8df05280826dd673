"""Minimising a user's function. `optimise` searches and judges the point that it finds, from the
derivatives that `curvature` measures; `profile` finds where the function has risen by enough.
"""
