"""`betahat open`: regression by point and click. It holds no statistics.

A click names an edit (`edits`), which gives a new `Analysis` (`state`). The `Workspace` keeps the
history of those, and `screens` draws the page from the latest, in a thread (`jobs`).
"""
