"""Predictions as Avro."""

import json
from collections.abc import Callable, Collection
from io import BytesIO
from typing import Any

import fastavro
import msgspec

from stream_gd.formats.encode.json_objects import encode_json
from stream_gd.formats.encode.prediction import OutputField, Place, fields_in
from stream_gd.formats.rules.values import to_text

_PASSED = {"type": "map", "values": ["null", "boolean", "long", "double", "string"]}


def _declare(field: OutputField) -> dict[str, Any]:
    if field.required:
        return {"name": field.name, "type": field.kind}
    if field.kind == "boolean":
        return {"name": field.name, "type": "boolean", "default": False}
    kind = {"type": "map", "values": "double"} if field.kind == "map" else field.kind
    return {"name": field.name, "type": ["null", kind], "default": None}


PREDICTION = json.dumps(
    {
        "type": "record",
        "name": "Prediction",
        "namespace": "stream_gd",
        "fields": [
            # Batches are answered in kind, so no Avro prediction has a row.
            *(_declare(field) for field in fields_in(Place.TOPIC) if field.name != "row"),
            {"name": "fields", "type": ["null", _PASSED], "default": None},
        ],
    }
)
"""The same whatever the settings, so that changing them never breaks a consumer."""


def writer(prefix: bytes, passed: Collection[str]) -> Callable[[Any], bytes]:
    """From a prediction's struct to a message."""
    schema = fastavro.parse_schema(json.loads(PREDICTION))

    def write(prediction: Any) -> bytes:
        record = _by_name(prediction)
        fields = {name: _scalar(record.pop(name)) for name in passed}
        record = {name: value for name, value in record.items() if value == value}  # NaN is null
        if quantiles := record.get("quantiles"):
            record["quantiles"] = _by_name(quantiles)
        record |= {"id": to_text(record.get("id")), "fields": fields or None}
        stream = BytesIO()
        fastavro.schemaless_writer(stream, schema, record)
        return prefix + stream.getvalue()

    return write


def _by_name(struct: Any) -> dict[str, Any]:
    return dict(zip(struct.__struct_encode_fields__, msgspec.structs.astuple(struct), strict=True))


def _scalar(value: Any) -> Any:
    """As in a JSON prediction, except that an object, a list or a huge number is JSON text."""
    text = encode_json(value)
    plain = json.loads(text)
    if isinstance(plain, dict | list) or (isinstance(plain, int) and abs(plain) >= 2**63):
        return text.decode()
    return plain
