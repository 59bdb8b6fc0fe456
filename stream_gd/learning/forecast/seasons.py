"""Which cells a time visits, in the seasons that suit its series' spacing.

A holiday and a planned field are seasons like the others, whose slots are the holiday's number and
some knots along the field's range.
"""

import math
from datetime import timedelta

from stream_gd.config.model import ModelSettings
from stream_gd.config.values import Months, format_span
from stream_gd.learning.events import Floats, Records
from stream_gd.learning.inputs.columns import label_of
from stream_gd.learning.inputs.holidays import HOLIDAYS
from stream_gd.learning.inputs.sparse import DAILY
from stream_gd.learning.kernels.calendar import (
    DAY,
    EPOCH_WEEKDAY,
    HOUR,
    MONTH,
    SATURDAY,
    SUNDAY,
    WEEK,
    YEAR,
    date_of,
    weekdays_in,
)
from stream_gd.learning.kernels.compiled import kernel

WEEKLY, MONTHLY, QUARTERLY = 5 * DAY, 25 * DAY, 45 * DAY  # the least spacings
PAGE = 8  # cells, which are given out together
HOLIDAY_PARTS, KNOTS, SLOTS = 8, 8, 144  # of a holiday, a planned field and a period that is given

# Where each table starts. Slots that fall on the hour come first, so hourly data needs few pages.
WEEKDAYS = 0
TEN_MINUTES = WEEKDAYS + 8
WORKDAY_HALF_HOURS = TEN_MINUTES + 144
WEEK_HOURS = WORKDAY_HALF_HOURS + 96
WEEKS = WEEK_HOURS + 168
MONTHS = WEEKS + 56
WEEKDAY_COUNTS = MONTHS + 12
HOLIDAY_CELLS = WEEKDAY_COUNTS + 4
MOST_SEASONAL_VISITS = 4

# Variances over that of the noise: a cell's before its first label, and what each visit adds.
FIRST = 100.0  # so the main season takes its first label whole
DAY_CELL, WORKDAY_CELL, HOUR_CELL = (FIRST, 0.05), (15.0, 1.5), (0.4, 0.35)
WEEKDAY_CELL, WEEK_CELL, MONTH_CELL = (FIRST, 1.0), (FIRST, 2.0), (FIRST, 4.0)
COUNT_CELL, HOLIDAY_CELL, GIVEN_CELL = (0.3, 0.015), (8.0, 0.1), (15.0, 1.0)
FLAG_CELL, KNOT_CELL = (30.0, 0.02), (4.0, 0.02)

SPACING_RATE, LONGEST_GAP = 0.05, 1.5


class Clock:
    """In local time."""

    first: float
    latest: float
    gaps: int
    last_gap: float
    spacing: float


class Layout:
    has_seasons: bool
    planned: int  # where these tables start
    periods: int


class Visit:
    cell: int
    page: int  # 0 until the cell's first label
    weight: float
    prior: float
    drift: float
    is_seasonal: bool  # the others, such as a promotion, add more on a busy day
    gain: float


def further_periods(settings: ModelSettings) -> list[timedelta]:
    """Those of `--seasons` that are not followed anyway."""
    usual = (timedelta(days=1), timedelta(days=7), Months.of(1), Months.of(12))
    return [period for period in settings.seasons or () if period not in usual]


def tables_of(settings: ModelSettings) -> dict[str, int]:
    """How many cells each has, by a name that changes with their meaning."""
    tables = {f"seasons in {settings.timezone}": HOLIDAY_CELLS}
    if settings.holidays:
        tables[f"holidays of {settings.holidays}"] = HOLIDAYS * HOLIDAY_PARTS
    tables |= {f"planned {label_of(settings, field)}": KNOTS for field in settings.planned}
    return tables | {f"period {format_span(each)}": SLOTS for each in further_periods(settings)}


@kernel
def spacing_of(clock: Clock) -> float:
    return clock.spacing if clock.gaps else DAY


@kernel
def rows_in_cycle(spacing: float) -> float:
    return (DAY if spacing < DAILY else WEEK if spacing < WEEKLY else YEAR) / spacing


@kernel
def learn_spacing(clock: Clock, gap: float) -> None:
    """A night or a weekend counts for little. Two long gaps in a row are believed."""
    believed = min(gap, max(LONGEST_GAP * clock.spacing, clock.last_gap)) if clock.gaps else gap
    clock.gaps, clock.last_gap = clock.gaps + 1, gap
    clock.spacing += max(SPACING_RATE, 1.0 / clock.gaps) * (believed - clock.spacing)


