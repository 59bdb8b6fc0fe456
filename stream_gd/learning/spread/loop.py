"""The last loop over a batch's steps: clip and bound each prediction, and score each label."""

import math
from typing import NamedTuple

from stream_gd.learning.correction.loop import Corrected, teaches
from stream_gd.learning.events import Flags, Floats, Integers, Records
from stream_gd.learning.fit.records import Fitted
from stream_gd.learning.inputs.steps import Action, Steps
from stream_gd.learning.kernels.compiled import entry_point, kernel
from stream_gd.learning.kernels.intrinsics import borrowed, prefetch
from stream_gd.learning.results import LEAST_PROBABILITY, SURPRISING
from stream_gd.learning.spread.intervals import error_range, record_error
from stream_gd.learning.spread.noise import (
    ECHO,
    FIRST_LABELS,
    band_of,
    expected_error,
    follow_errors,
    grow_factors,
    grown,
    learn_noise,
    start_factors,
    times_factors,
)
from stream_gd.learning.spread.records import Answer, Bounds, ErrorTotals, Noise

LARGEST_ERROR = 1e100  # its square is finite


class Scorers(NamedTuple):
    """Every model's arrays."""

    bounds: Bounds
    totals: ErrorTotals
    blank: Noise
    noise: Records  # these four by slot
    bands: Floats
    errors: Floats
    errors_seen: Integers
    cell_factors: Floats
    level_factors: Floats
    answers: Records  # by ticket


class Scored(NamedTuple):
    """By step. A late label's has the answer that its event was given."""

    answers: Records
    surprises: Floats
    changes: Flags


@entry_point
def score(
    models: Scorers, steps: Steps, fitted: Fitted, corrected: Corrected, scored: Scored
) -> None:
    models, steps, fitted, corrected, scored = borrowed((models, steps, fitted, corrected, scored))
    bounds, seen = models.bounds, models.errors_seen
    for i in range(len(steps.actions)):
        action, slot, answer, label = (
            steps.actions[i],
            steps.slots[i],
            scored.answers[i],
            steps.labels[i],
        )
        answer.prediction = answer.fit = answer.lower = answer.upper = answer.expected = math.nan
        scored.surprises[i], scored.changes[i] = math.nan, False
        if action == Action.SKIP:
            continue
        if i + 8 < len(steps.slots) and steps.slots[i + 8] != slot:
            prefetch(models.noise, steps.slots[i + 8])
        noise, bands = models.noise[slot], models.bands[slot]
        cells, levels = corrected.cells[i], steps.groups[i]
        if steps.fresh[i]:
            models.noise[slot], seen[slot] = models.blank, 0
            for band in range(len(bands)):
                bands[band] = 0.0
        start_factors(models.cell_factors, cells, corrected.new_cells[i])
        start_factors(models.level_factors, levels, steps.new_groups[i])

        if action == Action.LEARN_KEPT:
            scored.answers[i] = models.answers[steps.tickets[i]]
        elif not math.isnan(fitted.predictions[i]):
            answer.fit = fitted.predictions[i]
            low, high = _limits(bounds, fitted.label_ranges[i])
            answer.prediction = min(max(answer.fit + corrected.corrections[i], low), high)
        is_answered = not math.isnan(answer.prediction)
        band = band_of(noise, answer.prediction) if is_answered else 0
        factor = times_factors(1.0 + bands[band], models.cell_factors, cells)
        factor = times_factors(factor, models.level_factors, levels)
        if is_answered and action != Action.LEARN_KEPT:
            expected, answer.echo = expected_error(noise, factor, answer.prediction), noise.echo
            if noise.scored >= FIRST_LABELS:
                answer.expected = expected
            if bounds.coverage:
                errors, label_range = models.errors[slot], fitted.label_ranges[i]
                _bound(bounds, answer, expected, errors, seen[slot], label_range)
        if action == Action.ANSWER_AND_KEEP:
            models.answers[steps.tickets[i]] = answer
        if math.isnan(label) or not is_answered:
            continue

        error = min(max(label - answer.prediction, -LARGEST_ERROR), LARGEST_ERROR)
        _count(models.totals, answer, label, error)
        is_measured = answer.expected > 0.0
        if is_measured:
            scored.surprises[i] = abs(error) / max(answer.expected, answer.echo)
        if bounds.corrects and teaches(fitted.outcomes[i]):
            noise.echo = ECHO * abs(error) if scored.surprises[i] >= SURPRISING else 0.0
        growth = learn_noise(noise, factor, label, error)
        if growth != 1.0:
            bands[band] = grown(bands[band], growth)
            grow_factors(models.cell_factors, cells, growth)
            grow_factors(models.level_factors, levels, growth)
        scored.changes[i] = follow_errors(noise, answer, label, scored.surprises[i])
        if bounds.coverage:
            size = answer.expected if is_measured else expected_error(noise, factor, label)
            record_error(models.errors[slot], seen[slot], error / size)
            seen[slot] += 1


@kernel
def _limits(bounds: Bounds, label_range: Floats) -> tuple[float, float]:
    if bounds.clip_to_labels:
        return label_range[0], label_range[1]
    return bounds.clip_low, bounds.clip_high


@kernel
def _bound(
    bounds: Bounds, answer: Answer, expected: float, errors: Floats, seen: int, label_range: Floats
) -> None:
    below, above = error_range(errors, seen, bounds.coverage)
    if not math.isnan(below):
        low, high = _limits(bounds, label_range)
        answer.lower = max(answer.prediction + below * expected, low)
        answer.upper = min(answer.prediction + above * expected, high)


@kernel
def _count(totals: ErrorTotals, answer: Answer, label: float, error: float) -> None:
    totals.scored += 1
    totals.absolute_error += abs(error)
    totals.squared_error += error * error
    totals.intervals_scored += int(not math.isnan(answer.lower))
    totals.intervals_covered += int(answer.lower <= label <= answer.upper)
    if label in (0.0, 1.0):
        totals.yes_or_no += 1
        totals.log_loss -= math.log(min(max(1.0 - abs(error), LEAST_PROBABILITY), 1.0))
