# R's answers for against_r.py: Rscript against_r.R JOBS ANSWERS, each with one JSON object a line.
suppressMessages({
  library(car); library(estimatr); library(jsonlite); library(lmtest); library(quantreg)
  library(sandwich); library(splines)
})
options(warn = -1)

as_table <- function(columns, levels) {
  d <- as.data.frame(columns)
  for (name in names(d)[vapply(d, is.character, TRUE)]) {
    d[[name]] <- factor(d[[name]], levels[[name]] %||% sort(unique(d[[name]]), method = "radix"))
  }
  d
}

# The standard errors of the estimable coefficients, and their degrees of freedom.
errors <- function(m, job, used) {
  kind <- job$vcov %||% "classical"
  groups <- lapply(used[job$cluster], factor)
  df <- if (length(groups)) min(vapply(groups, nlevels, 0)) - 1 else m$df.residual
  if (kind == "CR2") {
    x <- model.matrix(m)[, !is.na(coef(m)), drop = FALSE]
    units <- sqrt(colMeans(x^2))  # estimatr's thresholds expect numbers near 1
    x <- sweep(x, 2, units, "/")
    e <- resid(m) / sd(resid(m))
    if (kappa(x, exact = TRUE) > 1e3) return(NULL)  # estimatr then takes rounding error for a residual
    r <- lm_robust(e ~ 0 + x, weights = weights(m), clusters = groups[[1]], se_type = "CR2")
    return(list(se = r$std.error / units * sd(resid(m)), df = r$df))
  }
  if (kind %in% c("HC2", "HC3") && max(hatvalues(m)) > 1 - 1e-7) return(NULL)  # R divides by zero
  v <- switch(kind,
    classical = vcov(m, complete = FALSE),
    CR1 = vcovCL(m, groups, type = "HC1", multi0 = FALSE, fix = length(groups) > 1),
    HAC = NeweyWest(m, job$lags %||% floor(4 * (nobs(m) / 100)^(2 / 9)), prewhite = FALSE, adjust = TRUE),
    vcovHC(m, kind))
  list(se = sqrt(diag(v)), df = df)
}

anova_table <- function(a) {
  a <- a[rownames(a) != "(Intercept)" & a$Df > 0, ]
  list(term = rownames(a), df = a$Df, sum_sq = a$`Sum Sq`)
}

answer <- function(job) {
  d <- as_table(job$data, job$levels)
  for (name in job$cluster) d$y[is.na(d[[name]])] <- NA
  formula <- as.formula(job$formula)
  fit <- function(d) do.call(lm, list(formula, d, weights = if (!is.null(job$weights)) quote(w)))
  m <- fit(d)
  rows <- as.integer(names(resid(m)))
  b <- coef(m)
  p <- predict(m, as_table(job$new, job$levels), interval = "confidence", rankdeficient = "simple")
  found <- list(
    tidy = list(term = names(b), estimate = b),
    glance = list(sigma = summary(m)$sigma, df_residual = m$df.residual, aic = AIC(m), bic = BIC(m)),
    augment = list(hat = hatvalues(m), std_resid = rstandard(m), cooks_d = cooks.distance(m)),
    predict = list(fit = p[, 1], lower = p[, 2], upper = p[, 3]),
    `anova 1` = anova_table(anova(m)))
  if (!is.null(e <- errors(m, job, d[rows, , drop = FALSE]))) {
    se <- df <- b
    se[!is.na(b)] <- e$se
    df[!is.na(b)] <- e$df
    found$errors <- list(
      std_error = se, p_value = 2 * pt(-abs(b / se), df), conf_low = b - qt(0.975, df) * se)
  }

  # The packages below want a model of full rank with an intercept, and refuse tiny residuals.
  if (anyNA(b) || !attr(terms(m), "intercept") || deviance(m) < 1e-6 || m$df.residual < 6) return(found)
  ordinary <- kappa(m, exact = TRUE) < 1e4  # car decides ranks in the data's own units
  if (ordinary) found$`anova 2` <- anova_table(Anova(m, type = 2))
  if (length(labels(terms(m))) > 1) found$vif <- list(vif = as.matrix(suppressMessages(vif(m)))[, 1])
  if (ordinary && all(attr(terms(m), "factors") < 2)) {
    old <- options(contrasts = c("contr.sum", "contr.poly"))
    summed <- fit(d)
    options(old)
    if (isTRUE(all.equal(resid(summed), resid(m)))) found$`anova 3` <- anova_table(Anova(summed, type = 3))
  }
  if (length(rows) == nrow(d)) {
    s <- step(m, scope = formula(m), direction = "both", trace = 0)
    found$step <- list(sigma = summary(s)$sigma, df_residual = s$df.residual)
  }
  if (is.null(job$weights) && is.null(m$offset)) {
    q <- qr.Q(m$qr)
    e <- resid(m) / sigma(m)
    tests <- list(equal_variance = bptest(e ~ q[, -1]), normality = shapiro.test(e))
    if (nobs(m) < 100) {
      tests <- c(list(independence = dwtest(e ~ q[, -1], alternative = "two.sided", iterations = 1000)), tests)
    }
    found$check <- list(assumption = names(tests), statistic = sapply(tests, `[[`, "statistic"),
                        p_value = sapply(tests, `[[`, "p.value"))
    found$lad <- list(loss = sum(abs(rq.fit(q, e)$residuals)) / 2 * sigma(m))
  }
  found
}

files <- commandArgs(TRUE)
writeLines(vapply(readLines(files[1]), function(line) {
  found <- lapply(answer(fromJSON(line)), function(table) lapply(table, unname))
  toJSON(found, digits = I(17), na = "null")
}, ""), files[2])
