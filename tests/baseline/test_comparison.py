"""The rivals get the same task as our learner: its features, keys and label delay."""

from functools import partial

import numpy as np
import pytest
from river import linear_model, preprocessing
from sklearn.metrics import log_loss

from stream_gd.backtest.delay import LabelDelay
from stream_gd.baseline import comparison, river_models
from stream_gd.baseline.comparison import Comparison
from stream_gd.baseline.river_models import RiverModels
from stream_gd.baseline.river_setup import RiverSetup
from stream_gd.baseline.scores import Errors, Scores
from stream_gd.config.baseline import BaselineSettings
from stream_gd.config.model import ModelSettings
from stream_gd.learning.events import Events

COUNT = 300
X = np.random.default_rng(1).normal(size=(COUNT, 2))
Y = 5 + X @ [2, -3] + np.random.default_rng(2).normal(size=COUNT) / 10


def compare(events, size=10**6, kind="linear", **options):
    """What each predictor had for each step's label, and the scores."""
    model = ModelSettings(**{"target": "y", "features": "a,b"} | options)
    river = RiverModels(RiverSetup.of(model, BaselineSettings(baseline_model=kind)))
    comparison = Comparison({"": model}, lambda steps: partial(river, steps))
    parts, scores = [], Scores()
    for at in range(0, len(events), size):
        scores += comparison.score(events[at : at + size]).of_window("")
        parts.append(comparison._scorer.latest.predictions)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, scores


def forecast(events, *arguments, **options):
    found, scores = compare(events, *arguments, **options)
    return found["river"], found["last_label"], scores.skipped, scores.failures


def pipeline_predictions(rows, labels, delay=0):
    pipeline = preprocessing.StandardScaler() | linear_model.LinearRegression()
    predictions = []
    for at, row in enumerate(rows):
        predictions.append(pipeline.predict_one(dict(enumerate(row))))
        if at >= delay:
            pipeline.learn_one(dict(enumerate(rows[at - delay])), labels[at - delay])
    return predictions


def test_it_is_the_pipeline_that_a_river_user_writes():
    river, last, *_ = forecast(Events(X, Y), size=7)
    np.testing.assert_allclose(river, pipeline_predictions(X, Y), rtol=1e-12)
    np.testing.assert_equal(last, [np.nan, *Y[:-1]])


