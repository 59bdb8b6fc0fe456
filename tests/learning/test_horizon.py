from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from stream_gd.backtest.delay import LabelDelay
from stream_gd.config.model import ModelSettings
from stream_gd.errors import SettingError
from stream_gd.learning.events import Events
from stream_gd.learning.learner import Learner
from stream_gd.learning.results import Outcome, concatenated
from tests.support.streams import coefficients, gaussian, least_squares, settings_for

HOURS = 3600.0 * np.arange(400)


def forecaster(**options):
    return Learner(settings_for(horizon="6h", time="t", **options))


def test_an_event_is_learned_with_the_label_of_its_forecast_time():
    (x, y), learner = gaussian(0, 400, 2), forecaster()
    y, times = np.roll(y, 6), HOURS + np.random.default_rng(0).uniform(-60, 60, 400)
    results = learner.process(Events(x, y, times=times))
    document = learner.publish().document("default")
    np.testing.assert_allclose(coefficients(document.optimal), least_squares(x[:-6], y[6:]))
    assert results.tally.outcomes == {"not_forecast": 6, "learned": 394}
    np.testing.assert_array_equal(results.forecast_times, times + 6 * 3600)
    np.testing.assert_array_equal(results.met[6:], results.predictions[:-6])
    assert results.tally.absolute_error == pytest.approx(np.nansum(np.abs(results.met - y)))


@pytest.mark.parametrize("options", [{}, {"lags": 2}, {"lags": "6h,1d"}])
def test_nothing_later_leaks_into_a_forecast(options):
    x, y = gaussian(0, 400, 2)
    other_x, other_y = x.copy(), y.copy()
    other_x[301:], other_y[301:] = x[301:] + 1, -y[301:]
    ours, theirs = (
        forecaster(correction=True, **options).process(Events(*data, times=HOURS)).predictions
        for data in ((x, y), (other_x, other_y))
    )
    np.testing.assert_array_equal(ours[:301], theirs[:301])
    assert np.isfinite(ours[300])
    assert ours[301] != theirs[301]


def test_keys_gaps_and_wrong_stamps_pair_only_what_belongs_together():
    x, y = gaussian(0, 800, 2)
    times, kept = HOURS.repeat(2), (np.arange(800) < 300) | (np.arange(800) >= 400)
    times[[500, 502]] += 365 * 86400
    learner = forecaster(key="k")
    results = learner.process(Events(x[kept], y[kept], keys=["a", "b"] * 350, times=times[kept]))
    rows = [
        i for i in range(0, 788, 2) if kept[i] and kept[i + 12] and not {i, i + 12} & {500, 502}
    ]
    expected = least_squares(x[rows], y[np.add(rows, 12)])
    np.testing.assert_allclose(coefficients(learner.publish().document("a").optimal), expected)
    assert results.tally.incidents["forecast_unmet"] == 14


def test_a_late_label_meets_the_forecast_for_its_events_time():
    x, y = gaussian(0, 400, 2)
    ids, learner = list(map(str, range(400))), forecaster(id="id", label_timeout="100d")
    events = learner.process(Events(x, np.full(400, np.nan), ids=ids, times=HOURS))
    assert (events.outcomes == Outcome.PENDING).all()
    learner = Learner.load(learner.save())
    learner.process(Events(np.full((400, 2), np.nan), y, ids=ids))
    document = learner.publish().document("default")
    np.testing.assert_allclose(coefficients(document.optimal), least_squares(x[:-6], y[6:]))


def test_at_the_cap_some_forecasts_are_still_learned():
    results = forecaster(max_pending=3).process(Events(*gaussian(0, 400, 2), times=HOURS))
    assert 190 < results.tally.outcomes["learned"] < 210


DAY = 86_400.0
WEEK = np.array([200.0, 100, 110, 120, 60, 20, 10])


def default_model(**options):
    return Learner(ModelSettings(target="y", time="t", **options))


def series_events(times, labels, names=None, role="groups"):
    named = {} if names is None else {role: list(names) if role == "keys" else (list(names),)}
    return Events(np.empty((len(times), 0)), np.array(labels, float), times=times, **named)


