"""All that the rest of the program knows about Kafka.

Belonging to a group and reading are kept apart: a `Membership` says which partitions are ours and
fences our commits, and a `Reader` reads whatever it is told to. So records never arrive in the
middle of a rebalance, and a restore can keep its membership alive without consuming input.

Times are in seconds and record timestamps in epoch milliseconds. No call blocks for ever. Use each
reader, membership and producer from one thread at a time; `Broker` itself is thread-safe.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from stream_gd.errors import StreamGdError

Headers = Sequence[tuple[str, bytes | None]]


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"


class Committed(NamedTuple):
    """The next offset to read, and a note of up to 4 kB that is stored with it."""

    offset: int
    metadata: str = ""


class Change(NamedTuple):
    """Partitions that came and went. One in both sets went first, so its state may be stale."""

    assigned: frozenset[Partition] = frozenset()
    revoked: frozenset[Partition] = frozenset()
    lost: bool = False
    """The group dropped this member, rather than asking for the revoked partitions back."""
    settled: bool = True
    """False when partitions went, and the group has yet to say what this member has instead."""


class Member(NamedTuple):
    client_id: str
    partitions: frozenset[Partition]


class Replication(NamedTuple):
    replicas: int
    """Of the topic's partition that has fewest."""
    brokers: int
    """Those that are up."""


class BrokerError(StreamGdError):
    """Kafka did not do what was asked."""


class Unavailable(BrokerError):
    """No answer in time, or the broker is not ready. The same call may be made again."""


class OutcomeUnknown(BrokerError):
    """A commit got no answer and may yet succeed. Never abort: a retry or a successor tells."""


class MustAbort(BrokerError):
    """The open transaction can no longer commit. After `abort` the producer works again."""


class Fenced(BrokerError):
    """The producer is finished: another took its id, its transaction expired, or it is stuck.

    Close it. Only the committed offsets can tell whether a commit under way took effect.
    """


class Refused(BrokerError):
    """Trying again will not help: a wrong password, a missing permission, a record too large."""


class Disallowed(Refused):
    """The cluster does not allow a topic with these settings, but might with others."""


class TooFewBrokers(Refused):
    """The cluster cannot hold that many replicas."""


class OffsetOutOfRange(BrokerError):
    """A reader's position is not in the log. It reads no more there until it is assigned again."""

    def __init__(self, partition: Partition, offset: int) -> None:
        super().__init__(f"offset {offset} of {partition} is not in the log")
        self.partition = partition
        self.offset = offset


class Records(Protocol):
    """Consecutive records of one partition, at least one."""

    @property
    def partition(self) -> Partition: ...

    @property
    def next_offset(self) -> int:
        """One past the last record's offset."""

    @property
    def values(self) -> Sequence[bytes | None]: ...

    @property
    def keys(self) -> Sequence[bytes | None]: ...

    @property
    def offsets(self) -> Sequence[int]:
        """Increasing, with gaps where there are markers or compacted or aborted records."""

    @property
    def timestamps(self) -> Sequence[int]: ...

    @property
    def headers(self) -> Sequence[Headers | None]: ...

    def __len__(self) -> int: ...


class Reader(Protocol):
    """Reads committed records from the partitions it is given. It belongs to no group."""

    def assign(self, offsets: Mapping[Partition, int]) -> None:
        """Read these partitions from these offsets, seeking if need be. Others carry on."""

    def unassign(self, partitions: Collection[Partition]) -> None:
        """Stop reading these, if they were being read."""

    def poll(self, timeout: float, limit: int = 10_000) -> Sequence[Records]:
        """At most `limit` records, one entry per partition. May wait for `timeout` to get more.

        An absent broker gives empty polls. Raises `OffsetOutOfRange` or `Refused`, losing nothing.
        """

    def position(self, partition: Partition) -> int:
        """The next offset to read. Polling moves it past markers and aborted records too."""

    def lag(self, partition: Partition) -> int | None:
        """Offsets between the position and the log's end at the last fetch. Does not block.

        It is 0 once polls have come up to an open transaction, as nothing past that can be read.
        """

    def close(self) -> None: ...


