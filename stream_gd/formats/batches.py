"""Events that were read from messages, kept with what it takes to answer those messages."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_gd.config.fields import KAFKA_KEY
from stream_gd.config.model import ModelSettings
from stream_gd.config.service import ServiceSettings
from stream_gd.formats.encode.json_objects import encode_json, to_structs
from stream_gd.formats.encode.prediction import Encoder, OutputColumns, Place, output_columns
from stream_gd.formats.encode.replies import (
    Outgoing,
    Packs,
    Records,
    Replier,
    Replies,
    packed,
    pick,
)
from stream_gd.formats.encode.scores import encode_scores
from stream_gd.formats.rules.events import event_times, read_events, read_labels
from stream_gd.formats.rules.fields import ColumnSource, FieldReader
from stream_gd.formats.rules.values import MAX_TEXT, Rejections, kafka_key_text
from stream_gd.learning.events import Events, Floats, Rejection
from stream_gd.learning.inputs.screening import screen
from stream_gd.learning.results import Results

_LONG_KEY = Rejection("too_large", f"the Kafka key is longer than {MAX_TEXT:,} characters")


@dataclass(frozen=True, slots=True)
class Origin:
    """What the batches of one poll share."""

    records: Records
    labels_only: bool
    settings: ModelSettings
    service: ServiceSettings
    passed: dict[str, str]
    replier: Replier


class MessageBatch(ABC):
    """Give `events` to the learner, and its results to `answer`."""

    def __init__(
        self,
        origin: Origin,
        messages: range,
        sizes: Sequence[int] | None,
        column: ColumnSource,
        rejected: Rejections,
    ) -> None:
        """`sizes` has each message's rows; None means one each."""
        self._origin = origin
        self._messages = messages
        self._sizes = sizes
        self._column = column
        count = len(messages) if sizes is None else sum(sizes)
        fields = FieldReader(origin.settings, column, count, rejected)
        events = (read_labels if origin.labels_only else read_events)(origin.settings, fields)
        self.events = self._add_record_fields(events)

    @cached_property
    def messages(self) -> NDArray[np.int64]:
        """Each row's message, as a position in the records."""
        messages = np.arange(self._messages.start, self._messages.stop)
        return messages if self._sizes is None else np.repeat(messages, self._sizes)

    @property
    def times(self) -> Floats:
        return event_times(self._origin.settings, self.events)

    def place(self, row: int) -> tuple[int, int]:
        """The offset of a row's message, and its row there. After the last row comes a new one."""
        offsets = self._origin.records.offsets
        if not row:
            return offsets[self._messages.start], 0
        if row == len(self.events):
            return offsets[self._messages[-1]] + 1, 0
        within = 0 if self._sizes is None else int(self._positions["row"][row])
        return int(self._positions["offset"][row]), within

    def answer(self, results: Results, start: int = 0) -> Replies:
        """`results` may be for only some of the events, from `start` on."""
        given, passed = self._own_columns
        events, stop = self.events, start + len(results.answered)
        rejections = dict(results.rejections)
        if stop - start < len(events):
            events = events[start:stop]
            given, passed = (_rows_of(each, slice(start, stop)) for each in (given, passed))
            # Known rejections wait for their message's end, so that it has one dead letter.
            known, found = self._all_rejections, results.rejections.items()
            rejections = {start + row: why for row, why in found if start + row not in known}
            ended = range(*(row - self.place(row)[1] for row in (start, stop)))
            rejections |= {row: known[row] for row in filter(known.__contains__, ended)}
        columns = output_columns(Place.TOPIC, events, results, **given) | passed
        predictions, unfit = self._write(columns, results.answered, start)
        rejections |= dict.fromkeys(unfit, self._origin.replier.too_large)
        return Replies(predictions, self._dead_letters(rejections), rejections)

    def scores(self, results: Results, start: int = 0) -> Packs:
        """For `--scores-topic`, of the same events that `answer` is given the results of."""
        rows = slice(start, start + len(results.answered))
        return encode_scores(self.events[rows], results, _rows_of(self._own_columns[0], rows))

    @cached_property
    def _own_columns(self) -> tuple[OutputColumns, OutputColumns]:
        """Those that say which event it is, and those that are passed through."""
        ids, origin = self._origin.settings.id_fields, self._origin
        given = {"id": self._echo(ids[0]) if len(ids) == 1 else self.events.ids}
        given |= {
            "partition": origin.records.partition[1],
            "made_by": origin.service.name,
            **self._positions,
        }
        return given, {name: self._echo(field) for name, field in origin.passed.items()}

    @cached_property
    def _all_rejections(self) -> Rejections:
        return screen(self._origin.settings, self.events).rejections

    def _echo(self, name: str) -> Any:
        # A reader of its own, as a field that is only passed on must not get its row rejected.
        return FieldReader(self._origin.settings, self._column, len(self.events)).as_sent(name)

    @abstractmethod
    def _write(
        self, columns: OutputColumns, answered: NDArray[np.bool_], start: int
    ) -> tuple[Packs, list[int]]:
        """The predictions, and the rows whose prediction is too large to send."""

    def _add_record_fields(self, events: Events) -> Events:
        records, settings = self._origin.records, self._origin.settings
        if settings.key == KAFKA_KEY:
            keys = list(map(kafka_key_text, pick(records.keys, self._messages)))
            if self._sizes is not None:
                keys = np.repeat(np.array(keys, object), self._sizes).tolist()
            events = replace(events, keys=keys)
            if max(map(len, filter(None, keys)), default=0) > MAX_TEXT:
                overlong = (row for row, key in enumerate(keys) if len(key or "") > MAX_TEXT)
                rejections = dict.fromkeys(overlong, _LONG_KEY) | events.rejections
                events = replace(events, rejections=rejections)
        if not settings.time:
            stamps = np.fromiter(pick(records.timestamps, self._messages), np.int64)
            times = np.where(stamps < 0, np.nan, stamps / 1000)
            if self._sizes is not None:
                times = np.repeat(times, self._sizes)
            events = replace(events, times=times)
        return events

    @cached_property
    def _positions(self) -> OutputColumns:
        offsets = pick(self._origin.records.offsets, self._messages)
        if self._sizes is None:
            return {"offset": offsets}
        rows = np.concatenate(list(map(np.arange, self._sizes)))
        return {"offset": np.repeat(offsets, self._sizes), "row": rows}

    def _dead_letters(self, rejections: Rejections) -> Packs:
        letters = Outgoing()
        send = partial(self._origin.replier.reject, letters, self._origin.records)
        if self._sizes is None:
            for row in sorted(rejections):
                send(self._messages[row], rejections[row])
        elif rejections:
            starts = np.cumsum([0, *self._sizes])
            owners = np.searchsorted(starts, list(rejections), side="right") - 1
            by_message: dict[int, Rejections] = defaultdict(dict)
            for (row, rejection), owner in zip(rejections.items(), owners.tolist(), strict=True):
                by_message[owner][row - int(starts[owner])] = rejection
            for owner in sorted(by_message):
                send(self._messages[owner], by_message[owner])
        return packed(letters)


