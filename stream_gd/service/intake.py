"""Reads the shards' input partitions, and hands them out a run of records at a time."""

import logging
import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stream_gd.broker.interface import Headers, OffsetOutOfRange, Partition, Records
from stream_gd.config.model import ModelSettings
from stream_gd.errors import StreamGdError
from stream_gd.formats.codec import Codec
from stream_gd.learning.events import Floats
from stream_gd.service.job import Job

log = logging.getLogger(__name__)

LONGEST_RUN = 16_000
"""Messages. Each run has a fixed cost of about a millisecond."""

_RUN_SECONDS = 0.05
_USUAL_BYTES = 256  # that a message adds to a commit
_HELD_RECORDS = 100_000
_HELD_BYTES = 32 * 2**20
_SLACK = 20
"""A partition may run ahead of the others by one part in this many."""
_PATIENCE = 2.0
"""How long a partition that has lag but gives no records may hold up the others."""


class Part:
    """Some consecutive records of a batch."""

    def __init__(self, records: Records, rows: slice) -> None:
        self.partition = records.partition
        self.values, self.keys = records.values[rows], records.keys[rows]
        self.offsets, self.timestamps = records.offsets[rows], records.timestamps[rows]
        self.next_offset = self.offsets[-1] + 1
        self._records, self._rows = records, rows

    def __len__(self) -> int:
        return len(self.offsets)

    @cached_property
    def headers(self) -> Sequence[Headers | None]:
        return self._records.headers[self._rows]


@dataclass(slots=True, eq=False)
class _Source:
    """One partition, and the records that were fetched from it but are not yet processed."""

    shard: int
    learner: int
    """Partitions that feed one learner are kept level. Pooled shards all share theirs."""
    labels: bool
    heard: float
    """When it last gave records, or was known to have none."""
    held: deque[Records] = field(default_factory=deque)
    taken: int = 0
    """Of the first batch held."""
    processed: int = 0
    times: Floats | None = None
    """Of that batch's records, once needed."""
    weights: deque[float] = field(default_factory=deque)
    """The share of the budget for held records that each batch has used."""
    paused: tuple[int, int | None] | None = None
    """The reader's position and lag, while it is told not to read this partition."""


