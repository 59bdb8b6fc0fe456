"""Joins each step of the published paths with its series' label for that time, and scores it.

Paths and labels are gathered as they come, and joined a table at a time. A series and a time make
one complex number, since NumPy orders and searches those by one part and then by the other.
"""

import sys
from collections import OrderedDict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from stream_gd.baseline.scores import LAST_LABEL, LAST_SEASON, OURS
from stream_gd.baseline.simple_rivals import YEAR
from stream_gd.baseline.step_scores import StepScores
from stream_gd.config.correction import DAY, WEEK
from stream_gd.config.model import ModelSettings
from stream_gd.config.values import format_span
from stream_gd.learning.events import DEFAULT_MODEL, Events, Floats, Integers
from stream_gd.learning.inputs.series import OFTEN, TOGETHER
from stream_gd.learning.inputs.zones import instants, wall_clock
from stream_gd.learning.results import Results

Table = dict[str, Any]
"""Arrays with a row for each path, or for each label."""

_NEAR = 0.49  # of a step, and of the gaps between labels
_GAPS = 3  # of which the shortest counts, so that Monday's label is not taken for Sunday's
_ODD = np.int64(0x1E37_79B9_7F4A_7C15)
_NO_LABEL = {"names": np.full((1, 3), -1), "time": [0.0], "serial": [-1], "label": [np.nan]}


