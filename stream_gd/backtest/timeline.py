"""A few hundred evenly spaced moments of a replay whose length is not known in advance."""

from concurrent.futures import Future
from typing import NamedTuple

from stream_gd.backtest.stretches import Compared
from stream_gd.baseline.scores import Scores
from stream_gd.cards.fit import FitSample

_MOST_POINTS = 400


class Point(NamedTuple):
    rows: int
    scores: Scores
    """The totals so far, so that dropping a point loses no error."""
    compared: Future[Compared] | None
    fits: dict[str, FitSample]
    """By window."""


class Timeline:
    def __init__(self) -> None:
        self.points: list[Point] = []
        self.key: str | None = None
        """The model that is followed: the first to appear."""
        self._spacing = 1

    def make_room(self, rows: int) -> None:
        """Ahead of these rows, since a point that would be dropped later costs a batch too."""
        while rows >= _MOST_POINTS * self._spacing:
            self.points, self._spacing = self.points[1::2], 2 * self._spacing

    def rows_to_next_point(self, rows: int) -> int:
        return self._spacing - rows % self._spacing

    def is_due(self, rows: int) -> bool:
        return rows % self._spacing == 0

    def add(self, point: Point) -> None:
        if self.points and self.points[-1].rows == point.rows:
            self.points.pop()
        self.points.append(point)
