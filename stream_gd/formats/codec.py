"""A poll's records to batches of events. Each message's first bytes say what format it is in."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from itertools import chain, compress, count, groupby, islice
from typing import Any

from stream_gd.config.messages import MessageSettings
from stream_gd.config.model import MAX_WEIGHTS, ModelSettings
from stream_gd.config.service import ServiceSettings
from stream_gd.formats.batches import JsonArrays, MessageBatch, Origin, SingleEvents
from stream_gd.formats.decode.json_events import (
    JsonReader,
    is_array,
    listed_events,
    parse_key,
    parse_record,
    split_array,
)
from stream_gd.formats.decode.projection import field_names
from stream_gd.formats.encode.json_objects import json_messages
from stream_gd.formats.encode.prediction import Encoder, passed_names
from stream_gd.formats.encode.replies import Headers, Records, Replier, longest
from stream_gd.formats.registry import SCHEMA_ID_HEADER, WIRE_MAGIC, open_registry
from stream_gd.formats.rules.deletes import delete_fields, tombstone_record
from stream_gd.formats.rules.fields import ColumnSource
from stream_gd.formats.rules.values import MAX_TEXT, Rejections, Unreadable

MAX_BATCH_ROWS = 100_000
"""Events in one message."""

_ARROW_MAGIC = (b"\xff\xff\xff\xff", b"ARROW1")
_ROWS_AT_ONCE = 10_000
_SAMPLES = 16
_SINGLE, _ARRAY, _ARROW = range(3)


class Codec:
    """Reads events from messages, and answers them. Use it from one thread."""

    def __init__(
        self, model: ModelSettings, messages: MessageSettings, service: ServiceSettings
    ) -> None:
        self._service = service
        self._model = model
        self._max_size = int(messages.max_input_size)
        self._passed = passed_names(model, messages.pass_fields)
        wanted = model.event_fields, delete_fields(model), model.sources(messages.pass_fields)
        self._json, fields = JsonReader(*wanted), list(chain(*wanted))
        self._replier = Replier(messages)
        self._registry = open_registry(messages, fields) if messages.schema_registry else None
        self._avro_topic = service.output_topic if messages.output_format == "avro" else None
        self._encode: Encoder = json_messages
        self._samples: deque[Callable[[], Iterable[str]]] = deque(maxlen=_SAMPLES)

    def decode(self, records: Records, *, labels: bool = False) -> Iterator[MessageBatch]:
        """The records' events, in order. `labels` says that they are from the label topic.

        This call raises `RegistryUnavailable` before any event is given out, and can be repeated.
        Messages of many events are opened during the iteration, which bounds the memory used.
        """
        if self._registry and self._avro_topic:
            self._encode = self._registry.avro_writer(self._avro_topic, self._passed)
            self._avro_topic = None
        origin = Origin(records, labels, self._model, self._service, self._passed, self._replier)
        headed: list[int] = []
        if self._registry and any(records.headers):
            headed = list(compress(count(), map(_schema_header, records.headers)))
        if not headed and (columns := self._read_usual(records)):
            return iter([self._singles(origin, range(len(records.values)), columns, {})])
        rows, odd = self._json.read_plain(records.values, self._max_size)
        kinds = [_SINGLE] * len(rows)
        rejected: Rejections = {}
        with self._registry.attempt() if self._registry else nullcontext():
            for message in sorted({*odd, *headed}):
                rows[message] = self._json.projection.blank
                try:
                    kinds[message] = self._read_odd(records, message, rows)
                except Unreadable as error:
                    is_delete = error.cause == "tombstone" and self._model.upsert and not labels
                    if is_delete and (record := self._read_tombstone(records, message)):
                        rows[message] = self._json.projection.row(record)
                    else:
                        rejected[message] = error.rejection
        return self._batches(origin, kinds, rows, rejected)

    def fields_seen(self) -> list[str]:
        """The fields of an event from each of the last few batches."""
        names: dict[str, None] = {}
        for sample in self._samples:
            with suppress(Unreadable):
                names |= dict.fromkeys(sample())
        return [name[:MAX_TEXT] for name in islice(names, MAX_WEIGHTS)]

    def _read_usual(self, records: Records) -> ColumnSource | None:
        """All at once, if no message needs `_read_odd`."""
        if self._registry and longest(records.values) <= self._max_size:
            topic, projection = records.partition[0], self._json.projection
            if columns := self._registry.read_all(topic, records.values, projection):
                return columns
        return self._json.read_usual(records.values, self._max_size)

    def _read_odd(self, records: Records, message: int, rows: list[Any]) -> int:
        """Say what kind of message it is, and if it is one event, put that in `rows`."""
        value = records.values[message]
        if value is None:
            raise Unreadable("tombstone", "the message is a tombstone: it has no value")
        if len(value) > self._max_size:
            raise Unreadable(
                "too_large",
                f"the message has {len(value):,} bytes, over --max-input-size ({self._max_size:,})",
            )
        header = self._registry and _schema_header(records.headers[message])
        if header or value.startswith(WIRE_MAGIC):
            record = self._read_registered(records.partition[0], value, header or None)
            is_json = isinstance(record, bytes)
            rows[message] = (self._json.read_one if is_json else self._json.projection.row)(record)
        elif value.startswith(_ARROW_MAGIC):
            return _ARROW
        elif is_array(value):
            return _ARRAY
        elif not value:
            raise Unreadable("empty", "the message is empty")
        else:
            rows[message] = self._json.read_one(value)
            if rows[message] == self._json.projection.blank and listed_events(value):
                return _ARRAY
        return _SINGLE

    def _read_tombstone(self, records: Records, message: int) -> dict[str, Any] | None:
        key: Any = records.keys[message]
        try:
            if key and key.startswith(WIRE_MAGIC):
                key = self._read_registered(records.partition[0], key, None)
            if isinstance(key, bytes):
                key = parse_key(key)
        except Unreadable:
            return None
        return tombstone_record(self._model, key)

    def _read_registered(self, topic: str, value: bytes, header: bytes | None) -> Any:
        if not self._registry:
            raise Unreadable(
                "needs_registry",
                "the message is not JSON; if it is Avro, Protobuf or JSON Schema in Confluent's "
                "wire format, set --schema-registry",
            )
        return self._registry.read(topic, value, header)

    def _batches(
        self, origin: Origin, kinds: list[int], rows: list[Any], rejected: Rejections
    ) -> Iterator[MessageBatch]:
        start = 0
        for kind, run in groupby(kinds):
            messages = range(start, start := start + len(list(run)))
            if kind == _ARRAY:
                yield from self._arrays(origin, messages)
            elif kind == _ARROW:
                yield from (self._arrow(origin, message) for message in messages)
            else:
                bad = filter(rejected.__contains__, messages if rejected else ())
                own = {message - messages.start: rejected[message] for message in bad}
                columns = self._json.projection.columns(rows[messages.start : messages.stop])
                yield self._singles(origin, messages, columns, own)

    def _singles(
        self, origin: Origin, messages: range, columns: ColumnSource, rejected: Rejections
    ) -> MessageBatch:
        last = next((row for row in reversed(range(len(messages))) if row not in rejected), None)
        if last is not None:
            header = self._registry and _schema_header(origin.records.headers[messages[last]])
            topic, value = origin.records.partition[0], origin.records.values[messages[last]]
            self._sample(origin, self._names_in, topic, value, header)
        return SingleEvents(origin, messages, columns, rejected, self._encode)

    def _refused(self, origin: Origin, message: int, error: Unreadable) -> MessageBatch:
        blank = self._json.projection.columns([self._json.projection.blank])
        return self._singles(origin, range(message, message + 1), blank, {0: error.rejection})

    def _arrays(self, origin: Origin, messages: range) -> Iterator[MessageBatch]:
        """Small arrays are read together, as a batch has a fixed cost."""
        texts: list[bytes] = []
        sizes: list[int] = []
        for message in messages:
            refusal = None
            try:
                elements = split_array(origin.records.values[message] or b"", MAX_BATCH_ROWS)
            except Unreadable as error:
                elements, refusal = [], error
            texts += elements
            sizes.append(len(elements))
            if refusal or len(texts) >= _ROWS_AT_ONCE or message == messages[-1]:
                if texts:
                    self._sample(origin, self._names_in, "", texts[-1], None)
                    held = range(message + 1 - len(sizes), message + 1)
                    yield JsonArrays(origin, held, sizes, *self._json.columns(texts))
                texts, sizes = [], []
            if refusal:
                yield self._refused(origin, message, refusal)

    def _arrow(self, origin: Origin, message: int) -> MessageBatch:
        from stream_gd.formats.arrow_batches import ArrowTable  # PyArrow is slow to import

        try:
            table = ArrowTable(origin, message, self._max_size, MAX_BATCH_ROWS)
        except Unreadable as error:
            return self._refused(origin, message, error)
        self._sample(origin, list, table.field_names)
        return table

    def _sample(self, origin: Origin, names: Callable[..., Iterable[str]], *source: Any) -> None:
        if not origin.labels_only:
            self._samples.append(partial(names, *source))

    def _names_in(self, topic: str, value: bytes, header: bytes | None) -> list[str]:
        registered = header or value.startswith(WIRE_MAGIC)
        record = self._read_registered(topic, value, header) if registered else value
        return field_names(parse_record(record) if isinstance(record, bytes) else record)


def _schema_header(headers: Headers | None) -> bytes | None:
    """Newer serializers can put the schema's id in a header instead of before the value."""
    return dict(headers).get(SCHEMA_ID_HEADER) if headers else None
