"""How long an event takes to a committed prediction, and HTTP requests under full load."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.cluster import Cluster, as_json, real_kafka, running
from benchmarks.markdown import table
from benchmarks.scenarios import flags, frame

RATE, SECONDS, TICKS_A_SECOND = 10_000, 20, 200


def percentiles(seconds: object) -> list[float]:
    return (1000 * np.percentile(seconds, [50, 99, 100])).tolist()


def request(connection: HTTPConnection, path: str, body: bytes | None = None) -> bytes:
    connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    content = response.read()
    if response.status != 200:
        raise RuntimeError(f"{path}: {content!r}")
    return content


def baseline_coverage(address: str) -> float:
    page = request(HTTPConnection(address), "/metrics").decode()
    families = {family.name: family for family in text_string_to_metric_families(page)}
    counts = {s.labels["outcome"]: s.value for s in families["stream_gd_baseline_events"].samples}
    return 1 - counts["skipped"] / sum(counts.values())


def event_to_prediction(cluster: Cluster, *options: str) -> list[float]:
    """From handing an event to a producer to reading its prediction with `read_committed`."""
    topic, values, broker = cluster.topic(), as_json(frame(RATE * SECONDS)), cluster.broker
    sent, received, step = np.zeros(len(values)), [], RATE // TICKS_A_SECOND

    def feed() -> None:
        with closing(broker.producer()) as producer:
            started = time.perf_counter()
            for start in range(0, len(values), step):
                time.sleep(max(0.0, started + start / RATE - time.perf_counter()))
                sent[start : start + step] = time.perf_counter()
                producer.send(topic, values[start : start + step])
            producer.flush()

    with cluster.group() as group, closing(broker.reader()) as reader:
        command, address = cluster.service(topic, group, *flags(), *options)
        with running(command):
            while not broker.members(group):
                time.sleep(0.2)
            time.sleep(5)  # for the baseline's process to start
            reader.assign(dict.fromkeys(broker.partitions(f"{group}-out"), 0))
            feeder = threading.Thread(target=feed)
            feeder.start()
            while len(received) < len(values):
                count = sum(map(len, reader.poll(0.002)))
                received += [time.perf_counter()] * count
            feeder.join()
            coverage = baseline_coverage(address)
    return [*percentiles((np.array(received) - sent)[2 * RATE :]), coverage]


def http_under_load(cluster: Cluster, options: dict[str, str]) -> Iterator[list[object]]:
    topic = cluster.topic()
    for seed in range(8):
        events = frame(1_000_000, options, seed)
        cluster.send(topic, as_json(events))
    event = events.drop("y").row(0, named=True)
    with cluster.group() as group:
        command, address = cluster.service(topic, group, *flags(**options))
        with running(command):
            while cluster.progress(topic, group) < 1_000_000:
                time.sleep(0.2)
            connection = HTTPConnection(address)
            model = f"?model={event['device']}" if options else ""
            asks = {
                f"/weights{model}": None,
                "/predict": json.dumps(event).encode(),
                "/metrics": None,
            }
            times: dict[str, list[float]] = {path: [] for path in asks}
            while cluster.progress(topic, group) < 7_500_000:
                for path in [*list(asks)[:2] * 10, "/metrics"]:
                    time.sleep(0.01)
                    started = time.perf_counter()
                    request(connection, path, asks[path])
                    times[path].append(time.perf_counter() - started)
    cluster.broker.delete_topic(topic)
    for path, seconds in times.items():
        name = f"`{path.partition('?')[0]}`{', 100,000 keys' * bool(options)}"
        yield [name, len(seconds), *percentiles(seconds)]


def run() -> Iterator[str]:
    with real_kafka() as cluster:
        rows = [*http_under_load(cluster, {}), *http_under_load(cluster, {"key": "device"})]
        yield table(
            "HTTP while the service works through a backlog, baseline on, in ms",
            ["Request", "Count", "Median", "p99", "Worst"],
            rows,
        )
        yield table(
            f"Event to committed prediction at {RATE:,} events/s, baseline on, in ms",
            ["Client", "Median", "p99", "Worst", "Baseline's coverage"],
            (
                [client, *event_to_prediction(cluster, f"--client={client}")]
                for client in ("confluent", "kafka-python")
            ),
        )
