"""The forecast of every series: its state, and what the learner asks of it."""

import math
from collections import Counter
from itertools import accumulate
from typing import Any

import numpy as np

from stream_gd.config.model import ModelSettings
from stream_gd.config.values import format_span
from stream_gd.learning.document import SeasonProfile
from stream_gd.learning.events import Floats, Records
from stream_gd.learning.forecast.anchors import RING, anchor_steps, first_guess
from stream_gd.learning.forecast.dates import YEAR_DAYS, YEAR_WEEKS
from stream_gd.learning.forecast.loop import FIRST_QUANTILE, MEAN, UNPLANNED, Event, Totals, Tracks
from stream_gd.learning.forecast.plans import MOST_PLANS, PLAN_PAGE, PLAN_PAGES, Plans, Range, Ring
from stream_gd.learning.forecast.records import (
    CELL,
    SIGNALS,
    SMOOTHERS,
    VISITS,
    Anchor,
    Forecaster,
    Forecasters,
    Habit,
    MonthDay,
    Question,
    Scratch,
    Smoother,
    Track,
)
from stream_gd.learning.forecast.seasons import (
    KNOTS,
    MONTHLY,
    MONTHS,
    MOST_SEASONAL_VISITS,
    PAGE,
    SLOTS,
    WEEKLY,
    WEEKS,
    Layout,
    Visit,
    further_periods,
    tables_of,
    turns_since_first,
)
from stream_gd.learning.forecast.smoothing import STEADY
from stream_gd.learning.inputs.columns import label_of
from stream_gd.learning.inputs.holidays import HOLIDAYS
from stream_gd.learning.kernels.calendar import LAST_DAY, MONTH, WEEK, YEAR, date_of
from stream_gd.learning.kernels.compiled import dtype_of, new_record
from stream_gd.learning.kernels.vectors import zeros
from stream_gd.learning.storage.axes import Array, Axis
from stream_gd.learning.storage.pools import Pool
from stream_gd.learning.storage.saved import Saved, require
from stream_gd.learning.storage.tables import Part, Store, as_bytes

LATEST_TIME = 1e12  # seconds, past the year 9999


