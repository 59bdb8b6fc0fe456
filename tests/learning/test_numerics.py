"""Inputs that break rolling regressions built on raw sums."""

import re

import numpy as np
import pytest

from stream_gd.learning.events import Events
from stream_gd.learning.learner import Learner
from stream_gd.learning.results import Outcome, Status
from tests.support.streams import (
    PUBLIC_DATA,
    coefficients,
    gaussian,
    labels_for,
    learned,
    least_squares,
    needs_public_data,
    patterned,
    settings_for,
)


@pytest.mark.parametrize("spike", [1e9, -1e50])
@pytest.mark.parametrize("row", [0, 10])
@pytest.mark.parametrize("in_label", [False, True])
def test_a_spike_leaves_no_trace(spike, row, in_label):
    x, y = patterned(row + 51)
    x[row, 0] = spike
    y[row] = spike if in_label else y[row]
    _, document = learned(x, y, window=50, iterations=8)
    np.testing.assert_allclose(coefficients(document.optimal), [1, 2, -3], atol=1e-9)
    np.testing.assert_allclose(coefficients(document), [1, 2, -3], atol=1e-9)


def test_a_huge_sample_weight_leaves_no_trace():
    x, y = patterned(noisy=True)
    weights = np.where(np.arange(200) == 140, 1e30, 1.0)
    _, document = learned(x, y, {"sample_weights": weights}, window=50, sample_weight="w")
    np.testing.assert_allclose(coefficients(document.optimal), least_squares(x[-50:], y[-50:]))


@pytest.mark.parametrize("value", [np.inf, 1e80])
def test_a_magnitude_past_the_limit_is_rejected_alone(value):
    x, y = patterned()
    x[10, 0] = value
    results, document = learned(x, y, window=50)
    assert list(results.rejections) == [10]
    assert "'x1'" in results.rejections[10].reason
    assert results.tally.outcomes == {"learned": 199, "rejected": 1}
    np.testing.assert_allclose(coefficients(document), [1, 2, -3], atol=1e-9)


def test_scale_needs_no_tuning_but_makes_a_numeric_rate_diverge():
    x, y = patterned()
    x[:, 1] *= 1e6
    assert learned(x, y, window=50)[1].weights["x2"] == pytest.approx(-3e-6)
    results, document = learned(x, y, window=50, learning_rate=0.01)
    assert document.status == "diverging"
    assert np.isfinite(results.predictions[6:]).all()
    ones = np.column_stack([np.ones(50), x[-50:]])
    assert document.largest_stable_rate == pytest.approx(
        2 / np.linalg.eigvalsh(ones.T @ ones / 50)[-1]
    )


@pytest.mark.parametrize("window", [50, "all"])
def test_a_timestamp_is_a_usable_feature(window):
    i = np.arange(20_000.0)
    _, document = learned(1.7e9 + i[:, None], 5 + i / 4, window=window)
    assert document.weights["x1"] == pytest.approx(0.25, rel=1e-12)


def test_an_offset_in_the_labels_leaves_the_loss():
    x, y = patterned(noisy=True)
    assert learned(x, y + 1e8, window=50)[1].loss == pytest.approx(learned(x, y, window=50)[1].loss)


@pytest.mark.parametrize("flat", [[0.1], [0.3, 0.1 + 0.2]])
def test_a_column_that_goes_flat_keeps_its_weight(flat):
    x, _ = patterned()
    x[100:, 1] = np.resize(flat, 100)
    results, document = learned(x, labels_for(x, noisy=True), window=50)
    assert document.unidentified == ["x2"]
    assert document.weights["x2"] == pytest.approx(-3, abs=0.1)
    assert np.isfinite(results.predictions[6:]).all()


def test_a_forgotten_column_decays_to_unidentified():
    x, _ = gaussian(0, 20_000, 2)
    x[100:, 1] = 0
    _, document = learned(x, labels_for(x), half_life=10)
    assert document.unidentified == ["x2"]
    assert document.weights["x2"] == pytest.approx(-3, abs=1e-3)


