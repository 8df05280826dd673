# Writes rows.csv and answers.json: R's model matrix for each line of expressions.txt.
library(splines)
icuSetCollate(locale = "en")

d <- data.frame(
  row = 1:16,
  x = c(0.15, 2.5, -1.5, NA, 0.35, 3.5, 1.15, -0.45, 7.25, 0.65, 4.444, -2.675, 1, 0, 5.5, 2.5),
  z = c(3, 0.5, NA, 2, 10, 1000, 0.25, 8, 1.5, 6, NA, 2, 4.5, 7, 12, 0.1),
  p = c(0.1, 0.9, 0.5, 0.25, NA, 0.33, 0.75, 0.05, 0.6, 0.42, 0.8, 0.15, 0.95, 0.3, 0.7, 0.55),
  k = c(1, 2, 10, 1, 2, NA, 10, 1, 1, 2, 10, 10, 1, 1, 3, 10),
  g = c("a", "b", NA, "C", "a", "b", "C", "a", "b", "C", "a", NA, "b", "C", "a", " b"),
  on = c(TRUE, FALSE, NA, NA, TRUE, FALSE, TRUE, NA, FALSE, TRUE, TRUE, FALSE, FALSE, TRUE, NA, FALSE),
  d = as.Date(c("2024-01-29", "2024-02-29", "1969-12-31", NA, "2023-12-31", "2024-01-28", "1900-03-01",
                "2021-07-04", "2021-07-04", "2022-10-01", "2022-09-30", "2024-01-30", "2020-04-01",
                "2024-08-15", "2023-11-07", "2023-05-20"))
)
write.csv(d, "rows.csv", row.names = FALSE, na = "")

# Base R has no such functions.
year <- function(d) as.POSIXlt(d)$year + 1900
month <- function(d) factor(as.POSIXlt(d)$mon + 1, 1:12, month.abb)
quarter <- function(d) factor(quarters(d), paste0("Q", 1:4))
weekday <- function(d) factor(format(d, "%u"), 1:7, c("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"))

# These leave out missing values only when asked to.
for (name in c("mean", "median", "sd", "var", "sum", "min", "max", "quantile", "IQR")) local({
  own <- get(name)
  assign(name, function(x, ..., na.rm = TRUE) own(x, ..., na.rm = na.rm), globalenv())
})
poly <- function(x, ...) {
  columns <- stats::poly(na.omit(x), ...)
  columns[match(seq_along(x), which(!is.na(x))), , drop = FALSE]
}

answers <- sapply(readLines("expressions.txt"), simplify = FALSE, function(text) {
  formula <- as.formula(paste("~ 0 + row +", text))
  x <- model.matrix(formula, suppressWarnings(model.frame(formula, d, drop.unused.levels = TRUE)))
  list(names = colnames(x), columns = unname(t(x)))
})
lines <- sapply(names(answers), function(text) {
  paste0(jsonlite::toJSON(text, auto_unbox = TRUE), ":", jsonlite::toJSON(answers[[text]], digits = I(15)))
})
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "answers.json")
