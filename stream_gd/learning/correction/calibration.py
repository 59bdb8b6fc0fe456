"""Calibration: from the stacking's robust estimate to the expected value.

It is a generalised linear model of the label on that estimate, learned by an extended Kalman
filter. The link bends the estimate away from any floor or ceiling. Its shift, slope and softness
start from changing almost nothing, and move as far as the record proves that they must.

For a yes or no it is a logistic regression, on the fit and the network too: the stacking goes by
squares, and so cannot tell one chance in a hundred from one in ten thousand.
"""

import math

from stream_gd.learning.correction.history import History, Question
from stream_gd.learning.events import Floats
from stream_gd.learning.kernels.compiled import kernel, subroutine
from stream_gd.learning.kernels.robust import ROUNDING, TINY, within

PARAMETERS = ("shift", "slope", "softness", "odds", "by odds", "by fit", "by network")
SHIFT, SLOPE, SOFTNESS, ODDS, BY_ODDS, BY_FIT, BY_NETWORK = range(len(PARAMETERS))
VALUES, CERTAINTY = range(2)
"""A series' block has the values, and then how far their covariance is below the first."""

# Sizes are in root mean square errors, or if it is less, the mean label.
FIRST_VARIANCES = (0.1**2, 0.6**2, 0.5**2, 0.35**2, 0.3**2, 0.3**2, 0.5**2)
FIRST_SOFTNESS, NEAR, FAR_BELOW = 0.15, 3.0, 5.0
RATE, FORGETTING = 0.003, 1e-5
WILD, SETTLED = 1000.0, 100  # variances; and the labels after which none counts as more
PULL_ON_SLOPE, PULL_ON_ODDS = 0.005, 0.004  # of an error: what makes totals agree under any link
LONGEST_ODDS = 11.5  # as a logarithm: one in 100,000
CHANCE_UNIT = 1.7  # times the rarer outcome's share: its softness makes up for the robustness
NETWORK_SHARE = 0.6  # of the log odds, at first
OVERSHOOTS = 2  # from which a floor holds, whatever the estimate


class Calibration:
    labels: int
    variance: float  # of the errors
    centre: float  # of the estimates
    mass: float
    overshoots: int  # signs of a floor, since a label was last below 0


@kernel
def calibrated(
    own: Calibration, block: Floats, history: History, question: Question, scratch: Floats
) -> float:
    """A line that has so far been positive still crosses 0, if by far more than it ever misses."""
    estimate, size = question.fit + question.correction, math.sqrt(own.variance)
    if history.ceiling == 1.0:
        rarer = max(min(history.mean_label, 1.0 - history.mean_label), 0.0)
        size = CHANCE_UNIT * rarer + 1.0 / (own.labels + 2)
    elif not size and history.floor == 0.0:
        size = max(-estimate, 0.0) * (own.labels < 3)
    question.unit, question.share = size, 0.0
    if history.floor == 0.0 and history.ceiling > 1.0:
        if own.overshoots < OVERSHOOTS and estimate < -FAR_BELOW * size:
            return estimate
        # Noise that is large beside the labels is skewed, and the more so the higher they are.
        question.share = (size / (abs(own.centre) + size + TINY)) ** 2
        if own.labels:  # or the floor alone would lift a rare label's mean by half
            question.unit = min(size, abs(history.mean_label))
    if question.has_forecast and history.ceiling > 1.0:  # a first season's bias does not come back
        settled = own.labels / (own.labels + SETTLED)
        question.unit, question.share = settled * question.unit, settled * question.share
    return _link(block, history, question, scratch[0])


