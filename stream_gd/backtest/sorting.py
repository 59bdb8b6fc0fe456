"""A file's events in time order: checked as they pass, or else held in memory and sorted."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np

from stream_gd.config.model import ModelSettings
from stream_gd.formats.files.order import time_order
from stream_gd.formats.files.source import OutOfOrderError
from stream_gd.formats.rules.events import event_times
from stream_gd.formats.rules.values import Rejections
from stream_gd.learning.events import Events, Floats, Integers


class FileEvents(NamedTuple):
    events: Events
    numbers: Integers
    """Each event's row in the file."""
    share_read: float | None
    first_line: bytes | None
    """From JSON Lines, which has no header to check the field names against."""
    label_times: Floats | None = None


def checked(model: ModelSettings, batches: Iterable[FileEvents]) -> Iterator[FileEvents]:
    """Most files are in order, and a pass to find that out would slow all of them."""
    latest = -np.inf
    for batch in batches:
        clock = np.fmax.accumulate(np.append(latest, event_times(model, batch.events)))
        if (batch.events.times < clock[:-1]).any():
            raise OutOfOrderError
        latest = clock[-1]
        yield batch


def in_time_order(
    model: ModelSettings, batches: Iterable[FileEvents], size: int
) -> Iterator[FileEvents]:
    parts, rejections, names = [], Rejections(), dict[str | None, str | None]()

    def compact(columns: Sequence[Any]) -> Any:
        """A name is held once, however many rows have it."""
        if not isinstance(column := columns[0], list):
            return column
        return np.fromiter(map(names.setdefault, column, column), object, len(column))

    for events, numbers, _, first_line, label_times in batches:
        rejections |= {numbers.item(row): why for row, why in events.rejections.items()}
        parts.append(
            (_combined([events], compact), label_times, first_line, event_times(model, events))
        )
    whole = _combined([part[0] for part in parts], np.concatenate)
    due = None if label_times is None else np.concatenate([part[1] for part in parts])
    first_line, own = parts[0][2], np.concatenate([part[3] for part in parts])
    parts.clear()

    assert whole.times is not None
    keys = [] if whole.keys is None else [whole.keys]
    # A plan that stands among earlier events stays there.
    above = np.maximum.accumulate(np.where(np.isnan(own), 0, np.arange(len(own))))
    times = np.where(own[above] < whole.times, own[above], whole.times)
    order = time_order(times, whole.ids, [*keys, *whole.groups, *whole.levels])
    order = np.arange(len(whole)) if order is None else order
    is_rejected = np.isin(order, list(rejections))
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        events = _taken(whole, rows)
        for at in np.flatnonzero(is_rejected[start : start + size]).tolist():
            events.rejections[at] = rejections[rows.item(at)]
        share = (start + len(rows)) / len(order)
        yield FileEvents(events, rows, share, first_line, None if due is None else due[rows])


def _taken(whole: Events, rows: Integers) -> Events:
    def take(columns: Sequence[Any]) -> Any:
        taken = columns[0][rows]
        return taken.tolist() if taken.dtype == object else taken

    return _combined([whole], take)


def _combined(parts: Sequence[Events], combine: Callable[[Sequence[Any]], Any]) -> Events:
    """Each column is made from that column of the parts. Rejections are left out."""
    made: dict[str, Any] = {}
    for field in fields(Events):
        columns = [getattr(part, field.name) for part in parts]
        if isinstance(columns[0], tuple):
            made[field.name] = tuple(map(combine, zip(*columns, strict=True)))
        elif isinstance(columns[0], list | np.ndarray):
            made[field.name] = combine(columns)
    return Events(**made)
