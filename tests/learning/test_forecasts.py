"""Paths, seasons that suit the spacing, holidays and plans, scored by a join of our own."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest

from stream_gd.backtest.delay import LabelDelay
from stream_gd.config.model import ModelSettings
from stream_gd.config.values import format_span, parse_duration
from stream_gd.learning.events import Events
from stream_gd.learning.forecast.plans import MOST_PLANS
from stream_gd.learning.inputs.holidays import holiday_numbers
from stream_gd.learning.kernels.calendar import LAST_DAY, date_of, weekdays_in
from stream_gd.learning.learner import Learner
from stream_gd.learning.results import Outcome, concatenated
from stream_gd.learning.state import saving

HOUR, DAY = 3600.0, 86_400.0
MONDAY = 1_672_617_600.0  # 2 January 2023
WEEK = np.array([1, 0.8, 0.9, 1, 1.3, 2, 0.3])
PATH = {"horizon": "14d", "step": "1d"}


def model(**options):
    return Learner(ModelSettings(**{"target": "y", "time": "t"} | options))


def series(times, labels, x=None, **more):
    x = np.empty((len(times), 0)) if x is None else x
    return Events(x, np.array(labels, float), times=np.array(times, float), **more)


def days(count):
    return MONDAY + DAY * np.arange(count)


def weekly(count, noise=3.0, seed=0):
    return 100 * WEEK[np.arange(count) % 7] + np.random.default_rng(seed).normal(0, noise, count)


def months(count, start="2012-01"):
    return (np.datetime64(start) + np.arange(count)).astype("M8[s]").astype(float)


def ahead(labels, steps):
    """By origin and step, for the origins whose whole path has labels."""
    return np.lib.stride_tricks.sliding_window_view(labels[1:], steps)


def text(seconds):
    return [datetime.fromtimestamp(each, UTC).strftime("%m-%d %H") for each in seconds]


def test_a_path_has_every_step_and_ends_in_the_events_own_forecast():
    y = weekly(400)
    results = model(**PATH, quantiles="0.1,0.5,0.9", interval=0.8).process(series(days(400), y))
    path, truth = results.path, ahead(y, 14)[100:]
    np.testing.assert_array_equal(path["time"], days(400)[:, None] + DAY * np.arange(1, 15))
    np.testing.assert_array_equal(path["time"][:, -1], results.forecast_times)
    np.testing.assert_array_equal(path["prediction"][:, -1], results.predictions)
    np.testing.assert_array_equal(path["quantiles"][:, -1], results.quantiles)
    np.testing.assert_array_equal(path["upper"], path["quantiles"][..., 2])
    assert (np.diff(path["quantiles"]) >= 0).all()
    assert np.abs(path["prediction"][100:-14] - truth).mean(axis=0).max() < 2.8  # at best 2.4
    under = (truth[..., None] <= path["quantiles"][100:-14]).mean(axis=(0, 1))
    assert under == pytest.approx([0.1, 0.5, 0.9], abs=0.03)


def test_a_new_series_is_answered_at_once_and_has_the_weeks_shape_after_a_week():
    results = model(**PATH, interval=0.8).process(series(days(7), weekly(7, noise=0)))
    assert results.path["prediction"][0] == pytest.approx(100)
    assert (results.path["lower"][0] < 100).all()
    assert results.path["prediction"][6] == pytest.approx(weekly(14, noise=0), rel=0.03)


@pytest.mark.parametrize(
    ("step", "first", "expected"),
    [
        ("1mo", "2012-01-31", ["02-29 00", "03-31 00", "04-30 00"]),
        ("1mo", "2023-04-30", ["05-31 00", "06-30 00", "07-31 00"]),
        ("1mo", "2023-01-30T06", ["02-28 06", "03-30 06", "04-30 06"]),
    ],
)
def test_months_are_calendar_ones(step, first, expected):
    time = np.datetime64(first, "s").astype(float)
    results = model(horizon="3mo", step=step).process(series([time], [1]))
    assert text(results.path["time"][0]) == expected


@pytest.mark.parametrize(("step", "hours"), [("1d", [24, 23]), ("12h", [12, 12, 12, 12])])
def test_days_follow_the_zones_clocks_and_hours_do_not(step, hours):
    time = np.datetime64("2024-03-29T11", "s").astype(float)
    results = model(horizon="2d", step=step, timezone="Europe/Berlin").process(series([time], [1]))
    assert np.diff([time, *results.path["time"][0]]).tolist() == [HOUR * each for each in hours]
    assert results.path["time"][0, -1] == results.forecast_times[0]


def test_the_kernels_calendar_is_pythons():
    for number in np.random.default_rng(0).integers(-200_000, 400_000, 2000).tolist():
        day = date(1970, 1, 1) + timedelta(days=number)
        month, is_last = 12 * (day.year - 1970) + day.month - 1, (day + timedelta(days=1)).day == 1
        assert date_of(number * DAY + 7e4) == (month, LAST_DAY if is_last else day.day - 1)
        first = np.datetime64(day, "M")
        assert weekdays_in(month) == np.busday_count(first, first + 1)
    assert [format_span(parse_duration(each)) for each in ("12mo", "18mo", "2y")] == [
        "1y",
        "18mo",
        "2y",
    ]


@pytest.mark.parametrize("options", [{}, {"horizon": "1mo"}, {"horizon": "1y"}, {"lags": "1y"}])
@pytest.mark.parametrize("multiplies", [False, True])
def test_monthly_data_beats_last_years_value(options, multiplies):
    level, shape = 100 + np.arange(144.0), np.tile(np.sin(np.arange(12)), 12)
    y = (
        level
        + shape * (0.3 * level if multiplies else 30)
        + np.random.default_rng(0).normal(0, 2, 144)
    )
    learner = model(**options)
    lead = {"1mo": 1, "1y": 12}.get(options.get("horizon"), 0)
    predictions = learner.process(series(months(144), y)).predictions[72 - lead : 144 - lead]
    assert np.abs(predictions - y[72:]).mean() < 0.3 * np.abs(y[60:-12] - y[72:]).mean()
    (name, year), *others = learner.view().document("default").correction.seasons.items()
    assert (name, others) == ("1y", [])
    assert np.corrcoef(year.means, shape[:12])[0, 1] > 0.95


def test_weekly_data_has_a_year_and_daily_data_a_month():
    rng = np.random.default_rng(0)
    y = 100 + 30 * np.tile(rng.normal(size=52), 6) + rng.normal(0, 2, 312)
    predictions = model().process(series(MONDAY + 7 * DAY * np.arange(312), y)).predictions
    assert np.abs(predictions - y)[156:].mean() < np.abs(y[104:-52] - y[156:]).mean()

    firsts = np.array([date_of(time)[1] == 0 for time in days(730)])
    y = 100 + 150 * firsts + rng.normal(0, 3, 730)
    for seasons in (None, "1mo"):
        predictions = model(seasons=seasons).process(series(days(730), y)).predictions
        assert predictions[firsts][6:] == pytest.approx(250, abs=25)


def test_the_second_year_already_gains_from_the_first():
    y = 100 + np.tile([0, -9, 5, 14, 23, 56, 83, 72, 27, 16, 38, 60], 2)
    predictions = model().process(series(months(24), y)).predictions
    assert np.abs(predictions - y)[13:].mean() < 6  # the last label's is 17


def test_a_period_that_is_given_is_followed_too():
    y = weekly(600) + 60 * (np.arange(600) % 10 == 3)
    path = model(**PATH, seasons="10d").process(series(days(600), y)).path["prediction"]
    assert np.abs(path[300:-14] - ahead(y, 14)[300:]).mean() < 4


def test_random_walks_are_level_with_their_last_value_and_covered():
    y = 100 + np.random.default_rng(0).normal(size=(600, 30)).cumsum(axis=0)
    keys, times = list(map(str, range(30))) * 600, (MONDAY + HOUR * np.arange(600)).repeat(30)
    results = model(horizon="24h", interval=0.9, key="k").process(
        series(times, y.ravel(), keys=keys)
    )
    told, lower, upper = (
        each.reshape(y.shape)[60:-24]
        for each in (results.predictions, results.lower, results.upper)
    )
    assert np.abs(told - y[84:]).mean() < 1.02 * np.abs(y[60:-24] - y[84:]).mean()
    assert ((lower <= y[84:]) & (y[84:] <= upper)).mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.parametrize("kind", ["rare counts", "rare spend", "yes or no"])
def test_a_path_of_mostly_zeros_adds_up_and_is_never_negative(kind):
    rng, rates = np.random.default_rng(0), (0.1 * WEEK[np.arange(800) % 7])[:, None].repeat(20, 1)
    y = rng.poisson(rates) if kind == "rare counts" else rng.random(rates.shape) < rates
    y = y * (rng.exponential(40, y.shape) if kind == "rare spend" else 1.0)
    events = series(days(800).repeat(20), y.ravel(), keys=list(map(str, range(20))) * 800)
    path = model(**PATH, key="k", quantiles="0.5").process(events).path.reshape(800, 20, 14)
    assert path["prediction"][100:-5, :, 4].sum() == pytest.approx(y[105:].sum(), rel=0.05)
    assert path["prediction"].min() >= 0
    assert (path["quantiles"][100:] == 0).mean() > 0.99
    assert kind != "yes or no" or 0 < path["prediction"][100:].min() < path["prediction"].max() < 1


def test_features_that_lead_the_label_are_still_used():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 2))
    y = np.roll(50 + x @ [3, 2] + rng.normal(size=1000), 3)
    for step in (None, "1d"):
        results = model(features="a,b", horizon="3d", step=step).process(series(days(1000), y, x))
        ours, fit = (
            np.abs(p[100:-3] - y[103:]).mean() for p in (results.predictions, results.fits)
        )
        assert ours < 1.02 * fit


@pytest.mark.parametrize("horizon", [None, "7d"])
def test_a_holiday_is_a_sunday_from_the_first_and_spoils_no_later_week(horizon):
    is_holiday, lead = holiday_numbers(days(700), "ES-MD") > 0, 7 * bool(horizon)
    y = weekly(700, noise=0)
    y = np.where(is_holiday, y[6], y) + np.random.default_rng(0).normal(0, 3, 700)
    results = model(holidays="ES-MD", horizon=horizon).process(series(days(700), y))
    errors = np.abs(np.roll(results.predictions, lead) - y)[60:]
    assert is_holiday[60:].sum() > 20
    assert errors[is_holiday[60:]].max() < 20  # as a workday it would be over 50
    assert errors[is_holiday[60:]].mean() < 5
    assert errors[np.roll(is_holiday, 7)[60:]].mean() < 4


def test_a_holiday_has_its_own_effect_by_name():
    times = days(4 * 365)
    dates = times.astype("M8[s]").astype("M8[D]").astype(str)
    is_fourth = np.char.endswith(dates, "07-04")
    y = np.where(holiday_numbers(times, "US") > 0, 30, weekly(len(times), 1)) + 40 * is_fourth
    told = np.roll(model(holidays="US", horizon="7d").process(series(times, y)).predictions, 7)
    assert told[is_fourth][-1] == pytest.approx(70, abs=8)
    assert told[np.char.endswith(dates, "12-25")][-1] == pytest.approx(30, abs=4)


def promoted(count=300):
    """Every plan, and then every event."""
    promo = 1.0 * (np.random.default_rng(1).random(count + 14) < 0.1)
    y = weekly(count + 14) + 60 * promo
    times, labels = np.r_[days(count + 14), days(count)], np.r_[y * np.nan, y[:count]]
    return series(times, labels, plans=np.r_[promo, promo[:count]][:, None]), y, promo


def test_plans_are_taken_for_the_time_that_is_forecast():
    events, y, promo = promoted()
    results = model(**PATH, planned="promo").process(events)
    assert (results.outcomes[:314] == Outcome.PLANNED).all()
    assert not results.answered[:314].any()
    assert not results.path["unplanned"][314:].any()
    errors = np.abs(results.path["prediction"][314:] - ahead(y, 14))[100:]
    assert errors[ahead(promo, 14)[100:] > 0].mean() < 5


def test_a_step_with_no_plan_is_marked_and_other_plans_can_be_tried():
    events, _, promo = promoted()
    learner = model(**PATH, planned="promo", quantiles="0.5")
    learner.process(events[:305])
    published = learner.process(events[314:]).path[-1]
    assert published["unplanned"].tolist() == [False] * 5 + [True] * 9
    assert published["prediction"][5:] == pytest.approx(weekly(314, 0)[305:], abs=6)
    np.testing.assert_array_equal(learner.publish().forecast("default"), published)

    plans = series(days(314)[[301, 310]], [np.nan] * 2, plans=np.array([[1 - promo[301]], [1.0]]))
    tried = learner.publish().forecast("default", plans=plans)
    change = np.abs(tried["prediction"] - published["prediction"])
    assert change[[1, 10]] == pytest.approx(60, abs=10)
    assert np.delete(change, [1, 10]).max() == 0
    with pytest.raises(ValueError, match="plan 1 is not for the time of any step"):
        learner.view().forecast("default", plans=replace(plans, times=plans.times + 99 * DAY))


def test_plans_may_come_in_any_order_be_amended_and_are_limited():
    order = np.random.default_rng(0).permutation(MOST_PLANS + 10)
    learner = model(**PATH, planned="a,b")
    plans = series(days(len(order))[order], order * np.nan, plans=np.c_[order % 2, order * np.nan])
    assert learner.process(plans).tally.incidents["plan_refused"] == 10
    learner.process(series(days(4)[2:], [np.nan] * 2, plans=np.array([[np.nan, 1.0]] * 2)))
    path = learner.process(series(days(1), [5], plans=np.ones((1, 2)))).path[0]
    assert np.flatnonzero(~path["unplanned"]).tolist() == [1, 2]


def test_plans_that_come_before_any_event_split_a_key_into_its_series():
    times, shops = days(20).repeat(2), (["a", "b"] * 20,)
    learner = model(**PATH, groups="shop", planned="promo")
    plans = series(times, times * np.nan, groups=shops, plans=np.zeros((40, 1)))
    learner.process(plans)
    assert not learner.process(replace(plans, labels=weekly(40))[:10]).path["unplanned"].any()


@pytest.mark.parametrize("step", [10.0, 300.0, HOUR])
@pytest.mark.parametrize("mess", ["jitter", "gaps", "late", "wild label", "wild time"])
def test_a_messy_series_is_forecast_nearly_as_a_clean_one(step, mess):
    rng, count, steps = np.random.default_rng(0), 3000, 6
    times = MONDAY + step * np.arange(count)
    clean = 100 + 30 * np.sin(2 * np.pi * times / DAY)
    y, x = clean + rng.normal(0, 3, count), rng.normal(size=(count, 1))
    options = {"features": "x", "horizon": timedelta(seconds=steps * step), "step": f"{step}s"}
    usual = model(**options).process(series(times, y, x)).path["prediction"]
    rows = np.flatnonzero(rng.random(count) > 0.3 * (mess == "gaps"))
    times += rng.uniform(-0.1, 0.1, count) * step * (mess == "jitter")
    times[1000] += 1e9 * (mess == "wild time")
    y[1000] += 999_999 * (mess == "wild label")
    learner, events, at = model(**options), series(times[rows], y[rows], x[rows]), slice(None)
    if mess == "late":
        learner = model(**options, id="i", label_timeout="99d")
        events, at = LabelDelay(learner.settings, 3).apply(events)
    scored = (rows > 1050) & (rows < count - steps)
    errors = [
        np.abs(path[scored] - ahead(clean, steps)[rows[scored]]).mean()
        for path in (learner.process(events).path["prediction"][at], usual[rows])
    ]
    assert errors[0] < errors[1] + 0.6  # a fifth of the noise


@pytest.mark.parametrize("scale", [0.0, 1e-200, 1e46])
def test_paths_stay_finite_on_any_scale_and_recover_from_another(scale):
    y = weekly(300) * np.where(np.arange(300) < 100, scale, 1)
    path = model(**PATH, quantiles="0.9").process(series(days(300), y)).path
    assert np.isfinite([path["prediction"], path["quantiles"][..., 0]]).all()
    assert np.abs(path["prediction"][250:-14] - ahead(y, 14)[250:]).mean() < 6


@pytest.mark.parametrize("options", [{}, {"horizon": "3d"}, {"horizon": "4d", "step": "1d"}])
@pytest.mark.parametrize("late", [False, True])
def test_batches_restores_and_questions_change_no_path(options, late):
    """Short enough to run uncompiled too, where every index is checked."""
    rng, count = np.random.default_rng(0), 160
    options = options | {"features": "x", "key": "k", "max_keys": 2, "holidays": "US"}
    options |= {"interval": 0.8, "id": "i" if late else None, "clip": "auto"}
    options |= {"planned": "p"} if "horizon" in options else {}
    keys, times = ["a", "b"] * (count // 2), days(count // 2).repeat(2)
    keys[100] = "passing"
    y, x = weekly(count // 2).repeat(2), rng.normal(size=(count, 1))
    events = series(times, y, x, keys=keys)
    unbroken, learner = model(**options), model(**options)
    if late:
        events = LabelDelay(learner.settings, 4).apply(events).events
    plans = series(times, y * np.nan, x * np.nan, keys=["a", "b"] * 80, plans=x.round())
    for each in (unbroken, learner) if "planned" in options else ():
        each.process(plans)
    whole, parts = unbroken.process(events), []
    for start, stop in pairwise([0, *sorted(rng.integers(len(events), size=6)), len(events)]):
        question = replace(events[start : start + 1], labels=np.full(1, np.nan))
        told = [view.predict(question).predictions for view in (learner.publish(), learner.view())]
        np.testing.assert_array_equal(*told)
        parts.append(learner.process(events[start:stop]))
        learner = Learner.load(learner.save()) if stop % 2 else learner
    assert whole.tally.incidents["key_evicted"] > 1
    for name in ("predictions", "lower", "upper"):
        np.testing.assert_array_equal(getattr(concatenated(parts), name), getattr(whole, name))
    assert whole.path is None or whole.path.tobytes() == concatenated(parts).path.tobytes()


def test_each_series_of_a_split_key_has_its_own_path_and_explanation():
    y = np.c_[weekly(60), 50 * weekly(60, seed=1)]
    events = series(days(60).repeat(2), y.ravel(), groups=(["small", "big"] * 60,))
    learner = model(**PATH, groups="shop")
    published, view = learner.process(events).path[-2:], learner.publish()
    for name, path in zip(("small", "big"), published, strict=True):
        np.testing.assert_array_equal(view.forecast("default", {"shop": name}), path)
    assert published["prediction"][0] == pytest.approx(weekly(74, 0)[60:], abs=6)
    assert view.forecast("default", {"shop": "other"}) is None

    told = view.predict(replace(events[-2:], times=events.times[-2:] + 2 * DAY), explain=True)
    assert told.predictions == pytest.approx(np.array([1, 50]) * weekly(76, 0)[-1], rel=0.08)
    parts = told.contributions
    np.testing.assert_allclose(parts.intercept + sum(parts.signals.values()), told.predictions)


@pytest.mark.parametrize(
    "change", [{"step": "7d"}, {"quantiles": "0.2"}, {"planned": "p"}, {"holidays": "US"}]
)
def test_a_change_of_settings_keeps_what_was_learned(change):
    learner, y = model(**PATH), weekly(260)
    learner.process(series(days(200), y[:200]))
    learner = learner.reconfigured(model(**PATH | change).settings)
    told = learner.process(series(days(202)[200:], y[200:202])).predictions
    assert told == pytest.approx(weekly(216, 0)[214:], abs=5)


def test_holidays_can_be_dropped_and_a_planned_field_added_while_events_wait():
    options = PATH | {"features": "x", "id": "i", "label_timeout": "99d"}
    events = series(days(20), weekly(20) * np.nan, np.ones((20, 1)), ids=list(map(str, range(20))))
    learner = model(**options, holidays="US", planned="a")
    learner.process(replace(events, plans=np.ones((20, 1))))
    learner = learner.reconfigured(model(**options, planned="a,b").settings)
    learner.process(replace(events, values=events.values * np.nan, labels=weekly(20))[:10])
    path = learner.view().predict(events[10:11]).path[0]
    assert path["unplanned"].all()
    assert path["prediction"] == pytest.approx(weekly(25, 0)[11:], abs=12)


def test_after_an_upgrade_the_correction_answers_until_the_forecaster_has_a_record():
    y, learner = weekly(900), model(horizon="3d")
    learner.process(series(days(400), y[:400]))
    snapshot = saving.from_bytes(learner.save())
    snapshot.saved.drop("forecast/")
    told = Learner.load(saving.to_bytes(snapshot)).process(series(days(900)[400:], y[400:]))
    errors = np.abs(told.predictions[:-3] - y[403:])
    assert max(errors[:14].mean(), errors[-200:].mean()) < 3.5


def test_memory_grows_no_faster_than_the_steps_and_dense_series_have_no_forecaster():
    def size(spacing, **options):
        learner = model(window=10, max_pending=1, **options)
        learner.process(series(MONDAY + spacing * np.arange(50), weekly(50)))
        return learner.sizes().bytes

    assert size(HOUR, horizon="2000h", step="1h") < 2 * size(HOUR, horizon="20h", step="1h")
    assert size(HOUR, seasons="1h") + 5000 < size(DAY, seasons="1h")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"step": "1d"}, "--step needs --horizon"),
        ({"horizon": "1mo", "step": "1d"}, "both be in months"),
        ({"horizon": "10d", "step": "3d"}, "whole number of steps"),
        ({"horizon": "2001h", "step": "1h"}, "2,001 steps, and the limit is 2,000"),
        ({"planned": "promo"}, "give the fields to --features"),
        ({"horizon": "1d", "planned": "y"}, "give away the target"),
        ({"holidays": "Spian"}, r"ES \(Spain\)"),
        ({"holidays": "UK-ENGLAND"}, "UK-ENG"),
        ({"holidays": "ES-MAD"}, "ES-MD"),
    ],
)
def test_settings_that_cannot_work_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        model(**options)