class SingleEvents(MessageBatch):
    """Messages of one event each."""

    def __init__(
        self,
        origin: Origin,
        messages: range,
        column: ColumnSource,
        rejected: Rejections,
        encode: Encoder,
    ) -> None:
        super().__init__(origin, messages, None, column, rejected)
        self._encode = encode

    def _write(
        self, columns: OutputColumns, answered: NDArray[np.bool_], start: int
    ) -> tuple[Packs, list[int]]:
        values = self._encode(columns, answered)
        messages: Sequence[int] = self._messages[start : start + len(answered)]
        if not answered.all():
            messages = list(compress(messages, answered.tolist()))
        sent, unfit = self._origin.replier.answer_each(self._origin.records, messages, values)
        return sent, [message - self._messages.start for message in unfit]


class JsonArrays(MessageBatch):
    """Messages that each hold a JSON array, and are answered with one."""

    def _write(
        self, columns: OutputColumns, answered: NDArray[np.bool_], start: int
    ) -> tuple[Packs, list[int]]:
        assert self._sizes is not None
        structs = list(to_structs(columns, answered))
        rows = start + np.flatnonzero(answered)
        stops = np.searchsorted(rows, list(accumulate(self._sizes))).tolist()
        sent, unfit = Outgoing(), []
        for message, first, stop in zip(self._messages, [0, *stops], stops, strict=False):
            encode = partial(_encode_array, structs[first:stop])
            left = self._origin.replier.answer_rows(
                sent, self._origin.records, message, stop - first, encode
            )
            unfit += [int(rows[first + position]) for position in left]
        return packed(sent), unfit


def _rows_of(columns: OutputColumns, rows: slice) -> OutputColumns:
    whole = (int, str, type(None))
    return {name: each if isinstance(each, whole) else each[rows] for name, each in columns.items()}


def _encode_array(structs: list[Any], part: slice) -> bytes:
    return encode_json(structs[part])
