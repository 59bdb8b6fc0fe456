"""Calibration: from the stacking's robust estimate to the expected value.

It is a generalised linear model of the label on that estimate, learned by an extended Kalman
filter. The link bends the estimate away from any floor or ceiling. Its shift, slope and softness
start from changing almost nothing, and move as far as the record proves that they must.
"""

import math

from stream_gd.learning.correction.history import History, Question
from stream_gd.learning.events import Floats
from stream_gd.learning.kernels.compiled import kernel, subroutine
from stream_gd.learning.kernels.robust import ROUNDING, TINY, within

PARAMETERS = ("shift", "slope", "softness")
SHIFT, SLOPE, SOFTNESS = range(3)
VALUES, CERTAINTY = range(2)
"""A series' block has the values, and then how far their covariance is below the first."""

# Sizes are in root mean square errors, which for a yes or no start from that of a coin.
FIRST_VARIANCES = (0.1**2, 0.6**2, 0.5**2)
FIRST_SOFTNESS, NEAR, FAR_BELOW = 0.15, 3.0, 5.0
RATE, FORGETTING = 0.003, 1e-5
WILD, SETTLED = 1000.0, 100  # variances; and the labels after which none counts as more
PULL_ON_SHIFT, PULL_ON_SLOPE = 0.001, 0.005  # of an error: what makes totals agree under any link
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
        size = math.sqrt((own.variance * own.labels + 0.25) / (own.labels + 1))
    elif not size and history.floor == 0.0:
        size = max(-estimate, 0.0) * (own.labels < 3)
    question.unit, question.share = size, 0.0
    if history.floor == 0.0 and history.ceiling > 1.0:
        if own.overshoots < OVERSHOOTS and estimate < -FAR_BELOW * size:
            return estimate
        # Noise that is large beside the labels is skewed, and the more so the higher they are.
        question.share = (size / (abs(own.centre) + size + TINY)) ** 2
        # Where nearly all labels are 0, the estimate is a small part of their mean.
        question.share *= min(max(FIRST_SOFTNESS * size / (abs(own.centre) + TINY), 1.0), 5.0)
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
    expected, size = _link(block, history, question, slopes), question.unit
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
        block[VALUES, SHIFT] += PULL_ON_SHIFT * pull
    elif history.floor == 0.0:  # as that of a count
        block[VALUES, SLOPE] += PULL_ON_SLOPE * pull
        variance *= (expected + 0.1 * size) / (abs(own.centre) + 0.1 * size + TINY)
        slopes[SOFTNESS] *= estimate < NEAR * size  # further off it would only mimic the shift
    variance = max(variance, error * error / min(WILD, own.labels)) * own.mass / mass
    variance += (ROUNDING * label) ** 2 + TINY
    for i in range(len(PARAMETERS)):
        gains[i] = FIRST_VARIANCES[i] * slopes[i]
        for j in range(len(PARAMETERS)):
            gains[i] -= block[CERTAINTY + i, j] * slopes[j]
        variance += slopes[i] * gains[i]
    for i in range(len(PARAMETERS)):
        block[VALUES, i] = within(block[VALUES, i] + gains[i] * error / variance, 3.0)
        for j in range(len(PARAMETERS)):
            block[CERTAINTY + i, j] *= 1.0 - FORGETTING
            block[CERTAINTY + i, j] += gains[i] * gains[j] / variance


@subroutine
def _link(block: Floats, history: History, question: Question, slopes: Floats) -> float:
    """With its slope by each parameter."""
    estimate, values = question.fit + question.correction, block[VALUES]
    value = estimate * (1.0 + values[SLOPE] * question.share) + values[SHIFT] * question.unit
    softness = FIRST_SOFTNESS * question.unit * math.exp(values[SOFTNESS])
    expected, by_value, slopes[SOFTNESS] = bend(value, softness, history)
    slopes[SHIFT], slopes[SLOPE] = by_value * question.unit, by_value * estimate * question.share
    return expected


@kernel
def bend(value: float, softness: float, history: History) -> tuple[float, float, float]:
    """The link, which with no softness is a clip, and its slopes by value and by log softness."""
    if history.floor < 0.0:
        return value, 1.0, 0.0
    yes, by_value, by_softness = _squareplus(value, softness)
    if history.ceiling > 1.0:
        return yes, yes * by_value, yes * by_softness
    no, no_by_value, no_by_softness = _squareplus(1.0 - value, softness)
    chance = yes / (yes + no)
    variance = chance * (1.0 - chance)
    return chance, variance * (by_value + no_by_value), variance * (by_softness - no_by_softness)


@kernel
def _squareplus(value: float, softness: float) -> tuple[float, float, float]:
    """A smooth max(value, 0), and the slopes of its logarithm. Its tail is too fat to underflow."""
    root = math.sqrt(value * value + 4.0 * softness * softness) + TINY
    bent = 0.5 * (root + value) if value > 0.0 else 2.0 * softness * softness / (root - value)
    return bent, 1.0 / root, 1.0 - value / root
