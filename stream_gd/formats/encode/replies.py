"""Messages out: predictions under their event's key and headers, and dead letters."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any, Protocol

import msgspec

from stream_gd.config.messages import MessageSettings
from stream_gd.formats.rules.values import Rejections
from stream_gd.learning.events import Rejection

Headers = Sequence[tuple[str, bytes | None]]

PACKED_AT_ONCE = 500

_HEADER_PREFIX = "stream-gd-"
_HEADER_OVERHEAD = 10  # the two lengths that Kafka stores with each
_LISTED_REASONS = 10
_LISTED_ROWS = 500
_REASON_BYTES = 2000


class Records(Protocol):
    """Consecutive records of one partition."""

    @property
    def partition(self) -> tuple[str, int]: ...
    @property
    def values(self) -> Sequence[bytes | None]: ...
    @property
    def keys(self) -> Sequence[bytes | None]: ...
    @property
    def offsets(self) -> Sequence[int]: ...
    @property
    def timestamps(self) -> Sequence[int]: ...
    @property
    def headers(self) -> Sequence[Headers | None]: ...


@dataclass(slots=True)
class Outgoing:
    """Messages for one topic, as columns."""

    values: list[bytes | None] = field(default_factory=list)
    keys: list[bytes | None] = field(default_factory=list)
    headers: list[Headers | None] | None = None
    """None when no message has any."""

    def __len__(self) -> int:
        return len(self.values)

    def add(self, value: bytes | None, key: bytes | None, headers: Headers | None) -> None:
        if headers and self.headers is None:
            self.headers = [None] * len(self)
        if self.headers is not None:
            self.headers.append(headers)
        self.values.append(value)
        self.keys.append(key)


Packs = list[bytes]
"""Messages as they wait for their commit. Holding an object for each would flush the cache."""

_UNPACK = msgspec.msgpack.Decoder(Outgoing).decode


def packed(outgoing: Outgoing) -> Packs:
    return [msgspec.msgpack.encode(outgoing)] if outgoing else []


def unpacked(packs: Packs) -> Iterator[Outgoing]:
    return map(_UNPACK, packs)


@dataclass(slots=True)
class Replies:
    predictions: Packs
    dead_letters: Packs
    rejections: Rejections
    """By row of the batch's events."""


class Replier:
    """Addresses replies to the messages that they answer, and keeps each under the size limit."""

    def __init__(self, settings: MessageSettings) -> None:
        self._limit = int(settings.max_output_size)
        patterns = "|".join(map(fnmatch.translate, settings.pass_headers))
        matches = re.compile(patterns, re.IGNORECASE).match
        self._passes = lru_cache(maxsize=1024)(matches) if patterns else None
        self.too_large = Rejection(
            "answer_too_large",
            f"the event was processed, but its prediction, with the key, headers and fields that "
            f"pass through, is over --max-output-size ({self._limit:,} bytes)",
        )

    def answer_each(
        self, records: Records, messages: Sequence[int], values: Iterator[bytes]
    ) -> tuple[Packs, list[int]]:
        """A value for each of these messages, and the messages whose value did not fit."""
        packs, unfit = Packs(), list[int]()
        for start in range(0, len(messages), PACKED_AT_ONCE):
            some = messages[start : start + PACKED_AT_ONCE]
            own: list[Any] = list(islice(values, len(some)))
            sent, room = Outgoing(own, list(pick(records.keys, some))), self._limit
            if self._passes and any(headers := pick(records.headers, some)):
                sent.headers = list(map(self._passed, headers))
                room -= max(map(_size, sent.headers))
            pack = packed(sent)
            if len(pack[0]) > room and longest(own) + longest(sent.keys) > room:
                sent = Outgoing()
                for message, value in zip(some, own, strict=True):
                    if self.answer_rows(sent, records, message, 1, lambda _, value=value: value):
                        unfit.append(message)
                pack = packed(sent)
            packs += pack
        return packs, unfit

    def answer_rows(
        self,
        sent: Outgoing,
        records: Records,
        message: int,
        count: int,
        encode: Callable[..., bytes],
    ) -> list[int]:
        """Answer a message's rows in as few parts as fit, and return any row that cannot.

        `encode` is given a slice of the `count` rows.
        """
        key, headers = self._address(records, message)
        room = self._limit - len(key or b"") - _size(headers)
        if count > 1 and room < self._limit // 2:  # or the key would be repeated for every row
            return list(range(count))
        unfit = []
        parts = [(0, count)] if count else []
        while parts:
            start, stop = parts.pop()
            value = encode(slice(start, stop))
            if len(value) <= room:
                sent.add(value, key, headers)
            elif stop - start == 1:
                unfit.append(start)
            else:
                parts += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
        return unfit

    def reject(
        self, letters: Outgoing, records: Records, message: int, why: Rejection | Rejections
    ) -> None:
        """One dead letter for the message, whether it is all bad or only some of its rows are."""
        topic, partition = records.partition
        notes = _explain(why) | {
            "topic": topic,
            "partition": str(partition),
            "offset": str(records.offsets[message]),
        }
        own = _headers(notes)
        key, value = records.keys[message], records.values[message]
        original = [
            header
            for header in records.headers[message] or ()
            if not header[0].startswith(_HEADER_PREFIX)
        ]
        size = len(key or b"") + len(value or b"") + _size(original)
        if size + _size(own) > self._limit:
            own += _headers({"truncated": str(size)})
            original = []
            key = key and key[: self._limit // 4]
            value = value and value[: self._limit - _size(own) - len(key or b"")]
        letters.add(value, key, original + own)

    def _address(self, records: Records, message: int) -> tuple[bytes | None, Headers | None]:
        headers = self._passed(records.headers[message]) if self._passes else None
        return records.keys[message], headers

    def _passed(self, headers: Headers | None) -> Headers | None:
        assert self._passes
        return [header for header in headers or () if self._passes(header[0])] or None


def pick(column: Sequence[Any], positions: Sequence[int]) -> Sequence[Any]:
    if isinstance(positions, range):
        return column[positions.start : positions.stop]
    return list(map(column.__getitem__, positions))


def _explain(why: Rejection | Rejections) -> dict[str, str]:
    if isinstance(why, Rejection):
        return why._asdict()
    rows = sorted(why)
    return {
        "cause": why[rows[0]].cause,
        "reason": "; ".join(f"row {row}: {why[row].reason}" for row in rows[:_LISTED_REASONS]),
        "rows": ",".join(map(str, rows[:_LISTED_ROWS])),
        "row-count": str(len(rows)),
    }


def _headers(notes: dict[str, str]) -> list[tuple[str, bytes | None]]:
    if "reason" in notes:
        reason = notes["reason"].encode(errors="replace")[:_REASON_BYTES]
        notes = notes | {"reason": reason.decode(errors="ignore")}
    return [(_HEADER_PREFIX + name, text.encode()) for name, text in notes.items()]


def _size(headers: Headers | None) -> int:
    size = 0
    for name, value in headers or ():
        size += len(name.encode()) + len(value or b"") + _HEADER_OVERHEAD
    return size


def longest(values: Iterable[bytes | None]) -> int:
    return max(map(len, filter(None, values)), default=0)
