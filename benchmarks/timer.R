# Times snippets of R on a workload, as timer.py does for Python.
suppressMessages({
  library(glmnet); library(doMC); library(fixest); library(data.table); library(car)
  library(lmtest); library(splines); library(estimatr); library(emmeans); library(leaps)
  library(marginaleffects); library(quantreg); library(bbmle)
})
cores <- detectCores()
setFixest_nthreads(cores); setDTthreads(cores); registerDoMC(cores); setFixest_notes(FALSE)

load_workload <- function() {
  cells <- file("cells", "rb")
  on.exit(close(cells))
  read <- function(column) readBin(cells, if (column$type == "double") "double" else "integer", column$length)
  d <- lapply(jsonlite::fromJSON("columns.json"), read)
  folds <- rep_len(1:10, length(d$y))
  if ("starts" %in% names(d)) {
    X <- new("dgCMatrix", Dim = c(length(d$y), length(d$starts) - 1L), p = d$starts, i = d$indices, x = d$values)
    return(list2env(list(X = X, y = d$y, folds = folds)))
  }
  for (name in intersect(c("g", "h"), names(d))) d[[name]] <- factor(paste0("k", d[[name]]))
  xs <- grep("^x", names(d), value = TRUE)
  F <- if (length(xs) <= 2000) reformulate(xs, "y")
  list2env(list(d = list2DF(d), X = do.call(cbind, d[xs]), y = d$y, F = F, folds = folds))
}

input <- file("stdin", "r")
folder <- ""
while (length(line <- readLines(input, 1))) {
  request <- jsonlite::fromJSON(line)
  if (request$folder != folder) {
    setwd(folder <- request$folder)
    workload <- load_workload()
    invisible(gc())
  }
  code <- parse(text = request$code)
  times <- c()
  sink("/dev/null")
  while (!length(times) || sum(times) < request$seconds) {
    began <- Sys.time()
    eval(code, workload)
    times <- c(times, as.numeric(Sys.time()) - as.numeric(began))
  }
  sink()
  cat(min(times), "\n")
  flush(stdout())
}
