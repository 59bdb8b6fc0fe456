"""The right kind of answer: totals, floors, probabilities and quantiles."""

from dataclasses import replace

import numpy as np
import pytest

from stream_gd.learning.events import Events
from tests.learning.test_correction import DAY, HOUR, MONDAY, ask, delayed, learner

LEVELS = np.array([0.1, 0.5, 0.9])
SKEWED = {
    "poisson": lambda rng, level: rng.poisson(0.1 * level),
    "spend": lambda rng, level: rng.binomial(1, 0.05 * level.clip(0, 20)) * rng.gamma(1, 40, 8000),
    "negative binomial": lambda rng, level: rng.negative_binomial(0.5, 0.5 / (0.5 + 3 * level)),
    "lognormal": lambda rng, level: rng.lognormal(np.log(level)),
    "yes or no": lambda rng, level: rng.binomial(1, (0.1 * level).clip(0, 1)),
}


def skewed(kind, seed, varies=True):
    """With the level that a feature, the hour and the shop give each label."""
    rng = np.random.default_rng(seed)
    x, shops = rng.normal(size=(8000, 2)), rng.integers(6, size=8000)
    times = MONDAY + HOUR * np.arange(8000)
    effects = 0.4 * x[:, 0] + 0.7 * np.sin(2 * np.pi * times / DAY) + 0.3 * (shops - 2.5)
    level = np.exp(varies * effects)
    labels = SKEWED[kind](rng, level) * 1.0
    return Events(x, labels, times=times, groups=(list(map(str, shops)),)), level


def daily(labels, **options):
    times = MONDAY + DAY * np.arange(len(labels))
    events = Events(np.empty((len(labels), 0)), labels * 1.0, times=times)
    return learner(0, time="t", **options).process(events)


def log_loss(chances, labels):
    return -np.log(1 - np.abs(chances - labels)[len(labels) // 10 :]).mean()


def shares_under(results, labels, rows=slice(1000, None)):
    return (labels[rows, None] <= results.quantiles[rows]).mean(axis=0)


@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize("kind", SKEWED)
def test_totals_agree_with_seasons_and_groups_in_use(kind, varies):
    totals = np.zeros(2)
    for seed in range(3):
        events, level = skewed(kind, seed, varies)
        predictions = learner(time="t", groups="shop").process(events).predictions[800:]
        totals += predictions.sum(), events.labels[800:].sum()
        assert predictions.min() > 0
        follows = varies and np.corrcoef(predictions, level[800:])[0, 1]
        assert not varies or follows > (0.3 if kind == "spend" else 0.6)
    assert totals[0] == pytest.approx(totals[1], rel=0.03)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_a_slow_sellers_total_is_within_its_noise_in_its_first_year(rate):
    sales = np.random.default_rng(0).poisson(rate, (20, 365))
    totals = np.array([np.nansum(daily(each).predictions) for each in sales])
    assert (np.abs(totals - sales.sum(axis=1)) < 3 * np.sqrt(365 * rate)).all()
    assert totals.sum() == pytest.approx(sales.sum(), abs=2 * np.sqrt(sales.sum()))


def test_totals_go_by_the_sample_weights():
    events, _ = skewed("negative binomial", 0)
    weights = np.where(events.labels == 0, 3.0, 1.0)
    model = learner(time="t", groups="shop", sample_weight="w")
    predictions = model.process(replace(events, sample_weights=weights)).predictions
    totals = (np.array([predictions, events.labels]) * weights)[:, 800:].sum(axis=1)
    assert totals[0] == pytest.approx(totals[1], rel=0.03)


def test_a_shop_that_is_closed_at_weekends_gets_no_negative_answer():
    is_open = np.arange(280) % 7 < 5
    results = daily(np.random.default_rng(0).poisson(40, 280) * is_open, interval=0.9)
    assert np.nanmin([results.predictions, results.lower]) >= 0
    assert results.predictions[~is_open][20:].max() < 4


def test_bounds_widen_when_sales_begin():
    sales = np.append(np.zeros(100), np.random.default_rng(0).poisson(20, 50))
    results = daily(sales, interval=0.9)
    assert (results.upper - results.lower)[102:].min() > 1


def test_prices_stay_positive_where_the_fit_does_not():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    prices = 1000 * np.exp(x @ [0.9, 0.4] + 0.1 * rng.normal(size=3000))
    results = learner(quantiles=0.01).process(Events(x, prices))
    assert np.mean(results.fits < 0) > 0.1
    assert results.predictions[100:].min() > 0
    assert results.quantiles[100:].min() >= 0


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_a_line_that_has_been_positive_still_crosses_zero(noise):
    rng = np.random.default_rng(0)
    x = np.column_stack([np.linspace(0, 20, 401), rng.normal(size=401)])
    line = 30 - 3 * x[:, 0]
    events, model = Events(x, line + noise * rng.normal(size=401)), learner(interval=0.9)
    model.process(events[:150])
    what_if = ask(model.view(), (20.0, 0.0))
    assert what_if.lower[0] <= what_if.upper[0] == pytest.approx(-30, abs=1)
    assert what_if.predictions[0] == pytest.approx(-30, abs=0.5)
    np.testing.assert_allclose(model.process(events[150:]).predictions, line[150:], atol=0.3)


def test_probabilities_are_calibrated_and_near_the_true_ones():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.exponential(size=10_000), rng.normal(size=10_000)])
    true = 1 / (1 + np.exp(4 - x @ [2.5, 0.5]))
    labels = rng.binomial(1, true) * 1.0
    results = learner().process(Events(x, labels))
    chances = results.predictions
    assert np.nanmax(results.fits) > 1.5
    assert 0 < chances[50:].min() < chances[50:].max() < 1
    assert log_loss(chances, labels) < 1.04 * log_loss(true, labels)
    for rows in np.array_split(1000 + np.argsort(chances[1000:]), 6):
        assert chances[rows].mean() == pytest.approx(labels[rows].mean(), abs=0.04)


