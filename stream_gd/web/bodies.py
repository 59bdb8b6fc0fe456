"""The bodies of requests and answers, as /openapi.json describes them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

import msgspec
from pydantic import BaseModel, Field, create_model
from starlette.responses import Response

from stream_gd.config.fields import Roles
from stream_gd.formats.encode.prediction import (
    STATUS_NAMES,
    STEP_FIELDS,
    OutputField,
    Place,
    fields_in,
)
from stream_gd.learning.document import ModelDocument
from stream_gd.service.status.worker_status import Phase


@dataclass(frozen=True, slots=True)
class Error:
    error: str


@dataclass(frozen=True, slots=True)
class Weights(ModelDocument):
    """The model document. `diagnosis` says why nothing is learned, if events arrive in vain."""

    diagnosis: str | None

    @classmethod
    def of(cls, document: ModelDocument, diagnosis: str | None) -> "Weights":
        known = {field.name: getattr(document, field.name) for field in fields(document)}
        return cls(**known, diagnosis=diagnosis)


@dataclass(frozen=True, slots=True)
class Health:
    status: Phase
    detail: str


def _declare(field: OutputField) -> Any:
    kinds = {"double": float, "string": str, "boolean": bool, "map": dict[str, float]}
    special = {
        "id": Any,
        "contributions": dict[str, float | dict[str, float]],
        "status": Literal[tuple(STATUS_NAMES)],
    }
    kind: Any = (
        list[Step] if field.kind == "array" else special.get(field.name) or kinds[field.kind]
    )
    if field.required:
        return kind, Field(description=field.meaning)
    if kind is bool:
        return kind, Field(False, description=field.meaning)
    return kind | None, Field(None, description=field.meaning)


def _model(name: str, own: Iterable[OutputField]) -> Any:
    return create_model(name, __config__={"extra": "forbid"}, **{f.name: _declare(f) for f in own})


Step: Any = _model("Step", STEP_FIELDS)
Prediction: Any = _model("Prediction", fields_in(Place.HTTP))
Forecast: Any = _model(
    "Forecast", [f for f in fields_in(Place.HTTP) if f.name in ("model", "path")]
)


class Rejected(BaseModel, extra="forbid"):
    """Stands in a list of answers for an event that could not be predicted."""

    status: Literal["rejected"]
    cause: str
    reason: str


def request_body(own: Roles, most: int) -> dict[str, Any]:
    """An OpenAPI request body with this service's own fields."""
    inputs = {
        name: {"type": ["number", "null"] if roles == {"number"} else ["string", "number", "null"]}
        for name, roles in own.items()
    }
    event = {"title": "Event", "type": "object", "properties": inputs}
    events = {"type": "array", "items": event, "maxItems": most}
    return {
        "required": True,
        "content": {"application/json": {"schema": {"oneOf": [event, events]}}},
    }


def json(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    """Encoded here, since FastAPI's own way validates each answer again."""
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def error(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return json(Error(message), status, headers)
