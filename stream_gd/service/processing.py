"""From records to replies, in pieces that are each quick enough to be followed by a commit."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stream_gd.broker.interface import Records
from stream_gd.formats.batches import MessageBatch
from stream_gd.formats.codec import Codec
from stream_gd.formats.encode.replies import Packs
from stream_gd.formats.interleaving import interleaved, share_of
from stream_gd.learning.events import Events, Floats, Integers, Rejection
from stream_gd.learning.results import Results, Tally, concatenated
from stream_gd.service.commit import Processed
from stream_gd.service.intake.bulk import BulkLoad
from stream_gd.service.intake.reading import Run
from stream_gd.service.job import Job
from stream_gd.service.state.cursor import Cursor
from stream_gd.service.state.learners import Learners
from stream_gd.service.state.starting import Cursors

PIECE_SECONDS = 1.0
"""A batch that is learned within this time is answered whole."""

CELLS_PER_CALL = 1e8
"""Of the sums, updated by one call of the learner: usually a fifth of a second's work."""

_FIRST_SHARE = 1 / 8
_AUTO_WINDOWS = 5


class _Lane:
    """One partition's part of a run. Rows `start` to `stop` of `batch` are the next to be done."""

    def __init__(
        self, records: Records, batches: Iterator[MessageBatch], cursor: Cursor, turns: Integers
    ) -> None:
        self._records, self._batches, self._cursor, self._turns = records, batches, cursor, turns
        self.start = self.stop = 0
        self._open_next()

    def __bool__(self) -> bool:
        return self._cursor.offset < self._records.next_offset

    @property
    def silent(self) -> bool:
        return self.batch.place(self.start) < self._cursor.answered

    @property
    def turns(self) -> Integers:
        """Each of those rows' message's place in the run."""
        return self._turns[self.batch.messages[self.start : self.stop]]

    @property
    def next_turn(self) -> float:
        """That of the row after them, or of the message after them if they end the batch."""
        messages = self.batch.messages
        message = messages[self.stop] if self.stop < len(messages) else messages[-1] + 1
        return int(self._turns[message]) if message < len(self._turns) else math.inf

    def stamps(self, count: int) -> Floats:
        messages = self.batch.messages[self.start : self.start + count]
        stamps = np.fromiter(self._records.timestamps[messages[0] : messages[-1] + 1], np.int64)
        seconds: Floats = stamps[messages - messages[0]] / 1000
        return seconds

    def advance(self, count: int) -> None:
        self._cursor.offset, self._cursor.row = self.batch.place(self.start + count)
        self.start += count
        if self.start == len(self.batch.events):
            self._open_next()
        elif self.start == self.stop:
            self.stop = len(self.batch.events)

    def _open_next(self) -> None:
        cursor = self._cursor
        if (batch := next((each for each in self._batches if len(each.events)), None)) is None:
            cursor.offset, cursor.row = self._records.next_offset, 0
            return
        count, (offset, _) = len(batch.events), batch.place(0)
        start, answered = (
            row if at == offset and row < count else 0
            for at, row in (cursor.place, cursor.answered)
        )
        self.batch, self.start, self.stop = batch, start, answered if start < answered else count


