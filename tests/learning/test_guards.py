"""Default settings on ordinary data: wild readings, gaps, levels; and what that must not cost."""

import numpy as np
import pytest

from stream_gd.learning.diagnosis import diagnose, unlearned
from stream_gd.learning.events import Events
from stream_gd.learning.learner import Learner
from stream_gd.learning.results import Outcome
from tests.support.streams import coefficients, gaussian, learned, least_squares, settings_for

NAN = np.nan
GUARDED = {"outliers": "hold", "incomplete": "fill"}


def guarded(x, y, columns=None, **options):
    return learned(np.array(x, float), np.array(y, float), columns, **GUARDED | options)


def error(results, y, rows=slice(None)):
    return np.nanmean(np.abs(results.predictions - y)[rows])


def lost(results):
    return unlearned(results.tally).total()


def said(results, features=2):
    return " ".join(diagnose(settings_for(features), results.tally))


def test_the_guards_are_the_default():
    defaults = type(settings_for()).model_fields
    assert {name: defaults[name].default for name in GUARDED} == GUARDED


@pytest.mark.parametrize("window", [1000, "all", "auto"])
@pytest.mark.parametrize("row", [0, 1, 3, 8])
def test_one_sentinel_leaves_the_weight(window, row):
    x = np.arange(30.0)[:, None] % 5
    y = 1 + 2 * x[:, 0]
    x[row] = -9999
    results, document = guarded(x, y, window=window)
    np.testing.assert_allclose(coefficients(document), [1, 2], atol=1e-9)
    assert row < 8 or (results.imputed[row] and 1 < results.predictions[row] < 9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("code", "centre"), [(-9999, 0), (-200, 20), (999.9, 50), (65535, 1000)])
