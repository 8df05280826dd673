"""What is timed. A snippet is "where: code", or "where: setup ;; code".

`d` is the table (Polars, or R's), `p` the same in pandas, `X` and `C` its predictors in column and
row order, and `F` the formula of them all. "shell" snippets are whole processes.
"""

from typing import NamedTuple

from workloads import Shape


class Job(NamedTuple):
    name: str
    shape: Shape
    ours: dict[str, str]  # by interface; the slowest is reported
    peers: dict[str, str]  # the fastest is reported; put the likeliest first
    target: float = 2


def polars(code):
    return {"Polars": f"betahat: {code}"}


def frames(code):
    return polars(code.replace("DATA", "d")) | {"pandas": f"betahat: {code.replace('DATA', 'p')}"}


def everywhere(code):
    arrays = {
        f"{o} array": f"betahat: {code.replace('F, DATA', f'x={x}, y=y')}" for o, x in ("FX", "CC")
    }
    return frames(code) | arrays


def on_array(code):
    return {"F array": f"betahat: {code}"}


def command(arguments):
    return {"command": f"shell: betahat {arguments}"}


def rscript(code):
    return f"shell: Rscript -e '{code}'"


LM = {
    "polars-ols": "py: d.select(pl.col('y').least_squares.ols(*xs, add_intercept=True, mode='statistics'))",
    "glmstar": "py: glmstar.GLM(summarize=True).fit(X, y)",
    "fixest": "r: summary(feols(F, d, vcov = 'iid'))",
    "R lm": "r: summary(lm(F, d))",
    "statsmodels": "py: m = sm.OLS(y, sm.add_constant(X)).fit(); m.pvalues, m.conf_int()",
    "pyfixest": "py: pyfixest.feols(F, p, vcov='iid')",
}
TALL, BROAD, CARS = Shape(2_000_000, 20), Shape(200_000, 300), Shape(32, 3)
FIT, R_FIT = "fit = bh.lm(F, d) ;; ", "r: m <- lm(F, d) ;; "
R_ROWS = R_FIT + "list(hatvalues(m), rstudent(m), cooks.distance(m))"
NORMAL = """r: Z <- cbind(1, X); start <- setNames(c(mean(y), 0 * X[1, ], log(sd(y))), paste0('b', 0:ncol(Z)))
nll <- function(b) -sum(dnorm(y, Z %*% head(b, -1), exp(tail(b, 1)), log = TRUE)); parnames(nll) <- names(start)
;; summary(mle2(nll, start))"""


BIGLM = {
    "biglm, streaming by scan()": rscript(
        'f <- file("a.csv", "r"); columns <- strsplit(readLines(f, 1), ",")[[1]]; m <- NULL;'
        'read <- function() list2DF(scan(f, setNames(as.list(numeric(21)), columns), 1e5, sep = ",", quiet = TRUE));'
        'while (nrow(d <- read())) m <- if (is.null(m)) biglm::biglm(reformulate(columns[-1], "y"), d) else update(m, d); summary(m)'
    ),
    "biglm, after fread of the whole file": rscript(
        'data.table::setDTthreads(0); d <- data.table::fread("a.csv"); m <- biglm::biglm(reformulate(names(d)[-1], "y"), d[1:1e5]);'
        "for (start in seq(1e5, nrow(d) - 1, 1e5)) m <- update(m, d[start + 1:1e5]); summary(m)"
    ),
}


def robust(name, shape, ours, fixest, statsmodels, target):
    peers = {"fixest": f"r: summary(feols(F, d, vcov = {fixest}))"} if fixest else {}
    peers["statsmodels"] = (
        f"py: m = sm.OLS(y, sm.add_constant(X)).fit(cov_type={statsmodels}); m.pvalues, m.conf_int()"
    )
    if name[1] == "C":
        peers["estimatr"] = f"r: lm_robust(F, d, se_type = '{name}')"
    return Job(f"lm, {name}", shape, polars(f"bh.lm(F, d, {ours}).tidy()"), peers, target)


def robust_jobs(shape, target):
    yield robust("HC1", shape, "vcov='HC1'", "'hetero'", "'HC1'", target)
    yield robust("HC3", shape, "vcov='HC3'", "'hc3'", "'HC3'", target)
    groups = "'cluster', cov_kwds={'groups': p['site'].to_numpy(int)}"
    yield robust("CR1", shape, "vcov='CR1', cluster='site'", "~site", groups, target)


