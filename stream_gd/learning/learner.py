"""The one entrance: `run`, `replay` and the Python estimators all learn through this."""

from collections import Counter
from dataclasses import replace
from datetime import timedelta
from typing import Any, Self

import numpy as np
from pydantic import ByteSize

from stream_gd.config.model import ModelSettings
from stream_gd.learning.events import Events, Floats, Integers
from stream_gd.learning.fit.restoring import descend_on_new_sums
from stream_gd.learning.forecast.loop import forecast
from stream_gd.learning.inputs.columns import NO_COLUMN, Columns
from stream_gd.learning.inputs.join.ids import Stage
from stream_gd.learning.inputs.join.tables import ROWS_BETWEEN_TIDYING
from stream_gd.learning.inputs.screening import screen
from stream_gd.learning.kernels.calendar import DAY
from stream_gd.learning.merged_sums import MergedSums
from stream_gd.learning.results import Outcome, Results, Status, by_row, concatenated, with_paths
from stream_gd.learning.single import OneAtATime
from stream_gd.learning.stages import run
from stream_gd.learning.state import saving
from stream_gd.learning.state.published import Sizes, View
from stream_gd.learning.state.whole import UNLIMITED, State

_OUTCOME_NAMES = [outcome.name.lower() for outcome in Outcome]
_BYTES_OF_LINKS = 53  # in a row, which are not saved
_MAX_MERGED_STEPS = 1000
_EVERYTHING: dict[str, Any] = {"id": "id", "horizon": "1h", "categorical": "c"}


class Learner:
    """Predicts each event, then learns from it. Results depend on the order of events alone.

    A `pooled` one only vets its events, and is given sums with `adopt`.
    """

    def __init__(self, settings: ModelSettings, trace: bool = False, pooled: bool = False) -> None:
        self.settings, self._trace = settings, trace
        self._state = State.new(settings, pooled)
        self._published: View | None = None

    def process(self, events: Events) -> Results:
        """After a `LimitError` the batch is half done, and the learner must not be used again."""
        events, start, parts = events.contiguous(), 0, list[Results]()
        while start < len(events) or not parts:
            piece, levels = self._next_piece(events, start)
            parts.append(self._process(piece, levels))
            start += len(piece)
        return concatenated(parts)

    def one_at_a_time(self) -> OneAtATime:
        """A quick way in for single events, good until the next call of another method."""
        return OneAtATime(self._state.stages)

    def adopt(self, sums: MergedSums, new_rows: int) -> None:
        """Take these as the sums of the only model's window, and descend on them."""
        fits = self._state.stages.fits
        parts, state, fit = fits.parts(), fits["states"][0], fits["fits"][0, 0]
        for name in ("origin", "mean", "comoments"):
            parts[name][0] = getattr(sums, name)
        fit.samples, fit.mass, state.low, state.high = sums.rows, sums.mass, sums.low, sums.high
        state.samples_seen += new_rows
        descend_on_new_sums(fits.arrays(), min(max(new_rows, 1), _MAX_MERGED_STEPS))
        fits.models.touch(slice(1))

    def coefficients(self) -> tuple[float, Floats, float]:
        """The only model's intercept, weights and mean label, without the cost of a document."""
        fits = self._state.stages.fits
        parts, chosen = fits.parts(), fits["states"][0].chosen
        mean = parts["origin"][0, chosen, 0] + parts["mean"][0, chosen, 0]
        intercept = fits["fits"][0, chosen].intercept
        return float(intercept), parts["weights"][0, chosen, 1:].copy(), float(mean)

    def sizes(self) -> Sizes:
        planner, fits, diverging = self._state.planner, self._state.stages.fits, 0
        if self.settings.learning_rate != "auto":
            diverging = int((fits.statuses(np.arange(len(planner.keys))) == Status.DIVERGING).sum())
        pending = planner.waiting(Stage.PENDING) + (
            planner.tickets.forecasts if planner.tickets else 0
        )
        held = int(fits.stock.in_use), pending, planner.waiting(Stage.EARLY)
        return Sizes(len(planner.keys), *held, self._state.store.size, diverging)

    def view(self) -> View:
        """The models as they are, for this thread and until the next batch."""
        return View(self._state, self.sizes())

    def publish(self) -> View:
        """A copy of the models for other threads, brought up to now at the cost of what changed."""
        if self._published is None:
            self._published = View(State(self._state.stages.columns, UNLIMITED), Sizes())
        self._published.follow(self._state, self.sizes())
        return self._published

    def save(self) -> bytes:
        return saving.to_bytes(self._state.snapshot(self.settings))

    def saved_size(self) -> int:
        """Roughly."""
        store = self._state.store
        return (
            store.size - (store["row"].used + 2 * store["ticket"].used) * _BYTES_OF_LINKS + 20_000
        )

    @classmethod
    def load(cls, data: bytes, max_memory: int | None = None) -> Self:
        """Under the settings that it was saved with, but for any `max_memory` given."""
        snapshot = saving.from_bytes(data)
        limit = {} if max_memory is None else {"max_memory": ByteSize(max_memory)}
        settings = snapshot.columns.settings.model_copy(update=limit)
        return cls(settings)._holding(State.restored(snapshot, settings))

    def reconfigured(self, settings: ModelSettings, were_zero: bool = False) -> Self:
        """A learner that carries on under these settings, or `SettingError` if none could.

        New features were missing in the events so far, unless they `were_zero`.
        """
        if settings == self.settings.model_copy(update={"max_memory": settings.max_memory}):
            self._holding(self._state, settings.max_memory).settings = settings
            return self
        changed = self._state.changed(self.settings, settings, were_zero)
        return type(self)(settings, self._trace)._holding(changed)

    def _holding(self, state: State, limit: int | None = None) -> Self:
        state.store.limit_to(limit or self.settings.max_memory)
        self._state = state
        return self

    def _next_piece(self, events: Events, start: int) -> tuple[Events, Integers]:
        """Some rows, and their levels' columns.

        Columns change, and ids are forgotten, only between pieces. Those end at rows that the
        stream itself decides, so that batching cannot matter.
        """
        state = self._state
        while True:
            columns = state.stages.columns
            most = min(columns.events_at_once, ~state.rows_seen % ROWS_BETWEEN_TIDYING + 1)
            piece = events[start : start + most]
            levels = columns.look_up(piece)
            if not (unplaced := levels == NO_COLUMN).any():
                return piece, levels
            unplaced &= screen(self.settings, piece).is_event[:, None]
            may_sweep = np.arange(len(piece)) >= state.next_sweep - state.rows_seen
            shared = unplaced & (columns.overflow != NO_COLUMN) & ~may_sweep[:, None]
            unplaced &= ~shared
            stop = int(unplaced.any(axis=1).argmax()) if unplaced.any() else len(piece)
            if stop:
                state.planner.incidents["level_overflow"] += int(shared[:stop].sum())
                return piece[:stop], np.where(shared, columns.overflow, levels)[:stop]
            fields = np.flatnonzero(unplaced[0]).tolist()
            if may_sweep[0] and any(map(columns.is_full, fields)):
                state.free_unused_levels()
            else:
                found = {field: piece.levels[field][0] for field in fields}
                state.stages.fits.change_levels(columns.with_levels(found))

    def _process(self, events: Events, levels: Integers) -> Results:
        state = self._state
        plan = state.planner.plan(events, levels, state.rows_seen + 1)
        steps, screened, keys, labels, outlooks = plan
        results, paths = state.stages.take(plan, self._trace)
        if outlooks and paths is not None and len(paths) > len(events):
            paths = paths[np.searchsorted(outlooks.steps.rows, np.arange(len(events)), "right") - 1]
        if self.settings.horizon or len(steps.rows) > len(events):
            answering = np.searchsorted(steps.rows, np.arange(len(events)), "right") - 1
            learning = answering - screened.is_event if self.settings.horizon else answering
            by_step, results = results, by_row(results, answering, learning)
            if self.settings.horizon:
                results = replace(results, labels=labels, steps=by_step)
            else:
                keys = [keys[step] for step in answering.tolist()] if keys else keys
        results = with_paths(results, paths, bool(self.settings.step))
        state.rows_seen += len(events)
        if len(events) and not state.rows_seen % ROWS_BETWEEN_TIDYING:
            state.tidy()

        tally = results.tally
        counts = zip(_OUTCOME_NAMES, np.bincount(results.outcomes).tolist(), strict=False)
        tally.outcomes = Counter({name: count for name, count in counts if count})
        tally.answered = int(np.count_nonzero(results.answered))
        state.planner.collect(tally.incidents)
        return replace(
            results, rejections=screened.rejections, keys=keys if self.settings.key else None
        )


