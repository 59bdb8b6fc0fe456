"""Messages written by Confluent's own serializers, with schemas in a local registry."""

import base64
import io
import json
import sys
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from itertools import count

import fastavro
import pytest
from confluent_kafka import schema_registry as confluent
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from google.protobuf import descriptor_pool, message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from stream_gd.config.messages import MessageSettings
from stream_gd.errors import SettingError
from stream_gd.formats.registry import RegistryUnavailable
from tests.support.messages import Pipeline, event, to_arrow
from tests.support.registry import BY_TOPIC, SAMPLE, avro_record, avro_writer

STREAM = [event(i) for i in range(20)]
CONTEXT = SerializationContext("samples", "value")

SITE_PROTO = """
name: "site.proto" package: "shop" syntax: "proto3"
message_type { name: "Site" field { name: "size" number: 1 type: TYPE_INT64 } }
"""
SAMPLE_PROTO = """
name: "sample.proto" package: "shop" syntax: "proto3"
dependency: ["site.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto",
             "confluent/type/decimal.proto"]
enum_type { name: "Wind" value { name: "CALM" number: 0 } value { name: "NW" number: 1 } }
message_type {
  name: "Plain"
  field { name: "x1" number: 1 type: TYPE_DOUBLE }
  field { name: "x2" number: 2 type: TYPE_INT32 }
  field { name: "y" number: 3 type: TYPE_DOUBLE }
}
message_type {
  name: "Outer"
  nested_type {
    name: "Rich"
    field { name: "x1" number: 1 type_name: ".google.protobuf.DoubleValue" }
    field { name: "x2" number: 2 type_name: ".confluent.type.Decimal" }
    field { name: "y" number: 3 type: TYPE_DOUBLE proto3_optional: true oneof_index: 0 }
    field { name: "site" number: 4 type_name: ".shop.Site" }
    field { name: "at" number: 5 type_name: ".google.protobuf.Timestamp" }
    field { name: "wind" number: 6 type: TYPE_ENUM type_name: ".shop.Wind" }
    field { name: "tags" number: 7 type: TYPE_STRING label: LABEL_REPEATED }
    field { name: "more" number: 8 type_name: "MoreEntry" label: LABEL_REPEATED }
    nested_type {
      name: "MoreEntry" options { map_entry: true }
      field { name: "key" number: 1 type: TYPE_STRING }
      field { name: "value" number: 2 type: TYPE_DOUBLE }
    }
    oneof_decl { name: "_y" }
  }
}
message_type {
  name: "Flag"
  field { name: "x1" number: 1 type: TYPE_DOUBLE }
  field { name: "x2" number: 2 type: TYPE_INT32 }
  field { name: "y" number: 3 type: TYPE_BOOL }
}
"""


@cache
def protobuf_pool():
    pool = descriptor_pool.Default()
    for text in (SITE_PROTO, SAMPLE_PROTO):
        pool.Add(text_format.Parse(text, FileDescriptorProto()))
    return pool


def protobuf_writer(registry, name):
    kind = message_factory.GetMessageClass(protobuf_pool().FindMessageTypeByName(f"shop.{name}"))
    serialize = ProtobufSerializer(kind, registry.client(), BY_TOPIC)
    return lambda **fields: serialize(kind(**fields), CONTEXT)


def test_avro_gives_the_same_predictions_as_json(registry):
    values = list(map(avro_writer(registry), STREAM))
    before = registry.requests
    run = Pipeline(schema_registry=registry.url).send(*values[:10]).send(*values[10:])
    assert run.answers == Pipeline().send(*STREAM).answers
    assert run.codec.fields_seen() == ["x1", "x2", "y"]
    assert registry.requests == before + 1


def test_schemas_may_evolve_in_mid_stream(registry):
    old = avro_writer(registry, avro_record(x1="int", y="double"))
    new = avro_writer(registry, avro_record(note="string", x2=["null", "double"], x1="double"))
    values = [old({"x1": 1, "y": 5}), new({"note": "", "x2": 3, "x1": 2.5}), {"x1": 4, "x2": 5}]
    run = Pipeline(schema_registry=registry.url).send(*values)
    assert run.values[1:] == [[2.5, 3], [4, 5]]
    assert run.answers[0]["imputed"]