@pytest.mark.parametrize("rare", [0.0, 1.0])
def test_an_outcome_that_has_left_the_window_is_still_possible(rare):
    rng = np.random.default_rng(0)
    labels = np.where(rng.random(6000) < 0.01, rare, 1 - rare)
    results = learner(window=50).process(Events(rng.normal(size=(6000, 2)), labels))
    chances = results.predictions[np.argmax(labels == rare) + 1 :]
    assert 0 < chances.min() < chances.max() < 1
    assert log_loss(results.predictions, labels) < 1.15 * log_loss(labels.mean(), labels)


def test_rare_sales_under_a_short_window():
    for seed in range(3):
        events, _ = skewed("spend", seed, varies=False)
        predictions = learner(time="t", groups="shop", window=30).process(events).predictions[800:]
        assert predictions.min() > 0
        assert np.std(predictions - events.labels[800:]) < 1.02 * np.std(events.labels[800:])


def test_a_wild_label_that_is_kept_leaves_the_totals_right_later():
    events, _ = skewed("lognormal", 0)
    events.labels[1000] = 999_999
    predictions = learner(time="t", groups="shop", outliers="keep").process(events).predictions
    assert predictions[5000:].sum() == pytest.approx(events.labels[5000:].sum(), rel=0.1)


@pytest.mark.parametrize("offset", [0, 50])
@pytest.mark.parametrize("count", [200, 1000])
def test_short_linear_streams_cost_under_one_percent(count, offset):
    errors = np.zeros(2)
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(count, 5))
        y = offset + x.sum(axis=1) + rng.normal(size=count)
        results = learner(5).process(Events(x, y))
        errors += np.abs([results.predictions - y, results.fits - y])[:, count // 10 :].sum(axis=1)
    assert errors[0] < 1.01 * errors[1]


@pytest.mark.parametrize("cause", ["hour", "group", "feature", "categorical"])
def test_quantiles_follow_the_noise(cause):
    rng = np.random.default_rng(0)
    x, times = rng.normal(size=(16_000, 2)), MONDAY + HOUR * np.arange(16_000)
    drawn = rng.integers(4, size=16_000)
    names = (list(map(str, drawn)),)
    noisy, columns, options = {
        "hour": (times % DAY < 6 * HOUR, {"times": times}, {"time": "t"}),
        "group": (drawn == 0, {"groups": names}, {"groups": "g"}),
        "feature": (x[:, 1] > 0.7, {}, {}),
        "categorical": (drawn == 0, {"levels": names}, {"categorical": "c"}),
    }[cause]
    y = 3 * x[:, 0] + rng.normal(size=16_000) * np.where(noisy, 4, 1)
    results = learner(quantiles=list(LEVELS), **options).process(Events(x, y, **columns))
    np.testing.assert_allclose(shares_under(results, y), LEVELS, atol=0.02)
    for part in (noisy, ~noisy):
        rows = part & (np.arange(16_000) >= 4000)
        np.testing.assert_allclose(shares_under(results, y, rows), LEVELS, atol=0.03)


@pytest.mark.parametrize("correction", [False, True])
def test_close_and_extreme_levels_are_met_and_never_cross(correction):
    levels = np.array([0.001, 0.01, 0.49, 0.5, 0.51, 0.99, 0.999])
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30_000, 2))
    y = x[:, 0] + rng.gumbel(size=30_000)
    results = learner(quantiles=list(levels), correction=correction).process(Events(x, y))
    assert (np.diff(results.quantiles[20:]) >= 0).all()
    misses = np.abs(shares_under(results, y) - levels)
    assert (misses < np.minimum(0.01, 0.7 * np.minimum(levels, 1 - levels))).all()


