"""Six Holt-Winters smoothers of one series, at different rates. They read any later time.

A smoother's profile is the first label plus the cells that a time visits. Its level is added to
that, or is the share by which that is multiplied. So cells are in the label's units either way,
zeros and negative labels need no care, and a state of zeros means "the first label again".

An error is shared among the level and the cells by their variances, as by a Kalman filter that
keeps no covariances. A new cell therefore learns at once, and an old one at a steady rate.
"""

import math

from stream_gd.learning.events import Floats
from stream_gd.learning.forecast.dates import (
    WILD,
    learn_days,
    learn_year,
    month_day_effect,
    year_change,
    year_day_effect,
)
from stream_gd.learning.forecast.records import (
    LABELS,
    LAST,
    LAST_DEVIATION,
    LAST_LABEL,
    SMOOTHERS,
    SPREAD,
    USUAL_LABELS,
    VISITS,
    YEAR_CHANGE,
    YEAR_DAY,
    ZEROS,
    Forecaster,
    Forecasters,
    Question,
    Smoother,
)
from stream_gd.learning.forecast.seasons import (
    PAGE,
    WEEKLY,
    Visit,
    learn_spacing,
    place,
    rows_in_cycle,
    spacing_of,
)
from stream_gd.learning.inputs.sparse import DAILY
from stream_gd.learning.kernels.calendar import DAY, MONTH, YEAR
from stream_gd.learning.kernels.compiled import kernel, spliced, subroutine
from stream_gd.learning.kernels.robust import ROUNDING, TINY, within
from stream_gd.learning.storage.pools import take

# A column for each smoother. `LEVEL` is its level's variance for a row, with seven rows to a cycle.
# With `PACE` 1 that belongs to the cycle, however many rows it has, and with 0 to the row.
MULTIPLIES = (True, False, True, False, True, True)
LEVEL = (4.0, 0.5, 0.25, 0.18, 0.015, 0.4)
PACE = (0.1, 0.55, 0.7, 0.45, 1.0, 1.0)
SEASON = (0.18, 0.15, 0.015, 0.005, 0.14, 1.2)  # times a seasonal cell's drift
TREND = (0.02, 0.01, 0.05, 0.05, 0.1, 0.05)  # the share of a level's move that it takes
HUBER = (10.0, 13.0, 8.0, 2.25, 1.4, 2.5)  # an error counts as at most this many typical ones
PRIOR = (0.055, 0.05, 0.195, 0.43, 0.055, 0.215)  # its share of the plain forecast
STEADY, SLOW = 2, 4  # the steady one's seasons hardly move, and the slow one's level

ERROR_RATE, MEAN_RATE, SIZE_RATE, SPREAD_RATE = 0.1, 0.3, 0.02, 0.04
SLOW_SPAN = 28 * DAY
DAMPING = 100.0  # rows ahead, at which half of a trend's effect is left
YOUNG_TREND = 1.8  # a trend starts as about the mean of the level's moves
LONGEST_STRIDE = 4.0  # rows; the level's variance grows over a gap up to this
NEW_CELLS = 15.0  # the most variance that they set against the level's, so a first year has a trend
NEW_HUBER = 200.0  # a cell's first few labels are believed, or a yearly peak would take decades
LEVEL_FLOOR, CELL_FLOOR = 0.05, 0.2  # shares of its usual value, below which a factor is not taken
RARE = 0.15  # of the labels
UNUSUAL_NOISE, UNUSUAL_SPREAD = 4.0, 1.5  # times that of other days
FIRST_SIZE = 0.25  # of the first label, while there is no error to go by
RATE_PRIOR, RATE_FORGETTING = 6.0, 0.01  # visits that say a slot is usual; and on each visit
USUAL_SHARE = 0.3  # of the slow rate, for the usual label
RECENT_LEEWAY = 0.3  # so a slot's share of zeros is doubted only once sales have plainly begun
MOST_BEHIND = 5  # labels in a row, which show that the latest time was a mistake


