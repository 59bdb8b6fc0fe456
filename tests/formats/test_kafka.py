"""Every kind of message through `stream-gd run` and a real broker."""

import re
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext

from tests.support.messages import Message, Pipeline, as_bytes, event, from_arrow, to_arrow
from tests.support.programs import HTTP, background, eventually, without_settings
from tests.support.registry import BY_TOPIC, avro_writer

pytestmark = pytest.mark.parametrize("client", ["confluent"])

TRACE = ("traceparent", b"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")


class Service:
    def __init__(self, broker, name, log):
        self.broker, self.name, self.log = broker, name, log
        broker.create_topic(f"{name}-in", 1, {"max.message.bytes": "5000000"})

    @property
    def url(self):
        return eventually(lambda: re.search(r"http://127\.0\.0\.1:\d+", self.log.read_text()))[0]

    def send(self, values, headers=None):
        with closing(self.broker.producer()) as producer:
            count = len(values)
            producer.send(f"{self.name}-in", values, [b"key"] * count, headers=[headers] * count)
            producer.flush()

    def read(self, suffix, enough):
        (partition,) = eventually(lambda: self.broker.partitions(f"{self.name}-{suffix}"))
        messages = []

        def poll():
            for batch in reader.poll(0.1):
                for value, key, headers in zip(
                    batch.values, batch.keys, batch.headers, strict=True
                ):
                    messages.append(Message(value, key, list(headers or ())))
            return enough(messages)

        with closing(self.broker.reader(self.name)) as reader:
            reader.assign({partition: 0})
            eventually(poll)
        return messages


@pytest.fixture
def start(broker, bootstrap, client, unique, tmp_path):
    def start(*flags, **environment):
        service = Service(broker, name := unique("formats"), tmp_path / "log")
        command = [
            *(Path(sys.executable).with_name("stream-gd"), "run", "--no-baseline", *flags),
            *("--bootstrap", bootstrap, "--client", client, "--http", "127.0.0.1:0"),
            *("--name", name, "--input-topic", f"{name}-in", "--output-topic", f"{name}-out"),
            *("--target", "y", "--features", "x1,x2", "--window", "50"),
        ]
        log = running.enter_context(service.log.open("w"))
        running.enter_context(background(command, stderr=log, env=without_settings() | environment))
        return service

    with ExitStack() as running:
        yield start


def test_batches_context_and_dead_letters(start):
    rows = [event(i) | {"order": i} for i in range(20_000)]
    junk = b"x" * 999_000
    values = [as_bytes(rows[0]), None, junk, as_bytes([*rows[1:9], 5]), to_arrow(rows[9:])]
    service = start("--pass-fields", "order", "--emit-weights")
    service.send(values, headers=[TRACE, ("other", b"")])

    def finished(messages):
        return len(messages) > 2 and from_arrow(messages[-1].value)[-1]["order"] == 19_999

    single, array, *tables = predictions = service.read("out", finished)
    answers = [single.json, *array.json, *(row for t in tables for row in from_arrow(t.value))]
    assert len(tables) > 1
    assert [answer["order"] for answer in answers] == list(range(20_000))
    expected = Pipeline().send(*rows).answers
    assert [row["prediction"] for row in answers] == [row["prediction"] for row in expected]
    assert all((message.key, message.headers) == (b"key", [TRACE]) for message in predictions)

    tombstone, cut, batch = service.read("rejected", lambda messages: len(messages) >= 3)
    assert (tombstone.value, tombstone.note("offset"), tombstone.headers[0]) == (None, "1", TRACE)
    assert junk.startswith(cut.value)
    assert int(cut.note("truncated")) > len(junk)
    assert (batch.value, batch.note("rows")) == (values[3], "8")


def test_avro_waits_for_the_registry_and_loses_nothing(start, registry):
    rows = [event(i) for i in range(100)]
    values = list(map(avro_writer(registry), rows))
    registry.outage = 503
    flags = ("--schema-registry", registry.url, "--output-format", "avro")
    service = start(*flags, STREAM_GD_SCHEMA_REGISTRY_TOKEN="hunter2")
    service.send(values)
    ready = f"{service.url}/readyz"
    eventually(lambda: "schema registry" in HTTP.get(ready).text)
    assert HTTP.get(ready).status_code == 503

    registry.outage = None
    messages = service.read("out", lambda messages: len(messages) >= len(rows))
    read, context = AvroDeserializer(registry.client(), conf=BY_TOPIC), f"{service.name}-out"
    answers = [read(message.value, SerializationContext(context, "value")) for message in messages]
    expected = Pipeline().send(*rows).answers
    assert [row["prediction"] for row in answers] == [row["prediction"] for row in expected]
    eventually(lambda: HTTP.get(ready).status_code == 200)
    assert "hunter2" not in service.log.read_text()