def least_squares():
    for shape in (TALL, BROAD):
        yield Job("lm, printed", shape, frames("str(bh.lm(F, DATA))"), LM, 5)
        bare = {"bare X'X": "betahat: X.T @ X"}
        yield Job("lm, tidy", shape, polars("bh.lm(F, d).tidy()"), bare, 0.5)
    yield Job(
        "lm, factors of 500 and 50 levels, printed",
        Shape(1_000_000, 5, extras=True),
        polars("str(bh.lm(F + ' + factor(a) + factor(b)', d))"),
        {
            "fixest, absorbing": "r: summary(feols(y ~ x1 + x2 + x3 + x4 + x5 | a + b, d, vcov = 'iid'))"
        },
        1,
    )
    cars, model = "cars = bh.dataset('mtcars') ;; ", "mpg ~ cyl + hp + wt"
    statsmodels = f"smf.ols('{model}', cars).fit().summary()"
    read_cars = "cars = pd.read_csv('MTCARS')"
    peers = {"statsmodels": f"py: {read_cars} ;; str({statsmodels})"}
    yield Job("lm on mtcars, printed", CARS, polars(f"{cars}str(bh.lm('{model}', cars))"), peers, 5)
    peers = {"R lm": f"r: summary(lm({model}, mtcars))"}
    yield Job("lm on mtcars, tidy", CARS, polars(f"{cars}bh.lm('{model}', cars).tidy()"), peers, 1)
    script = (
        f"import pandas as pd, statsmodels.formula.api as smf; {read_cars}; print({statsmodels})"
    )
    peers = {"statsmodels": f'shell: python -c "{script}"'}
    yield Job("betahat fit mtcars", CARS, command(f"fit mtcars '{model}'"), peers, 3)
    script = 'library(fixest); setFixest_nthreads(0); data.table::setDTthreads(0); d <- data.table::fread("data.csv");'
    peers = {
        "fread + fixest": rscript(script + ' summary(feols(reformulate(names(d)[-1], "y"), d))')
    }
    yield Job("betahat fit, CSV", TALL, command("fit data.csv 'y ~ .'"), peers)


def inference():
    shape = TALL._replace(extras=True)
    yield from robust_jobs(shape, 3)
    yield Job("augment", shape, polars(FIT + "fit.augment()"), {"R": R_ROWS})
    for call in ("vif", "anova"):
        own = {"betahat's fit": "betahat: bh.lm(F, d)"}
        yield Job(call, shape, polars(f"{FIT}bh.{call}(fit)"), own, 1)
    peers = {"R": R_FIT + "step(m, direction = 'both', trace = 0)"}
    yield Job("step", Shape(100_000, 50, 25), polars(FIT + "bh.step(fit)"), peers, 100)
    ours = polars("bh.lm_mle(F, d).tidy()")
    yield Job("lm_mle", Shape(100_000, 20), ours, {"bbmle": NORMAL}, 20)
    shape, ours = Shape(1_000_000, 10), polars("bh.lad(F, d).tidy()")
    yield Job("lad", shape, ours, {"quantreg fn": "r: rq(F, data = d, method = 'fn')"})
    yield Job(
        "lad", shape, ours, {"statsmodels": "py: sm.QuantReg(y, sm.add_constant(X)).fit()"}, 5
    )


def cross_validated(call, shape, ours, target):
    alpha = {"lasso": 1, "elastic_net": 0.5, "ridge": 0}[call]
    eps = 1e-4 if shape.rows > shape.predictors else 1e-2
    peers = {
        "scikit-learn": f"py: sk.ElasticNetCV(l1_ratio={alpha}, cv=10, eps={eps}, n_jobs=-1).fit(scale(X), y)",
        "glmstar": f"py: glmstar.GaussNet(alpha={alpha}).fit(X, y).cross_validation_path(X, y, cv=10, n_jobs=2)",
        "cv.glmnet": f"r: cv.glmnet(X, y, alpha = {alpha}, foldid = folds)",
        "adelie": "adelie: adelie.cv_grpnet(np.asfortranarray((X - X.mean(0)) / X.std(0)), adelie.glm.gaussian(y), "
        f"alpha={alpha}, n_folds=10, min_ratio={eps}, n_threads=2, progress_bar=False)",
    }
    if eps == 1e-2 or not alpha:
        slow = peers.pop("scikit-learn")
        peers |= {"scikit-learn": slow} if alpha else {}
    return Job(f"{call}, 10 folds", shape, ours, peers, target)


