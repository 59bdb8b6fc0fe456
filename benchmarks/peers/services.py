"""Exactly-once consumer loops: `services.py NAME BOOTSTRAP INPUT GROUP`.

Each commits its predictions, a copy of its model and its offsets in one transaction, as often as
stream-gd does in a backlog, with the same compression, JSON library and fetch tuning.
"""

import pickle
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.peers.learners import river_model

COMMIT_SECONDS = 0.5
FETCHING = {"fetch.queue.backoff.ms": 5, "fetch.wait.max.ms": 50}
SENDING = {"compression.type": "lz4", "linger.ms": 20, "queue.buffering.max.messages": 10**6}

decode, encode = msgspec.json.Decoder().decode, msgspec.json.Encoder().encode

Model = tuple[Callable[[bytes, int], bytes], Callable[[], bytes]]
"""How to answer a message at an offset, and how to save the model."""


def river() -> Model:
    model = river_model()

    def answer(value: bytes, offset: int) -> bytes:
        event = decode(value)
        label = event.pop("y")
        prediction = model.predict_one(event)
        model.learn_one(event, label)
        return encode({"offset": offset, "prediction": prediction, "label": label})

    return answer, lambda: pickle.dumps(model)


def vowpal_wabbit() -> Model:
    from vowpalwabbit import Workspace

    model = Workspace(quiet=True)
    as_line = bytes.maketrans(b",{}", b"   ")

    def answer(value: bytes, offset: int) -> bytes:
        label = (event := decode(value)).pop("y")
        example = model.parse(f"{label} |{encode(event).translate(as_line).decode()}")
        model.learn(example)
        prediction = example.get_simplelabel_prediction()
        model.finish_example(example)
        return encode({"offset": offset, "prediction": prediction, "label": label})

    def save() -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model"))
            return path.read_bytes()

    return answer, save


def copy() -> Model:
    return lambda value, offset: value, bytes


def on_confluent(model: Model, bootstrap: str, topic: str, group: str) -> None:
    from confluent_kafka import Consumer, Producer

    (answer, save), cluster, output = model, {"bootstrap.servers": bootstrap}, f"{group}-out"
    reading = {"group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer(cluster | reading | FETCHING)
    producer = Producer(cluster | SENDING | {"transactional.id": group})
    producer.init_transactions()
    consumer.subscribe([topic])
    while True:
        if not (messages := consumer.consume(2000, 0.1)):
            continue
        producer.begin_transaction()
        due = time.monotonic() + COMMIT_SECONDS
        while messages:
            for message in messages:
                producer.produce(output, answer(message.value(), message.offset()), message.key())
            producer.poll(0)
            messages = consumer.consume(2000, 0.1) if time.monotonic() < due else []
        producer.produce(f"{group}-model", save(), b"model")
        positions = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.commit_transaction()


def on_kafka_python(model: Model, bootstrap: str, topic: str, group: str) -> None:
    from kafka import KafkaConsumer, KafkaProducer, OffsetAndMetadata

    (answer, save), output = model, f"{group}-out"
    consumer = KafkaConsumer(
        topic,
        bootstrap_servers=bootstrap,
        group_id=group,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        isolation_level="read_committed",
        max_poll_records=2000,
    )
    sending = {"compression_type": "lz4", "linger_ms": 20, "batch_size": 2**18}
    producer = KafkaProducer(bootstrap_servers=bootstrap, transactional_id=group, **sending)
    producer.init_transactions()
    while True:
        if not (batches := consumer.poll(100)):
            continue
        producer.begin_transaction()
        due, offsets = time.monotonic() + COMMIT_SECONDS, {}
        while batches:
            for partition, records in batches.items():
                for record in records:
                    producer.send(output, answer(record.value, record.offset), record.key)
                offsets[partition] = OffsetAndMetadata(records[-1].offset + 1, "", -1)
            batches = consumer.poll(100) if time.monotonic() < due else {}
        producer.send(f"{group}-model", save(), b"model")
        producer.send_offsets_to_transaction(offsets, consumer.group_metadata())
        producer.commit_transaction()


def on_quix(bootstrap: str, topic: str, group: str) -> None:
    """The model stays in memory, so this one is spared the cost of saving it."""
    from quixstreams import Application

    model = river_model()

    def answer(event: dict[str, Any]) -> dict[str, Any]:
        label = event.pop("y")
        prediction = model.predict_one(event)
        model.learn_one(event, label)
        return {"prediction": prediction, "label": label}

    app = Application(
        bootstrap,
        consumer_group=group,
        auto_offset_reset="earliest",
        commit_interval=COMMIT_SECONDS,
        processing_guarantee="exactly-once",
        consumer_extra_config=FETCHING,
        producer_extra_config=SENDING,
        loglevel="ERROR",
        state_dir=tempfile.mkdtemp(),
    )
    app.dataframe(app.topic(topic)).apply(answer).to_topic(app.topic(f"{group}-out"))
    app.run()


if __name__ == "__main__":
    name, *where = sys.argv[1:]
    learner, _, client = name.partition("+")
    if client == "quix":
        on_quix(*where)
    else:
        globals()[f"on_{client}"](globals()[learner](), *where)
