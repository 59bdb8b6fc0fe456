"""The learner in process: on arrays, and a sample at a time."""

import json
import subprocess
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.data import names, stream
from benchmarks.peers.environment import ROOT, peer_command
from benchmarks.peers.learners import measure, one_at_a_time, river
from benchmarks.tables import table
from stream_gd import WindowRegressor, rolling_fit
from stream_gd.config.model import ModelSettings
from stream_gd.learning.events import Events
from stream_gd.learning.learner import Learner

ROWS = {1: 200_000, 10: 200_000, 50: 20_000, 200: 6_000}
VARIANTS: dict[str, dict[str, Any]] = {
    "with seasons": {"time": "time"},
    "the bare fit": {"correction": False, "outliers": "keep"},
}
PEERS = {
    "River, scaled SGD": "river",
    "Vowpal Wabbit": "vowpal_wabbit",
    "polars-online, RLS": "polars_online_rls",
    "polars-online, window, solving on its schedule": "polars_online_window",
    "polars-online, window, solving every row": "polars_online_window_every_row",
    "statsmodels RollingOLS": "rolling_ols",
}


def ours(x: Any, y: Any, **options: Any) -> tuple[float, float]:
    settings = ModelSettings(target="y", features=tuple(names(x.shape[1])), **options)
    events = Events(x, y, times=1.7e9 + 60.0 * np.arange(len(y)) if settings.time else None)
    return measure(lambda: Learner(settings).process(events).predictions, y)


def wide(rows: int) -> float:
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(64, size=(15, rows)), rng.normal(size=(15, 64))
    y = np.take_along_axis(effects, codes, 1).sum(axis=0) + rng.normal(size=rows)
    events = Events(np.empty((rows, 0)), y, tuple(codes.astype(str).tolist()))
    settings = ModelSettings(target="y", categorical=tuple(names(15)), window=3000)
    return measure(lambda: Learner(settings).process(events).predictions, y)[0]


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


def peer(name: str, rows: int, features: int) -> tuple[float, float]:
    output = subprocess.check_output(peer_command("learners", name, rows, features), cwd=ROOT)
    cost, error = json.loads(output)
    return cost, error


def run() -> Iterator[str]:
    data = {features: stream(rows, features) for features, rows in ROWS.items()}
    own = {features: ours(*data[features]) for features in ROWS}
    rows = [["stream-gd", *(own[features][0] for features in ROWS), own[10][1]]]
    for title, options in VARIANTS.items():
        found = {features: ours(*data[features], **options) for features in ROWS}
        rows.append([f"stream-gd, {title}", *(found[f][0] for f in ROWS), found[10][1]])
    rolling = {
        f: measure(lambda f=f: rolling_fit(*data[f], 1000).predictions, data[f][1]) for f in ROWS
    }
    rows.append(["stream-gd `rolling_fit`", *(rolling[f][0] for f in ROWS), rolling[10][1]])
    for title, name in PEERS.items():
        found = {features: peer(name, ROWS[features], features) for features in ROWS}
        costs = [f"{found[f][0]:.3g} ({found[f][0] / own[f][0]:.1f}x)" for f in ROWS]
        rows.append([title, *costs, found[10][1]])
    yield table(
        "CPU µs to predict and learn a row of an array, window 1,000, and the ratio to ours",
        [
            "Learner",
            *(f"{features} feature{'s' * (features > 1)}" for features in ROWS),
            "MAE at 10",
        ],
        rows,
    )

    long = stream(5_000_000)
    costs = {window: ours(*long, window=window)[0] for window in (100, 1000, 1_000_000)}
    yield table(
        "By window, over 5 million rows of 10 features",
        ["Window", "CPU µs", "Against 100"],
        ([window, cost, cost / costs[100]] for window, cost in costs.items()),
    )

    yield table(
        "15 categories of 64 levels",
        ["Events", "CPU µs"],
        [[rows, wide(rows)] for rows in (6000, 60_000)],
    )
    kinds = {"key": "Keys", "groups": "Levels of a group", "id": "Waiting events"}
    upkeep("id", 10)  # compiles
    yield table(
        "CPU seconds, by what the state holds",
        ["Holding", "Count", "Learning", "Saving", "Loading", "Adding a feature"],
        ([title, *upkeep(kind, n)] for kind, title in kinds.items() for n in (10_000, 100_000)),
    )

    pairs = [
        [
            f,
            *(
                measure(job, data[f][1])[0]
                for job in (one_at_a_time(WindowRegressor, *data[f]), river(*data[f]))
            ),
        ]
        for f in ROWS
    ]
    yield table(
        "CPU µs for `predict_one` and `learn_one`",
        ["Features", "`WindowRegressor`", "River", "Ratio"],
        ([*pair, pair[2] / pair[1]] for pair in pairs),
    )
