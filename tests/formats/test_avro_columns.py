"""Avro read a poll at a time, against the same messages read one by one."""

import json
from io import BytesIO
from itertools import count
from random import Random

import fastavro
import pytest

from stream_gd.config.fields import ValueSettings
from stream_gd.formats.decode.avro import AvroReader
from stream_gd.formats.decode.projection import Projection
from stream_gd.formats.rules.fields import FieldReader
from stream_gd.formats.rules.values import Unreadable
from tests.support.registry import avro_record

SCALARS = [
    ("boolean", [True, False]),
    ("int", [0, -7, 2**31 - 1]),
    ("long", [3, -(2**62), 2**53 + 1]),
    ("float", [0.1, -2.5]),
    ("double", [0.1, 1e300, float("nan")]),
    ("string", ["", " 1.5", "né", "2024-03-05"]),
    ({"type": "long", "logicalType": "timestamp-millis"}, [0, 1_700_000_000_123]),
    ({"type": "int", "logicalType": "date"}, [19_000]),
    ({"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}, [17 * 10**14]),
]


def made_up(random, names, depth=0):
    """A type, a function that draws a value of it, and the names of the fields inside."""
    kind = random.choice(["scalar"] * 4 + ["enum", "array", "map", "record"] * (depth < 3))
    if kind == "record" or not depth:
        parts = {name: made_up(random, names, depth + 1) for name in "abcd"[: random.randint(1, 4)]}
        schema = avro_record(f"R{next(names)}", **{name: each[0] for name, each in parts.items()})
        inner = [name + field for name, each in parts.items() for field in each[2]]
        draw = lambda: {name: each[1]() for name, each in parts.items()}  # noqa: E731
        fields = [f".{name}" for name in inner]
    elif kind in ("array", "map"):
        items, one, _ = made_up(random, names, depth + 1)
        schema, fields = {"type": kind, "items" if kind == "array" else "values": items}, []
        draw = lambda: [one(), one()] if kind == "array" else {"k": one()}  # noqa: E731
    else:
        enum = {"type": "enum", "name": f"E{next(names)}", "symbols": ["N", "S"]}, "NS"
        (schema, values), fields = enum if kind == "enum" else random.choice(SCALARS), [""]
        draw = lambda: random.choice(values)  # noqa: E731
    if depth and random.random() < 0.5:
        return random.sample(["null", schema], 2), lambda: random.choice([None, draw()]), fields
    return schema, draw, fields


def written(schema, record):
    stream = BytesIO()
    fastavro.schemaless_writer(stream, schema, record)
    return stream.getvalue()


def spoiled(random, payload):
    at = random.randrange(len(payload))
    junk = random.choice([b"", random.randbytes(1), written("long", -(2 ** random.randrange(63)))])
    return random.choice([payload[:at] + junk + payload[at + 1 :], payload[:at], payload + junk])


def all_readings(columns, names, rows):
    readings = []
    for way in ("numbers", "texts", "times", "as_sent"):
        fields = FieldReader(ValueSettings(), columns, rows)
        readings += [[repr(list(getattr(fields, way)(name))) for name in names], fields.rejections]
    return readings


def test_a_poll_reads_as_its_messages_do_or_is_refused(capfd):
    for seed in range(300):
        random = Random(seed)
        schema, draw, fields = made_up(random, count())
        names = [name[1:] for name in fields if random.random() < 0.7] + ["absent"]
        reader = AvroReader(json.dumps(schema), {}, names)
        projection = Projection({name: {"text"} for name in names})
        sound = [written(schema, draw()) for _ in range(4)]
        assert reader.read_all(sound, projection), seed
        for last in [sound[0], *(spoiled(random, sound[0]) for _ in range(8))]:
            columns = reader.read_all([*sound, last], projection)
            try:
                rows = [projection.row(reader(payload)) for payload in [*sound, last]]
            except Unreadable:
                assert columns is None, seed
                continue
            expected = all_readings(projection.columns(rows), names, len(rows))
            assert not columns or all_readings(columns, names, len(rows)) == expected, seed
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "kind", "value"),
    [
        ("a", "bytes", b"7"),
        ("a", ["null", "long", "string"], "x"),
        ("a", ["null", "Sample"], {"a": None}),
        ("a", {"type": "array", "items": "long"}, [1, 2]),
        ("a-b", "long", 7),
    ],
)
def test_a_poll_of_any_other_schema_is_still_read_at_once(name, kind, value):
    schema = avro_record(**{name: kind})
    reader, projection = AvroReader(json.dumps(schema), {}, [name]), Projection({name: {"text"}})
    assert reader.read_all([written(schema, {name: value})], projection)(name, "as sent") == [value]
