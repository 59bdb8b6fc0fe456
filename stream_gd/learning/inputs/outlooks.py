"""The times that each event asks about, for the forecast."""

import math
from typing import NamedTuple

import numpy as np

from stream_gd.config.model import ModelSettings
from stream_gd.learning.events import Events, Floats, Integers
from stream_gd.learning.inputs.holidays import holiday_numbers
from stream_gd.learning.inputs.sparse import Marks
from stream_gd.learning.inputs.steps import Steps
from stream_gd.learning.inputs.zones import shifted, wall_clock


class Outlooks(NamedTuple):
    steps: Steps
    """As they were before a horizon made several of one. The rest are by these."""
    firsts: Integers
    lasts: Integers
    """The first and the last of the steps that each became."""
    marks: Marks
    times: Floats
    """The event's own, and then that of each step of its path."""
    local_times: Floats
    holidays: Integers
    plans: Floats
    tried: Floats
    """For a question, by step of the path and field: values to take instead of the plans."""
    repeats_latest: bool = False
    """They stand for their series' latest events, and have no features of their own."""


def outlooks_of(
    settings: ModelSettings, events: Events, steps: Steps, sources: Integers, marks: Marks
) -> Outlooks:
    """`sources` has, for each step that the stages take, the one of these that it came from."""
    own, places, origins = np.arange(len(steps.rows)), slice(None), steps.times
    if settings.step:  # many series share their times
        origins, places = np.unique(origins, return_inverse=True)  # type: ignore[assignment]
    times = np.column_stack([origins, shifted(origins, settings.leads, settings.timezone)])
    local_times = wall_clock(times.ravel(), settings.timezone).reshape(times.shape)
    plans = np.full((len(own), len(settings.planned)), math.nan)
    return Outlooks(
        steps,
        firsts=np.searchsorted(sources, own),
        lasts=np.searchsorted(sources, own, "right") - 1,
        marks=marks,
        times=times[places],
        local_times=local_times[places],
        holidays=holiday_numbers(local_times, settings.holidays)[places],
        plans=events.plans[steps.rows] if settings.planned and events.plans is not None else plans,
        tried=np.empty((len(own), 0, 0)),
    )


def tried_plans(times: Floats, plans: Events | None) -> Floats:
    """As `Outlooks.tried` has them for one event. `ValueError` if a plan is for no step."""
    if plans is None or plans.plans is None or plans.times is None:
        return np.empty((1, 0, 0))
    tried = np.full((len(times), plans.plans.shape[1]), math.nan)
    for place, (time, values) in enumerate(zip(plans.times, plans.plans, strict=True)):
        step = 1 + np.abs(times[1:] - time).argmin()
        if not abs(times[step] - time) <= 0.49 * (times[1] - times[0]):
            raise ValueError(f"plan {place + 1} is not for the time of any step of the path")
        tried[step] = np.where(np.isnan(values), tried[step], values)
    return tried[None, 1:].copy()
