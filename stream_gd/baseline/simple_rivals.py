"""What anyone could predict with no model: the last label, or that of a day, week or year ago."""

import math
from array import array
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Hashable, Iterable
from datetime import timedelta
from itertools import repeat
from typing import Any

import numpy as np

from stream_gd.baseline.scores import BASE_RATE, LAST_KEPT, LAST_LABEL, LAST_SEASON, OF_GROUP
from stream_gd.config.correction import DAY, WEEK
from stream_gd.config.model import ModelSettings
from stream_gd.config.values import format_span
from stream_gd.learning.events import Events, Floats
from stream_gd.learning.inputs.zones import wall_clock
from stream_gd.learning.results import Outcome, Results

YEAR = timedelta(weeks=52)
"""Which falls on the same weekday, and is nearest to the same month."""
_SLACK = 0.01
"""The share of a season by which a label may miss it, as 52 weeks miss a year."""
_LONG = YEAR.total_seconds() / 2
_LABELS_IN_A_SEASON = 1500  # of the shortest, so that a day keeps each minute's
_LABELS_OF_A_SERIES, _LABELS_IN_ALL, _MOST_SERIES = 11_000, 4_000_000, 100_000


class SimpleRivals:
    """They know only the labels that have arrived, so a delay or a horizon holds them back too.

    With no label from a season ago they give the last one, so that they cost no label its score.
    """

    def __init__(self, model: ModelSettings) -> None:
        self._model = model
        is_timed = model.time or model.seasons
        seasons = dict.fromkeys((*(model.seasons or (DAY, WEEK)), YEAR) if is_timed else ())
        self._periods = [each.total_seconds() for each in seasons]
        kept = [LAST_KEPT, *(f"{LAST_SEASON}_{format_span(each)}" for each in seasons)]
        self._has_groups = bool(model.groups or model.categorical)
        of_group = [name + OF_GROUP for name in kept if self._has_groups]
        self.names = [LAST_LABEL, BASE_RATE, *kept, *of_group]
        self._series: OrderedDict[Hashable, _Series] = OrderedDict()
        self._unlabelled: OrderedDict[str, tuple[_Series, _Series | None, float]] = OrderedDict()
        self._gap = min(self._periods, default=0) / _LABELS_IN_A_SEASON

    def predict(self, events: Events, results: Results) -> Floats:
        """A row for each event that was answered, and a column for each of `names`."""
        groups = zip(*events.groups, *events.levels, strict=True) if self._has_groups else None
        times = self._on_the_wall(events.times)
        asked = self._on_the_wall(results.forecast_times) if self._model.horizon else times
        columns: list[Iterable[Any]] = [
            *(each or repeat(None) for each in (results.keys, groups, events.ids)),
            *(each or repeat(math.nan) for each in (times, asked)),
            *(results.answered.tolist(), results.labels.tolist()),
            (results.outcomes == Outcome.HELD).tolist(),
        ]
        found: list[float] = []
        for key, group, id_, time, due, answered, label, held in zip(*columns, strict=False):
            if not answered:
                if label == label and id_ in self._unlabelled:
                    self._note(*self._unlabelled.pop(id_), label, held)
                continue
            own, part = self._find(key), group and self._find((key, group))
            if self._model.horizon and label == label:  # it comes with its own label
                self._note(own, part, time, label, held)
            found += own.last, own.ones / own.count
            of_key = own.predict(due, self._periods)
            found += of_key
            if part:
                found += part.predict(due, self._periods) if part.kept == part.kept else of_key
            if label != label and id_:
                self._unlabelled[id_] = own, part, time
                if len(self._unlabelled) > self._model.max_pending:
                    self._unlabelled.popitem(last=False)
            elif label == label and not self._model.horizon:
                self._note(own, part, time, label, held)
        return np.reshape(found, (-1, len(self.names)))

    def _on_the_wall(self, times: Floats | None) -> list[float] | None:
        if times is None or not self._periods:
            return None
        shown: list[float] = wall_clock(times, self._model.timezone).tolist()
        return shown

    def _find(self, name: Hashable) -> "_Series":
        if (series := self._series.get(name)) is None:
            series = self._series[name] = _Series()
            if len(self._series) > _MOST_SERIES:
                self._series.popitem(last=False)
        return series

    def _note(
        self, own: "_Series", part: "_Series | None", time: float, label: float, held: bool
    ) -> None:
        own.last, own.ones, own.count = label, own.ones + (label == 1), own.count + 1
        if held and own.kept == own.kept:  # a code would make a rival easy to beat
            return
        for series in (own, part) if part else (own,):
            series.kept, times = label, series.times
            at = bisect_left(times, time + self._gap)
            if time == time and not (at and time - times[at - 1] < self._gap):
                times.insert(at, time)
                series.labels.insert(at, label)
                if not len(times) % 16:
                    most = min(_LABELS_OF_A_SERIES, _LABELS_IN_ALL // len(self._series))
                    del times[:-most], series.labels[:-most]


class _Series:
    __slots__ = ("count", "kept", "labels", "last", "ones", "times")

    def __init__(self) -> None:
        self.last = self.kept = math.nan
        self.ones, self.count = 0.5, 1  # Jeffreys' prior, so that the base rate is never certain
        self.times, self.labels = array("d"), array("d")

    def predict(self, time: float, periods: list[float]) -> list[float]:
        found, times = [self.kept], self.times
        for period in periods:
            if not (times and time - times[0] >= period * (1 - _SLACK)):
                found.append(self.kept)
                continue
            ahead = (time - times[-1]) / period
            slack = _SLACK * (ahead if period > _LONG else 1)  # each year adds to the shortfall
            then = time - period * max(1, math.ceil(ahead - slack))
            at = bisect_left(times, then, hi=len(times) - 1)
            found.append(self.labels[at - (at > 0 and then - times[at - 1] < times[at] - then)])
        return found