def test_avro_references_logical_types_and_debezium_types(registry):
    price = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    variable = avro_record("Variable", scale="int", value="bytes")
    row = avro_record(
        "Row",
        x1=price,
        x2=variable | {"connect.name": "io.debezium.data.VariableScaleDecimal"},
        day={"type": "int", "connect.name": "io.debezium.time.Date"},
    )
    registry.client().register_schema("row", Schema(json.dumps(row), "AVRO"))
    stamp = {"type": "long", "logicalType": "timestamp-millis"}
    change = avro_record(before=["null", "Row"], after=["null", "Row"], at=stamp)
    schema = Schema(json.dumps(change), "AVRO", [SchemaReference("Row", "row", 1)])
    after = {"x1": Decimal("12.34"), "x2": {"scale": 2, "value": b"\xff\x6a"}, "day": 19723}
    value = AvroSerializer(registry.client(), schema, conf=BY_TOPIC)(
        {"before": None, "after": after, "at": datetime(2024, 1, 1, tzinfo=UTC)}, CONTEXT
    )
    for time in ("at", "after.day"):
        run = Pipeline(schema_registry=registry.url, features="after.x1,after.x2", time=time)
        assert run.send(value).values == [[12.34, -1.5]]
        assert run.events[0].times.tolist() == [1_704_067_200]


def register(registry, schema, subject="samples-value", references=()):
    """The start of a message, for bytes or schemas that Confluent's serializer would refuse."""
    schema = Schema(json.dumps(schema), "AVRO", list(references))
    return b"\0" + registry.client().register_schema(subject, schema).to_bytes(4)


def avro_bytes(schema, value):
    fastavro.schemaless_writer(stream := io.BytesIO(), schema, value)
    return stream.getvalue()


def test_avro_may_be_a_union_of_referenced_schemas(registry):
    kinds = [avro_record("shop.Ride", x1="double", x2="int"), avro_record("shop.Paid", y="double")]
    references = [SchemaReference(kind["name"], kind["name"], 1) for kind in kinds]
    for kind in kinds:
        register(registry, kind, kind["name"])
    start = register(registry, ["shop.Ride", "shop.Paid"], references=references)
    values = [start + avro_bytes(kinds, row) for row in ({"x1": 1.5, "x2": 2}, {"y": 3})]
    run = Pipeline(schema_registry=registry.url).send(*values)
    assert (run.values[0], run.causes) == ([1.5, 2], {1: "no_features"})


def test_only_the_avro_fields_in_use_matter(registry):
    stamp = {"type": "long", "logicalType": "timestamp-millis"}
    odd = {
        "uuid": {"type": "string", "logicalType": "uuid"},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 5},
        "note": "string",
    }
    schema = avro_record(before=avro_record("Row", at=stamp), after="Row", **odd)
    schema["fields"][-1]["default"] = 7
    plain = avro_record(before="long", after="long", uuid="string", price="bytes", note="bytes")
    row = {"before": 2**63 - 1, "after": 86_400_500, "uuid": "", "price": b"\x07", "note": b"\xff"}
    value = register(registry, schema) + avro_bytes(plain, row)
    for features, expected in {"after.at": 86400.5, "price": 7e-5}.items():
        run = Pipeline(schema_registry=registry.url, features=features).send(value)
        assert (run.values, run.causes) == ([[expected]], {})


def test_unused_avro_unions_and_collections_are_passed_over(registry):
    wind = {"type": "enum", "name": "Wind", "symbols": ["N", "S"]}
    tree = avro_record("Tree", kids={"type": "array", "items": "Tree"})
    by_name = {"type": "map", "values": "Wind"}
    schema = avro_record(a=["bytes", "string"], b=["int", wind], c=tree, d=by_name, x1="double")
    row = {"a": "text", "b": "S", "c": {"kids": [{"kids": []}]}, "d": {"k": "S"}, "x1": 1.5}
    run = Pipeline(schema_registry=registry.url, features="x1", categorical="d.k")
    run.send(avro_writer(registry, schema)(row))
    assert (run.values, run.events[0].levels) == ([[1.5]], (["S"],))


def test_an_id_is_looked_up_in_the_context_of_the_topics_subject(registry):
    register(registry, avro_record(x2="double", x1="double"), "other-value")
    registry.contexts["samples-value"] = [{"schema": json.dumps(SAMPLE)}]
    value = b"\0\0\0\0\1" + avro_bytes(SAMPLE, {"x1": 1, "x2": 2, "y": None})
    assert Pipeline(schema_registry=registry.url).send(value).values == [[1, 2]]


