"""Which holiday each time falls on, by `--holidays`."""

import zlib
from datetime import date, timedelta
from functools import cache, lru_cache

import numpy as np

from stream_gd.config.forecast import holiday_calendar
from stream_gd.learning.events import Floats, Integers
from stream_gd.learning.kernels.calendar import DAY, EPOCH_WEEKDAY, SUNDAY

HOLIDAYS = 64  # numbers, of which 0 is for other days
_USUAL_YEARS = range(2015, 2031)
_EPOCH = date(1970, 1, 1)


def holiday_numbers(local_times: Floats, region: str | None) -> Integers:
    if not region:
        return np.zeros(local_times.shape, np.int64)
    days, places = np.unique(np.nan_to_num(local_times) // DAY, return_inverse=True)
    dates = (_EPOCH + timedelta(days=day) for day in days.tolist())
    numbers = np.array([_year(region, each.year).get(each, 0) for each in dates], np.int64)
    return numbers[places].reshape(local_times.shape)


def as_sundays(local_times: Floats, region: str | None) -> Floats:
    """With each holiday moved to the Sunday of its week."""
    if not region:
        return local_times
    until_sunday = SUNDAY - (local_times // DAY + EPOCH_WEEKDAY) % 7
    return np.asarray(local_times + DAY * until_sunday * (holiday_numbers(local_times, region) > 0))


@lru_cache(4096)
def _year(region: str, year: int) -> dict[date, int]:
    usual = _usual_numbers(region)
    return {day: usual.get(name) or _hashed(name) for day, name in _names(region, [year]).items()}


@cache
def _usual_numbers(region: str) -> dict[str, int]:
    """By a hash, so that a release of the calendar that adds a holiday moves few others."""
    numbers: dict[str, int] = {}
    for name in dict.fromkeys(_names(region, _USUAL_YEARS).values()):
        turn = ((_hashed(name) + tries - 1) % (HOLIDAYS - 1) + 1 for tries in range(HOLIDAYS))
        numbers[name] = next((n for n in turn if n not in numbers.values()), _hashed(name))
    return numbers


def _names(region: str, years: range | list[int]) -> dict[date, str]:
    return dict(sorted(holiday_calendar(region, years).items()))


def _hashed(name: str) -> int:
    return zlib.crc32(name.encode()) % (HOLIDAYS - 1) + 1
