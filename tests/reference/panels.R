# Writes panels.json: absorbed effects and instruments. Run it in this folder.
source("answers.R")
suppressMessages(library(fixest))
setFixest_notes(FALSE)
given <- function(...) Filter(Negate(is.null), list(...))

panel_case <- function(data, formula, vcov = NULL, cluster = NULL, weights = NULL, new = NULL) {
  d <- read_data(data)
  errors <- if (!is.null(cluster)) reformulate(cluster) else if (is.null(vcov)) "iid" else "hetero"
  m <- do.call(feols, given(as.formula(formula), d, vcov = errors, weights = if (!is.null(weights)) d[[weights]],
                            ssc = ssc(G.df = "conventional", K.exact = is.null(cluster)), fixef.tol = 1e-11))
  b <- coef(m); names(b) <- sub("^fit_", "", names(b))
  absorbed <- !is.null(m$fixef_vars); instrumented <- isTRUE(m$is_iv) || isTRUE(m$iv)
  model <- list(nobs = nobs(m))
  if (!instrumented) model <- c(model, given(r_squared = r2(m, "r2"), within_r_squared = if (absorbed) r2(m, "wr2")))
  strength <- function(stage) wald(stage, keep = paste0("^", m$iv_inst_names, "$"), vcov = errors, print = FALSE)$stat
  case("lm", data, formula, given(vcov = vcov, cluster = cluster, weights = weights),
       matched(ask("tidy", coefficient_table(b, se(m), degrees_freedom(m, "t")), tolerance = 1e-7), "term"),
       ask("glance", model, tolerance = 1e-7),
       if (instrumented) matched(ask("first_stage", list(term = names(m$iv_first_stage),
                                     statistic = sapply(m$iv_first_stage, strength)), tolerance = 1e-7), "term"),
       if (!is.null(new)) ask("predict", list(fit = predict(m, d[new, ])), tolerance = 1e-7,
                              new = columns(lapply(d[new, all.vars(as.formula(formula))], as.vector))))
}
# The same model with indicator columns gives the exact degrees of freedom.
indicator_case <- function(data, formula, indicators, terms) {
  m <- fit_lm(data, indicators)
  case("lm", data, formula, NULL,
       ask("tidy", coefficient_table(coef(m)[terms], sqrt(diag(vcov(m)))[terms], m$df.residual), tolerance = 1e-7),
       ask("glance", list(df_residual = m$df.residual, sigma = sigma(m)), tolerance = 1e-7))
}

set.seed(2); people <- 120
jobs <- expand.grid(year = 2015:2020, person = seq_len(people)); n <- nrow(jobs)
moved <- runif(n) < 0.3; jobs$firm <- sprintf("f%02d", ifelse(moved, sample(15, n, TRUE), sample(15, people, TRUE)[jobs$person]))
ability <- rnorm(people)[jobs$person]; shock <- rnorm(n)
jobs <- within(jobs, {
  near <- rbinom(n, 1, 0.5); fee <- round(rnorm(n), 3); w <- round(runif(n, 0.5, 3), 2); region <- c("east", "north", "west")[person %% 3 + 1]
  union <- rbinom(n, 1, plogis(ability)); hours <- round(35 + 2 * ability + rnorm(n, 0, 4), 1)
  training <- round(1 + 0.8 * near - 0.5 * fee + 0.6 * shock + rnorm(n), 3); tenure <- round(3 + 0.7 * fee + 0.5 * near + 0.3 * shock + rnorm(n), 3)
  wage <- round(20 + 0.3 * hours + 1.5 * union + training + 3 * ability + rnorm(15)[factor(firm)] + 0.4 * (year - 2015) + shock * (1 + union), 3)
})
jobs <- jobs[-c(sample(13:n, 90), 2:6, 8:12), ]  # unbalanced; persons 1 and 2 have one row each
jobs$hours[sample(nrow(jobs), 8)] <- NA
write_data(jobs, "jobs.csv")
islands <- expand.grid(year = 1:4, person = 1:30)  # three sets of firms that share no person
islands <- within(islands, { firm <- 10 * (person %% 3) + (person %/% 3 + year %/% 3) %% 4; x <- round(rnorm(120), 3); y <- round(x + rnorm(120), 3) })
write_data(islands, "islands.csv")
on_jobs <- function(formula, ...) panel_case("jobs.csv", formula, ...)
write_cases(list(
  on_jobs("wage ~ hours + union | person"), on_jobs("wage ~ hours + union | person + year", new = 20:22),
  on_jobs("wage ~ hours + union | person + year", vcov = "HC1"), on_jobs("wage ~ hours + union | person + year", cluster = "person"),
  on_jobs("wage ~ hours + union | person + firm + year", cluster = "firm", weights = "w"),
  on_jobs("log(wage) ~ hours * union | person + year", cluster = c("person", "firm")),
  on_jobs("wage ~ hours + union | person + region^year", cluster = "person"),
  indicator_case("islands.csv", "y ~ x | person + firm", "y ~ x + factor(person) + factor(firm)", "x"),
  on_jobs("wage ~ hours | training ~ near", new = 20:22), on_jobs("wage ~ hours + union | training ~ near + fee", vcov = "HC1"),
  on_jobs("wage ~ hours | training + tenure ~ near + fee", weights = "w"),
  on_jobs("wage ~ hours + union | person + year | training ~ near + fee", cluster = "person")
), "panels.json")
