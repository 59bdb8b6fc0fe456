"""What every family may go by: a series' last label, how stale that is, and its inputs' scale."""

import math

from stream_gd.learning.events import Floats
from stream_gd.learning.kernels.compiled import kernel
from stream_gd.learning.kernels.robust import FAR_OUT, TINY, within
from stream_gd.learning.kernels.vectors import dot
from stream_gd.learning.storage.axes import Axis

# The inputs are the fit, the last label and each numeric column. Each has a mean and a spread.
FIT_INPUT, LABEL_INPUT, FIRST_FEATURE = range(3)
SCALES, (MEANS, SPREADS) = Axis("scale", ("mean", "spread")), range(2)

SLOW, SCALE_RATE = 0.01, 0.003  # the weight of the latest label in a mean, and in a scale
DEVIATIONS_PER_SPREAD = 1.25  # a spread is a mean absolute deviation
FIRST_SPREADS = 5  # labels, before which a spread means little
STALE = 2.0  # times the usual age
# So the usual age settles where one row in 500 is older, and one long gap does not move it.
AGE_GROWTH, AGE_DECAY = 1.1, 0.9998
FIRST_AGES = 100  # labels, among which any age is believed


class History:
    """A moment is a time, or without one a count of events."""

    labels: int
    restarts: int
    latest: float  # the moment of the latest event
    latest_local: float
    labelled: float  # the moment of the event that the last label was for
    usual_age: float  # of the last label, at the most, for the rows learned
    label: float
    mean_label: float
    floor: float  # 0, or minus infinity
    ceiling: float  # 1, or infinity


class Question:
    """What an event's correction rested on. It waits with the event for the label."""

    life: int  # one more than its series' restarts; 0 if the correction never saw it
    moment: float
    local_time: float
    age: float  # of the last label
    freshness: float  # 1, or less if that was stale
    fit: float
    plausible_fit: float  # the fit, unless that is far out
    last_label: float
    has_forecast: bool
    proposal: float  # the correction, were it trusted fully; NaN while the signals warm up
    correction: float  # before the calibration
    unit: float  # these two are what the calibration's shift and slope are multiplied by
    share: float
    fit_score: float  # these two are terms of the calibration of a yes or no
    network: float  # its answer; 0 if there is none


@kernel
def note_range(history: History, low: float, high: float) -> None:
    """Of the labels in the fit's window. An empty one, or one of zeros, changes no limit."""
    if (high < math.inf and (low != 0.0 or high != 0.0)) or not history.ceiling:
        history.floor, history.ceiling = limits_of(low, high)


@kernel
def limits_of(low: float, high: float) -> tuple[float, float]:
    """The floor and the ceiling that labels in this range may have."""
    return 0.0 if low >= 0.0 else -math.inf, 1.0 if high == 1.0 and low in (0.0, 1.0) else math.inf


@kernel
def pose(
    question: Question, history: History, scales: Floats, timed: bool, time: float, local: float
) -> None:
    """Place an event after the last label. One without its time is taken to come at the latest."""
    if not timed:
        question.moment = question.local_time = history.latest + 1.0
    elif math.isfinite(local):
        question.moment, question.local_time = time, local
    else:
        question.moment, question.local_time = history.latest, history.latest_local
    question.age = question.moment - history.labelled if history.labels else 0.0
    limit = STALE * history.usual_age
    question.freshness = limit / question.age if 0.0 < limit < question.age else 1.0
    question.last_label = history.label if history.labels else question.fit
    question.network = 0.0
    question.life, question.proposal, question.correction = history.restarts + 1, math.nan, 0.0
    # The signals may cancel the fit this far. Beyond, as in a what-if, the fit is followed.
    question.plausible_fit, mean = question.fit, scales[MEANS, FIT_INPUT]
    if history.labels >= FIRST_SPREADS:
        spread = DEVIATIONS_PER_SPREAD * max(
            scales[SPREADS, FIT_INPUT], scales[SPREADS, LABEL_INPUT]
        )
        question.plausible_fit = mean + within(question.fit - mean, FAR_OUT * spread)


@kernel
def standardise(
    question: Question, scales: Floats, columns: Floats, values: Floats, scores: Floats
) -> None:
    """Write the inputs' values, and their standard scores."""
    values[FIT_INPUT], values[LABEL_INPUT] = question.fit, question.last_label
    for j in range(FIRST_FEATURE, len(values)):
        values[j] = columns[j - 1]
    for j in range(len(values)):
        deviation = DEVIATIONS_PER_SPREAD * scales[SPREADS, j] + TINY
        scores[j] = within((values[j] - scales[MEANS, j]) / deviation, FAR_OUT)
    scores[LABEL_INPUT] *= question.freshness


@kernel
def size_of(scores: Floats, inputs: int) -> float:
    """Their squared length, but no less than is usual, so that short ones take no long step."""
    return max(dot(scores, scores), inputs - FIRST_FEATURE) + 2.0


@kernel
def learn_history(
    history: History, scales: Floats, question: Question, values: Floats, label: float
) -> None:
    """The label has been counted already."""
    if question.age > 0.0:
        settled = history.labels > FIRST_AGES and history.usual_age > 0.0
        believed = min(question.age, AGE_GROWTH * history.usual_age) if settled else question.age
        history.usual_age = max(believed, AGE_DECAY * history.usual_age)
    history.labelled, history.label = question.moment, label
    history.mean_label += max(SLOW, 1.0 / history.labels) * (label - history.mean_label)
    learn_scales(scales, values, max(SCALE_RATE, 1.0 / history.labels))


@kernel
def learn_scales(scales: Floats, values: Floats, rate: float) -> None:
    for j in range(len(values)):
        scales[MEANS, j] += rate * (values[j] - scales[MEANS, j])
        scales[SPREADS, j] += rate * (abs(values[j] - scales[MEANS, j]) - scales[SPREADS, j])
