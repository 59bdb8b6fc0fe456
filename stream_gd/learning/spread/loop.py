"""The last loop over a batch's steps: clip and bound each prediction, and score each label."""

import math
from typing import Any, NamedTuple

from stream_gd.learning.correction.history import limits_of
from stream_gd.learning.correction.loop import Corrected, teaches
from stream_gd.learning.events import Flags, Floats, Records
from stream_gd.learning.fit.records import Fitted
from stream_gd.learning.inputs.steps import Action, Steps
from stream_gd.learning.kernels.compiled import entry_point, kernel, subroutine
from stream_gd.learning.kernels.intrinsics import borrowed, prefetch
from stream_gd.learning.kernels.robust import ROUNDING, TINY
from stream_gd.learning.results import LEAST_PROBABILITY, SURPRISING, Status
from stream_gd.learning.spread.factors import (
    grow,
    grow_factors,
    place_among_bands,
    start_factors,
    times_factors,
)
from stream_gd.learning.spread.noise import (
    ECHO,
    FIRST_LABELS,
    LARGE,
    expected_error,
    follow_errors,
    learn_noise,
)
from stream_gd.learning.spread.quantiles import (
    Quantiles,
    feature_factor,
    learn_features,
    learn_quantiles,
    write_quantiles,
)
from stream_gd.learning.spread.records import Answer, Bounds, ErrorTotals
from stream_gd.learning.storage.tables import clear_entry

FIRST_ERRORS = 3  # before these there are no quantiles
LARGEST_ERROR = 1e100  # its square is finite


class Scorers(NamedTuple):
    """Every model's arrays."""

    bounds: Bounds
    totals: ErrorTotals
    noise: Records  # these two by slot
    bands: Records
    cell_factors: Records
    level_factors: Records
    answers: Records  # by ticket
    quantiles: Quantiles
    key_bytes: Any


class Scored(NamedTuple):
    """By step. A late label's has the answer that its event was given."""

    answers: Records
    quantiles: Floats
    surprises: Floats
    changes: Flags


@entry_point
def score(
    models: Scorers, steps: Steps, fitted: Fitted, corrected: Corrected, scored: Scored
) -> None:
    models, steps, fitted, corrected, scored = borrowed((models, steps, fitted, corrected, scored))
    bounds, quantiles = models.bounds, models.quantiles
    for i in range(len(steps.actions)):
        action, slot, answer, label = (
            steps.actions[i],
            steps.slots[i],
            scored.answers[i],
            steps.labels[i],
        )
        answer.prediction = answer.fit = answer.lower = answer.upper = answer.expected = math.nan
        answer.scale = math.nan
        scored.surprises[i], scored.changes[i] = math.nan, False
        if action == Action.SKIP:
            continue
        if i + 8 < len(steps.slots) and steps.slots[i + 8] != slot:
            prefetch(models.noise, steps.slots[i + 8])
        noise, bands = models.noise[slot], models.bands[slot]
        cells, levels = corrected.cells[i], steps.groups[i]
        if steps.fresh[i]:
            clear_entry(models.key_bytes, slot)
        start_factors(models.cell_factors, cells, corrected.new_cells[i])
        start_factors(models.level_factors, levels, steps.new_groups[i])

        ticket, found = steps.tickets[i], scored.quantiles[i]
        is_forecast = bounds.takes_forecasts and not math.isnan(corrected.forecasts[i])
        if action == Action.LEARN_KEPT:
            scored.answers[i] = models.answers[ticket]
        elif is_forecast or not math.isnan(fitted.predictions[i]):
            answer.fit = fitted.predictions[i]
            mean = corrected.forecasts[i] if is_forecast else answer.fit + corrected.corrections[i]
            low, high = _limits(bounds, fitted.label_ranges[i])
            answer.prediction = min(max(mean, low), high)
            if math.isnan(answer.fit):
                answer.fit, fitted.statuses[i] = answer.prediction, Status.READY
        is_answered = not math.isnan(answer.prediction)
        place = place_among_bands(answer.prediction, noise.mean_label, noise.spread)
        band = bands[int(place + 0.5)]
        factor = times_factors(1.0 + float(band.excess), models.cell_factors, cells)
        factor = times_factors(factor, models.level_factors, levels)
        if is_answered and action != Action.LEARN_KEPT:
            expected, answer.echo = expected_error(noise, factor, answer.prediction), noise.echo
            if noise.scored >= FIRST_LABELS:
                answer.expected = expected
            if len(found) and noise.scored >= FIRST_ERRORS and not is_forecast:
                answer.estimate = corrected.estimates[i] if bounds.corrects else answer.prediction
                answer.scale = expected * feature_factor(quantiles, slot, fitted.columns[i])
                _bound(models, slot, answer, fitted.label_ranges[i], found)
            _clip(bounds, answer, fitted.label_ranges[i], found)
        if action == Action.ANSWER_AND_KEEP:
            models.answers[ticket] = answer
        for j in range(len(found)):
            if action == Action.LEARN_KEPT and answer.scale != 0.0:  # which earlier formats have
                found[j] = quantiles.told[ticket, j]
            elif action == Action.ANSWER_AND_KEEP:
                quantiles.told[ticket, j] = found[j]
        if math.isnan(label) or not is_answered:
            continue

        error = min(max(label - answer.prediction, -LARGEST_ERROR), LARGEST_ERROR)
        _count(models.totals, answer, label, error)
        is_measured = answer.expected > 0.0
        if is_measured:
            scored.surprises[i] = abs(error) / max(answer.expected, answer.echo)
        if bounds.corrects and teaches(fitted.outcomes[i]):
            noise.echo = ECHO * abs(error) if scored.surprises[i] >= SURPRISING else 0.0
        if len(found) and answer.scale > 0.0:
            _learn_bounds(models, slot, answer, factor, fitted.columns[i], label)
        surplus = learn_noise(noise, factor, label, error)
        if surplus:
            grow(band, surplus, 1.0)
            grow_factors(models.cell_factors, cells, surplus, 1.0)
            grow_factors(models.level_factors, levels, surplus, 1.0)
        scored.changes[i] = follow_errors(noise, answer, label, scored.surprises[i])


