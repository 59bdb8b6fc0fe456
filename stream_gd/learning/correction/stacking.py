"""Stacking: a ridge regression of the fit's residual on the signals, by the fit's sums and descent.

What it proposes is then trusted by its record. The prediction starts from the fit or from the
labels, whichever has been closer, and goes the share of the way to the proposal that would have
been best. So where the signals carry nothing, the noise in their weights costs almost nothing.
"""

import math

from stream_gd.learning.correction.history import Question
from stream_gd.learning.events import Floats, Records
from stream_gd.learning.fit.descent import settle
from stream_gd.learning.fit.records import Fit, FitState, Solver
from stream_gd.learning.fit.sums import exchange, forget
from stream_gd.learning.kernels.compiled import entry_point, kernel, spliced
from stream_gd.learning.kernels.intrinsics import borrowed
from stream_gd.learning.kernels.robust import ROUNDING, TINY, Slope, learn_slope, slope_of
from stream_gd.learning.kernels.vectors import dot

# A series' block has these rows, and then the co-moments. The rest of a `Fit` is shared scratch.
VECTORS = ("origin", "mean", "weights")
ORIGIN, MEAN, WEIGHTS, COMOMENTS = range(4)
FIRST_SIGNALS, LAST_LABEL, SMOOTHING = ("residual", "last_label", "smoothing"), 1, 2
"""The regression's label, and the signals that are in no family, since the trust needs them."""

MEMORY = 3000.0  # rows
RIDGE = 5.0  # rows that say that a signal of a typical error's size is worth nothing
ROWS_PER_DESCENT = 32  # at the most
TYPICAL_RATE, TRUST_RATE, LEAD_RATE = 0.01, 0.0025, 0.005
WILD = 5.0  # typical errors
FORECAST_ROWS = 300.0  # that say that a forecaster cannot be bettered: a season may take a year
FIRST_YEAR = 60  # rows, at the most, of weekly data
CLOSE = 0.15  # typical errors, by which a forecaster may be behind the fit
UNIT_RANGE = 10.0
BLUNDER, BLUNDERS_TO_RESTART = 10.0, 30  # times the error of the fit; and in a row


class Stack:
    sums: FitState
    typical: float  # the size of its errors
    squares: float  # their mean
    zeros: float  # their share of the labels
    unit: float  # near `typical`, but steady: the error of a row whose mass is 1
    unsolved: int  # rows since the last descent
    last_size: float  # of the last error
    run_size: float  # the smaller of that and the one before
    blunders: int  # proposals in a row that were far worse than the fit
    label_lead: float  # how much closer the labels' own signal has been than the fit
    from_fit: Slope  # the best share of the way to the proposal
    from_label: Slope
    trust: float


@spliced
def regression_in(stack: Stack, block: Floats, scratch: Floats) -> Fit:
    vectors = block[ORIGIN], block[MEAN], block[WEIGHTS], scratch[0], scratch[1]
    return Fit(stack.sums, *vectors, block[COMOMENTS:], scratch[2:])


@kernel
def is_lost(stack: Stack) -> bool:
    """A spell of absurd labels leaves the fit's window, but would linger in forgetting means."""
    return stack.blunders >= BLUNDERS_TO_RESTART


@kernel
def start_of(question: Question) -> int:
    """The signal that stands for the labels alone."""
    return SMOOTHING if question.has_forecast else LAST_LABEL


@kernel
def propose(
    stack: Stack, weights: Floats, signals: Floats, question: Question, parts: Floats
) -> None:
    """Give a question its correction, and unless `parts` is empty, what that is the sum of."""
    question.proposal = stack.sums.intercept + dot(weights, signals)
    trust, start, from_labels = stack.trust, start_of(question), stack.label_lead > 0.0
    if question.has_forecast:
        rows = stack.sums.samples
        is_close = stack.label_lead > -CLOSE * stack.typical * min(LEAD_RATE * rows, 1.0)
        from_labels |= is_close and rows < FIRST_YEAR
        trust *= rows / (rows + FORECAST_ROWS) if from_labels else 1.0
        if is_close and abs(signals[start]) > WILD * stack.typical:  # a peak that only it knows of
            trust, from_labels = 0.0, True
    towards_label = (1.0 - trust) * signals[start] if from_labels else 0.0
    question.correction = trust * question.proposal + towards_label
    if len(parts):
        for j in range(1, len(parts)):
            parts[j] = trust * weights[j] * signals[j]
        parts[0] = trust * stack.sums.intercept
        parts[start] += towards_label