def warm_up(settings: ModelSettings | None = None) -> None:
    """Compile the kernels that these settings need, or else all, ahead of the first event."""
    needs = (
        settings.model_dump(include={"id", "horizon", "correction"}) if settings else _EVERYTHING
    )
    if settings and Columns(settings).may_split:
        needs |= {"categorical": "c"}
    if settings and settings.forecasts:
        needs |= {"time": "t"}
    learner = Learner(ModelSettings(target="y", features=("x",), **needs))
    relabelled = np.array([[1.0], [np.nan]]), np.array([1.0, 2.0])
    levels: Any = (["a", None],) * len(learner.settings.categorical)
    learner.process(Events(*relabelled, levels, ids=["0", "0"], times=np.array([0.0, DAY])))
    learner.process(Events(np.ones((2, 1)), np.ones(2), levels, times=np.array([DAY, 2 * DAY])))
    _warm_up_reading(learner)


def warm_up_all_but_the_fit() -> None:
    """For a second process, while the first compiles the fit's loop, which takes as long."""
    learner = Learner(ModelSettings(target="y", features=("x",), horizon=timedelta(hours=1)))
    stages, events = learner._state.stages, Events(np.empty((0, 1)), np.empty(0))
    plan = learner._state.planner.ask(events, stages.columns.look_up(events))
    (_, correctors, scorers), outputs = stages.arrays(), stages.blank(0)
    run(None, None, correctors, scorers, plan.steps, outputs, False)
    _warm_up_reading(Learner(ModelSettings(target="y", features=("x",))))
    assert stages.forecasts
    assert plan.outlooks
    paths = stages.forecasts.blank(0)  # last, since many streams never need it
    forecast(stages.forecasts.arrays(), plan.outlooks, *outputs[:2], paths, False)


def _warm_up_reading(learner: Learner) -> None:
    view = Learner.load(learner.save()).publish()
    view.document(view.keys()[0])
