"""Intervals, surprises, lasting changes and recent errors."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest

from stream_gd.learning.events import Events
from stream_gd.learning.results import SURPRISING
from tests.learning.test_correction import HOUR, MONDAY, learner


def linear(count, noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 2))
    y = 60 + x @ [8, -3] + noise * rng.normal(size=count)
    return Events(x, y, times=MONDAY + HOUR * np.arange(count))


@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_bounds_are_those_of_the_noise(coverage):
    results = learner(interval=coverage).process(linear(3000))
    margins = np.array([results.predictions - results.lower, results.upper - results.predictions])
    true = NormalDist().inv_cdf(0.5 + coverage / 2)
    np.testing.assert_allclose(margins[:, 1000:].mean(axis=1), true, rtol=0.08)


def test_another_coverage_uses_the_size_of_the_errors_so_far():
    events, model = linear(701), learner(interval=0.9)
    model.process(events[:700])
    wider = model.reconfigured(learner(interval=0.99).settings)
    back = wider.reconfigured(model.settings)
    told = [each.view().predict(events[700:]) for each in (model, wider, back)]
    usual, wide, again = (each.upper[0] - each.lower[0] for each in told)
    assert wide > 1.4 * usual
    assert again == pytest.approx(usual, rel=0.1)


def test_intervals_follow_the_noise_by_hour_and_miss_equally_on_both_sides():
    events, hours = linear(12_000, noise=0), np.arange(12_000) % 24
    skewed = np.random.default_rng(1).exponential(size=12_000) - 0.7
    y = events.labels + skewed * np.where(np.isin(hours, (8, 17)), 6, 1)
    results = learner(time="t", interval=0.9).process(replace(events, labels=y))
    below, above = (y < results.lower)[2400:], (y > results.upper)[2400:]
    by_hour = 1 - (below | above).reshape(-1, 24).mean(axis=0)
    assert 0.85 < by_hour.min() < by_hour.max() < 0.95
    assert (below.mean(), above.mean()) == pytest.approx((0.05, 0.05), abs=0.01)


@pytest.mark.parametrize("clip", ["0,inf", "auto"])
def test_bounds_obey_the_clip(clip):
    events = linear(600, noise=10)
    y = np.maximum(events.labels - 60, 0)
    results = learner(interval=0.9, clip=clip).process(replace(events, labels=y))
    assert np.nanmin(results.lower[50:]) == 0
    assert (results.lower <= results.predictions)[50:].all()


def test_intervals_on_mostly_zero_labels_cover_and_stay_modest():
    rng = np.random.default_rng(2)
    y = (rng.random(8000) < 0.1) * rng.exponential(10, 8000)
    results = learner(interval=0.9).process(replace(linear(8000), labels=y))
    assert results.tally.intervals_covered / results.tally.intervals_scored > 0.88
    assert np.nanmean(results.upper - results.lower) < 25


@pytest.mark.parametrize("outliers", ["keep", "hold"])
def test_a_spike_is_one_surprise_and_no_lasting_change(outliers):
    events = linear(3000)
    events.labels[:] += np.cumsum(np.random.default_rng(3).normal(size=3000))
    events.labels[[1000, 2000]] += 25
    results = learner(outliers=outliers).process(events)
    assert np.flatnonzero(results.surprises >= SURPRISING).tolist() == [1000, 2000]
    assert np.nanmean(results.surprises) == pytest.approx(1, abs=0.15)
    assert results.tally.incidents["surprise"] == 2
    assert not results.changes.any()


@pytest.mark.parametrize("noise", [0.0, 1.0])
@pytest.mark.parametrize("options", [{}, {"correction": False}, {"outliers": "hold"}])
def test_a_change_of_units_is_reported_once(options, noise):
    events = linear(6000, noise)
    events.labels[2000:] = (events.labels[2000:] - 32) / 1.8
    results = learner(**options).process(events)
    assert np.flatnonzero(results.changes).tolist() == [2015]
    assert results.tally.incidents["lasting_change"] == 1
    assert not (results.surprises[:2000] >= SURPRISING).any()


def test_the_worst_models_are_those_worse_than_their_own_past():
    events, keys = linear(40_000, noise=0), np.arange(40_000) % 200
    noise = np.random.default_rng(4).normal(size=40_000) * (1 + keys)  # some were always noisy
    noise[30_000:] *= np.where(np.isin(keys[30_000:], (3, 50, 120)), 5, 1)
    model = learner(key="k")
    model.process(replace(events, labels=events.labels + noise, keys=list(map(str, keys))))
    model.process(replace(events[:1], keys=["new"]))
    view = model.publish()
    assert {entry.model for entry in view.worst(0, 3)} == {"3", "50", "120"}
    first, last = view.worst()[0], view.worst(200)[0]
    assert first.recent_error == view.document(first.model).recent_error
    assert first.ratio == pytest.approx(first.recent_error / first.usual_error)
    assert (last.model, last.ratio) == ("new", None)