@kernel
def usual_error(stack: Stack) -> float:
    """Where most labels are 0 it is about the size of the others, since a sale is no outlier."""
    return max(stack.typical, math.sqrt(stack.squares / (1.001 - stack.zeros)))


@kernel
def _mass_of(stack: Stack, error: float) -> float:
    """Huber's weight."""
    usual = usual_error(stack)
    return stack.unit / stack.typical * (usual / max(abs(error), usual))


@kernel
def learn_trust(stack: Stack, question: Question, label: float, start: float) -> None:
    """`start` is the signal that `start_of` names."""
    residual, proposal = label - question.fit, question.proposal
    mass = _mass_of(stack, residual - question.correction)
    is_blunder = abs(residual - proposal) > BLUNDER * abs(residual) + ROUNDING * abs(label)
    # A window that has lost its last rare event fits exactly, and is no better for that.
    if not (is_blunder and label in (0.0, 1.0)):
        stack.blunders = stack.blunders + 1 if is_blunder else 0
    stack.label_lead += LEAD_RATE * (abs(residual) - abs(residual - start) - stack.label_lead)
    learn_slope(stack.from_fit, TRUST_RATE, mass, proposal, residual)
    learn_slope(stack.from_label, TRUST_RATE, mass, proposal - start, residual - start)
    stack.trust = slope_of(stack.from_label if stack.label_lead > 0.0 else stack.from_fit, 1.0)


@spliced
def learn_weights(
    stack: Stack, fit: Fit, solver: Solver, row: Floats, label: float, error: float, mass: float
) -> None:
    """`row` is the residual and the signals, and is overwritten."""
    size, rows = max(abs(error), ROUNDING * abs(label), TINY), fit.state.samples + 1
    # A wild error is believed when the two before it were as large.
    believed = min(size, WILD * max(usual_error(stack), stack.run_size)) if rows > 5 else size
    stack.run_size, stack.last_size = min(size, stack.last_size), size
    stack.typical += max(TYPICAL_RATE, 1.0 / rows) * (believed - stack.typical)
    stack.squares += max(TYPICAL_RATE, 1.0 / rows) * (believed * believed - stack.squares)
    stack.zeros += max(TYPICAL_RATE, 1.0 / rows) * (int(label == 0.0) - stack.zeros)
    # Or rows from a spell without errors would outweigh all that follow.
    stack.unit = min(max(stack.unit, stack.typical / UNIT_RANGE), stack.typical * UNIT_RANGE)
    exchange(fit, row, mass * _mass_of(stack, error), row, 0.0)
    stack.unsolved += 1
    if stack.unsolved >= min(ROWS_PER_DESCENT, rows // 32) or stack.run_size > WILD * stack.typical:
        _descend(stack, fit, solver)


@spliced
def _descend(stack: Stack, fit: Fit, solver: Solver) -> None:
    forget(fit, math.exp(-stack.unsolved / MEMORY))
    stack.unsolved = 0
    ridge = RIDGE * stack.typical * stack.typical * fit.state.mass / fit.state.effective_samples
    for j in range(1, solver.objective.columns):
        fit.comoments[j, j] += ridge
    fit.state.stale = True
    settle(fit, solver, solver.objective.iterations, False)
    for j in range(1, solver.objective.columns):
        fit.comoments[j, j] = max(fit.comoments[j, j] - ridge, 0.0)


@entry_point
def solve_all(stacks: Records, blocks: Floats, scratch: Floats, solver: Solver) -> None:
    stacks, blocks, scratch, solver = borrowed((stacks, blocks, scratch, solver))
    for series in range(len(stacks)):
        if stacks[series].sums.samples:
            _descend(stacks[series], regression_in(stacks[series], blocks[series], scratch), solver)