class PathJoin:
    def __init__(self, model: ModelSettings, most: int = sys.maxsize // 2) -> None:
        """Past `most` labels, or numbers in open paths, only a sample is followed."""
        assert model.horizon
        self.scores = StepScores(model)
        self._model, self._most, self._last_followed = model, most, np.inf
        self._horizon, step = model.horizon.total_seconds(), model.leads[0]
        self._near = _NEAR * step.total_seconds()
        usual = (DAY, WEEK) if step < DAY else (WEEK,) if step < WEEK else (YEAR,)
        self._seasons = (model.seasons or usual) if model.step else ()
        self._paths, self._labels = list[Table](), list[Table]()
        self._unlabelled: OrderedDict[str, tuple[Integers, float]] = OrderedDict()
        self._serial = self._open = self._held = self._added = 0
        self._earliest = np.inf
        """Of the events since the last `settle`, so that one wrong time ends no path."""

    @property
    def is_due(self) -> bool:
        """Whether enough is new that `settle` costs little for each."""
        return 4 * self._added > self._held

    def add(self, events: Events, results: Results, rows: Integers | None = None) -> None:
        """`rows` are only handed back with the paths."""
        assert events.times is not None
        serials = np.arange(self._serial, self._serial + len(events))
        names, times, answered = _names(events), events.times.copy(), results.answered
        known = answered & ~np.isnan(results.labels)
        for row in np.flatnonzero(~known).tolist() if events.ids else ():
            if not (id_ := events.ids and events.ids[row]):
                continue
            if answered[row]:
                self._unlabelled[id_] = names[row].copy(), times[row]
            elif id_ in self._unlabelled and not np.isnan(results.labels[row]):
                (names[row], times[row]), known[row] = self._unlabelled.pop(id_), True
        common = {"names": names, "serial": serials}
        self._labels.append(_taken(common | {"time": times, "label": results.labels}, known))
        self._earliest = times[answered].min(initial=self._earliest)
        self._serial += len(events)
        self._added += len(events)
        numbers = self._model.steps * (2 + len(self._model.quantile_levels))
        taken = np.flatnonzero(answered)[: max(self._most // numbers - self._open, 0)]
        if rows is not None:
            keys = events.keys or [DEFAULT_MODEL] * len(events)
            common |= {"row": rows, "model": np.array(keys, object)}
        paths = _taken(common | _steps_of(results), taken)
        paths |= {"actual": np.full(paths["time"].shape, np.nan)}
        self._paths.append(paths | {"last": np.full((len(taken), 2), np.nan)})
        self._open += len(taken)
        self._added += paths["time"].size

    def settle(self, at_end: bool = False) -> Table:
        """Score the steps whose labels have come. Returns the paths that can get no more."""
        if not (self._paths and (self._added or at_end)):
            return {}
        paths, labels = _joined(self._paths), _joined([_NO_LABEL, *self._labels])
        self._paths.clear()
        clock = np.inf if at_end else self._advance_clock()
        series_of = partial(_series, self._splits(labels))
        series, known = series_of(paths["names"]), _Labels(labels, series_of, self._near)
        new = np.isnan(paths["last"][:, 0])
        paths["last"][new] = known.last(series[new], paths["serial"][new])

        ended = paths["time"][:, -1] + self._near < clock
        # Until a series has a label from after some time, a nearer one may come.
        due = paths["time"] <= np.where(ended, np.inf, known.latest(series))[:, None]
        rows, steps = np.nonzero(due & np.isnan(paths["actual"]))
        found = known.nearest(series[rows], paths["time"][rows, steps])
        rows, steps, found = (each[found > 0] for each in (rows, steps, found))
        paths["actual"][rows, steps] = known.table["label"][found]
        if self._model.step:
            self._score(paths, series, known, rows, steps, found)

        kept = known.since(clock - 1.1 * (self._horizon + max(self._periods, default=0)))
        if len(kept) > self._most:
            self._last_followed = min(self._last_followed, known.series[kept[self._most]])
        kept = np.sort(known.order[kept[known.series[kept] <= self._last_followed]])
        self._labels = [_taken(labels, kept[-2 * self._most :])]
        self._paths = [_taken(paths, ~ended & (series <= self._last_followed))]
        self._open, self._added = len(self._paths[0]["time"]), 0
        self._held = self._paths[0]["time"].size + len(kept)
        return _taken(paths, ended)

    @property
    def _periods(self) -> list[float]:
        return [each.total_seconds() for each in self._seasons]

    def _advance_clock(self) -> float:
        """The time from before which no more labels are expected."""
        clock = self._earliest if self._earliest < np.inf else -np.inf
        self._earliest, waiting = np.inf, self._unlabelled
        while waiting:
            _, time = next(iter(waiting.values()))
            in_time = time > clock - self._model.label_timeout.total_seconds()
            if in_time and len(waiting) <= min(self._model.max_pending, self._most):
                return min(clock, time)
            waiting.popitem(last=False)
        return clock

    def _splits(self, labels: Table) -> list[Integers]:
        """The keys, and then the groups, whose labels come together with different levels."""
        splits = []
        for depth, fields in enumerate((self._model.groups, self._model.categorical)):
            names, times = (labels[each][: None if fields else 1] for each in ("names", "time"))
            order = np.lexsort((times, names[:, depth]))
            own, finer = names[order, depth], names[order, depth + 1]
            whole, starts, sizes = np.unique(own, return_index=True, return_counts=True)
            gaps, differs = np.diff(times[order], prepend=0), finer != np.roll(finer, 1)
            gaps[starts] = np.nan
            alike = np.fmin.reduceat(np.where(~differs & (gaps > 0), gaps, np.nan), starts)
            usual = np.where(np.isnan(alike), np.fmax.reduceat(gaps, starts), alike)
            together = differs & (
                gaps <= np.fmin(TOGETHER * self._horizon, usual / 4).repeat(sizes)
            )
            splits.append(whole[np.add.reduceat(together, starts) > OFTEN * sizes])
        return splits

    def _score(self, paths: Table, series: Integers, known: "_Labels", *met: Integers) -> None:
        """The rivals know what had come when the path was made. A season falls back on the last."""
        rows, steps, found = met
        own = {name: each[rows, steps] for name, each in paths.items() if name in _OF_A_STEP}
        (last_time, last), zone = paths["last"][rows].T, self._model.timezone
        predictions = {OURS: own["prediction"], LAST_LABEL: last}
        for season, period in zip(self._seasons, self._periods, strict=True):
            turns = np.ceil((own["time"] - last_time - known.near[found]) / period).clip(1)
            then = instants(wall_clock(own["time"], zone) - turns * period, zone)
            at = known.nearest(series[rows], np.nan_to_num(then))
            had_come = (at > 0) & (known.table["serial"][at] <= paths["serial"][rows])
            name = f"{LAST_SEASON}_{format_span(season)}"
            predictions[name] = np.where(had_come, known.table["label"][at], last)
        self.scores = self.scores.added(steps, own, predictions)


class _Labels:
    """By series and time. The first stands for none."""

    def __init__(self, labels: Table, series_of: Any, near: float) -> None:
        series = series_of(labels["names"])
        self.order = np.lexsort((labels["time"], series))
        self.table, self.series = _taken(labels, self.order), series[self.order]
        times = self._times = self.table["time"]
        gaps = np.diff(times, prepend=0)
        gaps[(gaps == 0) | (self.series != np.roll(self.series, 1))] = np.inf
        shortest = np.min([np.roll(gaps, back) for back in range(_GAPS)], axis=0)
        self.near, self._marks = np.minimum(_NEAR * shortest, near), self.series + 1j * times

    def nearest(self, series: Integers, times: Floats) -> Integers:
        after = self._marks.searchsorted(series + 1j * times).clip(max=len(self.series) - 1)
        both = np.stack([after - 1, after]).clip(0)
        gaps = np.where(self.series[both] == series, np.abs(self._times[both] - times), np.inf)
        at = np.where(gaps[0] < gaps[1], *both)
        return np.where(gaps.min(axis=0) <= self.near[at], at, 0)

    def latest(self, series: Integers) -> Floats:
        at = self.series.searchsorted(series, "right") - 1
        return np.where(self.series[at] == series, self._times[at], -np.inf)

    def last(self, series: Integers, serials: Integers) -> Floats:
        """The time and the value of the last label that had come."""
        order = np.argsort(marks := self.series + 1j * self.table["serial"])
        at = order[marks[order].searchsorted(series + 1j * serials, "right") - 1]
        at[self.series[at] != series] = 0
        return np.column_stack([self._times[at], self.table["label"][at]])

    def since(self, time: float) -> Integers:
        """With each series' last few, however old."""
        is_last = self.series != np.append(self.series, [-1] * (_GAPS + 1))[_GAPS + 1 :]
        return np.flatnonzero(((self._times >= time) | is_last) & (self.series >= 0))


_OF_A_STEP = ("time", "prediction", "lower", "upper", "quantiles", "unplanned", "actual")


def _steps_of(results: Results) -> Table:
    if results.path is not None:
        return {name: results.path[name] for name in results.path.dtype.names}
    lone = (results.forecast_times, results.predictions, results.lower, results.upper)
    named = zip(_OF_A_STEP, (*lone, results.quantiles, results.unplanned), strict=False)
    return {name: column[:, None] for name, column in named if column is not None}


def _names(events: Events) -> Integers:
    """Hashes of the key, of that and the groups, and of all the levels. A float can hold each."""
    names, hashes = [], np.zeros(len(events), np.int64)
    for columns in ([events.keys] if events.keys else [], events.groups, events.levels):
        for column in columns:
            hashes = hashes * _ODD + np.fromiter(map(hash, column), np.int64, len(column))
        names.append(hashes & (2**52 - 1))
    return np.column_stack(names)


def _series(splits: list[Integers], names: Integers) -> Integers:
    by_groups = np.where(np.isin(names[:, 0], splits[0]), names[:, 1], names[:, 0])
    return np.where(np.isin(names[:, 1], splits[1]), names[:, 2], by_groups)


def _taken(table: Table, rows: Any) -> Table:
    return {name: column[rows] for name, column in table.items()}


def _joined(tables: Sequence[Any]) -> Table:
    return {name: np.concatenate([each[name] for each in tables]) for name in tables[0]}
