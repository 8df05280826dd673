"""`lm_by`. `labels` says which group a row is in, and `grouped` reads the rows group by group.
Most groups are solved `together`, in one pass; the rest are fitted `separately`, by `lm` itself.
"""
