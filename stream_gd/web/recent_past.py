"""The recent past for the live page, sampled from the worker's status at no cost to the worker."""

import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stream_gd.baseline.scores import Measure, Scores
from stream_gd.cards.fit import FitSample
from stream_gd.learning.document import ModelError
from stream_gd.learning.results import Results
from stream_gd.service.status.worker_status import WorkerStatus
from stream_gd.web.compared_errors import shown_scores
from stream_gd.web.model_list import worst_models

POINTS = 300
FIRST_MODELS = 8
"""These have a past before anyone asks."""
ASKED_MODELS = 16

_WORST_MODELS = 10
_SMOOTHING = 5  # samples
_PAIRS_PER_SAMPLE = 20


@dataclass(frozen=True, slots=True)
class ServiceSample:
    time: float
    rate: float
    errors: dict[tuple[str, Measure], float | None]
    """Each predictor's recent mean error, by the measure of the time."""
    surprises: int
    changes: int


@dataclass(frozen=True, slots=True)
class Pair:
    label: float
    prediction: float
    model: str | None
    """None without --key."""


class RecentPast:
    """One thread records while others read."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._samples: deque[ServiceSample] = deque(maxlen=POINTS)
        self._pairs: deque[Pair] = deque(maxlen=POINTS)
        self._fits: dict[str, deque[tuple[float, FitSample]]] = {}
        self._asked: deque[str] = deque(maxlen=ASKED_MODELS)
        self._counts: deque[tuple[float, int]] = deque(maxlen=_SMOOTHING + 1)
        self._scores = deque([Scores(errors={})], _SMOOTHING + 1)
        self._last_batch: object = None
        self.first_keys: list[str] = []
        """As they were when this worker last had any models."""
        self.worst: list[ModelError] = []
        self.last_change: float | None = None

    def samples(self) -> list[ServiceSample]:
        with self._lock:
            return list(self._samples)

    def pairs(self) -> list[Pair]:
        with self._lock:
            return list(self._pairs)

    def follow(self, key: str) -> list[tuple[float, FitSample]]:
        """A model's past. It is recorded from now on, if it was not already."""
        with self._lock:
            if key in self._asked:
                self._asked.remove(key)
            self._asked.append(key)
            return list(self._fits.get(key, ()))

    def record(self, status: WorkerStatus, now: float) -> None:
        self.first_keys = status.models.keys(0, FIRST_MODELS) or self.first_keys
        with self._lock:
            keys = {*self._asked, *self.first_keys}
        # Outside the lock, since a wide model takes a while to describe. One that is away for a
        # moment keeps its past, with a gap.
        fits = {key: FitSample.of(status.models.document(key)) for key in keys}
        incidents = status.totals.tally.incidents
        counts = incidents["surprise"], incidents["lasting_change"]
        sample = ServiceSample(now, self._rate(status, now), self._recent_errors(status), *counts)
        if self._samples and sample.changes > self._samples[-1].changes:
            self.last_change = now
        if status.model.key:
            self.worst = worst_models(status.models, 0, _WORST_MODELS)
        with self._lock:
            self._samples.append(sample)
            self._fits = {key: self._fits.get(key) or deque(maxlen=POINTS) for key in keys}
            for key, fit in fits.items():
                self._fits[key].append((now, fit))
            if status.last_batch and status.last_batch is not self._last_batch:
                self._last_batch = status.last_batch
                self._pairs.extend(_last_pairs(status.last_batch[1]))

    def _rate(self, status: WorkerStatus, now: float) -> float:
        events = status.totals.tally.outcomes.total()
        self._counts.append((now, events))
        then, earlier = self._counts[0]
        return (events - earlier) / (now - then) if now > then else 0.0

    def _recent_errors(self, status: WorkerStatus) -> dict[tuple[str, Measure], float | None]:
        """Over the last few samples that had new labels, so that a slow stream leaves no gaps."""
        scores = shown_scores(status)
        if scores.scored > self._scores[-1].scored:
            self._scores.append(scores)
        first, measure = self._scores[0], scores.measure
        return {(name, measure): scores.mean_since(first, name, measure) for name in scores.errors}


def _last_pairs(results: Results) -> Iterator[Pair]:
    scored = np.flatnonzero(~np.isnan(results.labels + results.met))
    for row in scored[-_PAIRS_PER_SAMPLE:].tolist():
        model = results.keys[row] if results.keys else None
        yield Pair(results.labels.item(row), results.met.item(row), model)
