"""Settings as people type them: `a,b` for a list, `6h` for a duration."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, PlainSerializer, PlainValidator

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_MONTHS, _MEAN_MONTH = {"mo": 1, "y": 12}, timedelta(seconds=2_629_746)
_CALENDAR = re.compile(r"(\d{1,4}) ?(mo|y)")
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?) ?(ms|[smhdw])")
_LONGEST = 100 * 365 * _SECONDS["d"]


class Months(timedelta):
    """Calendar months. Where only a length is needed, it is their mean length."""

    @classmethod
    def of(cls, months: int) -> "Months":
        return cls(seconds=months * _MEAN_MONTH.total_seconds())

    @property
    def months(self) -> int:
        return round(self / _MEAN_MONTH)


def split_names(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(",") if part.strip())


def split_list(value: object) -> object:
    return split_names(value) if isinstance(value, str) else value


def parse_duration(value: object) -> timedelta:
    if match := _CALENDAR.fullmatch(str(value).strip()):
        value = Months.of(int(match[1]) * _MONTHS[match[2]])
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif match := _DURATION.fullmatch(str(value).strip()):
        seconds = float(match[1]) * _SECONDS[match[2]]
    else:
        seconds = 0
    if not 0.001 <= seconds <= _LONGEST:
        raise ValueError("must be a duration such as 500ms, 30s, 15m, 6h, 7d, 3mo or 1y")
    return value if isinstance(value, Months) else timedelta(seconds=seconds)


def parse_span(value: object) -> int | timedelta:
    """A number of events, or a duration."""
    if str(value).strip().isdecimal() and int(str(value)) > 0:
        return int(str(value))
    try:
        return parse_duration(value)
    except ValueError:
        raise ValueError("must be a number of events above 0, or a duration such as 6h") from None


def format_span(span: int | timedelta | str) -> int | str:
    """The shortest text that parses back to `span`."""
    if not isinstance(span, timedelta):
        return span
    if isinstance(span, Months):
        return f"{span.months}mo" if span.months % 12 else f"{span.months // 12}y"
    for unit in ("d", "h", "m", "s"):
        count, rest = divmod(span, timedelta(seconds=_SECONDS[unit]))
        if not rest:
            return f"{count}{unit}"
    return f"{span.total_seconds():f}".rstrip("0") + "s"


@dataclass(frozen=True)
class Repeatable:
    """Marks text that holds several values, so that its flag may be repeated as a list's may."""

    separator: str = ","
    placeholder: str = "A,B"


Names = Annotated[tuple[str, ...], BeforeValidator(split_list)]
Duration = Annotated[timedelta, PlainValidator(parse_duration), PlainSerializer(format_span)]
Span = Annotated[int | timedelta, PlainValidator(parse_span), PlainSerializer(format_span)]
