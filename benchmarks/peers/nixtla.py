"""StatsForecast and MLForecast on one thread: a new day for every series, then 14 days ahead.

Prints CPU microseconds for a series, and the mean absolute error. Neither is asked for quantiles,
and MLForecast's model is fitted before the clock starts, so both are timed at their fastest.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

STEPS, DAYS = 14, 140

Job = Callable[[], Any]


def shops(count: int) -> Any:
    """Daily sales by shop and day: `DAYS` of history, the new day, and the days to forecast."""
    random, days = np.random.default_rng(0), DAYS + 1 + STEPS
    weeks = random.uniform(0.5, 1.5, (count, 7))[:, np.arange(days) % 7]
    levels = 100.0 * np.exp(random.normal(0.0, 0.01, (count, days)).cumsum(axis=1))
    return levels * weeks + random.normal(0.0, 5.0, (count, days))


def frame(sales: Any, first: int, end: int) -> Any:
    import pandas as pd

    days = pd.date_range("2024-01-01", periods=end)[first:]
    keys = np.arange(len(sales)).repeat(len(days))
    y = sales[:, first:end].ravel()
    return pd.DataFrame({"unique_id": keys, "ds": np.tile(days, len(sales)), "y": y})


def statsforecast(sales: Any, model: Any) -> Job:
    """It has no update, so it goes through the history again."""
    from statsforecast import StatsForecast

    known, forecaster = frame(sales, 0, DAYS + 1), StatsForecast([model], freq="D", n_jobs=1)
    return lambda: forecaster.forecast(df=known, h=STEPS)


def seasonal_smoothing(sales: Any) -> Job:
    from statsforecast.models import SeasonalExponentialSmoothing

    return statsforecast(sales, SeasonalExponentialSmoothing(season_length=7, alpha=0.3))


def holt_winters(sales: Any) -> Job:
    from statsforecast.models import AutoETS

    return statsforecast(sales, AutoETS(season_length=7, model="ANA"))


def linear_lags(sales: Any) -> Job:
    from mlforecast import MLForecast
    from sklearn.linear_model import LinearRegression

    forecaster = MLForecast([LinearRegression()], freq="D", lags=[1, 7, 14, 21], num_threads=1)
    forecaster.fit(frame(sales, 0, DAYS))
    new = frame(sales, DAYS, DAYS + 1)

    def job() -> Any:
        forecaster.update(new)
        return forecaster.predict(STEPS)

    return job


PEERS = {
    "statsforecast-smoothing": seasonal_smoothing,
    "statsforecast-ets": holt_winters,
    "mlforecast-linear": linear_lags,
}


def main(name: str, count: int) -> None:
    sales = shops(count)
    PEERS[name](sales[:10])()  # imports and compiles
    job = PEERS[name](sales)
    start = time.process_time()
    paths = job()
    seconds = time.process_time() - start
    errors = paths.iloc[:, -1].to_numpy().reshape(count, STEPS) - sales[:, -STEPS:]
    print(json.dumps({"us": seconds / count * 1e6, "mae": float(np.abs(errors).mean())}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