def joined_errors(results, times, labels, names, step=DAY):
    """Each forecast against the first label of its own series at its own time, if any."""
    truth = {}
    for name, time, label in zip(names, times, labels, strict=True):
        truth.setdefault((name, round(time / step)), label)
    due = zip(names, results.forecast_times, strict=True)
    actual = [truth.get((name, round(time / step)), np.nan) for name, time in due]
    return np.abs(results.predictions - actual)


@settings(max_examples=60, phases=[Phase.generate], derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 10_000),
    shops=st.integers(1, 4),
    role=st.sampled_from(["key", "groups", "categorical"]),
    days=st.sampled_from([1, 2, 7]),
    gaps=st.sampled_from([0, 0.1, 0.4]),
    repeats=st.sampled_from([0, 0.05]),
    jitter=st.sampled_from([0, 1, 200]),
    delay=st.sampled_from([0, 3]),
)
def test_the_reported_error_is_that_of_an_independent_join(
    seed, shops, role, days, gaps, repeats, jitter, delay
):
    rng = np.random.default_rng(seed)
    day, shop = np.divmod(np.arange(150 * shops), shops)
    copies = ((rng.random(len(day)) >= gaps) | (day < 3)) * (1 + (rng.random(len(day)) < repeats))
    times, x = DAY * day + rng.uniform(-jitter, jitter, len(day)), rng.normal(size=(len(day), 1))
    labels = 10.0**shop * (WEEK[day % 7] + rng.normal(size=len(day)))
    rows = np.argsort(times, kind="stable")
    rows = rows.repeat(copies[rows])
    times, labels, names = times[rows], labels[rows], list(map(str, shop[rows]))
    column = {"key": "keys", "groups": "groups", "categorical": "levels"}[role]
    events = replace(series_events(times, labels, names, column), values=x[rows])
    late = {"id": "id", "label_timeout": "999d"} if delay else {}
    model = default_model(features="x", horizon=f"{days}d", **{role: "shop"}, **late)
    held, places = LabelDelay(model.settings, delay), slice(None)
    if delay:
        events, places = held.apply(events)

    cut = rng.integers(len(events))
    parts = [model.process(events[:cut])]
    model = Learner.load(model.save())
    parts += [model.process(events[cut:]), model.process(held.finish(events).events)]
    whole = concatenated(parts[:2])
    answers = replace(
        whole, **{n: getattr(whole, n)[places] for n in ("predictions", "forecast_times")}
    )
    errors, tally = joined_errors(answers, times, labels, names), whole.tally + parts[2].tally
    # With jitter, the very first events do not yet show that they are of different series.
    unsure = shops if jitter and shops > 1 and role != "key" else 0
    assert 20 < np.isfinite(errors[unsure:]).sum() <= tally.scored <= np.isfinite(errors).sum()
    assert np.nansum(errors[unsure:]) - 1e-6 < tally.absolute_error < np.nansum(errors) + 1e-6


