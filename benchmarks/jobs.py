"""What is timed. A snippet is "where: code", or "where: setup ;; code"; runner.py lists the places.

`d` is the table (Polars, or R's), `p` the same in pandas, `X` and `C` its predictors in column and
row order, and `F` the formula of them all. Snippets run in their workload's folder.
"""

from pathlib import Path
from typing import NamedTuple

from workloads import Workload, alike, dense, groups, labelled, panel, scattered, stream, words


class Job(NamedTuple):
    name: str
    workload: Workload
    ours: dict[str, str]  # by interface; the slowest is reported
    peers: dict[str, str]  # the fastest is reported; put the likeliest first
    target: float = 2  # times as fast as that peer
    seconds: float | None = None  # the target where there is no peer
    memory: bool = False  # report the peak memory of a new process

    @property
    def title(self):
        return f"{self.name} | {self.workload}"


def polars(code):
    return {"Polars": f"betahat: {code}"}


def frames(code):
    return polars(code.replace("DATA", "d")) | {"pandas": f"betahat: {code.replace('DATA', 'p')}"}


def on_array(code):
    return {"F array": f"betahat: {code}"}


def everywhere(code):
    columns, rows = (code.replace("F, DATA", f"x={x}, y=y") for x in "XC")
    return frames(code) | on_array(columns) | {"C array": f"betahat: {rows}"}


def command(arguments):
    return {"command": f"command: betahat {arguments}"}


def rscript(code, before=""):
    read = 'data.table::setDTthreads(0); d <- data.table::fread("data.csv")'
    return f"shell: {before} Rscript -e '{read}; {code}'"


TALL, BROAD = Workload(dense, 2_000_000, 20), Workload(dense, 200_000, 300)
CARS, GROUPS = Workload(dense, 32, 3), Workload(groups, 2_000_000, 5)
MTCARS = Path(__file__).resolve().parents[1] / "src/betahat/data/bundled/mtcars.csv"
FIT, R_FIT = "fit = bh.lm(F, d) ;; ", "r: m <- lm(F, d) ;; "
R_ROWS = "list(hatvalues(m), rstudent(m), cooks.distance(m))"
R_MATRIX = "r: Z <- cbind(one = 1, X) ;; "
STATSMODELS = "py: Z = sm.add_constant(C) ;; m = sm.OLS(y, Z).fit({}); m.pvalues, m.conf_int()"
LM = {
    "glmstar": "py: glmstar.GLM(summarize=True).fit(X, y)",
    "fixest": R_MATRIX + "summary(feols.fit(y, Z, vcov = 'iid'))",
    "polars-ols": "py: d.select(pl.col('y').least_squares.ols(*xs, add_intercept=True, mode='statistics'))",
    "pyfixest": "py: pyfixest.feols(F, p, vcov='iid', lean=True, copy_data=False)",
    "R lm": "r: summary(lm(F, d))",
    "statsmodels": STATSMODELS.format(""),
}
BY_GROUP = """d[, { m <- .lm.fit(cbind(1, x1, x2, x3, x4, x5), y)
list(b = m$coefficients, se = sqrt(diag(chol2inv(m$qr)) * sum(m$residuals^2) / (.N - 6))) }, keyby = group]"""
FIVE = "y ~ x1 + x2 + x3 + x4 + x5"


def robust(name, workload, ours, fixest, statsmodels, target):
    peers = {"fixest": f"{R_MATRIX}summary({fixest})"} if fixest else {}
    peers["statsmodels"] = STATSMODELS.format(f"cov_type={statsmodels}")
    if name.startswith("HC"):
        peers["estimatr"] = f"r: lm_robust(F, d, se_type = '{name}')"
    return Job(f"lm, {name}", workload, polars(f"bh.lm(F, d, {ours}).tidy()"), peers, target)


def robust_jobs(workload, target):
    yield robust("HC1", workload, "vcov='HC1'", "feols.fit(y, Z, vcov = 'hetero')", "'HC1'", target)
    yield robust("HC3", workload, "vcov='HC3'", "feols(F, d, vcov = 'hc3')", "'HC3'", target)
    sites = "'cluster', cov_kwds={'groups': p['site'].to_numpy()}"
    yield robust(
        "CR1",
        workload,
        "vcov='CR1', cluster='site'",
        "feols.fit(y, Z, cluster = d$site)",
        sites,
        target,
    )


