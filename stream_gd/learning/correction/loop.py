"""The correction's loop: read each event's signals, answer it, and learn its label."""

import math
from typing import Any, NamedTuple

from stream_gd.learning.correction.calibration import calibrate, calibrated
from stream_gd.learning.correction.families import FAMILIES, in_turn
from stream_gd.learning.correction.family import Event, Lesson
from stream_gd.learning.correction.history import (
    FIT_INPUT,
    LABEL_INPUT,
    learn_history,
    note_range,
    pose,
    size_of,
    standardise,
)
from stream_gd.learning.correction.stacking import (
    LAST_LABEL,
    SMOOTHING,
    WEIGHTS,
    is_lost,
    learn_trust,
    learn_weights,
    propose,
    regression_in,
    start_of,
    usual_error,
)
from stream_gd.learning.events import Flags, Floats, Integers, Records
from stream_gd.learning.fit.records import Fitted, Solver
from stream_gd.learning.inputs.steps import Action, Steps
from stream_gd.learning.kernels.compiled import entry_point, kernel, spliced
from stream_gd.learning.kernels.intrinsics import borrowed, prefetch
from stream_gd.learning.kernels.robust import within
from stream_gd.learning.kernels.vectors import copy
from stream_gd.learning.results import Outcome
from stream_gd.learning.storage.tables import clear_entry

WARM_UP = 5  # labels before the signals mean anything
USUAL_MISS = 1.6  # usual errors: what a signal missed by counts as no more

_read_families, _learn_families, _release_families = in_turn(FAMILIES)


class Scratch(NamedTuple):
    values: Floats  # these three by input
    scores: Floats
    features: Floats
    signals: Floats  # as they are now
    misses: Floats
    solver: Solver
    sums: Floats
    slopes: Floats


class Correctors(NamedTuple):
    timed: bool
    fields: Integers
    histories: Records  # by series
    scales: Floats
    stacks: Records
    sums: Floats
    calibrations: Records
    links: Floats
    questions: Records  # by ticket
    asked: Floats  # the signals, as the event was answered
    families: Any
    series_bytes: Any  # all of the correction's arrays in those two tables
    level_bytes: Any
    scratch: Scratch


class Corrected(NamedTuple):
    """What the correction makes of each step."""

    corrections: Floats
    estimates: Floats
    """The predictions before they were calibrated, which are nearer the median."""
    forecasts: Floats
    """The forecaster's. Without a horizon they are a signal, and with one the last word."""
    stale: Flags
    cells: Integers
    new_cells: Flags
    contributions: Floats
    """The offset's, each signal's and the calibration's. Empty unless they were asked for."""


