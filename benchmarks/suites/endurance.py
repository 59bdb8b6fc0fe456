"""Memory over a long run, and the time to restore a large window."""

import time
from collections.abc import Iterator
from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families

from benchmarks.cluster import Cluster, as_json, real_kafka, running
from benchmarks.markdown import table
from benchmarks.scenarios import flags, frame
from benchmarks.suites.latency import request

MILLIONS = 50


def drain(cluster: Cluster, topic: str, group: str, messages: int) -> None:
    while cluster.progress(topic, group) < messages:
        time.sleep(0.1)


def memory(cluster: Cluster, values: list[bytes]) -> Iterator[list[object]]:
    topic = cluster.topic(retention_bytes=str(2**30))
    with cluster.group() as group, running(cluster.service(topic, group, *flags())[0]) as (worker,):
        for million in range(1, MILLIONS + 1):
            cluster.send(topic, values)
            drain(cluster, topic, group, million * len(values))
            if million in (1, 5) or million % 10 == 0:
                sizes = (each.memory_info().rss / 1e6 for each in (worker, *worker.children()))
                yield [million, next(sizes), sum(sizes)]


def restore(cluster: Cluster, values: list[bytes], millions: int) -> list[object]:
    topic = cluster.topic()
    cluster.send(topic, values * millions)
    with cluster.group() as group:
        command, address = cluster.service(topic, group, *flags(window="1000000"), "--no-baseline")
        with running(command):
            drain(cluster, topic, group, millions * len(values))
        cluster.send(topic, values[:1])
        with running(command):
            drain(cluster, topic, group, millions * len(values) + 1)
            page = request(HTTPConnection(address), "/metrics").decode()
    found = {f.name: f.samples[0].value for f in text_string_to_metric_families(page) if f.samples}
    return [millions, int(found["stream_gd_window_samples"]), found["stream_gd_restore_seconds"]]


def run() -> Iterator[str]:
    values = as_json(frame(1_000_000))
    with real_kafka() as cluster:
        yield table(
            "Restoring a window of a million rows with 10 features",
            ["Million events so far", "Rows restored", "Seconds"],
            [restore(cluster, values, millions) for millions in (1, 2, 7)],
        )
        yield table(
            "Resident memory, one JSON event a message",
            ["Million events", "Service, MB", "Baseline's process, MB"],
            list(memory(cluster, values)),
        )