def penalised():
    shapes = {
        Shape(100_000, 200, 20, 0.5): (20, 50, 2),
        Shape(5_000, 1_000, 50, 0.5): (4, 10, 1),
        Shape(500, 20_000, 20, 0.5): (3, 5, 1),
    }
    for shape, (sparse, ridge, path) in shapes.items():
        for call, target in {"lasso": sparse, "elastic_net": sparse, "ridge": ridge}.items():
            yield cross_validated(call, shape, on_array(f"bh.{call}(x=X, y=y)"), target)
        eps = 1e-4 if shape.rows > shape.predictors else 1e-2
        peers = {
            "glmnet": "r: glmnet(X, y)",
            "scikit-learn": f"py: sk.lasso_path(scale(X), y - y.mean(), eps={eps})",
            "glmstar": "py: glmstar.GaussNet().fit(X, y)",
        }
        yield Job("lasso, one path", shape, on_array("bh.lasso(x=X, y=y, folds=None)"), peers, path)
        peers = {"RidgeCV": "py: sk.RidgeCV(np.logspace(0, 8, 100)).fit(scale(X), y)"}
        yield Job("ridge, leave-one-out", shape, on_array("bh.ridge(x=X, y=y, folds='loo')"), peers)


def fits(n):
    shape = Shape(n, 10, extras=True)
    yield Job("lm", shape, everywhere("bh.lm(F, DATA).tidy()"), LM)
    for name, formula, weights in [
        ("missing values", "y ~ x1 + x2 + x3 + x4 + m", None),
        ("weights", "y ~ x1 + x2 + x3 + x4 + x5", "w"),
        ("text factors", "y ~ x1 + x2 + g + h", None),
        ("crossed factors", "y ~ x1 + g * h", None),
        ("polynomials", "y ~ poly(x1, 4) + x2 + I(x2^2) + ns(x3, 4)", None),
    ]:
        peers = {
            "R lm": f"r: summary(lm({formula}, d{', weights = w' * bool(weights)}))",
            "fixest": f"r: summary(feols({formula}, d, vcov = 'iid'{', weights = ~w' * bool(weights)}))",
        }
        ours = frames(f"bh.lm('{formula}', DATA, weights={weights!r}).tidy()")
        yield Job(f"lm, {name}", shape, ours, peers)
    yield from robust_jobs(shape, 2)
    yield robust("Newey-West", shape, "lags=8", None, "'HAC', cov_kwds={'maxlags': 8}", 2)
    peers = {"estimatr": "r: lm_robust(F, d, clusters = site)"}
    yield Job("lm, CR2", shape, polars("bh.lm(F, d, cluster='site').tidy()"), peers)
    for call in ("lasso", "ridge"):
        yield cross_validated(call, shape, everywhere(f"bh.{call}(F, DATA)"), 2)
    yield Job("lm_mle", shape, everywhere("bh.lm_mle(F, DATA).tidy()"), {"bbmle": NORMAL})
    peers = {
        f"quantreg {m}": f"r: summary(rq(F, data = d, method = '{m}'), se = 'nid')"
        for m in ("fn", "br")
    }
    yield Job("lad", shape, everywhere("bh.lad(F, DATA).tidy()"), peers)
    ours = on_array(
        "x = X[:, 0] ;; bh.mle(lambda a, b, s: np.sum(np.log(s) + ((y - a - b * x) / s) ** 2 / 2), "
        "{'a': 0, 'b': 0, 's': 1}).tidy()"
    )
    likelihood = "function(a, b, s) sum(log(s) + ((y - a - b * x) / s)^2 / 2)"
    peers = {"bbmle": f"r: x <- X[, 1] ;; summary(mle2({likelihood}, list(a = 0, b = 0, s = 1)))"}
    yield Job("mle", shape, ours, peers)
    peers = {"R": "r: model.matrix(~ x1 + x2 + g + h, d)"}
    yield Job("model_matrix", shape, frames("bh.model_matrix('~ x1 + x2 + g + h', DATA)"), peers)
    peers = {
        "Polars": "py: d.describe(); d.select(xs).corr()",
        "R": "r: summary(d); cor(d[vapply(d, is.numeric, TRUE)], use = 'pairwise')",
    }
    yield Job("describe", shape, frames("bh.describe(DATA)"), peers)
    peers = {
        "fread": "r: fread(file.path(folder, 'data.csv'))",
        "Polars": "py: pl.read_csv(folder / 'data.csv')",
    }
    yield Job("read, CSV", shape, polars("bh.read(folder / 'data.csv')"), peers)
    for name, hard in {
        "correlation 0.99999": {"correlation": 0.99999},
        "near-perfect fit": {"noise": 1e-7},
    }.items():
        yield Job(f"lm, {name}", Shape(n, 10, **hard), polars("bh.lm(F, d).tidy()"), LM)


