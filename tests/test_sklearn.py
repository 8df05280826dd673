import pickle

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


@pytest.mark.parametrize(
    "estimator",
    [estimators.LinearRegression(), estimators.LassoCV(), estimators.LassoCV(at=0.0123)],
    ids=str,
)
def test_a_pickled_estimator_predicts_and_holds_no_training_rows(estimator):
    x = np.random.default_rng(0).normal(size=(50_000, 5))
    pickled = pickle.dumps(estimator.fit(x[:, 1:], x[:, 0] + x[:, 1]))
    assert len(pickled) < 50_000
    assert pickle.loads(pickled).predict(x[:3, 1:]) == pytest.approx(estimator.predict(x[:3, 1:]))


def test_an_unseen_one_hot_level_gets_a_prediction():
    x = np.eye(3)[[0, 0, 1, 1, 2, 2]]
    found = estimators.LinearRegression().fit(x, [1, 3, 4, 6, 7, 9]).predict([[0, 1, 0], [0, 0, 0]])
    assert found == pytest.approx([5, 8])