@kernel
def read(
    models: Forecasters, entry: int, time: float, holiday: int, asked: Question, signals: Floats
) -> int:
    """Returns the number of visits. The scratch has those, and each smoother's forecast."""
    own, scratch = models.at[entry], models.scratch
    visits = scratch.visits
    count = place(models.layout, models.periods, own.clock, time, holiday, scratch.knots, visits)
    for k in range(count):
        visits[k].page = models.directories[entry, visits[k].cell // PAGE]
    plain, unusual = (
        _forecast(models, entry, time, holiday, count),
        _is_unusual(models, own, holiday, count),
    )
    spread = _spread(models, own, unusual)
    size = own.error if own.labels > 1 else FIRST_SIZE * own.magnitude
    asked.time, asked.unit = time, spread * size + ROUNDING * own.magnitude + TINY
    asked.start, asked.is_informed = own.mean_label, _cell(models, visits[0])[VISITS] > 0.0
    cell, prior = _spread_cell(models, own), RATE_PRIOR * own.usual_label + TINY
    asked.rate = own.usual_label * (cell[LABELS] + prior) / (cell[USUAL_LABELS] + prior)
    asked.zeros = min(cell[ZEROS], own.recent_zeros + RECENT_LEEWAY)
    for j in range(len(signals)):
        signals[j] = 0.0
    if not asked.is_informed:
        if own.last_lead > 0.0 and time - own.clock.latest < 1.5 * spacing_of(own.clock):
            asked.start = own.plain_label
        return count
    asked.start, last = plain, own.last_label
    if holiday:
        last = cell[LAST] if cell[VISITS] else math.nan
    for j in range(SMOOTHERS):
        signals[j] = scratch.forecasts[j] - plain
    signals[LAST_LABEL] = 0.0 if math.isnan(last) else last + scratch.effect[0] - plain
    signals[LAST_DEVIATION] = 0.0 if holiday else spread * own.last_deviation
    if holiday:  # the levels are mostly the workdays', so the last Sunday counts for half
        for j in range(LAST_LABEL + 1):
            signals[j] *= 0.5
        asked.start += signals[LAST_LABEL]
    if _has_dates(models, own):
        asked.start += month_day_effect(models, entry, time)
        signals[YEAR_CHANGE] = abs(plain) * year_change(models, entry, time)
        signals[YEAR_DAY] = 0.0 if holiday else abs(plain) * year_day_effect(models, entry, time)
    return count


@kernel
def move_clock(models: Forecasters, entry: int, time: float, label: float) -> None:
    """Before a label is read and learned."""
    own, clock = models.at[entry], models.at[entry].clock
    own.labels += 1
    own.last_lead += (
        MEAN_RATE
        / 3.0
        * (abs(label - own.mean_label) - abs(label - own.plain_label) - own.last_lead)
    )
    own.plain_label = label
    own.mean_label += max(MEAN_RATE, 1.0 / own.labels) * (label - own.mean_label)
    own.behind = own.behind + 1 if time < clock.latest else 0
    if own.labels == 1:
        clock.first, own.first_label, own.last_label = time, label, label
    if own.labels == 1 or own.behind >= MOST_BEHIND:
        clock.latest = time
    if time > clock.latest:
        learn_spacing(clock, time - clock.latest)
        if clock.gaps == 1:
            _note_first_visits(models, entry)
    own.magnitude += _slow_rate(own) * (abs(label) - own.magnitude)


@subroutine
def _note_first_visits(models: Forecasters, entry: int) -> None:
    """Only the second label shows which seasons the first was in."""
    clock, visits, none = models.at[entry].clock, models.scratch.visits, models.scratch.knots[:0]
    for k in range(place(models.layout, models.periods, clock, clock.first, 0, none, visits)):
        cell = _own_cell(models, entry, visits[k])
        cell[VISITS], cell[LAST] = int(visits[k].is_seasonal), models.at[entry].first_label


@kernel
def learn(
    models: Forecasters, entry: int, time: float, holiday: int, count: int, label: float
) -> None:
    """After `read`."""
    own, forecasts, smoothers = models.at[entry], models.scratch.forecasts, models.smoothers[entry]
    unusual, has_dates = _is_unusual(models, own, holiday, count), _has_dates(models, own)
    spread = _spread(models, own, unusual)
    usual = label - month_day_effect(models, entry, time) if has_dates else label
    plain = 0.0
    for j in range(SMOOTHERS):
        plain += PRIOR[j] * forecasts[j]
    for k in range(count):
        _own_cell(models, entry, models.scratch.visits[k])
    cell = _spread_cell(models, own)
    cell[LAST] = cell[LAST] if unusual and cell[VISITS] else usual - models.scratch.effect[0]
    _learn_rate(models, own, abs(label))
    _learn_size(models, own, unusual, abs(usual - plain) / spread)
    _learn_smoothers(models, entry, time, unusual, count, usual, spread)
    deviation = usual - forecasts[SLOW]
    if has_dates and own.labels > 7 and not unusual:
        relative = deviation / (max(abs(forecasts[SLOW]), 0.5 * own.magnitude) + TINY)
        learn_days(models, entry, time, label - forecasts[STEADY], relative)
    if time >= own.clock.latest:
        own.clock.latest, own.last_label = time, usual - models.scratch.effect[0]
        own.last_label = math.nan if unusual else own.last_label
        own.last_deviation = within(deviation / spread, 5.0 * smoothers[SLOW].error)
        learn_year(models, entry, 1.0 + smoothers[STEADY].level)


@kernel
def _is_unusual(models: Forecasters, own: Forecaster, holiday: int, count: int) -> bool:
    """A holiday, or a day with a rare flag. Its label says little of other days."""
    found = holiday > 0
    for k in range(count):
        visit = models.scratch.visits[k]
        if models.layout.planned <= visit.cell < models.layout.periods and visit.weight == 1.0:
            found |= _cell(models, visit)[VISITS] < RARE * own.labels
    return found


@kernel
def _has_dates(models: Forecasters, own: Forecaster) -> bool:
    return models.layout.has_seasons and spacing_of(own.clock) < WEEKLY


@spliced
def _cell(models: Forecasters, visit: Visit) -> Floats:
    cell: Floats = models.cells[visit.page, visit.cell % PAGE]
    return cell


@spliced
def _own_cell(models: Forecasters, entry: int, visit: Visit) -> Floats:
    visit.page = models.directories[entry, visit.cell // PAGE]
    if not visit.page:
        visit.page = models.directories[entry, visit.cell // PAGE] = take(models.page_stock)
        for cell in range(PAGE):
            for j in range(models.cells.shape[2]):
                models.cells[visit.page, cell, j] = 0.0
    models.page_stock.touched[visit.page] = True
    return _cell(models, visit)


@kernel
def _forecast(models: Forecasters, entry: int, time: float, holiday: int, count: int) -> float:
    """Write each smoother's profile and forecast, and return their mean by `PRIOR`."""
    own, scratch, plain = models.at[entry], models.scratch, 0.0
    scratch.effect[0] = 0.0
    ahead = _damped(max(time - own.clock.latest, 0.0) / spacing_of(own.clock))
    for j in range(SMOOTHERS):
        smoother, profile, effects = models.smoothers[entry, j], own.first_label, 0.0
        for k in range(count):
            visit = scratch.visits[k]
            value = visit.weight * _cell(models, visit)[j]
            profile += value if visit.is_seasonal else 0.0
            effects += 0.0 if visit.is_seasonal else value
        scratch.reaches[j] = 1.0
        if MULTIPLIES[j] and not (holiday or scratch.visits[count - 1].is_seasonal):
            usual = math.sqrt(smoother.squares) * own.magnitude
            scratch.reaches[j] = within(profile / (usual + TINY), 3.0)
        scratch.profiles[j] = profile = profile + scratch.reaches[j] * effects
        level = smoother.level + ahead * smoother.trend
        scratch.forecasts[j] = profile + (level * profile if MULTIPLIES[j] else level)
        plain += PRIOR[j] * scratch.forecasts[j]
        scratch.effect[0] += PRIOR[j] * scratch.reaches[j] * effects * (1.0 + level * MULTIPLIES[j])
    return plain


@kernel
def _slow_rate(own: Forecaster) -> float:
    """For a mean that must outlast the seasons, such as a weekend with no sales."""
    spacing = spacing_of(own.clock)
    return min(max(spacing / (YEAR if spacing >= WEEKLY else SLOW_SPAN), 1.0 / own.labels), 1.0)


@kernel
def _damped(rows: float) -> float:
    return rows / (1.0 + rows / DAMPING)


@spliced
def _spread_cell(models: Forecasters, own: Forecaster) -> Floats:
    """The one that says how large errors are. Within a day, weekends differ."""
    within_day = models.layout.has_seasons and spacing_of(own.clock) < DAILY
    return _cell(models, models.scratch.visits[int(within_day)])


@kernel
def _spread(models: Forecasters, own: Forecaster, unusual: bool) -> float:
    spread = 1.0 + _spread_cell(models, own)[SPREAD]
    return float(UNUSUAL_SPREAD * max(spread, 1.0) if unusual else spread)


@kernel
def _learn_rate(models: Forecasters, own: Forecaster, label: float) -> None:
    """Plain means, for labels that are so often 0 that to be robust is to miss the sales."""
    cell, rate = (
        _spread_cell(models, own),
        max(_slow_rate(own) * USUAL_SHARE, 1.0 / (own.labels - 1)),
    )
    own.usual_label += rate * (label - own.usual_label)
    own.zeros += rate * (int(label == 0.0) - own.zeros)
    own.recent_zeros += ERROR_RATE * (int(label == 0.0) - own.recent_zeros)
    cell[ZEROS] += max(SIZE_RATE, 1.0 / (cell[VISITS] + 2.0)) * (int(label == 0.0) - cell[ZEROS])
    cell[LABELS] += label - RATE_FORGETTING * cell[LABELS]
    cell[USUAL_LABELS] += own.usual_label - RATE_FORGETTING * cell[USUAL_LABELS]


@kernel
def _learn_size(models: Forecasters, own: Forecaster, unusual: bool, error: float) -> None:
    cell, rows = _spread_cell(models, own), rows_in_cycle(spacing_of(own.clock))
    if own.error > ROUNDING * own.magnitude:
        error = min(error, WILD * own.error) if own.labels > 5 else error
        if cell[VISITS] and not unusual:
            step = max(SPREAD_RATE, 1.0 / (cell[VISITS] + 12.0)) * (error / own.error - 1.0)
            cell[SPREAD] = min(max((1.0 + cell[SPREAD]) * (1.0 + step), 0.02), 20.0) - 1.0
    # The first errors were made without seasons, so they are forgotten faster than by a mean.
    rate = max(SIZE_RATE * math.sqrt(min(7.0 / rows, 1.0)), 1.5 / (own.labels - 0.5))
    own.error += rate * (error - own.error)


@kernel
def _learn_smoothers(
    models: Forecasters,
    entry: int,
    time: float,
    unusual: bool,
    count: int,
    label: float,
    spread: float,
) -> None:
    own, scratch, visits, novelty = models.at[entry], models.scratch, models.scratch.visits, 0.0
    spacing, noise = spacing_of(own.clock), UNUSUAL_NOISE if unusual else 1.0
    rows = (time - own.clock.latest) / spacing
    # A late label says less about the level as it is now.
    stride = min(max(rows, 1.0), LONGEST_STRIDE) / (1.0 - min(rows, 0.0))
    rows, density = max(rows, 0.0), math.log(7.0 / rows_in_cycle(spacing))
    for k in range(count):
        cell = _cell(models, visits[k])
        visits[k].prior /= 1.0 + cell[VISITS] * visits[k].prior
        novelty = max(novelty, visits[k].weight / (cell[VISITS] ** 3 + 1e-3))
        cell[VISITS] += visits[k].weight
    for j in range(SMOOTHERS):
        smoother, error, total = models.smoothers[entry, j], label - scratch.forecasts[j], 1.0
        for k in range(count):
            visit = visits[k]
            weight, variance = visit.weight * scratch.reaches[j], visit.prior + visit.drift
            if visit.is_seasonal:
                weight, variance = visit.weight, (visit.prior + visit.drift * SEASON[j]) / noise
            visit.gain = weight * variance
            total += weight * visit.gain
        is_known = own.labels > 3 and smoother.error > ROUNDING * own.magnitude
        bound = HUBER[j] * smoother.error * spread if is_known else math.inf
        rate = max(ERROR_RATE * min(spread, 1.0), 1.0 / own.labels)  # a quiet night says little
        smoother.error += rate * (min(abs(error), 2.0 * bound) / spread - smoother.error)
        variance = LEVEL[j] * math.exp(PACE[j] * density) * stride / noise
        gain = variance / (variance + (min(total, NEW_CELLS) if spacing >= WEEKLY else total))
        taken = gain * within(error, bound)
        level, move, factor = smoother.level + _damped(rows) * smoother.trend, taken, 1.0
        square = min((scratch.profiles[j] / (own.magnitude + TINY)) ** 2, 1e12)
        smoother.squares += _slow_rate(own) * (square - smoother.squares)
        if MULTIPLIES[j]:
            move, factor = _scale(own, smoother, level, scratch.profiles[j], taken, gain)
        smoother.level = level + move
        smoother.trend /= 1.0 + rows / DAMPING
        if spacing >= WEEKLY:  # in denser data a trend only adds noise
            share = (TREND[j] + YOUNG_TREND / (own.labels + 10.0)) * min(spacing / MONTH, 1.0)
            smoother.trend += share * move / max(rows, 1.0)
        left = (within(error, bound * (1.0 + NEW_HUBER * novelty)) - taken) / (total * factor)
        for k in range(count):
            _cell(models, visits[k])[j] += visits[k].gain * left


@kernel
def _scale(
    own: Forecaster, smoother: Smoother, level: float, profile: float, taken: float, gain: float
) -> tuple[float, float]:
    """The move of a level that multiplies, and the factor that the cells' lesson is divided by.

    This is recursive least squares on the profile, so a slot near zero says little of the level.
    """
    unit = own.magnitude + TINY
    square = min((profile / unit) ** 2, 1e12)
    move = taken / unit * (profile / unit) / (gain * square + (1 - gain) * smoother.squares + TINY)
    smoother.usual_level += 0.01 * (level - smoother.usual_level)
    usual = max(1.0 + smoother.usual_level, 1e-3)
    move = max(move, LEVEL_FLOOR * usual - 1.0 - level)
    return move, max(1.0 + level + move, CELL_FLOOR * usual)
