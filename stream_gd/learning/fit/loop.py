"""The loop that takes a batch's steps through their models: predict each event, then learn it."""

import math

from stream_gd.learning.events import Codes, Floats, Integers, Records
from stream_gd.learning.fit.auto_window import choose_window
from stream_gd.learning.fit.descent import descend
from stream_gd.learning.fit.guards.features import (
    all_in_range,
    drop_unsupported,
    is_wild,
    refuse_far_features,
)
from stream_gd.learning.fit.guards.labels import holds_label, next_confirmed
from stream_gd.learning.fit.guards.missing import fill_missing, stand_in
from stream_gd.learning.fit.guards.ranges import moves_range, take_in
from stream_gd.learning.fit.guards.times import check_time, next_released
from stream_gd.learning.fit.label_range import is_extrapolated
from stream_gd.learning.fit.lags import fill_lags, remember
from stream_gd.learning.fit.records import (
    FitState,
    Fitted,
    Model,
    Models,
    ModelState,
    Solver,
    fit_of,
    model_in,
)
from stream_gd.learning.fit.rows import DRAFT, copy_row, expand
from stream_gd.learning.fit.windows import enter, is_warm
from stream_gd.learning.inputs.columns import MISSING_LEVEL
from stream_gd.learning.inputs.steps import Action, Steps
from stream_gd.learning.kernels.compiled import entry_point, kernel, spliced, subroutine
from stream_gd.learning.kernels.intrinsics import borrowed, prefetch
from stream_gd.learning.kernels.vectors import copy, dot
from stream_gd.learning.results import Outcome, Status
from stream_gd.learning.storage.chains import Rows, release, release_all, take_row

ROWS_PER_STEP = 4
"""The most rows that a step takes: its own, and the history of three."""


@entry_point
def advance(models: Models, steps: Steps, fitted: Fitted, start: int) -> int:
    """Go as far as the next step that amends a row, or else the end; return where that is."""
    models, steps, fitted = borrowed((models, steps, fitted))
    rows = models.rows
    for i in range(start, len(steps.actions)):
        action, slot, label = steps.actions[i], steps.slots[i], steps.labels[i]
        if action == Action.SKIP:
            fitted.outcomes[i] = steps.outcomes[i]
            continue
        if i + 2 < len(steps.slots) and steps.slots[i + 2] != slot:
            _fetch_ahead(models, steps.slots[i + 1], steps.slots[i + 2])
        model = model_in(models, slot)
        if steps.fresh[i]:
            _start(model, models.blank, rows)
            models.states[slot] = models.blank.state

        if action == Action.ANNOUNCE:
            fitted.outcomes[i] = Outcome.PLANNED
            continue
        if action >= Action.RELABEL:
            return i
        if action == Action.LEARN_KEPT:
            copy_row(models.kept, steps.tickets[i], rows, DRAFT)
        else:
            _draft(models, model, steps, i)
        expand(rows, DRAFT, fitted.columns[i])
        guarded = models.options.holds_outliers and not all_in_range(model, fitted.columns[i])
        imputed = False
        if guarded or rows.at[DRAFT].incomplete or rows.at[DRAFT].lacks_lag or len(models.lags):
            imputed = _impute(
                model, models.fields, rows, fitted.columns[i], action != Action.LEARN_KEPT
            )
        if action != Action.LEARN_KEPT:
            _answer(models, model, fitted, i, imputed)
        fitted.columns[i, 0] = rows.at[DRAFT].mass

        if action == Action.ANSWER_AND_KEEP:
            copy_row(rows, DRAFT, models.kept, steps.tickets[i])
            fitted.outcomes[i] = Outcome.PENDING
        elif math.isnan(label):
            fitted.outcomes[i] = Outcome.UNLABELLED
        else:
            row = take_row(rows)
            copy_row(rows, DRAFT, rows, row)
            rows.values[row, 0], rows.at[row].stamp = label, steps.stamps[i]
            models.placed[steps.entries[i]] = row
            fitted.outcomes[i] = _learn(models, model, row, guarded, imputed, steps.newcomers[i])
    return len(steps.actions)


