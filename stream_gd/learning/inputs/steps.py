"""What the models are to do with a batch. Each stage goes through it in turn."""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from stream_gd.learning.events import Codes, Events, Flags, Floats, Integers
from stream_gd.learning.kernels.compiled import kernel
from stream_gd.learning.results import Outcome


class Action(IntEnum):
    SKIP = 0
    ANSWER = 1  # and learn, if there is a label
    ANSWER_AND_KEEP = 2  # under the ticket, until its label comes
    LEARN_KEPT = 3
    RELABEL = 4  # these two amend a row that was learned, and concern only the fit
    REMOVE = 5
    ANNOUNCE = 6  # a plan, which may be the first that is heard of its key


class Steps(NamedTuple):
    """An entry for each step. NaN means none."""

    rows: Integers
    """Of the batch."""
    actions: Codes
    outcomes: Codes
    """Of the steps that are skipped."""
    values: Floats
    """The features."""
    levels: Integers
    """A column number for each categorical field."""
    labels: Floats
    times: Floats
    masses: Floats
    """The sample weights."""
    lag_times: Floats
    """The time that each lag looks back to. Lags by count have no column."""
    local_times: Floats
    """What the clocks of `--timezone` show, where there are seasons. A holiday is a Sunday."""
    tickets: Integers
    """Where the answer waits. Ticket 0 serves those that do not."""
    entries: Integers
    stamps: Integers
    """With these two, a later step can find the row that this one's event became."""
    slots: Integers
    """Where the step's model is in the tables."""
    fresh: Flags
    """The step starts a new model there, perhaps in place of an evicted one."""
    series: Integers
    """0 if it is unknown, or was evicted while the answer waited."""
    new_series: Flags
    split: Flags
    """Its key has other series too."""
    groups: Integers
    """The entry of its level in each group. Likewise 0 for none."""
    new_groups: Flags
    newcomers: Flags
    """Its event, which for a late label is an earlier one, was the first of some level."""

    @property
    def answers(self) -> Flags:
        answer, keep = Action.ANSWER.value, Action.ANSWER_AND_KEEP.value
        answers: Flags = (self.actions == answer) | (self.actions == keep)
        return answers


def plain_steps(events: Events, is_event: Flags, levels: Integers) -> Steps:
    """A step for each row, for one model with no late labels."""
    count, masses = len(events), events.sample_weights
    none, never = np.zeros(count, np.int64), np.zeros(count, np.bool_)
    times = np.full(count, math.nan) if events.times is None else events.times
    return Steps(
        rows=np.arange(count),
        actions=is_event * np.uint8(Action.ANSWER),
        outcomes=np.full(count, Outcome.REJECTED, np.uint8),
        values=events.values,
        levels=levels,
        labels=np.where(is_event, events.labels, math.nan),
        times=times,
        masses=np.ones(count) if masses is None else np.where(np.isnan(masses), 1.0, masses),
        lag_times=np.empty((count, 0)),
        local_times=times,
        tickets=none,
        entries=none,
        stamps=none,
        slots=np.zeros(count, np.int64),
        fresh=np.zeros(count, np.bool_),
        series=np.ones(count, np.int64),
        new_series=never,
        split=never,
        groups=np.empty((count, 0), np.int64),
        new_groups=np.empty((count, 0), np.bool_),
        newcomers=never,
    )


class Planned:
    """A step that the join or the pairing makes of another, its `source`."""

    source: int
    action: int
    outcome: int
    label: float
    ticket: int
    entry: int
    stamp: int
    series: int
    newcomer: bool


@kernel
def plan_step(planned: Any, place: int, source: int) -> Planned:
    """One that is skipped, until more is said."""
    step: Planned = planned[place]
    step.source, step.action, step.outcome = source, Action.SKIP, Outcome.REJECTED
    step.label, step.ticket, step.entry, step.stamp = math.nan, 0, 0, 0
    return step


def follow_plan(steps: Steps, planned: Any) -> Steps:
    if len(planned) > len(steps.rows):
        steps = Steps(*(column[planned["source"]] for column in steps))
    return steps._replace(
        actions=planned["action"].astype(np.uint8),
        outcomes=planned["outcome"].astype(np.uint8),
        labels=planned["label"].copy(),
        tickets=planned["ticket"].copy(),
        entries=planned["entry"].copy(),
        stamps=planned["stamp"].copy(),
    )
