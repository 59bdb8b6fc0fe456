"""One learner, kept in a state partition as a snapshot and the events that have come since.

The learner is deterministic, so replaying those events gives back its state bit for bit, and a
commit costs what it added whatever the model's features. See docs/state.md.
"""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import msgspec

from stream_gd.config.model import ModelSettings
from stream_gd.learning.events import Events
from stream_gd.learning.learner import Learner
from stream_gd.learning.results import Results
from stream_gd.learning.state.saving import stored_settings
from stream_gd.learning.state.whole import UNLIMITED
from stream_gd.service.state.head import HEAD, Entries, Extent, Head, Holdings, reading_partition
from stream_gd.service.state.tail import Tail
from stream_gd.service.tasks import Task

CHUNK_BYTES = 512 * 1024
"""Half of Kafka's default limit on a message."""

CHUNKS_PER_COMMIT = 4
"""Of a large snapshot; more when the journal grows fast, so that the snapshot overtakes it."""

REPLAY_SECONDS = 1.0
"""How long a journal may take to replay, unless saving the state would take longer still."""

_SAVED_BYTES_PER_SECOND = 50e6
_BETWEEN_COMMITS = 2  # offsets: the head, and the transaction's marker
_ENTRY = struct.Struct("<cQ")
_EVENTS, _SETTINGS = b"E", b"S"


@dataclass(slots=True)
class _Draft:
    """A snapshot that is partly written."""

    rest: memoryview
    first_chunk: int
    first_entry: int
    """The journal record that follows it."""
    journal_bytes: int
    replay_seconds: float
    """These two as they stood, since they fall by that much once the draft is complete."""
    reach: int = -_BETWEEN_COMMITS


