"""Signals from `--seasons`. A period is cut into slots, which get a cell with their first label.

A slot with few labels leans on the shorter period, and the shortest on the overall mean.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_gd.config.correction import DAY, WEEK
from stream_gd.config.values import Months, format_span
from stream_gd.learning.correction.effects import (
    SUMMED,
    Effect,
    add_effect,
    forget_effect,
    gain,
    learn_means,
    learn_misses,
)
from stream_gd.learning.correction.family import Event, Family, Lesson
from stream_gd.learning.correction.history import SLOW
from stream_gd.learning.document import SeasonProfile
from stream_gd.learning.events import Floats, Integers, Records
from stream_gd.learning.inputs.columns import Columns
from stream_gd.learning.kernels.calendar import LAST_DAY, date_of
from stream_gd.learning.kernels.compiled import dtype_of, kernel, subroutine
from stream_gd.learning.kernels.robust import TINY, within
from stream_gd.learning.kernels.vectors import copy
from stream_gd.learning.storage.axes import Array, Axis
from stream_gd.learning.storage.pools import Pool, Stock, give_back, take

SLOTS = 144  # ten minutes of a day
WORKDAYS = "workdays"
MONDAY = -3 * 86_400.0  # before the epoch
SHARED = (*SUMMED, "deviation_slope", "quick_mean", "recent_deviations")
DEVIATION_SLOPE, QUICK_MEAN, RECENT_DEVIATIONS, EACH_SEASON = range(len(SUMMED), len(SHARED) + 1)

# A slot forgets these shares once for each period in which it has a label, so that dense and sparse
# streams both remember about as many days.
QUICK_RATE, SLOW_RATE = 0.3, 0.07
RECENT_RATE = 0.05  # the weight of the latest deviation in their mean
USUAL_SPREADS = 2.0  # a label counts as no further from its seasonal mean: holidays pass


class Season:
    period: float  # seconds
    months: int  # if it is of the calendar
    slots: int
    splits_week: bool  # weekends have a second set of slots
    first: int  # where its slots start in a directory
    slot: int  # scratch from here on: the event's place in the directory
    periods: int  # how many have passed
    expected: float  # its label
    spread: float


class Cell:
    effect: Effect
    period: int  # the latest with a label
    spread: float  # of its labels about their seasonal mean
    deviation_slope: float
    deviation_squares: float


class Deviation:
    """Of a series' labels from their seasonal means."""

    last: float
    recent: float
    typical: float  # their size
    slot_spread: float  # of the slots that they came from


