"""Errors of several predictors, always over the same events."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Literal

import numpy as np

from stream_gd.learning.events import Flags, Floats
from stream_gd.learning.results import LEAST_PROBABILITY

OURS, RIVER, LAST_LABEL = LEARNERS = ("stream_gd", "river", "last_label")
FIT = "fit"
"""Our prediction without its correction. It is scored only when there is one."""
LAST_KEPT, LAST_SEASON, OF_GROUP = "last_kept_label", "last_season", "_of_group"
"""The parts of the other rivals' names, such as `last_season_7d_of_group`."""
LOGISTIC, BASE_RATE = YES_OR_NO_RIVALS = ("river_logistic", "base_rate")
"""These mean something only while every label is 0 or 1."""
PROBABILITIES = (OURS, FIT, *YES_OR_NO_RIVALS)
"""The predictors whose log loss is then given."""

Measure = Literal["absolute", "squared", "log_loss"]

BLOW_UP = 100
"""River has blown up when it predicts over this many times the largest label so far."""
LARGEST_MISS = 1e140
"""Errors are capped here, so that no sum of squares overflows."""


def are_not_yes_or_no(labels: Floats) -> Flags:
    return np.asarray((np.abs(labels) > 0) & (labels != 1))


@dataclass(frozen=True, slots=True)
class Errors:
    """Exact sums: a float that has taken one squared error of 1e18 loses all the later ones."""

    absolute: Fraction = Fraction()
    squared: Fraction = Fraction()
    signed: Fraction = Fraction()
    """Predictions less labels."""
    with_discarded: Fraction = Fraction()
    """`absolute`, had every label counted."""
    log_loss: Fraction = Fraction()

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


@dataclass(frozen=True, slots=True)
class Scores:
    """Totals since the start."""

    covered: int = 0
    """Events that the comparison saw."""
    skipped: int = 0
    """Events that it left out to keep up. Those still queued are in neither count."""
    scored: int = 0
    """Labels that every predictor had a prediction for. The errors are over these."""
    errors: dict[str, Errors] = field(default_factory=lambda: dict.fromkeys(LEARNERS, Errors()))
    failures: int = 0
    """Times that River raised, overflowed or died, and was started afresh."""
    blow_ups: int = 0
    discarded: int = 0
    """Further labels, which the errors leave out. It falls when some prove real."""
    label_sizes: float = 0.0
    """The sum of the scored labels' magnitudes."""
    label_total: float = 0.0
    not_yes_or_no: int = 0
    """Labels other than 0 and 1, scored or not."""

    @classmethod
    def of(cls, labels: Floats, predictions: Mapping[str, Floats]) -> "Scores":
        misses = np.stack(list(predictions.values())) - labels
        if not (complete := ~np.isnan(misses.sum(axis=0))).all():
            misses = misses.compress(complete, axis=1)
        misses = misses.clip(-LARGEST_MISS, LARGEST_MISS, out=misses)
        sums = np.abs(misses).sum(axis=1), np.square(misses).sum(axis=1), misses.sum(axis=1)
        scored, losses = labels[complete], np.zeros(len(misses))
        if not (others := int(are_not_yes_or_no(labels).sum())):
            given_to_label = 1 + misses * (2 * scored - 1)
            losses -= np.log(given_to_label.clip(LEAST_PROBABILITY, 1)).sum(axis=1)
        errors = {
            name: Errors(*map(Fraction, own))
            for name, *own in zip(predictions, *sums, sums[0], losses, strict=True)
        }
        of_labels = float(np.abs(scored).sum()), float(scored.sum()), others
        return cls(len(labels), 0, len(scored), errors, 0, 0, 0, *of_labels)

    def among(self, every: "Scores") -> "Scores":
        """These, of the real labels, as a part of those of all labels."""
        errors = {
            name: replace(each, with_discarded=every.errors[name].absolute)
            for name, each in self.errors.items()
        }
        whole = replace(self, covered=every.covered, not_yes_or_no=every.not_yes_or_no)
        return replace(whole, errors=errors, discarded=every.scored - self.scored)

    def __add__(self, other: "Scores") -> "Scores":
        errors = {
            name: self.errors.get(name, Errors()) + other.errors.get(name, Errors())
            for name in self.errors | other.errors
        }
        counts = (name for name in self.__slots__ if name != "errors")
        return Scores(errors=errors, **{n: getattr(self, n) + getattr(other, n) for n in counts})

    def of_window(self, window: str) -> "Scores":
        """With this window's predictors, which are named `WINDOW/NAME`, under their plain names."""
        named = {name.removeprefix(f"{window}/"): errors for name, errors in self.errors.items()}
        return replace(self, errors={name: each for name, each in named.items() if "/" not in name})

    @property
    def coverage(self) -> float | None:
        seen = self.covered + self.skipped
        return self.covered / seen if seen else None

    @property
    def is_yes_or_no(self) -> bool:
        return bool(self.scored and not self.not_yes_or_no)

    @property
    def measure(self) -> Measure:
        return "log_loss" if self.is_yes_or_no else "absolute"

    @property
    def predictors(self) -> list[str]:
        return [name for name in self.errors if self.is_yes_or_no or name not in YES_OR_NO_RIVALS]

    def error(self, learner: str, measure: Measure | None = None) -> float:
        """The mean, and of squares its root. 0 if nothing is scored."""
        mean = float(getattr(self.errors[learner], measure or self.measure) / (self.scored or 1))
        return math.sqrt(mean) if measure == "squared" else mean

    def mae(self, learner: str) -> float | None:
        return self.error(learner, "absolute") if self.scored else None

    def rmse(self, learner: str) -> float | None:
        return self.error(learner, "squared") if self.scored else None

    def mae_with_discarded(self, learner: str) -> float | None:
        count = self.scored + self.discarded
        return float(self.errors[learner].with_discarded / count) if count else None

    def bias(self, learner: str) -> float | None:
        """None too for the service's own totals, which cover no compared event and have no sign."""
        is_known = self.scored and self.covered
        return float(self.errors[learner].signed / self.scored) if is_known else None

    @property
    def prediction_total(self) -> float:
        return self.label_total + float(self.errors.get(OURS, Errors()).signed)

    def rivals(self, measure: Measure | None = None) -> list[str]:
        """River, the best kind of last label, and the best season. The best of all is first."""
        error = partial(self.error, measure=measure)
        if self.is_yes_or_no:  # a last label is no probability
            return sorted(filter(self.errors.__contains__, YES_OR_NO_RIVALS), key=error)
        seasons = [name for name in self.errors if name.startswith(LAST_SEASON)]
        labels = [name for name in self.errors if name.startswith((LAST_LABEL, LAST_KEPT))]
        # A season that is no longer than a step, or has yet to come round, is the last label.
        seasons = [name for name in seasons if error(name) not in map(error, labels)]
        kinds = labels, seasons, [RIVER] * (RIVER in self.errors)
        return sorted((min(kind, key=error) for kind in kinds if kind), key=error)

    def mean_since(self, before: "Scores", learner: str, measure: Measure) -> float | None:
        now, then = (getattr(s.errors.get(learner, Errors()), measure) for s in (self, before))
        return float((now - then) / count) if (count := self.scored - before.scored) else None
