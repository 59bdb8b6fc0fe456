"""Which series each event belongs to. Without `--horizon`, a key is one series.

A forecast must meet its own series' label, and a level may name a series, as a shop does, or only
describe one, as the weather does. So a key is *split* once its events come together with different
levels: by its groups, or if those do not tell the events apart, by its categories as well.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from stream_gd.learning.events import Events, Flags, Integers, Records
from stream_gd.learning.inputs.columns import BLANK, Columns
from stream_gd.learning.inputs.join.ids import fingerprints
from stream_gd.learning.inputs.steps import Action, Steps
from stream_gd.learning.kernels.compiled import entry_point, new_record
from stream_gd.learning.storage.axes import Array
from stream_gd.learning.storage.members import Members
from stream_gd.learning.storage.saved import Saved, require
from stream_gd.learning.storage.tables import Part, Store

SEPARATOR = "\0"
WHOLE, BY_GROUPS, BY_ALL = range(3)
FIRST_EVENTS = 8  # until which a key may yet turn out to be several series
TOGETHER = 0.01  # of the horizon, at the most
OFTEN, MEMORY = 0.02, 100  # a share of events, so that one amended event splits no settled key


class Split:
    depth: int
    events: int
    time: float  # these four are the last event's
    label: float
    groups_mark: int
    categories_mark: int
    longest: float  # of the gaps between events
    shortest_alike: float  # and of those between two with the same levels
    together: float  # a forgetting count
    plan_time: float  # these two are the last announcement's
    plan_mark: int


class Identities(NamedTuple):
    """By step, under a horizon."""

    marks: Integers
    """A hash of the event's groups, and one of its categories."""
    depths: Integers
    """How many of those a forecast must share."""


class Series(Part):
    def __init__(self, store: Store, columns: Columns) -> None:
        super().__init__(store, "splits")
        self._settings, self.members = columns.settings, None
        if columns.may_split:
            self.declare("key", at=Array(Split), latest=Array(np.int64, refers="series"))
            cap = self._settings.max_keys + self._settings.max_groups
            self.members = Members(store, "series", cap)

    def latest(self, slots: Integers) -> Integers:
        """The series of each key's latest event."""
        return self["latest"][slots] if self.members else slots + 1

    def named(self, key: str, slot: int, levels: Mapping[str, str]) -> int:
        """A key's series by its levels, or with none given its latest. 0 if there is no such."""
        depth = int(self["at"]["depth"][slot]) if self.members else WHOLE
        if not (self.members and depth and levels):
            return int(self.latest(np.array([slot]))[0])
        fields = (*self._settings.groups, *self._settings.categorical * (depth == BY_ALL))
        name = SEPARATOR.join([key, *(levels.get(field, "") for field in fields), str(depth)])
        return int(self.members.find([name])[0])

    def depth(self) -> int:
        """Of the key that is split furthest."""
        return (
            int(self["at"]["depth"][: self.store["key"].used].max(initial=0)) if self.members else 0
        )

    def number(
        self, events: Events, steps: Steps, keys: Sequence[str], evictions: Sequence[int] | None
    ) -> tuple[Steps, Identities, list[tuple[int, int]]]:
        """With the series that are freed. `evictions` is None if the events are only questions."""
        count = len(steps.actions)
        identities = Identities(np.zeros((count, 2), np.int64), np.zeros(count, np.int64))
        if not self.members:
            return steps._replace(series=steps.slots + 1, new_series=steps.fresh), identities, []
        groups = events.groups or ([None] * len(events),) * len(self._settings.groups)
        for kind, columns in enumerate((groups, events.levels)):
            identities.marks[:, kind] = marks_of(columns, len(events))[steps.rows]
        wanted, depths = steps.answers | steps.fresh, self["at"]["depth"][steps.slots]
        wanted |= steps.actions == Action.ANNOUNCE.value
        if evictions is not None:
            assert self._settings.horizon
            seconds = self._settings.horizon.total_seconds()
            _split(self["at"], _BLANK, steps, steps.answers, seconds, identities, depths)
        fields = (), groups, (*groups, *events.levels)
        names = [
            SEPARATOR.join([key, *(column[row] or "" for column in fields[depth]), str(depth)])
            for key, row, depth in compress(
                zip(keys, steps.rows.tolist(), depths.tolist(), strict=False), wanted.tolist()
            )
        ]
        series, new = np.zeros(count, np.int64), np.zeros(count, np.bool_)
        freed: list[tuple[int, int]] = []
        if evictions is None:
            series[wanted] = self.members.find(names)
        else:
            at = np.flatnonzero(wanted)
            series[at], new[at], freed = self.members.assign(names, at, steps.slots, evictions)
            at = at[(steps.answers | steps.fresh)[at]]
            self["latest"][steps.slots[at]] = series[at]
        return steps._replace(series=series, new_series=new, split=depths > 0), identities, freed

    def select(self, slots: Integers) -> Integers:
        """While no key is split they are saved in the keys' order, which any settings can load."""
        own = self.members.of(slots) if self.members and self.depth() else self.latest(slots)
        return np.append(0, own)

    def restore(self, saved: Saved | None, keys: Sequence[str]) -> None:
        if not self.members:
            return
        if saved and "series" in saved.labels:
            self.members.restore(saved)
            require(np.isin(self["at"]["depth"], (WHOLE, BY_GROUPS, BY_ALL)), "a split is unknown")
        else:
            slots, names = np.arange(len(keys)), [f"{key}{SEPARATOR}{WHOLE}" for key in keys]
            self["latest"][slots] = self.members.assign(names, slots, slots, ()).numbers
            self["at"]["events"][slots] = FIRST_EVENTS if saved else 0