class Intake:
    """When time matters to the model, a learner's partitions are kept level in time.

    Otherwise a backlog would be read one partition after another, and the rows and labels of all
    but the first would seem to be days late.
    """

    def __init__(self, job: Job, codec: Codec) -> None:
        self.skipped = 0
        """Offsets that retention deleted before they were read."""
        self._job, self._codec = job, codec
        self._reader = job.broker.reader(job.service.name)
        self._sources: dict[Partition, _Source] = {}
        self._slack = _slack(job.model)
        self._by_field = bool(job.model.time) and not job.service.label_topic
        """Whether to go by `--time`, or by Kafka's timestamps until a label is seen to carry it."""
        self._limit = 64
        self._more = False

    def __len__(self) -> int:
        return len(self._sources)

    @property
    def behind(self) -> bool:
        """Whether more records can be had without waiting."""
        return self._more or bool(self._ready())

    @property
    def lag(self) -> int | None:
        lags = [self._unfetched(partition) for partition in self._sources]
        held = (sum(map(len, source.held)) - source.taken for source in self._sources.values())
        return None if None in lags or not lags else sum(filter(None, lags)) + sum(held)

    def add(self, shard: int, offsets: Mapping[Partition, int]) -> None:
        self._reader.assign(offsets)
        learner, now = 0 if self._job.service.scale == "pooled" else shard, self._job.clock()
        labels = self._job.service.label_topic
        self._sources |= {
            each: _Source(shard, learner, each.topic == labels, now) for each in offsets
        }

    def remove(self, shard: int) -> None:
        gone = [partition for partition, source in self._sources.items() if source.shard == shard]
        self._reader.unassign(gone)
        for partition in gone:
            del self._sources[partition]

    def next(self, timeout: float) -> tuple[int, Records] | None:
        """A shard and its next records. They come again unless `done` is called."""
        if not (ready := self._ready()):
            self._fetch(timeout)
            if not (ready := self._ready()):
                return None
        source, count = self._earliest(ready) if len(ready) > 1 else (ready[0], self._limit)
        records, start = source.held[0], source.taken
        stop = min(len(records), start + count)
        whole = stop - start == len(records)
        return source.shard, records if whole else Part(records, slice(start, stop))

    def done(self, records: Records, seconds: float, room: int) -> None:
        """Runs shrink when they are slow, as with wide models or messages of many events.

        They also keep within `room`, the bytes that a commit can take.
        """
        if seconds > _RUN_SECONDS:
            self._limit = max(1, len(records) // 2)
        elif seconds < _RUN_SECONDS / 2 and len(records) >= self._limit:
            self._limit *= 2
        self._limit = min(self._limit, LONGEST_RUN, room // _USUAL_BYTES)
        source = self._sources[records.partition]
        source.taken += len(records)
        source.processed += len(records)
        if source.taken == len(source.held[0]):
            del source.held[0], source.weights[0]
            source.taken, source.times = 0, None
        if not source.held:
            source.heard = self._job.clock()
            if source.paused:
                self._reader.assign({records.partition: source.paused[0]})
                source.paused = None

    def close(self) -> None:
        self._reader.close()

    def _ready(self) -> list[_Source]:
        """The partitions of one learner from which the next records may come."""
        ready = [source for source in self._sources.values() if source.held]
        if not ready or self._slack is None:
            return ready[:1]
        awaited = {source.learner for each, source in self._sources.items() if self._awaited(each)}
        learner = next((source.learner for source in ready if source.learner not in awaited), None)
        return [source for source in ready if source.learner == learner]

    def _earliest(self, ready: list[_Source]) -> tuple[_Source, int]:
        """The one that is furthest behind in time, and how many of its records to take."""
        labels = [source for source in ready if source.labels]
        heads = {  # labels first, since they decide which times are used
            source: self._times(source)[source.taken] for source in [*labels, *ready]
        }
        first, second, *_ = sorted(ready, key=lambda source: (heads[source], source.labels))
        times = self._times(first)[first.taken : first.taken + self._limit]
        count = _leading(times <= heads[second] + (self._slack or 0))
        other_kind = [heads[source] for source in ready if source.labels != first.labels]
        if other_kind and first.labels:  # a label never passes an event, which may be its own
            count = min(count, _leading(times < min(other_kind)))
        elif other_kind:  # events may pass labels, but not so far that a new model stays untaught
            count = min(count, _leading(times <= min(other_kind)) + first.processed // _SLACK)
        return first, count

    def _awaited(self, partition: Partition) -> bool:
        source, now = self._sources[partition], self._job.clock()
        if source.held:
            return False
        if self._unfetched(partition) == 0:
            source.heard = now
            return False
        return now - source.heard < _PATIENCE

    def _times(self, source: _Source) -> Floats:
        if source.times is None:
            records, times = source.held[0], None
            if self._by_field or (source.labels and self._job.model.time):
                times = self._field_times(records, source.labels)
                if not self._by_field and not np.isnan(times).all():
                    self._by_field = True
                    for other in self._sources.values():
                        other.times = None
            if times is None or not self._by_field:
                times = np.array(records.timestamps, np.float64) / 1000.0
            times = np.nan_to_num(times, nan=-math.inf)
            # One timestamp far in the future must not park its partition.
            source.times = np.minimum(times, np.append(times[1:], math.inf))
        return source.times

    def _field_times(self, records: Records, labels: bool) -> Floats:
        """For a message of many events, the first's; for one of many labels, the last's."""
        columns = (batch.events.times for batch in self._codec.decode(records, labels=labels))
        times: Floats = np.concatenate([[], *(each for each in columns if each is not None)])
        if not len(times):
            return np.full(len(records), np.nan)
        bounds = np.arange(len(records) + 1) * len(times) // len(records)  # as if of one size
        return times.take(bounds[1:] - 1 if labels else bounds[:-1], mode="clip")

    def _unfetched(self, partition: Partition) -> int | None:
        paused = self._sources[partition].paused
        return paused[1] if paused else self._reader.lag(partition)

    def _fetch(self, timeout: float) -> None:
        try:
            batches = self._reader.poll(timeout, self._limit)
        except OffsetOutOfRange as error:
            self._pass_gap(error.partition, error.offset)
            return
        self._more = sum(map(len, batches)) >= self._limit
        for records in batches:
            source = self._sources[records.partition]
            source.held.append(records)
            source.weights.append(self._weight(records))
            if sum(source.weights) > 1 / len(self._sources) and len(source.held) > 1:
                source.paused = records.next_offset, self._reader.lag(records.partition)
                self._reader.unassign([records.partition])

    def _weight(self, records: Records) -> float:
        if self._slack is None or len(self._sources) == 1:  # then no partition waits for another
            return 0.0
        size = sum(map(len, filter(None, records.values)))
        return max(len(records) / _HELD_RECORDS, size / _HELD_BYTES)

    def _pass_gap(self, partition: Partition, offset: int) -> None:
        broker = self._job.broker
        if offset > (end := broker.end_offsets([partition])[partition]):
            raise StreamGdError(
                f"{partition} ends at offset {end:,}, but was read up to {offset:,}: the topic was "
                "recreated or has lost records. Choose where to read with `stream-gd reset "
                "--answer-again`"
            )
        start = max(offset, broker.start_offsets([partition])[partition])
        self._reader.assign({partition: start})
        if start > offset:
            self.skipped += start - offset
            log.error(
                "Offsets %d to %d of %s were deleted before they were read, and are skipped",
                *(offset, start - 1, partition),
            )


def _leading(marks: NDArray[np.bool_]) -> int:
    """How many are true before the first that is not."""
    return len(marks) if marks.all() else int(marks.argmin())


def _slack(model: ModelSettings) -> float | None:
    """Seconds that a partition may run ahead: little beside any span that the model measures."""
    spans = (
        model.window,
        model.half_life,
        model.horizon,
        *model.lags,
        model.id and model.label_timeout,
    )
    seconds = [span.total_seconds() for span in spans if isinstance(span, timedelta)]
    return min(seconds) / _SLACK if seconds else None
