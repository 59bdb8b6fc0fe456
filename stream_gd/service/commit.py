"""The work done since the last commit, and making it durable: all of it, or none."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from stream_gd.baseline.scores import Errors
from stream_gd.broker.interface import (
    Committed,
    Membership,
    MustAbort,
    OutcomeUnknown,
    Partition,
    Producer,
    Unavailable,
)
from stream_gd.formats.encode.replies import Packs, unpacked
from stream_gd.learning.events import Events, Rejection
from stream_gd.learning.results import Results, Tally
from stream_gd.service.job import Job
from stream_gd.service.state.head import Entries
from stream_gd.service.status.worker_status import Totals

_COMMIT_ATTEMPTS = 3
_PAUSES_AFTER_ABORT = (0.05, 0.3)


class Processed(NamedTuple):
    shard: int
    events: Events
    results: Results
    replies: Mapping[str, Packs]
    """By topic."""
    rejections: list[Rejection]


@dataclass(slots=True)
class Work:
    """Kept whole until it is committed, so that an aborted commit can be made again."""

    batches: list[Processed] = field(default_factory=list)
    shards: set[int] = field(default_factory=set)
    size: int = 0
    """Bytes, roughly."""
    sent: int = 0
    """How many of the batches' replies the producer has."""

    def add(self, batch: Processed) -> None:
        self.batches.append(batch)
        self.size += batch.events.values.nbytes + batch.events.labels.nbytes
        self.size += sum(len(pack) for packs in batch.replies.values() for pack in packs)

    def totals(self) -> Totals:
        tally = sum((batch.results.tally for batch in self.batches), Tally())
        causes = (each.cause for b in self.batches for each in b.rejections)
        # An overflow is counted as an error larger than any real one.
        sums = (min(1e300, total) for total in (tally.absolute_error, tally.squared_error))
        absolute, squared = map(Fraction, sums)
        errors = Errors(absolute, squared, log_loss=Fraction(tally.log_loss))
        return Totals(tally, errors, Counter(causes))


class Transactions:
    """Exactly once. The steps are numbered as in docs/operating.md."""

    def __init__(self, job: Job, membership: Membership) -> None:
        self._job, self._membership = job, membership
        self._producer = job.broker.transactional_producer(
            job.transactional_id, job.transaction_timeout
        )

    def send_ahead(self, work: Work) -> None:
        """Steps 1 and 2 for the work so far, so that Kafka takes it in while more is processed."""
        with suppress(MustAbort), self._open_transaction(work):
            _send_replies(self._producer, work)

    def commit(
        self, work: Work, state: Mapping[int, Entries], offsets: Mapping[Partition, Committed]
    ) -> None:
        # Any worker that joins or leaves starts a new generation, which refuses a commit made in
        # the moment before this one hears of it. That is no reason to restore everything.
        for pause in _PAUSES_AFTER_ABORT:
            with suppress(MustAbort):
                return self._transact(work, state, offsets)
            self._job.sleep(pause)
        return self._transact(work, state, offsets)

    def close(self) -> None:
        self._producer.close()

    def _transact(
        self, work: Work, state: Mapping[int, Entries], offsets: Mapping[Partition, Committed]
    ) -> None:
        producer, topic = self._producer, self._job.service.state_topic
        with self._open_transaction(work):  # 1
            _send_replies(producer, work)  # 2
            for shard, entries in state.items():  # 3
                producer.send(topic, list(entries.values()), list(entries), partition=shard)
            producer.flush()  # 4
            producer.send_offsets(offsets, self._membership.metadata())  # 5: fences a zombie
            self._finish()  # 6

    @contextmanager
    def _open_transaction(self, work: Work) -> Iterator[None]:
        try:
            if not work.sent:
                self._producer.begin()
            yield
        except MustAbort:
            work.sent = 0
            self._producer.abort()
            raise

    def _finish(self) -> None:
        for _ in range(_COMMIT_ATTEMPTS - 1):
            with suppress(OutcomeUnknown):
                return self._producer.commit()
        return self._producer.commit()


class AtLeastOnce:
    """`--state none`."""

    def __init__(self, job: Job, membership: Membership) -> None:
        self._membership, self._producer = membership, job.broker.producer()

    def send_ahead(self, work: Work) -> None:
        _send_replies(self._producer, work)

    def commit(
        self, work: Work, state: Mapping[int, Entries], offsets: Mapping[Partition, Committed]
    ) -> None:
        _send_replies(self._producer, work)
        self._producer.flush()
        with suppress(Unavailable):  # the next commit covers these offsets too
            self._membership.commit(offsets)

    def close(self) -> None:
        self._producer.close()


def _send_replies(producer: Producer, work: Work) -> None:
    for batch in work.batches[work.sent :]:
        for topic, packs in batch.replies.items():
            for out in unpacked(packs):
                producer.send(topic, out.values, out.keys, headers=out.headers)
    work.sent = len(work.batches)
