"""Every option, alone and combined, against the twin; and independence from batching."""

import os
import subprocess
import sys
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from stream_gd.learning.events import Events
from stream_gd.learning.learner import Learner
from tests.support.streams import gaussian, settings_for
from tests.support.twin import Twin

UNCOMPILED = "NUMBA_DISABLE_JIT" in os.environ
seeded = settings(
    max_examples=8 if UNCOMPILED else 60,
    phases=[Phase.generate],
    derandomize=True,
    deadline=None,
    database=None,
)

WINDOWS = [
    {"window": 30},
    {"window": "all"},
    {"window": "40s"},
    {"half_life": 20},
    {"half_life": "25s"},
]
OPTIONS = [
    {"intercept": False},
    {"initial_weight": 0.3},
    {"min_samples": 5},
    {"key": "k"},
    {"key": "k", "max_keys": 2},
    {"id": "id"},
    {"categorical": "c"},
    {"lags": 2},
    {"lags": "1,5"},
    {"lags": "3s,8s"},
    {"sample_weight": "w"},
    {"clip": "auto"},
    {"clip": "-1,2"},
    {"interval": 0.8},
]
BEYOND_THE_TWIN = [
    {"outliers": "hold"},
    {"incomplete": "fill"},
    {"outliers": "hold", "incomplete": "fill", "correction": True},
    {"categorical": "c", "max_levels": 2},
    {"horizon": "4s"},
    {"horizon": "400s", "categorical": "c", "correction": True},
    {"l1": 0.1},
    {"l2": 0.1},
    {"learning_rate": 0.1},
]


def messy_stream(seed, model, rows=150):
    """Out of order, with gaps in its features, wild labels, and late labels if there are ids."""
    rng = np.random.default_rng(seed)
    x, y = gaussian(seed, rows, len(model.features))
    if x.shape[1] > 1:
        x[rng.random(rows) < 0.03, 0] = np.nan
    if model.outliers == "hold":
        y[[70, 90, 91, 110, 111, 112, 113]] += 100
    if model.incomplete == "fill" and x.shape[1] > 1:
        x[60:100, 1], x[[1, 40, 41], 0] = np.nan, -9999
    times = np.arange(rows) - rng.integers(4, size=rows).astype(float)
    if isinstance(model.window, timedelta) and not model.lags:
        times[[100, 130]] -= 60
    source = np.arange(rows)
    is_label = np.zeros(rows, bool)
    if model.id:
        order = np.argsort(np.r_[source, source + rng.uniform(1, 4, rows)])
        source, is_label = np.r_[source, source][order], order >= rows
    x, y = x[source], y[source]
    if model.id:
        x[is_label], y[~is_label] = np.nan, np.nan

    def column(values):
        return [
            None if label else str(values[i]) for i, label in zip(source, is_label, strict=True)
        ]

    return Events(
        x,
        y,
        levels=(column(rng.choice(list("abcd"), rows, p=[0.5, 0.3, 0.15, 0.05])),)
        * len(model.categorical),
        keys=column(rng.choice(3, rows, p=[0.6, 0.38, 0.02])) if model.key else None,
        ids=list(map(str, source)) if model.id else None,
        times=times[source],
        sample_weights=rng.choice([0, 0.5, 1, 1, 3, 2], rows)[source]
        if model.sample_weight
        else None,
    )


def assert_matches_twin(model, seed, tolerance):
    events = messy_stream(seed, model)
    results = Learner(model).process(events)
    predictions = Twin(model).run(events)
    np.testing.assert_allclose(results.predictions, predictions, rtol=tolerance, atol=tolerance)
    return np.isfinite(predictions).sum()


def merged(options):
    return {name: value for option in options for name, value in option.items()}


@pytest.mark.parametrize("features", [1, 3, 12])
@pytest.mark.parametrize("iterations", [1, 7])
def test_a_numeric_rate_is_the_textbook_batch_update(features, iterations):
    model = settings_for(features, window=30, learning_rate=0.05, iterations=iterations)
    assert assert_matches_twin(model, seed=features, tolerance=1e-9) > 100


@pytest.mark.parametrize("option", WINDOWS + OPTIONS, ids=str)
def test_each_option_with_a_numeric_rate(option):
    model = settings_for(2, learning_rate=0.05, iterations=2, **option)
    assert assert_matches_twin(model, seed=1, tolerance=1e-9) > 50