def test_a_schema_id_may_be_in_a_header(registry):
    conf = BY_TOPIC | {"schema.id.serializer": confluent.header_schema_id_serializer}
    context = SerializationContext("samples", "value", [])
    value = AvroSerializer(registry.client(), json.dumps(SAMPLE), conf=conf)(STREAM[1], context)
    run = Pipeline(schema_registry=registry.url).send(value, headers=[context.headers])
    assert run.answers == Pipeline().send(STREAM[1]).answers


def test_json_schema(registry):
    number = registry.client().register_schema("samples-value", Schema('{"type":"object"}', "JSON"))
    prefix = b"\0" + number.to_bytes(4)
    values = [prefix + json.dumps(row).encode() for row in STREAM]
    run = Pipeline(schema_registry=registry.url).send(*values, prefix + b"{")
    assert (run.answers, run.causes) == (Pipeline().send(*STREAM).answers, {20: "malformed"})


def test_protobuf_zeros_are_zeros(registry):
    write = protobuf_writer(registry, "Plain")
    run = Pipeline(schema_registry=registry.url).send(write(x1=0, x2=3, y=0), write())
    assert (run.values, run.learned) == ([[0, 3], [0, 0]], 2)
    assert [answer["label"] for answer in run.answers] == [0, 0]


def test_protobuf_optional_nested_and_well_known_fields(registry):
    write = protobuf_writer(registry, "Outer.Rich")
    fields = {
        "x1": {"value": 0},
        "x2": {"value": b"\x04\xd2", "scale": 2},
        "site": {},
        "at": {"seconds": 1_704_067_200, "nanos": 500_000_000},
        "more": {"k": 7},
    }
    run = Pipeline(
        schema_registry=registry.url,
        features="x1,x2,site.size,more.k",
        categorical="wind",
        time="at",
        pass_fields="tags",
    ).send(write(**fields), write(**fields, y=0, wind=1, tags=["a"]))
    assert run.values == [[0, 12.34, 0, 7]] * 2
    assert [(row["label"], row["tags"]) for row in run.answers] == [(None, None), (0, ["a"])]
    assert run.events[0].levels == (["CALM", "NW"],)
    assert run.events[0].times.tolist() == [1_704_067_200.5] * 2


SAMPLE_TEXT = """
syntax = "proto3";
package shop;
import "places/site.proto";
import "google/protobuf/wrappers.proto";
import "confluent/type/decimal.proto";
message Plain {}
message Outer {
  message Rich {
    google.protobuf.DoubleValue x1 = 1;
    confluent.type.Decimal x2 = 2;
    optional double y = 3;
    Site site = 4;
  }
}
"""


@pytest.mark.parametrize("serializes", [False, "alone"])
def test_protobuf_is_compiled_here_if_the_registry_gives_only_text(registry, serializes):
    fields = {"x1": {"value": 2}, "x2": {"value": b"\x04\xd2", "scale": 2}, "site": {"size": 7}}
    body, client = protobuf_writer(registry, "Outer.Rich")(**fields)[5:], registry.client()
    site = 'syntax = "proto3"; package shop; message Site { int64 size = 1; }'
    client.register_schema("site", Schema(site, "PROTOBUF"))
    references = [SchemaReference("places/site.proto", "site", 1)]
    good, bad = (
        client.register_schema("samples-value", Schema(text, "PROTOBUF", references)).to_bytes(5)
        for text in (SAMPLE_TEXT, SAMPLE_TEXT.replace("Site site", "Plot site"))
    )
    registry.serializes = serializes
    run = Pipeline(schema_registry=registry.url, features="x1,x2,site.size")
    run.send(good + body, bad + body)
    assert (run.values[0], run.causes) == ([2, 12.34, 7], {1: "unknown_schema"})


JUNK = b"\0\0\0\x10\0junk"


@pytest.mark.parametrize("subject", ["samples-value", "shop.Sample"])
def test_an_unknown_id_is_a_dead_letter_where_the_registry_calls_it_forbidden(registry, subject):
    good = register(registry, SAMPLE, subject) + avro_bytes(SAMPLE, {"x1": 1, "x2": 2, "y": 3})
    registry.readable = {subject}
    run = Pipeline(schema_registry=registry.url).send(JUNK, good).send(JUNK)
    assert (run.learned, run.causes) == (1, {0: "unknown_schema", 2: "unknown_schema"})


