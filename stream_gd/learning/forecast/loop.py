"""The forecast's loop: take each event's plan and label, and answer it with a path."""

import math
from typing import Any, NamedTuple

from stream_gd.learning.correction.loop import Corrected
from stream_gd.learning.events import Floats, Records
from stream_gd.learning.fit.records import Fitted
from stream_gd.learning.forecast.anchors import answer, keep, learn_anchor, meet, write_habits
from stream_gd.learning.forecast.plans import (
    MIDDLE,
    Plans,
    announce,
    forget_before,
    knot_of,
    look_up,
)
from stream_gd.learning.forecast.records import (
    FEATURES,
    VISITS,
    Forecaster,
    Forecasters,
    Question,
    Track,
)
from stream_gd.learning.forecast.seasons import KNOTS, PAGE, spacing_of
from stream_gd.learning.forecast.smoothing import learn, move_clock, read
from stream_gd.learning.inputs.outlooks import Outlooks
from stream_gd.learning.inputs.steps import Action
from stream_gd.learning.kernels.compiled import entry_point, kernel, subroutine
from stream_gd.learning.kernels.intrinsics import borrowed
from stream_gd.learning.kernels.robust import within
from stream_gd.learning.results import Outcome
from stream_gd.learning.storage.pools import give_back, take
from stream_gd.learning.storage.tables import clear_entry

MEAN, UNPLANNED, FIRST_QUANTILE = range(3)
"""What a path has for each step."""

LARGEST_LEAP = 4.0  # times the largest label so far; a few labels still reach any size
FAINT, SURGE = 1e-4, 30.0  # times the largest label
MOST_FAINT, MOST_SURGING = 30, 6  # such labels
REMEMBERED = 1000  # labels, for which one of some kind is
FAR_BELOW = 5.0  # expected errors
UNDERSTUDY_ROWS = 200
FURTHEST = 50.0  # one row's errors, by which the earlier stages may differ
LONGEST_GAP = 4e8  # seconds; an event longer ago had a mistaken time
LEAST_CHANCE = 0.001


class Totals:
    step: float  # seconds; 0 without a horizon
    series_born: int
    plans_refused: int


class Event:
    """One that waits for its label by id."""

    series: int
    born: int
    time: float
    local_time: float
    holiday: int


class Tracks(NamedTuple):
    totals: Totals
    at: Records  # by series
    events: Records  # by id
    series_bytes: Any
    forecasters: Forecasters
    plans: Plans


@entry_point
def forecast(
    tracks: Tracks,
    outlooks: Outlooks,
    fitted: Fitted,
    corrected: Corrected,
    paths: Floats,
    asking: bool,
) -> None:
    """When `asking`, there are no labels, and nothing changes."""
    tracks, outlooks, fitted, corrected, paths = borrowed(
        (tracks, outlooks, fitted, corrected, paths)
    )
    steps, totals = outlooks.steps, tracks.totals
    for i in range(len(steps.actions)):
        action, series, time = steps.actions[i], steps.series[i], steps.times[i]
        local_time, holiday = outlooks.local_times[i, 0], outlooks.holidays[i, 0]
        if action == Action.SKIP:
            continue
        if steps.new_series[i]:
            _stop(tracks.forecasters, tracks.at[series])
            forget_before(tracks.plans, series, math.inf)
            clear_entry(tracks.series_bytes, series)
        event = tracks.events[steps.entries[i]]
        if action == Action.LEARN_KEPT:
            series, time = event.series, event.time
            local_time, holiday = event.local_time, event.holiday
            if not event.born or event.born != tracks.at[series].born:
                continue
        if action in (Action.RELABEL, Action.REMOVE) or not series:
            continue
        track, plans = tracks.at[series], outlooks.plans[i]
        if action <= Action.ANSWER_AND_KEEP and not outlooks.marks.wanted[i]:
            _stop(tracks.forecasters, track)
            event.born = 0
            continue
        if not (asking or track.born):
            track.born = totals.series_born = totals.series_born + 1
        if action == Action.ANSWER_AND_KEEP:
            event.series, event.born, event.time = series, track.born, time
            event.local_time, event.holiday = local_time, holiday
        if len(plans) and not asking and action != Action.LEARN_KEPT:
            totals.plans_refused += int(not announce(tracks.plans, series, time, plans))

        # A label that the fit holds as wild may be a mistake, unless it is a first sale.
        label, is_held = steps.labels[i], fitted.outcomes[outlooks.firsts[i]] == Outcome.HELD
        is_held &= tracks.forecasters.at[track.forecaster].largest > 0.0
        learns = not (math.isnan(label + local_time) or is_held) and steps.masses[i] > 0.0
        gap, earlier = outlooks.marks.before[i]  # it took a second event to show the spacing
        if not (math.isnan(earlier + local_time) or track.forecaster or abs(gap) > LONGEST_GAP):
            _learn(tracks, series, time - gap, local_time - gap, 0 * holiday, earlier)
        last, has_none = outlooks.lasts[i], not track.forecaster
        others = fitted.predictions[last] + corrected.corrections[last]
        if action == Action.LEARN_KEPT or outlooks.repeats_latest:
            others = track.others
        elif not asking and action != Action.ANNOUNCE:
            track.latest_event, track.others = time, others
        for turn in range(2):  # a forecast may use its event's own label, and a prediction may not
            if learns and turn == int(not totals.step):
                _learn(tracks, series, time, local_time, holiday, label)
                if has_none and totals.step and not steps.split[i]:
                    tracks.forecasters.at[track.forecaster].is_understudy = not math.isnan(others)
            elif action <= Action.ANSWER_AND_KEEP and turn == int(totals.step > 0.0):
                _answer(tracks, series, outlooks, i, others, paths[i], asking)
                corrected.forecasts[last] = paths[i, -1, MEAN]