def test_collinear_columns_are_named_and_stay_bounded():
    x, y = gaussian(1, 50_000, 4)
    x[:, 2] = x[:, 0] - 0.3 * x[:, 1]
    _, document = learned(x, y, window=100)
    assert document.unidentified == ["x1", "x2", "x3"]
    assert max(map(abs, document.weights.values())) < 5
    assert document.converged


def test_a_stable_rate_never_reads_as_diverging():
    x, y = patterned()
    learner = Learner(settings_for(window=50, learning_rate=0.3, iterations=100))
    for i in range(200):
        assert learner.process(Events(x[i : i + 1], y[i : i + 1])).statuses[0] != Status.DIVERGING
        assert learner.publish().document("default").loss >= 0


def test_the_weights_converge_on_nearly_equal_features():
    x, _ = gaussian(3, 3000, 2)
    x[:, 1] = 0.9999 * x[:, 0] + (1 - 0.9999**2) ** 0.5 * x[:, 1]
    y = labels_for(x, noisy=True)
    _, document = learned(x, y)
    np.testing.assert_allclose(
        coefficients(document), least_squares(x[-1000:], y[-1000:]), atol=1e-3
    )


@pytest.mark.parametrize("features", [1, 5, 20])
@pytest.mark.parametrize("tails", [3, 100])
def test_auto_stays_within_a_thousandth_of_the_optimum(features, tails):
    rng, window = np.random.default_rng(features), 50 * (features + 1)
    common = rng.standard_t(tails, (window + 400, 1))
    x = common + 0.01 * rng.standard_t(tails, (window + 400, features))
    y = x @ rng.normal(size=features) + rng.normal(size=len(x))
    x = (x + 100) * 10.0 ** rng.integers(-6, 7, features)
    learner = Learner(settings_for(features, window=window))
    learner.process(Events(x[:window], y[:window]))
    for i in range(window, len(x)):
        learner.process(Events(x[i : i + 1], y[i : i + 1]))
        document = learner.publish().document("default")
        assert document.loss <= 1.001 * document.optimal_loss
    scaled = x[-window:] / x.std(axis=0)
    fit = least_squares(scaled, y[-window:])
    assert document.optimal_loss == pytest.approx(
        np.mean((y[-window:] - fit[0] - scaled @ fit[1:]) ** 2) / 2
    )


@pytest.mark.parametrize("kind", ["rarely apart", "slow waves"])
def test_auto_keeps_up_when_correlations_move_and_variances_do_not(kind):
    x, noise = gaussian(0, 1500, 3)[0], gaussian(1, 1500, 1)[0][:, 0]
    if kind == "slow waves":
        x = np.sin(np.arange(1500)[:, None] / [100, 130, 400])
    else:
        x[:, 1] = x[:, 0] + 1e-4 * x[:, 1] + (np.arange(1500) % 400 == 0)
    events, learner = Events(x, x @ [1, 2, 3] + noise), Learner(settings_for(3, window=200))
    learner.process(events[:200])
    for i in range(200, 1500):
        learner.process(events[i : i + 1])
        assert learner.publish().document("default").converged


def test_a_step_follows_the_finite_difference_gradient():
    x, y = gaussian(4, 41, 3)
    learner = Learner(settings_for(3, window=20, learning_rate=0.01))
    learner.process(Events(x[:40], y[:40]))
    before = coefficients(learner.publish().document("default"))
    learner.process(Events(x[40:], y[40:]))
    after = learner.publish().document("default")

    def gradient(w):
        def loss(w):
            return np.mean((y[-20:] - w[0] - x[-20:] @ w[1:]) ** 2) / 2

        return np.array([(loss(w + h) - loss(w - h)) / 2e-5 for h in 1e-5 * np.eye(4)])

    np.testing.assert_allclose((before - coefficients(after)) / 0.01, gradient(before), atol=1e-8)
    assert after.gradient_norm == pytest.approx(np.linalg.norm(gradient(coefficients(after))))


def test_missing_values_are_predicted_and_not_learned():
    x, y = patterned(25, noisy=True)
    y[20], x[21, 1], x[22], y[23] = np.nan, np.nan, np.nan, 0
    results, _ = learned(x, y, window=50)
    expected = [Outcome.UNLABELLED, Outcome.IMPUTED, Outcome.REJECTED, Outcome.LEARNED]
    assert results.outcomes[20:24].tolist() == expected
    assert np.flatnonzero(results.imputed).tolist() == [21]
    assert results.rejections[22].reason == "none of the features is present: 'x1', 'x2'"


