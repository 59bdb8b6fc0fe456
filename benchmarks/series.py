"""Public sets of series, the origins that they are forecast from, and the scores of forecasts.

A forecast is an array by origin, step and level.
"""

import hashlib
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from benchmarks.peers.environment import ROOT, peer_command, peer_python

Floats = NDArray[np.float64]

LEVELS, MEDIAN = np.array([0.1, 0.5, 0.9]), 1
ORIGINS = 100  # for each series, at the most
CONTEXT = 2048  # the steps that Chronos-2 is shown
CACHE = ROOT / ".benchmark-cache"


class Task(NamedTuple):
    step: str
    steps: int
    season: int  # in steps, for the last season's value
    holidays: str = ""
    planned: tuple[str, ...] = ()


SETS = {
    "victoria": Task("30m", 48, 48, "AU-VIC", ("temperature", "holiday")),
    "buildings": Task("1h", 24, 24, "US"),
    "intermittent": Task("1h", 24, 168),
    "madrid": Task("1d", 14, 7, "ES-MD"),
    "items": Task("1d", 14, 7),
    "uk-flights": Task("1d", 14, 7, "GB-ENG"),
    "wikipedia": Task("1d", 14, 7),
    "bitcoin": Task("1d", 7, 7),
    "drugs": Task("1mo", 12, 12),
    "fuel": Task("1mo", 12, 12),
    "tourism": Task("3mo", 4, 4),
}


@dataclass(frozen=True)
class Series:
    """On a regular grid, with NaN where the file has no row."""

    key: str
    task: Task
    times: NDArray[np.datetime64]
    y: Floats
    planned: Floats  # by row and field

    @cached_property
    def origins(self) -> NDArray[np.intp]:
        """Rows in the second half. Even spacing could put them all on one day of the week."""
        rows = np.arange(len(self.y) // 2, len(self.y) - self.task.steps)
        rows, random = rows[np.isfinite(self.y[rows])], np.random.default_rng(0)
        stretches = np.array_split(rows, min(ORIGINS, len(rows)))
        return np.array([random.choice(stretch) for stretch in stretches])

    @cached_property
    def targets(self) -> NDArray[np.intp]:
        """The rows that are forecast, by origin and step."""
        return self.origins[:, None] + np.arange(1, self.task.steps + 1)


class Score(NamedTuple):
    mae: float  # of the median
    pinball: float


def load(path: Path, task: Task) -> list[Series]:
    table = pl.read_csv(path, infer_schema_length=None).with_columns(pl.col("t").str.to_datetime())
    found = []
    for (key,), rows in table.group_by("key", maintain_order=True):
        first, last = rows["t"].sort()[[0, -1]]
        grid = pl.datetime_range(first, last, task.step, eager=True).to_frame("t")
        filled = grid.join(rows.unique("t", keep="first"), on="t", how="left").sort("t")
        values = filled.select("y", *task.planned).cast(pl.Float64).to_numpy()
        found.append(Series(str(key), task, filled["t"].to_numpy(), values[:, 0], values[:, 1:]))
    return found


def score(series: Series, forecast: Floats, steps: Any = slice(None)) -> Score:
    errors = (series.y[series.targets][..., None] - forecast)[:, steps]
    errors = errors[np.isfinite(series.y[series.targets][:, steps])]
    pinball = np.maximum(LEVELS * errors, (LEVELS - 1.0) * errors)
    return Score(float(np.abs(errors[:, MEDIAN]).mean()), float(pinball.mean()))


def ratio(scores: Sequence[Score], others: Sequence[Score]) -> Score:
    """A geometric mean, so that every series counts alike whatever its units."""
    return Score(*np.exp(np.log(np.divide(scores, others)).mean(axis=0)).tolist())


def last_value(series: Series) -> Floats:
    return _repeated(series, 1)


def last_season(series: Series) -> Floats:
    return _repeated(series, series.task.season)


def _repeated(series: Series, period: int) -> Floats:
    """The latest label that is a whole number of periods before each step, at every level."""
    known = series.y.copy()
    for row in np.flatnonzero(np.isnan(known)):
        known[row] = known[max(row - period, 0)]
    periods = np.arange(series.task.steps) // period + 1
    return np.repeat(known[series.targets - period * periods][..., None], len(LEVELS), axis=2)


def chronos(found: Sequence[Series]) -> list[Floats]:
    """It sees no calendar and no planned fields. Its answers are kept, under their questions."""
    CACHE.mkdir(exist_ok=True)
    answers, unanswered = [], []
    for series in found:
        padded = np.concatenate([np.full(CONTEXT - 1, np.nan), series.y])
        contexts = padded[series.origins[:, None] + np.arange(CONTEXT)]
        question = contexts.tobytes() + LEVELS.tobytes() + str(series.task.steps).encode()
        answers.append(CACHE / f"chronos-{hashlib.sha256(question).hexdigest()[:16]}.npy")
        if not answers[-1].exists():
            unanswered.append(answers[-1].with_suffix(".npz"))
            np.savez(unanswered[-1], contexts=contexts, steps=series.task.steps, levels=LEVELS)
    if unanswered:
        command = peer_command("chronos", *unanswered, python=peer_python("chronos"))
        subprocess.run(command, cwd=ROOT, check=True)
    return [np.load(path).astype(float) for path in answers]
