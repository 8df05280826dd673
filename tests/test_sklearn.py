import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import betahat as bh
from betahat import sklearn as estimators


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("name", estimators.__all__)
def test_scikit_learns_checks(name):
    assert {r["status"] for r in check_estimator(getattr(estimators, name)())} <= {
        "passed",
        "skipped",
    }


def test_in_a_pipeline(cars):
    x, y = cars["cyl", "hp", "wt"].to_pandas(), cars["mpg"].to_numpy()
    ours = make_pipeline(StandardScaler(), estimators.LinearRegression(vcov="HC3")).fit(x, y)
    assert_allclose(ours.predict(x), linear_model.LinearRegression().fit(x, y).predict(x))
    assert ours[-1].fit_.glance()["vcov"][0] == "HC3"
    lasso = make_pipeline(StandardScaler(), estimators.LassoCV(at="1se")).fit(x, y)
    assert_allclose(lasso.predict(x), bh.lasso(x=np.array(x), y=y).predict(at="1se")["fit"])