def marks_of(columns: Sequence[Sequence[str | None]], count: int) -> Integers:
    marks = np.zeros(count, np.int64)
    for column in columns:
        marks = marks * 1_000_003 + fingerprints([level or BLANK for level in column])[:, 0]
    return marks


_BLANK = new_record(Split)


@entry_point
def _split(
    splits: Records,
    blank: Split,
    steps: Steps,
    answers: Flags,
    horizon: float,
    identities: Identities,
    depths: Integers,
) -> None:
    for i in range(len(answers)):
        if steps.fresh[i]:
            splits[steps.slots[i]] = blank
        depths[i] = splits[steps.slots[i]].depth
        key, (groups, categories) = splits[steps.slots[i]], identities.marks[i]
        if steps.actions[i] == Action.ANNOUNCE and key.events <= FIRST_EVENTS:  # plans come first
            if key.plan_mark and groups != key.plan_mark and steps.times[i] == key.plan_time:
                depths[i] = key.depth = max(key.depth, BY_GROUPS)
            key.plan_time, key.plan_mark = steps.times[i], groups
        if not answers[i]:
            continue
        gap = abs(steps.times[i] - key.time) if key.events else math.inf
        differs = BY_ALL if categories != key.categories_mark else WHOLE
        differs = BY_GROUPS if groups != key.groups_mark else differs
        if 0.0 < gap < math.inf:
            key.longest = max(key.longest, gap)
            if not differs:
                key.shortest_alike = min(key.shortest_alike or gap, gap)
        key.events, key.together = key.events + 1, key.together * (1.0 - 1.0 / MEMORY)
        soon = min(TOGETHER * horizon, (key.shortest_alike or key.longest) / 4.0)
        if differs > key.depth and gap <= soon and steps.labels[i] != key.label:
            key.together += 1.0
            if key.together > OFTEN * min(key.events, MEMORY):
                key.depth = differs
        key.time, key.label = steps.times[i], steps.labels[i]
        key.groups_mark, key.categories_mark = groups, categories
        depths[i] = key.depth
        identities.depths[i] = key.depth or (BY_ALL if key.events <= FIRST_EVENTS else WHOLE)
