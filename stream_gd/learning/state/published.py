"""Reading models: their documents, and predictions that teach them nothing."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from stream_gd.config.values import format_span
from stream_gd.learning.correction.describing import describe_corrections
from stream_gd.learning.document import Coefficients, ModelDocument, ModelError
from stream_gd.learning.events import Events, Records
from stream_gd.learning.fit.statistics import statistics_of
from stream_gd.learning.inputs.columns import NO_COLUMN
from stream_gd.learning.inputs.planner import Plan
from stream_gd.learning.results import Results, Status, concatenated, with_paths
from stream_gd.learning.state.whole import State
from stream_gd.learning.storage.tables import PUBLISHED

_BYTES_AT_ONCE = 2**20  # of models described: a few milliseconds with the lock held
_STATUS_NAMES: list[Any] = [status.name.lower() for status in Status]


class Sizes(NamedTuple):
    models: int = 0
    rows: int = 0
    pending: int = 0
    early_labels: int = 0
    bytes: int = 0
    diverging: int = 0


class View:
    """Of the learner's own models, good until its next batch, or of a copy that `follow` keeps.

    The copy shares no memory with the learner, so any thread may read it.
    """

    def __init__(self, state: State, sizes: Sizes) -> None:
        self.sizes = sizes
        self._planner, self._stages, self._keys = state.planner, state.stages, state.planner.keys
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._keys)

    def __contains__(self, key: str) -> bool:
        return key in self._keys.slots

    def keys(self, start: int = 0, limit: int | None = None) -> list[str]:
        return list(self._keys.names[start:][:limit])

    def document(self, key: str) -> ModelDocument | None:
        return next(self.documents([key]), None)

    def documents(self, keys: Sequence[str]) -> Iterator[ModelDocument]:
        """Unknown keys are left out."""
        step = 1 + _BYTES_AT_ONCE // self._stages.fits.models.entry_size
        for start in range(0, len(keys), step):
            with self._lock:
                known = [key for key in keys[start : start + step] if key in self]
                documents = self._describe(known) if known else []
            yield from documents

    def worst(self, start: int = 0, limit: int | None = None) -> list[ModelError]:
        """The models whose recent error is largest against their usual one come first."""
        with self._lock:
            ratios = self._stages.spreads.error_ratios()
            slots = np.argsort(-ratios, kind="stable")[start:][:limit]
            names = self._keys.names[slots]
            figures = (*self._stages.spreads.errors(slots), ratios[slots])
        return list(map(ModelError, names, *map(_listed, figures)))

    def predict(self, events: Events, explain: bool = False) -> Results:
        """What each event would be told if it came next."""
        with self._lock:
            events, step = events.contiguous(), self._stages.columns.events_at_once
            starts = range(0, len(events) or 1, step)
            return concatenated([self._predict(events[at : at + step], explain) for at in starts])

    def forecast(
        self, key: str, names: Mapping[str, str] | None = None, plans: Events | None = None
    ) -> Records | None:
        """The path from a series' latest event, as in `Results.path`, or None if it has had none.

        `names` has the levels that tell a key's series apart; by default it is the latest one.
        `plans` has times, and planned values to try at them.
        """
        settings, forecasts = self._stages.columns.settings, self._stages.forecasts
        with self._lock:
            if not (forecasts and settings.horizon and key in self):
                return None
            series = self._planner.series.named(key, self._keys.slots[key], names or {})
            track = forecasts["tracks"][series]
            if not track.forecaster:
                return None
            plan = self._planner.ask_again(key, series, track.latest_event, plans)
            paths = self._stages.take(plan, asking=True)[1]
            return None if paths is None else paths[0]

    def follow(self, source: State, sizes: Sizes) -> None:
        """Called by the learner between batches. It costs what has changed since the last call."""
        pairs = [(self._stages.store[name], source.store[name]) for name in PUBLISHED]
        for table, original in pairs:
            if table.entry_size == original.entry_size and original.used > table.used:
                with self._lock:
                    table.reserve(len(original.touched))
                table.map_pages(original.used)  # which readers need not wait for
        with self._lock:
            for table, original in pairs:
                table.follow(original)
            if self._stages.columns is not source.stages.columns:
                self._stages.fits.configure(source.stages.columns)
            for table_name, known in self._planner.names().items():
                known.follow(source.planner.names()[table_name])
            self.sizes = sizes

    def _predict(self, events: Events, explain: bool) -> Results:
        columns = self._stages.columns
        levels = columns.look_up(events)
        plan = self._planner.ask(events, np.where(levels == NO_COLUMN, columns.overflow, levels))
        return self._answer(plan, explain)

    def _answer(self, plan: Plan, explain: bool = False) -> Results:
        results, paths = self._stages.take(plan, asking=True, explain=explain)
        results = with_paths(results, paths, bool(self._stages.columns.settings.step))
        answered, rejections = plan.screened.is_event, plan.screened.rejections
        return replace(results, answered=answered, labels=plan.labels, rejections=rejections)

    def _describe(self, keys: list[str]) -> list[ModelDocument]:
        fits, slots = self._stages.fits, self._keys.find(keys)
        names, statistics = fits.columns.names, statistics_of(fits, slots)
        states = fits["states"][slots]
        other_window = format_span(fits.columns.settings.window)
        found = {name: _listed(numbers) for name, numbers in statistics._asdict().items()}
        found["status"], found["samples_seen"] = (
            fits.statuses(slots).tolist(),
            states["samples_seen"].tolist(),
        )
        found["window"] = fits.lengths[states["chosen"]].tolist()
        found["window_samples"] = fits["fits"]["samples"][slots, states["chosen"]].tolist()
        spreads, corrections = self._stages.spreads, self._stages.corrections
        found["recent_error"], found["usual_error"] = map(_listed, spreads.errors(slots))
        found["correction"] = [None] * len(keys)
        if corrections:
            noise = spreads["noise"][slots]
            series, forecasts = self._planner.series.latest(slots), self._stages.forecasts
            smoothed = forecasts["tracks"]["forecaster"][series] > 0 if forecasts else series < 0
            as_signal = smoothed & (not fits.columns.settings.horizon)
            found["correction"] = describe_corrections(corrections, series, noise, as_signal)
            for place in np.flatnonzero(smoothed).tolist():
                if forecasts and (year := forecasts.yearly_profile(series[place])):
                    found["correction"][place] = replace(
                        found["correction"][place], seasons={"1y": year}
                    )

        def coefficients(numbers: list[Any]) -> Coefficients:
            return Coefficients(numbers[0], dict(zip(names, numbers[1:], strict=True)))

        def document(key: str, *, status: int, has_errors: bool, optimum: Any, **rest: Any) -> Any:
            intercept, *weights = rest["weights"]
            rest |= {
                "weights": dict(zip(names, weights, strict=True)),
                "optimal": coefficients(optimum) if rest["window_samples"] else None,
                "converged": rest["converged"] and status != Status.WARMING_UP,
                "standard_errors": coefficients(rest["standard_errors"]) if has_errors else None,
                "window": rest["window"] or other_window,
                "unidentified": list(compress(names, rest["unidentified"][1:])),
            }
            return ModelDocument(key, _STATUS_NAMES[status], intercept, **rest)

        rows = zip(keys, *found.values(), strict=True)
        return [document(key, **dict(zip(found, row, strict=True))) for key, *row in rows]


def _listed(numbers: Any) -> Any:
    """As Python's numbers, with None for what is not finite."""
    finite = np.isfinite(numbers)
    return (numbers if finite.all() else np.where(finite, numbers, np.array(None))).tolist()
