"""Tables whose features interact, and boosted trees that are refitted on them."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import polars as pl

from benchmarks.datasets import Task
from stream_gd.learning.events import Floats

DELAYS = {"turbine": 167}
REFITS = 23
TREES = (
    {"learning_rate": 0.1, "num_iterations": 150},
    {"learning_rate": 0.05, "num_iterations": 150, "num_leaves": 8, "min_data_in_leaf": 10},
)


def load_table(file: Path) -> Task:
    """The target is `y`, and `t` is any time. Text columns are groups, and the rest features."""
    frame = pl.read_csv(file, infer_schema_length=None)
    times = frame["t"].str.to_datetime().dt.epoch("s").to_numpy() * 1.0 if "t" in frame else None
    inputs = frame.drop("t", "y", strict=False)
    x = inputs.select(pl.exclude(pl.String)).cast(pl.Float64).to_numpy(order="c")
    groups = inputs.select(pl.col(pl.String)).to_dict(as_series=False)
    return Task(x, frame["y"].to_numpy() * 1.0, times, groups, DELAYS.get(file.stem, 0))


def refitted_trees(task: Task) -> Iterator[Floats]:
    """Large trees and small ones; and unless it is yes or no, with squared and absolute loss."""
    codes = [pd.factorize(np.array(levels))[0] for levels in task.groups.values()]
    inputs, count = np.column_stack([*codes, task.x]), len(task.y)
    for objective in ("binary",) if task.is_yes_or_no else ("l2", "l1"):
        for trees in TREES:
            options = trees | {"objective": objective, "num_threads": 1, "verbose": -1}
            predictions = np.full(count, np.nan)
            for start, stop in pairwise(np.geomspace(count // 10, count, REFITS + 1).round()):
                known, coming = slice(int(start) - task.delay), slice(int(start), int(stop))
                rows = lightgbm.Dataset(
                    inputs[known], task.y[known], categorical_feature=list(range(len(codes)))
                )
                model = lightgbm.train(options, rows)
                predictions[coming] = model.predict(inputs[coming], num_threads=1)
            yield predictions
