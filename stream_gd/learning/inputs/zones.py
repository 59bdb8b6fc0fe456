"""Time zones, for whole columns of seconds since the epoch."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np

from stream_gd.config.values import Months
from stream_gd.learning.events import Floats, Integers

_DAY = 86400
_EPOCH = datetime(1970, 1, 1)
_CALENDAR = (-62_135_000_000, 253_402_000_000)  # the years 1 to 9999, less a few days


def wall_clock(seconds: Floats, zone: str) -> Floats:
    """What the zone's clocks show at these instants. NaN outside the calendar."""
    if zone != "UTC":
        local = ZoneInfo(zone)
        seconds = seconds + _offsets(seconds, lambda utc: utc.replace(tzinfo=UTC).astimezone(local))
    return np.where((seconds > _CALENDAR[0]) & (seconds < _CALENDAR[1]), seconds, np.nan)


def instants(wall: Floats, zone: str) -> Floats:
    """When the zone's clocks show these times."""
    if zone == "UTC":
        return wall
    return wall - _offsets(wall, lambda shown: shown.replace(tzinfo=ZoneInfo(zone)))


def shifted(times: Floats, spans: Sequence[timedelta], zone: str, sign: int = 1) -> Floats:
    """By time and span, so much later. Whole days and months keep to the zone's clocks."""
    seconds = sign * np.array([span.total_seconds() for span in spans])
    months = sign * np.array([span.months if isinstance(span, Months) else 0 for span in spans])
    plain, by_clock = times[:, None] + seconds, (months != 0) | (seconds % _DAY == 0)
    if len(spans) > 1 and sign > 0:  # the steps of a path are even, even across a change of clocks
        by_clock &= by_clock[0]
    if not (months.any() or (by_clock.any() and seconds.any() and zone != "UTC")):
        return np.asarray(plain)
    wall = wall_clock(times, zone)[:, None]
    later = np.where(months != 0, _months_later(wall, months), wall + seconds)
    later = instants(later.ravel(), zone).reshape(later.shape)
    return np.where(by_clock & ~np.isnan(later), later, plain)


def _months_later(wall: Floats, months: Integers) -> Floats:
    """The last day of a month leads to the last day of another."""
    days = (np.nan_to_num(wall) // _DAY).astype(np.int64).astype("M8[D]")
    month = days.astype("M8[M]")
    first, last = (month + months).astype("M8[D]"), (month + months + 1).astype("M8[D]") - 1
    later = np.minimum(first + (days - month.astype("M8[D]")), last)
    later = np.where((days + 1).astype("M8[M]") > month, last, later)
    return np.asarray(wall + (later - days).astype(np.int64) * _DAY)


def _offsets(seconds: Floats, place: Callable[[datetime], datetime]) -> Floats:
    """The zone is asked twice for each day, and for each row only on a day that it changes."""

    def ask(times: Floats) -> Floats:
        moments = (place(_EPOCH + timedelta(seconds=each)) for each in times.tolist())
        return np.array([(each.utcoffset() or timedelta()).total_seconds() for each in moments])

    seconds = np.nan_to_num(seconds).clip(*_CALENDAR)
    days, rows = np.unique(seconds // _DAY * _DAY, return_inverse=True)
    offsets: Floats = ask(days)[rows]
    changing = offsets != ask(days + _DAY)[rows]
    offsets[changing] = ask(seconds[changing])
    return offsets
