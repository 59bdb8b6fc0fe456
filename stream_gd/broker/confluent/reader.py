"""Reading. Whatever is done once per message is left to `map`, which loops in C."""

import logging
import time
from collections.abc import Collection, Mapping, Sequence
from itertools import filterfalse, groupby, product
from operator import itemgetter
from typing import Any

import confluent_kafka
from confluent_kafka import Consumer, KafkaError, TopicPartition

from stream_gd.broker.confluent.connection import Connection
from stream_gd.broker.interface import BrokerError, Headers, OffsetOutOfRange, Partition, Refused

log = logging.getLogger(__name__)

# The stubs make every field optional, because a `Message` can also be built by hand.
Message: Any = confluent_kafka.Message

_AT_ONCE = 500
"""Messages that are taken apart and freed together, while they are in the processor's cache."""


class ConfluentRecords:
    def __init__(self, partition: Partition) -> None:
        self.partition, self.next_offset = partition, 0
        self.values: list[bytes | None] = []
        self.keys: list[bytes | None] = []
        self.offsets: Sequence[int] = range(0)
        self.timestamps: list[int] = []
        self.headers: list[Headers | None] = []

    def __len__(self) -> int:
        return len(self.values)

    def extend(self, messages: list[Any]) -> None:
        first = self.offsets[0] if self.offsets else messages[0].offset()
        self.next_offset = messages[-1].offset() + 1
        self.values += map(Message.value, messages)
        self.keys += map(Message.key, messages)
        self.timestamps += map(itemgetter(1), map(Message.timestamp, messages))
        headers = map(Message.headers, messages)
        while len(self.headers) < len(self.values):
            try:
                self.headers += headers  # keeps what came before an error, and resumes after it
            except (SystemError, UnicodeDecodeError):  # a name is not UTF-8, which Kafka lets by
                self.headers.append(None)
        span = range(first, self.next_offset)
        has_gaps = len(span) > len(self)
        self.offsets = [*self.offsets, *map(Message.offset, messages)] if has_gaps else span


class ConfluentReader:
    def __init__(self, connection: Connection, group: str) -> None:
        self._connection = connection
        self._positions: dict[Partition, int] = {}
        self._readable_ends: dict[Partition, int] = {}
        self._problems: dict[Partition, BrokerError] = {}
        self._consumer = connection.open(
            Consumer,
            {
                "group.id": group,
                "isolation.level": "read_committed",
                "enable.auto.commit": False,
                "enable.auto.offset.store": False,
                "auto.offset.reset": "error",
                # The only word of markers and aborted records at the end of the log, and of where
                # an open transaction starts.
                "enable.partition.eof": True,
                # A seek waits for the fetch in flight.
                "fetch.wait.max.ms": 50,
                # These bound what is fetched ahead of a backlog.
                "queued.min.messages": 50_000,
                "queued.max.messages.kbytes": 32 * 1024,
                "fetch.max.bytes": 4 * 2**20,
                # By default a full queue stops fetching for a second, long after it has run dry.
                "fetch.queue.backoff.ms": 5,
            },
        )

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        self.unassign(offsets)
        with self._connection.trying("start reading"):
            self._consumer.incremental_assign(
                [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
            )
        self._positions.update(offsets)

    def unassign(self, partitions: Collection[Partition]) -> None:
        if known := self._positions.keys() & partitions:
            with self._connection.trying("stop reading"):
                self._consumer.incremental_unassign([TopicPartition(*each) for each in known])
        for partition in known:
            del self._positions[partition]
            self._readable_ends.pop(partition, None)
            self._problems.pop(partition, None)

    def poll(self, timeout: float, limit: int = 10_000) -> list[ConfluentRecords]:
        self._raise_problem()
        batches: dict[Partition, ConfluentRecords] = {}
        deadline = time.monotonic() + timeout
        for taken in range(0, limit, _AT_ONCE):
            wait = max(0.0, deadline - time.monotonic())
            if self._take(batches, min(_AT_ONCE, limit - taken), wait) < _AT_ONCE or self._problems:
                break
        if not batches:
            self._raise_problem()
        return list(batches.values())

    def position(self, partition: Partition) -> int:
        return self._positions[partition]

    def lag(self, partition: Partition) -> int | None:
        if self._readable_ends.get(partition) == self._positions[partition]:
            return 0
        _, end = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
        return max(0, end - self._positions[partition]) if end >= 0 else None

    def close(self) -> None:
        self._consumer.close()

    def _take(self, batches: dict[Partition, ConfluentRecords], most: int, timeout: float) -> int:
        with self._connection.trying("read"):
            taken = messages = self._consumer.consume(most, timeout)
        # A `Message` with an empty value is false, so only its error is ever tested.
        if notices := list(filter(Message.error, taken)):
            messages = list(filterfalse(Message.error, taken))
        for partition, own in self._by_partition(messages).items():
            batch = batches.setdefault(partition, ConfluentRecords(partition))
            batch.extend(own)
            self._positions[partition] = batch.next_offset
        for notice in notices:
            self._heed(Partition(notice.topic(), notice.partition()), notice)
        return len(taken)

    def _by_partition(self, messages: list[Any]) -> dict[Partition, list[Any]]:
        if messages and len(self._positions) == 1:
            return dict.fromkeys(self._positions, messages)
        topics = {partition.topic for partition in self._positions}
        # Asking each message for its topic makes a string, so it is done only when need be.
        runs: Any = (
            groupby(messages, Message.topic) if len(topics) > 1 else product(topics, [messages])
        )
        found: dict[Partition, list[Any]] = {}
        for topic, of_topic in runs:
            for number, run in groupby(of_topic, Message.partition):
                found.setdefault(Partition(topic, number), []).extend(run)
        return found

    def _heed(self, partition: Partition, notice: Any) -> None:
        error = notice.error()
        if error.code() == KafkaError._PARTITION_EOF:
            self._positions[partition] = max(self._positions[partition], notice.offset())
            self._readable_ends[partition] = notice.offset()
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            self._problems[partition] = OffsetOutOfRange(partition, self._positions[partition])
        elif error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
            problem = self._connection.failure(f"read {partition.topic}", error)
            if isinstance(problem, Refused):
                self._problems[partition] = problem
            else:
                log.warning("%s", problem)

    def _raise_problem(self) -> None:
        """Problems wait until the records that came before them have been handed over."""
        self._connection.check()
        if self._problems:
            raise self._problems.popitem()[1]