@pytest.mark.parametrize("run", [1, 8])
def test_a_code_that_keeps_coming_back_is_named(code, centre, run, seed):
    x, y = gaussian(seed, 3000, 2, noise=0.2)
    y += 2 * x[:, 0]
    x[:, 0] += centre
    coded = np.repeat(np.random.default_rng(seed).random(3000 // run) < 0.05, run)
    expected = least_squares(x[~coded], y[~coded])
    x[coded, 0] = code
    results, document = guarded(x, y, window="all")
    np.testing.assert_allclose(coefficients(document)[1:], expected[1:], rtol=0.05, atol=0.02)
    assert f"'x1' is exactly {code} " in said(results)
    assert f"--missing={code}" in said(results)


def test_a_code_in_every_field_and_in_runs_is_never_a_shift():
    x, y = gaussian(0, 600, 2)
    clean = np.arange(600) % 100 < 90
    x[~clean], y[~clean] = -9999, -9999
    _, document = guarded(x, y)
    np.testing.assert_allclose(coefficients(document.optimal), least_squares(x[clean], y[clean]))


def test_a_sensor_that_starts_out_as_a_code_is_learned_later():
    x, y = gaussian(0, 2000, 2, noise=0.1)
    expected = least_squares(x, y)
    x[:300, 0] = -9999
    _, document = guarded(x, y)
    np.testing.assert_allclose(coefficients(document), expected, atol=0.02)


@pytest.mark.parametrize("rained_before", [False, True])
def test_a_residue_of_rounding_gives_no_wild_prediction(rained_before):
    x, y = gaussian(0, 200, 2)
    x[:, 1], y = 0, y - least_squares(x, y)[2] * x[:, 1]
    x[[10, 150, 199], 1] = rained_before, 5.55e-17, 1
    results, _ = guarded(x, y, window=100)
    assert abs(results.predictions[199] - y[199]) < 3


@pytest.mark.parametrize("row", [0, 2, 500])
def test_one_wild_label_costs_the_other_rows_nothing(row):
    x, y = gaussian(0, 1500, 2)
    spoiled, others = np.where(np.arange(1500) == row, 999_999, y), np.arange(1500) > row + 30
    assert error(guarded(x, spoiled)[0], y, others) < 1.01 * error(guarded(x, y)[0], y, others)


def test_a_spike_is_not_learned_with_the_fall_after_it():
    x, y = gaussian(0, 300, 2)
    y[200] += 5000
    y[201:] -= 400
    results, document = guarded(x, y)
    assert lost(results) == 1
    kept = np.arange(300) != 200
    np.testing.assert_allclose(coefficients(document.optimal), least_squares(x[kept], y[kept]))


def sales(seed, rows=2000):
    """Near 50, and a draw for each row that says whether it is special."""
    x, y = gaussian(seed, rows, 2)
    return x, y + 50, np.random.default_rng(seed).random(rows)


@pytest.mark.parametrize("window", [300, "auto", "300s"])
@pytest.mark.parametrize("level", [99, 99.99, -18, 999, 0, 1e7])
def test_a_lasting_move_is_learned_whatever_the_number(level, window):
    x, y, _ = sales(0, 800)
    y[400:] = level
    results, document = guarded(x, y, {"times": np.arange(800.0)}, window=window)
    assert results.tally.outcomes["held"] == 1 + (level >= 999)
    assert document.samples_seen == 800
    assert results.predictions[-1] == pytest.approx(level, abs=1e-4)


@pytest.mark.parametrize("share", [0.004, 0.03, 0.3])
@pytest.mark.parametrize("value", [999, 999.99, -200, -99])
def test_a_label_that_keeps_coming_back_is_learned_with_the_first(value, share):
    x, y, draws = sales(1)
    y[30:][draws[30:] < share] = value
    results, document = guarded(x, y, window="all")
    np.testing.assert_allclose(coefficients(document.optimal), least_squares(x, y))
    assert results.tally.outcomes["held"] <= 2


def test_a_learned_label_that_may_be_a_code_is_asked_about_first_and_still_later():
    x, y, draws = sales(2)
    y[draws < 0.1], x[draws > 0.8, 0] = -200, -9999
    learner = Learner(settings_for(**GUARDED))
    for part in (slice(1000), slice(1000, None)):
        first, *others = diagnose(learner.settings, learner.process(Events(x[part], y[part])).tally)
        assert first.startswith("'y' is exactly -200 ")
        assert "--missing=-200" in first
        assert "--missing=-9999" in others[-1]


def test_the_code_of_a_derived_field_is_to_be_named_in_its_source():
    x, y, draws = sales(2)
    y[draws < 0.1], x[draws > 0.8, 0] = -200, -9999
    learner = Learner(settings_for(**GUARDED, derive="y=cents / 100; x1=a + b"))
    first, *others = diagnose(learner.settings, learner.process(Events(x, y)).tally)
    assert "--missing and the code in 'cents'," in first
    assert "--missing and the code in 'a' or 'b'." in others[-1]


@pytest.mark.parametrize("code", [-9999, -999, 9999, 999_999, 32767, -32768, 3.4e38])
@pytest.mark.parametrize("start", [0, 300])
def test_a_label_that_is_plainly_a_code_is_never_learned(code, start):
    x, y = gaussian(3, 900, 2)
    coded = np.isin(np.arange(900), [start, *range(400, 600), 700])
    results, document = guarded(x, np.where(coded, code, y))
    assert document.window_samples >= (~coded).sum() - 2  # it may have started again
    expected = least_squares(x[~coded], y[~coded])
    np.testing.assert_allclose(coefficients(document.optimal), expected, atol=0.02)
    assert f"--missing={code:.15g}," in said(results)


def test_huge_values_are_no_code_where_all_are_huge():
    x, y = gaussian(0, 100, 2)
    assert guarded(1e18 * (x + 5), 1e20 * y)[1].samples_seen == 100


def test_a_monthly_peak_is_learned_from_its_second_time():
    y = np.random.default_rng(0).normal(100, 3, 365).round() + 150 * (np.arange(365) % 30 == 29)
    results, document = guarded(np.ones((365, 1)), y)
    assert np.flatnonzero(results.outcomes == Outcome.HELD).tolist() == [29]
    assert document.intercept == pytest.approx(y.mean())


def test_a_label_that_is_released_later_is_not_taken_for_the_last_one():
    y = np.random.default_rng(0).normal(size=200)
    y[[100, 150]] += 80
    learner = Learner(settings_for(0, lags=2, **GUARDED), trace=True)
    results = learner.process(Events(np.empty((200, 0)), y))
    assert results.tally.incidents["held_released"] == 1
    assert results.trace.inputs[151].tolist() == [y[150], y[149]]


def test_a_peak_that_has_left_a_window_in_time_still_confirms_the_next():
    x, y, _ = sales(0, 300)
    y[[100, 250]] += 200
    results, document = guarded(x, y, {"times": np.arange(300.0)}, window="60s")
    assert results.tally.incidents["held_discarded"] == 1
    np.testing.assert_allclose(coefficients(document.optimal), least_squares(x[240:], y[240:]))


@pytest.mark.parametrize(
    "spikes",
    [{100: 300, 2800: 300}, {100: 300, 101: -300, 900: 4000}, {100: 1e6, 101: 1e6}],
    ids=["long apart", "unlike", "two very far"],
)
def test_isolated_labels_are_discarded(spikes):
    x, y = gaussian(0, 5400, 2)
    y[list(spikes)] = list(spikes.values())
    results, document = guarded(x, y, window="all")
    assert results.tally.incidents["held_discarded"] == len(spikes) == 5400 - document.samples_seen


@pytest.mark.parametrize("told", ["level", "group", "not"])
def test_a_large_new_shop_is_learned_from_its_first_label(told):
    x, y, draws = sales(4, 600)
    large = (draws < 0.2) & (np.arange(600) > 400)
    shops = (np.where(large, "D", "A").tolist(),)
    columns, options = {
        "level": ({"levels": shops}, {"categorical": "shop"}),
        "group": ({"groups": shops}, {"groups": "shop", "correction": True}),
    }.get(told, (None, {}))
    results, document = guarded(x, y + 400 * large, columns, **options)
    assert (results.tally.outcomes["held"], document.samples_seen) == (told == "not", 600)


@pytest.mark.parametrize("start", [0, 500])
@pytest.mark.parametrize(("pack", "price"), [(200, 7), (999, 9.5), (200, 2), (50, 1.5)])
def test_a_feature_is_real_when_the_labels_respond(pack, price, start):
    rng = np.random.default_rng(5)
    quantity, packs = rng.integers(1, 6, 1500) * 1.0, rng.random(1500) < 0.1
    packs[:start], quantity[0] = False, 3
    x = np.where(packs, pack, quantity)[:, None]
    y = x[:, 0] * np.where(packs, price, 10) + rng.normal(size=1500)
    (results, _), (bare, _) = guarded(x, y), guarded(x, y, outliers="keep")
    assert results.imputed.sum() <= (8 if pack == 50 else 2)
    assert error(results, y, slice(700, None)) < 1.05 * error(bare, y, slice(700, None))


@pytest.mark.parametrize("code", [-9999, 32767, -200])
def test_a_code_is_not_borne_out_by_the_odd_large_error(code):
    x, y = gaussian(6, 3000, 2, noise=0)
    y += np.random.default_rng(6).standard_t(2, 3000) / 5
    coded = (np.arange(3000) % 200 >= 170) | (np.arange(3000) % 37 == 36)
    x[coded, 0] = code
    assert guarded(x, y)[0].imputed[coded].all()


def test_a_held_row_does_not_bring_back_a_code_that_was_taken_back():
    x, y = gaussian(0, 900, 2)
    expected = least_squares(x, y)
    x[:300, 0] = -200
    y[[200, 600]] += 20
    np.testing.assert_allclose(coefficients(guarded(x, y)[1]), expected, atol=0.15)


def with_late_feature(first, related=0.0, rows=11_000):
    """The second feature's weight is -4, and in row 3,000 it is `first` deviations out."""
    rng = np.random.default_rng(7)
    x = rng.normal(size=(rows, 2))
    x[:, 1] += related * x[:, 0]
    x[3000, 1] = first
    return x + np.array([0, 30]), x @ [2, -4] + rng.normal(size=rows) / 2


@pytest.mark.parametrize("window", [1000, "all"])
@pytest.mark.parametrize("first", [2, -4])
@pytest.mark.parametrize("how", ["added", "missing at first", "mostly missing"])
def test_a_late_feature_gets_its_weight_whatever_its_first_value(how, first, window):
    x, y = with_late_feature(first, rows=3900)
    x[:3000, 1] = NAN
    if how == "mostly missing":
        x[np.arange(3900) % 3 > 0, 1] = NAN
    before = 1 if how == "added" else 2
    learner = Learner(settings_for(before, window=window, **GUARDED))
    learner.process(Events(x[:3000, :before], y[:3000]))
    learner = learner.reconfigured(settings_for(window=window, **GUARDED))
    learner.process(Events(x[3000:], y[3000:]))
    assert learner.publish().document("default").weights["x2"] == pytest.approx(-4, abs=0.2)


def test_a_feature_that_comes_back_elsewhere_after_a_long_spell_gets_its_weight():
    x, y = with_late_feature(0, rows=3400)
    x[500:, 1], y[500:] = x[500:, 1] + 3, y[500:] - 12
    x[500:3000, 1] = NAN
    assert guarded(x, y)[1].weights["x2"] == pytest.approx(-4, abs=0.2)


def test_old_stand_ins_fade_from_sums_that_keep_every_row():
    x, y = with_late_feature(2, related=1.0)
    x[:3000, 1] = NAN
    assert guarded(x, y, window="all")[1].weights == pytest.approx({"x1": 2, "x2": -4}, abs=0.05)


def honest(kind, seed, rows=20_000):
    rng = np.random.default_rng(seed)
    x, noise, step = rng.normal(size=(rows, 3)), rng.normal(size=rows), np.arange(rows)
    if kind == "lognormal":
        x, noise = np.exp(1.5 * x), np.exp(noise)
    elif kind == "t(3)":
        x, noise = rng.standard_t(3, (rows, 3)), rng.standard_t(3, rows)
    elif kind == "mostly zero":
        x[:, 0] = rng.exponential(5, rows) * (rng.random(rows) < 0.02)
    elif kind == "mostly zero labels":
        return x, rng.exponential(50, rows) * (rng.random(rows) < 0.03)
    elif kind == "rare flag":
        x[:, 0] = rng.random(rows) < 0.002
        noise += 300 * x[:, 0]
    elif kind == "trend":
        x[:, 0], noise = step / 10, noise + (step / 2000) ** 2
    elif kind == "shift in a feature":
        x[rows // 2 :, 0] += 40
    elif kind == "shift in the label":
        noise[rows // 2 :] += 200
    elif kind == "more noise":
        noise[rows // 2 :] *= 100
    return x, x @ [2, -1, 0.5] + noise


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "kind",
    [
        *("lognormal", "t(3)", "mostly zero", "mostly zero labels", "rare flag", "trend"),
        *("shift in a feature", "shift in the label", "more noise"),
    ],
)
def test_honest_data_costs_almost_nothing(kind, seed):
    x, y = honest(kind, seed)
    (results, document), (bare, _) = guarded(x, y), guarded(x, y, outliers="keep")
    assert document.samples_seen > 0.999 * len(y)
    assert error(results, y) < 1.01 * error(bare, y)


def test_a_what_if_at_three_times_the_range_follows_the_fit():
    x, y = gaussian(0, 500, 2)
    learner = Learner(settings_for(**GUARDED))
    learner.process(Events(x, y))
    asked = np.array([[3 * np.ptp(x[:, 0]), 0]])
    results = learner.publish().predict(Events(asked, np.array([NAN])))
    assert not results.imputed[0]
    assert results.predictions[0] == pytest.approx(least_squares(x, y) @ [1, *asked[0]], rel=1e-3)


def test_a_dead_sensor_stops_nothing_and_is_named():
    x, y = gaussian(0, 1500, 2, noise=0.1)
    x[200:, 1] = NAN
    y[200:] = 11 + 3 * x[200:, 0]
    results, document = guarded(x, y)
    assert error(results, y, slice(-200, None)) < 1e-6
    assert document.unidentified == ["x2"]
    assert "'x2' in 87%" in said(results)


@pytest.mark.parametrize("start", [0, 200])
def test_features_that_are_mostly_missing_still_help(start):
    x, y = gaussian(1, 6000, 4)
    x += 1000
    x[:, 2:][np.random.default_rng(0).random((6000, 2)) < 0.8] = NAN
    x[:start, 2:] = NAN
    assert error(guarded(x, y)[0], y) < 1.01 * error(guarded(x[:, :2], y)[0], y)


def test_many_features_that_are_each_seldom_missing_leave_enough_to_learn():
    x, y = gaussian(1, 2000, 30)
    x[np.random.default_rng(0).random(x.shape) < 0.1] = NAN
    assert guarded(x, y)[1].samples_seen > 1800


def test_a_few_incomplete_rows_leave_the_fit_exact():
    x, y = gaussian(0, 900, 3)
    x[np.random.default_rng(0).random(x.shape) < 0.03] = NAN
    whole = ~np.isnan(x).any(axis=1)
    results, document = guarded(x, y)
    np.testing.assert_allclose(coefficients(document.optimal), least_squares(x[whole], y[whole]))
    assert not said(results, 3)


def test_most_rows_unlearned_is_said_whatever_the_cause():
    x, y = gaussian(0, 100, 2)
    y[np.arange(100) % 5 > 0] = NAN
    assert "80% of the events were not learned: they have no target 'y'" in said(guarded(x, y)[0])


@pytest.mark.parametrize("features", [0, 1])
def test_blank_is_a_level(features):
    x, promo = np.arange(30.0)[:, None] % 5, ([None] * 9 + ["sale"]) * 3
    y = 1 + 2 * features * x[:, 0] + 10 * np.equal(promo, "sale")
    _, document = guarded(x[:, :features], y, {"levels": (promo,)}, categorical="promo")
    assert document.samples_seen == 30
    assert document.weights["promo=sale"] - document.weights["promo=(blank)"] == pytest.approx(10)


@pytest.mark.parametrize("memory", [{"window": 40}, {"half_life": 3}])
def test_a_level_that_has_left_the_window_frees_its_place(memory):
    levels, y = [f"c{i // 4}" for i in range(400)], np.arange(400) // 4 % 2 * 10.0
    results, document = guarded(
        np.empty((400, 0)), y, {"levels": (levels,)}, categorical="c", **memory
    )
    assert "c=c99" in document.weights
    assert error(results, y, np.arange(400) % 4 > 0) < 0.01
    assert "level_overflow" not in results.tally.incidents


def test_junk_levels_make_way_and_overflow_is_counted():
    levels = [f"junk {i}" for i in range(70)] + ["a", "b"] * 300
    y = 10.0 * np.equal(levels, "b")
    results, document = guarded(
        np.empty((670, 0)), y, {"levels": (levels,)}, categorical="c", window=200
    )
    assert document.weights["c=b"] - document.weights["c=a"] == pytest.approx(10)
    assert 136 <= results.tally.incidents["level_overflow"] < 160


def lagged(times, y, lags, **options):
    return guarded(np.empty((len(y), 0)), y, {"times": np.array(times)}, lags=lags, **options)


def test_a_lag_by_time_tolerates_jitter():
    step = np.arange(24)
    y = np.array([10.0, 50, 20])[step % 3]
    results, document = lagged(1.7e9 + 60 * step + 0.005 * (step % 4 == 0), y, "3m")
    assert document.weights == {"y@lag3m": pytest.approx(1)}
    assert error(results, y) < 1e-9


def test_a_lag_by_time_stops_at_a_gap():
    hours = np.r_[0:100, 109:200]
    results, _ = lagged(3600.0 * hours, np.sin(hours), "1h,1d")
    assert hours[results.imputed].tolist() == [*range(24), 109, *range(124, 133)]
    assert (results.outcomes[results.imputed] == Outcome.IMPUTED).all()


def test_a_lag_of_a_day_follows_the_time_zone():
    times = 1729720800.0 + 3600 * np.arange(122)  # from 24 October 2024 in Berlin
    local_hour = (times // 3600 + np.where(times < 1729990800, 2, 1)) % 24
    y = 100.0 * (local_hour == 8)
    results, _ = lagged(times, y, "1d", timezone="Europe/Berlin")
    assert error(results, y, slice(40, None)) < 1e-6


@pytest.mark.parametrize("features", [1, 2, 10])
def test_no_row_of_a_clean_stream_is_lost_while_little_is_known(features):
    x, y = gaussian(features, 60_000, features)
    keys = list(map(str, np.arange(60_000) // 60))
    results, _ = guarded(x, y, {"keys": keys}, key="k")
    assert results.tally.outcomes == {"learned": 60_000}
    assert np.isfinite(results.predictions.reshape(1000, 60)[:, 2 * features + 2 :]).all()
