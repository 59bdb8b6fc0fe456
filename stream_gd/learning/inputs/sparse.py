"""Which series have an event a day at the most. Without a horizon, only those have forecasters."""

from typing import NamedTuple

import numpy as np

from stream_gd.learning.events import Flags, Floats, Records
from stream_gd.learning.inputs.nearest import Spacing, note_spacing
from stream_gd.learning.inputs.steps import Action, Steps
from stream_gd.learning.kernels.calendar import DAY
from stream_gd.learning.kernels.compiled import entry_point, new_record
from stream_gd.learning.kernels.intrinsics import borrowed
from stream_gd.learning.storage.axes import Array
from stream_gd.learning.storage.tables import Part, Store

DAILY = 0.75 * DAY  # the least spacing
OFTEN_TIED, TIE_ROWS = 0.4, 16


class Pace:
    spacing: Spacing
    ties: float  # the share of its events that have the time of the one before
    label: float  # the last event's
    is_sparse: bool


class Marks(NamedTuple):
    """By step."""

    wanted: Flags
    """The event's series is to have a forecaster."""
    before: Floats
    """If that is new: how long before this one the last event was, and its label. Else NaN."""


def marks_for(wanted: Flags) -> Marks:
    return Marks(wanted, np.full((len(wanted), 2), np.nan))


class SparseSeries(Part):
    def __init__(self, store: Store) -> None:
        super().__init__(store, "sparse")
        self.declare("series", paces=Array(Pace))
        self.declare("learner", any_yet=Array(np.bool_))

    def mark(self, steps: Steps) -> Marks | None:
        """The events of such series. None until there is one, so that dense streams pay nothing."""
        marks = marks_for(np.zeros(len(steps.actions), np.bool_))
        _mark(self["paces"], _BLANK, steps, marks)
        self["any_yet"][0] |= marks.wanted.any()
        return marks if self["any_yet"][0] else None


_BLANK = new_record(Pace)


@entry_point
def _mark(paces: Records, blank: Pace, steps: Steps, marks: Marks) -> None:
    paces, steps, marks = borrowed((paces, steps, marks))
    for i in range(len(steps.actions)):
        if steps.new_series[i]:
            paces[steps.series[i]] = blank
        if Action.SKIP < steps.actions[i] <= Action.ANSWER_AND_KEEP and np.isfinite(steps.times[i]):
            own = paces[steps.series[i]]
            own.ties += ((steps.times[i] == own.spacing.last) - own.ties) / TIE_ROWS
            gap, was_sparse = steps.times[i] - own.spacing.last, own.is_sparse
            note_spacing(own.spacing, steps.times[i])
            leeway = 2.0 if own.is_sparse else 1.0  # so that a forecaster does not come and go
            own.is_sparse = (
                own.spacing.short * leeway >= DAILY and own.ties * 2 < OFTEN_TIED * leeway
            )
            if own.is_sparse and not was_sparse:
                marks.before[i, 0], marks.before[i, 1] = gap, own.label
            marks.wanted[i], own.label = own.is_sparse, steps.labels[i]
