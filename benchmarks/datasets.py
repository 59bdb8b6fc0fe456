"""Tasks on public data sets; docs/benchmarks.md has the credits."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.data import names
from stream_gd.backtest.delay import LabelDelay
from stream_gd.config.model import ModelSettings
from stream_gd.learning.events import Events, Floats
from stream_gd.learning.results import LEAST_PROBABILITY

BIKE = ("bike-hourly", "cnt", "workingday weathersit temp atemp hum windspeed")
METRO = ("metro-traffic", "traffic_volume", "temp rain_1h snow_1h clouds_all")
BEIJING = ("beijing-pm25", "pm2.5", "DEWP TEMP PRES Iws Is Ir")
SEOUL = ("seoul-temperature", "Next_Tmax", "Present_Tmax Present_Tmin ^LDAPS_.*$")

TASKS = {
    "bike": (*BIKE, 0),
    "bike, a day ahead": (*BIKE, 23),
    "metro": (*METRO, 0),
    "metro, a day ahead": (*METRO, 23),
    "beijing": (*BEIJING, 0),
    "beijing, a day ahead": (*BEIJING, 23),
    "flights, air time": ("flights", "air_time", "distance", 199),
    "flights, arrival delay": ("flights", "arr_delay", "distance dep_delay", 199),
    "seoul": (*SEOUL, 24),
}
"""The file, target, features and label delay in rows."""

TIMES = {
    "bike-hourly": pl.col("dteday").str.to_datetime() + pl.duration(hours="hr"),
    "metro-traffic": pl.col("date_time").str.to_datetime(),
    "beijing-pm25": pl.datetime("year", "month", "day", "hour"),
    "flights": pl.col("departed").str.to_datetime(),
    "seoul-temperature": pl.col("Date").str.to_datetime(),
}
GROUPS: dict[str, list[Any]] = {
    "flights": ["origin", "dest", "carrier", (pl.col("origin") + pl.col("dest")).alias("route")],
    "seoul-temperature": ["station"],
}


@dataclass(frozen=True)
class Task:
    x: Floats
    y: Floats
    times: Floats | None
    groups: dict[str, list[Any]]
    delay: int

    def error(self, predictions: Floats) -> float:
        """The mean absolute one, from the first tenth on."""
        return float(np.abs(predictions - self.y)[len(self.y) // 10 :].mean())

    def squared_error(self, predictions: Floats) -> float:
        """The root of its mean."""
        return float(np.sqrt(np.square(predictions - self.y)[len(self.y) // 10 :].mean()))

    def log_loss(self, predictions: Floats) -> float:
        chances = np.clip(1 - np.abs(predictions - self.y), LEAST_PROBABILITY, 1)
        return float(-np.log(chances)[len(self.y) // 10 :].mean())

    @property
    def is_yes_or_no(self) -> bool:
        return set(self.y.tolist()) == {0, 1}

    def for_learner(self, **options: Any) -> tuple[ModelSettings, Events, Any]:
        """With its labels delayed; and where each of the task's rows is among the events."""
        given = {"target": "y", "features": names(self.x.shape[1])}
        given |= {} if self.times is None else {"time": "time"}
        # Labels are delayed by rows, and some files have gaps of months.
        late = {"id": "id", "label_timeout": "9999d"} if self.delay else {}
        groups = self.groups if options.get("correction", True) else {}
        settings = ModelSettings.model_validate(given | late | options | {"groups": list(groups)})
        events = Events(self.x, self.y, times=self.times, groups=tuple(groups.values()))
        if not self.delay:
            return settings, events, slice(None)
        return settings, *LabelDelay(settings, self.delay).apply(events)


def load(folder: Path, task: str) -> Task:
    """Without incomplete rows, or metro's repeated timestamps."""
    file, target, features, delay = TASKS[task]
    frame = pl.read_csv(folder / f"{file}.csv", null_values=["NA", "NaN"], infer_schema_length=None)
    if file == "metro-traffic":
        frame = frame.unique("date_time", keep="first", maintain_order=True)
    columns = frame.select(target, *features.split()).columns
    frame = frame.with_columns(time=TIMES[file].dt.epoch("s")).drop_nulls([*columns, "time"])
    numbers = frame.select("time", *columns).cast(pl.Float64).to_numpy()
    groups = frame.select(GROUPS.get(file, [])).cast(pl.String).to_dict(as_series=False)
    return Task(numbers[:, 2:].copy(), numbers[:, 1].copy(), numbers[:, 0].copy(), groups, delay)