def least_squares():
    for workload, overhead in ((TALL, 2), (BROAD, 1.5)):
        yield Job("lm, printed", workload, frames("str(bh.lm(F, DATA))"), LM, 5)
        for name, ours in everywhere("str(bh.lm(F, DATA))").items():
            bare = {"bare X'X": "betahat: X.T @ X"}
            yield Job(f"lm, printed, from {name}", workload, {name: ours}, bare, 1 / overhead)
        yield Job("lm, tidy", workload, polars("bh.lm(F, d).tidy()"), bare, 0.5)
    peers = {name: LM[name] for name in ("glmstar", "pyfixest", "R lm")}
    yield Job("lm", Workload(dense, 10_000, 2_000), everywhere("bh.lm(F, DATA).tidy()"), peers)
    ours = polars("str(bh.lm(F + ' + factor(a) + factor(b)', d))")
    peers = {"fixest, absorbing": f"r: summary(feols({FIVE} | a + b, d, vcov = 'iid'))"}
    name = "lm, factors of 500 and 50 levels, printed"
    yield Job(name, Workload(labelled, 1_000_000, 5), ours, peers, 1)

    cars, model = "cars = bh.dataset('mtcars') ;; ", "mpg ~ cyl + hp + wt"
    read, summary = f"cars = pd.read_csv('{MTCARS}')", f"smf.ols('{model}', cars).fit().summary()"
    peers = {"statsmodels": f"py: {read} ;; str({summary})"}
    yield Job("lm on mtcars, printed", CARS, polars(f"{cars}str(bh.lm('{model}', cars))"), peers, 5)
    peers = {"R lm": f"r: summary(lm({model}, mtcars))"}
    yield Job("lm on mtcars, tidy", CARS, polars(f"{cars}bh.lm('{model}', cars).tidy()"), peers, 1)
    script = f"import pandas as pd, statsmodels.formula.api as smf; {read}; print({summary})"
    peers = {"statsmodels": f'shell: python -c "{script}"'}
    yield Job("betahat fit mtcars", CARS, command(f"fit mtcars '{model}'"), peers, 3)


def inference():
    workload = Workload(labelled, 2_000_000, 20)
    yield from robust_jobs(workload, 3)
    yield Job("augment", workload, polars(FIT + "fit.augment()"), {"R": R_FIT + R_ROWS})
    for call in ("vif", "anova"):
        own = {"betahat's fit": "betahat: bh.lm(F, d)"}
        yield Job(call, workload, polars(f"{FIT}bh.{call}(fit)"), own, 1)
    for sites in (600, 5_000):
        name, workload = (
            f"lm, a factor of {sites:,} clusters, CR2, printed",
            Workload(labelled, 10 * sites, 1, sites=sites),
        )
        code = "str(bh.lm('y ~ x1 + factor(site)', d, cluster='site', vcov='{}'))"
        own = {"betahat's CR1": f"betahat: {code.format('CR1')}"}
        yield Job(name, workload, polars(code.format("CR2")), own, 0.2)
    draw = "function(b) { i <- sample.int(nrow(Z), replace = TRUE); .lm.fit(Z[i, ], y[i])$coefficients }"
    peers = {"R .lm.fit": f"forking {R_MATRIX}mclapply(1:2000, {draw}, mc.cores = cores)"}
    ours = polars("bh.bootstrap(bh.lm(F, d), draws=2000).tidy()")
    yield Job("bootstrap, 2,000 draws", Workload(dense, 20_000, 10), ours, peers, 20)
    dated = "dated = d.with_columns(date=pl.int_range(pl.len()).cast(pl.Date)) ;; "
    ours = polars(
        dated + "bh.forecast(bh.lm('y ~ date + month(date) + weekday(date)', dated), 365).tidy()"
    )
    script = """r: dated <- data.frame(y, date = as.Date(seq_along(y))) ;;
    m <- lm(y ~ date + factor(month(date)) + factor(wday(date)), dated)
    predict(m, data.frame(date = max(dated$date) + 1:365), interval = 'prediction')"""
    yield Job("lm and forecast, 365 days", Workload(dense, 3_650, 1), ours, {"R": script}, 1)


