"""What comes out of the learner: a result per event, and totals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from enum import IntEnum
from itertools import accumulate, chain
from typing import Any

import numpy as np

from stream_gd.learning.events import Codes, Flags, Floats, Integers, Records, Rejection

SURPRISING = 8.0
"""The surprise from which a label counts as an incident."""


LEAST_PROBABILITY = 1e-6
"""Log loss takes a probability as no nearer than this to 0 or 1."""

_OF_THE_LABEL = ("outcomes", "met", "surprises", "changes")


class Status(IntEnum):
    """A model's state. Users see the name in lower case."""

    WARMING_UP = 0
    READY = 1
    DIVERGING = 2


class Outcome(IntEnum):
    """What became of one input row. A late label that finds its event gets that event's outcome."""

    LEARNED = 0
    UNLABELLED = 1
    IMPUTED = 2  # not learned, as a feature or lag was missing or wild
    LATE = 3  # older than the time window
    HELD = 4  # a wild label or timestamp, waiting for later events to confirm it
    WEIGHTLESS = 5  # its sample weight was 0
    PENDING = 6  # waiting for its label
    REJECTED = 7
    LABEL_EARLY = 8  # waiting for its event
    LABEL_DUPLICATE = 9
    LABEL_CONFLICT = 10  # a second, different label for a row that is no longer held
    LABEL_TOO_LATE = 11  # its event had expired
    LABEL_CORRECTED = 12
    DELETED = 13
    DELETE_UNMATCHED = 14
    NOT_FORECAST = 15  # under a horizon, no forecast was made for its time
    PLANNED = 16  # it only announced the values of --planned fields


class Incident(IntEnum):
    """What happened to something that the learner was already holding."""

    KEY_EVICTED = 0
    PENDING_EXPIRED = 1
    PENDING_REPLACED = 2  # another event came with the same id
    LABEL_UNMATCHED = 3  # an early label whose event never came
    HELD_RELEASED = 4
    HELD_DISCARDED = 5
    SURPRISE = 6  # a label far from its prediction
    LASTING_CHANGE = 7  # in how the labels follow the features
    LEVEL_OVERFLOW = 8  # a value got the level (other)
    FORECAST_UNMET = 9  # no label came for its time, or there was no room to keep it
    CROWDED_OUT = 10  # of those above, the ones that --max-pending had no room for
    LEVEL_EVICTED = 11
    PLAN_REFUSED = 12  # its series had no room for more


@dataclass(slots=True)
class Tally:
    """Totals over some events. Counters are keyed by lower-case `Outcome` and `Incident` names."""

    outcomes: Counter[str] = field(default_factory=Counter)
    incidents: Counter[str] = field(default_factory=Counter)
    scored: int = 0
    """Labels compared with the prediction that was published for their event."""
    absolute_error: float = 0.0
    squared_error: float = 0.0
    intervals_scored: int = 0
    intervals_covered: int = 0
    yes_or_no: int = 0
    """Of those scored, the labels that were 0 or 1."""
    log_loss: float = 0.0
    """Summed over those."""
    answered: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    """By column, the events answered in which it was missing or wild."""
    codes: Counter[tuple[str, float]] = field(default_factory=Counter)
    """Fields with a wild value that repeats exactly, and that value."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


@dataclass(frozen=True, slots=True)
class Trace:
    """What another learner needs to be given the same task, with the same label delay.

    Row by row: if it is answered, predict from `inputs`, and if its outcome is PENDING, keep that
    prediction under `tickets`. Then, if `Results.labels` has a number, score the prediction (for
    a row that is not answered, the one kept under its ticket); and if the outcome is LEARNED or
    HELD, learn from `inputs`.
    """

    inputs: Floats
    """Shape (rows, len(Results.names)): features, lags and levels, as the event was predicted."""
    tickets: Integers
    sample_weights: Floats


@dataclass(frozen=True, slots=True)
class Contributions:
    """The parts that each row's prediction is the sum of. NaN where there is no prediction."""

    intercept: Floats
    columns: dict[str, Floats]
    signals: dict[str, Floats]
    """With the correction's own `offset`, and under `--clip` what that took away."""


