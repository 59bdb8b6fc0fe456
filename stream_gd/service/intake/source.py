"""One input partition, and the records that were fetched from it but are not yet processed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_gd.broker.interface import Partition, Records
from stream_gd.formats.codec import Codec
from stream_gd.learning.events import Floats


class Part:
    """A copy of some consecutive records."""

    def __init__(self, records: Records, rows: slice) -> None:
        self.partition, self.offsets = records.partition, records.offsets[rows]
        self.values, self.keys = _listed(records.values[rows]), _listed(records.keys[rows])
        self.timestamps = _listed(records.timestamps[rows])
        self.headers = _listed(records.headers[rows])

    def __len__(self) -> int:
        return len(self.offsets)

    @property
    def next_offset(self) -> int:
        return self.offsets[-1] + 1

    def extend(self, more: Records) -> None:
        self.offsets = _listed(self.offsets)
        self.offsets += more.offsets
        self.values += more.values
        self.keys += more.keys
        self.timestamps += more.timestamps
        self.headers += more.headers


@dataclass(slots=True, eq=False)
class Source:
    partition: Partition
    shard: int
    labels: bool
    processed: int = 0
    weight: float = 0.0
    """The share of the budget for held records that it uses."""
    paused: tuple[int, int | None] | None = None
    """The reader's position and lag, while it is told not to read this partition."""
    end: int = 0
    """An offset that the log is known to have reached."""
    live: bool = False
    """Whether it has been read to its end since the latest backlog."""
    waited: float = 0.0
    """Seconds for which it has held up the others, since it last gave records."""
    _held: Records | None = None
    _taken: int = 0
    _times: Floats = field(default_factory=lambda: np.empty(0))
    _stamps: Floats = field(default_factory=lambda: np.empty(0))

    def __len__(self) -> int:
        return len(self._held) - self._taken if self._held else 0

    def hold(self, records: Records) -> None:
        if self._held:
            if self._taken or not isinstance(self._held, Part):
                self._held, self._taken = Part(self._held, slice(self._taken, None)), 0
            self._held.extend(records)
        else:
            self._held = records
        self.waited = 0.0

    def first(self, count: int) -> Records:
        assert self._held
        whole = count >= len(self) == len(self._held)
        return self._held if whole else Part(self._held, slice(self._taken, self._taken + count))

    def drop(self, count: int) -> None:
        self.weight *= 1 - count / len(self)
        self.processed += count
        self._taken += count
        self._times, self._stamps = self._times[count:], self._stamps[count:]
        if not len(self):
            self._held, self._taken = None, 0

    def offsets(self, count: int) -> Sequence[int]:
        assert self._held
        return self._held.offsets[self._taken : self._taken + count]

    def stamps(self, count: int) -> Floats:
        """Kafka's timestamps of the first records, in seconds."""
        assert self._held
        if (known := len(self._stamps)) < min(count, len(self)):
            new = np.fromiter(self._held.timestamps[self._taken + known :], np.int64)
            self._stamps = np.append(self._stamps, new / 1000)
        return self._stamps[:count]

    def times(self, count: int, codec: Codec) -> Floats:
        """Their `--time`: in a message of many, that of the first event or the last label."""
        assert self._held
        if (known := len(self._times)) < min(count, len(self)):
            records = Part(self._held, slice(self._taken + known, self._taken + count))
            times, step = np.full(len(records), np.nan), 1 if self.labels else -1
            for batch in codec.decode(records, labels=self.labels):
                known_rows = np.flatnonzero(~np.isnan(own := batch.times))[::step]
                times[batch.messages[known_rows]] = own[known_rows]
            self._times = np.append(self._times, times)
        return self._times[:count]


def _listed(items: Sequence[Any]) -> list[Any]:
    return items if isinstance(items, list) else list(items)
