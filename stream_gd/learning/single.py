"""One event at a time, where the cost of a call is most of the cost.

It serves one model of plain numeric features. Numba takes microseconds to unpack the loops' many
arrays, so they are bound into one object, and the event is written in place.
"""

import math
from functools import partial
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np
from numba import types
from numba.experimental import structref

from stream_gd.config.model import MAX_MAGNITUDE
from stream_gd.learning.events import Events
from stream_gd.learning.fit.loop import ROWS_PER_STEP
from stream_gd.learning.inputs.steps import plain_steps
from stream_gd.learning.kernels.compiled import entry_point
from stream_gd.learning.kernels.intrinsics import UNCOMPILED, borrowed
from stream_gd.learning.stages import Stages, run

REFUSED = math.inf
_SPARE_ROWS = 256


class OneAtATime:
    """Write a label (or NaN), a mass and the features into `event`, and call `take`.

    That returns the prediction, which is NaN while warming up. For anything unusual it returns
    `REFUSED`, with nothing changed: then use `Learner.process`, and ask for a new one of these.
    """

    def __init__(self, stages: Stages) -> None:
        fits = stages.fits
        self.event = np.zeros(1 + len(fits.columns))
        self.buffer = self.event.data
        events = Events(self.event[None, 2:], self.event[:1])
        steps = plain_steps(events, np.ones(1, np.bool_), fits.columns.look_up(events))
        steps = steps._replace(labels=self.event[:1], masses=self.event[1:2])
        if fits.stock.issued + ROWS_PER_STEP > fits.rows.used:
            fits.rows.use(fits.rows.used + _SPARE_ROWS)
        for pool in stages.corrections.pools if stages.corrections else ():
            pool.spend_ahead()
        arguments = (*stages.arrays(), steps, stages.blank(1), fits.rows.used)
        take: Any = _take
        if UNCOMPILED:
            self.take = partial(take, SimpleNamespace(arguments=arguments))
        else:  # choosing a compiled version by the argument's type would take as long as the rest
            bound = _bind(_storable(arguments))
            self.take = partial(take.compile((numba.typeof(bound),)), bound)


def _storable(value: Any) -> Any:
    """Numba would copy a record into the bound object, so each goes in as an array."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_storable, value))
    return np.asarray(value) if isinstance(value, np.record) else value


@structref.register
class _BoundType(types.StructRef):
    pass


class _Bound(structref.StructRefProxy):
    pass


structref.define_proxy(_Bound, _BoundType, ["arguments"])


@entry_point
def _bind(arguments: Any) -> Any:
    return _Bound(arguments)  # type: ignore[no-untyped-call]


@entry_point
def _take(bound: Any) -> float:
    fits, correctors, scorers, steps, outputs, rows = borrowed(bound.arguments)
    usual = 0.0 <= steps.masses[0] <= MAX_MAGNITUDE and not abs(steps.labels[0]) > MAX_MAGNITUDE
    for j in range(steps.values.shape[1]):
        usual &= abs(steps.values[0, j]) <= MAX_MAGNITUDE
    if not usual or fits.rows.stock.issued + ROWS_PER_STEP > rows:
        return REFUSED
    run(fits, None, correctors, scorers, steps, outputs, math.isnan(steps.labels[0]))
    return float(outputs.scored.answers[0].prediction)