@kernel
def _fetch_ahead(models: Models, following: int, next_but_one: int) -> None:
    """With many keys, most of a step's time would go in waiting for its model's memory."""
    prefetch(models.states, next_but_one)
    prefetch(models.watches, next_but_one)
    prefetch(models.fits, next_but_one)
    prefetch(models.sums, next_but_one)
    window = models.states[following].window
    prefetch(models.rows.at, window.last)
    prefetch(models.rows.at, window.first)
    prefetch(models.rows.values, window.first)


@subroutine
def _start(model: Model, blank: Model, rows: Rows) -> None:
    state = model.state
    for chain in (
        state.window,
        state.history,
        state.held_labels,
        state.held_times,
        state.discarded,
    ):
        release_all(rows, chain)
    model.fits[0] = blank.fits[0]
    for j in range(len(model.watches)):
        model.watches[j] = blank.watches[j]
    for i in range(model.sums.shape[1]):
        copy(blank.sums[0, i if i < blank.sums.shape[1] else 0], model.sums[0, i])


@entry_point
def write_statuses(states: Records, fits: Records, slots: Integers, statuses: Codes) -> None:
    for i in range(len(slots)):
        statuses[i] = _status_of(states[slots[i]], fits[slots[i], states[slots[i]].chosen])


@kernel
def _status_of(state: ModelState, fit: FitState) -> Status:
    if not is_warm(state, fit):
        return Status.WARMING_UP
    return Status.DIVERGING if fit.diverging else Status.READY


@spliced
def _draft(models: Models, model: Model, steps: Steps, i: int) -> None:
    """A missing value stays NaN in a row until that is learned."""
    rows, incomplete = models.rows, False
    draft = rows.at[DRAFT]
    draft.time, draft.mass, rows.values[DRAFT, 0] = steps.times[i], steps.masses[i], 0.0
    for j in range(steps.values.shape[1]):
        rows.values[DRAFT, j + 1] = steps.values[i, j]
        incomplete |= math.isnan(steps.values[i, j])
    for field in range(steps.levels.shape[1]):
        rows.levels[DRAFT, field] = steps.levels[i, field]
        incomplete |= steps.levels[i, field] == MISSING_LEVEL
    draft.incomplete, draft.lacks_lag, draft.too_early = incomplete, False, False
    if len(models.lags):
        fill_lags(model, models.lags, steps.lag_times[i], rows)


@subroutine
def _impute(model: Model, fields: Integers, rows: Rows, columns: Floats, counts: bool) -> bool:
    """Stand in for whatever the draft is missing, or has wild. True if there was any."""
    fit, imputed = fit_of(model, model.state.chosen), False
    for j in range(1, len(model.watches)):
        guarded = model.options.holds_outliers and j <= model.options.features
        if (guarded and is_wild(model.state, model.watches[j], columns[j])) or math.isnan(
            columns[j]
        ):
            columns[j], imputed = stand_in(model, j), True
            model.notes[j].missing += counts and not rows.at[DRAFT].too_early
    for j in range(len(model.watches), len(fields) if rows.at[DRAFT].incomplete else 0):
        if rows.levels[DRAFT, fields[j]] == MISSING_LEVEL:
            columns[j], imputed = fit.origin[j] + fit.mean[j], True
    return imputed


