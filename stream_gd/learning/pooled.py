"""One model over many partitions: each keeps sums per slice of time, and these merge."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import timedelta
from itertools import pairwise

import numpy as np

from stream_gd.config.model import ModelSettings
from stream_gd.errors import SettingError
from stream_gd.learning.events import Events, Floats, Integers
from stream_gd.learning.inputs.clock import LEAST_PATIENCE, PATIENCE, Clock, observe_all
from stream_gd.learning.kernels.compiled import new_record
from stream_gd.learning.learner import Learner
from stream_gd.learning.merged_sums import MergedSums
from stream_gd.learning.results import Outcome, Results, Trace
from stream_gd.learning.state.published import View

_PER_PARTITION = ("key", "id", "categorical", "lags", "horizon", "interval", "quantiles")


def check_poolable(settings: ModelSettings) -> None:
    if not isinstance(settings.window, timedelta):
        raise SettingError("--scale pooled needs a --window in time, such as 1h")
    if used := [name for name in _PER_PARTITION if getattr(settings, name)]:
        raise SettingError(
            f"--scale pooled cannot take --{used[0]}, whose state would differ by partition"
        )


class PooledLearner:
    """The window is the newest `slices` slices. Slice n starts n slice lengths after the epoch."""

    def __init__(self, settings: ModelSettings, slices: int = 60) -> None:
        check_poolable(settings)
        self.settings = settings
        assert isinstance(settings.window, timedelta)
        uncorrected = settings.model_copy(update={"correction": False})
        self._learner = Learner(uncorrected, trace=True, pooled=True)
        self._slices, self._slice_seconds = slices, settings.window.total_seconds() / slices
        self._clocks: dict[int, Clock] = {}
        """For each partition that is read here. Like the others in this file, it counts slices."""
        self._sums: defaultdict[int, dict[int, MergedSums]] = defaultdict(dict)
        self._changed: defaultdict[int, set[int]] = defaultdict(set)
        self._new_rows, self._merged = 0, True

    def process(self, partition: int, events: Events) -> Results:
        """Predict the whole batch with the weights so far, then add its rows to the partition's."""
        if not self._merged:
            self._descend()
        results = self._learner.process(events)
        trace, results = results.trace, replace(results, trace=None)
        rows = np.flatnonzero(results.outcomes == Outcome.LEARNED)
        if not len(rows):
            return results
        assert events.times is not None
        assert trace
        numbers = np.floor(events.times[rows] / self._slice_seconds)
        if partition not in self._clocks:
            self._clocks[partition] = self._clock_of([self._sums[partition]])
        self._observe(self._clocks[partition], numbers)
        discarded = self._drop_wrong_slices(partition)
        late = numbers <= self._newest() - self._slices
        if late.any():
            results.outcomes[rows[late]] = Outcome.LATE
            results.tally.outcomes -= Counter(learned=int(late.sum()))
            results.tally.outcomes += Counter(late=int(late.sum()))
        self._add(partition, events.labels, trace, rows[~late], numbers[~late])
        discarded += self._drop_wrong_slices(partition)
        results.tally.incidents += Counter(held_discarded=discarded)
        start = self._newest() - self._slices
        self._drop(partition, [number for number in self._sums[partition] if number <= start])
        return results

    def take_changes(self, partition: int) -> dict[int, bytes | None]:
        """The partition's changed slices as absolute sums, or None for one that has expired."""
        sums, changed = self._sums[partition], sorted(self._changed.pop(partition, ()))
        return {number: sums[number].to_bytes() if number in sums else None for number in changed}

    def absorb(self, partition: int, number: int, data: bytes | None) -> None:
        """Take a slice that was committed, by another worker or before a restart."""
        columns = 1 + len(self.settings.features)
        self._put(partition, number, MergedSums.from_bytes(data, columns) if data else None)
        self._clocks.pop(partition, None)

    def publish(self) -> View:
        if self.settings.learning_rate != "auto" or not self._merged:
            self._descend()
        return self._learner.publish()

    def _put(self, partition: int, number: int, sums: MergedSums | None) -> None:
        before = self._sums[partition].pop(number, None)
        if sums:
            self._sums[partition][number] = sums
            self._new_rows += max(sums.rows - (before.rows if before else 0), 0)
        self._merged = False

    def _add(
        self, partition: int, labels: Floats, trace: Trace, rows: Integers, numbers: Floats
    ) -> None:
        order = np.argsort(numbers, kind="stable")
        rows, (distinct, starts) = rows[order], np.unique(numbers[order], return_index=True)
        columns = np.column_stack([labels[rows], trace.inputs[rows]])
        masses = trace.sample_weights[rows]
        for number, (start, stop) in zip(
            map(int, distinct), pairwise([*starts, len(rows)]), strict=True
        ):
            sums = MergedSums.of(columns[start:stop], masses[start:stop])
            before = self._sums[partition].get(number)
            self._put(partition, number, MergedSums.merged([before, sums]) if before else sums)
            self._changed[partition].add(number)

    def _drop_wrong_slices(self, partition: int) -> int:
        """Those far ahead of a clock that is no longer in doubt. Returns their rows."""
        clock = self._clocks[partition]
        furthest = math.inf if clock.run else clock.now + self._slices
        return self._drop(partition, [each for each in self._sums[partition] if each > furthest])

    def _drop(self, partition: int, numbers: list[int]) -> int:
        rows = sum(self._sums[partition][number].rows for number in numbers)
        for number in numbers:
            self._put(partition, number, None)
        self._changed[partition].update(numbers)
        return rows

    def _newest(self) -> float:
        rows = sum(sums.rows for own in self._sums.values() for sums in own.values())
        return self._clock_of(self._sums.values()).now if rows >= LEAST_PATIENCE else -math.inf

    def _clock_of(self, partitions: Iterable[dict[int, MergedSums]]) -> Clock:
        """What a clock would show that had met these rows in order of time."""
        rows = [
            (number, min(sums.rows, PATIENCE)) for own in partitions for number, sums in own.items()
        ]
        numbers, counts = np.array(sorted(rows), np.int64).reshape(-1, 2).T
        clock: Clock = new_record(Clock)
        self._observe(clock, np.repeat(numbers.astype(np.float64), counts))
        return clock

    def _observe(self, clock: Clock, numbers: Floats) -> None:
        observe_all(clock, numbers, float(self._slices), PATIENCE, np.empty(len(numbers)))

    def _descend(self) -> None:
        newest = self._newest()
        parts = [
            sums
            for _, slices in sorted(self._sums.items())
            for number, sums in sorted(slices.items())
            if newest - self._slices < number <= newest
        ]
        if parts:
            self._learner.adopt(MergedSums.merged(parts), self._new_rows)
            self._new_rows = 0
        self._merged = True