@subroutine
def _stop(models: Forecasters, track: Track) -> None:
    for page in range(models.directories.shape[1] if track.forecaster else 0):
        give_back(models.page_stock, models.directories[track.forecaster, page])
    give_back(models.stock, track.forecaster)
    track.forecaster = 0


@subroutine
def _learn(
    tracks: Tracks, series: int, time: float, local_time: float, holiday: int, label: float
) -> None:
    models, track, scratch = tracks.forecasters, tracks.at[series], tracks.forecasters.scratch
    if _is_lost(models.at[track.forecaster]):
        _stop(models, track)
    if not track.forecaster:
        track.forecaster = take(models.stock)
        clear_entry(models.entry_bytes, track.forecaster)
    entry, own = track.forecaster, models.at[track.forecaster]
    models.stock.touched[entry] = True
    label = _believed(own, label)
    meet(models, entry, local_time, label)
    move_clock(models, entry, local_time, label)
    if len(scratch.knots):
        _write_knots(tracks, series, time, scratch.knots[:0])
        ring = tracks.plans.rings[series]  # one mistaken time must not cost the plans
        forget_before(
            tracks.plans, series, min(time, ring.last_label) - 8.0 * spacing_of(own.clock)
        )
        ring.last_label = time
    if own.labels > 1:
        asked = scratch.question[0]
        count = read(models, entry, local_time, holiday, asked, scratch.signals)
        if asked.is_informed:
            asked.others = math.nan
            write_habits(models, entry, 1)
            answer(models, entry, 0 * entry, 0.0, asked, scratch.signals, scratch.shares[:0])
            learn_anchor(models, entry, 0 * entry, asked, scratch.signals, label)
        learn(models, entry, local_time, holiday, count, label)


@kernel
def _is_lost(own: Forecaster) -> bool:
    """After a launch or a change of units, what it knows would only mislead."""
    return own.faint >= MOST_FAINT or own.surging >= MOST_SURGING


@kernel
def _believed(own: Forecaster, label: float) -> float:
    kinds = own.kinds
    kinds.negative = REMEMBERED if label < 0.0 else max(kinds.negative - 1, 0)
    kinds.zero = REMEMBERED if label == 0.0 else max(kinds.zero - 1, 0)
    kinds.fraction = REMEMBERED if label % 1.0 else max(kinds.fraction - 1, 0)
    kinds.above_one = REMEMBERED if label > 1.0 else max(kinds.above_one - 1, 0)
    if label:
        own.faint = own.faint + 1 if abs(label) < FAINT * own.largest else 0
    own.former_largest = own.former_largest if own.surging else own.largest
    own.surging += (
        1 if abs(label) > SURGE * own.former_largest and own.labels > 7 else -min(own.surging, 1)
    )
    if own.largest and own.labels > 7:
        label = within(label, LARGEST_LEAP * own.largest)
    own.largest = max(own.largest, abs(label))
    return label


