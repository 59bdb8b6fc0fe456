"""Stacking at a few steps, the anchors, with the error's size, mean and quantiles there.

Each anchor has a ridge regression of the label on the signals as they were when it was forecast.
It is reweighted towards least absolute deviations, and shrunk towards the forecasts that have the
best record. Its result, the centre, is near the median. Steps between anchors interpolate.

The first anchor is read only when a label comes, so it has a record sooner than any other.
"""

import math

from stream_gd.learning.events import Floats
from stream_gd.learning.forecast.records import (
    FEATURES,
    LAST_LABEL,
    RESIDUAL,
    SMOOTHERS,
    YEAR_CHANGE,
    YEAR_DAY,
    Anchor,
    Forecaster,
    Forecasters,
    Question,
)
from stream_gd.learning.forecast.seasons import spacing_of
from stream_gd.learning.forecast.smoothing import PRIOR
from stream_gd.learning.kernels.compiled import kernel, subroutine
from stream_gd.learning.kernels.robust import TINY, Slope, within
from stream_gd.learning.kernels.vectors import add_scaled, copy, dot

RING = 24  # the most questions that wait at an anchor; more would overlap, and teach little more
MEMORY = 3000.0  # rows
RIDGE = 15.0  # rows, times the root of the number that overlap
FLAT, WILD, ABSURD = 0.5, 6.0, 1000.0  # sizes; smaller errors than the first weigh no more
LAST_LABEL_PRIOR, FEATURES_PRIOR, YEAR_CHANGE_PRIOR, YEAR_DAY_PRIOR = 0.018, 0.025, 0.3, 0.2
SHARPNESS, HALF_SHARP = 16.0, 20.0  # a share goes as the loss to this power; rows to reach half
WALK_LEAD, WALK_ROWS = 0.03, 10.0  # in sizes, the lead that rules a walk out; rows to half believe
WALK_RIDGE = 5.0
YOUNG, YOUNG_SWEEPS = 30, 4
GROWTH = 0.2  # the power of the rows ahead by which errors are first taken to grow
SLOWEST = 0.0012  # the least rate for sizes and quantiles; faster ones chase overlapping errors
SIZE_ROWS = 4.0  # that the first size counts as
QUANTILE_GAIN, QUANTILE_ROWS = 1.1, 15.0  # these rows, and the next, are for each that overlaps
CORE_ROWS, TAIL_ROWS = 30.0, 2.0
RATE_ROWS, OTHERS_ROWS, OFTEN_ZERO = 3.0, 8.0, 0.03
SKEW_FADE = 1.5  # a young centre moves from the mean to the median, so old errors mislead


def anchor_steps(last: int) -> list[int]:
    """0, 1, 3, 9 and so on. Doubling gains nothing, and the two ends alone lose 3%."""
    return [0, *(3**power for power in range(20) if 1.3 * 3**power < last), last]


def first_guess(level: float) -> float:
    """Laplace's quantile in mean absolute errors, a little narrowed towards a normal's."""
    return 0.9 * math.copysign(math.log(2.0 * min(level, 1.0 - level)), level - 0.5)


@kernel
def write_habits(models: Forecasters, entry: int, count: int) -> None:
    """Of the first so many anchors, before `answer`: what all the steps of a path share."""
    own, walk = models.at[entry], _walk(models, entry)
    for at in range(count):
        anchor, habit = models.anchors[entry, at], models.scratch.habits[at]
        overlap = _overlap(models, entry, at)
        habit.growth = _rows_ahead(models, entry, at) ** GROWTH * (1.0 + anchor.scale)
        habit.skew = _skew(anchor, overlap) * (1.0 - walk)
        habit.to_rate = _to_rate(own, anchor)
        habit.to_others = _share(anchor.to_others, OTHERS_ROWS * overlap, 0.0)


@kernel
def answer(
    models: Forecasters,
    entry: int,
    low: int,
    part: float,
    asked: Question,
    signals: Floats,
    quantiles: Floats,
) -> float:
    """For a step that is `part` of the way from one anchor to the next. Returns the mean."""
    centre, size, skew, to_rate, habits = asked.start, 0.0, 0.0, 0.0, models.scratch.habits
    for j in range(len(quantiles)):
        quantiles[j] = models.first_guesses[j]
    for at in range(low, low + 1 + int(part > 0.0)):
        share = part if at > low else 1.0 - part
        centre += share * dot(models.weights[entry, at], signals)
        for j in range(len(quantiles)):
            quantiles[j] += share * models.shifts[entry, at, j]
        size += share * habits[at].growth * asked.unit
        skew, to_rate = skew + share * habits[at].skew, to_rate + share * habits[at].to_rate
    if part > 0.0:  # a whole season ahead the last label is good, and a step from there useless
        near, far = (
            models.weights[entry, low, LAST_LABEL],
            models.weights[entry, low + 1, LAST_LABEL],
        )
        least = near if abs(near) < abs(far) else far
        centre += (least - near - part * (far - near)) * signals[LAST_LABEL]
    asked.centre, asked.expected, asked.skewed = centre, size, centre + size * skew
    for j in range(len(quantiles)):
        quantiles[j] = max(centre + size * quantiles[j], quantiles[j - 1] if j else -math.inf)
    mean = asked.skewed + to_rate * (asked.rate - asked.skewed)
    return (
        mean if math.isnan(asked.others) else mean + habits[low].to_others * (asked.others - mean)
    )


