"""The learner in process: on arrays, and a sample at a time."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from benchmarks.data import names, stream
from benchmarks.markdown import table
from benchmarks.peers.environment import ROOT, peer_command
from benchmarks.peers.learners import measure, one_at_a_time, river
from stream_gd import WindowRegressor, rolling_fit
from stream_gd.config.model import ModelSettings
from stream_gd.learning.events import Events
from stream_gd.learning.learner import Learner

Cost = tuple[float, float]
"""Microseconds a row, and the error."""

ROWS = {1: 100_000, 10: 100_000, 50: 20_000, 200: 6_000}
TURNS = 5
PEERS = {
    "River, scaled SGD": "river",
    "Vowpal Wabbit": "vowpal_wabbit",
    "polars-online, RLS": "polars_online_rls",
    "polars-online, window, solving on its schedule": "polars_online_window",
    "polars-online, window, solving every row": "polars_online_window_every_row",
    "statsmodels RollingOLS": "rolling_ols",
}


def ours(x: Any, y: Any, **options: Any) -> Cost:
    settings = ModelSettings(target="y", features=tuple(names(x.shape[1])), **options)
    events = Events(x, y, times=1.7e9 + 60.0 * np.arange(len(y)) if settings.time else None)
    return measure(lambda: Learner(settings).process(events).predictions, y)


def rolling(x: Any, y: Any) -> Cost:
    return measure(lambda: rolling_fit(x, y, 1000).predictions, y)


OURS: dict[str, Callable[[Any, Any], Cost]] = {
    "stream-gd": ours,
    "stream-gd, with seasons": partial(ours, time="time"),
    "stream-gd, the bare fit": partial(ours, correction=False, outliers="keep"),
    "stream-gd `rolling_fit`": rolling,
}


def wide(rows: int) -> Cost:
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(64, size=(15, rows)), rng.normal(size=(15, 64))
    y = np.take_along_axis(effects, codes, 1).sum(axis=0) + rng.normal(size=rows)
    events = Events(np.empty((rows, 0)), y, tuple(codes.astype(str).tolist()))
    settings = ModelSettings(target="y", categorical=tuple(names(15)), window=3000)
    return measure(lambda: Learner(settings).process(events).predictions, y)


def upkeep(option: str, count: int) -> list[object]:
    """Seconds for ten events of each key, level or waiting event, and for what follows."""
    x, y = stream(count * (1 if option == "id" else 10))
    texts = (np.arange(len(y)) % count).astype(str).tolist()
    columns: Any = {"groups": (texts,)} if option == "groups" else {f"{option}s": texts}
    events = Events(x, y * np.nan if option == "id" else y, **columns)
    settings = ModelSettings(target="y", features=tuple(names(10)), **{option: "name"})
    learner, marks = Learner(settings), [time.process_time()]
    learner.process(events)
    marks.append(time.process_time())
    saved = learner.save()
    marks.append(time.process_time())
    learner = Learner.load(saved)
    marks.append(time.process_time())
    learner.reconfigured(settings.model_copy(update={"features": tuple(names(11))}))
    return [count, *np.diff([*marks, time.process_time()]).tolist()]


def peer(name: str, rows: int, features: int) -> Cost:
    output = subprocess.check_output(peer_command("learners", name, rows, features), cwd=ROOT)
    cost, error = json.loads(output)
    return cost, error


def in_turns(jobs: Mapping[Any, Callable[[], Cost]]) -> dict[Any, Cost]:
    """The best of each, so that a slow spell of the machine does not fall on one alone."""
    turns = [{name: job() for name, job in jobs.items()} for _ in range(TURNS)]
    return {name: min(turn[name] for turn in turns) for name in jobs}


def on_arrays() -> str:
    jobs: dict[tuple[str, int], Callable[[], Cost]] = {}
    for features, count in ROWS.items():
        x, y = stream(count, features)
        jobs |= {(title, features): partial(job, x, y) for title, job in OURS.items()}
        jobs |= {(t, features): partial(peer, name, count, features) for t, name in PEERS.items()}
    found, rows = in_turns(jobs), []
    for title in (*OURS, *PEERS):
        costs = [(found[title, f][0], found["stream-gd", f][0]) for f in ROWS]
        cells = [f"{a:.3g} ({a / b:.1f}x)" if title in PEERS else a for a, b in costs]
        rows.append([title, *cells, found[title, 10][1]])
    return table(
        "CPU µs to predict and learn a row of an array, window 1,000, and the ratio to ours",
        ["Learner", *(f"{f} feature{'s' * (f > 1)}" for f in ROWS), "MAE at 10"],
        rows,
    )


def on_samples(features: int) -> list[float]:
    x, y = stream(ROWS[features], features)
    jobs = one_at_a_time(WindowRegressor, x, y), river(x, y)
    own, other = in_turns({job: partial(measure, job, y) for job in jobs}).values()
    return [own[0], other[0], other[0] / own[0]]


def run() -> Iterator[str]:
    yield on_arrays()

    long = stream(5_000_000)
    costs = in_turns({w: partial(ours, *long, window=w) for w in (100, 1000, 1_000_000)})
    yield table(
        "By window, over 5 million rows of 10 features",
        ["Window", "CPU µs", "Against 100"],
        ([window, cost, cost / costs[100][0]] for window, (cost, _) in costs.items()),
    )

    costs = in_turns({rows: partial(wide, rows) for rows in (6000, 30_000)})
    yield table(
        "15 categories of 64 levels",
        ["Events", "CPU µs"],
        ([rows, cost] for rows, (cost, _) in costs.items()),
    )

    kinds = {"key": "Keys", "groups": "Levels of a group", "id": "Waiting events"}
    upkeep("id", 10)  # compiles
    yield table(
        "CPU seconds, by what the state holds",
        ["Holding", "Count", "Learning", "Saving", "Loading", "Adding a feature"],
        ([title, *upkeep(kind, n)] for kind, title in kinds.items() for n in (10_000, 100_000)),
    )

    yield table(
        "CPU µs for `predict_one` and `learn_one`",
        ["Features", "`WindowRegressor`", "River", "Ratio"],
        ([features, *on_samples(features)] for features in ROWS),
    )
