"""From a batch of events to the steps that the stages take."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from stream_gd.learning.events import DEFAULT_MODEL, Events, Floats, Integers
from stream_gd.learning.inputs.columns import NO_COLUMN, Columns, label_of
from stream_gd.learning.inputs.holidays import as_sundays
from stream_gd.learning.inputs.join.ids import Stage
from stream_gd.learning.inputs.join.tables import LabelJoin
from stream_gd.learning.inputs.outlooks import Outlooks, outlooks_of, tried_plans
from stream_gd.learning.inputs.screening import Screened, screen
from stream_gd.learning.inputs.series import SEPARATOR, Series
from stream_gd.learning.inputs.sparse import SparseSeries, marks_for
from stream_gd.learning.inputs.steps import Action, Steps, plain_steps
from stream_gd.learning.inputs.waiting.pairing import Ended
from stream_gd.learning.inputs.waiting.tickets import Tickets
from stream_gd.learning.inputs.zones import shifted, wall_clock
from stream_gd.learning.storage.keys import Keys
from stream_gd.learning.storage.members import Members
from stream_gd.learning.storage.saved import Saved, Selection, require
from stream_gd.learning.storage.tables import Store

_NONE_ENDED = np.zeros((0, 2), np.int64)


class Plan(NamedTuple):
    steps: Steps
    screened: Screened
    keys: list[Any]
    """These two are by step as the join left them: before a horizon made several of one."""
    labels: Floats
    outlooks: Outlooks | None


class Planner:
    def __init__(self, store: Store, columns: Columns) -> None:
        self.store, self.settings = store, (settings := columns.settings)
        self.keys = Keys(settings.max_keys, [] if settings.key else [DEFAULT_MODEL])
        self.levels = Members(store, "level", settings.max_groups)
        self.series = Series(store, columns)
        self.join = LabelJoin(store, settings) if settings.id else None
        self.tickets = Tickets(store, columns) if settings.id or settings.horizon else None
        self.sparse = SparseSeries(store) if settings.forecasts and not settings.horizon else None
        self.incidents = Counter[str]()
        """Those that have yet to be reported."""

    def plan(self, events: Events, levels: Integers, first_stamp: int) -> Plan:
        screened, keys, ids = screen(self.settings, events), events.keys or [], _NONE_ENDED
        steps, evictions = plain_steps(events, screened.is_event, levels), list[int]()
        if self.join:
            steps, keys, ids = self.join.join(events, screened.kinds, steps, first_stamp)
        if self.settings.planned:
            steps.actions[screened.is_plan[steps.rows]] = Action.ANNOUNCE
        if self.settings.key:
            evictions = self._assign_keys(steps, keys)
        self.make_room()
        placed, identities, freed = self._place(events, steps, keys, evictions)
        self.make_room()
        paired, sources = placed, np.arange(len(placed.rows))
        if self.tickets:
            ended = Ended(ids, np.array(freed, np.int64).reshape(-1, 2))
            paired, sources = self.tickets.pair(placed, identities, ended, self._due(steps.times))
        marks = self.sparse and self.sparse.mark(placed)
        if self.settings.forecasts and self.settings.horizon:
            marks = marks_for(placed.answers)
        outlooks = outlooks_of(self.settings, events, placed, sources, marks) if marks else None
        return Plan(self._localised(paired), screened, keys, steps.labels, outlooks)

    def ask(self, events: Events, levels: Integers) -> Plan:
        """For events that are only questions: nothing changes, and an unknown key is skipped."""
        # They are neither late labels nor plans.
        screened = screen(self.settings.model_copy(update={"id": None, "planned": ()}), events)
        keys = events.keys if self.settings.key and events.keys else [DEFAULT_MODEL] * len(events)
        slots = self.keys.find(keys)
        steps = plain_steps(events, screened.is_event & (slots >= 0), levels)
        asked = steps._replace(slots=slots.clip(0), labels=np.full(len(events), math.nan))
        asked = self._place(events, asked, keys, None)[0]
        outlooks = None
        if self.store["forecaster"].used > 1 or (self.settings.forecasts and self.settings.horizon):
            outlooks = outlooks_of(
                self.settings, events, asked, asked.rows, marks_for(asked.answers)
            )
        asked = asked._replace(times=self._due(steps.times))
        return Plan(self._localised(asked), screened, keys, steps.labels, outlooks)

    def ask_again(self, key: str, series: int, time: float, plans: Events | None) -> Plan:
        """For the path of a series' latest event, with these plans instead of those announced."""
        settings, none = self.settings, np.full((1, len(self.settings.features)), math.nan)
        event = Events(none, np.full(1, math.nan), times=np.array([time]))
        levels = np.full((1, len(settings.categorical)), NO_COLUMN)
        steps = plain_steps(event, np.ones(1, np.bool_), levels)._replace(
            slots=self.keys.find([key])
        )
        own = steps._replace(series=np.array([series]))
        outlooks = outlooks_of(settings, event, own, steps.rows, marks_for(steps.answers))
        outlooks = outlooks._replace(
            repeats_latest=True, tried=tried_plans(outlooks.times[0], plans)
        )
        screened = Screened(steps.actions, {}, steps.fresh)
        return Plan(
            steps._replace(series=np.zeros(1, np.int64)), screened, [key], steps.labels, outlooks
        )

    def waiting(self, stage: Stage) -> int:
        return self.join.count(stage) if self.join else 0

    def make_room(self) -> None:
        self.store.names = sum(known.size for known in self.names().values())
        self.store["key"].use(len(self.keys))
        self.store["series"].use(len(self.keys) + 1)

    def names(self) -> dict[str, Keys]:
        """By the table whose entries they name."""
        members = filter(None, (self.levels, self.series.members))
        return {"key": self.keys} | {each.name: each.known for each in members}

    def collect(self, incidents: Counter[str]) -> None:
        if self.join:
            self.join.collect(incidents)
        if self.tickets:
            self.tickets.collect(incidents)
        incidents += self.incidents
        self.incidents.clear()

    def select(self, limits: Columns) -> Selection:
        """What is in use, and fits within the limits and groups of these settings."""
        slots = self.keys.latest(limits.settings.max_keys, np.arange(len(self.keys)))
        levels = self.levels.of(slots)
        kept = limits.group_axis.labels
        if fields := {f for f in self.settings.groups if label_of(self.settings, f) not in kept}:
            names = self.levels.known.names[levels]
            levels = levels.compress([name.split(SEPARATOR)[0] not in fields for name in names])
        return {
            "learner": np.arange(1),
            "key": slots,
            "series": self.series.select(slots),
            "level": np.append(0, self.levels.known.latest(limits.settings.max_groups, levels)),
            "ticket": np.append(0, self.tickets.in_use(slots) if self.tickets else levels[:0]),
            "id": self.join.in_use() if self.join else np.arange(1),
        }

    def save_names(self, saved: Saved, selection: Selection) -> None:
        for table, known in self.names().items():
            known.save(saved, table, selection[table])
        if self.join:
            self.join.save_names(saved, selection["id"])

    def restore(self, saved: Saved) -> None:
        """Once its arrays are loaded."""
        self.keys = Keys.restored(self.settings.max_keys, saved, "key")
        require(self.settings.key or len(self.keys) == 1, "the model is missing")
        self.make_room()
        self.levels.restore(saved)
        self.series.restore(saved, self.keys.names.tolist())
        self.make_room()
        if self.join:
            self.join.restore(saved)
        if self.tickets:
            self.tickets.restore()

    def _assign_keys(self, steps: Steps, keys: list[Any]) -> list[int]:
        """Fill in each step's slot. Returns the steps at which a key may be evicted."""
        before, active = len(self.keys), steps.actions != Action.SKIP.value
        if not active.all():
            keys = list(compress(keys, active.tolist()))
        steps.slots[active], steps.fresh[active] = self.keys.assign(keys)
        evicted = int(steps.fresh.sum()) - (len(self.keys) - before)
        self.incidents["key_evicted"] += evicted
        return list(np.flatnonzero(steps.fresh)[-evicted:].tolist()) if evicted else []

    def _place(
        self, events: Events, steps: Steps, keys: list[Any], evictions: list[int] | None
    ) -> Any:
        """Give the steps their groups' levels and their series."""
        if self.settings.groups:
            steps = self._number_levels(events, steps, evictions)
        if self.series.members and not self.settings.key:
            keys = [DEFAULT_MODEL] * len(steps.rows)
        return self.series.number(events, steps, keys, evictions)

    def _number_levels(self, events: Events, steps: Steps, evictions: list[int] | None) -> Steps:
        fields, answers = self.settings.groups, np.flatnonzero(steps.answers)
        wanted = np.zeros(len(events), np.bool_)
        wanted[steps.rows[answers]] = True
        # Row by row, so that whom an eviction takes does not depend on the batching.
        names = [""] * (len(answers) * len(fields))
        keys: Any = events.keys if self.settings.key and events.keys else repeat("")
        columns: Sequence[Any] = events.groups or [[""] * len(events)] * len(fields)
        for place, (field, column) in enumerate(zip(fields, columns, strict=True)):
            levels = column if all(column) else [level or "" for level in column]
            parts = compress(zip(repeat(field), keys, levels, strict=False), wanted.tolist())
            names[place :: len(fields)] = map(SEPARATOR.join, parts)
        shape = len(steps.rows), len(fields)
        numbers, new = np.zeros(shape, np.int64), np.zeros(shape, np.bool_)
        if evictions is None:
            found = self.levels.find(names)
        else:
            at = answers.repeat(len(fields))
            before = len(self.levels.known.slots)
            found, fresh, freed = self.levels.assign(names, at, steps.slots, evictions)
            gained = len(self.levels.known.slots) - before
            self.incidents["level_evicted"] += int(fresh.sum()) - len(freed) - gained
            new[answers] = fresh.reshape(-1, len(fields))
        numbers[answers] = found.reshape(-1, len(fields))
        return steps._replace(groups=numbers, new_groups=new, newcomers=new.sum(axis=1) > 0)

    def _due(self, times: Floats) -> Floats:
        horizon = self.settings.horizon
        if not horizon:
            return times
        return shifted(times, [self.settings.step or horizon, horizon], self.settings.timezone)[
            :, 1
        ].copy()

    def _localised(self, steps: Steps) -> Steps:
        if not self.settings.season_periods:
            return steps._replace(local_times=steps.times)
        local_times = wall_clock(steps.times, self.settings.timezone)
        return steps._replace(local_times=as_sundays(local_times, self.settings.holidays))