@pytest.mark.parametrize("kind", SKEWED)
def test_quantiles_allow_for_ties_at_zero(kind):
    (events, _), levels = skewed(kind, 0), np.array([0.1, 0.5, 0.9, 0.98])
    results = learner(time="t", groups="shop", quantiles=list(levels)).process(events)
    found, labels = results.quantiles[1000:], events.labels[1000:, None]
    assert found.min() >= 0
    assert ((labels < found).mean(axis=0) < levels + 0.02).all()
    assert ((labels <= found).mean(axis=0) > levels - 0.02).all()
    assert np.mean(labels == 0) < 0.8 or np.mean(found[:, 0] == 0) > 0.99


def test_an_interval_is_two_quantiles_from_the_third_error_on():
    events = skewed("lognormal", 0)[0][:300]
    bounded = learner(groups="shop", interval=0.8).process(events)
    found = learner(groups="shop", quantiles="0.1,0.9").process(events).quantiles
    np.testing.assert_array_equal(found.T, [bounded.lower, bounded.upper])
    assert np.isnan(bounded.upper).sum() == np.isnan(bounded.predictions).sum() + 3


def test_other_levels_keep_those_that_stay_and_a_waiting_event_was_told_no_new_one():
    events = delayed(skewed("lognormal", 0)[0][:3000], 20)
    options = {"id": "i", "groups": "shop", "time": "t"}
    model = learner(quantiles="0.1,0.9", **options)
    model.process(events[:2000])
    changed = model.reconfigured(learner(quantiles="0.5,0.9", **options).settings)
    same, other = (each.process(events[2000:]) for each in (model, changed))
    assert np.mean(other.quantiles[:, 1] == same.quantiles[:, 1]) > 0.99
    met = ~np.isnan(other.labels)
    assert np.flatnonzero(np.isnan(other.quantiles[met, 0])).tolist() == list(range(20))
    assert shares_under(other, other.labels, met)[0] == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(
    ("levels", "message"),
    [("0", "levels from"), ("1", "levels from"), ("nan", "levels from"), ("90", "write 0.9")],
)
def test_a_bad_level_is_refused(levels, message):
    with pytest.raises(ValueError, match=message):
        learner(quantiles=levels)