@kernel
def keep(models: Forecasters, entry: int, at: int, asked: Question, signals: Floats) -> None:
    """Questions wait at even spaces, so that dense events need no more room than sparse ones."""
    anchor, first, stop = models.anchors[entry, at], models.rings[at], models.rings[at + 1]
    since = asked.time - anchor.last_kept
    if not asked.is_informed or abs(since) <= 0.9 * models.leads[at] / (stop - first):
        return
    lead = models.leads[at] + RING * spacing_of(models.at[entry].clock)
    for place in range(first, stop):
        waiting = models.waiting[entry, place]
        if not waiting.waits or waiting.time > asked.time + lead:  # which was a mistaken time
            asked.waits, anchor.last_kept = True, asked.time
            models.waiting[entry, place] = asked
            copy(signals, models.waiting_signals[entry, place])
            return


@kernel
def meet(models: Forecasters, entry: int, time: float, label: float) -> None:
    """Learn from the questions for this time, and give up those for earlier ones."""
    spacing = spacing_of(models.at[entry].clock)
    for at in range(1, len(models.leads)):
        near = min(0.5 * spacing, 0.49 * models.leads[at] or math.inf)
        for place in range(models.rings[at], models.rings[at + 1]):
            asked = models.waiting[entry, place]
            if asked.waits and asked.time <= time + near:
                asked.waits = False
                if asked.time >= time - near:
                    learn_anchor(
                        models, entry, at, asked, models.waiting_signals[entry, place], label
                    )


@subroutine
def learn_anchor(
    models: Forecasters, entry: int, at: int, asked: Question, signals: Floats, label: float
) -> None:
    """The signals are overwritten."""
    anchor, sums, shifts = (
        models.anchors[entry, at],
        models.sums[entry, at],
        models.shifts[entry, at],
    )
    error, kept, overlap = label - asked.centre, 1.0 - 1.0 / MEMORY, _overlap(models, entry, at)
    size = max(asked.expected, abs(error) / 100.0, TINY)  # after a spell with no errors
    anchor.rows, anchor.mass = anchor.rows + 1, kept * anchor.mass + 1.0
    fade = min(kept, 1.0 - SKEW_FADE / (anchor.rows + 10.0 * SKEW_FADE))
    anchor.sizes = fade * anchor.sizes + size
    anchor.cores = fade * anchor.cores + within(error, size)
    anchor.tails = fade * anchor.tails + error - within(error, size)
    _learn_shares(models.at[entry], anchor, asked, label, size)
    lead = abs(label - asked.start - signals[LAST_LABEL]) - abs(error)
    anchor.lead = kept * anchor.lead + within(lead / size, WILD)
    rate = max(SLOWEST, 1.0 / (anchor.rows + SIZE_ROWS))
    factor = (1.0 + anchor.scale) * (1.0 + rate * (min(abs(error) / size, WILD) - 1.0))
    anchor.scale = max(factor, 0.05) - 1.0
    gain = QUANTILE_GAIN * max(SLOWEST, 1.0 / (anchor.rows + QUANTILE_ROWS * overlap))
    for j in range(len(shifts)):  # Robbins and Monro's rule, over Laplace's density
        level, is_below = models.levels[j], error < size * (models.first_guesses[j] + shifts[j])
        shifts[j] += gain * (level - int(is_below)) / min(level, 1.0 - level)

    signals[RESIDUAL], mass = label - asked.start, size / max(abs(error), FLAT * size)
    for j in range(len(signals)):
        signals[j] = within(signals[j] / size, ABSURD)
    for j in range(len(signals)):
        add_scaled(sums[j], kept - 1.0, sums[j])
        add_scaled(sums[j], mass * signals[j], signals)
    walk, shares = _walk(models, entry), models.scratch.shares
    _share_by_record(
        sums, anchor.mass / math.sqrt(overlap), walk, at == len(models.leads) - 1, shares
    )
    ridge = RIDGE * (math.sqrt(overlap) + WALK_RIDGE * walk * overlap)
    ridge *= max(sums[RESIDUAL, RESIDUAL] / anchor.mass, 1e-6)
    weights = models.weights[entry, at]
    for _ in range(YOUNG_SWEEPS if anchor.rows < YOUNG else 1):  # of Gauss and Seidel
        for j in range(RESIDUAL):
            slope = sums[j, RESIDUAL] - dot(sums[j], weights) + ridge * (shares[j] - weights[j])
            weights[j] += slope / (sums[j, j] + ridge)