@pytest.mark.parametrize(
    "option", WINDOWS + [o for o in OPTIONS if "categorical" not in o], ids=str
)
def test_auto_reaches_a_fresh_fit_of_the_window(option):
    model = settings_for(2, iterations=60, **option)
    assert assert_matches_twin(model, seed=2, tolerance=1e-6) > 50


@seeded
@given(
    st.sampled_from(WINDOWS),
    st.lists(st.sampled_from(OPTIONS), max_size=6),
    st.integers(1, 4),
    st.integers(0, 10_000),
)
def test_options_combine(window, options, features, seed):
    warm_soon = {"min_samples": 8}  # or a wide model over three keys would predict nothing
    model = settings_for(features, learning_rate=0.02, **window, **merged([warm_soon, *options]))
    assert assert_matches_twin(model, seed, tolerance=1e-9) > 20


@seeded
@given(
    st.sampled_from([*WINDOWS, {"window": "auto"}]),
    st.lists(st.sampled_from(OPTIONS + 2 * BEYOND_THE_TWIN), max_size=8),
    st.lists(st.integers(0, 150), max_size=8),
    st.integers(0, 10_000),
)
def test_batches_and_restarts_change_no_bit(window, options, cuts, seed):
    model = settings_for(2, **window, **merged(options))
    events = messy_stream(seed, model)
    whole = Learner(model)
    expected = whole.process(events)

    learner, parts = Learner(model), []
    for number, (start, stop) in enumerate(pairwise([0, *sorted(cuts), len(events)])):
        parts.append(learner.process(events[start:stop]))
        learner.publish()
        if number % 2:
            learner = Learner.load(learner.save())
    for name in (
        "predictions",
        "outcomes",
        "statuses",
        "extrapolated",
        *["upper"] * bool(model.interval),
    ):
        found = np.concatenate([getattr(part, name) for part in parts])
        np.testing.assert_array_equal(found, getattr(expected, name))
    view, reference = learner.publish(), whole.publish()
    assert view.keys() == reference.keys()
    assert [*map(view.document, view.keys())] == [*map(reference.document, view.keys())]


@seeded
@given(
    st.sampled_from([*WINDOWS, {"window": "auto"}]),
    st.lists(
        st.sampled_from([o for o in OPTIONS + BEYOND_THE_TWIN[:3] if "initial_weight" not in o]),
        max_size=5,
    ),
    st.integers(100, 149),
)
def test_a_published_copy_predicts_what_the_stream_would(window, options, row):
    model = settings_for(2, **window, **merged(options))
    events, learner = messy_stream(row, model), Learner(model)
    learner.process(events[: row // 2])
    learner.publish()
    learner.process(events[row // 2 : row])
    view = learner.publish()
    before = [*view.documents(view.keys())]
    streamed = learner.process(events[row : row + 1])
    learner.process(events[row + 1 :])  # which a published copy must not notice
    asked = view.predict(events[row : row + 1])
    assert [*view.documents(view.keys())] == before
    np.testing.assert_allclose(
        asked.predictions[streamed.answered], streamed.predictions[streamed.answered], rtol=1e-12
    )


@pytest.mark.skipif(UNCOMPILED, reason="this is that run")
@pytest.mark.parametrize("twin", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_kernels_agree_uncompiled(twin):
    """Uncompiled, every access is bounds-checked."""
    others = (
        "test_stored.py",
        "test_horizon.py::test_keys_gaps_and_wrong_stamps_pair_only_what_belongs_together",
        "test_horizon.py::test_a_late_label_meets_the_forecast_for_its_events_time",
        "test_horizon.py::test_shops_in_one_model_each_get_their_own_label",
        "test_forecasts.py::test_batches_restores_and_questions_change_no_path[True-options2]",
        "test_amending.py::test_a_corrected_label_replaces_the_first",
        "test_correction.py::test_a_stale_wild_and_late_stream_is_explained_in_full",
        "test_interactions.py::test_it_is_one_named_part_of_an_explanation_that_adds_up",
        "test_interactions.py::test_numbers_that_are_not_checked_lead_to_no_index",
    )
    tests = [__file__] if twin else [str(Path(__file__).with_name(name)) for name in others]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    command += ["-k", "not (auto_reaches or each_option or False)"]  # `options_combine` has those
    run = subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, capture_output=True)
    assert run.returncode == 0, run.stdout.decode()