def panels():
    def job(name, moves, formula, target, tests=""):
        ours = polars(f"fit = bh.lm('{formula}', d, cluster='person'); str(fit){tests}")
        peers = {"fixest": f"r: coeftable(feols({formula}, d, cluster = ~person))"}
        if "firm" in formula:
            options = "vcov={'CRV1': 'person'}, demeaner=pyfixest.LsmrDemeaner(), lean=True, copy_data=False"
            peers = {"pyfixest": f"py: pyfixest.feols('{formula}', p, {options})"} | peers
        return Job(name, Workload(panel, 2_000_000, 5, moves=moves), ours, peers, target)

    yield job("panel, person", "mixed", f"{FIVE} | person", 2)
    yield job("panel, person + year", "mixed", f"{FIVE} | person + year", 2)
    tests = ", fit.instruments.tests"  # fixest's fit includes them
    yield job("instruments", "mixed", "y ~ x4 + x5 | x1 ~ x2 + x3", 2, tests)
    yield job(
        "instruments, person + year",
        "mixed",
        "y ~ x4 + x5 | person + year | x1 ~ x2 + x3",
        2,
        tests,
    )
    for moves, target in {"mixed": 2, "sticky": 5, "local": 5}.items():
        yield job(
            f"panel, person + firm + year, {moves}", moves, f"{FIVE} | person + firm + year", target
        )
    peers = {
        "data.table": f"r: d <- as.data.table(d) ;; {BY_GROUP}",
        "polars-ols": LM["polars-ols"].replace("d.select", "d.group_by('group').agg"),
    }
    yield Job("lm_by, 20,000 groups", GROUPS, polars("bh.lm_by(F, d, by='group').tidy()"), peers, 3)


def selection():
    ours, peers = (
        polars(FIT + "bh.step(fit)"),
        {"R": R_FIT + "step(m, direction = 'both', trace = 0)"},
    )
    yield Job("step", Workload(dense, 100_000, 50, active=25), ours, peers, 100)
    yield Job("step", Workload(dense, 5_000, 600, active=50), ours, {}, seconds=2)
    ours = polars("bh.subsets(bh.lm(F, d)).tidy()")
    peers = {"leaps": "r: summary(regsubsets(X, y, nvmax = ncol(X), really.big = TRUE))"}
    for predictors in (40, 50):
        yield Job("subsets", Workload(alike, 2_000, predictors), ours, peers)


def likelihood():
    yield Job("lm_mle", Workload(dense, 100_000, 20), polars("bh.lm_mle(F, d).tidy()"), {})
    peers = {
        "quantreg fn": R_MATRIX + "rq.fit(Z, y, method = 'fn')",
        "statsmodels": "py: Z = sm.add_constant(C) ;; sm.QuantReg(y, Z).fit()",
    }
    ours = polars("bh.lad(F, d).tidy()")
    yield Job("lad, against fits without errors", Workload(dense, 1_000_000, 10), ours, peers)
    model = f"{FIVE} + factor(a)"
    peers = {
        "quantreg sfn": f"r: Z <- SparseM::as.matrix.csr(model.matrix({model}, d)) ;; rq.fit.sfn(Z, y)"
    }
    ours = polars(f"bh.lad('{model}', d).tidy()")
    yield Job("lad, a factor of 500 levels", Workload(labelled, 20_000, 5), ours, peers)