def test_junk_alone_is_a_dead_letter_if_the_topics_subject_may_be_read(registry):
    registry.readable = {"samples-value"}
    assert Pipeline(schema_registry=registry.url).send(JUNK).causes == {0: "unknown_schema"}


def test_no_event_is_discarded_while_a_permission_is_missing(registry):
    old, new = avro_writer(registry), avro_writer(registry, avro_record(x1="double", y="double"))
    values, run = [old(STREAM[0]), new(STREAM[1])], Pipeline(schema_registry=registry.url)
    register(registry, avro_record(z="int"), "other-value")
    for learned, value in enumerate(values, 1):
        registry.readable = {"other-value"}
        with pytest.raises(RegistryUnavailable, match="403; check their permissions"):
            run.send(value)
        registry.readable = {"samples-value"}
        assert (len(run.send(value).answers), run.causes) == (learned, {})


def test_a_token_for_confluent_cloud_goes_with_its_cluster_and_pool(registry):
    value, token = avro_writer(registry)(STREAM[0]), {"schema_registry_token": "hunter2"}
    ids = {"schema_registry_cluster": "lsrc-1", "schema_registry_identity_pool": "pool-2"}
    assert Pipeline(schema_registry=registry.url, **token, **ids).send(value).learned == 1
    sent = [registry.last_headers[n] for n in ("target-sr-cluster", "Confluent-Identity-Pool-Id")]
    assert sent == ["lsrc-1", "pool-2"]
    with pytest.raises(ValueError, match="needs --schema-registry-cluster"):
        MessageSettings(schema_registry="https://psrc-1.eu-west-1.aws.confluent.cloud", **token)


def test_a_missing_extra_is_named(registry, monkeypatch):
    value = protobuf_writer(registry, "Plain")(x1=1)
    monkeypatch.setitem(sys.modules, "stream_gd.formats.decode.protobuf", None)
    with pytest.raises(SettingError, match=r"stream-gd\[protobuf\]"):
        Pipeline(schema_registry=registry.url).send(value)


def test_bad_messages_are_dead_letters(registry):
    avro, proto = avro_writer(registry)(STREAM[0]), protobuf_writer(registry, "Plain")(x1=1)
    chain = avro_writer(registry, avro_record("Link", next=["null", "Link"]))({"next": None})
    nulls = avro_writer(registry, avro_record(gaps={"type": "array", "items": "null"}))(
        {"gaps": []}
    )
    bad = {
        avro[:3]: "malformed",
        avro[:-1]: "malformed",
        avro + b"\0": "malformed",
        chain[:5] + b"\x02" * 100_000 + b"\0": "malformed",
        nulls[:5] + b"\xfe\xff\xff\xff\xff\x7f\0": "unknown_schema",
        proto[:-1]: "malformed",
        proto[:5]: "malformed",
        proto[:5] + b"\x02\x10": "malformed",
        proto[:5] + b"\xff" * 100_000: "malformed",
        b"\0\0\0\x10\0junk": "unknown_schema",
        b"\0\xff\xff\xff\xffjunk": "unknown_schema",
        b"\x01" + b"g" * 20: "unknown_schema",
        avro_writer(registry, "double")(1.5): "not_an_event",
    }
    run = Pipeline(schema_registry=registry.url).send(*bad, avro)
    assert (list(run.causes.values()), run.learned) == (list(bad.values()), 1)


def test_one_bad_message_among_avro_ones_is_still_found(registry):
    values = list(map(avro_writer(registry), STREAM))
    run = Pipeline(schema_registry=registry.url, max_input_size=100).send(values[0])
    for bad in (values[0][:-1], values[0] + b"\0", None, values[0] + bytes(100)):
        run.send(values[1], bad, values[2])
    assert run.causes == {2: "malformed", 5: "malformed", 8: "tombstone", 11: "too_large"}
    assert run.learned == 9


def test_junk_that_names_many_schemas_is_worked_through_in_short_attempts(registry, monkeypatch):
    seconds = count()
    monkeypatch.setattr("stream_gd.formats.registry.client.monotonic", lambda: next(seconds))
    junk = [b"\0" + number.to_bytes(4) for number in range(100, 108)] * 2
    run = Pipeline(schema_registry=registry.url)
    with pytest.raises(RegistryUnavailable):
        run.send(*junk)
    assert len(run.send(*junk).dead_letters) == 16
    assert registry.requests == 16  # each with its subject, and without


