"""The flags of the correction, which is added to the fit's prediction."""

from datetime import timedelta
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from stream_gd.config.values import format_span, parse_duration, split_list

DAY, WEEK = timedelta(days=1), timedelta(days=7)
MAX_SEASONS, MAX_GROUP_FIELDS = 4, 16


def _parse_seasons(value: object) -> object:
    if value is None:
        return None
    parts = () if value == "none" else split_list(value)
    try:
        periods = set(map(parse_duration, parts if isinstance(parts, list | tuple) else [parts]))
    except ValueError:
        raise ValueError("must be none, or durations such as 1d,7d") from None
    if len(periods) > MAX_SEASONS:
        raise ValueError(f"must be at most {MAX_SEASONS} durations")
    return tuple(sorted(periods))


Seasons = Annotated[
    tuple[timedelta, ...] | None,
    PlainValidator(_parse_seasons),
    PlainSerializer(lambda periods: periods and [format_span(period) for period in periods]),
]


class CorrectionSettings(BaseModel):
    """A part of `ModelSettings`."""

    model_config = ConfigDict(frozen=True)

    correction: bool | None = Field(
        default=None,
        description="Correct the fit by recent errors, seasons and groups. On by default.",
    )
    seasons: Seasons = Field(
        default=None, description="Periods that repeat, or none. By default those that suit --time."
    )
    max_groups: int = Field(
        default=500_000,
        ge=MAX_GROUP_FIELDS,
        description="Levels of --groups kept in all; past it the longest idle one is evicted.",
    )
