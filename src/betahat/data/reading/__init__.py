"""Files to tables. `read` hands each of the `paths` to `delimited` (with `records`; `streamed` if
huge), `sheets` (with `workbook_xml`), `parquet` or `labelled`. In text and sheets, `layout` finds
the body and its header, `body` finds its end and drops `totals`, and `cells` types each column.
"""
