"""Tables whose entries kernels take and give back, so that a series pays only for those it has."""

from typing import Any, NamedTuple

from stream_gd.learning.kernels.compiled import kernel, new_record, subroutine
from stream_gd.learning.storage.axes import Array
from stream_gd.learning.storage.tables import Part, Store


class Issue:
    issued: int
    free: int  # the first of a list


class Stock(NamedTuple):
    issue: Issue
    next_free: Any
    touched: Any


class Pool(Part):
    """An event takes at most `each` entries, and a series holds at most `most`."""

    def __init__(self, store: Store, table: str, each: int, most: int) -> None:
        super().__init__(store, "pool")
        self.declare(table, next_free=Array("i4", saved=False))
        self._table, self._each, self._most = store[table], each, most
        self._issue = new_record(Issue, issued=1)

    def stock(self) -> Stock:
        """Good until the table grows."""
        return Stock(self._issue, self["next_free"], self._table.touched)

    def prepare(self, events: int) -> int:
        """Returns how many entries could be in use after so many events."""
        most = self._issue.issued + min(events * self._each, self.store["series"].used * self._most)
        self._table.reserve(most)
        return int(most)

    def finish(self) -> None:
        self._table.use(self._issue.issued)

    def spend_ahead(self) -> None:
        """For a caller that will neither prepare nor finish."""
        self._table.use(self.prepare(self._most))

    def restore(self) -> None:
        self._issue.issued = self._table.used


@kernel
def take(stock: Stock) -> int:
    """It may hold what its last owner left."""
    entry = stock.issue.free or stock.issue.issued
    stock.issue.issued += int(not stock.issue.free)
    stock.issue.free = stock.next_free[stock.issue.free]
    return int(entry)


@subroutine
def give_back(stock: Stock, entry: int) -> None:
    if entry:
        stock.next_free[entry], stock.issue.free = stock.issue.free, entry
