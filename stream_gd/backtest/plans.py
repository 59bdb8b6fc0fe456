"""`--planned`: a file has each plan on its own row, which is too late, so it is announced ahead."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import repeat

import numpy as np

from stream_gd.backtest.sorting import FileEvents
from stream_gd.config.model import ModelSettings
from stream_gd.formats.interleaving import interleaved
from stream_gd.formats.rules.events import event_times
from stream_gd.learning.events import Events, Floats, Integers
from stream_gd.learning.inputs.screening import screen
from stream_gd.learning.inputs.zones import shifted

_NEAR = 0.49  # of a step, or of the time since the series' last row: a plan may be that late


class Announcer:
    def __init__(self, model: ModelSettings) -> None:
        self._model, self._step = model, model.leads[0].total_seconds()
        self._waiting: list[Events] = []
        self._due = np.empty(0)
        """For each of those, how far a path must reach to need it. Infinite once announced."""
        self._previous: dict[object, float] = {}

    def read_ahead(self, batches: Iterable[FileEvents]) -> Iterator[FileEvents]:
        """Holds each batch back until the rows of the horizon after it have been read."""
        held: deque[tuple[FileEvents, float]] = deque()
        for batch in batches:
            self._note(batch.events)
            held.append((batch, self._reach(batch.events)[-1] + self._step))
            latest = np.fmax.reduce(event_times(self._model, batch.events), initial=-np.inf)
            while held and held[0][1] < latest:
                yield held.popleft()[0]
        yield from (batch for batch, _ in held)

    def apply(self, events: Events) -> tuple[Events, Integers]:
        """With the announcements that these events need, and the place of each event there."""
        reach, count = self._reach(events), len(events)
        ready = np.flatnonzero(self._due <= reach[-1])
        places = np.append(reach.searchsorted(self._due[ready]), np.arange(count))
        self._due[ready], order = np.inf, np.argsort(places, kind="stable")
        plans = interleaved(self._waiting, ready)
        plans = replace(plans, ids=[None] * len(ready)) if events.ids else plans
        return interleaved([plans, events], order), np.flatnonzero(order >= len(ready))

    def _reach(self, events: Events) -> Floats:
        """By row, the latest time that has been forecast in the batch."""
        model = self._model
        ends = shifted(event_times(model, events), model.leads[-1:], model.timezone)[:, 0]
        return np.fmax.accumulate(np.append(-np.inf, ends))[1:]

    def _note(self, events: Events) -> None:
        assert events.plans is not None
        assert events.times is not None
        screened, has_plans = screen(self._model, events), ~np.isnan(events.plans).all(axis=1)
        rows, gaps = np.flatnonzero((screened.is_event | screened.is_plan) & has_plans), []
        plans = interleaved([replace(events, labels=events.labels * np.nan, ids=None)], rows)
        times = events.times[rows]
        for time, *own in zip(times.data, plans.keys or repeat(""), *plans.groups, strict=False):
            gaps.append(abs(time - self._previous.get(series := tuple(own), np.inf)))
            self._previous[series] = time
        due = np.append(self._due, times - _NEAR * np.minimum(gaps, self._step))
        left = np.flatnonzero(due < np.inf)
        self._waiting, self._due = [interleaved([*self._waiting, plans], left)], due[left]
