"""The flags that ask for forecasts."""

from collections.abc import Iterable
from datetime import date, timedelta
from difflib import get_close_matches
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from stream_gd.config.values import Duration, Months, Names, format_span

MAX_STEPS, MAX_PLANNED_FIELDS = 2000, 16


def holiday_calendar(region: str, years: Iterable[int]) -> dict[date, str]:
    """In one language, since the package would otherwise go by the machine's."""
    import holidays

    country, _, part = region.partition("-")
    usual = holidays.country_holidays(country).default_language
    return dict(holidays.country_holidays(country, part or None, years, language=usual))


class ForecastSettings(BaseModel):
    """A part of `ModelSettings`."""

    model_config = ConfigDict(frozen=True)

    horizon: Duration | None = Field(
        default=None, description="Answer each event with a forecast for this much later: 24h."
    )
    step: Duration | None = Field(
        default=None, description="Forecast the whole path to --horizon, in steps of this: 1h."
    )
    holidays: str | None = Field(
        default=None, description="The country, or country and region, whose holidays count: ES-MD."
    )
    planned: Names = Field(
        default=(), description="Numeric fields that are known ahead for their own time: A,B."
    )

    @property
    def steps(self) -> int:
        """Of a path. Without `--step` a forecast has one."""
        return round(self.horizon / self.step) if self.horizon and self.step else 1

    @property
    def leads(self) -> list[timedelta]:
        """How far ahead each step is."""
        if not self.step:
            return [self.horizon or timedelta()]
        if isinstance(self.step, Months):
            return [Months.of(self.step.months * (1 + step)) for step in range(self.steps)]
        return [self.step * (1 + step) for step in range(self.steps)]

    @field_validator("holidays")
    @classmethod
    def _check_region(cls, text: str | None) -> str | None:
        if text is None:
            return None
        import holidays
        from holidays.registry import COUNTRIES

        regions = holidays.list_supported_countries()
        country, _, part = text.strip().partition("-")
        country = country.upper()
        if country not in regions:
            codes = {name.upper(): code for name, code, *_ in COUNTRIES.values()}
            names = {code: name for name, code, *_ in COUNTRIES.values()}
            near = get_close_matches(country.replace(" ", ""), [*codes, *names], cutoff=0.5)
            found = dict.fromkeys(codes.get(each, each) for each in near)
            hint = " or ".join(f"{code} ({names[code]})" for code in found)
            raise ValueError(f"must be a country's code, such as {hint or 'US or ES-MD'}")
        parts = {each.upper(): each for each in regions[country]}
        if part and part.upper() not in parts:
            near = get_close_matches(part.upper(), parts, cutoff=0.5)
            listed = ", ".join(f"{country}-{parts[each]}" for each in near or parts)
            raise ValueError(f"names no region of {country}; try {listed or country}")
        return f"{country}-{parts[part.upper()]}" if part else country

    @model_validator(mode="after")
    def _check_path(self) -> Self:
        if self.step and not self.horizon:
            raise ValueError("--step needs --horizon, which says how far the path goes")
        if self.planned and not self.horizon:
            raise ValueError("--planned needs --horizon; without it, give the fields to --features")
        if not len(set(self.planned)) == len(self.planned) <= MAX_PLANNED_FIELDS:
            raise ValueError(f"--planned takes up to {MAX_PLANNED_FIELDS} fields, each once")
        if not (self.step and self.horizon):
            return self
        given = f"--horizon {format_span(self.horizon)} and --step {format_span(self.step)}"
        if isinstance(self.step, Months) != isinstance(self.horizon, Months):
            raise ValueError(f"{given} must both be in months and years, or neither")
        if self.horizon % self.step:
            raise ValueError(f"{given} must make a whole number of steps")
        if self.steps > MAX_STEPS:
            raise ValueError(f"{given} make {self.steps:,} steps, and the limit is {MAX_STEPS:,}")
        return self
