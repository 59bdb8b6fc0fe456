"""Noticing history whose events and labels were loaded apart, so that their order says nothing.

The sign is that `--time` runs far ahead of Kafka's timestamps, with no label whose place among the
events is known. `--label-timeout` would drop labels that are in the topic, so it is put off.
"""

import math
from collections.abc import Callable
from datetime import timedelta

import numpy as np

from stream_gd.config.model import ModelSettings
from stream_gd.formats.rules.events import event_times
from stream_gd.learning.events import Events, Floats
from stream_gd.learning.results import Results
from stream_gd.service.job import Job
from stream_gd.service.state.head import BulkSigns

_WITNESSES = 3
"""Events that must agree, since one or two may have a wrong time."""
_HINT_SECONDS = 60.0
_NEAR_THE_TIMEOUT = 0.9


def waiting(model: ModelSettings, bulk: bool) -> ModelSettings:
    return model.model_copy(update={"label_timeout": timedelta(days=36_500)}) if bulk else model


class BulkLoad:
    """One learner's backlog, from when it falls behind until it has caught up."""

    def __init__(self, job: Job, signs: BulkSigns) -> None:
        self.possible = bool(job.model.id and job.model.time)
        self._model, self._two_topics = job.model, bool(job.service.label_topic)
        self._begin(signs if self.possible else BulkSigns())

    def _begin(self, signs: BulkSigns) -> None:
        self.found, self.caught_up = signs.found, False
        self._since = math.nan if signs.ahead is None else signs.ahead
        self._gained = 0.0
        self._seen_labels = False
        self._labels_follow: bool | None = None
        self._early_labels = 0

    @property
    def signs(self) -> BulkSigns:
        return BulkSigns(self.found, None if math.isnan(self._since) else self._since)

    def note(self, events: Events, stamps: Floats, more: bool) -> None:
        """Before they are learned. `more` says that other records are waiting behind them."""
        assert events.times is not None
        labels, timed = ~np.isnan(events.labels), np.isfinite(event_times(self._model, events))
        if self.caught_up and not (labels.all() and np.isnan(events.values).all()):
            self._begin(BulkSigns())
        self._seen_labels |= bool(labels.any())
        rows, placed = (
            np.flatnonzero(timed & ~labels),
            labels & timed if self._two_topics else labels,
        )
        # The first entry stands for the events of earlier runs.
        ahead = np.append(self._since, events.times[rows] - stamps[rows])
        labels_before = np.append(-math.isnan(self._since), placed.cumsum()[rows])
        since = ahead[np.searchsorted(labels_before, labels_before)]
        self._since = float(since[-1]) if labels_before[-1] == placed.sum() else math.nan
        if len(rows) >= _WITNESSES and (more or self._seen_labels):
            gained = np.partition((ahead - since)[1:], -_WITNESSES)[-_WITNESSES]
            self._gained = max(self._gained, float(gained))
        self.found |= self._gained > _NEAR_THE_TIMEOUT * self._model.label_timeout.total_seconds()

    def note_results(self, results: Results) -> None:
        if self._labels_follow:
            joined = np.count_nonzero(results.answered & ~np.isnan(results.labels))
            self._early_labels += results.tally.outcomes["label_early"] - int(joined)

    def labels_first(self, labels_follow: Callable[[], bool]) -> bool | None:
        """Whether labels with no time go before the events, or None to go by Kafka's timestamps.

        They then wait for their events, each of which is learned as soon as it is answered.
        """
        if self.caught_up:
            return None
        if self._labels_follow is None and (self.found or self._gained > _HINT_SECONDS):
            self._labels_follow = labels_follow()
            self.found |= self._labels_follow
        return 2 * self._early_labels < self._model.max_pending if self._labels_follow else None
