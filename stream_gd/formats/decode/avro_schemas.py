"""An Avro schema, cut down so that only the fields in use are interpreted."""

from collections.abc import Callable, Mapping
from typing import Any

from fastavro.read import LOGICAL_READERS

from stream_gd.formats.decode import connect

_UNREAD = {"string": "bytes", "enum": "int"}
"""Types with the same bytes, which cost less to pass over and cannot be invalid."""


def set_aside(part: dict[str, Any]) -> dict[str, Any]:
    """fastavro refuses a whole schema for one odd default or scale, which Java's Avro accepts."""
    part.pop("default", None)
    if "logicalType" in part:
        part["meaning"] = {
            key: part.pop(key, None) for key in ("logicalType", "precision", "scale")
        }
    return part


class Tailor:
    """Makes a schema for the same bytes, in which only the wanted fields have logical types.

    One record may be wanted in one place and not in another, as Debezium's `before` and `after`
    are, so it gets a copy for each.
    """

    def __init__(self, named: Mapping[str, Any]) -> None:
        self._named = named
        self._copies: dict[tuple[str, frozenset[str]], str] = {}

    def cut(self, schema: Any, wanted: frozenset[str]) -> Any:
        """`wanted` names fields inside this value. The empty name is the value itself."""
        if isinstance(schema, list):
            return [self.cut(branch, wanted) for branch in schema]
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        kind = schema["type"]
        if not wanted and kind in _UNREAD:
            return _UNREAD[kind]
        copy = {key: schema[key] for key in ("type", "size", "symbols") if key in schema}
        if "name" in schema and kind in ("record", "error", "enum", "fixed"):
            if (identity := (schema["name"], wanted)) in self._copies:
                return self._copies[identity]
            copy["name"] = self._copies[identity] = f"Type{len(self._copies)}"
        if "fields" in schema:
            copy["fields"] = [
                {
                    "name": each["name"],
                    "type": self.cut(each["type"], inside(wanted, each["name"])),
                }
                for each in schema["fields"]
            ]
        for key in {"items", "values"} & schema.keys():
            if key == "items" and self._takes_no_bytes(schema[key]):
                raise ValueError(
                    "it has an array of empty items, so a few bytes could fill the memory"
                )
            copy[key] = self.cut(schema[key], frozenset([""] if wanted else []))
        copy |= _meaning(schema) if wanted else {}
        return copy if len(copy) > 1 else kind

    def _takes_no_bytes(self, schema: Any) -> bool:
        schema = self._named.get(schema, {"type": schema}) if isinstance(schema, str) else schema
        if isinstance(schema, dict) and "fields" in schema:
            return all(self._takes_no_bytes(field["type"]) for field in schema["fields"])
        return isinstance(schema, dict) and (schema["type"] == "null" or schema.get("size") == 0)


def inside(wanted: frozenset[str], field: str) -> frozenset[str]:
    if "" in wanted or field in wanted:
        return frozenset([""])
    return frozenset(name[len(field) + 1 :] for name in wanted if name.startswith(f"{field}."))


def converter(schema: dict[str, Any]) -> Callable[[Any], Any] | None:
    """What fastavro does to a value of this type, once it is tailored."""
    meaning = _meaning(schema)
    read = LOGICAL_READERS.get(f"{schema['type']}-{meaning.get('logicalType')}")
    return (lambda value: read(value, meaning, None)) if read else None


def _meaning(schema: dict[str, Any]) -> dict[str, Any]:
    """Debezium marks its dates and decimals with Connect's names, which Avro itself ignores."""
    meaning: dict[str, Any] = schema.get("meaning", {})
    name = schema.get("connect.name")
    if meaning.get("logicalType") == "decimal":
        return {"logicalType": "connect", "as": connect.DECIMAL, "at": meaning["scale"] or 0}
    if meaning or not connect.converter_of(name):
        return meaning
    return {
        "logicalType": "connect",
        "as": name,
        "at": schema.get("connect.parameters", {}).get("scale"),
    }


def _read_as_connect(value: Any, schema: Any, _: object = None) -> Any:
    convert = connect.converter_of(schema["as"], schema["at"])
    return convert(value) if convert else value


for _kind in ("bytes", "fixed", "int", "long", "record"):
    LOGICAL_READERS[f"{_kind}-connect"] = _read_as_connect
