from fractions import Fraction

import numpy as np
import pytest

from stream_gd.baseline.scores import Errors, Scores
from stream_gd.learning.events import Events
from stream_gd.service.status.directory import Directory
from stream_gd.web.recent_past import ASKED_MODELS, FIRST_MODELS, POINTS, Pair, RecentPast
from tests.support.web import Worker, plane


def test_the_past_is_there_before_anyone_asks_and_is_bounded():
    worker, past = Worker(), RecentPast()
    for second in range(POINTS + 20):
        past.record(worker.learn(plane(7, start=7 * second)).snapshot, second)
    fits, pairs = past.follow("default"), past.pairs()
    assert [time for time, _ in fits] == list(range(20, POINTS + 20))
    assert fits[-1][1].weights == pytest.approx({"(intercept)": 1, "x1": 2, "x2": -3})
    assert len(pairs) == len(past.samples()) == POINTS
    assert past.samples()[-1].rate == 7


def test_a_late_label_is_paired_once_with_the_published_prediction():
    worker, past = Worker(key="k", id="id").learn(plane(20, ["a"])), RecentPast()
    worker.learn(Events(np.ones((1, 2)), np.full(1, np.nan), keys=["a"], ids=["r"]))
    worker.learn(Events(np.full((1, 2), np.nan), np.full(1, 7.0), keys=["a"], ids=["r"]))
    for second in range(3):
        past.record(worker.snapshot, second)
    assert past.pairs() == [Pair(7, pytest.approx(0, abs=1e-6), "a")]


def test_only_the_first_models_and_those_lately_asked_for_are_followed():
    keys = [str(key) for key in range(100)]
    worker, past = Worker(key="k").learn(plane(100, keys)), RecentPast()
    for key in keys:
        past.follow(key)
    past.record(worker.snapshot, 0)
    followed = [key for key in keys if past.follow(key)]
    assert followed == keys[:FIRST_MODELS] + keys[-ASKED_MODELS:]


def test_a_huge_error_passes_out_of_the_recent_mean():
    worker, past = Worker(), RecentPast()
    for scored in range(1, 10):
        errors = {"river": Errors(absolute=Fraction(10**20 + 2 * scored))}
        scores = Scores(scored=scored, errors=errors, not_yes_or_no=1)
        past.record(worker.show(baseline=scores).snapshot, scored)
    assert past.samples()[0].errors == {("river", "absolute"): 1e20}
    assert past.samples()[-1].errors == {("river", "absolute"): 2}


def test_a_model_that_is_away_for_a_moment_keeps_its_past():
    worker, past = Worker(key="k").learn(plane(20, ["a"])), RecentPast()
    held = worker.snapshot
    for second, status in enumerate([held, worker.show(models=Directory()).snapshot, held]):
        past.record(status, second)
    assert [bool(fit.weights) for _, fit in past.follow("a")] == [True, False, True]
