"""The model flags, shared by `run`, `demo`, `replay` and the Python estimators."""

import math
import sys
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    ByteSize,
    Field,
    PlainSerializer,
    PlainValidator,
    model_validator,
)

from stream_gd.config.correction import DAY, MAX_GROUP_FIELDS, WEEK, CorrectionSettings
from stream_gd.config.fields import FieldSettings
from stream_gd.config.values import Duration, Span, format_span, parse_span, split_list

MAX_MAGNITUDE = 1e50
"""Squares of larger values, summed and multiplied, would overflow."""

MAX_WEIGHTS = 1000
MAX_LAG = 1_000_000
MAX_PATH_NUMBERS = 20_000  # so that a path fits in one Kafka message
PATH_NUMBERS_AT_ONCE = 250_000  # about 7 MB of JSON
MAX_QUANTILES, RAREST = 99, 0.0005
HALF_LIVES_IN_REACH = 10  # beyond them a row weighs under a thousandth


def _parse_window(value: object) -> object:
    try:
        return value if value in ("all", "auto") else parse_span(value)
    except ValueError:
        raise ValueError(
            "must be a number of events above 0, a duration such as 6h, all or auto"
        ) from None


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan


def _parse_rate(value: object) -> object:
    if value == "auto":
        return value
    if not 0 < _number(value) < math.inf:
        raise ValueError("must be auto or a number above 0")
    return _number(value)


def _parse_lags(value: object) -> object:
    parts = split_list(value)
    spans = [parse_span(part) for part in (parts if isinstance(parts, list | tuple) else [parts])]
    if len({type(span) for span in spans}) > 1:
        raise ValueError("must be all counts (1,24) or all durations (1d,7d)")
    if any(isinstance(span, int) and span > MAX_LAG for span in spans):
        raise ValueError(f"must reach back at most {MAX_LAG:,} events")
    # A bare N means the last N; a list, even `24,`, means just those.
    bare = isinstance(value, int | str) and "," not in str(value)
    if bare and spans and isinstance(spans[0], int):
        return tuple(range(1, spans[0] + 1))
    return tuple(sorted(set(spans)))


def _parse_clip(value: object) -> object:
    if value == "auto":
        return value
    parts = split_list(value)
    bounds = tuple(map(_number, parts)) if isinstance(parts, list | tuple) else ()
    if len(bounds) != 2 or not bounds[0] < bounds[1]:
        raise ValueError("must be auto or LO,HI with LO below HI")
    return bounds


def _parse_quantiles(value: object) -> object:
    parts = split_list(value)
    parts = parts if isinstance(parts, list | tuple) else [parts]
    for part in parts:
        if not RAREST <= _number(part) <= 1 - RAREST:
            hint = f"; for {part}%, write {_number(part) / 100:g}" * (1 < _number(part) < 100)
            raise ValueError(f"must be levels from {RAREST} to {1 - RAREST}, as 0.1,0.5,0.9{hint}")
    if len(levels := set(map(_number, parts))) > MAX_QUANTILES:
        raise ValueError(f"must be at most {MAX_QUANTILES} levels")
    return tuple(sorted(levels))


Window = Annotated[
    int | timedelta | Literal["all", "auto"],
    PlainValidator(_parse_window),
    PlainSerializer(format_span),
]
LearningRate = Annotated[float | Literal["auto"], PlainValidator(_parse_rate)]
Lags = Annotated[
    tuple[int, ...] | tuple[timedelta, ...],
    PlainValidator(_parse_lags),
    PlainSerializer(lambda lags: [format_span(lag) for lag in lags]),
]
Quantiles = Annotated[tuple[float, ...], PlainValidator(_parse_quantiles), PlainSerializer(list)]
Clip = Annotated[
    tuple[float, float] | Literal["auto"],
    PlainValidator(_parse_clip),
    # As text, because JSON has no infinity for an open end.
    PlainSerializer(lambda clip: clip if clip == "auto" else f"{clip[0]},{clip[1]}"),
]


