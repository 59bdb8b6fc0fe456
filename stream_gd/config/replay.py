"""The settings of `replay`."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from stream_gd.config.values import Names, Span


class ReplaySettings(BaseModel):
    """The backtest and its output."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    label_delay: Span | None = Field(
        default=None, description="Hold each label back by a count of events, or a duration (1d)."
    )
    label_time: Names = Field(
        default=(), description="Hold each label back until the time in this field, or Date,Time."
    )
    compare_rows: int = Field(
        default=100_000,
        ge=1,
        description="Compare with River on this many rows, and after them on stretches.",
    )
    load: Path | None = Field(default=None, description="Start from the state in this file.")
    save: Path | None = Field(default=None, description="Write the final state to this file.")
    as_json: bool = Field(default=False, alias="json", description="Print the result as JSON.")
    predictions: Path | None = Field(
        default=None, description="Write each prediction to this CSV file."
    )
    forecasts: Path | None = Field(
        default=None, description="Write each step of each forecast to this CSV file."
    )
    report: Path | None = Field(
        default=None, description="Draw the errors, the loss and the weights in this HTML file."
    )
