"""Files to tables.

`read` hands each of the `paths` to `delimited` (with `records`; `streamed` if huge), `sheets` (with
`workbook_xml`), `parquet` or `labelled`. Text and sheets then take three steps:

1. `layout` places the table: `head` finds its body among the first rows, and `header` its names.
2. `body` keeps the rows of data: `sections` finds the table's end, and `totals` its summaries.
3. `cells` types each column, with `numerals` and `dates`.
"""
