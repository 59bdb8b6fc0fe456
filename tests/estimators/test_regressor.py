import doctest
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from river import checks, datasets, evaluate, metrics, preprocessing
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.regression.rolling import RollingOLS

from stream_gd import WindowRegressor, rolling_fit
from stream_gd.estimators import regressor, rolling
from tests.support.streams import gaussian, learned, least_squares

X, Y = gaussian(0, 400, 3)
NAMES = ["a", "b", "c"]


def test_rivers_estimator_checks():
    checks.check_estimator(WindowRegressor())


@pytest.mark.parametrize("module", [regressor, rolling])
def test_the_docstrings(module):
    failed, attempted = doctest.testmod(module)
    assert (failed, attempted > 0) == (0, True)


def test_in_a_river_pipeline():
    model = preprocessing.StandardScaler() | WindowRegressor()
    assert evaluate.progressive_val_score(datasets.TrumpApproval(), model, metrics.MAE()).get() < 1


def test_one_at_a_time_equals_a_batch_even_across_pickling():
    model, predictions = WindowRegressor(window=50), []
    for i, (row, label) in enumerate(zip(X.tolist(), Y, strict=True)):
        sample = dict(zip(NAMES, row, strict=True))
        predictions.append(model.predict_one(sample))
        model.learn_one(sample, label)
        model = pickle.loads(pickle.dumps(model)) if i % 97 == 0 else model
    results, document = learned(X, Y, window=50)
    np.testing.assert_array_equal(predictions[8:], results.predictions[8:])
    assert predictions[:3] == pytest.approx([0, Y[0], Y[:2].mean()])
    assert model.describe().loss == document.loss


def test_features_that_come_and_go_count_as_zero():
    x = X * (np.arange(400)[:, None] >= [0, 30, 200]) * (X > -1)
    model = WindowRegressor(window=300, iterations=20)
    for row, label in zip(x, Y, strict=True):
        model.learn_one({"a": 0} | {k: v for k, v in zip(NAMES, row, strict=True) if v}, label)
    found = [model.intercept, *(model.weights[name] for name in NAMES)]
    np.testing.assert_allclose(found, least_squares(x[-300:], Y[-300:]), rtol=1e-7)


@pytest.mark.parametrize(
    "table",
    [
        np.asfortranarray(X),
        X.tolist(),
        pd.DataFrame(X, columns=NAMES, dtype="Float64"),
        pl.DataFrame(X, NAMES),
    ],
    ids=["numpy", "lists", "pandas", "polars"],
)
def test_tables_equal_scikit_learn(table):
    model, expected = (
        WindowRegressor(iterations=20).fit(table, pl.Series(Y)),
        LinearRegression().fit(X, Y),
    )
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=1e-7)
    np.testing.assert_allclose(model.predict(table), expected.predict(X), atol=1e-7)


def test_columns_are_matched_by_name_and_missing_values_are_skipped():
    frame = pd.DataFrame(X, columns=NAMES, dtype="Float64")
    frame.loc[5, "b"] = pd.NA
    model = WindowRegressor().fit(frame, Y)
    assert model.describe().samples_seen == 399
    np.testing.assert_array_equal(model.predict(frame[["c", "a", "b"]]), model.predict(frame))
    with pytest.raises(ValueError, match="'z'"):
        model.predict(frame.rename(columns={"a": "z"}))


def test_a_fit_on_few_rows_solves_or_says_why_not():
    x, y = gaussian(0, 100, 60)
    np.testing.assert_allclose(WindowRegressor().fit(x, y).coef_, least_squares(x, y)[1:], 1e-7)
    with pytest.raises(ValueError, match="100 usable rows, and min_samples is 200"):
        WindowRegressor(min_samples=200).fit(x, y)


def test_in_scikit_learns_tools():
    pipeline = clone(make_pipeline(StandardScaler(), WindowRegressor()))
    search = GridSearchCV(pipeline, {"windowregressor__window": [8, 300]}).fit(X, Y)
    assert search.best_params_ == {"windowregressor__window": 300}


def test_bad_input_is_named_and_changes_nothing():
    model = WindowRegressor().fit(pl.DataFrame(X, NAMES), Y)
    with pytest.raises(ValueError, match="'b' is not a number"):
        model.learn_one({"a": 1, "b": "red", "c": 1}, 1)
    with pytest.raises(ValueError, match="'c' is inf"):
        model.learn_one({"a": 1, "b": 1, "c": np.inf}, 1)
    with pytest.raises(ValueError, match="row 1: field 'a'"):
        model.partial_fit([[1, 1, 1], [1e80, 1, 1]], [1, 1])
    with pytest.raises(ValueError, match="y has 3 values"):
        model.partial_fit(X, Y[:3])
    assert model.describe().samples_seen == 400
    with pytest.raises(ValueError, match=r"^window must be"):
        WindowRegressor(window=-1).fit(X, Y)


def test_a_rolling_fit_equals_statsmodels():
    fit, expected = rolling_fit(X, Y, 40), RollingOLS(Y, sm.add_constant(X), 40).fit().params
    np.testing.assert_allclose(np.column_stack([fit.intercepts, fit.weights]), expected, atol=1e-8)


def test_a_rolling_fit_carries_on_over_an_empty_row():
    x = X.copy()
    x[100] = np.nan
    found, without = rolling_fit(x, Y, 40), rolling_fit(np.delete(X, 100, 0), np.delete(Y, 100), 40)
    np.testing.assert_array_equal(
        found.weights, np.insert(without.weights, 100, without.weights[99], 0)
    )


def test_importing_loads_no_kafka_or_web_code():
    program = "import sys; from stream_gd import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "numba" in loaded
    assert not {"kafka", "confluent_kafka", "fastapi", "uvicorn", "prometheus_client"} & {*loaded}


def test_quantiles_come_by_row_and_by_sample_and_survive_a_pickle():
    model = WindowRegressor(correction=True, quantiles=np.array([0.9, 0.1]))
    assert np.isnan(model.predict_quantiles_one({0: 1})[0.1])
    model = pickle.loads(pickle.dumps(clone(model).fit(X, Y)))
    low, high = model.predict_quantiles(X[:5]).T
    assert (low < model.predict(X[:5])).all()
    assert (model.predict(X[:5]) < high).all()
    assert model.predict_quantiles_one(dict(enumerate(X[4]))) == {0.1: low[4], 0.9: high[4]}
    with pytest.raises(ValueError, match="pass quantiles="):
        WindowRegressor().fit(X, Y).predict_quantiles(X)
    with pytest.raises(ValueError, match=r"for 90%, write 0\.9"):
        WindowRegressor(quantiles=[90]).fit(X, Y)
