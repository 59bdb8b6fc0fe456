"""Which rows are events, which are late labels or deletes, and which are rejected and why."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stream_gd.config.fields import KAFKA_KEY
from stream_gd.config.model import MAX_MAGNITUDE, ModelSettings
from stream_gd.learning.events import Codes, Events, Flags, Floats, Rejection
from stream_gd.learning.kernels.compiled import entry_point

HAS_FEATURES, NO_FEATURES, OUT_OF_RANGE, UNREADABLE = range(4)


class Kind(IntEnum):
    REJECTED = 0
    EVENT = 1
    LABEL = 2
    DELETE = 3


class Screened(NamedTuple):
    kinds: Codes
    rejections: dict[int, Rejection]
    is_plan: Flags
    """It has no label and no id, and only announces planned values. Its kind is `REJECTED`."""

    @property
    def is_event(self) -> Flags:
        return np.equal(self.kinds, Kind.EVENT.value)


def screen(settings: ModelSettings, events: Events) -> Screened:
    columns = (events.keys, events.ids, events.times, events.sample_weights, *events.levels)
    if (
        events.values.shape != (len(events), len(settings.features))
        or (
            settings.planned
            and events.plans is not None
            and events.plans.shape != (len(events), len(settings.planned))
        )
        or len(events.levels) != len(settings.categorical)
        or any(column is not None and len(column) != len(events) for column in columns)
    ):
        raise ValueError("the batch's columns do not match each other or the settings")
    findings, rejections = np.empty(len(events), np.uint8), dict(events.rejections)
    inspect(events.values, events.labels, findings)
    deleted = events.deleted if settings.upsert else None
    if deleted is not None:
        findings[deleted] = UNREADABLE
    if rejections:
        findings[list(rejections)] = UNREADABLE
    is_event, is_label = findings == HAS_FEATURES, np.zeros(len(events), np.bool_)

    is_plan = _announces(settings, events) & (findings <= NO_FEATURES)
    is_event |= is_plan  # it needs a key and a time, as they do

    def reject(rows: Flags, cause: str, reason: str) -> None:
        if rows.any():
            rejections.update(
                dict.fromkeys(np.flatnonzero(rows).tolist(), Rejection(cause, reason))
            )
            is_event[rows] = False

    if not is_event.all():
        for row in np.flatnonzero(findings == OUT_OF_RANGE).tolist():
            rejections[row] = _out_of_range(settings, events, row)
        names, bare = settings.features + settings.categorical, findings == NO_FEATURES
        for column in events.levels:
            is_event |= bare & ~_missing(column)
        if settings.id and events.ids is not None:
            is_label = bare & ~is_event & ~np.isnan(events.labels) & ~_missing(events.ids)
        # A model of lags alone needs no field, and one of categories alone has a level for blank.
        if not settings.features and (not names or settings.incomplete == "fill"):
            is_event |= bare & ~is_label
        bare &= ~is_event
        listed = ", ".join(map(repr, names[:8])) + (", ..." if len(names) > 8 else "")
        reject(bare & ~is_label, "no_features", f"none of the features is present: {listed}")

    if settings.key:
        what = "the Kafka key" if settings.key == KAFKA_KEY else f"the key field {settings.key!r}"
        absent = True if events.keys is None else _missing(events.keys)
        reject(is_event & absent, "missing_key", f"{what} is missing")
    if settings.uses_time:
        what = f"the time field {settings.time!r}" if settings.time else "the record's timestamp"
        absent = True if events.times is None else ~np.isfinite(events.times)
        reject(is_event & absent, "missing_time", f"{what} is missing")
    if (weights := events.sample_weights) is not None:
        reason = f"the weight {settings.sample_weight!r} must be between 0 and {MAX_MAGNITUDE:g}"
        reject(is_event & ((weights < 0) | (weights > MAX_MAGNITUDE)), "out_of_range", reason)
    if settings.planned and events.plans is not None:
        reason = f"a --planned field is beyond the limit on magnitude, {MAX_MAGNITUDE:g}"
        reject(
            is_event & (np.abs(events.plans) > MAX_MAGNITUDE).any(axis=1), "out_of_range", reason
        )
        is_plan &= is_event
        is_event &= ~is_plan
    kinds = is_event.view(np.uint8) + is_label * np.uint8(Kind.LABEL)
    if deleted is not None and deleted.any():
        reject(deleted & _missing(events.ids or [None]), "missing_id", "a delete needs its id")
        kinds[[row for row in np.flatnonzero(deleted) if row not in rejections]] = Kind.DELETE
    return Screened(kinds, rejections, is_plan)


def _announces(settings: ModelSettings, events: Events) -> Flags:
    if not settings.planned or events.plans is None:
        return np.zeros(len(events), np.bool_)
    bare = np.isnan(events.labels) & ~np.isnan(events.plans).all(axis=1)
    return np.asarray(bare & _missing(events.ids) if settings.id and events.ids else bare)


@entry_point
def inspect(values: Floats, labels: Floats, findings: Codes) -> None:
    for i in range(len(labels)):
        present, too_large = False, abs(labels[i]) > MAX_MAGNITUDE
        for j in range(values.shape[1]):
            present |= not math.isnan(values[i, j])
            too_large |= abs(values[i, j]) > MAX_MAGNITUDE
        findings[i] = OUT_OF_RANGE if too_large else HAS_FEATURES if present else NO_FEATURES


def _missing(column: Sequence[str | None]) -> Flags:
    if all(column):
        return np.zeros(len(column), np.bool_)
    return np.array([value is None for value in column])


def _out_of_range(settings: ModelSettings, events: Events, row: int) -> Rejection:
    fields = zip(
        (*settings.features, settings.target),
        (*events.values[row], events.labels[row]),
        strict=True,
    )
    name, value = next(field for field in fields if abs(field[1]) > MAX_MAGNITUDE)
    reason = f"field {name!r} is {value:g}, and the limit on magnitude is {MAX_MAGNITUDE:g}"
    return Rejection("out_of_range", reason)
