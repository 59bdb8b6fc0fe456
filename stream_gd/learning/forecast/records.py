"""What the forecast's kernels work on."""

from typing import Any, NamedTuple

from stream_gd.learning.events import Floats, Integers, Records
from stream_gd.learning.forecast.seasons import Clock, Layout
from stream_gd.learning.kernels.compiled import Rough
from stream_gd.learning.kernels.robust import Slope
from stream_gd.learning.storage.pools import Stock

SMOOTHERS = 6
SIGNALS = (
    *(f"smoother {number}" for number in range(SMOOTHERS)),
    *("last label", "last deviation", "year's change", "year's day", "features", "residual"),
)
"""What an anchor's regression is on, each less the plain forecast; and last, what it is of."""
LAST_LABEL, LAST_DEVIATION, YEAR_CHANGE, YEAR_DAY, FEATURES, RESIDUAL = range(6, len(SIGNALS))
CELL = (*SIGNALS[:SMOOTHERS], "visits", "spread", "labels", "usual labels", "last", "zeros")
VISITS, SPREAD, LABELS, USUAL_LABELS, LAST, ZEROS = range(SMOOTHERS, len(CELL))


class Track:
    """Of every series, even one that has no forecaster."""

    forecaster: int
    born: int
    latest_event: float  # its instant
    others: float  # what the earlier stages told that event


class Kinds:
    """For how many more labels each is remembered."""

    negative: int
    zero: int
    fraction: int
    above_one: int


class Forecaster:
    clock: Clock
    labels: int
    behind: int  # labels in a row that were earlier than the latest
    faint: int  # and that were nothing beside the largest
    surging: int  # labels that dwarfed `former_largest`, less those since that did not
    former_largest: float
    kinds: Kinds
    zeros: float  # their share of its labels
    recent_zeros: float
    usual_label: float
    first_label: float
    last_label: float  # less the effects of its date and plans; NaN on an unusual day
    mean_label: float  # of the last few
    plain_label: float  # the last, as it was
    last_lead: float  # how much closer that has been than their mean
    magnitude: float  # of its labels
    largest: float
    error: float  # its typical size one row ahead, where the spread is 1
    last_deviation: float  # from the slow smoother
    typical_deviation: float  # over `magnitude`
    week: int  # since the first label: the last that `year_levels` has
    weeks: int  # that it has had
    week_level: float
    last_year: float  # what `year_levels` held for that week before
    is_understudy: bool  # the correction was there first, and answers until this has a record


class Smoother:
    level: float
    trend: float  # for each row
    error: float  # its typical size
    squares: float  # the profile's mean square, over that of `magnitude`
    usual_level: float


class MonthDay:
    months: Rough
    effect: Rough  # the mean deviation, over `magnitude`
    variance: Rough


class Question:
    """With its signals, what a step's forecast rested on."""

    waits: bool
    time: float
    start: float  # the forecast if no signal had any weight
    centre: float  # near the median
    skewed: float  # the mean: by the centre and the skew,
    rate: float  # by the labels' mean in its slot,
    others: float  # and by the earlier stages; NaN if they say nothing of this time
    unit: float  # the error to expect one row ahead, at this time of the season
    expected: float  # and at this step
    zeros: float  # the share of labels that are 0, at the least
    is_informed: bool  # the main season has had a label there


class Anchor:
    rows: int
    last_kept: float  # the time of that question
    mass: float  # the rows not yet forgotten
    scale: float  # of its errors, over what was first taken, less 1
    sizes: float  # forgetting sums: of the expected sizes,
    cores: float  # of the errors up to that size,
    tails: float  # of what was beyond it,
    lead: float  # and of how much closer it was than the last label, in sizes
    to_rate: Slope  # the best shares of the way to these
    to_others: Slope


class Habit:
    """Scratch: what an anchor has learned of its errors."""

    growth: float  # their size, over that one row ahead
    skew: float  # their mean, in sizes
    to_rate: float
    to_others: float


class Scratch(NamedTuple):
    visits: Records
    knots: Floats  # by planned field
    profiles: Floats  # these three by smoother
    reaches: Floats
    forecasts: Floats
    effect: Floats  # one: what the holiday and the plans add to the plain forecast
    question: Records  # one
    signals: Floats
    shares: Floats
    habits: Records  # by anchor


class Forecasters(NamedTuple):
    layout: Layout
    periods: Floats
    at: Records  # by forecaster, down to `waiting_signals`
    smoothers: Records
    directories: Integers
    month_days: Records
    year_days: Any  # 364, so that the weekday is the same
    year_levels: Any  # by week, the running sum of the level's usual relative changes
    anchors: Records
    sums: Floats
    weights: Floats
    shifts: Floats  # by anchor and level, from the first guess
    waiting: Records
    waiting_signals: Floats
    cells: Floats  # by page
    stock: Stock
    page_stock: Stock
    entry_bytes: Any
    anchor_steps: Integers  # shared from here on; the first anchor's is 0
    leads: Floats  # by anchor, in seconds
    rings: Integers  # by anchor, where its waiting questions start
    levels: Floats
    first_guesses: Floats
    scratch: Scratch