class Membership(Protocol):
    """A place in a consumer group. Assignment is sticky: a newcomer takes only its share."""

    def poll(self, timeout: float = 0) -> Change | None:
        """What changed since the last call, if anything. Call it at least once a minute.

        Every rebalance gives one, which is empty if this member's partitions are as they were.
        Revoked partitions are already gone, so it is best called with no transaction open.
        """

    def metadata(self) -> object:
        """Proof of membership for `send_offsets`; take it afresh for each transaction.

        It is never valid once another member may own a partition that `poll` has yet to revoke.
        """

    def commit(self, offsets: Mapping[Partition, Committed]) -> None:
        """Commit outside any transaction. Raises `Unavailable` if a rebalance got in the way."""

    def close(self) -> None:
        """Leave the group, so that the others take over at once."""


class Producer(Protocol):
    def send(
        self,
        topic: str,
        values: Sequence[bytes | None],
        keys: Sequence[bytes | None] | None = None,
        *,
        partition: int | None = None,
        headers: Sequence[Headers | None] | None = None,
        timestamps: Sequence[int] | None = None,
    ) -> None:
        """Queue one record per value, waiting while the queue is full. None is a tombstone.

        Without `partition`, a key is placed by murmur2, as Java's client does. After any error
        some of the records may be queued, so abort rather than send them again.
        """

    def flush(self) -> None:
        """Wait until every record is acknowledged, and raise if one was not.

        In a transaction, that error may come from a later call instead, at the latest the commit.
        """

    def close(self) -> None:
        """Let go without flushing, committing or aborting."""


class TransactionalProducer(Producer, Protocol):
    """Any call may raise `MustAbort`, `Fenced` or `Refused`."""

    def begin(self) -> None: ...

    def send_offsets(self, offsets: Mapping[Partition, Committed], membership: object) -> None:
        """Add offsets, at least one, under `Membership.metadata()`. A zombie gets `MustAbort`."""

    def commit(self) -> None:
        """Raises `OutcomeUnknown` when there is no answer in time."""

    def abort(self) -> None: ...


class Broker(Protocol):
    """A Kafka cluster. Any call that asks it something may raise `Unavailable` or `Refused`."""

    def reader(self, group: str = "stream-gd") -> Reader:
        """librdkafka looks a group up even when it joins none, so name one that ACLs allow."""

    def join(self, group: str, topics: Sequence[str], client_id: str) -> Membership:
        """Ask for a share of the topics' partitions. `members` shows `client_id` to the others."""

    def producer(self) -> Producer: ...

    def transactional_producer(
        self, transactional_id: str, timeout: float
    ) -> TransactionalProducer:
        """Fence earlier holders of the id, and settle the transaction that they left open.

        The broker aborts a transaction that stays open for longer than `timeout`.
        """

    def reachable(self) -> bool:
        """Whether the cluster has answered in the last few seconds. Does not block."""

    def partitions(self, topic: str) -> Sequence[Partition]:
        """In order; empty if there is no such topic. Asking never creates it."""

    def replication(self, topic: str) -> Replication:
        """Of a topic that exists."""

    def create_topic(
        self, topic: str, partitions: int, config: Mapping[str, str], replicas: int | None = None
    ) -> None:
        """By default with the cluster's replication. A topic that exists is left as it is."""

    def delete_topic(self, topic: str) -> None:
        """Does nothing if there is no such topic."""

    def topic_config(self, topic: str) -> Mapping[str, str]:
        """Every setting in force, including the cluster's defaults."""

    def start_offsets(self, partitions: Collection[Partition]) -> Mapping[Partition, int]: ...

    def end_offsets(
        self, partitions: Collection[Partition], *, uncommitted: bool = True
    ) -> Mapping[Partition, int]:
        """The log's end, or with `uncommitted=False` the start of its first open transaction."""

    def offsets_at(
        self, partitions: Collection[Partition], timestamp: int
    ) -> Mapping[Partition, int]:
        """The first offset stamped at or after `timestamp`, or else the log's end."""

    def committed(
        self, group: str, partitions: Collection[Partition]
    ) -> Mapping[Partition, Committed]:
        """Leaves out partitions with no commit. `Unavailable` while a transaction holds one."""

    def set_committed(self, group: str, offsets: Mapping[Partition, Committed]) -> None:
        """Move a group's offsets from outside. `Refused` while the group has members."""

    def members(self, group: str) -> Sequence[Member]:
        """Their partitions may be empty during a rebalance. The embedded broker cannot say."""

    def close(self) -> None:
        """Close the broker's own connections, not those of its readers and producers."""