def test_each_key_has_its_own_model():
    river, last, *_ = forecast(Events(X, Y, keys=["p", "q"] * (COUNT // 2)), key="k")
    np.testing.assert_allclose(river[1::2], pipeline_predictions(X[1::2], Y[1::2]), rtol=1e-12)
    np.testing.assert_equal(last[2:], Y[:-2])


def test_an_evicted_key_leaves_nothing_to_its_successor():
    keys = ["p"] * 100 + ["q"] * 200
    river, *_ = forecast(Events(X, Y, keys=keys), key="k", max_keys=1)
    np.testing.assert_allclose(river[100:], pipeline_predictions(X[100:], Y[100:]), rtol=1e-12)


def test_a_late_label_scores_what_was_predicted_at_the_time():
    events = (
        LabelDelay(ModelSettings(target="y", features=[*"abcdefgh"[: X.shape[1]]]), 30)
        .apply(Events(X, Y))
        .events
    )
    river, last, *_ = forecast(events, size=11, id="id")
    labelled = ~np.isnan(events.labels)
    expected = pipeline_predictions(X, Y, delay=30)[: labelled.sum()]
    np.testing.assert_allclose(river[labelled], expected, rtol=1e-12)
    np.testing.assert_equal(last[labelled][31:], Y[: labelled.sum() - 31])


def test_levels_found_on_the_way_do_not_depend_on_batches():
    levels = [f"level {row % (1 + row // 60)}" for row in range(COUNT)]
    events = Events(X, Y, levels=(levels,))
    whole, *_ = forecast(events, categorical="c")
    np.testing.assert_equal(forecast(events, size=7, categorical="c")[0], whole)


def test_the_bayesian_model_has_an_intercept_and_forgets():
    labels = np.where(np.arange(COUNT) < 100, Y, -Y)
    river, *_ = forecast(Events(X, labels), kind="bayesian", window=40, outliers="keep")
    assert np.abs(river - labels)[-50:].mean() < 0.15


def test_river_is_started_afresh_when_it_overflows():
    values = X * 1e-90
    values[100] = 1e45
    river, _, _, failures = forecast(Events(values, Y), outliers="keep")
    np.testing.assert_allclose(river[100:110], pipeline_predictions(values[100:110], Y[100:110]))
    assert failures == 1


def test_keys_past_the_cap_are_left_out_and_counted(monkeypatch):
    for module in (comparison, river_models):
        monkeypatch.setattr(module, "MAX_MODELS", 2)
    river, _, skipped, _ = forecast(Events(X, Y, keys=["p", "q", "r"] * (COUNT // 3)), key="k")
    assert skipped == np.isnan(river).sum() == COUNT // 3


def test_errors_are_over_the_events_that_everyone_predicted():
    ours = {"p": np.array([np.nan, 1, 1, 1]), "q": np.array([9, np.nan, 5, 5])}
    scores = Scores.of(np.array([2, 2, 2, np.nan]), ours)
    assert (scores.scored, scores.errors) == (
        1,
        {"p": Errors(1, 1, -1, 1), "q": Errors(3, 9, 3, 3)},
    )


def test_a_huge_error_does_not_swallow_later_ones():
    huge, small = (Scores.of(np.zeros(1), {"p": np.array([miss])}) for miss in (1e12, 0.5))
    assert (huge + small).errors["p"].squared - huge.errors["p"].squared == pytest.approx(0.25)


def test_a_blow_up_is_counted_and_ordinary_errors_are_not():
    wild = X.copy()
    wild[-1] = 1e5
    assert compare(Events(X, Y), outliers="keep")[1].blow_ups == 0
    assert compare(Events(wild, Y), outliers="keep")[1].blow_ups == 1


DAY = 86400.0
DAYS = np.arange(COUNT) * DAY


@pytest.mark.parametrize(("delay", "weeks"), [(0, 1), (6, 1), (7, 2), (15, 3)])
def test_the_last_season_is_the_latest_whose_label_has_arrived(delay, weeks):
    events = Events(X, Y, times=DAYS + np.arange(COUNT) % 3 * 60)  # a minute or two late
    if delay:
        events = LabelDelay(ModelSettings(target="y", features="a,b"), delay).apply(events).events
    found, _ = compare(events, 11, time="t", id="id" if delay else None, label_timeout="99d")
    seasons = found["last_season_7d"][~np.isnan(events.labels)]
    np.testing.assert_equal(seasons[30:], Y[30 - 7 * weeks : len(seasons) - 7 * weeks])


@pytest.mark.parametrize(("horizon", "back"), [(2, 7), (7, 7), (8, 14)])
def test_under_a_horizon_the_last_season_was_known_when_the_forecast_was_made(horizon, back):
    labels = np.sin(np.arange(COUNT))
    _, scores = compare(Events(X, labels, times=DAYS), time="t", horizon=f"{horizon}d")
    rows = np.arange(COUNT)[-scores.scored :]
    known = np.where(rows >= back, labels[rows - back], labels[rows - horizon])
    assert scores.mae("last_season_7d") == pytest.approx(np.abs(known - labels[rows]).mean(), 0.02)


def test_the_last_season_of_months_is_the_same_month_of_the_same_group():
    months = np.arange("2000-01", "2012-07", dtype="M8[M]").astype("M8[s]").astype(float)
    events = Events(X, Y, times=months.repeat(2), groups=(["p", "q"] * (COUNT // 2),))
    found, _ = compare(events, time="t", groups="shop")
    np.testing.assert_equal(found["last_season_364d_of_group"][24:COUNT], Y[:-24])


@pytest.mark.parametrize("size", [7, COUNT])
def test_a_code_is_no_error_of_ours_nor_a_burden_for_the_rival(size):
    coded = np.where(np.arange(COUNT) % 40 == 39, -9999, Y)
    _, scores = compare(Events(X, coded), size)
    real = coded[coded != -9999]
    misses = np.abs(np.diff(real))[-scores.scored :]
    assert (scores.discarded, scores.mae("last_kept_label")) == (7, pytest.approx(misses.mean()))
    assert scores.mae("stream_gd") < 1 < 200 < scores.mae_with_discarded("stream_gd")


@pytest.mark.parametrize("size", [1, COUNT])
def test_the_labels_that_were_held_at_a_real_shift_are_errors(size):
    _, scores = compare(Events(X, Y + 500 * (np.arange(COUNT) >= 200)), size)
    assert scores.discarded == 0
    assert scores.mae("stream_gd") == pytest.approx(scores.mae_with_discarded("stream_gd"))


YES = 1.0 * (Y + 3 * np.sin(np.arange(COUNT)) > 6)


def test_yes_or_no_labels_meet_rivers_logistic_regression_and_the_base_rate():
    found, scores = compare(Events(X, YES), size=7)
    pipeline, expected = preprocessing.StandardScaler() | linear_model.LogisticRegression(), []
    for row, label in zip(X, YES, strict=True):
        expected.append(pipeline.predict_proba_one(dict(enumerate(row)))[True])
        pipeline.learn_one(dict(enumerate(row)), bool(label))
    np.testing.assert_allclose(found["river_logistic"], expected, rtol=1e-12)
    rates = (np.cumsum(YES) - YES + 0.5) / np.arange(1, COUNT + 1)
    for name, given in ("river_logistic", expected), ("base_rate", rates):
        last = slice(-scores.scored, None)
        assert scores.error(name) == pytest.approx(log_loss(YES[last], given[last]))
    assert scores.rivals() == ["river_logistic", "base_rate"]


@pytest.mark.parametrize("row", [0, 200])
def test_one_other_label_ends_the_log_loss_and_leaves_rivers_regression_as_it_was(row):
    labels = np.where(np.arange(COUNT) == row, 2, YES)
    found, scores = compare(Events(X, labels), size=7, outliers="keep")
    np.testing.assert_allclose(found["river"], pipeline_predictions(X, labels), rtol=1e-12)
    assert (scores.measure, scores.scored) == ("absolute", COUNT - 6)
    assert not {"river_logistic", "base_rate"} & {*scores.predictors, *scores.rivals()}
