"""The bodies of `POST /predict` and `POST /forecast`, and their answers."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_gd.config.expressions import Role
from stream_gd.config.fields import KAFKA_KEY
from stream_gd.config.model import MAX_MAGNITUDE, ModelSettings
from stream_gd.formats.decode.json_events import JsonReader
from stream_gd.formats.encode.json_objects import encode_json, to_structs
from stream_gd.formats.encode.prediction import Paths, Place, output_columns
from stream_gd.formats.rules.events import read_events
from stream_gd.formats.rules.fields import Column, FieldReader
from stream_gd.formats.rules.values import Unreadable as BadRequest
from stream_gd.learning.events import Events, Records
from stream_gd.learning.results import Results

__all__ = ["MAX_REQUEST_EVENTS", "BadRequest", "Request", "RequestCodec"]

MAX_REQUEST_EVENTS = 10_000


@dataclass(frozen=True, slots=True)
class Request:
    events: Events
    ids: Sequence[Any] | None
    is_list: bool

    def answer(self, results: Results) -> bytes:
        """JSON. In a list, a bad event is answered in its place; alone, it is a `BadRequest`."""
        rejections = results.rejections
        if rejections and not self.is_list:
            raise BadRequest(*rejections[0])
        columns = output_columns(Place.HTTP, self.events, results, id=self.ids)
        rows = list(to_structs(columns, np.ones(len(self.events), bool)))
        for row, rejection in rejections.items():
            rows[row] = {"status": "rejected", **rejection._asdict()}
        return encode_json(rows if self.is_list else rows[0])


class RequestCodec:
    """Thread-safe."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings.model_copy(update={"upsert": False})  # a question deletes nothing
        self._json = JsonReader(settings.event_fields)
        self._unknown = settings.label_fields.keys() - settings.request_fields.keys()

    def answer(
        self, body: bytes, predict: Callable[[Events], Results], key: str | None = None
    ) -> bytes:
        request = self.decode(body, key)
        return request.answer(predict(request.events))

    def decode(self, body: bytes, key: str | None = None) -> Request:
        """An event or a list of them. `key` names the model, in place of the events' own keys."""
        settings = self._settings
        if settings.key == KAFKA_KEY and key is None:
            raise BadRequest(
                "missing_key", "models go by the Kafka key, so name one with ?model=KEY"
            )
        listed = self._json.unlist(body, MAX_REQUEST_EVENTS)
        is_list = listed is not None
        texts = [body] if listed is None else listed
        column, rejected = self._json.columns(texts)

        def without_target(name: str, role: Role) -> Column:
            """Nothing is learned here, so a placeholder in the target does no harm."""
            return [None] * len(texts) if name in self._unknown else column(name, role)

        fields = FieldReader(settings, without_target, len(texts), rejected)
        events = read_events(settings, fields)
        if settings.key and key is not None:
            events = replace(events, keys=[key] * len(texts))
        if not settings.time:
            events = replace(events, times=np.full(len(texts), time.time()))
        ids = fields.as_sent(*settings.id_fields) if len(settings.id_fields) == 1 else events.ids
        return Request(events, ids, is_list)

    def plans(self, body: bytes, key: str) -> Events:
        """Plans to try. One bad record spoils them all, as they make one answer."""
        settings, events = self._settings, self.decode(body, key).events
        if events.plans is None or events.times is None or not settings.time:
            raise BadRequest("no_plans", "trying plans needs --planned and --time")
        faults = {
            f"the time field {settings.time!r} is missing": np.isnan(events.times),
            f"it has none of {', '.join(map(repr, settings.planned))}": np.isnan(events.plans).all(
                1
            ),
            f"a value is beyond {MAX_MAGNITUDE:g}": (abs(events.plans) > MAX_MAGNITUDE).any(1),
        }
        found = [(row, why.reason) for row, why in events.rejections.items()]
        found += [(int(rows.argmax()), why) for why, rows in faults.items() if rows.any()]
        if found:
            raise BadRequest("bad_plan", f"plan {found[0][0] + 1}: {found[0][1]}")
        return events

    def forecast(self, key: str, path: Records) -> bytes:
        columns = {"model": key, "path": Paths.of(path[None], self._settings.quantiles)}
        return encode_json(next(to_structs(columns, np.ones(1, bool))))
