"""Columns to JSON objects, by way of a struct for each row."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import compress, islice, repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_gd.formats.encode.prediction import STATUS_NAMES, ByLevel, OutputColumns, Paths

encode_json = msgspec.json.Encoder(decimal_format="number", enc_hook=int).encode
"""The hook is for `Ticks`, which is passed on as the number that it is."""


def json_messages(columns: OutputColumns, wanted: NDArray[np.bool_]) -> Iterator[bytes]:
    return map(encode_json, to_structs(columns, wanted))


def to_structs(columns: OutputColumns, wanted: NDArray[np.bool_]) -> Iterator[Any]:
    """A struct for each wanted row. As JSON, NaN is null and a false flag is left out."""
    flags = [name for name, column in columns.items() if getattr(column, "dtype", None) == "?"]
    plain = tuple(name for name in columns if name not in flags)
    raised = tuple(name for name in flags if columns[name].any())
    values = [_values(name, columns[name], len(wanted)) for name in plain + raised]
    structs = map(_struct_type(plain, raised), *values)
    return structs if wanted.all() else compress(structs, wanted.tolist())


def _values(name: str, column: Any, count: int) -> Iterable[Any]:
    if isinstance(column, int | str):
        return repeat(column, count)
    if isinstance(column, Paths):
        steps = to_structs(column.steps, np.ones(len(column.steps["time"]), np.bool_))
        return (None if gone else [*islice(steps, column.length)] for gone in column.absent.data)
    if isinstance(column, ByLevel):
        maps = map(_struct_type(column.levels, ()), *(each.data for each in column.table.T))
        if not (absent := column.absent).any():
            return maps
        return (None if gone else each for each, gone in zip(maps, absent.data, strict=True))
    if name == "status":
        column = STATUS_NAMES[column].tolist()
    # A view makes each number as it is needed, and so they all share one place in memory.
    values: Iterable[Any] = column.data if isinstance(column, np.ndarray) else column
    return values


@lru_cache(maxsize=64)
def _struct_type(plain: tuple[str, ...], flags: tuple[str, ...]) -> Any:
    slots = {f"slot{position}": name for position, name in enumerate(plain + flags)}
    fields: list[Any] = [
        (slot, bool, False) if name in flags else slot for slot, name in slots.items()
    ]
    return msgspec.defstruct("Prediction", fields, rename=slots, omit_defaults=True, gc=False)