def cross_validated(call, workload, ours, target):
    alpha = {"lasso": 1, "elastic_net": 0.5, "ridge": 0}[call]
    eps = 1e-4 if workload.rows > workload.predictors else 1e-2
    peers = {
        "cv.glmnet": f"forking r: cv.glmnet(X, y, alpha = {alpha}, foldid = folds, parallel = TRUE)",
        "glmstar": f"py: glmstar.GaussNet(alpha={alpha}).fit(X, y).cross_validation_path(X, y, cv=10, n_jobs=2)",
        "adelie": "adelie: adelie.cv_grpnet(np.asfortranarray((X - X.mean(0)) / X.std(0)), adelie.glm.gaussian(y), "
        f"alpha={alpha}, n_folds=10, min_ratio={eps}, n_threads=2, progress_bar=False)",
    }
    if alpha:
        peers["scikit-learn"] = (
            f"py: sk.ElasticNetCV(l1_ratio={alpha}, cv=10, eps={eps}, n_jobs=-1).fit(scale(X), y)"
        )
    if workload.rows * workload.predictors <= 100_000:  # where forking costs more than it saves
        peers["cv.glmnet, one core"] = f"r: cv.glmnet(X, y, alpha = {alpha}, foldid = folds)"
    return Job(f"{call}, 10 folds", workload, ours, peers, target)


def penalised():
    for rows, predictors, active, (lasso, ridge, path) in [
        (100_000, 200, 20, (20, 50, 2)),
        (5_000, 1_000, 50, (4, 10, 1)),
        (500, 20_000, 20, (3, 5, 1)),
    ]:
        workload = Workload(dense, rows, predictors, active=active, correlation=0.5)
        for call, target in {"lasso": lasso, "elastic_net": lasso, "ridge": ridge}.items():
            yield cross_validated(call, workload, on_array(f"bh.{call}(x=X, y=y)"), target)
        peers = {
            "glmnet": "r: glmnet(X, y)",
            "scikit-learn": f"py: sk.lasso_path(scale(X), y - y.mean(), eps={1e-4 if rows > predictors else 1e-2})",
            "glmstar": "py: glmstar.GaussNet().fit(X, y)",
        }
        yield Job(
            "lasso, one path", workload, on_array("bh.lasso(x=X, y=y, folds=None)"), peers, path
        )
        peers = {"RidgeCV": "py: sk.RidgeCV(np.logspace(0, 8, 100)).fit(scale(X), y)"}
        yield Job(
            "ridge, leave-one-out", workload, on_array("bh.ridge(x=X, y=y, folds='loo')"), peers
        )
    peers = {"cv.glmnet": "forking r: cv.glmnet(X, y, foldid = folds, parallel = TRUE)"}
    for name, workload in {
        "0.1% non-zero": Workload(scattered, 100_000, 15_000, density=0.001),
        "1% non-zero": Workload(scattered, 100_000, 15_000, density=0.01),
        "word counts": Workload(words, 1_000, 20_000),
    }.items():
        ours = {"sparse": "betahat: bh.lasso(x=X, y=y, folds=folds)"}
        yield Job(f"sparse lasso, 10 folds, {name}", workload, ours, peers)


def streams():
    scan = "pl.scan_parquet('*.parquet')"
    ours = polars(f"bh.lm('y ~ .', {scan}).tidy()")
    peers = {"Polars' scan and sum": f"betahat: {scan}.sum().collect(engine='streaming')"}
    for rows in (5_000_000, 50_000_000):
        yield Job(
            "lm, streamed Parquet", Workload(stream, rows, 20), ours, peers, 1 / 1.5, memory=True
        )
    workload, ours = Workload(stream, 8_000_000, 20), polars("bh.lm('y ~ .', 'data.csv').tidy()")
    whole = rscript(
        'for (rows in split(seq_len(nrow(d)), seq_len(nrow(d)) %/% 100000L)) m <- if (exists("m")) update(m, d[rows]) '
        'else biglm::biglm(reformulate(names(d)[-1], "y"), d[rows]); summary(m)'
    )
    yield Job(
        "lm, streamed CSV", workload, ours, {"fread, whole, and biglm": whole}, 5, memory=True
    )


