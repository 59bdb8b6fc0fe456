"""Predictions as Avro."""

import json
from collections.abc import Collection, Iterator
from io import BytesIO
from itertools import compress, pairwise
from typing import Any

import fastavro
import msgspec
import numpy as np

from stream_gd.formats.encode.json_objects import encode_json, to_structs
from stream_gd.formats.encode.prediction import (
    STEP_FIELDS,
    ByLevel,
    Encoder,
    OutputColumns,
    OutputField,
    Paths,
    Place,
    fields_in,
)
from stream_gd.formats.rules.values import to_text
from stream_gd.learning.events import Flags

_PASSED = {"type": "map", "values": ["null", "boolean", "long", "double", "string"]}


def _declare(field: OutputField) -> dict[str, Any]:
    if field.required:
        return {"name": field.name, "type": field.kind}
    if field.kind == "boolean":
        return {"name": field.name, "type": "boolean", "default": False}
    kind: Any = {"type": "map", "values": "double"} if field.kind == "map" else field.kind
    if field.kind == "array":
        step = {"type": "record", "name": "Step", "fields": list(map(_declare, STEP_FIELDS))}
        kind = {"type": "array", "items": step}
    return {"name": field.name, "type": ["null", kind], "default": None}


# Batches are answered in kind, so no Avro prediction has a row.
_FIELDS = {field.name: _declare(field) for field in fields_in(Place.TOPIC) if field.name != "row"}
_PATH = _FIELDS.pop("path")  # it goes last, so that its bytes can be made apart
_FIELDS["fields"] = {"name": "fields", "type": ["null", _PASSED], "default": None}
_RECORD = {"type": "record", "name": "Prediction", "namespace": "stream_gd"}

PREDICTION = json.dumps(_RECORD | {"fields": [*_FIELDS.values(), _PATH]})
"""The same whatever the settings, so that changing them never breaks a consumer."""


def writer(prefix: bytes, passed: Collection[str]) -> Encoder:
    schema = fastavro.parse_schema(_RECORD | {"fields": list(_FIELDS.values())})

    def write(prediction: Any, path: bytes = b"\0") -> bytes:
        record = _by_name(prediction)
        fields = {name: _scalar(record.pop(name)) for name in passed}
        record = {name: value for name, value in record.items() if value == value}  # NaN is null
        if quantiles := record.get("quantiles"):
            record["quantiles"] = _by_name(quantiles)
        record |= {"id": to_text(record.get("id")), "fields": fields or None}
        return prefix + _encoded(schema, record) + path

    def write_all(columns: OutputColumns, wanted: Flags) -> Iterator[bytes]:
        if not isinstance(paths := columns.get("path"), Paths):
            return map(write, to_structs(columns, wanted))
        others = {name: column for name, column in columns.items() if name != "path"}
        return map(write, to_structs(others, wanted), compress(_paths(paths), wanted.data))

    return write_all


def _paths(paths: Paths) -> Iterator[bytes]:
    """A table of bytes, with a row for each step, from which the nulls' values are then cut."""
    count, parts, kept = len(paths.steps["time"]), [], []

    def put(value: Any, is_kept: Any = True) -> None:
        own = np.frombuffer(value, "u1") if isinstance(value, bytes) else value[:, None].view("u1")
        parts.append(np.broadcast_to(own, (count, own.shape[-1])))
        kept.append(np.broadcast_to(np.reshape(is_kept, (-1, 1)), parts[-1].shape))

    for field in STEP_FIELDS:
        if (column := paths.steps.get(field.name)) is None:
            put(b"\0")  # null, or false
        elif field.required or field.kind == "boolean":
            put(column)
        elif isinstance(column, ByLevel):
            put((present := ~column.absent) * np.uint8(2))
            put(_encoded("long", len(column.levels)), present)
            for level, values in zip(column.levels, column.table.T, strict=True):
                put(_encoded("string", level), present)
                put(values, present)
            put(b"\0", present)
        else:
            put((present := ~np.isnan(column)) * np.uint8(2))
            put(column, present)
    mask, start = np.hstack(kept), b"\2" + _encoded("long", paths.length)
    ends = np.append(0, mask.sum(axis=1).cumsum()[paths.length - 1 :: paths.length])
    data, bounds = np.hstack(parts)[mask].tobytes(), pairwise(ends.tolist())
    for absent in paths.absent.data:
        yield b"\0" if absent else start + data[slice(*next(bounds))] + b"\0"


def _encoded(schema: Any, value: Any) -> bytes:
    stream = BytesIO()
    fastavro.schemaless_writer(stream, schema, value)
    return stream.getvalue()


def _by_name(struct: Any) -> dict[str, Any]:
    return dict(zip(struct.__struct_encode_fields__, msgspec.structs.astuple(struct), strict=True))


def _scalar(value: Any) -> Any:
    """As in a JSON prediction, except that an object, a list or a huge number is JSON text."""
    text = encode_json(value)
    plain = json.loads(text)
    if isinstance(plain, dict | list) or (isinstance(plain, int) and abs(plain) >= 2**63):
        return text.decode()
    return plain