class Journal:
    def __init__(self, learner: Learner, extent: Extent, clock: Callable[[], float]) -> None:
        self.learner, self._extent, self._clock = learner, extent, clock
        self._loaded = False
        self._draft: _Draft | None = None
        self._unwritten: list[Events | ModelSettings] = []
        self._journal_bytes = 0
        self._replay_seconds = 0.0

    @classmethod
    def restored(cls, tail: Tail, head: Head, clock: Callable[[], float]) -> Task[Self]:
        """Events are replayed under the settings that they first met, but with no memory limit."""
        extent = head.extent or Extent()
        keys = _keys("snapshot", *extent.snapshot) + _keys("journal", *extent.journal)
        values = yield from tail.take(keys, extent.reach)
        extent.reach = tail.offsets[HEAD] - min(map(tail.offsets.__getitem__, keys))
        chunks = len(range(*extent.snapshot))
        snapshot, packed = b"".join(values[:chunks]), b"".join(values[chunks:])
        del values
        tail.entries.clear()
        with reading_partition(tail.partition):
            entries = _unpack(packed)
            if snapshot:
                journal = cls(Learner.load(snapshot, UNLIMITED), extent, clock)
            elif isinstance(first := next(entries), ModelSettings):
                journal = cls(Learner(first), extent, clock)
            else:
                raise ValueError("the journal starts with no settings")
            del snapshot
            for entry in entries:
                if isinstance(entry, Events):
                    journal._timed(entry)
                else:
                    journal.learner = journal.learner.reconfigured(entry)
                yield None
        journal._journal_bytes = len(packed)
        journal._loaded = bool(head.holdings and head.holdings.loaded)
        return journal

    @property
    def stored(self) -> bool:
        """Whether the entries that were taken so far are enough to restore from."""
        return bool(self._extent)

    @property
    def saving_seconds(self) -> float:
        """For a snapshot, on a slow machine."""
        return self.learner.saved_size() / _SAVED_BYTES_PER_SECOND

    def configure(self, settings: ModelSettings) -> None:
        self.learner = self.learner.reconfigured(settings)
        self._unwritten.append(settings)

    def load(self, learner: Learner) -> None:
        """No journal leads to this learner, so it must get no event until it is `stored`."""
        self.learner, self._loaded, self._unwritten = learner, True, []
        self._draft = _Draft(memoryview(learner.save()), self._extent.chunks_written, 0, 0, 0.0)

    def process(self, events: Events) -> Results:
        self._unwritten.append(events)
        return self._timed(events)

    def take_entries(self, head: Head) -> Entries:
        """The records that bring the partition up to now, ending with `head`."""
        extent, entries = self._extent, Entries()
        unwritten, self._unwritten = self._unwritten, []
        added = sum(e.values.nbytes + e.labels.nbytes for e in unwritten if isinstance(e, Events))
        allowance = CHUNKS_PER_COMMIT * max(CHUNK_BYTES, added)
        saved = self.learner.save() if self._snapshot_is_due(added) else None
        if saved is None or len(saved) > allowance:
            packed = b"".join(map(_pack, unwritten))
            entries |= _chunks("journal", extent.journal[1], memoryview(packed))
            extent.journal = (extent.journal[0], extent.journal[1] + len(entries))
            self._journal_bytes += len(packed)
        if saved is not None:
            so_far = (extent.journal[1], self._journal_bytes, self._replay_seconds)
            self._draft = _Draft(memoryview(saved), extent.chunks_written, *so_far)
        if self._draft:
            entries |= self._write_draft(self._draft, allowance)
        extent.reach += len(entries) + _BETWEEN_COMMITS
        if self._draft:
            self._draft.reach += len(entries) + _BETWEEN_COMMITS
            if not self._draft.rest:
                entries |= self._switch_to(self._draft)
        sizes = self.learner.sizes()
        head.extent, head.holdings = extent, Holdings(sizes.models, sizes.pending, self._loaded)
        return entries | {HEAD: head.to_bytes()}

    def _timed(self, events: Events) -> Results:
        started = self._clock()
        results = self.learner.process(events)
        self._replay_seconds += self._clock() - started
        return results

    def _snapshot_is_due(self, added: int) -> bool:
        """Once the journal is larger than the state, or slower to replay than that is to save."""
        slow = self._replay_seconds > max(REPLAY_SECONDS, self.saving_seconds)
        large = self._journal_bytes + added > self.learner.saved_size()
        return self._draft is None and (slow or large)

    def _write_draft(self, draft: _Draft, allowance: int) -> Entries:
        chunks = _chunks("snapshot", self._extent.chunks_written, draft.rest[:allowance])
        self._extent.chunks_written += len(chunks)
        draft.rest = draft.rest[allowance:]
        return chunks

    def _switch_to(self, draft: _Draft) -> Entries:
        """Tombstones for what the draft replaces, and for any draft that a crash cut short."""
        extent = self._extent
        unused = _keys("snapshot", extent.snapshot[0], draft.first_chunk)
        unused += _keys("journal", extent.journal[0], draft.first_entry)
        extent.snapshot = (draft.first_chunk, extent.chunks_written)
        extent.journal = (draft.first_entry, extent.journal[1])
        extent.reach = draft.reach + len(unused)
        self._journal_bytes -= draft.journal_bytes
        self._replay_seconds -= draft.replay_seconds
        self._draft = None
        return dict.fromkeys(unused)


def _keys(kind: str, first: int, stop: int) -> list[bytes]:
    return [f"{kind}/{number}".encode() for number in range(first, stop)]


def _chunks(kind: str, first: int, data: memoryview) -> Entries:
    pieces = [bytes(data[at : at + CHUNK_BYTES]) for at in range(0, len(data), CHUNK_BYTES)]
    return dict(zip(_keys(kind, first, first + len(pieces)), pieces, strict=True))


def _pack(entry: Events | ModelSettings) -> bytes:
    if isinstance(entry, Events):
        kind, body = _EVENTS, entry.to_bytes()
    else:
        kind, body = _SETTINGS, msgspec.json.encode(entry.model_dump(mode="json"))
    return _ENTRY.pack(kind, len(body)) + body


def _unpack(journal: bytes) -> Iterator[Events | ModelSettings]:
    at = 0
    while at < len(journal):
        kind, size = _ENTRY.unpack_from(journal, at)
        body = journal[at + _ENTRY.size : (at := at + _ENTRY.size + size)]
        if kind == _EVENTS:
            yield Events.from_bytes(body)
        else:
            yield stored_settings(msgspec.json.decode(body) | {"max_memory": UNLIMITED})