class Processor:
    def __init__(self, job: Job, learners: Learners, codec: Codec) -> None:
        self._job, self._learners, self._codec = job, learners, codec
        model = job.model
        windows = _AUTO_WINDOWS if model.window == "auto" else 1
        self._most_rows = (
            CELLS_PER_CALL / (model.most_weights + 1) ** 2 / model.iterations / windows
        )
        self._rows = self._most_rows * _FIRST_SHARE
        """For the next call. It follows the learner's pace, which can be far below the usual."""

    def pieces(self, run: Run, cursors: Cursors, bulk: BulkLoad) -> Iterator[Processed]:
        """The cursors are past each piece when that is given out. Each treats its part alike."""
        decoded = [self._decode(records, cursors[records.partition]) for records in run.parts]
        lanes = [
            _Lane(records, batches, cursors[records.partition], np.flatnonzero(run.order == number))
            for number, (records, batches) in enumerate(zip(run.parts, decoded, strict=True))
        ]
        while lanes := list(filter(None, lanes)):
            yield self._piece(run, lanes, bulk)

    def _decode(self, records: Records, cursor: Cursor) -> Iterator[MessageBatch]:
        if cursor.skipping(records.offsets[0]):
            return iter(())
        labels = records.partition.topic == self._job.service.label_topic
        return self._codec.decode(records, labels=labels)

    def _piece(self, run: Run, lanes: list[_Lane], bulk: BulkLoad) -> Processed:
        """The lanes' rows in turn, up to the first that is not decoded yet."""
        frontier = min(lane.next_turn for lane in lanes)
        if len(lanes) == 1:
            counts, order = [lanes[0].stop - lanes[0].start], None
        else:
            turns = [(own := lane.turns)[: own.searchsorted(frontier, "right")] for lane in lanes]
            lanes = [lane for lane, own in zip(lanes, turns, strict=True) if len(own)]
            counts = list(filter(None, map(len, turns)))
            order = np.concatenate(turns).argsort(kind="stable") if len(lanes) > 1 else None
        taken = list(zip(lanes, counts, strict=True))
        parts = [lane.batch.events[lane.start : lane.start + count] for lane, count in taken]
        events = parts[0] if order is None else interleaved(parts, order)
        if bulk.possible:
            stamps = np.concatenate([lane.stamps(count) for lane, count in taken])
            more = run.more or frontier < math.inf
            bulk.note(events, stamps if order is None else stamps[order], more)
        results = self._learn(run.shard, events, bulk.found)
        bulk.note_results(results)

        done, shares = len(results.answered), [results]
        if order is not None:
            owners = np.repeat(np.arange(len(lanes)), counts)[order[:done]]
            shares = [share_of(results, np.flatnonzero(owners == n)) for n in range(len(lanes))]
        if all(lane.silent for lane in lanes):  # it was counted and reported when it was answered
            held = Counter(held_released=results.tally.incidents["held_released"])
            tally, changes = Tally(results.tally.outcomes, held), np.zeros_like(results.changes)
            results = replace(results, tally=tally, changes=changes)
        return Processed(run.shard, events[:done], results, *self._answer(lanes, shares))

    def _learn(self, shard: int, events: Events, bulk: bool) -> Results:
        """As many of these rows as there is time for, and room for the paths of."""
        events, parts = events[: self._job.model.paths_at_once], list[Results]()
        start, began = 0, (now := self._job.clock())
        while start < len(events) and now - began < PIECE_SECONDS:
            count = min(math.ceil(self._rows), len(events) - start)
            parts.append(self._learners.process(shard, events[start : start + count], bulk))
            start, before, now = start + count, now, self._job.clock()
            if now - before > PIECE_SECONDS / 2:
                self._rows = count * PIECE_SECONDS / 4 / (now - before)
            else:
                self._rows = max(self._rows, min(2 * count, self._most_rows))
        return concatenated(parts)

    def _answer(
        self, lanes: list[_Lane], shares: list[Results]
    ) -> tuple[dict[str, Packs], list[Rejection]]:
        service, rejections = self._job.service, list[Rejection]()
        replies = {topic: Packs() for topic in service.reply_topics}
        for lane, results in zip(lanes, shares, strict=True):
            if (count := len(results.answered)) and not lane.silent:
                answer = lane.batch.answer(results, lane.start)
                replies[service.output_topic] += answer.predictions
                replies[service.rejected_topic] += answer.dead_letters
                rejections += answer.rejections.values()
                if service.scores_topic:
                    replies[service.scores_topic] += lane.batch.scores(results, lane.start)
            if count:
                lane.advance(count)
        return replies, rejections
