"""NumPy, pandas and Polars input, and keyword arguments, as the learner takes them."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ValidationError

from stream_gd.config.model import ModelSettings
from stream_gd.learning.events import Events, Floats
from stream_gd.learning.inputs.screening import screen


def as_matrix(table: Any) -> tuple[list[Hashable], Floats]:
    """The columns' names, which are positions for an array, and the values."""
    # pandas turns its own NA into NaN only when asked to.
    numbers = table.to_numpy(float, na_value=np.nan) if hasattr(table, "iloc") else table
    values = np.array(numbers, np.float64, order="C", copy=None)
    if values.ndim != 2:
        raise ValueError(
            f"X must have a row per sample and a column per feature, not {values.shape}"
        )
    names = list(getattr(table, "columns", range(values.shape[1])))
    if len(set(names)) < len(names):
        raise ValueError("X has two columns of the same name")
    return names, values


def as_events(
    settings: ModelSettings, values: Floats, y: ArrayLike | None, weights: ArrayLike | None = None
) -> Events:
    """Raises ValueError for a number out of range, before anything is learned."""
    labels = np.full(len(values), np.nan) if y is None else _column("y", y, len(values))
    masses = None if weights is None else _column("sample_weight", weights, len(values))
    events = Events(values, labels, sample_weights=masses).contiguous()
    for row, (cause, reason) in screen(settings, events).rejections.items():
        if cause == "out_of_range":
            raise ValueError(f"row {row}: {reason}")
    return events


def settings_from(names: Sequence[Hashable], options: Mapping[str, Any]) -> ModelSettings:
    """The estimators' keyword arguments are the model flags of the same names."""
    given = {name.removeprefix("fit_"): value for name, value in options.items()}
    if (levels := given.pop("quantiles", None)) is not None:
        given["quantiles"] = np.ravel(levels).tolist()
    if given.get("half_life"):
        given["window"] = "all"
    features = [repr(name) if not isinstance(name, str) else name for name in names]
    fields = {"target": "(label)", "features": features, "sample_weight": "sample_weight"}
    bare = {"outliers": "keep", "incomplete": "skip", "correction": False}
    try:
        settings = ModelSettings.model_validate(fields | bare | given)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        raise ValueError(" ".join([*map(str, first["loc"]), problem])) from None
    if settings.uses_time:
        raise ValueError("window and half_life count samples here, since samples have no time")
    return settings


def _column(name: str, column: ArrayLike, rows: int) -> Floats:
    numbers = np.array(column, np.float64).reshape(-1)
    if len(numbers) != rows:
        raise ValueError(f"{name} has {len(numbers)} values, and X has {rows} rows")
    return numbers
