"""Dates, for kernels."""

import math

from stream_gd.learning.kernels.compiled import kernel

HOUR, DAY, WEEK, YEAR = 3600.0, 86_400.0, 604_800.0, 365.2425 * 86_400.0
MONTH = YEAR / 12
EPOCH_WEEKDAY, SATURDAY, SUNDAY = 3, 5, 6
LAST_DAY = 30


@kernel
def first_day_of(month: int) -> int:
    """Both are counted from January 1970. Years start in March here, so that leap days end them."""
    year, since_march = 1970 + (month - 2) // 12, (month - 2) % 12
    return (
        365 * year + year // 4 - year // 100 + year // 400 + (153 * since_march + 2) // 5 - 719_468
    )


@kernel
def date_of(local_time: float) -> tuple[int, int]:
    """The month since January 1970, and its day from 0. Every month's last day is `LAST_DAY`."""
    day = math.floor(local_time / DAY)
    month = math.floor((local_time + 3 * DAY) / MONTH)
    month -= int(first_day_of(month) > day)
    return month, LAST_DAY if day + 1 == first_day_of(month + 1) else day - first_day_of(month)


@kernel
def weekdays_in(month: int) -> int:
    """Mondays to Fridays."""
    count = 20
    for day in range(first_day_of(month) + 28, first_day_of(month + 1)):
        count += int((day + EPOCH_WEEKDAY) % 7 < SATURDAY)
    return count