@subroutine
def _answer(
    tracks: Tracks,
    series: int,
    outlooks: Outlooks,
    i: int,
    others: float,
    path: Floats,
    asking: bool,
) -> None:
    """`others` is what the earlier stages predict for the last step, which is taken first."""
    models, track, scratch = tracks.forecasters, tracks.at[series], tracks.forecasters.scratch
    entry, asked, signals, features = track.forecaster, scratch.question[0], scratch.signals, 0.0
    if not entry or math.isnan(outlooks.local_times[i, 0] + outlooks.local_times[i, -1]):
        return
    own, at = models.at[entry], len(models.anchor_steps) - 1
    write_habits(models, entry, len(models.leads))
    for step in range(len(path), 0, -1):
        found, tried = path[step - 1], scratch.knots[:0]
        if outlooks.tried.shape[1]:
            tried = outlooks.tried[i, step - 1]
        found[UNPLANNED] = len(scratch.knots) and _write_knots(
            tracks, series, outlooks.times[i, step], tried
        )
        read(
            models, entry, outlooks.local_times[i, step], outlooks.holidays[i, step], asked, signals
        )
        asked.others = math.nan
        if step == len(path) and not math.isnan(others):
            features = within(others - asked.start, FURTHEST * asked.unit)
            asked.others = asked.start + features
        signals[FEATURES] = features if asked.is_informed else 0.0
        at -= int(step < models.anchor_steps[at])
        low, high = models.anchor_steps[at], models.anchor_steps[min(at + 1, len(models.leads) - 1)]
        part = (step - low) / max(high - low, 1)
        found[MEAN] = answer(models, entry, at, part, asked, signals, found[FIRST_QUANTILE:])
        if step == low and not asking:
            keep(models, entry, at, asked, signals)
        if not asked.is_informed and len(path) == 1 and not outlooks.steps.split[i]:
            for j in range(len(found)):  # with no season to go by, the others know better
                found[j] += features * int(j != UNPLANNED)
        _confine(own, asked, models.levels, found)
    is_ready = models.anchors[entry, -1].rows >= UNDERSTUDY_ROWS
    if own.is_understudy and len(path) == 1 and not (is_ready or outlooks.repeats_latest):
        for j in range(path.shape[1]):
            path[0, j] = path[0, j] if j == UNPLANNED else math.nan
    if not asking:
        models.stock.touched[entry] = True


@subroutine
def _write_knots(tracks: Tracks, series: int, time: float, tried: Floats) -> bool:
    """True if some field has no plan. That is then taken to be as it most often is."""
    models, knots, lacks = tracks.forecasters, tracks.forecasters.scratch.knots, False
    entry = tracks.at[series].forecaster
    near = 0.49 * min(spacing_of(models.at[entry].clock), tracks.totals.step)
    look_up(tracks.plans, series, time, near, knots)
    for field in range(len(knots)):
        value = tried[field] if len(tried) and not math.isnan(tried[field]) else knots[field]
        knots[field] = knot_of(tracks.plans.ranges[series, field], value)
        if math.isnan(value):
            cells = models.cells[models.directories[entry, models.layout.planned // PAGE + field]]
            most, lacks = MIDDLE, True
            for knot in range(KNOTS):
                most = knot if cells[knot, VISITS] > cells[most, VISITS] else most
            knots[field] = most
    return lacks


@kernel
def _confine(own: Forecaster, asked: Question, levels: Floats, found: Floats) -> None:
    """To the values that its labels have taken. A line that never touched 0 may still cross it."""
    kinds = own.kinds
    if kinds.negative or (found[MEAN] < -FAR_BELOW * asked.expected and not kinds.zero):
        return
    is_yes_or_no = not (kinds.fraction or kinds.above_one) and own.largest == 1.0
    found[MEAN] = max(found[MEAN], 0.0)
    if is_yes_or_no:
        least = max(LEAST_CHANCE, 0.5 / (own.labels + 1))
        found[MEAN] = min(max(found[MEAN], least), 1.0 - least)
    for j in range(len(levels)):
        value = found[FIRST_QUANTILE + j]
        value = (
            0.0 if value < (0.0 if kinds.fraction else 0.5) or levels[j] < asked.zeros else value
        )
        found[FIRST_QUANTILE + j] = int(1.0 - found[MEAN] < levels[j]) if is_yes_or_no else value
