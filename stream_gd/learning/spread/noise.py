"""How large an error to expect, how surprising a label is, and whether something has changed.

The size expected is a running mean, times a factor for each of the event's slots and levels and one
for the band that its prediction is in: errors are larger at rush hour, and for high predictions.
"""

import math

from stream_gd.learning.kernels.compiled import kernel
from stream_gd.learning.kernels.robust import FAR_OUT, ROUNDING, TINY, within
from stream_gd.learning.results import SURPRISING
from stream_gd.learning.spread.records import Answer, Noise

FIRST_LABELS = 20  # before these, too little is known to call anything surprising
COUNTS = 100  # whole labels in a row, after which they are taken for counts

# The weight of the latest label in each mean.
FAST, SLOW, LABEL_RATE, RECENT, USUAL = 0.15, 0.01, 0.003, 1 / 30, 0.001
FAST_SHARE = 0.3
LARGE = 4.0  # expected errors: a lone error counts as no larger
ECHO = 1 / 3  # so the return from a spike is no second surprise

CHANGED = 3.5  # times the fit's usual error
LASTING = 16.0  # labels that miss by twice that


@kernel
def expected_error(noise: Noise, factor: float, prediction: float) -> float:
    return max(factor * _level(noise), _rounding(noise, prediction))


@kernel
def are_counts(noise: Noise) -> bool:
    return noise.whole >= min(noise.scored, COUNTS)


@kernel
def _level(noise: Noise) -> float:
    # Where most errors are 0, the large ones are all lone, and the means alone would fall to 0.
    return max(noise.slow + FAST_SHARE * (noise.fast - noise.slow), 0.25 * noise.usual_error)


@kernel
def _rounding(noise: Noise, label: float) -> float:
    return ROUNDING * (abs(label) + noise.spread) + TINY


@kernel
def learn_noise(noise: Noise, factor: float, label: float, error: float) -> float:
    """Returns its surplus, by today's factors: the answer's would overshoot under a delay."""
    noise.scored += 1
    size, level, first = abs(error) / factor, _level(noise), 1.0 / noise.scored
    believed, surplus = size, 0.0
    if noise.scored > FIRST_LABELS and level > _rounding(noise, label):
        believed = min(size, LARGE * max(level, noise.run_size))
        surplus = min(size / level, LARGE) - 1.0
    noise.run_size, noise.last_size = min(size, noise.last_size), size
    noise.slow += max(SLOW, first) * (believed - noise.slow)
    noise.fast += max(FAST, first) * (believed - noise.fast)
    gap = label - noise.mean_label
    if noise.scored > FIRST_LABELS and noise.spread:
        gap = within(gap, 2.0 * FAR_OUT * noise.spread)
    noise.mean_label += max(LABEL_RATE, first) * gap
    noise.spread += max(LABEL_RATE, first) * (abs(gap) * (first < 1.0) - noise.spread)
    noise.whole = min(noise.whole + 1, COUNTS) if label % 1.0 == 0.0 else 0
    return surplus


@kernel
def follow_errors(noise: Noise, answer: Answer, label: float, surprise: float) -> bool:
    """Keep the recent and the usual errors; return whether to report a lasting change.

    The correction soon hides a change, so the evidence is in the errors of the bare fit: a sum of
    their excess, which must have begun with a surprise. It is reported once, until it is back at 0.
    """
    first, residual = 1.0 / noise.scored, abs(label - answer.fit)
    recent, usual = max(RECENT, first), max(USUAL, first)
    noise.recent_error += recent * (abs(label - answer.prediction) - noise.recent_error)
    noise.recent_fit_error += recent * (residual - noise.recent_fit_error)
    correction = abs(answer.prediction - answer.fit)
    noise.recent_correction += recent * (correction - noise.recent_correction)
    if noise.scored <= FIRST_LABELS:
        noise.usual_error, noise.usual_fit_error = noise.recent_error, noise.recent_fit_error
        return False

    # The usual errors rise slowly, so that a model that has broken stands out for long.
    rounding = _rounding(noise, label)
    highest = 2.0 * noise.usual_error if noise.usual_error > rounding else math.inf
    rate = SLOW if noise.recent_error < RECENT * noise.usual_error else usual  # after a wild start
    noise.usual_error += max(rate, usual) * (min(noise.recent_error, highest) - noise.usual_error)
    changed = CHANGED * max(noise.usual_fit_error, rounding)
    highest = changed if noise.usual_fit_error > rounding and not noise.reported else math.inf
    noise.usual_fit_error += usual * (min(residual, highest) - noise.usual_fit_error)

    noise.evidence = min(max(noise.evidence + min(residual / changed, 2.0) - 1.0, 0.0), LASTING)
    if not noise.evidence:
        noise.began_with_surprise = noise.reported = False
        return False
    noise.began_with_surprise |= surprise >= SURPRISING
    reports = noise.evidence == LASTING and noise.began_with_surprise and not noise.reported
    noise.reported |= reports
    return reports
