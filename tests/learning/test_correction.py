"""The correction: as state, and by what it gains and costs."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from river import linear_model, preprocessing

from stream_gd.backtest.delay import LabelDelay
from stream_gd.config.model import ModelSettings
from stream_gd.errors import LimitError
from stream_gd.estimators.regressor import WindowRegressor
from stream_gd.learning.events import Events
from stream_gd.learning.learner import Learner

HOUR, DAY = 3600.0, 86_400.0
MONDAY = 1_709_510_400.0  # 4 March 2024; Berlin's clocks change on the 31st
EVERYTHING = {"time": "t", "groups": "shop,product", "key": "k", "id": "i", "interval": 0.9}


def learner(features=2, **options):
    names = [f"x{j}" for j in range(features)]
    return Learner(ModelSettings(**{"target": "y", "features": names} | options))


def shop_events(count, step=HOUR, keys=1, products=5, seed=0):
    """Labels with a daily shape, an effect for each shop and product, and noise that lingers."""
    rng = np.random.default_rng(seed)
    x, times = rng.normal(size=(count, 2)), MONDAY + step * np.arange(count)
    shop, product = rng.integers(3, size=count), rng.integers(products, size=count)
    lingering = np.convolve(rng.normal(size=count), 0.8 ** np.arange(20))[:count]
    y = x @ [2, -1] + 5 * np.sin(2 * np.pi * times / DAY) + 3 * shop + product % 5 + lingering
    return Events(
        x,
        y,
        keys=list(map(str, rng.integers(keys, size=count))),
        times=times,
        groups=(list(map(str, shop)), list(map(str, product))),
    )


def plain(events):
    return replace(events, groups=())


def delayed(events, rows):
    return LabelDelay(learner(id="i").settings, rows).apply(events).events


def error(predictions, labels):
    """From the first tenth on."""
    return np.nanmean(np.abs(predictions - labels)[len(labels) // 10 :])


def ask(view, x=(0.0, 0.0), time=None, key="0", groups=(), explain=False):
    times = None if time is None else np.array([time])
    question = Events(np.array([x]), np.full(1, np.nan), keys=[key], times=times)
    return view.predict(replace(question, groups=tuple([level] for level in groups)), explain)


def test_a_stale_wild_and_late_stream_is_explained_in_full():
    """Short enough to run uncompiled too, where every index is checked."""
    events = shop_events(260, step=6 * HOUR)
    events.times[200:] += 10 * DAY
    events.labels[[150, *range(170, 180)]] = 999_999, *[np.nan] * 10
    model = learner(
        time="t", timezone="Europe/Berlin", groups="shop,product", id="i", label_timeout="99d"
    )
    results = model.process(delayed(events[:250], 3))
    assert results.stale.any()
    assert np.nanmax(np.abs(results.predictions)) < 50
    told = model.view().predict(events[250:], explain=True)
    np.testing.assert_allclose(sum(told.contributions.signals.values()), told.corrections)
    assert np.abs(told.corrections).mean() > 1


@pytest.mark.parametrize(
    ("level", "scale", "offset"), [(0, 1000.0, 0.0), (50, 0.01, 0.0), (-50, 1.0, -500.0)]
)
def test_the_labels_units_do_not_matter(level, scale, offset):
    """Their sign does, and so does their origin unless they are negative: 0 may be a floor."""
    events = delayed(shop_events(600), 3)
    events = replace(events, labels=events.labels + level)
    usual, other = (
        learner(time="t", groups="shop,product", id="i", outliers="keep").process(each).predictions
        for each in (events, replace(events, labels=events.labels * scale + offset))
    )
    np.testing.assert_allclose((other - offset) / scale, usual, atol=1e-3)


def test_whole_weeks_and_the_levels_names_do_not_matter():
    events = shop_events(600)
    renamed = tuple([f"another {level}" for level in column] for column in events.groups)
    usual, other = (
        learner(time="t", groups="shop,product").process(each).predictions
        for each in (events, replace(events, times=events.times + 70 * DAY, groups=renamed))
    )
    np.testing.assert_array_equal(other, usual)


def test_a_label_teaches_nothing_until_it_has_come():
    events = delayed(shop_events(400), 10)
    row = np.flatnonzero(~np.isnan(events.labels))[300]
    changed = replace(events, labels=events.labels + (np.arange(len(events)) == row))
    usual, other = (
        learner(time="t", groups="shop,product", id="i").process(each).predictions
        for each in (events, changed)
    )
    np.testing.assert_array_equal(other[: row + 1], usual[: row + 1])
    assert other[row + 1] != usual[row + 1]


def test_a_known_autoregression_is_found():
    shocks = np.random.default_rng(7).normal(size=6000)
    y = np.convolve(shocks, 0.7 ** np.arange(60))[:6000]
    results = learner().process(replace(plain(shop_events(6000)), labels=y))
    assert error(results.predictions, y) < 1.03 * error(shocks, 0 * y)


def test_batches_restores_and_publications_change_nothing():
    events = delayed(shop_events(1500, keys=4, products=12), 7)
    options = EVERYTHING | {"max_keys": 4, "max_groups": 40}
    for row in (900, 1400):  # each evicts a key, which soon comes back
        events.keys[row - np.isnan(events.values[row, 0])] = "passing"
    unbroken, model, parts = learner(**options), learner(**options), []
    whole = unbroken.process(events)
    assert whole.tally.incidents["key_evicted"] >= 2

    cuts = np.sort(np.random.default_rng(0).choice(len(events), 60, replace=False))
    for turn, (start, stop) in enumerate(zip([0, *cuts], [*cuts, len(events)], strict=True)):
        told = model.publish().predict(events[start : start + 1])
        parts.append(model.process(events[start:stop]))
        if stop > start and parts[-1].answered[0]:
            for name in ("predictions", "lower", "upper", "stale"):
                np.testing.assert_array_equal(getattr(told, name)[0], getattr(parts[-1], name)[0])
        if turn % 10 == 9:
            model = Learner.load(model.save())
    for name in ("predictions", "lower", "upper", "stale", "surprises", "changes"):
        found = np.concatenate([getattr(part, name) for part in parts])
        np.testing.assert_array_equal(found, getattr(whole, name))


def test_each_key_is_corrected_as_if_it_were_alone():
    events = shop_events(900, keys=3)
    together = learner(time="t", groups="shop,product", key="k").process(events)
    rows = np.flatnonzero(np.array(events.keys) == "1")
    groups = tuple([column[row] for row in rows] for column in events.groups)
    own = Events(events.values[rows], events.labels[rows], times=events.times[rows], groups=groups)
    own = replace(own, keys=["1"] * len(rows))
    alone = learner(time="t", groups="shop,product", key="k").process(own)
    np.testing.assert_array_equal(together.predictions[rows], alone.predictions)


def test_the_fit_does_not_depend_on_it():
    events = plain(shop_events(500))
    on, off = learner(time="t").process(events), learner(correction=False).process(events)
    np.testing.assert_array_equal(on.fits, off.predictions)
    np.testing.assert_allclose(on.fits + on.corrections, on.predictions)
    assert off.corrections is None
    assert off.stale is None


def test_seasons_and_groups_bring_the_error_near_the_noise():
    events = shop_events(6000)
    results = learner(time="t", groups="shop,product").process(events)
    assert error(results.fits, events.labels) > 3.5
    assert error(results.predictions, events.labels) < 1.25  # the noise alone gives 0.8


def test_each_level_learns_its_own_slopes():
    events = shop_events(6000, products=10)
    slopes = np.array(events.groups[1], float) - 4.5
    y = slopes * events.values[:, 0] + np.random.default_rng(1).normal(size=6000)
    results = learner(groups="shop,product").process(replace(events, labels=y))
    assert error(results.fits, y) > 2
    assert error(results.predictions, y) < 1


def test_the_estimator_corrects_only_when_asked_and_predicting_changes_nothing():
    events = plain(shop_events(300))
    model, predictions = WindowRegressor(correction=True, outliers="hold"), []
    for row, label in zip(events.values.tolist(), events.labels, strict=True):
        sample = dict(enumerate(row))
        predictions.append([model.predict_one(sample) for _ in range(5)][-1])
        model.learn_one(sample, label)
        if len(predictions) == 100:
            model.predict(events.values)
            model = pickle.loads(pickle.dumps(model))
    results = learner(outliers="hold").process(events)
    np.testing.assert_array_equal(predictions[10:], results.predictions[10:])
    assert WindowRegressor().fit(events.values, events.labels).describe().correction is None


@pytest.mark.parametrize("count", [500, 8000])
@pytest.mark.parametrize("tails", [2, 100])
def test_costs_under_one_percent_where_there_is_nothing_to_find(count, tails):
    events = shop_events(count)
    y = events.values @ [2, -1] + np.random.default_rng(1).standard_t(tails, count)
    results = learner(time="t", groups="shop,product").process(replace(events, labels=y))
    assert error(results.predictions, y) < 1.01 * error(results.fits, y)


@pytest.mark.parametrize("kind", ["walk", "steps", "trend"])
def test_is_never_two_percent_behind_the_last_label(kind):
    rng = np.random.default_rng(2)
    moves = rng.normal(size=3000)
    y = np.cumsum(
        {"walk": moves, "steps": moves * (rng.random(3000) < 0.05), "trend": moves + 1}[kind]
    )
    results = learner(time="t", quantiles=0.5).process(replace(plain(shop_events(3000)), labels=y))
    assert error(results.quantiles[:, 0], y) < 1.02 * error(np.roll(y, 1), y)
    ours, last = (np.linalg.norm((each - y)[300:]) for each in (results.predictions, np.roll(y, 1)))
    assert ours < 1.02 * last


def test_keeps_up_with_river_when_weights_jump():
    rng = np.random.default_rng(3)
    x, weights = rng.normal(size=(4000, 5)), np.repeat(rng.normal(size=(5, 5)), 800, axis=0)
    y = (x * weights).sum(axis=1) + 0.5 * rng.normal(size=4000)
    river, theirs = preprocessing.StandardScaler() | linear_model.LinearRegression(), []
    for row, label in zip(x.tolist(), y.tolist(), strict=True):
        theirs.append(river.predict_one(dict(enumerate(row))))
        river.learn_one(dict(enumerate(row)), label)
    assert error(learner(5).process(Events(x, y)).predictions, y) < error(np.array(theirs), y)


def test_a_wild_label_costs_the_other_rows_little():
    events = plain(shop_events(2000))
    wild = replace(events, labels=np.where(np.arange(2000) == 1000, 999_999, events.labels))
    clean, hit = (learner(time="t", outliers="hold").process(e).predictions for e in (events, wild))
    assert error(hit, events.labels) < 1.02 * error(clean, events.labels)


@pytest.mark.parametrize("before", [0.0, 1e12])
def test_recovers_from_a_spell_on_another_scale(before):
    events = plain(shop_events(9000))
    changed = replace(events, labels=events.labels * np.where(np.arange(9000) < 500, before, 1))
    usual, after = (learner(time="t").process(e).predictions[-2000:] for e in (events, changed))
    assert error(after, events.labels[-2000:]) < 1.3 * error(usual, events.labels[-2000:])


def test_a_what_if_far_beyond_the_data_follows_the_fit():
    rng = np.random.default_rng(4)
    x = rng.uniform(0, 10, (3000, 2))
    model = learner()
    model.process(Events(x, 2 * x[:, 0] + np.cumsum(rng.normal(size=3000)) / 10))
    near, far = (ask(model.view(), (value, 5.0)).predictions[0] for value in (10.0, 30.0))
    assert far - near == pytest.approx(40, rel=0.05)


def test_fades_and_is_marked_when_labels_are_stale():
    events = plain(shop_events(2000))
    y = events.values @ [2, -1] + np.cumsum(np.random.default_rng(5).normal(size=2000))
    y[-10:] += 2 * np.arange(10)
    model = learner(time="t", seasons="none")
    assert not model.process(replace(events, labels=y)).stale.any()
    times = events.times[-1] + np.array([HOUR, 30 * DAY])
    soon, late = (ask(model.view(), time=time, explain=True) for time in times)
    assert (soon.stale[0], late.stale[0]) == (False, True)
    network = late.contributions.signals["interactions"]  # which falls back on the mean label
    assert abs(late.corrections - network) < 0.05 * abs(soon.corrections)
    assert abs(late.corrections) < 0.2 * abs(soon.corrections)


def test_the_daily_peak_keeps_to_the_local_clock():
    times = MONDAY + HOUR * np.arange(24 * 30)
    peak = (times % DAY == np.where(times < MONDAY + 27 * DAY, 7, 6) * HOUR) * 100.0
    x = np.random.default_rng(6).normal(size=(len(times), 2))
    model = learner(time="t", timezone="Europe/Berlin")
    results = model.process(Events(x, peak + x[:, 0], times=times))
    assert np.abs(results.predictions - peak - x[:, 0])[-72:].max() < 10
    day = model.view().document("default").correction.seasons["1d"]
    assert np.nanargmax(np.array(day.means, float)) * day.slot_seconds == 8 * HOUR


def test_contributions_add_up_to_the_prediction():
    events = shop_events(1500, keys=2)
    model = learner(**EVERYTHING | {"clip": "0,8", "lags": "1", "window": "auto"})
    model.process(events[:1400])
    results = model.publish().predict(events[1400:], explain=True)
    parts = results.contributions
    total = parts.intercept + sum(parts.columns.values()) + sum(parts.signals.values())
    np.testing.assert_allclose(total, results.predictions, atol=1e-9)
    assert parts.signals["clip"].any()
    assert parts.signals["group:shop:mean"].any()
    assert np.isnan(ask(model.view(), time=0.0, key="new", explain=True).contributions.intercept)


def test_a_new_level_is_answered_at_once_and_the_idle_ones_make_room():
    model = learner(groups="shop,product", max_groups=16)
    model.process(shop_events(4100))  # which fills the network's pages
    size = len(model.save())
    assert np.isfinite(ask(model.view(), groups=("new", None)).predictions[0])
    model.process(shop_events(3000, products=3000))
    assert len(model.save()) < size + 3000
    low, high = (ask(model.view(), groups=(shop, "new")).predictions[0] for shop in "02")
    assert high - low == pytest.approx(6, abs=1)


def test_memory_is_counted_and_a_key_pays_for_the_slots_it_visits():
    def size(events, **options):
        model = learner(10, key="k", **options)
        model.process(replace(events, values=np.tile(events.values, 5), groups=()))
        return model.view().sizes.bytes / 100

    hourly = shop_events(30_000, step=60.0, keys=100)
    daily = replace(hourly, times=hourly.times // DAY * DAY)
    assert size(hourly[:500]) < 8900 + 5 * 200  # the model and its five rows
    assert size(hourly, time="t") > size(daily, time="t") + 20_000
    long_names = ([f"{row:10000}" for row in range(200)], ["a"] * 200)
    with pytest.raises(LimitError, match="--max-memory"):
        learner(groups="a,b", max_memory="1MiB").process(replace(hourly[:200], groups=long_names))
    with pytest.raises(LimitError, match="--max-memory"):
        learner(groups="shop,product", max_memory="1MiB").process(
            shop_events(20_000, products=10**6)
        )


@pytest.mark.parametrize(
    "change",
    [{"groups": "shop"}, {"seasons": "1d"}, {"seasons": "1d,7d,30d"}, {"max_groups": 16}],
)
def test_a_change_of_settings_keeps_what_was_learned(change):
    events = delayed(shop_events(3000, products=20), 2)
    before, after = events[:5800], events[5800:]
    model = learner(**EVERYTHING)
    model.process(before)
    unchanged = Learner.load(model.save()).process(after)
    after = replace(after, groups=after.groups[:1]) if "groups" in change else after
    changed = model.reconfigured(learner(**EVERYTHING | change).settings).process(after)
    assert changed.tally.scored == unchanged.tally.scored
    assert changed.tally.absolute_error < 1.4 * unchanged.tally.absolute_error


def test_can_be_turned_on_and_off_with_events_pending():
    events = delayed(plain(shop_events(1500)), 20)
    model = learner(time="t", id="i", correction=False)
    off = model.process(events[:1000])
    model = model.reconfigured(learner(time="t", id="i").settings)
    on = model.process(events[1000:2500])
    assert np.isfinite(on.predictions).all()
    assert (
        on.tally.absolute_error / on.tally.scored
        < 0.9 * off.tally.absolute_error / off.tally.scored
    )
    model = model.reconfigured(learner(time="t", id="i", correction=False).settings)
    assert np.isfinite(model.process(events[2500:]).predictions).all()


@pytest.mark.parametrize("scale", [0.0, 1e-200, 1e-40, 1e48])
def test_numbers_stay_finite_on_any_scale(scale):
    events = shop_events(400)
    events.times[300:303] = 1e300, -1e18, np.nan
    model = learner(time="t", groups="shop,product", interval=0.9, timezone="Asia/Tokyo")
    results = model.process(replace(events, labels=events.labels * scale))
    assert np.isfinite([results.predictions[50:], results.upper[50:], results.surprises[50:]]).all()
    signals = model.view().document("default").correction.signals.values()
    assert np.isfinite([(signal.weight, signal.share) for signal in signals]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "a", "correction": False}, "add --correction"),
        ({"seasons": "1d", "learning_rate": 0.1}, "add --correction"),
        ({"groups": "a,a"}, "more than once"),
        ({"groups": "y"}, "cannot also be"),
        ({"seasons": "24"}, "durations such as 1d,7d"),
    ],
)
def test_settings_that_would_do_nothing_or_leak_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        learner(**options)


def test_the_levels_of_an_evicted_key_go_with_it():
    events, model = shop_events(20_000), learner(key="k", groups="shop,product", max_keys=10)
    events = replace(events, keys=[str(row // 20) for row in range(20_000)])
    model.process(events[:1000])
    size = model.sizes().bytes
    model.process(events[1000:])
    assert model.sizes().bytes < 1.2 * size


def test_seasons_that_do_not_fit_stop_with_the_cause():
    events = plain(shop_events(20_000, step=60.0, keys=100))
    with pytest.raises(LimitError, match=r"slots of seasons.*--max-memory.*--seasons"):
        learner(time="t", key="k", window=10, max_memory="3MiB").process(events)
