"""The signal of a small network, which a series has only while there is something for it to find.

Without one, its errors are tested against some fixed units, as in White's test for neglected
nonlinearity. A network that has not bettered the fit is given up. An only model starts with one.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_gd.learning.correction.family import Event, Family, Lesson
from stream_gd.learning.correction.history import FIRST_FEATURE, SCALES
from stream_gd.learning.correction.network.layers import (
    FIRST_NUMBER,
    LABEL,
    LEVELS_TOLD_APART,
    UNITS,
    Pass,
    first_weights,
    scattered,
)
from stream_gd.learning.correction.network.training import (
    PAGE,
    PAGES,
    STEPS_PER_AVERAGE,
    VERSIONS,
    Network,
    Networks,
    answer,
    start,
    stop,
    train,
)
from stream_gd.learning.events import Floats, Integers, Records
from stream_gd.learning.inputs.columns import Columns
from stream_gd.learning.kernels.compiled import kernel, subroutine
from stream_gd.learning.kernels.robust import FAR_OUT, TINY, learn_slope, within
from stream_gd.learning.kernels.vectors import add_scaled, zeros
from stream_gd.learning.storage.axes import Array, Axis
from stream_gd.learning.storage.pools import Pool
from stream_gd.learning.storage.saved import Saved, require

HOUR, DAY = 3600.0, 86_400.0
TRIAL, LEAST_WORTH = 2000, 0.01  # labels, and the share of the residuals' squares that it must save
ALL_TESTED, TESTED_EVERY = 500, 4  # labels
SIGNIFICANT = 4.0  # standard errors, which chance gives a few keys in a hundred
EVIDENCE_RATE = 0.001
LEVEL_PROBES = 64
MEAN_SIZE = math.sqrt(2 / math.pi)  # of a standard normal number


class Seeker:
    network: int
    has_tried: bool


class Interactions(Family):
    class Arrays(NamedTuple):
        seekers: Records  # these three by series
        evidence: Floats
        levels_met: Integers
        numbers: Integers  # by level: its place among those of its series and group
        nets: Networks
        probes: Floats
        example: Floats  # empty if there is nothing that could interact
        is_alone: bool
        has_clock: bool

    def set_up(self, columns: Columns, inputs: Axis) -> None:
        settings, units = columns.settings, Axis.numbered("unit", UNITS)
        numbers = ["last label", *columns.numeric_axis.labels[1:]]
        levels = [*columns.group_axis.labels, *(f"of {f}" for f in columns.category_axis.labels)]
        self.signals = ("interactions",) * (len(numbers) + len(levels) > 1)
        levels += ["hour", "weekday"] * bool(settings.season_periods)
        named = [*numbers, *(f"{name} {half}" for name in levels for half in "ab")]
        rows = (f"{part} of {name}" for name in named for part in ("weights", "curve"))
        self._block = Axis("network row", ("biases", "outputs", *rows))
        scaled = Axis("scaled value", ("label", *numbers))
        example = self._example = Axis("example value", (*scaled.labels, *levels))
        self.declare(
            "series",
            seekers=Array(Seeker, refers={"network": "network"}),
            evidence=Array(np.float32, (Axis("sum", ("products", "squares")), units)),
            levels_met=Array(np.int32, (columns.group_axis,)),
        )
        self.declare("level", numbers=Array(np.int32))
        self.declare(
            "network",
            at=Array(Network),
            weights=Array(float, (Axis("version", VERSIONS), self._block, units)),
            scales=Array(float, (Axis("network scale", (*SCALES.labels, "count")), scaled)),
            directories=Array(np.int32, (Axis.numbered("page number", PAGES),), refers="page"),
        )
        self.declare("page", pages=Array(float, (Axis.numbered("example", PAGE), example)))
        self.pools = Pool(self.store, "network", 1, 1), Pool(self.store, "page", 1, PAGES)
        self._first = first_weights(len(named))
        self._pass = Pass(*np.zeros((2, len(named))), *zeros((2, UNITS)))
        terms = max(len(numbers) + len(levels) - 1, 1)
        self.scratch = {
            "probes": scattered(LEVEL_PROBES + len(inputs.labels)) / math.sqrt(terms),
            "example": np.zeros(len(example.labels) * len(self.signals)),
            "is_alone": not (settings.key or columns.may_split),
            "has_clock": bool(settings.season_periods),
        }

    def arrays(self) -> tuple[Any, ...]:
        own: dict[str, Any] = self.declared() | self.scratch
        stock, page_stock = (pool.stock() for pool in self.pools)
        shared = {name: own.pop(name) for name in self.declared("network", "page")}
        own["nets"] = Networks(
            **shared, stock=stock, page_stock=page_stock, first=self._first, scratch=self._pass
        )
        return self.Arrays(**own)

    def restore(self, saved: Saved) -> None:
        """A new input starts as it would in a new network, with weights that can learn."""
        count = self.store["network"].used
        require(self["at"]["examples"][:count] >= 0, "a network's count of examples is negative")
        require(self["at"]["steps"][:count] >= 0, "a network's count of steps is negative")
        pages, numbers = self["pages"][: self.store["page"].used], self["scales"].shape[2]
        levels = pages[..., numbers:]
        require((levels >= 0) & (levels < 2**31), "a network's example has no such level")
        for held in (self["seekers"]["network"], self["directories"]):
            require(np.bincount(held[held > 0]) < 2, "a network or a page has two owners")
        if self._block.name in saved.labels:
            new = saved.axis(self._block.name).places_of(self._block.labels) < 0
            self["weights"][1:count, :, new] = self._first[new]
            new = saved.axis(self._example.name).places_of(self._example.labels[:numbers]) < 0
            pages[..., np.flatnonzero(new)] = math.nan

    @staticmethod
    @kernel
    def read(own: Arrays, event: Event, signals: Floats) -> None:
        if not len(own.example):
            return
        question, entry = event.question, own.seekers[event.series].network
        signals[0] = 0.0
        if entry:
            _describe(own, event)
        if own.nets.at[entry].steps >= STEPS_PER_AVERAGE:
            label = answer(own.nets, entry, own.example, event.history)
            question.network = question.network if event.is_late else label
            # Far out the fit is followed, so what the network sees of that is no news.
            fit, plausible = question.fit, question.plausible_fit
            signals[0] = label - min(max(label, min(fit, plausible)), max(fit, plausible))
        own.example[LABEL] = signals[0]

    @staticmethod
    @kernel
    def learn(own: Arrays, event: Event, lesson: Lesson, misses: Floats) -> None:
        if not len(own.example):
            return
        seeker, signal, labels = own.seekers[event.series], own.example[LABEL], event.history.labels
        for group in range(len(event.groups)):
            if event.groups[group] and not own.numbers[event.groups[group]]:
                number = own.levels_met[event.series, group] % LEVELS_TOLD_APART + 1
                own.numbers[event.groups[group]] = own.levels_met[event.series, group] = number
        if not seeker.network:
            if labels > ALL_TESTED and labels % TESTED_EVERY:
                return
            _describe(own, event)
            if (seeker.has_tried or not own.is_alone) and not _finds_something(own, event, lesson):
                return
            seeker.network, seeker.has_tried = start(own.nets), True
        net, residual = own.nets.at[seeker.network], lesson.label - event.question.fit
        own.example[LABEL] = lesson.label
        train(own.nets, seeker.network, own.example, event.history)
        learn_slope(net.worth, 2.0 / TRIAL, 1.0, signal, residual)
        net.residuals += 2.0 / TRIAL * (residual * residual - net.residuals)
        saved = net.worth.products / (net.worth.squares + TINY) * max(net.worth.products, 0.0)
        if net.examples % TRIAL == 0 and saved <= LEAST_WORTH * net.residuals:
            stop(own.nets, seeker.network)
            seeker.network = 0

    @staticmethod
    @kernel
    def release(own: Arrays, series: int) -> None:
        stop(own.nets, own.seekers[series].network)


@subroutine
def _describe(own: Interactions.Arrays, event: Event) -> None:
    """Write the event's inputs as an example has them. Level 0 is none."""
    example, question, features = own.example, event.question, event.inputs - FIRST_FEATURE
    usual, place = event.history.mean_label, own.nets.scales.shape[2]
    example[FIRST_NUMBER] = usual + question.freshness * (question.last_label - usual)
    for j in range(1, 1 + features):
        example[FIRST_NUMBER + j] = event.columns[j]
    for j in range(len(example) - place):
        example[place + j] = own.numbers[event.groups[j]] if j < len(event.groups) else 0.0
    for column in range(1 + features, len(event.fields)):
        if event.columns[column] == 1.0:
            example[place + len(event.groups) + event.fields[column]] = column - features
    if own.has_clock:
        example[-2], example[-1] = question.local_time // HOUR % 24, question.local_time // DAY % 7


