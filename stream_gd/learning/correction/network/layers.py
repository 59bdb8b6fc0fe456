"""The network: a learned curve for each input, one layer of rectified units, and a link.

The curves let it cut a feature as sharply as a tree does. A level is two inputs, each a knot of a
curve of its own: a hashed embedding. All weights are one block, whose rows are `UNITS` long.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_gd.learning.correction.calibration import logistic, squareplus
from stream_gd.learning.correction.history import DEVIATIONS_PER_SPREAD, MEANS, SPREADS, History
from stream_gd.learning.events import Floats
from stream_gd.learning.kernels.compiled import kernel, subroutine
from stream_gd.learning.kernels.robust import TINY, within
from stream_gd.learning.kernels.vectors import add_scaled, copy, dot

UNITS = 32  # and as many knots in a curve
BIASES, OUTPUTS, FIRST_INPUT = range(3)  # then two rows for an input: its weights, and its curve
LABEL, FIRST_NUMBER = range(2)  # of an example, whose levels follow its numbers
LEVELS_TOLD_APART = (UNITS - 1) * (UNITS - 2)

CURVE_RATE = 10.0  # times that of the other weights
LEVEL_DECAY, SMOOTHING = 30.0, 30.0  # times their decay
SOFTNESS = 1.3  # of a floor, in deviations of the label


class Pass(NamedTuple):
    """Scratch space, which `backward` reads as `forward` left it."""

    places: Floats  # these two by input
    inputs: Floats
    units: Floats
    slopes: Floats


def scattered(rows: int) -> Floats:
    """Rows of numbers with a deviation of 1, by a rule that no release of NumPy changes."""
    counts = np.arange(1, 1 + rows * UNITS).reshape(rows, UNITS) % 65_537
    return (counts**3 % 65_537 * 48_271 % 65_537 / 65_537 - 0.5) * math.sqrt(12)


def first_weights(inputs: int) -> Floats:
    weights = 0.5 * scattered(FIRST_INPUT + 2 * inputs)
    weights[FIRST_INPUT:] /= math.sqrt(inputs + 1)
    weights[OUTPUTS] = weights[FIRST_INPUT + 1 :: 2] = 0.0
    return weights


@subroutine
def forward(weights: Floats, scales: Floats, example: Floats, history: History, own: Pass) -> float:
    """The label to expect. Near a floor the units' effects multiply, as those on prices do."""
    numbers, units = scales.shape[1] - FIRST_NUMBER, own.units
    for j in range(numbers):
        at = FIRST_NUMBER + j
        deviation = DEVIATIONS_PER_SPREAD * scales[SPREADS, at] + TINY
        score = within((example[at] - scales[MEANS, at]) / deviation, 30.0)
        if math.isnan(example[at]) or not scales[SPREADS, at]:  # from before an input was added
            score = 0.0
        squashed = score / (0.8 + abs(score))
        own.places[j], own.inputs[j] = (1.0 + squashed) * (0.5 * (UNITS - 1)), 2.2 * squashed
    for j in range(numbers, len(own.places)):
        level = int(example[FIRST_NUMBER + numbers + (j - numbers) // 2])
        own.places[j] = level % (UNITS - 1) if (j - numbers) % 2 else level % (UNITS - 2)
        own.inputs[j] = 0.0
    copy(weights[BIASES], units)
    for j in range(len(own.places)):
        curve, knot = weights[FIRST_INPUT + 2 * j + 1], int(own.places[j])
        own.inputs[j] += curve[knot] + (own.places[j] - knot) * (curve[knot + 1] - curve[knot])
        add_scaled(units, own.inputs[j], weights[FIRST_INPUT + 2 * j])
    for k in range(UNITS):
        units[k] = max(units[k], 0.0)
    units[0] = 1.0  # for the output's bias

    mean, deviation = scales[MEANS, LABEL], DEVIATIONS_PER_SPREAD * scales[SPREADS, LABEL]
    output = dot(weights[OUTPUTS], units)
    if history.ceiling == 1.0:
        return logistic(math.log((abs(mean) + 0.001) / (abs(1.0 - mean) + 0.001)) + output)
    label, softness = mean + deviation * output, SOFTNESS * max(min(deviation, mean), 0.0)
    return float(squareplus(label, softness)[0] if history.floor == 0.0 else label)


@kernel
def backward(weights: Floats, own: Pass, error: float, rate: float) -> None:
    """One step of gradient descent, shortened where it would overshoot."""
    units, slopes, squares = own.units, own.slopes, 1.0
    for k in range(UNITS):
        slopes[k] = weights[OUTPUTS, k] if units[k] > 0.0 else 0.0
    slopes[0] = 0.0
    for j in range(len(own.inputs)):
        squares += own.inputs[j] * own.inputs[j]
    step = rate * error / (1.0 + 0.3 * rate * (dot(units, units) + squares * dot(slopes, slopes)))
    for j in range(len(own.inputs)):
        row, curve = weights[FIRST_INPUT + 2 * j], weights[FIRST_INPUT + 2 * j + 1]
        knot, move = int(own.places[j]), CURVE_RATE * step * dot(row, slopes)
        curve[knot] += move * (1.0 + knot - own.places[j])
        curve[knot + 1] += move * (own.places[j] - knot)
        add_scaled(row, step * own.inputs[j], slopes)
    add_scaled(weights[BIASES], step, slopes)
    add_scaled(weights[OUTPUTS], step, units)


@kernel
def decay(weights: Floats, share: float, numbers: int) -> None:
    """Towards 0, and a number's curve towards a smooth one too."""
    for row in range(len(weights)):
        is_curve, is_level = row > FIRST_INPUT and row % 2 == 1, row >= FIRST_INPUT + 2 * numbers
        own = weights[row]
        add_scaled(own, -share * (LEVEL_DECAY if is_curve and is_level else 1.0), own)
        for knot in range(UNITS - 1 if is_curve and not is_level else 0):
            move = SMOOTHING * share * (own[knot + 1] - own[knot])
            own[knot] += move
            own[knot + 1] -= move