@dataclass(frozen=True, slots=True)
class Results:
    """One entry per input row. NaN means none."""

    outcomes: Codes
    answered: Flags
    """The row gets a prediction message: it was not rejected, a late label or a plan."""
    statuses: Codes
    predictions: Floats
    """On a late label's row, the prediction that was published for its event."""
    fits: Floats
    """The bare fit's part of that."""
    met: Floats
    """The prediction that the row's label was compared with. A horizon makes it an earlier one."""
    labels: Floats
    """The label that took effect on this row: its own, or one that had arrived early."""
    imputed: Flags
    extrapolated: Flags
    slots: Integers
    """The row's model, as a position in a view's keys."""
    fresh: Flags
    """The row starts a new model, perhaps in the slot of an evicted one."""
    surprises: Floats
    """Where a label was scored, its error over the size that was expected: usually about 1."""
    changes: Flags
    """A lasting change is reported at this row."""
    rejections: dict[int, Rejection]
    tally: Tally
    names: tuple[str, ...]
    """Of the weights. Levels found later are added at the end."""
    lower: Floats | None = None
    upper: Floats | None = None
    quantiles: Floats | None = None
    """A column for each of `quantile_levels`."""
    quantile_levels: tuple[float, ...] = ()
    weights: Floats | None = None
    """With `--emit-weights`: the intercept, then each of `names` (NaN for a level not yet seen)."""
    trace: Trace | None = None
    corrections: Floats | None = None
    """With the correction: the prediction less the fit."""
    stale: Flags | None = None
    """The last label was much older than usual, so the signals of recent labels have faded."""
    contributions: Contributions | None = None
    keys: list[str | None] | None = None
    """With `--key`. A late label has its event's."""
    forecast_times: Floats | None = None
    unplanned: Flags | None = None
    """With `--planned`: some field had no plan for the forecast time."""
    path: Records | None = None
    """With `--step`, by row and step: `time`, `prediction`, and as the settings ask for them,
    `lower`, `upper`, `quantiles` by level, and `unplanned`."""
    steps: "Results | None" = None
    """Under a horizon: the same with two entries for an event, one for its label and one for it."""

    @property
    def by_step(self) -> "Results":
        """In which a label is always beside the prediction that it met, as `Trace` needs."""
        return self.steps or self


def by_row(steps: Results, answering: Integers, learning: Integers) -> Results:
    """From the step that answered each row, and the one that took its label."""
    taken = {f.name: getattr(steps, f.name) for f in fields(steps)}
    for name, column in taken.items():
        if isinstance(column, np.ndarray):
            taken[name] = column[learning if name in _OF_THE_LABEL else answering]
    if trace := steps.trace:
        taken["trace"] = Trace(*(getattr(trace, f.name)[answering] for f in fields(trace)))
    return Results(**taken)


def with_paths(results: Results, paths: Records | None, has_steps: bool) -> Results:
    """`paths` are by row. Without `--step` they serve only to say what was not planned."""
    if paths is None:
        return results
    unplanned = paths["unplanned"][:, -1].copy() if "unplanned" in paths.dtype.names else None
    return replace(results, path=paths if has_steps else None, unplanned=unplanned)


def concatenated(parts: Sequence[Results]) -> Results:
    """The results of consecutive pieces of a batch, whose columns may differ, as one."""
    if len(parts) == 1:
        return parts[0]
    names = tuple(dict.fromkeys(name for part in parts for name in part.names))
    starts = accumulate((len(part.outcomes) for part in parts), initial=0)
    rejections = {
        start + row: why
        for start, part in zip(starts, parts, strict=False)
        for row, why in part.rejections.items()
    }
    tally = sum((part.tally for part in parts), Tally())
    whole: Results = _stacked([replace(_with_columns(part, names), steps=None) for part in parts])
    steps = parts[0].steps and concatenated([part.by_step for part in parts])
    return replace(whole, names=names, rejections=rejections, tally=tally, steps=steps)


def _with_columns(part: Results, names: tuple[str, ...]) -> Results:
    if part.names == names:
        return part
    place = {name: column for column, name in enumerate(names)}
    columns = np.array([place[name] for name in part.names], np.intp)
    weights, trace = part.weights, part.trace
    if part.weights is not None:
        weights = np.full((len(part.weights), 1 + len(names)), np.nan)
        weights[:, np.append(0, columns + 1)] = part.weights
    if part.trace:
        trace = replace(part.trace, inputs=np.zeros((len(part.trace.inputs), len(names))))
        trace.inputs[:, columns] = part.trace.inputs
    return replace(part, weights=weights, trace=trace)


def _stacked(parts: list[Any]) -> Any:
    if isinstance(first := parts[0], np.ndarray):
        return np.concatenate(parts)
    if isinstance(first, dict) and all(isinstance(name, str) for name in first):
        return {name: _stacked([part[name] for part in parts]) for name in first}
    if isinstance(first, list):
        return list(chain.from_iterable(parts))
    if not is_dataclass(first):
        return first
    stacked = {f.name: _stacked([getattr(part, f.name) for part in parts]) for f in fields(first)}
    return replace(first, **stacked)  # type: ignore[type-var]