@kernel
def _learn_shares(
    own: Forecaster, anchor: Anchor, asked: Question, label: float, size: float
) -> None:
    """By least squares, since they are for the mean. A sale is larger than most errors are."""
    unit = size + own.zeros * own.usual_label / (1.01 - own.zeros)
    mean = asked.skewed + _to_rate(own, anchor) * (asked.rate - asked.skewed)
    if _is_often_zero(own):
        _add(anchor.to_rate, (asked.rate - asked.skewed) / unit, (label - asked.skewed) / unit)
    if not math.isnan(asked.others):
        _add(anchor.to_others, (asked.others - mean) / unit, (label - mean) / unit)


@kernel
def _is_often_zero(own: Forecaster) -> bool:
    return own.zeros >= OFTEN_ZERO and not own.kinds.negative


@kernel
def _to_rate(own: Forecaster, anchor: Anchor) -> float:
    return _share(anchor.to_rate, RATE_ROWS, min(1.5 * own.zeros, 1.0)) * int(_is_often_zero(own))


@kernel
def _share(slope: Slope, rows: float, prior: float) -> float:
    """From 0 to 1. The slope has sums here, and so many rows say the prior."""
    return min(max((slope.products + rows * prior) / (slope.squares + rows), 0.0), 1.0)


@kernel
def _add(slope: Slope, x: float, y: float) -> None:
    x, y = within(x, ABSURD), within(y, ABSURD)
    slope.products += x * y - slope.products / MEMORY
    slope.squares += x * x - slope.squares / MEMORY


@kernel
def _rows_ahead(models: Forecasters, entry: int, at: int) -> float:
    return float(max(models.leads[at] / spacing_of(models.at[entry].clock), 1.0))


@kernel
def _overlap(models: Forecasters, entry: int, at: int) -> float:
    """How many of its questions share each row's noise."""
    return float(
        min(_rows_ahead(models, entry, at), max(models.rings[at + 1] - models.rings[at], 1))
    )


@kernel
def _skew(anchor: Anchor, overlap: float) -> float:
    """The mean error. Lopsided tails are believed soon, but a lean of the rest is mostly luck."""
    cores = anchor.cores / (anchor.mass + CORE_ROWS * overlap)
    tails = anchor.tails / (anchor.mass + TAIL_ROWS * overlap)
    return (cores + tails) * anchor.mass / anchor.sizes if anchor.sizes > 0.0 else 0.0


@kernel
def _walk(models: Forecasters, entry: int) -> float:
    """From 0 to 1: whether the series is a random walk, since nothing beats its last label."""
    first, zeros = models.anchors[entry, 0], models.at[entry].zeros
    unbeaten = min(max(1.0 - first.lead / (WALK_LEAD * first.mass + TINY), 0.0), 1.0)
    return float(unbeaten * first.mass / (first.mass + WALK_ROWS) * max(1.0 - 4.0 * zeros, 0.0))


@kernel
def _share_by_record(sums: Floats, rows: float, walk: float, is_last: bool, shares: Floats) -> None:
    """The weights that the ridge pulls towards. Each forecast's own loss is in the sums already."""
    best, total, power = math.inf, 0.0, SHARPNESS * rows / (rows + HALF_SHARP)
    for j in range(RESIDUAL):
        loss = max(sums[RESIDUAL, RESIDUAL] - 2.0 * sums[j, RESIDUAL] + sums[j, j], 1e-9)
        is_forecast = j <= LAST_LABEL or (j == FEATURES and is_last and sums[j, j] > 0.0)
        shares[j] = loss if is_forecast else math.inf
        best = min(best, shares[j])
    for j in range(RESIDUAL):
        prior = PRIOR[j] if j < SMOOTHERS else FEATURES_PRIOR if j == FEATURES else LAST_LABEL_PRIOR
        shares[j] = prior * (best / shares[j]) ** power if shares[j] < math.inf else 0.0
        total += shares[j]
    for j in range(RESIDUAL):
        shares[j] /= total
    shares[YEAR_CHANGE], shares[YEAR_DAY] = (
        YEAR_CHANGE_PRIOR * (1.0 - shares[FEATURES]),
        YEAR_DAY_PRIOR * (1.0 - shares[FEATURES]),
    )
    for j in range(FEATURES):  # features may know what the labels do not
        shares[j] += walk * ((1.0 - shares[FEATURES]) * int(j == LAST_LABEL) - shares[j])
