"""Everything that a learner has learned or is waiting for: its inputs' state and its stages'."""

from collections import Counter
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import ByteSize

from stream_gd.config.model import ModelSettings
from stream_gd.learning.fit.guards.ranges import start_ranges
from stream_gd.learning.fit.restoring import (
    adapt_fits,
    columns_in_use,
    needs_refit,
    restore_fits,
    rows_of,
)
from stream_gd.learning.inputs.columns import Columns
from stream_gd.learning.inputs.join.ids import Stage
from stream_gd.learning.inputs.planner import Planner
from stream_gd.learning.stages import Stages
from stream_gd.learning.state.changes import check_change
from stream_gd.learning.state.saving import Snapshot
from stream_gd.learning.storage.saved import load, make_room, save
from stream_gd.learning.storage.tables import Store

UNLIMITED = ByteSize(2**62)


class State:
    def __init__(self, columns: Columns, limit: int, pooled: bool = False) -> None:
        self.store = Store(limit)
        self.planner = Planner(self.store, columns)
        self.stages = Stages(self.store, columns, pooled)
        self.rows_seen = self.next_sweep = 0
        """The row from which unused levels may be looked for again."""

    @classmethod
    def new(cls, settings: ModelSettings, pooled: bool = False) -> Self:
        state = cls(Columns(settings), settings.max_memory, pooled)
        state.planner.make_room()
        state.planner.series.restore(None, state.planner.keys.names.tolist())
        state.stages.fits.clear(slice(len(state.planner.keys)))
        return state

    @classmethod
    def restored(cls, snapshot: Snapshot, settings: ModelSettings, were_zero: bool = False) -> Self:
        """With the saved settings, the state as it was. It has no limit on memory yet."""
        old, saved = snapshot.columns, snapshot.saved
        state = cls(old.under(settings), UNLIMITED)
        state.rows_seen, state.next_sweep = snapshot.rows_seen, snapshot.next_sweep
        store, stages, fits = state.store, state.stages, state.stages.fits
        adapt_fits(fits, saved, old, refit := needs_refit(fits, saved, old))
        stages.spreads.adapt(saved)
        if stages.corrections:
            stages.corrections.adapt(saved, old)
        make_room(store, saved)
        fits.clear(slice(store["key"].used))
        load(store, saved)
        state.planner.restore(saved)
        restore_fits(fits, old, refit, were_zero)
        if settings.outliers == "hold" and (
            old.settings.outliers == "keep" or not snapshot.guarded
        ):
            start_ranges(fits.arrays(), store["key"].used)
        if stages.corrections:
            stages.corrections.restore(saved)
        if stages.forecasts:
            stages.forecasts.restore(saved)
        return state

    def tidy(self) -> None:
        """Forget old ids. Under lower limits it gives up waiting events, and must then be saved."""
        join, tickets, fits = self.planner.join, self.planner.tickets, self.stages.fits
        if join and tickets and len(given_up := join.tidy(fits["placed"], fits["at"])):
            tickets.release(given_up)

    def free_unused_levels(self) -> None:
        """That reads every row, so the next time is put off in proportion."""
        fits, slots, waiting = (
            self.stages.fits,
            np.arange(len(self.planner.keys)),
            self.planner.tickets,
        )
        tickets = waiting.in_use(slots) if waiting else slots[:0]
        columns = fits.columns.with_only(columns_in_use(fits, tickets))
        if len(columns) < len(fits.columns):
            fits.change_levels(columns)
        held = len(slots) + len(tickets) + int(fits.stock.in_use)
        self.next_sweep = self.rows_seen + 1 + held // 16

    def snapshot(self, settings: ModelSettings, limits: ModelSettings | None = None) -> Snapshot:
        """Of its own settings, but only what other `limits` have room for."""
        selection = self.planner.select(Columns(limits or settings))
        selection["row"] = np.append([0, 1], rows_of(self.stages.fits, selection["key"]))
        saved = save(self.store, selection)
        self.planner.save_names(saved, selection)
        columns = replace(self.stages.columns, settings=settings)
        return Snapshot(columns, saved, self.rows_seen, self.next_sweep)

    def changed(self, old: ModelSettings, new: ModelSettings, were_zero: bool) -> Self:
        """Under other settings, without what their limits have no room for."""
        snapshot, planner = self.snapshot(old, new), self.planner
        check_change(
            old,
            new,
            samples=int(snapshot.saved["fit/fits"]["samples"].sum()),
            untimed_rows=int(np.isnan(snapshot.saved["fit/at"]["time"][2:]).sum()),
            waiting=planner.waiting(Stage.PENDING) + planner.waiting(Stage.EARLY),
            split=planner.series.depth(),
        )
        state = self.restored(snapshot, new, were_zero)
        crowded = max(map(planner.waiting, (Stage.PENDING, Stage.EARLY))) > new.max_pending
        if crowded:
            state.tidy()
        if crowded or (old.seasons, old.timezone, old.time) != (
            new.seasons,
            new.timezone,
            new.time,
        ):
            state = self.restored(state.snapshot(new), new)  # which closes the gaps
        evicted = Counter(key_evicted=len(planner.keys) - len(state.planner.keys))
        state.planner.incidents = planner.incidents + evicted
        return state
