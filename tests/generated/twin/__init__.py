"""The plainest methods that could work. Nothing here imports betahat."""
