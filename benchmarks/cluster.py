"""A real broker, topics filled with events, and processes that drain them."""

import re
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple

import polars as pl
import psutil

from benchmarks.peers.environment import ROOT
from stream_gd.broker.clients import connect
from stream_gd.broker.interface import Broker, Unavailable
from stream_gd.config.kafka import KafkaSettings
from tests.support.kafka_server import KafkaServer, free_ports

MEASURED_SECONDS = 6
NULL_FIELD = re.compile(rb'"\w+":null,?')


class Rate(NamedTuple):
    events: float
    """A second."""
    cpu: float
    """Microseconds an event, in the contender's own processes."""


def as_json(events: pl.DataFrame) -> list[bytes]:
    lines = events.write_ndjson().encode().splitlines()
    if events.null_count().sum_horizontal().item():
        return [NULL_FIELD.sub(b"", line).replace(b",}", b"}") for line in lines]
    return lines


class Cluster:
    def __init__(self, bootstrap: str, broker: Broker) -> None:
        self.bootstrap, self.broker = bootstrap, broker

    def topic(self, partitions: int = 1, **config: str) -> str:
        name = f"events-{uuid.uuid4().hex[:8]}"
        self.broker.create_topic(
            name, partitions, {k.replace("_", "."): v for k, v in config.items()}
        )
        return name

    def send(
        self, topic: str, values: Sequence[bytes], keys: Sequence[bytes] | None = None
    ) -> None:
        with closing(self.broker.producer()) as producer:
            producer.send(topic, values, keys)
            producer.flush()

    @contextmanager
    def group(self) -> Iterator[str]:
        """A name for a contender, whose topics last as long as this does."""
        name = f"run-{uuid.uuid4().hex[:8]}"
        for suffix in ("out", "model"):
            self.broker.create_topic(f"{name}-{suffix}", 1, {"retention.bytes": str(2**28)})
        yield name
        for suffix in ("out", "model", "state", "rejected", "model-changelog"):
            self.broker.delete_topic(f"{name}-{suffix}")

    def service(self, topic: str, group: str, *flags: str) -> tuple[list[str], str]:
        """The command for one worker, and the address of its HTTP server."""
        address = f"127.0.0.1:{free_ports(1)[0]}"
        where = [f"--bootstrap={self.bootstrap}", f"--name={group}", f"--http={address}"]
        topics = [f"--input-topic={topic}", f"--output-topic={group}-out"]
        return [sys.executable, "-m", "stream_gd", "run", *where, *topics, *flags], address

    def progress(self, topic: str, group: str) -> int:
        """The messages that a group has committed."""
        partitions = self.broker.partitions(topic)
        while True:
            try:
                return sum(
                    each.offset for each in self.broker.committed(group, partitions).values()
                )
            except Unavailable:
                time.sleep(0.01)

    def rate(
        self,
        topic: str,
        group: str,
        *commands: list[str],
        per_message: float = 1,
        warm_up: float = 0,
    ) -> Rate:
        """Between two commits: the second, and the last before the time or the backlog runs out.

        With `warm_up`, from the first that comes so many seconds after the work has begun.
        """
        total = sum(self.broker.end_offsets(self.broker.partitions(topic)).values())
        marks: list[tuple[int, float, float]] = []
        with running(*commands) as processes:
            while len(marks) < 3 or marks[-1][1] - marks[1][1] < MEASURED_SECONDS:
                done = self.progress(topic, group)
                if done == total and len(marks) > 2:
                    break
                if done == total or any(process.poll() is not None for process in processes):
                    raise RuntimeError(f"too short a run to measure: {commands}")
                if done > (marks[-1][0] if marks else 0):
                    marks.append((done, time.perf_counter(), sum(map(cpu_seconds, processes))))
                    if len(marks) == 2 and marks[1][1] - marks[0][1] < warm_up:
                        marks.pop()
                time.sleep(0.03)
        messages, seconds, cpu = (
            last - first for first, last in zip(marks[1], marks[-1], strict=True)
        )
        return Rate(messages * per_message / seconds, cpu / messages / per_message * 1e6)

    def our_rate(self, topic: str, *flags: str, workers: int = 1, **timing: float) -> Rate:
        with self.group() as group:
            commands = [self.service(topic, group, *flags)[0] for _ in range(workers)]
            return self.rate(topic, group, *commands, **timing)


@contextmanager
def real_kafka() -> Iterator[Cluster]:
    retention = {"log.retention.check.interval.ms": 5000, "log.segment.bytes": 2**27}
    deletion = {"log.segment.delete.delay.ms": 1000}
    with (
        KafkaServer(retention | deletion, full_jit=True) as server,
        closing(connect(KafkaSettings(bootstrap=server.bootstrap))) as broker,
    ):
        yield Cluster(server.bootstrap, broker)


@contextmanager
def running(*commands: list[str]) -> Iterator[list[psutil.Popen]]:
    processes = [psutil.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL) for command in commands]
    try:
        yield processes
    finally:
        for process in processes:
            process.terminate()
            process.wait()


def cpu_seconds(process: psutil.Process) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in (process, *process.children()))