@entry_point
def correct(
    models: Correctors, steps: Steps, fitted: Fitted, corrected: Corrected, asking: bool
) -> None:
    """When `asking`, the steps have no labels, and nothing changes."""
    models, steps, fitted, corrected = borrowed((models, steps, fitted, corrected))
    signals = models.scratch.signals
    for i in range(len(steps.actions)):
        action, series, ticket = steps.actions[i], steps.series[i], steps.tickets[i]
        corrected.corrections[i] = 0.0
        if action == Action.SKIP or not series:
            continue
        if i + 2 < len(steps.series):
            _fetch_ahead(models, series, steps.series[i + 2], steps.groups[i + 2])
        history, question = models.histories[series], models.questions[ticket]
        if steps.new_series[i] or (is_lost(models.stacks[series]) and not asking):
            restarts = 0 if steps.new_series[i] else history.restarts + 1
            _release_families(models.families, series)
            clear_entry(models.series_bytes, series)
            history.restarts = restarts
        for group in range(steps.groups.shape[1]):
            if steps.new_groups[i, group]:
                clear_entry(models.level_bytes, steps.groups[i, group])

        is_late, label, mass = action == Action.LEARN_KEPT, steps.labels[i], fitted.columns[i, 0]
        if action >= Action.RELABEL or (is_late and steps.new_series[i]):
            continue
        learns = teaches(fitted.outcomes[i]) and mass > 0.0 and not math.isnan(label)
        if not is_late:
            question.fit = fitted.predictions[i]
            note_range(history, fitted.label_ranges[i, 0], fitted.label_ranges[i, 1])
            time, local_time = steps.times[i], steps.local_times[i]
            pose(question, history, models.scales[series], models.timed, time, local_time)
            if not asking:
                history.latest, history.latest_local = question.moment, question.local_time
        # A late label's event may be from before a restart, or from before the correction.
        if math.isnan(question.fit) or question.life != history.restarts + 1:
            continue

        inputs, size = len(models.scratch.values), _read_inputs(models, series, ticket, fitted, i)
        event = Event(
            series,
            ticket,
            is_late,
            question,
            history,
            fitted.columns[i],
            models.fields,
            inputs,
            models.scratch.scores,
            models.scratch.features,
            size,
            steps.groups[i],
            corrected.cells[i],
            corrected.new_cells[i],
        )
        signals[LAST_LABEL] = question.freshness * (question.last_label - question.plausible_fit)
        _read_families(models.families, event, signals)
        if not is_late:
            question.has_forecast = not math.isnan(corrected.forecasts[i])
            signals[SMOOTHING] = (
                corrected.forecasts[i] - question.plausible_fit if question.has_forecast else 0.0
            )
            copy(signals, models.asked[ticket])
            stack, parts = models.stacks[series], corrected.contributions[i]
            if history.labels >= WARM_UP and not is_lost(stack):
                propose(stack, models.sums[series, WEIGHTS], signals, question, parts[:-1])
            question.fit_score = models.scratch.scores[FIT_INPUT]
            corrected.estimates[i] = estimate = question.fit + question.correction
            own, link = models.calibrations[series], models.links[series]
            expected = calibrated(own, link, history, question, models.scratch.slopes)
            corrected.corrections[i] = expected - fitted.predictions[i]
            if len(parts):
                parts[-1] = expected - estimate
        corrected.stale[i] = question.freshness < 1.0
        if learns:
            _learn(models, event, label, mass)


@kernel
def teaches(outcome: int) -> bool:
    """A label that the fit holds as wild does not. One whose event lacked a feature does."""
    return bool((outcome == Outcome.LEARNED) | (outcome == Outcome.IMPUTED))


@kernel
def _fetch_ahead(models: Correctors, series: int, coming: int, levels: Integers) -> None:
    for array in range(len(models.series_bytes) if coming != series else 0):
        prefetch(models.series_bytes[array], coming)
    for group in range(len(levels)):
        for array in range(len(models.level_bytes)):
            prefetch(models.level_bytes[array], levels[group])


@kernel
def _read_inputs(models: Correctors, series: int, ticket: int, fitted: Fitted, i: int) -> float:
    """Returns the size of the features."""
    values, scores, features = models.scratch.values, models.scratch.scores, models.scratch.features
    standardise(models.questions[ticket], models.scales[series], fitted.columns[i], values, scores)
    copy(scores, features)
    features[FIT_INPUT], features[LABEL_INPUT] = 1.0, 0.0
    return size_of(features, len(values))


@spliced
def _learn(models: Correctors, event: Event, label: float, mass: float) -> None:
    scratch, question, stack = models.scratch, event.question, models.stacks[event.series]
    fit, row = (
        regression_in(stack, models.sums[event.series], scratch.sums),
        models.asked[event.ticket],
    )
    residual, is_warm = label - question.fit, not math.isnan(question.proposal)
    error = residual - question.proposal if is_warm else 0.0
    event.history.labels += 1
    # What each signal should have been, were its weight 1, less what it has become since.
    bound = USUAL_MISS * usual_error(stack) if is_warm else 0.0
    for j in range(len(row)):
        scratch.misses[j] = within(error + fit.weights[j] * row[j] - scratch.signals[j], bound)
    if is_warm:
        start, row[0], fit.weights[0] = row[start_of(question)], residual, -1.0
        learn_weights(stack, fit, scratch.solver, row, label, error, mass)
        learn_trust(stack, question, label, start)
    _learn_families(models.families, event, Lesson(label, error, stack.typical), scratch.misses)
    own, link = models.calibrations[event.series], models.links[event.series]
    calibrate(own, link, event.history, question, label, mass, scratch.slopes)
    learn_history(event.history, models.scales[event.series], question, scratch.values, label)
