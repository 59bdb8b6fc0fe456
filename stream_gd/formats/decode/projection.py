"""Events from any row format, held as just the fields that are wanted."""

import struct
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from itertools import chain, islice, repeat, starmap
from math import nan
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np

from stream_gd.config.expressions import Role
from stream_gd.config.messages import NEEDS_ESCAPES
from stream_gd.formats.rules.fields import ColumnSource
from stream_gd.formats.rules.values import splits

_PACKED_AT_ONCE = 500


class Projection:
    """A struct type with a slot for each wanted field, and for each object that may hold one.

    msgspec fills it straight from JSON, passing over the other fields without building them.
    """

    def __init__(self, *wanted: Mapping[str, Collection[Role]]) -> None:
        """Each of `wanted` has fields, and the roles that they will be read in."""
        names = list(chain(*wanted))
        outers = [outer for name in names for outer, _ in splits(name)]
        others = [name for each in wanted for name, roles in each.items() if {*roles} != {"number"}]
        not_numbers = {*outers, *others, *filter(splits, names)}
        numbers = [name for name in dict.fromkeys(names) if name not in not_numbers]
        self.names = tuple(dict.fromkeys([*numbers, *names, *outers]))
        slots = {f"slot{position}": name for position, name in enumerate(self.names)}
        # An absent number is NaN, so that late labels can be packed too.
        fields: list[Any] = [
            (slot, Any, None if name in not_numbers else nan) for slot, name in slots.items()
        ]
        self.decodable = not any(map(NEEDS_ESCAPES.search, self.names))
        self.may_be_envelope = "schema" not in self.names
        if self.may_be_envelope:
            fields.append(("schema", msgspec.Raw, msgspec.Raw()))
        rename = slots if self.decodable else None
        self.type: Any = msgspec.defstruct("Event", fields, rename=rename, gc=False)
        self.blank = self.type()
        self._width, self._numbers = len(fields), len(numbers)
        # Whatever is not a number is packed as a flag, as any value can be.
        flags = len(fields) - len(numbers)
        self._pack = struct.Struct(f"{len(numbers)}d{flags}?0d").pack
        kinds = [("numbers", float, (len(numbers),)), ("flags", bool, (flags,))]
        self._packed = np.dtype(kinds, align=True)

    def row(self, record: Mapping[str, Any]) -> Any:
        return self.type(*map(record.get, self.names))

    def columns(self, rows: Iterable[Any]) -> ColumnSource:
        cells = list(chain.from_iterable(map(msgspec.structs.astuple, rows)))
        return self._source(cells[position :: self._width] for position in range(len(self.names)))

    def columns_of_records(self, records: list[dict[str, Any]]) -> ColumnSource:
        return self._source(list(map(dict.get, records, repeat(name))) for name in self.names)

    def packed_columns(self, rows: Iterable[Any]) -> ColumnSource | None:
        """`columns`, with rows let go a few at a time, so that all stays in the processor's cache.

        None if a row needs a closer look: it has a schema, no number, or something else for one.
        """
        if not self._numbers:
            return None
        rows, packed = map(msgspec.structs.astuple, rows), bytearray()
        others: list[list[Any]] = [[] for _ in self.names[self._numbers :]]
        while cells := list(islice(rows, _PACKED_AT_ONCE)):
            try:
                packed += self._pack_all(cells)
            except struct.error:
                return None
            for position, column in enumerate(others, self._numbers):
                column += map(itemgetter(position), cells)
        table = np.frombuffer(packed, self._packed)
        numbers = table["numbers"].T.copy()
        if np.isnan(numbers).all(0).any() or (self.may_be_envelope and table["flags"][:, -1].any()):
            return None
        return self._source([*numbers, *others])

    def _pack_all(self, rows: list[tuple[Any, ...]]) -> bytes:
        done: list[bytes] = []
        packing = starmap(self._pack, rows)
        while len(done) < len(rows):
            try:
                done.extend(packing)  # keeps what came before an error, and resumes after it
            except struct.error:
                done.append(self._pack(*[nan if v is None else v for v in rows[len(done)]]))
        return b"".join(done)

    def _source(self, columns: Iterable[Any]) -> ColumnSource:
        return partial(_column, dict(zip(self.names, columns, strict=True)))


def _column(columns: dict[str, Any], name: str, _: Role) -> Any:
    values = columns[name]
    for outer, inner in splits(name):
        if any(objects := columns[outer]):
            values = [
                _find(nested, inner) if value is None else value
                for value, nested in zip(values, objects, strict=True)
            ]
    return values


def _find(record: Any, name: str) -> Any:
    if not isinstance(record, dict | list):
        return None
    value = _child(record, name)
    if value is None and "." in name:
        for outer, inner in splits(name):
            if (value := _find(_child(record, outer), inner)) is not None:
                break
    return value


def _child(record: dict[str, Any] | list[Any], name: str) -> Any:
    if isinstance(record, dict):
        return record.get(name)
    return record[int(name)] if name.isdecimal() and int(name) < len(record) else None


def field_names(record: Mapping[str, Any], depth: int = 4) -> list[str]:
    """A record's fields as `--features` would name them."""
    names = []
    for name, value in record.items():
        if isinstance(value, dict) and value and depth:
            names += [f"{name}.{inner}" for inner in field_names(value, depth - 1)]
        else:
            names.append(name)
    return names
