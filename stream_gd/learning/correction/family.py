"""What a family of signals is.

A signal is a number in the target's units that may explain the fit's residual. A family is some
signals that share state.
"""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from stream_gd.learning.correction.history import History, Question
from stream_gd.learning.document import SeasonProfile
from stream_gd.learning.events import Flags, Floats, Integers
from stream_gd.learning.inputs.columns import Columns
from stream_gd.learning.kernels.compiled import kernel
from stream_gd.learning.storage.axes import Axis
from stream_gd.learning.storage.pools import Pool
from stream_gd.learning.storage.saved import Saved
from stream_gd.learning.storage.tables import Part, Store


class Event(NamedTuple):
    """What a family is told of the event at hand."""

    series: int
    ticket: int
    is_late: bool
    """It was answered earlier, and is read again only because its label has come."""
    question: Question
    history: History
    columns: Floats
    """As the fit has them."""
    fields: Integers
    """For each of those, its categorical field."""
    inputs: int
    scores: Floats
    """The standard score of each input."""
    features: Floats
    """The same, with 1 for the fit and 0 for the last label: what a linear model takes."""
    features_size: float
    groups: Integers
    cells: Integers
    """With `new_cells`, what the seasons tell the later stages."""
    new_cells: Flags


class Lesson(NamedTuple):
    label: float
    error: float
    """Of the correction as it was proposed."""
    typical_error: float


@kernel
def _nothing(own: Any, series: int) -> None:
    pass


class Family(Part):
    """A subclass declares its state and names its signals in `set_up`, and gives these kernels.

        read(own, event, signals)          write its signals, and change nothing that it has learned
    learn(own, event, lesson, misses)  a miss is what a signal should have been, less what it is
    release(own, series)               only if it holds something outside the series' table

    `own` is an `Arrays`, filled by name from the state and the scratch. State by series or by level
    is zero when that entry starts, so zero must mean that nothing has been learned.
    """

    Arrays: ClassVar[Callable[..., tuple[Any, ...]]]
    read: ClassVar[Any]
    learn: ClassVar[Any]
    release: ClassVar[Any] = staticmethod(_nothing)

    def __init__(self, store: Store, columns: Columns) -> None:
        super().__init__(store, f"correction/{type(self).__module__.rpartition('.')[2]}")
        self.signals: Sequence[str] = ()
        self.scratch: dict[str, Any] = {}
        self.pools: Sequence[Pool] = ()
        self.cells = 0
        """How many an event has."""
        self.set_up(columns, input_axis(columns))

    def set_up(self, columns: Columns, inputs: Axis) -> None:
        raise NotImplementedError

    def arrays(self) -> tuple[Any, ...]:
        return type(self).Arrays(**self.declared(), **self.scratch)

    def restore(self, saved: Saved) -> None:
        """Once its arrays are loaded."""

    def profiles(self, series: Integers) -> dict[str, list[SeasonProfile]]:
        """For the model document."""
        return {}


def input_axis(columns: Columns) -> Axis:
    return Axis("input", ("fit", "last label", *columns.numeric_axis.labels[1:])).in_lanes()
