"""Throughput on a backlog in real Kafka, exactly once, against hand-written loops."""

import sys
from collections.abc import Iterator
from statistics import median_low

import polars as pl
import pyarrow as pa

from benchmarks.cluster import Cluster, Rate, as_json, real_kafka
from benchmarks.data import names
from benchmarks.markdown import table
from benchmarks.peers.environment import peer_command, streams_command
from benchmarks.scenarios import flags, frame

MILLIONS = 7
BATCH_ROWS = 5000
ROUNDS = 5
JIT_SECONDS = 8
"""A JVM is not timed until it has compiled its hot code."""
OURS = {
    "stream-gd": ["--no-baseline"],
    "stream-gd, `--no-correction`": ["--no-baseline", "--no-correction"],
    "stream-gd, baseline on": [],
    "stream-gd on kafka-python": ["--no-baseline", "--client=kafka-python"],
}
PEERS = {
    "A bare copy loop on confluent-kafka": ("copy+confluent", sys.executable),
    "River on confluent-kafka": ("river+confluent", sys.executable),
    "Vowpal Wabbit on confluent-kafka": ("vowpal_wabbit+confluent", None),
    "River on Quix Streams": ("river+quix", None),
    "A bare copy loop on kafka-python": ("copy+kafka_python", sys.executable),
    "River on kafka-python": ("river+kafka_python", sys.executable),
}


def filled(cluster: Cluster, millions: int = MILLIONS) -> str:
    topic = cluster.topic()
    for seed in range(millions):
        cluster.send(topic, as_json(frame(1_000_000, seed=seed)))
    return topic


def as_arrow(events: pl.DataFrame) -> bytes:
    batch, sink = events.to_arrow(), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_table(batch)
    return bytes(sink.getvalue())


def batch_rates(cluster: Cluster) -> Iterator[tuple[str, Rate]]:
    pieces = list(frame(1_000_000).iter_slices(BATCH_ROWS))
    arrays = [piece.write_json().encode() for piece in pieces]
    for title, messages, repeats in (
        ("JSON arrays", arrays, 10),
        ("Arrow", [*map(as_arrow, pieces)], 40),
    ):
        topic = cluster.topic()
        cluster.send(topic, messages * repeats)
        rate = cluster.our_rate(topic, *flags(), "--no-baseline", per_message=BATCH_ROWS)
        yield f"stream-gd, {title} of {BATCH_ROWS:,} events", rate
        cluster.broker.delete_topic(topic)


def streams_rate(cluster: Cluster, topic: str) -> Rate:
    with cluster.group() as group:
        command = streams_command(cluster.bootstrap, topic, group, *names(10))
        return cluster.rate(topic, group, command, warm_up=JIT_SECONDS)


def one_round(cluster: Cluster, topic: str) -> Iterator[tuple[str, Rate]]:
    yield "Recursive least squares on Kafka Streams", streams_rate(cluster, topic)
    for title, given in OURS.items():
        yield title, cluster.our_rate(topic, *flags(), *given)
    for title, (name, python) in PEERS.items():
        with cluster.group() as group:
            command = peer_command("services", name, cluster.bootstrap, topic, group, python=python)
            yield title, cluster.rate(topic, group, command)


def run() -> Iterator[str]:
    with real_kafka() as cluster:
        topic = filled(cluster)
        cluster.our_rate(topic, *flags(), "--no-baseline")  # warms the broker's JIT up
        # Contenders take turns, so that a slow spell of the machine does not fall on one alone.
        rounds = [dict(one_round(cluster, topic)) for _ in range(ROUNDS)]
        cluster.broker.delete_topic(topic)
        batches = dict(batch_rates(cluster))
    rows: list[list[object]] = []
    for title in rounds[0]:
        ratios = [each[title].events / each["stream-gd"].events for each in rounds]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}" if title != "stream-gd" else ""
        rows.append(
            [title, *median_low(each[title] for each in rounds), median_low(ratios), spread]
        )
    ours = median_low(each["stream-gd"].events for each in rounds)
    rows += [[title, *rate, rate.events / ours, ""] for title, rate in batches.items()]
    yield table(
        "The service, with 10 features and one JSON event a message unless stated",
        ["Contender", "Events/s", "CPU µs", "Rate against stream-gd", "From turn to turn"],
        rows,
    )