@pytest.mark.parametrize("seed", range(30))
def test_extreme_magnitudes_never_give_a_non_finite_result(seed):
    rng = np.random.default_rng(seed)
    data = rng.choice([0, 1, -1, 1e50, -1e50, 1e-50, 1e-300, 3e20], (300, 4)) * rng.random((300, 4))
    options = [{}, {"l1": 0.1}, {"learning_rate": 1e-3}, {"intercept": False}, {"l2": 1.0}][
        seed % 5
    ]
    window = [3, 10, "auto"][seed % 3]
    results, document = learned(data[:, :3], data[:, 3], window=window, **options)
    assert np.isfinite(results.predictions[10:]).all()
    assert np.isfinite(
        [*coefficients(document), *coefficients(document.optimal), document.loss]
    ).all()


def nist(name):
    lines = (PUBLIC_DATA / "nist" / f"{name}.dat").read_text().splitlines()
    certified = [float(m[1]) for line in lines[30:60] if (m := re.match(r"\s*B\d+\s+(\S+)", line))]
    data = np.loadtxt(lines[60:])
    x, intercept = data[:, 1:], not name.startswith("NoInt")
    if x.shape[1] == 1:
        x = x ** np.arange(1, len(certified) + 1 - intercept)
    return x, data[:, 0], intercept, np.array(certified)


@needs_public_data
@pytest.mark.parametrize("window", [1000, "all"])
@pytest.mark.parametrize(
    ("name", "digits"),
    [(name, 10) for name in ("Norris", "Pontius", "NoInt1", "Longley")]
    + [(f"Wampler{number}", 5) for number in range(1, 6)],
)
def test_nist_certified_coefficients(name, digits, window):
    x, y, intercept, certified = nist(name)
    _, document = learned(x, y, intercept=intercept, window=window)
    assert document.unidentified == []
    found = coefficients(document.optimal)[not intercept :]
    np.testing.assert_allclose(found, certified, rtol=10.0**-digits)


@needs_public_data
def test_nist_filip_is_flagged():
    x, y, _, _ = nist("Filip")
    assert len(learned(x, y)[1].unidentified) == 10


def test_a_column_that_shrinks_slowly_stays_exact():
    x, y = gaussian(0, 6000, 2)
    x[:, 0] *= np.exp(-np.arange(6000) / 100) * 1e20
    for stop in range(1000, 6001, 250):
        _, document = learned(x[:stop], y[:stop], window=400)
        units = np.array([1, *x[stop - 400 : stop].std(axis=0)])
        expected = least_squares(x[stop - 400 : stop] / units[1:], y[stop - 400 : stop])
        np.testing.assert_allclose(coefficients(document.optimal) * units, expected, atol=1e-9)


def test_a_wide_model_that_spaces_out_its_steps_stays_near_the_optimum():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(60, size=(6, 5000)), rng.normal(size=(6, 60))
    y = np.take_along_axis(effects, codes, 1).sum(axis=0) + rng.normal(size=5000) / 2
    levels = tuple(list(map(str, column)) for column in codes)
    results, document = learned(
        np.empty((5000, 0)), y, {"levels": levels}, categorical=list("abcdef"), window=3000
    )
    assert document.loss < 1.01 * document.optimal_loss
    assert np.abs(results.predictions - y)[3000:].mean() < 0.45


def test_a_wide_model_that_spaces_out_its_steps_predicts_as_the_exact_fit_does():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2500, 400)) @ (np.eye(400) + 0.1 * rng.normal(size=(400, 400)))
    y = x @ rng.normal(size=400) + rng.normal(size=2500)
    results, document = learned(x, y, window=1500)
    exact = least_squares(x[-1500:], y[-1500:])
    np.testing.assert_allclose(coefficients(document.optimal), exact, atol=1e-6)
    assert document.loss < 1.02 * document.optimal_loss
    # Least squares on 1,500 rows of 400 features misses by 0.93 on average.
    assert np.abs(results.predictions - y)[1500:].mean() < 1.0
