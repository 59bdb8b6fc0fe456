"""Many Avro messages of one schema, straight to columns.

pyruhvro is some thirty times as quick as fastavro, but knows fewer types and explains no fault.
So it is given only plain types, and a poll that it refuses is left to fastavro.
"""

import json
import secrets
import struct
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import count, repeat
from operator import add
from typing import Any

import pyarrow as pa
import pyruhvro

from stream_gd.config.expressions import Role
from stream_gd.formats.decode.avro_schemas import converter, inside
from stream_gd.formats.decode.tables import find_array
from stream_gd.formats.rules.fields import Column, ColumnSource

_PLAIN = {"int": "long"} | {each: each for each in ("boolean", "long", "float", "double", "string")}
_MOST_TYPES, _DEEPEST = 2000, 8
_END, _ITEM = "stream_gd_end", "[]"


class Unsuited(Exception):
    """The schema has bytes or a wide union, is recursive, or a wanted field is not one value."""


class AvroColumns:
    def __init__(self, schema: Any, named: Mapping[str, Any], fields: frozenset[str]) -> None:
        self._named, self._types = named, count()
        self._converters: dict[str, Callable[[Any], Any]] = {}
        record = self._plain(schema, fields, ())
        if not isinstance(record, dict) or "fields" not in record:
            raise Unsuited
        # Spare bytes would be ignored, so each message gets a last field that must come out right.
        record["fields"].append({"name": _END, "type": "double"})
        self._schema, self._end = json.dumps(record), float(secrets.randbits(53))
        try:
            pyruhvro.deserialize_array([], self._schema)
        except ValueError:  # it is stricter about names
            raise Unsuited from None

    def read(self, payloads: Iterable[bytes]) -> ColumnSource | None:
        """None if any is not a sound record."""
        ended = list(map(add, payloads, repeat(struct.pack("<d", self._end))))
        try:
            table = pyruhvro.deserialize_array(ended, self._schema)
            table.validate(full=True)  # which finds text that is not UTF-8
            converted = {
                name: [v if v is None else convert(v) for v in find_array(table, name).to_pylist()]
                for name, convert in self._converters.items()
            }
        except Exception:  # as with fastavro, whose converters these are
            return None
        is_sound = (table[_END].to_numpy() == self._end).all()
        return partial(_column, table, converted) if is_sound else None

    def _plain(self, schema: Any, wanted: frozenset[str], path: tuple[str, ...]) -> Any:
        """A schema for the same bytes, with no references and no logical types."""
        name = f"Type{(number := next(self._types))}"
        if number > _MOST_TYPES or len(path) > _DEEPEST:
            raise Unsuited
        if isinstance(schema, list):
            if len(schema) != 2 or "null" not in schema:
                raise Unsuited
            return [each if each == "null" else self._plain(each, wanted, path) for each in schema]
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        kind = schema["type"]
        if kind in _PLAIN:
            if "" in wanted and (convert := converter(schema)):
                self._converters[".".join(path)] = convert
            return _PLAIN[kind]
        if kind == "enum":
            return {"type": kind, "name": name, "symbols": schema["symbols"]} if wanted else "long"
        if kind in ("array", "map") and not wanted:
            key = "items" if kind == "array" else "values"
            return {"type": kind, key: self._plain(schema[key], wanted, (*path, _ITEM))}
        # A null record takes one byte, and fills a cell for each field, so lists of them are out.
        if kind != "record" or "" in wanted or _ITEM in path or not schema["fields"]:
            raise Unsuited
        fields = [
            {"name": own, "type": self._plain(each["type"], inside(wanted, own), (*path, own))}
            for each in schema["fields"]
            for own in [each["name"]]
        ]
        return {"type": kind, "name": name, "fields": fields}


def _column(table: Any, converted: Mapping[str, Column], name: str, role: Role) -> Column:
    if name in converted:
        return converted[name]
    array = find_array(table, name)
    at_once = role == "number" and array.type in (pa.float64(), pa.float32(), pa.int64())
    column: Column = array.to_numpy(zero_copy_only=False) if at_once else array.to_pylist()
    return column
