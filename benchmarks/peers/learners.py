"""Predict, then learn, on every row. Prints CPU microseconds a row and the mean absolute error.

Input is converted to each library's own form before the clock starts.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.data import names, stream

Job = Callable[[], Any]


def one_at_a_time(make: Callable[[], Any], x: Any, y: Any) -> Job:
    samples = [dict(zip(names(x.shape[1]), row, strict=True)) for row in x.tolist()]
    labels = y.tolist()

    def job() -> list[float]:
        model, predictions = make(), []
        for sample, label in zip(samples, labels, strict=True):
            predictions.append(model.predict_one(sample))
            model.learn_one(sample, label)
        return predictions

    return job


def river_model() -> Any:
    from river import linear_model, preprocessing

    return preprocessing.StandardScaler() | linear_model.LinearRegression()


def river(x: Any, y: Any) -> Job:
    return one_at_a_time(river_model, x, y)


def vowpal_wabbit(x: Any, y: Any) -> Job:
    from vowpalwabbit import Workspace

    lines = [
        f"{label} | " + " ".join(f"x{j}:{value}" for j, value in enumerate(row))
        for row, label in zip(x.tolist(), y.tolist(), strict=True)
    ]

    def job() -> list[float]:
        model, predictions = Workspace(quiet=True), []
        for line in lines:
            example = model.parse(line)
            model.learn(example)  # which predicts first
            predictions.append(example.get_simplelabel_prediction())
            model.finish_example(example)
        return predictions

    return job


def rolling_ols(x: Any, y: Any) -> Job:
    from statsmodels.regression.rolling import RollingOLS

    design = np.column_stack([np.ones(len(x)), x])

    def job() -> Any:
        fits = RollingOLS(y, design, 1000).fit(params_only=True).params
        return np.append(np.nan, (fits[:-1] * design[1:]).sum(axis=1))

    return job


def _polars_online(kind: str, x: Any, y: Any, **options: Any) -> Job:
    import polars as pl
    import polars_online as po

    features = names(x.shape[1])
    frame = pl.DataFrame(x, features, orient="row").with_columns(y=y)
    spec = getattr(po.spec, kind)("fit", targets=["y"], features=features, **options)
    return lambda: po.ModelBank([spec]).fit_predict(frame)["fit"].struct.field("pred_y").to_numpy()


def polars_online_window(x: Any, y: Any, **options: Any) -> Job:
    window = {"half_life": np.inf, "window_size": 1000.0, "window_budget": {"refuse": 8192.0}}
    return _polars_online("ewridge", x, y, **window, **options)


def polars_online_window_every_row(x: Any, y: Any) -> Job:
    return polars_online_window(x, y, max_rows_between_solves=1)


def polars_online_rls(x: Any, y: Any) -> Job:
    return _polars_online("rls", x, y, half_life=350.0)


def measure(job: Job, y: Any) -> tuple[float, float]:
    """Microseconds a row in the better of two runs, and the error over the second half."""
    seconds = []
    for _ in range(2):
        started = time.process_time()
        predictions = job()
        seconds.append(time.process_time() - started)
    errors = np.abs(np.asarray(predictions, float) - y)
    return min(seconds) / len(y) * 1e6, float(errors[len(y) // 2 :].mean())


if __name__ == "__main__":
    x, y = stream(*map(int, sys.argv[2:]))
    print(json.dumps(measure(globals()[sys.argv[1]](x, y), y)))
