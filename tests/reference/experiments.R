# Writes experiments.json: corners of means, slopes and the delta method, and forecasts.
source("answers.R"); suppressMessages(library(marginaleffects))

# Bays are numbered within each ward, whose counts of them differ; wards are named within a diet.
trial <- read_data("trial.csv"); set.seed(3)
trial$bay <- paste0("b", ave(seq_len(90), trial$ward, FUN = function(i) sample(rep_len(seq_len(2 + i[1] %% 3), length(i)))))
trial$w <- round(runif(90, 0.5, 3), 2)
write_data(trial[trial$ward != "rich3", ], "wards.csv")
d <- read_data("wards.csv")

on_wards <- function(formula, asked, ...) {
  options <- list(...); m <- fit_lm("wards.csv", formula, options$weights)
  v <- if (is.null(options$vcov)) vcov(m, complete = FALSE) else vcovHC(m, options$vcov)
  do.call(case, c(list("lm", "wards.csv", formula, options), asked(m, v)))
}
grid <- function(m, v, ...) suppressMessages(emmeans(m, ..., data = d, vcov. = v))
keys <- function(table, names) setNames(lapply(names, function(name) as.character(table[[name]])), names)
mean_of <- function(by) function(m, v) {
  e <- as.data.frame(grid(m, v, by))
  list(matched(ask("means", c(keys(e, by), list(estimate = e$emmean, std_error = e$SE)), by = I(by), tolerance = 1e-8), by))
}
comparisons <- function(m, v) {
  e <- grid(m, v, "dose", by = "diet"); both <- c("dose", "diet")
  pairs <- summary(contrast(e, "revpairwise"), infer = TRUE); trends <- summary(contrast(e, "poly"))
  cells <- summary(contrast(grid(m, v, both), "revpairwise"), infer = TRUE); holm <- summary(contrast(e, "revpairwise", adjust = "holm"))
  tukey <- function(s) list(term = as.character(s$contrast), estimate = s$estimate, p_tukey = s$p.value, conf_high = s$upper.CL)
  list(matched(ask("differences", c(keys(pairs, "diet"), tukey(pairs), list(p_holm = holm$p.value)), by = both,
                   options = list(within = "diet", adjust = "tukey"), tolerance = 1e-4), "diet", "term"),  # qtukey has four digits
       matched(ask("differences", tukey(cells), by = both, options = list(adjust = "tukey"), tolerance = 1e-4), "term"),
       ask("contrast", list(term = as.character(trends$contrast), estimate = trends$estimate, std_error = trends$SE),
           by = both, options = list(weights = "poly", within = "diet"), tolerance = 1e-8))
}
slopes_of <- function(m, v) {
  found <- function(by, ...) avg_slopes(m, variables = "age", by = by, vcov = v, numderiv = list("fdcenter", eps = 1e-3), ...)
  table <- function(s) list(estimate = s$estimate, std_error = s$std.error)
  groups <- found("dose", newdata = d)
  moved <- found(c("diet", "w"), newdata = datagrid(model = m, newdata = d, w = c(1, 2.5), grid_type = "counterfactual"))
  age <- function(s) list(term = rep("age", nrow(s)))
  list(matched(ask("slopes", c(keys(groups, "dose"), age(groups), table(groups)), by = "dose", tolerance = 1e-5), "dose", "term"),
       matched(ask("slopes", c(keys(moved, "diet"), list(w = moved$w), age(moved), table(moved)), by = "diet", at = list(w = c(1, 2.5)),
                   tolerance = 1e-5), "diet", "w", "term"))
}
ratio <- function(m, v) {
  found <- deltaMethod(coef(m), "exp(dietrich / (age + `age:dietrich`) / 100)", vcov. = v)
  list(ask("delta_method", list(estimate = found$Estimate, std_error = found$SE),
           expression = "exp(dietrich / (age + dietrich:age) / 100)", tolerance = 1e-8))
}
seasons <- function() {
  y <- ts(d$gain, start = c(2016, 1), frequency = 12); t <- seq_along(y)
  f <- forecast::forecast(forecast::tslm(y ~ trend + season), h = 14, level = 90)
  write_data(data.frame(date = seq(as.Date("2016-02-01"), by = "month", length.out = length(y)) - 1, gain = d$gain), "months.csv")
  dates <- seq(as.Date("2016-02-01"), by = "month", length.out = length(y) + 14)[-t] - 1
  case("lm", "months.csv", "gain ~ year(date) + month(date)", NULL,
       ask("forecast", list(date = format(dates), fit = c(f$mean), lower = c(f$lower), upper = c(f$upper)), periods = 14, level = 0.9))
}
write_cases(list(
  on_wards("gain ~ age + dose * diet", comparisons, vcov = "HC3"), on_wards("gain ~ dose * diet", comparisons, weights = "w"),
  on_wards("gain ~ diet + ward + dose", mean_of("diet")), on_wards("gain ~ diet + ward + dose", mean_of("dose")),
  on_wards("gain ~ diet + ward + dose", mean_of("ward")), on_wards("gain ~ age * diet + diet:ward", mean_of("diet")),
  on_wards("gain ~ diet / ward / bay", mean_of("diet")), on_wards("gain ~ ward / bay + dose", mean_of(c("dose", "ward"))),
  on_wards("gain ~ ward / bay", mean_of(c("bay", "ward"))),
  on_wards("gain ~ I(age^2) * dose + age:w + diet * log(age)", slopes_of, vcov = "HC1"),
  on_wards("gain ~ age * diet", ratio, vcov = "HC3"), seasons()
), "experiments.json")
