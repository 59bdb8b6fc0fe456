"""Experience replay: each label is learned, and then a few of the latest examples again.

A young network replays many, since labels are then scarce and time is not. Answers come from a
running average of the weights (Polyak averaging), which is far less noisy than the latest.
"""

import math
from typing import NamedTuple

from stream_gd.learning.correction.history import DEVIATIONS_PER_SPREAD, MEANS, SPREADS, History
from stream_gd.learning.correction.network.layers import (
    FIRST_NUMBER,
    LABEL,
    Pass,
    backward,
    decay,
    forward,
)
from stream_gd.learning.events import Floats, Integers, Records
from stream_gd.learning.kernels.compiled import kernel, subroutine
from stream_gd.learning.kernels.robust import TINY, Slope, within
from stream_gd.learning.kernels.vectors import add_scaled, copy
from stream_gd.learning.storage.pools import Stock, give_back, take

VERSIONS = ("latest", "average")
LATEST, AVERAGE = range(2)
COUNTS = 2  # a row after the means and spreads, since an input may be added at any time
PAGE, PAGES = 32, 128  # examples are kept in pages, so that memory follows their number
FIRST_EXAMPLES = 10
REPLAYS, MOST_REPLAYS = 40_000.0, 32.0  # for each label: the first, over the examples so far
RATE, YOUTH = 0.02, 1000.0  # past so many examples, the rate and the decay fall
DECAY = 0.007  # times the rate and the share of the labels' variance that is noise
CLIP = 3.0  # root mean square errors
SCALE_RATE, ERROR_RATE, AVERAGE_RATE = 0.0002, 0.003, 0.0003
STEPS_PER_AVERAGE = 32
GOLDEN = (math.sqrt(5.0) - 1.0) / 2.0  # its multiples fall evenly, so no example is long left out


class Network:
    examples: int
    steps: int
    variance: float  # of its errors
    low: float  # of its labels
    high: float
    worth: Slope  # of the fit's residual on its signal
    residuals: float  # their mean square


class Networks(NamedTuple):
    at: Records  # these four by network
    weights: Floats
    scales: Floats
    directories: Integers
    pages: Floats
    stock: Stock
    page_stock: Stock
    first: Floats
    scratch: Pass


@kernel
def start(nets: Networks) -> int:
    entry = take(nets.stock)
    nets.at[entry] = nets.at[0]
    for version in range(len(VERSIONS)):
        for row in range(len(nets.first)):
            copy(nets.first[row], nets.weights[entry, version, row])
    for j in range(nets.scales.shape[2]):
        for row in (MEANS, SPREADS, COUNTS):
            nets.scales[entry, row, j] = 0.0
    return entry


@subroutine
def stop(nets: Networks, entry: int) -> None:
    for page in range(PAGES if entry else 0):
        give_back(nets.page_stock, nets.directories[entry, page])
        nets.directories[entry, page] = 0
    give_back(nets.stock, entry)


@kernel
def answer(nets: Networks, entry: int, example: Floats, history: History) -> float:
    """Within the range of its labels."""
    net, weights = nets.at[entry], nets.weights[entry, AVERAGE]
    label = forward(weights, nets.scales[entry], example, history, nets.scratch)
    return float(min(max(label, net.low), net.high))


@subroutine
def train(nets: Networks, entry: int, example: Floats, history: History) -> None:
    net, scales, weights = nets.at[entry], nets.scales[entry], nets.weights[entry, LATEST]
    place = _keep(nets, entry, example)
    age, deviation = net.examples, DEVIATIONS_PER_SPREAD * scales[SPREADS, LABEL]
    if age < FIRST_EXAMPLES or not deviation:
        return
    rate = RATE * max(1.0 / math.sqrt(1.0 + age / YOUTH), 0.1)
    for _ in range(1 + int(min(max(REPLAYS / age, 1.0), MOST_REPLAYS, age / 4.0))):
        row = nets.pages[nets.directories[entry, place // PAGE], place % PAGE]
        error = row[LABEL] - forward(weights, scales, row, history, nets.scratch)
        net.steps += 1
        net.variance += max(ERROR_RATE, 1.0 / net.steps) * (error * error - net.variance)
        size = math.sqrt(net.variance) + TINY
        clip = math.inf if history.ceiling == 1.0 else CLIP  # a rare yes is no outlier
        backward(weights, nets.scratch, within(error / size, clip), rate)
        place = int(net.steps * GOLDEN % 1.0 * min(age, PAGE * PAGES))
        if net.steps % STEPS_PER_AVERAGE == 0:
            share = DECAY * min(size / deviation, 1.0) ** 2 * math.sqrt(min(YOUTH / age, 1.0))
            decay(weights, STEPS_PER_AVERAGE * rate * share, scales.shape[1] - FIRST_NUMBER)
            share = min(STEPS_PER_AVERAGE * max(AVERAGE_RATE, 8.0 / net.steps), 1.0)
            for at in range(len(weights)):
                average = nets.weights[entry, AVERAGE, at]
                add_scaled(average, -share, average)
                add_scaled(average, share, weights[at])


@kernel
def _keep(nets: Networks, entry: int, example: Floats) -> int:
    """Returns its place among the examples."""
    net, label = nets.at[entry], example[LABEL]
    place = net.examples % (PAGE * PAGES)
    if not nets.directories[entry, place // PAGE]:
        nets.directories[entry, place // PAGE] = take(nets.page_stock)
    row = nets.pages[nets.directories[entry, place // PAGE], place % PAGE]
    for j in range(len(example)):
        row[j] = example[j]
    net.low = min(net.low, label) if net.examples else label
    net.high = max(net.high, label) if net.examples else label
    net.examples += 1
    nets.stock.touched[entry] = True
    scales = nets.scales[entry]
    for j in range(scales.shape[1]):
        scales[COUNTS, j] += 1.0
        rate = max(SCALE_RATE, 1.0 / scales[COUNTS, j])
        scales[MEANS, j] += rate * (example[j] - scales[MEANS, j])
        scales[SPREADS, j] += rate * (abs(example[j] - scales[MEANS, j]) - scales[SPREADS, j])
    return int(place)
