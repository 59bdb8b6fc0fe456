"""A prediction's fields, stated once for JSON, Arrow, Avro, the HTTP schema and `--predictions`."""

from collections.abc import Callable, Iterable, Iterator
from enum import Flag, auto
from typing import Any, Literal, NamedTuple

import numpy as np

from stream_gd.config.model import ModelSettings
from stream_gd.learning.events import DEFAULT_MODEL, Events, Flags, Floats, Records
from stream_gd.learning.results import Results, Status

OutputColumns = dict[str, Any]
"""Each field's values: a list, an array, `ByLevel`, `Paths`, or one int or str.

`status` holds codes.
"""
Encoder = Callable[[OutputColumns, Flags], Iterator[bytes]]
"""Gives a message for each of the rows that are wanted."""

STATUS_NAMES = np.array([status.name.lower() for status in Status], dtype=object)


class Place(Flag):
    TOPIC = auto()
    HTTP = auto()
    CSV = auto()


class OutputField(NamedTuple):
    name: str
    kind: Literal["int", "long", "double", "string", "boolean", "map", "record", "array"]
    """As Avro calls it. A map is of numbers by name, and an array of `STEP_FIELDS`."""
    meaning: str
    source: str | Callable[[Results], Any] | None = None
    """An attribute of `Results`, None when it is off, or a function. Else the caller gives it."""
    places: Place = ~Place(0)
    required: bool = False


class ByLevel(NamedTuple):
    """Maps that all have the same keys, and so can be encoded a column at a time."""

    levels: tuple[str, ...]
    table: Floats

    @property
    def absent(self) -> Flags:
        return np.isnan(self.table[:, 0])


class Paths(NamedTuple):
    """The steps of all the paths, end to end, as columns of their own."""

    steps: OutputColumns
    length: int
    absent: Flags
    """By row. These have no steps."""

    @classmethod
    def of(cls, paths: Records, levels: Iterable[float]) -> "Paths":
        absent = np.isnan(paths["prediction"][:, -1])
        steps = {name: paths[name][~absent] for name in paths.dtype.names}
        steps = {name: each.reshape(-1, *each.shape[2:]) for name, each in steps.items()}
        if "quantiles" in steps:
            steps["quantiles"] = ByLevel(tuple(map(str, levels)), steps["quantiles"])
        return cls(steps, paths.shape[1], absent)


def _paths(results: Results) -> Paths | None:
    return None if results.path is None else Paths.of(results.path, results.quantile_levels)


def _quantiles(results: Results) -> ByLevel | None:
    levels = tuple(map(str, results.quantile_levels))
    return None if results.quantiles is None else ByLevel(levels, results.quantiles)


def _intercepts(results: Results) -> Any:
    return None if results.weights is None else results.weights[:, 0]


def _weights(results: Results) -> Any:
    return None if results.weights is None else _by_name(results.names, results.weights[:, 1:])


def _contributions(results: Results) -> Any:
    if (parts := results.contributions) is None:
        return None
    columns, signals = (
        _by_name(tuple(each), np.reshape(list(each.values()), (len(each), len(parts.intercept))).T)
        for each in (parts.columns, parts.signals)
    )
    rows = zip(parts.intercept.tolist(), columns, signals, strict=True)
    names = ("intercept", "columns", "signals")
    return [dict(zip(names, row, strict=True)) if row[0] == row[0] else None for row in rows]


def _by_name(names: tuple[str, ...], table: Any) -> list[dict[str, float]]:
    return [
        {name: value for name, value in zip(names, row, strict=True) if value == value}
        for row in table.tolist()
    ]


_TOPIC, _ONLINE = Place.TOPIC, Place.TOPIC | Place.HTTP

# New fields go at the end, so that a CSV file's columns keep their positions.
FIELDS = (
    OutputField("id", "string", "The --id field, as it was sent.", None, _ONLINE),
    OutputField("partition", "int", "The event's partition.", None, _TOPIC, required=True),
    OutputField("offset", "long", "The event's offset.", None, _TOPIC, required=True),
    OutputField("row", "long", "The event's place in its batch or file.", None, ~Place.HTTP),
    OutputField("model", "string", "The event's key, or default.", required=True),
    OutputField("status", "string", "The model's state.", "statuses", _ONLINE, required=True),
    OutputField("prediction", "double", "Null while warming up.", "predictions"),
    OutputField("label", "double", "The event's target.", "labels", ~Place.HTTP),
    OutputField("lower", "double", "With --interval.", "lower"),
    OutputField("upper", "double", "With --interval.", "upper"),
    OutputField("intercept", "double", "With --emit-weights.", _intercepts),
    OutputField("weights", "map", "With --emit-weights.", _weights),
    OutputField("imputed", "boolean", "A feature or lag was missing.", "imputed", _ONLINE),
    OutputField("extrapolated", "boolean", "It is far from the labels.", "extrapolated", _ONLINE),
    OutputField("made_by", "string", "The service's --name.", None, _TOPIC),
    OutputField("correction", "double", "What was added to the fit's prediction.", "corrections"),
    OutputField("stale", "boolean", "The last label is much older than usual.", "stale"),
    OutputField("forecast_time", "double", "With --horizon, in epoch seconds.", "forecast_times"),
    OutputField("contributions", "record", "With ?explain=true.", _contributions, Place.HTTP),
    OutputField("quantiles", "map", "With --quantiles, by level.", _quantiles),
    OutputField("unplanned", "boolean", "A --planned field had no plan for then.", "unplanned"),
    OutputField("path", "array", "With --step. Null until there is a forecast.", _paths, _ONLINE),
)
STEP_FIELDS = (
    OutputField("time", "double", "In epoch seconds.", required=True),
    OutputField("prediction", "double", "The expected label.", required=True),
    *(field for field in FIELDS if field.name in ("lower", "upper", "quantiles", "unplanned")),
)


def fields_in(place: Place) -> list[OutputField]:
    return [field for field in FIELDS if place in field.places]


def output_columns(place: Place, events: Events, results: Results, **given: Any) -> OutputColumns:
    """The fields that are in use, in order. `given` has those that only the caller knows."""
    given.setdefault("model", DEFAULT_MODEL if events.keys is None else events.keys)
    columns = {}
    for name, _, _, source, *_ in fields_in(place):
        if name in given or source is None:
            columns[name] = given.get(name)
        else:
            columns[name] = source(results) if callable(source) else getattr(results, source)
    return {name: column for name, column in columns.items() if column is not None}


def passed_names(settings: ModelSettings, fields: Iterable[str]) -> dict[str, str]:
    """The input field behind each passed one. `status`, say, comes out as `input_status`."""
    needs = {"id": "id", "quantiles": "quantiles", "path": "step", "unplanned": "planned"}
    unused = {name for name, setting in needs.items() if not getattr(settings, setting)}
    taken = {field.name for field in fields_in(Place.TOPIC)} - unused
    return {
        f"input_{name}" if name in taken else name: name
        for name in fields
        if not name == settings.id == "id"
    }
