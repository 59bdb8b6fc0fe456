"""Forecast paths: errors on public series beside Chronos-2, and cost beside Nixtla's libraries."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np

from benchmarks.markdown import table
from benchmarks.peers.environment import ROOT, peer_command, peer_python
from benchmarks.peers.nixtla import DAYS, STEPS, shops
from benchmarks.series import (
    LEVELS,
    SETS,
    Series,
    chronos,
    last_season,
    last_value,
    load,
    ratio,
    score,
)
from stream_gd.config.model import ModelSettings
from stream_gd.learning.events import Events, Floats
from stream_gd.learning.learner import Learner

FOLDER = Path(os.environ.get("PUBLIC_DATA", ROOT.parent / "shared" / "data")) / "series"
HOUR, DAY, START = 3600.0, 86_400.0, 1_704_067_200.0
TURNS, SHOPS, BATCH = 5, 10_000, 1000
PEERS = {  # with how many series each is given
    "MLForecast, linear on four lags": ("mlforecast-linear", SHOPS),
    "StatsForecast, seasonal smoothing": ("statsforecast-smoothing", SHOPS),
    "StatsForecast, ETS(A,N,A)": ("statsforecast-ets", 100),
}


def learner(**options: Any) -> Learner:
    return Learner(ModelSettings(target="y", time="t", **options))


def ours(series: Series) -> Floats:
    """Each row's plan is announced a horizon before its label."""
    task, rows = series.task, np.flatnonzero(~np.isnan(series.y))
    unit = task.step.lstrip("0123456789")
    model = learner(
        horizon=f"{int(task.step.removesuffix(unit)) * task.steps}{unit}",
        step=task.step,
        holidays=task.holidays or None,
        planned=task.planned,
        quantiles=LEVELS.tolist(),
    )
    announced = rows if task.planned else rows[:0]
    order = np.argsort(np.r_[announced - task.steps - 0.5, rows])
    sources, is_label = np.r_[announced, rows][order], order >= len(announced)
    events = Events(
        np.empty((len(order), 0)),
        np.where(is_label, series.y[sources], np.nan),
        times=series.times.astype("M8[s]").astype(float)[sources],
        plans=series.planned[sources] if task.planned else None,
    )
    paths = model.process(events).path
    assert paths is not None
    return np.asarray(paths["quantiles"][is_label][np.searchsorted(rows, series.origins)])


def errors() -> str:
    rows: list[list[Any]] = []
    for name, task in SETS.items():
        found = load(FOLDER / f"{name}.csv", task)
        own = [score(series, ours(series)) for series in found]
        simple = max(
            ratio(own, [score(series, rule(series)) for series in found]).mae
            for rule in (last_value, last_season)
        )
        peer = list(map(score, found, chronos(found)))
        rows.append([name, f"{task.steps} of {task.step}", *ratio(own, peer), simple])
    means = [geometric_mean(row[column] for row in rows) for column in (2, 3, 4)]
    header = ["Set", "Steps", "Error against Chronos-2", "Pinball loss", "Against the simple rule"]
    return table("The median's error", header, [*rows, ["Geometric mean", "", *means]])


def path_cost() -> str:
    """One hourly series, after its first thousand labels."""
    hours = np.arange(21 * BATCH)
    noise = np.random.default_rng(0).normal(0, 5, len(hours))
    labels = 100 + 30 * np.sin(hours * np.pi / 12) + noise
    events = Events(np.empty((len(hours), 0)), labels, times=START + HOUR * hours)
    costs = []
    for _ in range(TURNS):
        model = learner(horizon="24h", step="1h", quantiles=LEVELS.tolist())
        model.process(events[:BATCH])
        start = time.process_time()
        for first in range(BATCH, len(hours), BATCH):
            model.process(events[first : first + BATCH])
        costs.append((time.process_time() - start) * 1e6 / (len(hours) - BATCH))
    title = "CPU µs to learn a label and answer with 24 steps and three quantiles"
    return table(title, ["Median", "Least", "Most"], [[median(costs), min(costs), max(costs)]])


def our_turns() -> Iterator[dict[str, float]]:
    """Each takes the next day, so that the last is the day that the peers are given."""
    sales, keys = shops(SHOPS), [f"shop-{shop}" for shop in range(SHOPS)]
    model = learner(key="shop", horizon=f"{STEPS}d", step="1d", max_keys=SHOPS)
    for day in range(DAYS + 1):
        times = np.full(SHOPS, START + DAY * day)
        events = Events(np.empty((SHOPS, 0)), sales[:, day].copy(), keys=[*keys], times=times)
        start = time.process_time()
        paths = model.process(events).path
        seconds = time.process_time() - start
        if day > DAYS - TURNS and paths is not None:
            misses = paths["prediction"] - sales[:, day + 1 : day + 1 + STEPS]
            yield {"us": seconds * 1e6 / SHOPS, "mae": float(np.abs(misses).mean())}


def many_series() -> str:
    turns: dict[str, list[dict[str, float]]] = {name: [] for name in ("stream-gd", *PEERS)}
    for own in our_turns():
        turns["stream-gd"].append(own)
        for name, arguments in PEERS.items():
            command = peer_command("nixtla", *arguments, python=peer_python("nixtla"))
            turns[name].append(json.loads(subprocess.check_output(command, cwd=ROOT)))
    rows = []
    for name, found in turns.items():
        costs = [turn["us"] for turn in found]
        ratios = np.divide(costs, [turn["us"] for turn in turns["stream-gd"]]).tolist()
        span = f"{min(ratios):,.1f} to {max(ratios):,.1f}" if name in PEERS else ""
        rows.append([name, median(costs), median(ratios), span, found[-1]["mae"]])
    header = ["Contender", "CPU µs a series", "Against stream-gd", "From turn to turn", "MAE"]
    return table(f"A new day for {SHOPS:,} series, and {STEPS} days ahead", header, rows)


def run() -> Iterator[str]:
    yield errors()
    yield path_cost()
    yield many_series()