def fits(n):
    workload = Workload(labelled, n, 10)
    yield Job("lm", workload, everywhere("bh.lm(F, DATA).tidy()"), LM)
    for name, formula, weighted in [
        ("missing values", "y ~ x1 + x2 + x3 + x4 + m", False),
        ("weights", FIVE, True),
        ("text factors", "y ~ x1 + x2 + g + h", False),
        ("crossed factors", "y ~ x1 + g * h", False),
        ("polynomials", "y ~ poly(x1, 4) + x2 + I(x2^2) + ns(x3, 4)", False),
    ]:
        ours, theirs = ("'w'", "d$w") if weighted else ("None", "NULL")
        peers = {
            "fixest": f"r: summary(feols({formula}, d, vcov = 'iid', weights = {theirs}))",
            "R lm": f"r: summary(lm({formula}, d, weights = {theirs}))",
        }
        yield Job(
            f"lm, {name}",
            workload,
            frames(f"bh.lm('{formula}', DATA, weights={ours}).tidy()"),
            peers,
        )
    yield from robust_jobs(workload, 2)
    yield robust("Newey-West", workload, "lags=8", None, "'HAC', cov_kwds={'maxlags': 8}", 2)
    peers = {"estimatr": "r: lm_robust(F, d, clusters = site)"}
    yield Job("lm, CR2", workload, polars("bh.lm(F, d, cluster='site').tidy()"), peers)
    for call in ("lasso", "ridge"):
        yield cross_validated(call, workload, everywhere(f"bh.{call}(F, DATA)"), 2)
    yield Job("lm_mle", workload, everywhere("bh.lm_mle(F, DATA).tidy()"), {})
    peers = {
        f"quantreg {m}": f"r: summary(rq(F, data = d, method = '{m}'), se = 'nid')"
        for m in ("fn", "br")
    }
    yield Job("lad", workload, everywhere("bh.lad(F, DATA).tidy()"), peers)
    ours = on_array(
        "x = X[:, 0] ;; bh.mle(lambda a, b, s: np.sum(np.log(s) + ((y - a - b * x) / s) ** 2 / 2), "
        "{'a': 0, 'b': 0, 's': 1}).tidy()"
    )
    loss = "function(a, b, s) sum(log(s) + ((y - a - b * x) / s)^2 / 2)"
    peers = {"bbmle": f"r: x <- X[, 1] ;; summary(mle2({loss}, list(a = 0, b = 0, s = 1)))"}
    yield Job("mle", workload, ours, peers)
    peers = {"R": "r: model.matrix(~ x1 + x2 + g + h, d)"}
    yield Job(
        "model_matrix", workload, frames("bh.model_matrix('~ x1 + x2 + g + h', DATA)"), peers, 1
    )
    peers = {  # only m has missing values, so two matrices have every pair on its complete rows
        "Polars": "py: n = d.drop('g', 'h'); n.describe(), n.drop('m').corr(), n.drop_nulls().corr(), [d[c].value_counts() for c in 'gh']",
        "R": "r: summary(d); cor(d[vapply(d, is.numeric, TRUE)], use = 'pairwise')",
    }
    yield Job("describe", workload, frames("bh.describe(DATA)"), peers, 1)
    peers = {"Polars' parser": "betahat: pl.read_csv('data.csv')"}
    yield Job("read, CSV", workload, polars("bh.read('data.csv')"), peers, 1 / 1.15)
    for name, hard in {
        "correlation 0.99999": {"correlation": 0.99999},
        "near-perfect fit": {"noise": 1e-7},
    }.items():
        yield Job(f"lm, {name}", Workload(dense, n, 10, **hard), polars("bh.lm(F, d).tidy()"), LM)


