"""What goes into the learner: a batch of events, as columns."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Codes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Records = Any
"""An array of records."""

DEFAULT_MODEL = "default"
"""The name of the only model when there is no `--key`."""


class Rejection(NamedTuple):
    cause: str
    """One of a few fixed words, fit for a metric's label: `no_features`, `out_of_range`, ..."""
    reason: str
    """A sentence that names the field."""


@dataclass(frozen=True, slots=True)
class Events:
    """Events in stream order. NaN and None mean missing.

    A row with an id, a label and no feature is a late label. The learner itself rejects rows with
    no feature, a magnitude above 1e50, a negative weight, or no key or time where one is needed.
    """

    values: Floats
    """Shape (events, features), in the order of `--features`."""
    labels: Floats
    levels: tuple[list[str | None], ...] = ()
    """One column for each of `--categorical`."""
    keys: list[str | None] | None = None
    ids: list[str | None] | None = None
    times: Floats | None = None
    """Seconds since the epoch."""
    sample_weights: Floats | None = None
    groups: tuple[list[str | None], ...] = ()
    """One column for each of `--groups`."""
    plans: Floats | None = None
    """Shape (events, fields), in the order of `--planned`."""
    deleted: Flags | None = None
    """Under `--upsert`, the rows that remove the event with their id."""
    rejections: dict[int, Rejection] = field(default_factory=dict)
    """By row, those that could not be read. They keep their place, and are only counted."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice) -> "Events":
        start, stop, _ = rows.indices(len(self))
        if stop - start == len(self):
            return self
        columns = {name: getattr(self, name) for name in (*_NUMBERS, *_TEXTS, "deleted")}
        rejected = filter(
            self.rejections.__contains__, range(start, stop) if self.rejections else ()
        )
        return Events(
            **{name: column[rows] for name, column in columns.items() if column is not None},
            levels=tuple(column[rows] for column in self.levels),
            groups=tuple(column[rows] for column in self.groups),
            rejections={row - start: self.rejections[row] for row in rejected},
        )

    def contiguous(self) -> "Events":
        """With its numbers in the one kind of array that the kernels are compiled for."""
        numbers: dict[str, Any] = {
            name: np.require(array, np.float64, ["C", "A", "W", "E"])
            for name in _NUMBERS
            if (array := getattr(self, name)) is not None
            and not (array.flags.carray and array.dtype == np.float64)
        }
        return replace(self, **numbers) if numbers else self

    def to_bytes(self) -> bytes:
        """The batch as a MessagePack map, with numbers as little-endian doubles."""
        packed = {name: getattr(self, name) for name in ("levels", "groups", *_TEXTS)}
        for name in _NUMBERS:
            array = getattr(self, name)
            packed[name] = None if array is None else array.astype("<f8", copy=False).tobytes()
        shape = {"features": self.values.shape[1], "rejected": list(self.rejections)}
        shape["planned"] = 0 if self.plans is None else self.plans.shape[1]
        packed["deleted"] = None if self.deleted is None else np.flatnonzero(self.deleted).tolist()
        return msgspec.msgpack.encode(shape | packed)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Events":
        packed = msgspec.msgpack.decode(data, type=_Packed)
        numbers: dict[str, Any] = {
            name: np.frombuffer(stored, "<f8").astype(np.float64)
            for name in _NUMBERS
            if (stored := getattr(packed, name)) is not None
        }
        numbers["values"] = numbers["values"].reshape(len(numbers["labels"]), packed.features)
        if "plans" in numbers:
            numbers["plans"] = numbers["plans"].reshape(len(numbers["labels"]), packed.planned)
        texts = {name: getattr(packed, name) for name in ("levels", "groups", *_TEXTS)}
        if packed.deleted is not None:
            texts["deleted"] = np.isin(np.arange(len(numbers["labels"])), packed.deleted)
        unread = Rejection("malformed", "it could not be read")
        return cls(**numbers, **texts, rejections=dict.fromkeys(packed.rejected, unread))


_NUMBERS = ("values", "labels", "times", "sample_weights", "plans")
_TEXTS = ("keys", "ids")


class _Packed(msgspec.Struct):
    features: int
    values: bytes
    labels: bytes
    levels: tuple[list[str | None], ...]
    keys: list[str | None] | None
    ids: list[str | None] | None
    times: bytes | None
    sample_weights: bytes | None
    groups: tuple[list[str | None], ...] = ()
    plans: bytes | None = None
    planned: int = 0
    deleted: list[int] | None = None
    rejected: list[int] = []
