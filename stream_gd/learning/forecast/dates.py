"""What daily and denser series remember of dates: the day of the month, and earlier years."""

import math

from stream_gd.learning.forecast.records import Forecasters
from stream_gd.learning.kernels.calendar import DAY, YEAR, date_of
from stream_gd.learning.kernels.compiled import kernel
from stream_gd.learning.kernels.robust import TINY, within

YEAR_DAYS, YEAR_WEEKS = 364, 52
YEAR_RATE, YEAR_LEAD = 0.3, 1.4  # the lead, in weeks, makes up for a level's lag
YEAR_DAY_RATE, DEVIATION_RATE = 0.4, 0.02
MONTHS_KEPT, SIGNIFICANT = 20.0, 6.0
WILD = 6.0  # typical deviations


@kernel
def month_day_effect(models: Forecasters, entry: int, time: float) -> float:
    """Shrunk as by James and Stein: on most series, to nothing."""
    own, day = models.at[entry], models.month_days[entry, date_of(time)[1]]
    if day.months < 1.5:
        return 0.0
    effect = float(day.effect)
    doubt = SIGNIFICANT * (float(day.variance) + own.typical_deviation**2) / (day.months - 1.0)
    return float(max(1.0 - doubt / (effect * effect + TINY), 0.0) * effect * own.magnitude)


@kernel
def year_day_effect(models: Forecasters, entry: int, time: float) -> float:
    """As a share of the forecast."""
    return float(models.year_days[entry, math.floor(time / DAY) % YEAR_DAYS])


@kernel
def learn_days(
    models: Forecasters, entry: int, time: float, deviation: float, relative: float
) -> None:
    """The deviations are from the steady smoother and, as a share, from the slow one."""
    own, day = models.at[entry], models.month_days[entry, date_of(time)[1]]
    deviation = within(deviation / (own.magnitude + TINY), 1e6)
    share = min(own.clock.spacing / DAY, 1.0)
    rate = max(DEVIATION_RATE * share, 1.0 / (own.labels - 7))
    own.typical_deviation += rate * (abs(deviation) - own.typical_deviation)
    day.months = min(day.months + share, MONTHS_KEPT)
    step, miss = min(share / (day.months + TINY), 1.0), deviation - float(day.effect)
    day.variance += step * (miss * miss - day.variance) if day.months > 1.0 else 0.0
    day.effect += step * miss
    miss = within(relative, WILD * own.typical_deviation) - year_day_effect(models, entry, time)
    models.year_days[entry, math.floor(time / DAY) % YEAR_DAYS] += share * YEAR_DAY_RATE * miss


@kernel
def year_change(models: Forecasters, entry: int, time: float) -> float:
    """By what share the level changed in earlier years, between the latest label's date and this.

    A yearly season inside the smoothers does worse, since their levels take it up as it passes.
    """
    own, levels = models.at[entry], models.year_levels[entry]
    now = (own.clock.latest - own.clock.first) / (YEAR / YEAR_WEEKS) - own.week
    weeks = (time - own.clock.first) / (YEAR / YEAR_WEEKS) + YEAR_LEAD
    week = math.floor(weeks)
    if not (0 < week - own.week < YEAR_WEEKS - 1 and 0.0 <= now <= 1.0):
        return 0.0
    early, late = float(levels[week % YEAR_WEEKS]), float(levels[(week + 1) % YEAR_WEEKS])
    next_week = float(levels[(own.week + 1) % YEAR_WEEKS])
    then = early + (weeks - week) * (late - early)
    return float(then - own.last_year - now * (next_week - own.last_year))


@kernel
def learn_year(models: Forecasters, entry: int, level: float) -> None:
    """Changes are averaged over the years, not levels, so growth leaves no step in the ring."""
    own, levels = models.at[entry], models.year_levels[entry]
    week = math.floor((own.clock.latest - own.clock.first) / (YEAR / YEAR_WEEKS))
    own.week = min(max(own.week, week - YEAR_WEEKS), week)
    while own.week < week:
        old = float(levels[(own.week + 1) % YEAR_WEEKS])
        change = 2.0 * (level - own.week_level) / (abs(level) + abs(own.week_level) + TINY)
        rate = max(YEAR_RATE, 1.0 / (1 + own.weeks // YEAR_WEEKS)) if own.weeks > 0 else 0.0
        blended = rate * change + (1.0 - rate) * (old - own.last_year)
        levels[(own.week + 1) % YEAR_WEEKS] = float(levels[own.week % YEAR_WEEKS]) + blended
        own.week, own.weeks, own.week_level, own.last_year = own.week + 1, own.weeks + 1, level, old