def questions(n):
    shape, model = Shape(n, 10, extras=True), "y ~ x1 * h + x2 + I(x2^2)"
    both = (
        "fit, small = bh.lm(F, d), bh.lm('y ~ x1', d) ;; ",
        "r: m <- lm(F, d); s <- lm(y ~ x1, d) ;; ",
    )
    mixed = f"fit = bh.lm('{model}', d) ;; ", f"r: m <- lm({model}, d) ;; "
    checks = "resettest(m); dwtest(m); bptest(m); shapiro.test(head(resid(m), 5000)); vif(m); outlierTest(m)"
    loo = "sapply(list(s, m), function(f) c(summary(f)$r.squared, AIC(f), BIC(f), mean(rstandard(f, type = 'pred')^2)))"
    folds = (
        "for (k in 1:10) sum((y[folds == k] - predict(lm(F, d[folds != k, ]), d[folds == k, ]))^2)"
    )
    plain = FIT, R_FIT
    for name, (setup, r_setup), ours, r in [
        ("predict, with intervals", plain, "fit.predict(d, interval='prediction')", "predict(m, d, interval = 'prediction')"),
        ("augment", plain, "fit.augment()", R_ROWS.partition(";;")[2]),
        ("influence", plain, "bh.influence(fit)", "influence.measures(m)"),
        ("check", plain, "bh.check(fit)", checks),
        ("vif", plain, "bh.vif(fit)", "vif(m)"),
        ("anova, type II", mixed, "bh.anova(fit, type=2)", "Anova(m)"),
        ("anova, nested", both, "bh.anova(small, fit)", "anova(s, m)"),
        ("hypothesis", plain, "bh.hypothesis(fit, 'x1 = x2')", "linearHypothesis(m, 'x1 = x2')"),
        ("compare", both, "bh.compare(small, fit)", loo),
        ("cross_validate", plain, "bh.cross_validate(fit)", folds),
        ("step", plain, "bh.step(fit)", "step(m, direction = 'both', trace = 0)"),
        ("slopes", mixed, "bh.slopes(fit)", "avg_slopes(m, variables = c('x1', 'x2'))"),
        ("means", mixed, "bh.means(fit, 'h')", "summary(suppressMessages(emmeans(m, 'h')))"),
        ("save and load", plain, "bh.save(fit, folder / 'm.json'); bh.load(folder / 'm.json')", "path <- file.path(folder, 'm.rds'); saveRDS(m, path, compress = FALSE); readRDS(path)"),
        ("plot", plain, "bh.plot(fit, 'diagnostics').savefig(folder / 'p.png')", "png(file.path(folder, 'p.png'), 900, 700); par(mfrow = c(2, 2)); plot(m); dev.off()"),
    ]:  # fmt: skip
        yield Job(name, shape, polars(setup + ours), {"R": r_setup + r})
    for call in (
        "importance(fit)",
        "explain(fit)",
        "working(fit)",
        "report(fit, folder / 'r.html')",
    ):
        yield Job(call.partition("(")[0], shape, polars(f"{FIT}str(bh.{call})"), {})


def commands(n):
    shape, read = Shape(n, 10), 'data.table::setDTthreads(0); d <- data.table::fread("data.csv"); '
    fit = "fit data.csv 'y ~ .' --save m.json"
    r_fit = 'm <- lm(y ~ ., d); summary(m); saveRDS(m, "m.rds", compress = FALSE)'
    r_predict = 'data.table::fwrite(cbind(d, fit = predict(readRDS("m.rds"), d)), "out.csv")'
    for ours, r in {
        fit: r_fit,
        "predict m.json data.csv --output out.csv": r_predict,
        "lasso data.csv 'y ~ .'": "glmnet::cv.glmnet(as.matrix(d[, -1]), d$y)",
        "compare data.csv 'y ~ x1' 'y ~ .'": "AIC(lm(y ~ x1, d), lm(y ~ ., d))",
        "describe data.csv": "summary(d); cor(d)",
    }.items():
        yield Job(f"betahat {ours.split()[0]}", shape, command(ours), {"R": rscript(read + r)})


def all_jobs():
    yield from (*least_squares(), *inference(), *penalised())
    for n in (100, 10_000, 1_000_000):
        yield from (*fits(n), *questions(n), *commands(n))
    peers = {name: LM[name] for name in ("glmstar", "pyfixest", "R lm")}
    yield Job("lm", Shape(10_000, 2_000), everywhere("bh.lm(F, DATA).tidy()"), peers)