class Seasons(Family):
    class Arrays(NamedTuple):
        directories: Integers  # by series and slot, the cell
        lasts: Floats  # by series and season, how far the last label was from its mean
        deviations: Records
        asked: Floats  # by ticket, the last deviation as it was
        cells: Records
        slopes: Floats
        seasons: Records
        stock: Stock

    def set_up(self, columns: Columns, inputs: Axis) -> None:
        """A week has two tables: half-hours of a weekday and of a weekend day, and its hours."""
        shapes = {}
        for period in columns.settings.season_periods:
            if period == WEEK:
                shapes[WORKDAYS] = (DAY, 48, True)
            count = 168 if period == WEEK else SLOTS
            if isinstance(period, Months):
                count = period.months * (LAST_DAY + 1 if period.months <= 12 else 1)
            shapes[str(format_span(period))] = (period, count, False)
        self._names, seasons = list(shapes), np.zeros(len(shapes), dtype_of(Season))
        zoned, slots = [f"{name} {columns.settings.timezone}" for name in shapes], list[str]()
        for season, name, (period, count, split) in zip(
            seasons, zoned, shapes.values(), strict=True
        ):
            season.period, season.slots = period.total_seconds(), count
            season.months = period.months if isinstance(period, Months) else 0
            season.splits_week, season.first = split, len(slots)
            slots += [f"{name} {slot}" for slot in range(count * (1 + split))]
        if shapes:
            summed = (f"seasons:{name}" for name in SHARED)
            each = (f"season:{name}:{part}" for name in shapes for part in ("mean", "last"))
            self.signals, self.cells = (*summed, *each), len(shapes)
        self.declare(
            "series",
            directories=Array(np.int32, (Axis("slot", slots),), refers="cell"),
            lasts=Array(float, (Axis("season", zoned),)),
            deviations=Array(Deviation),
        )
        self.declare("ticket", asked=Array(float))
        self.declare("cell", cells=Array(Cell), slopes=Array(float, (inputs,)))
        self.scratch = {"seasons": seasons}
        self.pools = (Pool(self.store, "cell", self.cells, len(slots)),)

    def arrays(self) -> tuple[Any, ...]:
        return self.Arrays(**self.declared(), **self.scratch, stock=self.pools[0].stock())

    def profiles(self, series: Integers) -> dict[str, list[SeasonProfile]]:
        cells, found = self["directories"][series], {}
        means = np.where(cells > 0, self["cells"]["effect"]["label"][cells], np.array(None))
        for name, season in zip(self._names, self.scratch["seasons"], strict=True):
            if name != WORKDAYS:
                seconds, own = (
                    season.period / season.slots,
                    means[:, season.first :][:, : season.slots],
                )
                found[name] = [SeasonProfile(float(seconds), each) for each in own.tolist()]
        return found

    @staticmethod
    @kernel
    def read(own: Arrays, event: Event, signals: Floats) -> None:
        if not len(own.seasons):
            return
        question, deviation = event.question, own.deviations[event.series]
        if not event.is_late:
            own.asked[event.ticket] = question.freshness * deviation.last
        for j in range(EACH_SEASON):
            signals[j] = 0.0
        quick = mean = event.history.mean_label
        quicks, spreads, spread = 0.0, 0.0, deviation.typical
        for table in range(len(own.seasons)):
            season = own.seasons[table]
            _find_slot(season, question.local_time)
            event.cells[table] = number = own.directories[event.series, season.slot]
            cell = own.cells[number]
            effect, share = cell.effect, cell.effect.mass / (cell.effect.mass + 1.0)
            quick += effect.quick_mass / (effect.quick_mass + 1.0) * (effect.quick - quick)
            mean += share * (effect.label - mean)
            spread += share * (cell.spread - spread)
            season.expected, season.spread = mean, spread
            quicks, spreads = quicks + quick, spreads + spread / len(own.seasons)
            signals[EACH_SEASON + 2 * table] = mean - question.plausible_fit
            signals[EACH_SEASON + 2 * table + 1] = (
                question.freshness * own.lasts[event.series, table]
            )
            signals[DEVIATION_SLOPE] += cell.deviation_slope * own.asked[event.ticket]
            add_effect(effect, own.slopes[number], event, signals)
        signals[QUICK_MEAN] = quicks / len(own.seasons) - question.plausible_fit
        # A busy day is busier by more where the labels vary more.
        scale = spreads / (deviation.slot_spread + 0.1 * spreads + TINY)
        signals[RECENT_DEVIATIONS] = question.freshness * scale * deviation.recent

    @staticmethod
    @kernel
    def learn(own: Arrays, event: Event, lesson: Lesson, misses: Floats) -> None:
        count, seasonal, spread = len(own.seasons), 0.0, 0.0
        if not count:
            return
        for table in range(count):
            seasonal += own.seasons[table].expected / count
            spread += own.seasons[table].spread / count
        labels, asked = event.history.labels, own.asked[event.ticket]
        deviation = lesson.label - seasonal if labels > 1 else 0.0
        for table in range(count):
            season = own.seasons[table]
            own.lasts[event.series, table] = lesson.label - season.expected if labels > 1 else 0.0
            if not event.cells[table]:
                own.directories[event.series, season.slot] = event.cells[table] = _take_cell(own)
                event.new_cells[table] = True
            cell, slopes = own.cells[event.cells[table]], own.slopes[event.cells[table]]
            effect = cell.effect
            if cell.period != season.periods:
                cell.period = season.periods
                forget_effect(effect, QUICK_RATE, SLOW_RATE, SLOW_RATE / 2)
                cell.deviation_squares *= 1.0 - SLOW_RATE / 2
            cell.spread += (abs(deviation) - cell.spread) / (effect.mass + 1.0)
            bound = USUAL_SPREADS * max(cell.spread, spread)
            usual = seasonal + within(deviation, bound) if effect.mass > 2 else lesson.label
            gap = learn_means(effect, event, usual, usual)
            learn_misses(effect, slopes, event, lesson, misses, gap, count)
            cell.deviation_squares += asked * asked
            step = gain(asked, cell.deviation_squares, lesson.typical_error)
            cell.deviation_slope += misses[DEVIATION_SLOPE] * step
        latest = own.deviations[event.series]
        latest.last = deviation
        latest.recent += RECENT_RATE * (latest.last - latest.recent)
        latest.slot_spread += RECENT_RATE * (spread - latest.slot_spread)
        latest.typical += max(SLOW, 1.0 / labels) * (abs(latest.last) - latest.typical)

    @staticmethod
    @subroutine
    def release(own: Arrays, series: int) -> None:
        for slot in range(own.directories.shape[1]):
            give_back(own.stock, own.directories[series, slot])


@kernel
def _find_slot(season: Season, local_time: float) -> None:
    turns = (local_time - MONDAY) / season.period
    if season.months:
        month, day = date_of(local_time)
        turns = (month + (day + 0.5) / (LAST_DAY + 1)) / season.months
    season.periods = math.floor(turns)
    # The nudge keeps a time that is on a slot's edge from being rounded into the slot before.
    slot = min(max(int((turns - season.periods) * season.slots + 1e-6), 0), season.slots - 1)
    is_weekend = season.splits_week and season.periods % 7 >= 5
    season.slot = season.first + slot + is_weekend * season.slots


@kernel
def _take_cell(own: Seasons.Arrays) -> int:
    cell = take(own.stock)
    own.cells[cell] = own.cells[0]
    copy(own.slopes[0], own.slopes[cell])
    return cell
