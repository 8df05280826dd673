# Writes functions.json: fits that use more of R's functions. Run it after cases.R.
source("answers.R")

cars <- data.frame(hp = c(100, 150, 200), wt = c(2.5, 3, 3.5), cyl = c(4, 6, 8))
on_cars <- function(formula, ...) lm_case("mtcars.csv", formula, ...)
write_cases(list(
  on_cars("mpg ~ bs(hp, df = 5) + wt", new = cars), on_cars("mpg ~ cut(hp, c(0, 100, 180, 400)) + wt", new = cars),
  on_cars("mpg ~ interaction(am, vs) + wt"), on_cars("mpg ~ round(wt) + asinh(hp)", new = cars),
  on_cars("mpg ~ I(hp/max(hp)) + I(wt - min(wt)) + I(qsec > median(qsec))"), on_cars("mpg ~ as.integer(wt) + as.logical(am)"),
  on_cars('mpg ~ factor(am, labels = c("auto", "manual")) + wt'), on_cars('mpg ~ ifelse(hp > 150, "strong", "weak") + wt', new = cars),
  on_cars("mpg ~ wt:ifelse(hp > 150, TRUE, FALSE)"), on_cars("mpg ~ ns(carb, df = 5)"),
  lm_case("homes.csv", "price ~ I(lot.size - mean(lot.size, na.rm = TRUE))"), lm_case("homes.csv", "price ~ size + I(lot.size > 5000 & rooms %in% c(2, 3))")
), "functions.json")
