"""Files to tables. `read` hands a file to `delimited` (`streamed` if huge), `sheets` or `labelled`.

In text and sheets, `layout` finds the header, `body` leaves out totals and closing notes, and
`cells` decides each column's type, with `numerals` and `dates` for their spellings.
"""