class Forecasts(Part):
    def __init__(self, store: Store, settings: ModelSettings) -> None:
        super().__init__(store, "forecast")
        self._settings, tables = settings, tables_of(settings)
        steps, leads = anchor_steps(settings.steps), settings.leads
        names = ["first", *(str(format_span(leads[step - 1])) for step in steps[1:])]
        # A lone step may be many events ahead, and a late label keeps its question waiting.
        is_short = (settings.step or not settings.horizon) and not settings.id
        rings = [0, *(min(step, RING) if is_short else RING for step in steps[1:])]
        waiting = [
            f"{name} {at}" for name, ring in zip(names, rings, strict=True) for at in range(ring)
        ]
        pages = [f"{name} {at}" for name, cells in tables.items() for at in range(cells // PAGE)]
        self._declare(
            Axis("anchor", names), Axis("waiting question", waiting), Axis("cell page", pages)
        )
        periods = [each.total_seconds() for each in further_periods(settings)]
        visits = MOST_SEASONAL_VISITS + len(periods) + 2 * len(settings.planned)
        self.pools = [
            Pool(store, "forecaster", 1, 1),
            Pool(store, "cell page", 2 * visits, len(pages)),
            Pool(store, "plan page", bool(settings.planned), PLAN_PAGES),
        ]
        self["totals"]["step"] = leads[0].total_seconds()
        first_period = sum(tables.values()) - SLOTS * len(periods)
        self._shared: dict[str, Any] = {
            "layout": new_record(
                Layout,
                has_seasons=settings.seasons != (),
                planned=first_period - KNOTS * len(settings.planned),
                periods=first_period,
            ),
            "periods": np.array(periods, float),
            "anchor_steps": np.array(steps),
            "leads": np.array([0.0, *(leads[step - 1].total_seconds() for step in steps[1:])]),
            "rings": np.array([0, *accumulate(rings)]),
            "levels": np.array(self.levels, float),
            "first_guesses": np.array(list(map(first_guess, self.levels)), float),
            "scratch": Scratch(
                np.zeros(visits + 1, dtype_of(Visit)),
                np.zeros(len(settings.planned)),
                *np.zeros((3, SMOOTHERS)),
                np.zeros(1),
                np.zeros(1, dtype_of(Question)),
                *zeros((2, len(SIGNALS))),
                np.zeros(len(steps), dtype_of(Habit)),
            ),  # type: ignore[call-arg]
        }

    @property
    def levels(self) -> tuple[float, ...]:
        """Without a horizon, the quantiles are the spread's."""
        return self._settings.quantile_levels if self._settings.horizon else ()

    def arrays(self) -> Tracks:
        """Good until a table grows."""
        stock, page_stock, plan_stock = (pool.stock() for pool in self.pools)
        own = self.declared("forecaster")
        given: dict[str, Any] = own | self._shared
        forecasters = Forecasters(
            **given,
            cells=self["cells"],
            stock=stock,
            page_stock=page_stock,
            entry_bytes=tuple(map(as_bytes, own.values())),
        )
        planned = (self[name] for name in ("rings", "ranges", "plan_directories", "plans"))
        return Tracks(
            self["totals"][0],
            self["tracks"],
            self["events"],
            tuple(map(as_bytes, self.declared("series").values())),
            forecasters,
            Plans(*planned, plan_stock),  # type: ignore[call-arg, arg-type]
        )

    def blank(self, events: int) -> Floats:
        return np.full((events, self._settings.steps, FIRST_QUANTILE + len(self.levels)), math.nan)

    def named(self, paths: Floats, times: Floats) -> Records:
        """As `Results.path` has them."""
        settings, quantiles = self._settings, paths[..., FIRST_QUANTILE:]
        fields: dict[str, Any] = {"time": times, "prediction": paths[..., MEAN]}
        for name, level in zip(("lower", "upper"), settings.interval_levels, strict=False):
            fields[name] = quantiles[..., self.levels.index(level)]
        if settings.quantiles:
            fields["quantiles"] = quantiles[..., list(map(self.levels.index, settings.quantiles))]
        if settings.planned:
            fields["unplanned"] = paths[..., UNPLANNED] == 1.0
        named = np.empty(times.shape, [(name, a.dtype, a.shape[2:]) for name, a in fields.items()])
        for name, column in fields.items():
            named[name] = column
        return named

    def collect(self, incidents: Counter[str]) -> None:
        incidents += Counter(plan_refused=int(self["totals"][0].plans_refused))
        self["totals"]["plans_refused"] = 0

    def yearly_profile(self, series: int) -> SeasonProfile | None:
        """If its events are a week or more apart, so that no shorter season means anything."""
        entry = self["tracks"][series].forecaster
        own, clock = self["at"][entry], self["at"][entry].clock
        if clock.spacing < WEEKLY or self._settings.seasons == ():
            return None
        first, count, length = WEEKS, YEAR_WEEKS, WEEK
        slot = int(clock.latest % YEAR // (YEAR / count))
        if clock.spacing >= MONTHLY:
            first, count, length, slot = MONTHS, 12, MONTH, date_of(clock.latest)[0] % 12
        latest = turns_since_first(clock, clock.latest, length)
        cells = self["cells"][self["directories"][entry]].reshape(-1, len(CELL))
        cells = cells[first + (np.arange(count) + latest - slot) % count]
        means = (own.first_label + cells[:, STEADY]) * (1 + self["smoothers"][entry, STEADY].level)
        return SeasonProfile(
            YEAR / count, np.where(cells[:, VISITS], means, np.array(None)).tolist()
        )

    def restore(self, saved: Saved) -> None:
        for pool in self.pools:
            pool.restore()
        rings, own = (
            self["rings"][: self.store["series"].used],
            self["at"][: self.store["forecaster"].used],
        )
        if not self._settings.planned:
            rings[:] = 0
        if "plan value" in saved.labels:  # nothing has been announced of a new field
            new = saved.axis("plan value").places_of(self._plan_values.labels) < 0
            self["plans"][: self.store["plan page"].used, :, new] = math.nan
        events = self["events"][: self.store["id"].used]
        require((events["holiday"] >= 0) & (events["holiday"] < HOLIDAYS), "a holiday is unknown")
        require(~(np.abs(events["local_time"]) > LATEST_TIME), "a waiting event has no time")
        events["holiday"] *= bool(self._settings.holidays)
        in_ring = (rings["head"] >= 0) & (rings["head"] < PLAN_PAGE * PLAN_PAGES)
        require(in_ring & (rings["count"] >= 0) & (rings["count"] <= MOST_PLANS), "a plan is lost")
        require(
            np.abs([own["clock"]["first"], own["clock"]["latest"]]) < LATEST_TIME,
            "a series has no time",
        )

    def _declare(self, anchors: Axis, waiting: Axis, pages: Axis) -> None:
        settings, signals = self._settings, Axis("forecast signal", SIGNALS)
        planned = Axis("planned field", [label_of(settings, name) for name in settings.planned])
        plan_pages = Axis.numbered("plan page number", PLAN_PAGES * bool(settings.planned))
        self.declare("learner", totals=Array(Totals, unsaved=("step",)))
        self.declare("id", events=Array(Event, refers={"series": "series"}))
        self.declare(
            "series",
            tracks=Array(Track, refers={"forecaster": "forecaster"}),
            rings=Array(Ring),
            ranges=Array(Range, (planned,)),
            plan_directories=Array(np.int32, (plan_pages,), refers="plan page"),
        )
        self.declare(
            "forecaster",
            at=Array(Forecaster),
            smoothers=Array(Smoother, (Axis("smoother", SIGNALS[:SMOOTHERS]),)),
            directories=Array(np.int32, (pages,), refers="cell page"),
            month_days=Array(MonthDay, (Axis.numbered("day of the month", LAST_DAY + 1),)),
            year_days=Array(np.float32, (Axis.numbered("day of the year", YEAR_DAYS),)),
            year_levels=Array(np.float32, (Axis.numbered("week of the year", YEAR_WEEKS),)),
            anchors=Array(Anchor, (anchors,)),
            sums=Array(float, (anchors, signals, signals)),
            weights=Array(float, (anchors, signals)),
            shifts=Array(float, (anchors, Axis("forecast quantile", list(map(repr, self.levels))))),
            waiting=Array(Question, (waiting,)),
            waiting_signals=Array(float, (waiting, signals)),
        )
        cells = Axis.numbered("cell in page", PAGE), Axis("cell value", CELL)
        self.declare("cell page", cells=Array(float, cells))
        self._plan_values = Axis("plan value", ("time", *planned.labels))
        places = Axis.numbered("plan in page", PLAN_PAGE)
        self.declare("plan page", plans=Array(float, (places, self._plan_values)))