class ModelSettings(CorrectionSettings, FieldSettings):
    """What to learn, and how."""

    lags: Lags = Field(
        default=(),
        description="Earlier labels and features as inputs: the last 2, or 1,24, or 1d,7d.",
    )
    window: Window = Field(
        default=1000, description="Rows to fit: a count, a duration (6h), all or auto."
    )
    half_life: Span | None = Field(
        default=None, description="Forget gradually instead: a count of events or a duration."
    )
    learning_rate: LearningRate = Field(
        default="auto", description="auto, or a number for the textbook update on raw features."
    )
    iterations: int = Field(
        default=1, ge=1, le=100_000, description="Gradient steps per event learned."
    )
    initial_weight: float = Field(
        default=0.0, ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE, description="Where every weight starts."
    )
    intercept: bool = Field(default=True, description="Fit an intercept.")
    min_samples: int | None = Field(
        default=None,
        ge=1,
        description="Rows needed to predict; by default twice the number of weights.",
    )
    l2: float = Field(
        default=0.0, ge=0, le=1e12, description="Ridge penalty on standardised features."
    )
    l1: float = Field(
        default=0.0, ge=0, le=MAX_MAGNITUDE, description="Lasso penalty on standardised features."
    )
    upsert: bool = Field(
        default=False,
        description="An event replaces the earlier one with its --id, and a delete removes it.",
    )
    quantiles: Quantiles = Field(
        default=(),
        description="Add the values that these shares of labels stay under: 0.1,0.5,0.9.",
    )
    interval: float | None = Field(
        default=None, gt=0, le=0.999, description="Add bounds that cover this share of labels: 0.9."
    )
    clip: Clip | None = Field(
        default=None, description="Bound predictions: auto (by the window's labels) or LO,HI."
    )
    outliers: Literal["keep", "hold"] = Field(
        default="hold",
        description="hold guards against wild labels and features; keep learns from everything.",
    )
    incomplete: Literal["fill", "skip"] = Field(
        default="fill",
        description="fill learns through a field that is often missing; skip needs every field.",
    )
    emit_weights: bool = Field(
        default=False, description="Put the weights used on each prediction."
    )
    max_keys: int = Field(
        default=200_000, ge=1, description="Models kept; past it the longest idle one is evicted."
    )
    max_levels: int = Field(
        default=64, ge=1, description="Levels per categorical field; further ones share one weight."
    )
    max_pending: int = Field(
        default=2_000_000, ge=1, description="Events that may wait for a label."
    )
    label_timeout: Duration = Field(
        default=timedelta(days=3),
        description="How long an event waits for its label, in event time.",
    )
    max_memory: ByteSize = Field(
        default=ByteSize(4 * 2**30),
        gt=0,
        description="Limit on the memory of windows, models and waiting events: 4GiB.",
    )

    @property
    def uses_time(self) -> bool:
        """Whether the window, the half-life, the lags, a horizon or given seasons need the time."""
        spans = (self.window, self.half_life, self.horizon, *self.lags, *(self.seasons or ()))
        return any(isinstance(span, timedelta) for span in spans)

    @property
    def reach(self) -> float:
        """Seconds for which a row counts, under a window or a half-life in time. Otherwise 0."""
        if isinstance(self.half_life, timedelta):
            return HALF_LIVES_IN_REACH * self.half_life.total_seconds()
        return self.window.total_seconds() if isinstance(self.window, timedelta) else 0.0

    @property
    def most_weights(self) -> int:
        """Once every categorical field has all the levels that it may."""
        lagged = len(self.lags) * (len(self.features) + 1)
        return len(self.features) + lagged + len(self.categorical) * (self.max_levels + 1)

    @property
    def corrects(self) -> bool:
        """A numeric rate asks for the textbook update, so it turns the default off."""
        return self.learning_rate == "auto" if self.correction is None else self.correction

    @property
    def forecasts(self) -> bool:
        """Whether series may have forecasters, as sparse ones do even without a horizon."""
        return self.corrects and bool(self.horizon or self.season_periods)

    @property
    def interval_levels(self) -> tuple[float, ...]:
        tail = round((1 - (self.interval or 0)) / 2, 12)
        return (tail, round(1 - tail, 12)) if self.interval else ()

    @property
    def quantile_levels(self) -> tuple[float, ...]:
        """All that are learned."""
        return tuple(sorted({*self.quantiles, *self.interval_levels}))

    @property
    def paths_at_once(self) -> int:
        """The most events to answer together, since each may get thousands of numbers."""
        numbers = self.steps * (2 + len(self.quantile_levels))
        return PATH_NUMBERS_AT_ONCE // numbers if self.step else sys.maxsize

    @property
    def season_periods(self) -> tuple[timedelta, ...]:
        if self.seasons is None:
            return (DAY, WEEK) if self.time and self.corrects else ()
        return self.seasons

    @property
    def correction_is_timed(self) -> bool:
        """Otherwise the age of a label is counted in events."""
        return bool(self.time or self.seasons)

    @model_validator(mode="before")
    @classmethod
    def _half_life_replaces_the_window(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("half_life") is not None:
            return {"window": "all", **given}
        return given

    @model_validator(mode="after")
    def _check_leaks(self) -> Self:
        """Inputs may share fields with the target, as `area` with `price / area`, but not all."""
        known = (*self.input_fields, *self.groups, *self.key_fields, *self.time_fields)
        if self.target not in self.derived:
            for name in filter(self.derived.__contains__, known):
                if self.target in self.sources([name]):
                    raise ValueError(
                        f"--derive {name} uses the target {self.target!r}, which is not known yet "
                        "when an event is predicted"
                    )
        # A forecast is for a later event's label, so it may use all of this one's fields.
        elif not self.horizon and (needed := self.label_fields.keys()) <= set(self.sources(known)):
            leaks = [repr(name) for name in known if needed & self.sources([name])]
            raise ValueError(
                f"{' and '.join(leaks)} would give away the target {self.target!r}, which is "
                f"derived from {' and '.join(map(repr, needed))}; predict only from what is known "
                "before the label"
            )
        return self

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        from_the_past = self.lags or self.groups or self.forecasts
        if not self.features + self.categorical and (not from_the_past or self.id):
            raise ValueError("--features must name at least one field to predict from")
        if self.half_life is not None and self.window != "all":
            raise ValueError("--half-life replaces --window, so give only one of them")
        if self.upsert and (not self.id or self.horizon):
            raise ValueError("--upsert needs --id, and cannot be combined with --horizon")
        if self.upsert and self.window == "all":
            raise ValueError(
                "--upsert needs a --window of rows or time, as the others keep no rows"
            )
        if isinstance(self.window, int) and (self.min_samples or 0) > self.window:
            raise ValueError("--min-samples is above --window, so nothing would be predicted")
        if (self.groups or self.seasons) and not self.corrects:
            raise ValueError("--groups and --seasons are parts of the correction: add --correction")
        if (self.step or self.planned or self.holidays) and not self.corrects:
            raise ValueError("--step, --planned and --holidays need --correction")
        if self.holidays and not self.forecasts:
            raise ValueError("--holidays needs --time, and seasons")
        if self.planned and self.label_fields.keys() <= self.sources(self.planned).keys():
            raise ValueError(f"--planned would give away the target {self.target!r}")
        if (numbers := self.steps * (1 + len(self.quantile_levels))) > MAX_PATH_NUMBERS:
            raise ValueError(
                f"--step and --quantiles make a path of {numbers:,} numbers, and the limit is "
                f"{MAX_PATH_NUMBERS:,}"
            )
        if not len(set(self.groups)) == len(self.groups) <= MAX_GROUP_FIELDS:
            raise ValueError(f"--groups takes up to {MAX_GROUP_FIELDS} fields, none more than once")
        if (weights := self.most_weights) > MAX_WEIGHTS:
            raise ValueError(
                f"--features, --lags and --categorical (at --max-levels {self.max_levels}) come to "
                f"{weights:,} weights, and the limit is {MAX_WEIGHTS:,}"
            )
        return self
