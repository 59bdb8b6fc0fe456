"""Messages through the codec and a real learner, with no broker."""

import json
from dataclasses import dataclass
from types import SimpleNamespace

import pyarrow as pa

from stream_gd.config.messages import MessageSettings
from stream_gd.config.model import ModelSettings
from stream_gd.config.service import ServiceSettings
from stream_gd.formats.codec import Codec
from stream_gd.formats.decode.json_events import JsonReader
from stream_gd.formats.decode.tables import table_fields
from stream_gd.formats.encode.replies import unpacked
from stream_gd.formats.rules.events import read_events
from stream_gd.learning.learner import Learner


def event(i):
    """Row `i` of a stream in which y = 1 + 2·x1 - 3·x2 exactly."""
    x1, x2 = (7 * i % 11 - 5) / 3, (5 * i % 13 - 6) / 7
    return {"x1": x1, "x2": x2, "y": 1 + 2 * x1 - 3 * x2}


def as_bytes(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def to_arrow(rows, writer=pa.ipc.new_stream, compression=None):
    table = pa.Table.from_pylist(rows) if isinstance(rows, list) else rows
    sink = pa.BufferOutputStream()
    with writer(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as out:
        out.write_table(table)
    return bytes(sink.getvalue())


def from_arrow(value):
    return pa.ipc.open_stream(value).read_all().to_pylist()


def records(values, keys=None, headers=None, timestamps=None, start=0):
    count = len(values)
    return SimpleNamespace(
        partition=("samples", 2),
        values=list(map(as_bytes, values)),
        keys=keys or [None] * count,
        offsets=range(start, start + count),
        timestamps=timestamps or [1_700_000_000_000] * count,
        headers=headers or [None] * count,
    )


@dataclass
class Message:
    value: bytes | None
    key: bytes | None
    headers: list

    @property
    def json(self):
        return json.loads(self.value)

    @property
    def size(self):
        parts = [self.value, self.key, *(part for header in self.headers for part in header)]
        return sum(len(part or b"") for part in parts)

    def note(self, name):
        """One of a dead letter's own headers."""
        return dict(self.headers)[f"stream-gd-{name}"].decode()


class Pipeline:
    """Takes model and message settings together, and collects all that comes out."""

    def __init__(self, **settings):
        own = {name: settings.pop(name) for name in settings.keys() & MessageSettings.model_fields}
        named = {
            name: settings.pop(name) for name in settings.keys() & ServiceSettings.model_fields
        }
        model = ModelSettings(**{"target": "y", "features": "x1,x2", "window": 50} | settings)
        self.codec = Codec(model, MessageSettings(**own), ServiceSettings(**named))
        self.learner = Learner(model)
        self.events, self.predictions, self.dead_letters = [], [], []
        self.scores = []
        self.learned = self.offset = 0

    def send(self, *values, labels=False, **columns):
        polled = records(values, start=self.offset, **columns)
        for batch in self.codec.decode(polled, labels=labels):
            results = self.learner.process(batch.events)
            replies = batch.answer(results)
            assert len(replies.rejections) >= results.tally.outcomes["rejected"]
            self.events.append(batch.events)
            self.learned += results.tally.outcomes["learned"]
            self.predictions += _messages(replies.predictions)
            self.scores += _messages(batch.scores(results))
            self.dead_letters += _messages(replies.dead_letters)
        self.offset += len(values)
        return self

    @property
    def answers(self):
        return [message.json for message in self.predictions]

    @property
    def causes(self):
        return {int(letter.note("offset")): letter.note("cause") for letter in self.dead_letters}

    @property
    def values(self):
        return [row for events in self.events for row in events.values.tolist()]

    @property
    def fit(self):
        optimal = self.learner.publish().document("default").optimal
        return [optimal.intercept, *optimal.weights.values()]


def _messages(packs):
    return [
        Message(value, key, list(own or ()))
        for out in unpacked(packs)
        for value, key, own in zip(
            out.values, out.keys, out.headers or [()] * len(out), strict=True
        )
    ]


def read_lines(lines, model):
    fields = JsonReader(model.event_fields).read_lines(lines, model)
    return read_events(model, fields), fields.rejections


def read_table(table, model):
    fields = table_fields(table, model)
    return read_events(model, fields), fields.rejections


DAY = 86400
PATHS = {"target": "y", "features": "", "time": "t", "key": "shop", "planned": "promo"}
PATHS |= {"horizon": "3d", "step": "1d", "quantiles": "0.1,0.9", "interval": 0.5}


def sales(days):
    """Two shops, which sell half as much again on a promotion."""
    return [
        {"t": day * DAY, "shop": shop, "promo": promo, "y": size * (2 + promo) + day % 4}
        for day in range(days)
        for shop, size in (("a", 10), ("b", 500))
        for promo in [(day * day + size) % 11 < 4]
    ]


def announced(rows, days=3):
    """With the plans that replay would announce, each just ahead of the rows that need it."""
    plans = [(row["t"] - days * DAY, 0, row | {"y": None}) for row in rows]
    events = [(row["t"], 1, row) for row in rows if row["y"] is not None]
    return [row for *_, row in sorted(plans + events, key=lambda each: each[:2])]