@kernel
def _limits(bounds: Bounds, label_range: Floats) -> tuple[float, float]:
    if bounds.clip_to_labels:
        return label_range[0], label_range[1]
    return bounds.clip_low, bounds.clip_high


@subroutine
def _bound(models: Scorers, slot: int, answer: Answer, label_range: Floats, found: Floats) -> None:
    bounds, noise = models.bounds, models.noise[slot]
    floor, ceiling = limits_of(label_range[0], label_range[1])
    if not floor <= answer.prediction <= ceiling and bounds.corrects:  # a line has crossed it
        floor, ceiling = -math.inf, math.inf
    answer.floor = floor
    write_quantiles(models.quantiles, slot, noise, answer, ceiling, found)


@kernel
def _clip(bounds: Bounds, answer: Answer, label_range: Floats, found: Floats) -> None:
    low, high = _limits(bounds, label_range)
    for j in range(len(found)):
        found[j] = low if found[j] < low else high if found[j] > high else found[j]
    if bounds.lower != bounds.upper:
        answer.lower, answer.upper = found[bounds.lower], found[bounds.upper]


@subroutine
def _learn_bounds(
    models: Scorers, slot: int, answer: Answer, factor: float, columns: Floats, label: float
) -> None:
    noise, own = models.noise[slot], models.quantiles
    if answer.scale > 100.0 * (ROUNDING * abs(label) + TINY):  # a constant teaches nothing
        learn_quantiles(own, slot, noise, answer, label)
    expected = expected_error(noise, factor * feature_factor(own, slot, columns), label)
    size = min(abs(label - answer.prediction) / expected, LARGE)
    learn_features(own, slot, max(noise.scored - FIRST_ERRORS + 1, 1), columns, size - 1.0)


@kernel
def _count(totals: ErrorTotals, answer: Answer, label: float, error: float) -> None:
    totals.scored += 1
    totals.absolute_error += abs(error)
    totals.squared_error += error * error
    totals.intervals_scored += int(not math.isnan(answer.lower))
    totals.intervals_covered += int(answer.lower <= label <= answer.upper)
    if label in (0.0, 1.0):
        chance = answer.prediction if label else 1.0 - answer.prediction
        totals.yes_or_no += 1
        totals.log_loss -= math.log(min(max(chance, LEAST_PROBABILITY), 1.0 - LEAST_PROBABILITY))
