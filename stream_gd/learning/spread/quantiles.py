"""Quantiles, by online quantile regression on errors in units of their expected size.

Each starts as that of a logistic distribution, and every label moves it (Robbins and Monro), so in
the long run it has its share of labels below it. The size follows the features too, and the shape
follows how high the prediction is.
"""

import math
from typing import NamedTuple

from stream_gd.learning.correction.history import MEANS, SPREADS, learn_scales
from stream_gd.learning.events import Floats, Integers, Records
from stream_gd.learning.kernels.compiled import kernel, subroutine
from stream_gd.learning.kernels.robust import within
from stream_gd.learning.spread.factors import BANDS, grow_factors, place_among_bands, times_factors
from stream_gd.learning.spread.noise import are_counts
from stream_gd.learning.spread.records import Answer, Noise

TERMS = ("labels", "constant", "skew", *(f"band {band}" for band in range(BANDS)))
LABELS, CONSTANT, SKEW, FIRST_BAND = range(4)
LEVEL_FACTORS = 64  # shared by the levels of the categorical fields
MEAN_DEVIATION = 2.0 * math.log(2.0)  # of the standard logistic distribution
MEMORY, PRIOR = 2500.0, 6.0  # labels; and those on the rarer side that the first guess counts as
SKEW_RATE, BAND_RATE, TIE_RATE = 2.0, 2.0, 0.2  # times that of the constant
SCALE_RATE = 0.001


class Quantiles(NamedTuple):
    levels: Floats
    weights: Floats  # these three by slot
    scales: Floats
    factors: Records
    told: Floats  # by ticket
    entries: Integers  # scratch: the event's, among the factors


@kernel
def first_guess(level: float) -> float:
    return math.log(level / (1.0 - level)) / MEAN_DEVIATION


@subroutine
def feature_factor(own: Quantiles, slot: int, columns: Floats) -> float:
    scales, numeric = own.scales[slot], own.scales.shape[2]
    for j in range(1, len(own.entries)):
        own.entries[j] = 0
    for j in range(1, numeric):
        place = place_among_bands(columns[j], scales[MEANS, j], scales[SPREADS, j])
        own.entries[j] = j * BANDS + int(place + 0.5)
    count = numeric
    for j in range(numeric, len(columns)):
        if columns[j] == 1.0 and count < len(own.entries):
            own.entries[count], count = numeric * BANDS + (j - numeric) % LEVEL_FACTORS, count + 1
    return times_factors(1.0, own.factors[slot], own.entries)


@kernel
def learn_features(own: Quantiles, slot: int, labels: int, columns: Floats, surplus: float) -> None:
    """After `feature_factor`. The more factors there are, the less noise each can afford."""
    grow_factors(own.factors[slot], own.entries, surplus, 1.0 + 0.3 * len(own.entries))
    learn_scales(own.scales[slot], columns[: own.scales.shape[2]], max(SCALE_RATE, 1.0 / labels))


@kernel
def write_quantiles(
    own: Quantiles, slot: int, noise: Noise, answer: Answer, ceiling: float, found: Floats
) -> None:
    """In rising order, so that they never cross."""
    terms = _terms(noise, answer)
    for j in range(len(own.levels)):
        raw = _raw(own.weights[slot, j], own.levels[j], answer, terms)
        value, place = min(_floored(raw, noise, answer), ceiling), j
        if ceiling == 1.0 and are_counts(noise):
            value = 1.0 if 1.0 - answer.prediction < own.levels[j] else 0.0
        while place and found[place - 1] > value:
            found[place], place = found[place - 1], place - 1
        found[place] = value


@kernel
def learn_quantiles(own: Quantiles, slot: int, noise: Noise, answer: Answer, label: float) -> None:
    terms = skew, band, share = _terms(noise, answer)
    for j in range(len(own.levels)):
        weights, level = own.weights[slot, j], own.levels[j]
        raw = _raw(weights, level, answer, terms)
        step = level - int(label <= _floored(raw, noise, answer))
        if raw < answer.floor and step < 0.0:  # a tie at the floor must not sink it for ever
            step *= TIE_RATE * int(raw > -answer.scale)
        weights[LABELS] = min(weights[LABELS] + 1.0, MEMORY)
        step /= MEAN_DEVIATION * (level * (1.0 - level) * weights[LABELS] + PRIOR)
        weights[CONSTANT] += step
        weights[SKEW] += SKEW_RATE * step * skew
        weights[band] += BAND_RATE * step * (1.0 - share)
        weights[band + 1] += BAND_RATE * step * share


@kernel
def _terms(noise: Noise, answer: Answer) -> tuple[float, int, float]:
    """How far the robust estimate is above the mean, and the place between two bands."""
    place = place_among_bands(answer.prediction, noise.mean_label, noise.spread)
    skew = within((answer.estimate - answer.prediction) / answer.scale, 2.0)
    return skew, FIRST_BAND + int(place), place - int(place)


@kernel
def _raw(weights: Floats, level: float, answer: Answer, terms: tuple[float, int, float]) -> float:
    skew, band, share = terms
    errors = first_guess(level) + weights[CONSTANT] + (1.0 + weights[SKEW]) * skew
    errors += weights[band] + share * (weights[band + 1] - weights[band])
    return float(answer.prediction + answer.scale * errors)


@kernel
def _floored(value: float, noise: Noise, answer: Answer) -> float:
    return 0.0 if answer.floor == 0.0 and value < 0.5 * are_counts(noise) else value
