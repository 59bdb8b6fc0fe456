"""A batch's fields to `Events`. Every format ends here, so that all follow the same rules."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stream_gd.config.model import ModelSettings
from stream_gd.formats.rules.deletes import with_deletes
from stream_gd.formats.rules.fields import FieldReader
from stream_gd.formats.rules.operations import Texts
from stream_gd.learning.events import Events, Floats, Rejection
from stream_gd.learning.inputs.screening import screen


def read_events(settings: ModelSettings, fields: FieldReader) -> Events:
    """No row is dropped: a bad one keeps its place, and is named in `rejections`."""
    values = _table(fields, settings.features)
    plans = _table(fields, settings.planned) if settings.planned else None
    levels = tuple(map(fields.texts, settings.categorical))
    groups = tuple(map(fields.texts, settings.groups))
    events = _read_all_but_inputs(settings, fields)
    events = replace(events, values=values, levels=levels, groups=groups, plans=plans)
    if {*settings.derived, *settings.label_fields} & set(settings.input_fields):
        events = _without_inputs(events, _are_not_events(settings, fields, events))
    if settings.upsert:
        events = with_deletes(settings, fields, events)
    return replace(events, rejections=fields.rejections)


def read_labels(settings: ModelSettings, fields: FieldReader) -> Events:
    """Whatever else a message on the label topic holds, it is never taken for a new event."""
    events = _read_all_but_inputs(settings, fields)
    needed = map(repr, (settings.id, *settings.label_fields))
    needs = f"a label needs the fields {' and '.join(needed)}"
    for row in np.flatnonzero(~_have_id_and_label(events)).tolist():
        fields.rejections.setdefault(row, Rejection("not_a_label", needs))
    return replace(events, rejections=fields.rejections)


def event_times(settings: ModelSettings, events: Events) -> Floats:
    """NaN for a row that only announces plans: its time says nothing of where the stream is."""
    assert events.times is not None
    if not settings.planned:
        return events.times
    return np.where(screen(settings, events).is_plan, np.nan, events.times)


def _table(fields: FieldReader, names: tuple[str, ...]) -> Floats:
    table = np.empty((fields.count, len(names)))
    for position, name in enumerate(names):
        table[:, position] = fields.numbers(name)
    return table


def _read_all_but_inputs(settings: ModelSettings, fields: FieldReader) -> Events:
    weight = settings.sample_weight
    return Events(
        values=np.full((fields.count, len(settings.features)), np.nan),
        labels=fields.labels(settings.target),
        levels=tuple([None] * fields.count for _ in settings.categorical),
        groups=tuple([None] * fields.count for _ in settings.groups),
        keys=fields.texts(*settings.key_fields) if settings.key_fields else None,
        ids=fields.texts(*settings.id_fields) if settings.id else None,
        times=fields.times(*settings.time_fields) if settings.time else None,
        sample_weights=fields.numbers(weight).copy() if weight else None,
    )


def _are_not_events(
    settings: ModelSettings, fields: FieldReader, events: Events
) -> NDArray[np.bool_]:
    """A late label may carry the time, and `hour(time)` must not make an event of it.

    Nor may a feature that the target is derived from. Nor may `promo == "sale"`, which is 0 for a
    blank, make one of a message with nothing in it.
    """
    naming = (*settings.id_fields, *settings.key_fields, *settings.time_fields)
    shared = settings.sources((*naming, settings.target))
    inputs = settings.sources(settings.input_fields)
    is_label = _have_id_and_label(events) & bool(inputs.keys() - shared.keys())
    is_empty = np.isnan(events.labels)
    for name in inputs:
        if not (is_label | is_empty).any():
            break
        present = fields.present(name)
        is_empty &= ~present
        if name not in shared:
            is_label &= ~present
    return is_label | is_empty


def _without_inputs(events: Events, rows: NDArray[np.bool_]) -> Events:
    def blank(texts: Texts) -> Texts:
        return list(np.where(rows, np.array(None), np.array(texts, object)))

    if not rows.any():
        return events
    values = np.where(rows[:, None], np.nan, events.values)
    return replace(events, values=values, levels=tuple(map(blank, events.levels)))


def _have_id_and_label(events: Events) -> NDArray[np.bool_]:
    if events.ids is None:
        return np.zeros(len(events), np.bool_)
    return ~np.isnan(events.labels) & np.fromiter(map(bool, events.ids), np.bool_, len(events))