def questions(n):
    workload, model = Workload(labelled, n, 10), "y ~ x1 * h + x2 + I(x2^2)"
    plain = FIT, R_FIT
    both = (
        "fit, small = bh.lm(F, d), bh.lm('y ~ x1', d) ;; ",
        "r: m <- lm(F, d); s <- lm(y ~ x1, d) ;; ",
    )
    mixed = f"fit = bh.lm('{model}', d) ;; ", f"r: m <- lm({model}, d) ;; "
    levels = "fit = bh.lm('y ~ x1 + g', d) ;; ", "r: m <- lm(y ~ x1 + g, d) ;; "
    checks = "resettest(m); dwtest(m); bptest(m); shapiro.test(head(resid(m), 5000)); vif(m); outlierTest(m)"
    loo = "sapply(list(s, m), function(f) c(summary(f)$r.squared, AIC(f), BIC(f), mean(rstandard(f, type = 'pred')^2)))"
    folds = (
        "for (k in 1:10) sum((y[folds == k] - predict(lm(F, d[folds != k, ]), d[folds == k, ]))^2)"
    )
    for name, (setup, r_setup), ours, r in [
        (
            "predict, with intervals",
            plain,
            "fit.predict(d, interval='prediction')",
            "predict(m, d, interval = 'prediction')",
        ),
        ("augment", plain, "fit.augment()", R_ROWS),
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
        (
            "means, with Tukey's intervals",
            levels,
            "bh.means(fit, 'g').differences(adjust='tukey')",
            "summary(pairs(emmeans(m, 'g')), infer = TRUE)",
        ),
    ]:
        yield Job(name, workload, polars(setup + ours), {"R": r_setup + r})
    # Of more rows, betahat draws a sample and R draws them all.
    drawn = {"R": R_FIT + "png('p.png', 900, 700); par(mfrow = c(2, 2)); plot(m); dev.off()"}
    ours = polars(FIT + "bh.plot(fit, 'diagnostics').savefig('p.png')")
    yield Job("plot", workload, ours, drawn if n <= 10_000 else {}, 1)
    for name, code in {
        "save and load": "bh.save(fit, 'm.json'); bh.load('m.json')",
        "importance": "str(bh.importance(fit))",
        "explain": "str(bh.explain(fit))",
        "working": "str(bh.working(fit))",
        "report, HTML": "bh.report(fit, 'r.html')",
        "report, Excel": "bh.report(fit, 'r.xlsx')",
        "report, Word": "bh.report(fit, 'r.docx')",
        "table, LaTeX": "bh.report(bh.table([fit, fit, fit]), 'r.tex')",
    }.items():
        yield Job(name, workload, polars(FIT + code), {})


def commands(n):
    workload = Workload(dense, n, 10)
    for ours, r in {
        "fit data.csv 'y ~ .'": "summary(lm(y ~ ., d))",
        "compare data.csv 'y ~ x1' 'y ~ .'": "AIC(lm(y ~ x1, d), lm(y ~ ., d))",
        "describe data.csv": "summary(d); cor(d)",
    }.items():
        yield Job(f"betahat {ours.split()[0]}", workload, command(ours), {"R": rscript(r)})
    ours = command(
        "fit data.csv 'y ~ .' --save m.json ;; betahat predict m.json data.csv --output out.csv"
    )
    # R saves the rows with a model, so its model is of only a few.
    saved = rscript('saveRDS(lm(y ~ ., head(d, 100)), "m.rds")').removeprefix("shell:")
    r = rscript(
        'data.table::fwrite(cbind(d, fit = predict(readRDS("m.rds"), d)), "out.csv")', f"{saved} ;;"
    )
    yield Job("betahat predict", workload, ours, {"R": r})
    r = rscript(
        "doMC::registerDoMC(parallel::detectCores()); glmnet::cv.glmnet(as.matrix(d[, -1]), d$y, parallel = TRUE)",
        "OPENBLAS_NUM_THREADS=1",
    )
    yield Job("betahat lasso", workload, command("lasso data.csv 'y ~ .'"), {"R": r})


def other_commands():
    fixest = "fixest::setFixest_nthreads(0); summary(fixest::feols({}))"
    peers = {"fread + fixest": rscript(fixest.format('reformulate(names(d)[-1], "y"), d'))}
    yield Job("betahat fit", TALL, command("fit data.csv 'y ~ .'"), peers)
    model, workload = f"{FIVE} | person + firm + year", Workload(panel, 2_000_000, 5, moves="mixed")
    peers = {"fread + fixest": rscript(fixest.format(f"{model}, d, cluster = ~person"))}
    yield Job(
        "betahat fit, a panel", workload, command(f"fit data.csv '{model}' --cluster person"), peers
    )
    ours = command(f"fit data.csv '{FIVE}' --by group")
    yield Job("betahat fit --by, 20,000 groups", GROUPS, ours, {"data.table": rscript(BY_GROUP)})
    peers = {
        "fread + leaps": rscript(
            "summary(leaps::regsubsets(y ~ ., d, nvmax = 40, really.big = TRUE))"
        )
    }
    workload = Workload(alike, 2_000, 40)
    yield Job("betahat select", workload, command("select data.csv 'y ~ .'"), peers)
    lasso = "NUMBA_CACHE_DIR=compiled betahat lasso mtcars 'mpg ~ cyl + hp + wt'"
    ours = {"command": f"command: rm -rf compiled; {lasso}"}
    yield Job("betahat lasso, the first after installing", CARS, ours, {}, seconds=3)
    yield Job("betahat lasso, later runs", CARS, {"command": f"command: {lasso}"}, {})