@spliced
def _answer(models: Models, model: Model, fitted: Fitted, i: int, imputed: bool) -> None:
    state, fit, columns = model.state, fit_of(model, model.state.chosen), fitted.columns[i]
    status, prediction, extrapolated = _status_of(state, fit.state), math.nan, False
    while status != Status.WARMING_UP:
        prediction = fit.state.intercept + dot(fit.weights, columns)
        extrapolated = is_extrapolated(state, prediction)
        if not (
            extrapolated
            and model.options.holds_outliers
            and drop_unsupported(model, columns, models.expanded.leaving)
        ):
            break
        imputed = True
    fitted.statuses[i], fitted.predictions[i] = status, prediction
    fitted.imputed[i], fitted.extrapolated[i] = imputed, extrapolated
    # An empty window has them the other way round, and so bounds nothing.
    fitted.label_ranges[i, 0] = min(state.low, state.high)
    fitted.label_ranges[i, 1] = max(state.low, state.high)
    if len(fitted.weights):
        copy(fit.weights, fitted.weights[i])
        fitted.weights[i, 0] = fit.state.intercept


@spliced
def _learn(
    models: Models, model: Model, row: int, unusual: bool, imputed: bool, newcomer: bool
) -> Outcome:
    """Learn, hold or drop a row. It is `unusual` if a feature is missing or out of range."""
    rows, state, label = models.rows, model.state, models.rows.values[row, 0]
    if rows.at[row].incomplete and not model.options.fills:
        release(rows, row)
        return Outcome.IMPUTED
    state.labels_seen += 1
    if unusual:
        refuse_far_features(model, rows, row, models.expanded)
    rows.at[row].serial = place = state.samples_entered + 0.5  # should it be held, and corrected
    watch = model.watches[0]
    usual = watch.low <= label <= watch.high and label != watch.code
    doubtful = model.options.holds_outliers and not usual
    if doubtful and holds_label(model, rows, row, newcomer, models.expanded.entering):
        return Outcome.HELD
    most = state.remembered + ROWS_PER_STEP - 2
    while True:
        sound = next_confirmed(model, rows, row) if state.held_labels.length else row
        in_turn = sound == row or (rows.at[sound].serial == place and state.remembered < most)
        outcome = _admit(models, model, sound, unusual or imputed or sound != row, in_turn)
        while outcome == Outcome.LEARNED:
            timely = next_released(rows, state.held_times, sound)
            _learn_row(models, model, timely)
            if timely == sound:
                break
        if sound == row:
            return outcome


@spliced
def _admit(models: Models, model: Model, row: int, may_lack: bool, in_turn: bool) -> Outcome:
    """A row that is not learned for what it lacks still serves as a lag for later ones."""
    rows = models.rows
    for j in range(model.options.features + 1 if model.options.holds_outliers else 0):
        if moves_range(model.watches[j], rows.values[row, j]):
            take_in(model, rows, j, rows.values[row, j])
    if len(models.lags) and in_turn:  # one that was held while others went by is not the latest
        remember(model, models.lags[-1], rows, row)
    may_lack |= model.state.has_gaps or rows.at[row].lacks_lag
    whole = not may_lack or fill_missing(model, rows, row)
    if not whole or not rows.at[row].mass:
        release(rows, row)
        return Outcome.WEIGHTLESS if whole else Outcome.IMPUTED
    return check_time(model, rows, row) if model.options.reach else Outcome.LEARNED


@spliced
def _learn_row(models: Models, model: Model, row: int) -> None:
    rows, state = models.rows, model.state
    if model.options.pooled:
        state.samples_entered += 1
        release(rows, row)
        return
    if state.live_windows > 1 and state.min_samples:
        expand(rows, row, models.expanded.entering)
        choose_window(model, models.expanded.entering)
    enter(model, models.lengths, rows, row, models.expanded)
    state.samples_seen += 1
    descend_all(model, models.solver)


@spliced
def descend_all(model: Model, solver: Solver) -> None:
    for window in range(model.state.live_windows):
        samples = model.fits[window].samples
        # On too few rows an exact step would fit the noise; the textbook update just runs.
        if 0 < (1 if solver.objective.rate else model.state.min_samples) <= samples:
            descend(fit_of(model, window), solver)
