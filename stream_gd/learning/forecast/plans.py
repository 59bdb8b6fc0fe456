"""Each series' plans: the values of `--planned` fields by time, in a ring that is kept in order."""

import math
from typing import NamedTuple

from stream_gd.learning.events import Floats, Integers, Records
from stream_gd.learning.forecast.seasons import KNOTS
from stream_gd.learning.kernels.compiled import kernel, spliced, subroutine
from stream_gd.learning.storage.pools import Stock, give_back, take

PLAN_PAGE, PLAN_PAGES = 32, 129
MOST_PLANS = PLAN_PAGE * (PLAN_PAGES - 1)  # so that the ring's two ends never share a page
TIME, FIRST_FIELD = range(2)
MIDDLE = (KNOTS - 1) // 2


class Ring:
    head: int
    count: int
    last_label: float  # its time


class Range:
    """The first value stays at the middle knot, so a flag's two values each have one for good."""

    is_known: bool
    first: float
    below: float
    above: float


class Plans(NamedTuple):
    rings: Records  # these three by series
    ranges: Records
    directories: Integers
    pages: Floats
    stock: Stock


@subroutine
def announce(plans: Plans, series: int, time: float, values: Floats) -> bool:
    """Values that are missing leave what was planned. False if there is no room."""
    ring, at = plans.rings[series], _count_before(plans, series, time)
    if at == ring.count or _plan(plans, series, at)[TIME] != time:
        if ring.count >= MOST_PLANS:
            return False
        page = (ring.head + ring.count) // PLAN_PAGE % PLAN_PAGES
        plans.directories[series, page] = plans.directories[series, page] or take(plans.stock)
        for later in range(ring.count, at - 1, -1):
            plan = _changing(plans, series, later)
            for j in range(len(plan)):
                plan[j] = _plan(plans, series, later - 1)[j] if later > at else math.nan
        ring.count += 1
    plan = _changing(plans, series, at)
    plan[TIME] = time
    for field in range(len(values)):
        value, own = values[field], plans.ranges[series, field]
        if not math.isnan(value):
            plan[FIRST_FIELD + field] = value
            own.is_known, own.first = True, own.first if own.is_known else value
            own.below, own.above = (
                max(own.below, own.first - value),
                max(own.above, value - own.first),
            )
    return True


@subroutine
def look_up(plans: Plans, series: int, time: float, near: float, values: Floats) -> None:
    """The nearest plan's values, or NaN."""
    after, found = _count_before(plans, series, time), -1
    for at in range(max(after - 1, 0), min(after + 1, plans.rings[series].count)):
        distance = abs(_plan(plans, series, at)[TIME] - time)
        if distance <= near:
            found, near = at, distance
    for field in range(len(values)):
        values[field] = math.nan if found < 0 else _plan(plans, series, found)[FIRST_FIELD + field]


@kernel
def knot_of(own: Range, value: float) -> float:
    gap = value - own.first
    if gap > 0.0:
        return MIDDLE + (KNOTS - 1 - MIDDLE) * gap / own.above if gap < own.above else KNOTS - 1
    if gap < 0.0:
        return MIDDLE + MIDDLE * gap / own.below if -gap < own.below else 0.0
    return MIDDLE


@subroutine
def forget_before(plans: Plans, series: int, time: float) -> None:
    ring = plans.rings[series]
    while ring.count and _plan(plans, series, 0)[TIME] < time:
        page = ring.head // PLAN_PAGE
        ring.head, ring.count = (ring.head + 1) % (PLAN_PAGE * PLAN_PAGES), ring.count - 1
        if not ring.count or ring.head // PLAN_PAGE != page:
            give_back(plans.stock, plans.directories[series, page])
            plans.directories[series, page] = 0


@spliced
def _plan(plans: Plans, series: int, at: int) -> Floats:
    place = plans.rings[series].head + at
    plan: Floats = plans.pages[
        plans.directories[series, place // PLAN_PAGE % PLAN_PAGES], place % PLAN_PAGE
    ]
    return plan


@spliced
def _changing(plans: Plans, series: int, at: int) -> Floats:
    page = (plans.rings[series].head + at) // PLAN_PAGE % PLAN_PAGES
    plans.stock.touched[plans.directories[series, page]] = True
    return _plan(plans, series, at)


@kernel
def _count_before(plans: Plans, series: int, time: float) -> int:
    low, high = 0, plans.rings[series].count
    while low < high:
        middle = (low + high) // 2
        low, high = (
            (middle + 1, high) if _plan(plans, series, middle)[TIME] < time else (low, middle)
        )
    return int(low)