def all_jobs():
    for part in (least_squares, inference, panels, selection, likelihood, penalised, streams):
        yield from part()
    ours = polars("bh.report(bh.describe(d), 'r.xlsx')")
    yield Job("describe, to Excel", Workload(dense, 1_000, 2_000), ours, {}, seconds=2)
    yield from other_commands()
    for n in (100, 10_000, 1_000_000):
        yield from (*fits(n), *questions(n), *commands(n))


# The rows of docs/speed.md. A list names the peers that come close to the fastest; None is all.
MAIN = {
    "lm, printed | 2,000,000 × 20": ["glmstar", "fixest"],
    "lm, printed, from Polars | 2,000,000 × 20": None,
    "lm, printed, from pandas | 2,000,000 × 20": None,
    "lm, printed, from C array | 2,000,000 × 20": None,
    "lm, printed | 200,000 × 300": ["glmstar", "pyfixest"],
    "lm, printed, from Polars | 200,000 × 300": None,
    "lm, printed, from C array | 200,000 × 300": None,
    "lm | 100 × 10": ["polars-ols", "R lm", "statsmodels"],
    "lm, crossed factors | 1,000,000 × 10": ["fixest"],
    "lm, HC3 | 1,000,000 × 10": ["fixest", "statsmodels"],
    "lm, CR1 | 1,000,000 × 10": ["fixest", "statsmodels"],
    "lm, a factor of 600 clusters, CR2, printed | 6,000 × 1": None,
    "lm, streamed Parquet | 5,000,000 × 20": None,
    "panel, person | 2,000,000 × 5": None,
    "panel, person + year | 2,000,000 × 5": None,
    "instruments, person + year | 2,000,000 × 5": None,
    "panel, person + firm + year, mixed | 2,000,000 × 5": ["fixest"],
    "panel, person + firm + year, sticky | 2,000,000 × 5": None,
    "panel, person + firm + year, local | 2,000,000 × 5": ["pyfixest"],
    "lm_by, 20,000 groups | 2,000,000 × 5": ["data.table"],
    "bootstrap, 2,000 draws | 20,000 × 10": None,
    "subsets | 2,000 × 40": None,
    "step | 5,000 × 600": None,
    "lasso, 10 folds | 100,000 × 200": ["scikit-learn"],
    "ridge, 10 folds | 100,000 × 200": ["cv.glmnet"],
    "lasso, 10 folds | 500 × 20,000": ["cv.glmnet", "glmstar"],
    "sparse lasso, 10 folds, 0.1% non-zero | 100,000 × 15,000": None,
    "sparse lasso, 10 folds, 1% non-zero | 100,000 × 15,000": None,
    "sparse lasso, 10 folds, word counts | 1,000 × 20,000": None,
    "lad, against fits without errors | 1,000,000 × 10": None,
    "lad, a factor of 500 levels | 20,000 × 5": None,
    "read, CSV | 1,000,000 × 10": None,
    "describe | 1,000,000 × 10": ["Polars"],
    "check | 1,000,000 × 10": None,
    "report, HTML | 1,000,000 × 10": None,
    "describe, to Excel | 1,000 × 2,000": None,
    "means, with Tukey's intervals | 10,000 × 10": None,
    "lm and forecast, 365 days | 3,650 × 1": None,
    "betahat fit | 100 × 10": None,
    "betahat fit | 2,000,000 × 20": None,
    "betahat fit, a panel | 2,000,000 × 5": None,
    "betahat fit --by, 20,000 groups | 2,000,000 × 5": None,
    "betahat select | 2,000 × 40": None,
    "betahat lasso, the first after installing | 32 × 3": None,
}


def main_jobs():
    by_title = {job.title: job for job in all_jobs()}
    for title, names in MAIN.items():
        job = by_title[title]
        yield job._replace(peers={name: job.peers[name] for name in names or job.peers})
