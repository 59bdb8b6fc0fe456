"""The service's throughput with each option, with Avro, and with two workers."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial

from benchmarks.cluster import Cluster, Rate, as_json, real_kafka
from benchmarks.data import names
from benchmarks.markdown import table
from benchmarks.scenarios import OPTIONS, flags, frame, with_late_labels
from benchmarks.suites.service import filled
from tests.support.registry import LocalRegistry, avro_record, avro_writer

MILLIONS = 3


def option_rate(cluster: Cluster, options: dict[str, str], warm_up: float = 0) -> Rate:
    topic, late = cluster.topic(), options.get("id") == "id"
    for seed in range(2 if late else MILLIONS):
        events = frame(1_000_000, options, seed)
        cluster.send(topic, as_json(with_late_labels(events) if late else events))
    given = *flags(**options), "--no-baseline"
    rate = cluster.our_rate(topic, *given, per_message=1 / (1 + late), warm_up=warm_up)
    cluster.broker.delete_topic(topic)
    return rate


def avro_rates(cluster: Cluster) -> Iterator[tuple[str, Rate]]:
    """A schema that has bytes anywhere, as decimals are, is read by the slower library."""
    fields = dict.fromkeys([*names(10), "y"], "double")
    for title, types in (
        ("Avro in", fields),
        ("Avro in, nullable fields", {name: ["null", "double"] for name in fields}),
        ("Avro in, with a field of bytes", fields | {"note": "bytes"}),
    ):
        with closing(LocalRegistry()) as registry:
            write, topic = avro_writer(registry, avro_record(**types)), cluster.topic()
            rows = frame(200_000).iter_rows(named=True)
            cluster.send(topic, [write(row | {"note": b"n"}) for row in rows] * 15)
            rate = cluster.our_rate(topic, *flags(schema_registry=registry.url), "--no-baseline")
            cluster.broker.delete_topic(topic)
        yield title, rate


def scaled_rates(cluster: Cluster) -> Iterator[tuple[str, Rate]]:
    topic = cluster.topic(partitions=4)
    for seed in range(5):
        keys = [b"k%d" % (row % 1000) for row in range(1_000_000)]
        cluster.send(topic, as_json(frame(1_000_000, seed=seed)), keys)
    for scale, options in (("keys", {}), ("pooled", {"window": "1h"})):
        for workers in (1, 2):
            given = flags(scale=scale, **options)
            rate = cluster.our_rate(topic, *given, "--no-baseline", workers=workers)
            yield f"`--scale {scale}`, {workers} worker{'s' * (workers > 1)}", rate


def all_rates(cluster: Cluster) -> Iterator[tuple[str, Rate]]:
    for title, options in (OPTIONS | {"a scores topic": {"scores_topic": "scores"}}).items():
        yield title, option_rate(cluster, options)
    yield "100,000 keys, after the first 8 s", option_rate(cluster, OPTIONS["100,000 keys"], 8)
    yield from avro_rates(cluster)
    yield from scaled_rates(cluster)


def run() -> Iterator[str]:
    with real_kafka() as cluster:
        plain = partial(cluster.our_rate, filled(cluster, MILLIONS), *flags(), "--no-baseline")
        plain()  # warms the broker's JIT up
        # The machine's speed drifts, so each option is held against a plain run right after it.
        rows = [[title, *rate, rate.events / plain().events] for title, rate in all_rates(cluster)]
    header = ["Option", "Events/s", "CPU µs", "Rate against plain"]
    yield table("The service by option, baseline off", header, rows)