@subroutine
def calibrate(
    own: Calibration,
    block: Floats,
    history: History,
    question: Question,
    label: float,
    mass: float,
    scratch: Floats,
) -> None:
    slopes, gains, estimate = scratch[0], scratch[1], question.fit + question.correction
    expected, size = _link(block, history, question, slopes), math.sqrt(own.variance)
    error, variance = label - expected, own.variance
    own.labels += 1
    rate = max(RATE, 1.0 / own.labels)
    most = WILD * variance if variance and own.labels > SETTLED else math.inf
    own.variance += rate * (min(error * error, most) - own.variance)
    own.centre += rate * (estimate - own.centre)
    own.mass += rate * (mass - own.mass)
    touches = label == 0.0 and abs(error) > ROUNDING * own.centre
    own.overshoots = own.overshoots + int(estimate < 0.0 or touches) if label >= 0.0 else 0

    pull = within(error / size * mass / own.mass, math.sqrt(WILD)) if size else 0.0
    if history.ceiling == 1.0:
        variance = expected * (1.0 - expected)
        block[VALUES, ODDS] += PULL_ON_ODDS * pull
    elif history.floor == 0.0:  # as that of a count
        block[VALUES, SLOPE] += PULL_ON_SLOPE * pull * min(10.0 * question.share, 1.0)
        variance *= (expected + 0.1 * size) / (abs(own.centre) + 0.1 * size + TINY)
        slopes[SOFTNESS] *= estimate < NEAR * size  # further off it would only mimic the shift
    variance = max(variance, error * error / min(WILD, own.labels)) * own.mass / mass
    variance += (ROUNDING * label) ** 2 + TINY
    first, stop = (ODDS, len(PARAMETERS)) if history.ceiling == 1.0 else (0, ODDS)
    for i in range(first, stop):
        gains[i] = FIRST_VARIANCES[i] * slopes[i]
        for j in range(first, stop):
            gains[i] -= block[CERTAINTY + i, j] * slopes[j]
        variance += slopes[i] * gains[i]
    for i in range(first, stop):
        block[VALUES, i] = within(block[VALUES, i] + gains[i] * error / variance, 3.0)
        for j in range(first, stop):
            block[CERTAINTY + i, j] *= 1.0 - FORGETTING
            block[CERTAINTY + i, j] += gains[i] * gains[j] / variance


@subroutine
def _link(block: Floats, history: History, question: Question, slopes: Floats) -> float:
    """With its slope by each parameter."""
    estimate, values = question.fit + question.correction, block[VALUES]
    if history.ceiling == 1.0:
        return _chance(values, history, question, slopes)
    value = estimate * (1.0 + values[SLOPE] * question.share) + values[SHIFT] * question.unit
    softness = FIRST_SOFTNESS * question.unit * math.exp(values[SOFTNESS])
    expected, by_value, slopes[SOFTNESS] = float(value), 1.0, 0.0
    if history.floor == 0.0:
        expected, by_value, slopes[SOFTNESS] = squareplus(value, softness)
    slopes[SHIFT], slopes[SLOPE] = by_value * question.unit, by_value * estimate * question.share
    return expected


@kernel
def _chance(values: Floats, history: History, question: Question, slopes: Floats) -> float:
    odds = _log_odds(question.fit + question.correction, FIRST_SOFTNESS * question.unit)
    usual = _log_odds(history.mean_label, FIRST_SOFTNESS * question.unit)
    slopes[ODDS], slopes[BY_ODDS], slopes[BY_FIT] = 1.0, odds - usual, question.fit_score
    slopes[BY_NETWORK] = _log_odds(question.network, 0.0) - odds if question.network else 0.0
    odds += NETWORK_SHARE * slopes[BY_NETWORK]
    for j in range(ODDS, len(PARAMETERS)):
        odds += values[j] * slopes[j]
    chance = logistic(odds)
    for j in range(ODDS, len(PARAMETERS)):
        slopes[j] *= chance * (1.0 - chance)
    return chance


@kernel
def logistic(log_odds: float) -> float:
    """Never certain."""
    return 1.0 / (1.0 + math.exp(-within(log_odds, LONGEST_ODDS)))


@kernel
def _log_odds(estimate: float, softness: float) -> float:
    yes, no = squareplus(estimate, softness)[0], squareplus(1.0 - estimate, softness)[0]
    return within(math.log((yes + TINY) / (no + TINY)), LONGEST_ODDS)


@kernel
def squareplus(value: float, softness: float) -> tuple[float, float, float]:
    """A smooth max(value, 0) with a fat tail, and its slopes by value and by log softness."""
    root = math.sqrt(value * value + 4.0 * softness * softness) + TINY
    bent = 0.5 * (root + value) if value > 0.0 else 2.0 * softness * softness / (root - value)
    return bent, bent / root, bent * (1.0 - value / root)
