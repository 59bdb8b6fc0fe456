"""Errors on public data, predicting before learning, and what that costs."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

from benchmarks.datasets import TASKS, Task, load
from benchmarks.forecasters import adaptive_forest, boosted_trees, holt_winters, last_label
from benchmarks.markdown import table
from benchmarks.peers.environment import ROOT
from benchmarks.tables import load_table, refitted_trees
from stream_gd.learning.events import Floats
from stream_gd.learning.learner import Learner, warm_up

FOLDER = Path(os.environ.get("PUBLIC_DATA", ROOT.parent / "shared" / "data"))


def ours(task: Task, **options: Any) -> Iterator[Floats]:
    """The median, which is what an absolute error rewards."""
    yield median_and_mean(task, **options)[0]


def median_and_mean(task: Task, **options: Any) -> tuple[Floats, Floats]:
    settings, events, rows = task.for_learner(quantiles=0.5, **options)
    results = Learner(settings).process(events)
    assert results.quantiles is not None
    return results.quantiles[rows, 0], results.predictions[rows]


CONTENDERS: dict[str, Callable[[Task], Iterator[Floats]]] = {
    "Last label": last_label,
    "Holt-Winters": holt_winters,
    "Adaptive forest": adaptive_forest,
    "LightGBM": boosted_trees,
    "`--no-correction`": partial(ours, correction=False),
    "stream-gd": ours,
}


def measure(contender: Callable[[Task], Iterator[Floats]], task: Task) -> tuple[Any, Any]:
    """The least error among its settings, and the CPU microseconds that one takes for a row."""
    start = time.process_time()
    errors = [task.error(predictions) for predictions in contender(task)]
    if not errors:
        return "", ""
    return min(errors), (time.process_time() - start) * 1e6 / len(errors) / len(task.y)


def run() -> Iterator[str]:
    warm_up()
    errors, means, costs = [], [], []
    for name in TASKS:
        task = load(FOLDER, name)
        found = {who: measure(contender, task) for who, contender in CONTENDERS.items()}
        ratio = found["stream-gd"][0] / found["LightGBM"][0]
        errors.append([name, *(error for error, _ in found.values()), ratio])
        means.append([name, *mean_errors(task)])
        costs.append([name, *(cost for who, (_, cost) in found.items() if who != "Last label")])
    errors.append(
        ["Geometric mean", *[""] * len(CONTENDERS), geometric_mean(row[-1] for row in errors)]
    )
    yield table("Mean absolute error", ["Task", *CONTENDERS, "Against LightGBM"], errors)
    header = ["Task", "RMSE", "With `--no-correction`", "Mean absolute error"]
    yield table("The expected value", header, means)
    yield on_tables(sorted((FOLDER / "tables").glob("*.csv")))
    yield table("CPU microseconds a row", ["Task", *list(CONTENDERS)[1:]], costs)
    header = ["Task", "Covered", "In the worst hour", "In the best", "Below", "Above", "Width"]
    yield table("`--interval 0.9`", header, map(coverage, ("bike", "metro", "beijing")))


def mean_errors(task: Task) -> list[float]:
    mean, bare = (median_and_mean(task, correction=on)[1] for on in (True, False))
    return [task.squared_error(mean), task.squared_error(bare), task.error(mean)]


def on_tables(files: list[Path]) -> str:
    """By each measure, the best of LightGBM's settings counts."""
    rows: list[list[Any]] = []
    for file in files:
        task = load_table(file)
        trees, (median, mean) = list(refitted_trees(task)), median_and_mean(task)
        name, score, answers = "Absolute error", task.error, median
        if task.is_yes_or_no:
            name, score, answers = "Log loss", task.log_loss, mean
        own, theirs = score(answers), min(map(score, trees))
        squared = task.squared_error(mean) / min(map(task.squared_error, trees))
        rows.append([file.stem, name, theirs, own, own / theirs, squared])
    means = (geometric_mean(row[column] for row in rows) for column in (-2, -1))
    header = ["Table", "Measure", "LightGBM", "stream-gd", "Against LightGBM", "By RMSE"]
    return table("Tables", header, [*rows, ["Geometric mean", "", "", "", *means]])


def coverage(name: str) -> list[Any]:
    """The width is against that of the narrowest fixed margin that covers 90%, in hindsight."""
    task = load(FOLDER, name)
    settings, events, _ = task.for_learner(interval=0.9)
    results, scored = Learner(settings).process(events), slice(len(task.y) // 10, None)
    below, above = (task.y < results.lower)[scored], (task.y > results.upper)[scored]
    hours, inside = (task.times[scored] // 3600 % 24).astype(int), ~(below | above)
    by_hour = np.bincount(hours, inside) / np.bincount(hours)
    fixed = 2 * np.quantile(np.abs(task.y - results.predictions)[scored], 0.9)
    shares = (inside.mean(), by_hour.min(), by_hour.max(), below.mean(), above.mean())
    width = (results.upper - results.lower)[scored].mean() / fixed
    return [name, *(f"{share:.1%}" for share in shares), float(width)]
