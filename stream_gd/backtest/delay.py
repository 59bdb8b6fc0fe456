"""`--label-delay` and `--label-time`: a labelled row becomes an event and, later, a bare label."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_gd.config.model import ModelSettings
from stream_gd.errors import SettingError
from stream_gd.formats.rules.events import event_times
from stream_gd.learning.events import Events, Floats
from stream_gd.learning.inputs.screening import screen


class _Held(NamedTuple):
    """Labels that have yet to come, soonest first."""

    due: Floats
    labels: Floats
    ids: NDArray[np.object_]
    keys: NDArray[np.object_]

    @classmethod
    def of(cls, rows: list[tuple[float, float, str, str | None]]) -> "_Held":
        due, labels, ids, keys = np.array(rows, object).reshape(-1, 4).T
        return cls(due.astype(float), labels.astype(float), ids, keys)

    def take(self, places: NDArray[np.intp]) -> "_Held":
        return _Held._make(column[places] for column in self)


class Delayed(NamedTuple):
    events: Events
    positions: NDArray[np.intp]
    """Where in `events` each of the given rows is."""


class _Saved(msgspec.Struct):
    by_rows: bool
    rows: int
    latest: float
    held: list[tuple[float, float, str, str | None]]


class LabelDelay:
    """A label comes after `delay` further rows, or before the first row that is that much later.

    With no `delay`, `apply` is told the time at which each label comes.
    """

    def __init__(self, model: ModelSettings, delay: int | timedelta | None) -> None:
        self._model, self._delay = model, delay
        self._rows = 0
        self._latest = -np.inf
        self._held = _Held.of([])

    def apply(self, events: Events, label_times: Floats | None = None) -> Delayed:
        clock, due = self._schedule(events, label_times)
        holding = screen(self._model, events).is_event & ~np.isnan(events.labels)
        rows = np.flatnonzero(holding)
        ids, keys = (_objects(each, len(events)) for each in (events.ids, events.keys))
        unnamed = rows[np.equal(ids[rows], None)] if events.ids else rows  # type: ignore[call-overload]
        # No id from a file starts with a space.
        ids[unnamed] = _objects(
            [f" {row}" for row in (unnamed + self._rows).tolist()], len(unnamed)
        )
        self._rows += len(events)

        new = _Held(due, events.labels, ids, keys).take(rows)
        held = _Held._make(map(np.concatenate, zip(self._held, new, strict=True)))
        # A label never comes before its own event.
        earliest = np.concatenate([np.zeros(len(self._held.due), np.intp), rows + 1])
        before = np.maximum(np.searchsorted(clock, held.due, "left"), earliest)
        order = np.lexsort((held.due, before))
        ready = held.due[order] <= clock[-1]
        self._held = held.take(order[~ready])
        bare = replace(events, labels=np.where(holding, np.nan, events.labels))
        return _insert(bare, ids, held.take(order[ready]), before[order[ready]])

    def finish(self, like: Events) -> Delayed:
        """The labels that are still held when the file ends."""
        held, self._held = self._held, _Held.of([])
        return _insert(like[:0], self._held.ids, held, np.zeros(len(held.due), np.intp))

    def save(self) -> bytes:
        held: Any = list(zip(*(column.tolist() for column in self._held), strict=True))
        saved = _Saved(isinstance(self._delay, int), self._rows, float(self._latest), held)
        return msgspec.msgpack.encode(saved)

    def load(self, data: bytes) -> None:
        saved = msgspec.msgpack.decode(data, type=_Saved)
        if saved.held and saved.by_rows != isinstance(self._delay, int):
            unit = "a count of rows" if saved.by_rows else "time"
            raise SettingError(f"the --load file holds labels that were delayed by {unit}")
        self._rows, self._latest, self._held = saved.rows, saved.latest, _Held.of(saved.held)

    def _schedule(self, events: Events, label_times: Floats | None) -> tuple[Floats, Floats]:
        """The clock at each row, and the reading at which its label is due."""
        if isinstance(self._delay, int):
            numbers = np.arange(self._rows, self._rows + len(events), dtype=np.float64)
            return numbers, numbers + self._delay + 1
        # The latest time so far, so that labels keep their order when events do not.
        clock = np.fmax.accumulate(np.append(self._latest, event_times(self._model, events)))[1:]
        self._latest = clock[-1]
        if self._delay:
            return clock, clock + self._delay.total_seconds()
        assert label_times is not None
        return clock, np.nan_to_num(label_times, nan=np.inf)


def _objects(texts: Sequence[str | None] | None, count: int) -> NDArray[np.object_]:
    return np.empty(count, object) if texts is None else np.fromiter(texts, object, count)


def _insert(events: Events, ids: NDArray[Any], late: _Held, before: NDArray[np.intp]) -> Delayed:
    """Put the late labels among the rows, each ahead of the row that `before` gives."""
    count = len(events)
    positions = np.arange(count) + np.bincount(before, minlength=count)[:count].cumsum()
    arrivals = before + np.arange(len(before))

    def mixed(column: NDArray[Any], theirs: object = np.nan) -> Any:
        both = np.empty((count + len(before), *column.shape[1:]), column.dtype)
        both[positions], both[arrivals] = column, theirs
        return both

    def texts(column: Sequence[str | None], theirs: object = None) -> Any:
        return mixed(_objects(column, count), theirs).tolist()

    merged = Events(
        values=mixed(events.values),
        labels=mixed(events.labels, late.labels),
        levels=tuple(map(texts, events.levels)),
        keys=None if events.keys is None else texts(events.keys, late.keys),
        ids=mixed(ids, late.ids).tolist(),
        times=None if events.times is None else mixed(events.times),
        sample_weights=None if events.sample_weights is None else mixed(events.sample_weights),
        groups=tuple(map(texts, events.groups)),
        plans=None if events.plans is None else mixed(events.plans),
        deleted=None if events.deleted is None else mixed(events.deleted, False),
        rejections={int(positions[row]): why for row, why in events.rejections.items()},
    )
    return Delayed(merged, positions)
