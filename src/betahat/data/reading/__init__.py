"""Files to tables. `read` hands each of the `paths` to `delimited` (with `records`; `streamed` if
huge), `sheets` or `labelled`. In text and sheets, `layout` finds the header, `body` drops
`totals` and closing notes, and `cells` types each column, with the help of `numerals` and `dates`.
"""
