# Times snippets of R on a workload, as timer.py does for Python.
suppressMessages({
  library(glmnet); library(fixest); library(data.table); library(car); library(sandwich); library(lmtest)
  library(splines); library(estimatr); library(emmeans); library(marginaleffects); library(quantreg); library(bbmle)
})
setFixest_nthreads(parallel::detectCores()); setDTthreads(0); setFixest_notes(FALSE)
input <- file("stdin", "r"); folder <- ""
while (length(line <- readLines(input, 1))) {
  job <- jsonlite::fromJSON(line)
  if (job$folder != folder) {
    folder <- job$folder; columns <- jsonlite::fromJSON(file.path(folder, "columns.json")); path <- file.path(folder, "cells")
    d <- as.data.frame(matrix(readBin(path, "double", file.size(path) / 8), ncol = length(columns), dimnames = list(NULL, columns)))
    for (name in intersect(c("g", "h"), columns)) d[[name]] <- paste0("k", d[[name]])
    xs <- grep("^x", columns, value = TRUE); X <- as.matrix(d[xs]); y <- d$y; folds <- rep_len(1:10, length(y))
    F <- if (length(xs) <= 2000) reformulate(xs, "y")
  }
  eval(parse(text = job$setup)); code <- parse(text = job$code); times <- c(); invisible(gc())
  cat("ready\n"); flush(stdout()); sink("/dev/null")
  while (sum(times) < 0.7 || (length(times) < 3 && sum(times) < 2.5) || length(times) < 2) {
    began <- Sys.time(); eval(code); times <- c(times, as.numeric(Sys.time()) - as.numeric(began))
    if (times[1] > 10) break
  }
  sink(); cat(min(times), "\n"); flush(stdout())
}
