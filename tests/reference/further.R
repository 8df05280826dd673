# Writes further.json: corners of the formula language and of inference. Run it after cases.R.
source("answers.R")

on_cars <- function(formula, ...) lm_case("mtcars.csv", formula, ...)
on_homes <- function(formula, ...) lm_case("homes.csv", formula, ...)
house <- data.frame(size = c(1850, 5000), age = c(12, 95), rooms = 4, district = "south", garage = TRUE, w = 1.6)

# CR2 by estimatr; its joint (HTZ) test straight from Pustejovsky and Tipton (2018), with n-by-n matrices.
cr2_case <- function(data, formula, cluster, weights = NULL, test) {
  m <- fit_lm(data, formula, weights); d <- read_data(data)[rows_used(m) + 1, ]; groups <- droplevels(factor(d[[cluster]]))
  w <- if (is.null(weights)) rep(1, nrow(d)) else d[[weights]]
  r <- do.call(lm_robust, list(as.formula(formula), d, weights = w, clusters = groups, se_type = "CR2"))
  x <- model.matrix(m); pull <- solve(crossprod(x, w * x), t(w * x)); rest <- diag(nrow(x)) - x %*% pull
  power <- function(a, p) with(eigen(a, TRUE), vectors %*% (ifelse(values > 1e-10 * values[1], abs(values)^p, 0) * t(vectors)))
  p <- lapply(split(seq_along(w), groups), function(i) t(rest[i, , drop = FALSE]) %*% power(tcrossprod(rest[i, , drop = FALSE]), -0.5) %*% t(pull[test, i, drop = FALSE]))
  unit <- solve(chol(Reduce(`+`, lapply(p, crossprod)))); p <- lapply(p, `%*%`, unit); q <- length(test)
  spread <- sum(sapply(p, function(g) sapply(p, function(h) { o <- crossprod(g, h); sum(o * t(o)) + sum(diag(o))^2 })))
  eta <- q * (q + 1) / spread; b <- coef(r)[test]; statistic <- c(b %*% solve(vcov(r)[test, test], b)) * (eta - q + 1) / (eta * q)
  case("lm", data, formula, Filter(Negate(is.null), list(cluster = cluster, weights = weights)),
       ask("tidy", coefficient_table(coef(m), r$std.error, r$df), tolerance = 1e-8),
       ask("hypothesis", list(statistic = statistic, df_residual = eta - q + 1), restrictions = I(test), tolerance = 1e-8))
}
two_way_case <- function(data, formula, cluster) {
  m <- fit_lm(data, formula); groups <- read_data(data)[rows_used(m) + 1, cluster]
  stopifnot(min(eigen(vcovCL(m, groups, type = "HC1"))$values) < 0)
  case("lm", data, formula, list(cluster = cluster),
       ask("tidy", list(std_error = sqrt(diag(vcovCL(m, groups, type = "HC1", fix = TRUE)))), tolerance = 1e-8))
}
robust_anova_case <- function(data, formula, small) {
  m <- fit_lm(data, formula); v <- vcovHC(m, "HC3"); a <- Anova(m, type = 2, vcov. = v)
  case("lm", data, formula, list(vcov = "HC3"),
       ask("anova", list(term = rownames(a), statistic = a$F), type = 2, tolerance = 1e-8),
       ask("anova", list(statistic = waldtest(fit_lm(data, small), m, vcov = v)$F), against = small, tolerance = 1e-8))
}
aliased_anova_case <- function(data, formula) {
  m <- fit_lm(data, formula); tables <- list(anova(m), suppressMessages(Anova(m, type = 2)))
  do.call(case, c(list("lm", data, formula, NULL), Map(function(a, type) ask("anova", list(
    term = rownames(a), df = a$Df, sum_sq = a$`Sum Sq`), type = type, tolerance = 1e-8), tables, 1:2)))
}
independence_case <- function(data, formula) {
  test <- dwtest(fit_lm(data, formula), alternative = "two.sided")
  case("lm", data, formula, NULL, ask("check", list(
    assumption = "independence", statistic = test$statistic, p_value = test$p.value), tolerance = 1e-6))
}

