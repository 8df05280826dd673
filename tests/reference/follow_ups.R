# Writes follow_ups.json: means, contrasts, effect sizes, the delta method, subsets, groups and `where`.
source("answers.R"); suppressMessages(library(leaps))

experiment_case <- function(data, formula, a, b) {
  m <- fit_lm(data, formula); d <- read_data(data)
  grid <- function(...) suppressMessages(emmeans(m, ..., data = d))
  cells <- as.data.frame(grid(c(a, b)))
  tukey <- as.data.frame(summary(contrast(grid(a), "revpairwise"), infer = TRUE))
  within <- as.data.frame(contrast(grid(a, by = b), "revpairwise"))
  levels <- levels(d[[a]]); weights <- setNames(c(1, rep(-1 / (length(levels) - 1), length(levels) - 1)), levels)
  planned <- as.data.frame(contrast(grid(a), list(first = unname(weights))))
  t2 <- Anova(m, type = 2); ss <- t2$`Sum Sq`; rss <- tail(ss, 1); df <- t2$Df; mse <- rss / tail(df, 1); k <- -length(ss)
  key <- function(table, ...) setNames(lapply(c(...), function(name) as.character(table[[name]])), c(...))
  case("lm", data, formula, NULL,
       matched(ask("means", c(key(cells, a, b), list(estimate = cells$emmean, std_error = cells$SE)), by = c(a, b), tolerance = 1e-6), a, b),
       matched(ask("differences", list(term = as.character(tukey$contrast), estimate = tukey$estimate, p_tukey = tukey$p.value, conf_low = tukey$lower.CL,
                                       cohens_d = tukey$estimate / sigma(m)), by = a, options = list(adjust = "tukey"), tolerance = 1e-3), "term"),
       matched(ask("differences", c(key(within, b), list(term = as.character(within$contrast), estimate = within$estimate, std_error = within$SE)),
                   by = c(a, b), options = list(within = b), tolerance = 1e-6), b, "term"),
       ask("contrast", list(estimate = planned$estimate, std_error = planned$SE, p_value = planned$p.value),
           by = a, options = list(weights = as.list(weights)), tolerance = 1e-6),
       matched(ask("anova", list(term = rownames(t2)[k], partial_eta_squared = (ss / (ss + rss))[k],
                                 partial_omega_squared = (df * (ss / df - mse) / (ss + (nobs(m) - df) * mse))[k]), type = 2, tolerance = 1e-8), "term"))
}
nested_means_case <- function(data, formula, by) {
  e <- as.data.frame(suppressMessages(emmeans(fit_lm(data, formula), by, data = read_data(data))))
  case("lm", data, formula, NULL, ask("means", list(term = as.character(e[[by]]), estimate = e$emmean, std_error = e$SE), by = by, tolerance = 1e-6))
}
delta_case <- function(data, formula, expression) {
  m <- fit_lm(data, formula); found <- deltaMethod(coef(m), expression, vcov. = vcov(m))
  case("lm", data, formula, NULL, ask("vcov", list(cell = c(vcov(m))), tolerance = 1e-8),
       ask("delta_method", list(estimate = found$Estimate, std_error = found$SE), expression = expression, tolerance = 1e-6))
}
subsets_case <- function(data, formula) {
  s <- summary(regsubsets(as.formula(formula), read_data(data), nvmax = 99))
  case("lm", data, formula, NULL,
       matched(ask("subsets", list(size = seq_along(s$rss), rss = s$rss, adj_r_squared = s$adjr2, cp = s$cp), tolerance = 1e-8), "size"))
}
grouped_case <- function(data, formula, by) {
  d <- read_data(data)
  rows <- do.call(rbind, Map(function(part, level) {
    s <- coef(summary(lm(as.formula(formula), part)))
    setNames(data.frame(level, rownames(s), s[, 1], s[, 2]), c(by, "term", "estimate", "std_error"))
  }, split(d, d[[by]]), levels(d[[by]])))
  case("lm", data, formula, NULL, matched(ask("lm_by", rows, by = by), by, "term"))
}
where_case <- function(data, formula, where) {
  d <- read_data(data); m <- lm(as.formula(formula), d[which(eval(str2lang(where), d)), ])
  case("lm", data, formula, list(where = where),
       ask("tidy", coefficient_table(coef(m), sqrt(diag(vcov(m))), m$df.residual)), ask("augment", list(row = rows_used(m))))
}

write_cases(list(
  experiment_case("trial.csv", "gain ~ dose * diet", "dose", "diet"), experiment_case("trial.csv", "gain ~ age + dose * diet", "dose", "diet"),
  nested_means_case("trial.csv", "gain ~ diet / ward", "diet"),
  delta_case("mtcars.csv", "mpg ~ hp + I(hp^2) + wt", "-hp / (2 * `I(hp^2)`)"),
  subsets_case("mtcars.csv", "mpg ~ cyl + disp + hp + drat + wt + qsec + vs + am + gear + carb"),
  grouped_case("homes.csv", "price ~ size + lot.size", "district"),
  where_case("homes.csv", "price ~ size + age", 'lot.size > 4000 & district != "West"')
), "follow_ups.json")