@pytest.mark.parametrize("outage", ["hang up", 200, 404, 429, 503])
def test_no_event_is_discarded_while_the_registry_is_down(registry, outage):
    values = [STREAM[0], *map(avro_writer(registry), STREAM[1:])]
    run = Pipeline(schema_registry=registry.url)
    registry.outage = outage
    with pytest.raises(RegistryUnavailable, match=registry.url):
        run.send(*values)
    assert not run.events
    registry.outage = None
    assert (run.send(*values).learned, run.causes) == (20, {})
    registry.outage = outage
    assert run.send(*values).learned == 40


@pytest.mark.parametrize(
    ("settings", "authorization"),
    [
        (
            {"schema_registry_username": "me", "schema_registry_password": "hunter2:!"},
            "Basic " + base64.b64encode(b"me:hunter2:!").decode(),
        ),
        ({"schema_registry_token": "hunter2"}, "Bearer hunter2"),
    ],
)
def test_credentials_are_sent_and_never_shown(registry, settings, authorization):
    value = avro_writer(registry)(STREAM[0])
    run = Pipeline(schema_registry=registry.url, **settings)
    registry.authorization = "something else"
    with pytest.raises(RegistryUnavailable, match="401; check its credentials") as caught:
        run.send(value)
    assert authorization.split()[1] not in str(caught.value)
    registry.authorization = authorization
    assert run.send(value).learned == 1


def test_predictions_as_avro_say_what_json_ones_do(registry):
    rows = [row | {"id": i, "tags": ["a"], "n": i} for i, row in enumerate([*STREAM, {"x1": 1}])]
    settings = {"id": "id", "emit_weights": True, "pass_fields": "tags,n"}
    run = Pipeline(schema_registry=registry.url, output_format="avro", **settings).send(*rows)
    read = AvroDeserializer(registry.client(), conf=BY_TOPIC)
    assert list(registry.subjects) == ["predictions-value"]
    absent = {
        "lower": None,
        "upper": None,
        "imputed": False,
        "extrapolated": False,
        "stale": False,
        "forecast_time": None,
        "quantiles": None,
        "unplanned": False,
        "path": None,
    }
    for message, row in zip(run.predictions, Pipeline(**settings).send(*rows).answers, strict=True):
        del row["tags"]
        own = {"id": str(row["id"]), "fields": {"tags": '["a"]', "n": row.pop("n")}}
        assert (
            read(message.value, SerializationContext("predictions", "value")) == absent | row | own
        )


def test_avro_output_has_the_quantiles_of_json(registry):
    rows, given = [event(i) | {"y": i % 5} for i in range(150)], {"quantiles": "0.1,0.9"}
    run = Pipeline(schema_registry=registry.url, output_format="avro", **given).send(*rows)
    read = AvroDeserializer(registry.client(), conf=BY_TOPIC)
    context = SerializationContext("predictions", "value")
    found = [read(message.value, context)["quantiles"] for message in run.predictions]
    assert found == [answer["quantiles"] for answer in Pipeline(**given).send(*rows).answers]
    assert (found[0], list(found[-1])) == (None, ["0.1", "0.9"])


def test_true_and_false_are_labels_in_every_kind_of_message(registry):
    rows = [{"x1": 1.0, "x2": 2, "y": y} for y in (True, False)]
    avro = avro_writer(registry, avro_record(x1="double", x2="int", y="boolean"))
    protobuf = protobuf_writer(registry, "Flag")
    for values in rows, [to_arrow(rows)], map(avro, rows), [protobuf(**row) for row in rows]:
        (events,) = Pipeline(schema_registry=registry.url).send(*values).events
        assert events.labels.tolist() == [1, 0]


def test_avro_output_waits_for_the_registry_and_refuses_a_subject_in_other_use(registry):
    run = Pipeline(schema_registry=registry.url, output_format="avro")
    for registry.outage, error in ((503, RegistryUnavailable), (409, SettingError)):
        with pytest.raises(error):
            run.send(STREAM[0])
    registry.outage = None
    assert run.send(STREAM[0]).predictions[0].value.startswith(b"\0\0\0\0\1")