@kernel
def _finds_something(own: Interactions.Arrays, event: Event, lesson: Lesson) -> bool:
    units, sums, found = own.nets.scratch.units, own.evidence[event.series], False
    for k in range(UNITS):
        units[k] = 0.0
    for j in range(FIRST_FEATURE, event.inputs):
        add_scaled(units, event.scores[j], own.probes[LEVEL_PROBES + j])
    for j in range(own.nets.scales.shape[2], len(own.example)):
        add_scaled(units, 1.0, own.probes[(int(own.example[j]) + 17 * j) % LEVEL_PROBES])
    for j in range(min(event.inputs, UNITS // 2)):  # a bend in the fit itself is the commonest
        units[j] = event.scores[j]
    error = within(lesson.error / (lesson.typical_error + TINY), FAR_OUT)
    for k in range(UNITS):
        product = error * (abs(units[k]) - MEAN_SIZE)
        sums[0, k] += product - EVIDENCE_RATE * sums[0, k]
        sums[1, k] += product * product - 2.0 * EVIDENCE_RATE * sums[1, k]
        found |= sums[0, k] * sums[0, k] > SIGNIFICANT**2 * sums[1, k]
    for k in range(UNITS if found else 0):
        sums[0, k] = sums[1, k] = 0.0
    return found