@kernel
def turns_since_first(clock: Clock, time: float, length: float) -> int:
    """Rounding from the first label's time undoes jitter."""
    return math.floor((time - clock.first) / length + 0.5)


@kernel
def place(
    layout: Layout,
    periods: Floats,
    clock: Clock,
    time: float,
    holiday: int,
    knots: Floats,
    visits: Records,
) -> int:
    """Write the visits, and return how many. `knots` has each planned field's place."""
    spacing, count = spacing_of(clock), 1
    if not layout.has_seasons:
        _visit(visits[0], WEEKDAYS + 7, WEEKDAY_CELL, 1.0, True)
    elif spacing >= MONTHLY:
        _visit(
            visits[0], MONTHS + turns_since_first(clock, time, MONTH) % 12, MONTH_CELL, 1.0, True
        )
    elif spacing >= WEEKLY:
        _visit(visits[0], WEEKS + turns_since_first(clock, time, WEEK) % 52, WEEK_CELL, 1.0, True)
    else:
        count = _place_in_week(clock, time, holiday, visits)
    for j in range(len(periods)):
        # The half keeps times that are on a slot's edge from falling on either side of it.
        slot = math.floor((time - clock.first) / periods[j] * SLOTS + 0.499) % SLOTS
        cell, share = layout.periods + SLOTS * j + slot, spacing * SLOTS / periods[j]
        _visit(visits[count], cell, GIVEN_CELL, share, True)
        count += 1
    if holiday and spacing < WEEKLY:
        part = int(time % DAY * HOLIDAY_PARTS / DAY) if spacing < DAILY else 0
        cell, share = HOLIDAY_CELLS + HOLIDAYS * part + holiday, spacing * HOLIDAY_PARTS / DAY
        _visit(visits[count], cell, HOLIDAY_CELL, share, False)
        count += 1
    elif layout.has_seasons and MONTHLY <= spacing < QUARTERLY:  # the trading-day effect
        cell = WEEKDAY_COUNTS + weekdays_in(date_of(time)[0]) - 20
        _visit(visits[count], cell, COUNT_CELL, 1.0, False)
        count += 1
    for j in range(2 * len(knots)):
        knot = min(int(knots[j // 2]), KNOTS - 2) + j % 2
        weight, cell = 1.0 - abs(knots[j // 2] - knot), layout.planned + KNOTS * (j // 2) + knot
        _visit(visits[count], cell, FLAG_CELL if weight == 1.0 else KNOT_CELL, 1.0, False)
        visits[count].weight, count = weight, count + int(weight > 0.0)
    return count


@kernel
def _place_in_week(clock: Clock, time: float, holiday: int, visits: Records) -> int:
    spacing = spacing_of(clock)
    grid = DAY if spacing >= DAILY else HOUR if spacing > 2700 else 1800 if spacing > 1200 else 600
    day, second = divmod(int(clock.first + turns_since_first(clock, time, grid) * grid), 86_400)
    weekday, hour = SUNDAY if holiday else (day + EPOCH_WEEKDAY) % 7, second // 3600
    if spacing >= DAILY:
        _visit(visits[0], WEEKDAYS + weekday, WEEKDAY_CELL, 1.0, True)
        return 1
    half_hour = 48 * (second // 1800 % 2) + 24 * int(weekday >= SATURDAY) + hour
    _visit(visits[0], TEN_MINUTES + 24 * (second // 600 % 6) + hour, DAY_CELL, spacing / 600, True)
    _visit(visits[1], WORKDAY_HALF_HOURS + half_hour, WORKDAY_CELL, spacing / 1800, True)
    _visit(visits[2], WEEK_HOURS + 24 * weekday + hour, HOUR_CELL, spacing / HOUR, True)
    return 3


@kernel
def _visit(
    visit: Visit, cell: int, kind: tuple[float, float], share: float, seasonal: bool
) -> None:
    """`share` is how much of the slot's time one label stands for, so that rates belong to time."""
    visit.cell, visit.weight, visit.is_seasonal = cell, 1.0, seasonal
    visit.prior, visit.drift = kind[0], kind[1] * min(share, 1.0)