write_cases(c(
  lapply(c(
    "mpg ~ 0 + factor(cyl):wt + factor(am)", "mpg ~ factor(am):factor(cyl) + factor(am):factor(vs)",
    "mpg ~ wt:factor(cyl) + wt:factor(am)", "mpg ~ factor(am)/factor(vs)/wt", "mpg ~ (factor(am) + hp)/wt",
    "mpg ~ (hp + wt):(qsec + drat)", "mpg ~ (hp + wt + qsec + drat)^3 - hp:wt:qsec", "mpg ~ -1 + hp + 1",
    "mpg ~ hp + wt - (hp + 1)", "mpg ~ poly(hp, 2) * factor(cyl)", "mpg ~ factor(am):poly(hp, 2) + poly(wt, 1)",
    "mpg ~ poly(hp, 2):poly(wt, 2)", "mpg ~ poly(hp, degree = 3, raw = T)", "mpg ~ I(-hp^2) + I(2^-wt) + I(hp**0.5)",
    "mpg ~ I(hp > 100 & wt < 3.5 | !(am == 0)) + I(hp%%7) + I(hp%/%50)", "mpg ~ I(hp/100000) + I(wt * 0.0001) + I(qsec * 1.50)",
    "mpg ~ log(hp, 2) + log10(wt) + log1p(carb) + abs(qsec - 18) + exp(-drat)", "mpg ~ I((hp - mean(hp))/sd(hp)) + I(wt * pi)",
    "mpg ~ scale(hp, scale = FALSE) + scale(wt, center = FALSE) + scale(qsec, 18, 2)", "mpg ~ factor(carb) + factor(gear/2)",
    "mpg ~ ifelse(am == 1, hp, 0) + pmax(wt - 3, 0) + I(cyl %in% c(4, 8))", "mpg ~ factor(cyl, levels = c(8, 4, 6)) + factor(hp > 120)",
    "mpg ~ I(hp > 1000) + wt", "scale(mpg) ~ scale(poly(hp, 1))", "I(mpg > 20) ~ wt", "mpg ~ 0 + I(wt > 3) + factor(cyl)",
    "mpg ~ factor(cyl) * factor(am) * factor(vs)", "mpg ~ offset(wt) + offset(hp/100)"), on_cars),
  lapply(c(
    "price ~ agent * size", "price ~ 0 + agent + factor(year):size", "price ~ agent:garage + age", "price ~ poly(size, 2):agent",
    "price ~ agent * district", 'price ~ I(district == "east") + relevel(factor(rooms), ref = "4")',
    "price ~ poly(age, 2) + lot.size + is.na(w0)", "price ~ ns(lot.size, 3) + scale(age)"), on_homes),
  list(
    on_homes("price ~ ns(age, knots = c(20, 50)) + ns(size, 1)", new = house),
    on_homes("price ~ ns(age, df = 3, Boundary.knots = c(10, 70)) * garage + poly(size, 4)", new = house),
    on_homes("price ~ 0 + size + age", weights = "w", new = house, rows = TRUE),
    on_homes("log(price) ~ factor(year) + agent + size + offset(-age/500)", weights = "w0", rows = TRUE),
    robust_case("homes.csv", "price ~ district + factor(year):size", "HC3"), robust_case("homes.csv", "price ~ factor(year) * garage", "HC2", weights = "w"),
    robust_case("series.csv", "y ~ t + x", "HAC", lags = 0), robust_case("homes.csv", "price ~ size + lot.size", "HAC", lags = 9, weights = "w"),
    robust_case("homes.csv", "price ~ size + factor(year)", "CR1", "age"),
    cr2_case("homes.csv", "price ~ size + age + garage", "agent", test = c("size", "age")),
    cr2_case("homes.csv", "price ~ size + age + district", "year", "w0", test = c("districtNorth", "districtsouth", "districtWest")),
    two_way_case("mtcars.csv", "mpg ~ hp + wt + qsec + drat", c("cyl", "gear")),
    anova_case("homes.csv", "price ~ district * garage * size"), anova_case("homes.csv", "price ~ district/size + agent"),
    anova_case("homes.csv", "price ~ poly(size, 2) * district + age * garage"), anova_case("homes.csv", "price ~ district/garage"),
    aliased_anova_case("mtcars.csv", "mpg ~ factor(cyl) * factor(gear) + wt"),
    robust_anova_case("homes.csv", "price ~ size * district + age", "price ~ size + age"),
    nested_case("mtcars.csv", "mpg ~ cyl", "mpg ~ factor(cyl)"), nested_case("mtcars.csv", "mpg ~ 0 + hp", "mpg ~ poly(hp, 3)"),
    nested_case("mtcars.csv", "mpg ~ I(hp + wt) + offset(-2 * qsec)", "mpg ~ hp + wt + qsec"),
    diagnostics_case("mtcars.csv", "mpg ~ factor(cyl) + log(hp) + wt", c("factor(cyl)6 = factor(cyl)8", "2 * wt + log(hp) = -9")),
    diagnostics_case("homes.csv", "price ~ size + factor(year) + garage", "factor(year)2015 = 0"),
    independence_case("homes.csv", "price ~ size + agent"), independence_case("series.csv", "y ~ 1 + t"),
    step_case("homes.csv", "price ~ (size + district + garage)^2 + agent + poly(age, 2)"),
    step_case("mtcars.csv", "mpg ~ (hp + wt + qsec + factor(am))^2 + drat"),
    effects_case("homes.csv", "log(price) ~ poly(size, 2) * garage + ns(age, 3) + sqrt(lot.size):age + factor(rooms) + district", c("size", "age", "lot.size"), "district"),
    step_case("mtcars.csv", "mpg ~ wt + hp + I(2 * wt)"), step_case("mtcars.csv", "mpg ~ hp:qsec + wt + hp + qsec + wt:hp"),
    on_homes("price ~ relevel(factor(rooms), ref = 3)"),
    effects_case("mtcars.csv", "mpg ~ factor(cyl) * wt + am * hp", c("wt", "hp", "am"), "cyl")
  )), "further.json")