@pytest.mark.parametrize(("role", "column"), [("groups", "groups"), ("categorical", "levels")])
def test_shops_in_one_model_each_get_their_own_label(role, column):
    times, names = DAY * (np.arange(120) // 2), ["small", "big"] * 60
    model = default_model(horizon="1d", **{role: "shop"})
    results = model.process(series_events(times, [10, 1000] * 60, names, column))
    assert results.predictions[8:] == pytest.approx([10, 1000] * 56, abs=1.5)
    asked = series_events(times[-2:] + DAY, [np.nan] * 2, names[:2], column)
    assert model.publish().predict(asked).predictions == pytest.approx([10, 1000], abs=1.5)
    with pytest.raises(SettingError, match=f"--{role} differs.*name the series"):
        model.reconfigured(default_model(horizon="1d").settings)


@pytest.mark.parametrize("days", [1, 7])
def test_with_its_own_label_a_group_is_forecast_as_well_as_a_key(days):
    day, shop = np.divmod(np.arange(1000), 4)
    labels = 5.0**shop * (WEEK[(day + shop) % 7] + np.random.default_rng(0).normal(0, 5, 1000))
    names, errors = list(map(str, shop)), {}
    for role, column in (("key", "keys"), ("groups", "groups")):
        model = default_model(horizon=f"{days}d", **{role: "shop"})
        results = model.process(series_events(DAY * day, labels, names, column))
        errors[role] = np.nanmean(joined_errors(results, DAY * day, labels, names))
    assert errors["groups"] < 1.1 * errors["key"]


@pytest.mark.parametrize("column", ["groups", "levels"])
def test_a_level_that_only_describes_a_series_does_not_split_it(column):
    hours = np.arange(2000)
    hours = hours[(hours % 24 >= 9) & (hours % 24 < 18)]
    hours[500] = hours[499]  # an amended event
    names = [str(row % 9) for row in range(len(hours))]
    events = series_events(3600.0 * hours, np.sin(np.arange(len(hours))), names, column)
    role = {"groups": "groups", "levels": "categorical"}[column]
    outcomes = default_model(horizon="2h", **{role: "hour"}).process(events).tally.outcomes
    assert outcomes["learned"] == pytest.approx(len(hours) * 7 / 9, abs=10)


@pytest.mark.parametrize(
    ("step", "horizon", "is_open"),
    [
        (3600.0, "2h", lambda hour: (hour % 24 >= 9) & (hour % 24 < 17)),
        (DAY, "2d", lambda day: day % 7 < 5),
        (DAY, "2d", lambda day: np.random.default_rng(0).random(len(day)) > 0.3),
        (60.0, "1d", lambda minute: minute % 700 > 5),
    ],
)
def test_after_a_gap_a_forecast_still_meets_its_own_time(step, horizon, is_open):
    places = np.arange(4000)
    places = places[is_open(places)]
    labels = np.random.default_rng(1).normal(size=len(places))
    results = default_model(horizon=horizon).process(series_events(step * places, labels))
    errors = joined_errors(results, step * places, labels, [""] * len(places), step)
    assert results.tally.scored == np.isfinite(errors).sum()
    assert results.tally.absolute_error == pytest.approx(np.nansum(errors))


def test_irregular_and_shared_times_are_mostly_learned():
    rng = np.random.default_rng(0)
    for times in (np.cumsum(rng.exponential(60, 3000)), 60.0 * (np.arange(3000) // 5)):
        results = default_model(horizon="10m").process(series_events(times, rng.normal(size=3000)))
        assert results.tally.outcomes["learned"] > 2000


@pytest.mark.parametrize("days_ahead", [[2.9], [2, 4], [400, 400]])
@pytest.mark.parametrize("horizon", [None, "3d"])
def test_no_stamp_from_one_or_two_events_makes_an_answer_expire(days_ahead, horizon):
    x, y = gaussian(0, 3000, 2)
    times = 600.0 * np.arange(3000)
    times[2000 : 2000 + len(days_ahead)] += DAY * np.array(days_ahead)
    model = Learner(settings_for(id="id", time="t", horizon=horizon))
    incidents = model.process(
        LabelDelay(model.settings, 72).apply(Events(x, y, times=times)).events
    ).tally.incidents
    assert incidents["pending_expired"] == 0
    assert incidents["forecast_unmet"] <= len(days_ahead)  # whose own times had no event


@pytest.mark.parametrize("seed", range(6))
def test_split_series_survive_evictions_and_restarts_bit_for_bit(seed):
    rng = np.random.default_rng(seed)
    key, shop, kind = (
        rng.choice(len(odds), 900, p=odds).astype(str).tolist()
        for odds in ([0.5, 0.46, 0.02, 0.02], [0.1] * 10, [0.5, 0.5])
    )
    x, y = gaussian(seed, 900, 1)
    events = Events(x, y, (kind,), key, times=DAY * (np.arange(900) // 12), groups=(shop,))
    options = {"key": "k", "groups": "shop", "categorical": "kind", "max_keys": 3, "max_groups": 18}
    options |= {"features": "x", "horizon": "2d", "interval": 0.8, "id": "id" if seed % 2 else None}
    unbroken, model = default_model(**options), default_model(**options)
    if seed % 2:
        events = LabelDelay(model.settings, 20).apply(events).events
    whole, parts = unbroken.process(events), []
    for start, stop in pairwise([0, *sorted(rng.integers(len(events), size=8)), len(events)]):
        parts.append(model.process(events[start:stop]))
        model = Learner.load(model.save())
    found = concatenated(parts)
    assert whole.tally.incidents["key_evicted"] > 5 < whole.tally.scored
    assert found.tally.incidents == whole.tally.incidents
    np.testing.assert_array_equal(
        [found.predictions, found.upper], [whole.predictions, whole.upper]
    )
