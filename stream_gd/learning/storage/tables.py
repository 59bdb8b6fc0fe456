"""The store: a table for each kind of entry, which together stay within `--max-memory`.

Each part of the learner declares its arrays in these tables, once. Growing, publishing, saving and
loading all follow from that.
"""

import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ByteSize

from stream_gd.errors import LimitError
from stream_gd.learning.events import Flags, Integers
from stream_gd.learning.kernels.compiled import entry_point, subroutine
from stream_gd.learning.kernels.vectors import zeros
from stream_gd.learning.storage.axes import Array, carry

Arrays = dict[str, NDArray[Any]]

TABLES = {
    "learner": "counters",
    "key": "models",
    "series": "series",
    "level": "levels of groups",
    "cell": "slots of seasons",
    "network": "networks",
    "page": "pages of networks' examples",
    "forecaster": "forecasters",
    "cell page": "pages of forecasters' seasons",
    "plan page": "pages of plans",
    "row": "rows",
    "ticket": "events waiting for a label",
    "id": "ids of events and labels",
}
"""What their entries are. But for the first two, entry 0 stands for none."""

PUBLISHED = (
    "key",
    "series",
    "level",
    "cell",
    "network",
    "forecaster",
    "cell page",
    "plan page",
    "row",
)
"""Whoever writes to an entry of these must `touch` it, so that a copy costs only what changed."""

_HUGE_PAGES, _LARGEST_STEP = 2**22, 2**30  # bytes; NumPy asks for huge pages from the first


class Store:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.names = self.allowance = 0
        """Bytes of text held beside the tables, and bytes that the limit does not cover."""
        self.moves = 0
        """How often arrays that kernels take have been replaced."""
        self.tables = {name: Table(self) for name in TABLES}
        for name, table in self.tables.items():
            table.reserve(1)  # a step that is skipped names entry 0
            table.use(name != "key")

    def __getitem__(self, name: str) -> "Table":
        return self.tables[name]

    @property
    def size(self) -> int:
        """The bytes in use. Spare capacity is never touched, so it takes no memory."""
        return self.names + sum(table.size for table in self.tables.values())

    def limit_to(self, limit: int) -> None:
        self.check(limit=limit)
        self.limit = limit

    def check(
        self, growing: "Table | None" = None, more: int = 0, limit: int | None = None
    ) -> None:
        limit = limit or self.limit
        if self.size + more > limit + self.allowance:
            largest = max(TABLES, key=lambda name: self[name].size + more * (self[name] is growing))
            remedy = "drop some --seasons, or lower" if largest == "cell" else "or lower --window,"
            raise LimitError(
                f"{self[largest].used:,} {TABLES[largest]} and the rest of the state do not fit in "
                f"--max-memory {ByteSize(limit).human_readable()}: "
                f"raise it, {remedy} --max-keys or --max-pending"
            )


class Part:
    """Something that owns state. Its arrays are saved under its name."""

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name = store, name
        self._tables: dict[str, Table] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        """With its spare capacity. It is replaced when its table grows."""
        return self._tables[name].arrays[f"{self.name}/{name}"]

    def declare(self, table: str, **arrays: Array) -> None:
        """One that was declared before keeps what it held under the labels that remain."""
        for name, array in arrays.items():
            self._tables[name] = self.store[table]
            self.store[table].declare(f"{self.name}/{name}", array)

    def declared(self, *tables: str) -> Arrays:
        """Its arrays in these tables, or else in all."""
        wanted = [self.store[table] for table in tables or TABLES]
        return {name: self[name] for name, table in self._tables.items() if table in wanted}


class Table:
    """Arrays that grow together."""

    def __init__(self, store: Store) -> None:
        self.used = 0
        self.arrays: Arrays = {}
        self.declared: dict[str, Array] = {}
        self.touched: Flags = np.zeros(0, np.bool_)
        self.entry_size = 0
        """In bytes. A part that holds more for each entry elsewhere adds that."""
        self._store = store

    @property
    def size(self) -> int:
        return self.used * self.entry_size

    def declare(self, name: str, new: Array) -> None:
        old, self.declared[name] = self.declared.get(name), new
        growth = new.size - (old.size if old else 0)
        if old is None:
            self.arrays[name] = zeros((len(self.touched), *new.shape), new.dtype)
        elif growth or not new.extends(old):
            self._store.check(self, growth * self.used)
            before, self.arrays[name] = self.arrays[name], zeros((self.used, *new.shape), new.dtype)
            carry(self.arrays[name], new, before[: self.used], old)
            self.touched = np.ones(self.used, np.bool_)  # the old capacity could be vast now
        self.entry_size += growth
        self._store.moves += 1

    def use(self, count: int) -> None:
        """Have at least this many entries, or raise `LimitError`. New ones are zero."""
        if count > self.used:
            self._store.check(self, (count - self.used) * self.entry_size)
            self.reserve(count)
            self.touched[self.used : count] = True
            self.used = int(count)

    def reserve(self, capacity: int) -> None:
        if capacity > len(self.touched):
            # Steeply, since copying is the cost, and spare capacity is only address space.
            steep = self.used * (3 if self.size < _HUGE_PAGES else 63)
            step = max(self.used // 2, min(steep, _LARGEST_STEP // (self.entry_size or 1)))
            capacity = max(capacity, self.used + step)
            for name, array in self.arrays.items():
                self.arrays[name] = zeros((capacity, *array.shape[1:]), array.dtype)
                self.arrays[name][: self.used] = array[: self.used]
            touched, self.touched = self.touched, np.zeros(capacity, np.bool_)
            self.touched[: self.used] = touched[: self.used]
            self._store.moves += 1

    def touch(self, entries: Integers | slice) -> None:
        self.touched[entries if self.used > 2 else slice(self.used)] = True

    def map_pages(self, count: int) -> None:
        """Have the system find memory for spare entries, which can take longer than to fill it."""
        for array in filter(np.size, list(self.arrays.values())):
            as_bytes(array)[self.used : count].ravel()[:: mmap.PAGESIZE] = 0

    def follow(self, source: "Table") -> None:
        """Become a copy of a table that this has followed before."""
        if self.entry_size != source.entry_size:  # it was declared anew, and so is all touched
            self.arrays = {name: array[:0].copy() for name, array in source.arrays.items()}
            self.entry_size, self.used, self.touched = source.entry_size, 0, self.touched[:0]
        self.reserve(len(source.touched))
        self.used, touched = source.used, np.flatnonzero(source.touched[: source.used])
        for name, array in source.arrays.items():
            if array.size:
                _copy_touched(as_bytes(array), as_bytes(self.arrays[name]), touched)
        source.touched[touched] = False


def as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """A row of bytes for each entry."""
    return array.reshape(len(array), math.prod(array.shape[1:])).view(np.uint8)


@subroutine
def clear_entry(arrays: Any, entry: int) -> None:
    """In each of these, which are `as_bytes`."""
    for array in range(len(arrays)):
        own = arrays[array][entry]
        for byte in range(len(own)):
            own[byte] = 0


@entry_point
def _copy_touched(source: NDArray[np.uint8], target: NDArray[np.uint8], touched: Integers) -> None:
    for i in touched:
        entry, copy = source[i], target[i]
        for j in range(len(entry)):
            copy[j] = entry[j]
