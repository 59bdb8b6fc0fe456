"""The spread of every model: its state, and what the learner asks of it."""

import math

import numpy as np

from stream_gd.learning.correction.history import SCALES
from stream_gd.learning.events import Floats, Integers
from stream_gd.learning.inputs.columns import Columns
from stream_gd.learning.kernels.compiled import dtype_of, new_record
from stream_gd.learning.kernels.robust import ROUNDING, TINY
from stream_gd.learning.spread.factors import BANDS, MEMORY, Factor
from stream_gd.learning.spread.loop import Scored, Scorers
from stream_gd.learning.spread.noise import FIRST_LABELS
from stream_gd.learning.spread.quantiles import (
    CONSTANT,
    LABELS,
    LEVEL_FACTORS,
    TERMS,
    Quantiles,
    first_guess,
)
from stream_gd.learning.spread.records import Answer, Bounds, ErrorTotals, Noise
from stream_gd.learning.storage.axes import Array, Axis
from stream_gd.learning.storage.saved import Saved
from stream_gd.learning.storage.tables import Part, Store, as_bytes


class Spreads(Part):
    def __init__(self, store: Store, columns: Columns) -> None:
        super().__init__(store, "spread")
        settings = columns.settings
        self.levels, ends = settings.quantile_levels, settings.interval_levels
        self._quantiles = Part(store, "quantiles")
        self._declare_quantiles(columns)
        self.declare(
            "key", noise=Array(Noise), bands=Array(Factor, (Axis.numbered("band", BANDS),))
        )
        self.declare("cell", cell_factors=Array(Factor))
        self.declare("level", level_factors=Array(Factor))
        self.declare("ticket", answers=Array(Answer))
        self.totals = new_record(ErrorTotals)
        low, high = settings.clip if isinstance(settings.clip, tuple) else (-math.inf, math.inf)
        self._bounds = new_record(
            Bounds,
            **dict(zip(("lower", "upper"), map(self.levels.index, ends), strict=False)),
            clip_to_labels=settings.clip == "auto",
            clip_low=low,
            clip_high=high,
            corrects=settings.corrects,
            takes_forecasts=bool(settings.horizon),
        )

    def arrays(self) -> Scorers:
        """Good until a table grows."""
        own = Quantiles(
            np.array(self.levels, float), **self._quantiles.declared(), entries=self._entries
        )
        by_key = [*self.declared("key").values(), *self._quantiles.declared("key").values()]
        return Scorers(
            self._bounds,
            self.totals,
            **self.declared(),
            quantiles=own,
            key_bytes=tuple(map(as_bytes, by_key)),
        )

    def blank(self, steps: int) -> Scored:
        answers, quantiles = (
            np.empty(steps, dtype_of(Answer)),
            np.full((steps, len(self.levels)), math.nan),
        )
        return Scored(answers, quantiles, np.empty(steps), np.empty(steps, np.bool_))

    def errors(self, slots: Integers) -> tuple[Floats, Floats]:
        """The recent and the usual ones. NaN where nothing has been scored."""
        noise = self["noise"][slots]
        unknown = np.where(noise["scored"] > 0, 0.0, math.nan)
        return noise["recent_error"] + unknown, noise["usual_error"] + unknown

    def error_ratios(self) -> Floats:
        """By slot, the recent error over the usual one. NaN where nothing has been scored."""
        noise = self["noise"][: self.store["key"].used]
        rounding = ROUNDING * (np.abs(noise["mean_label"]) + noise["spread"]) + TINY
        recent, usual = (
            np.maximum(noise[name], rounding) for name in ("recent_error", "usual_error")
        )
        return np.where(noise["scored"] > 0, recent / usual, math.nan)

    def adapt(self, saved: Saved) -> None:
        """Earlier releases kept bare factors, and for an interval each model's latest errors."""
        if (told := saved.arrays.get("quantiles/told")) is not None:  # but not of a new level
            levels = Axis("told quantile", self._weights[0].labels)
            places = saved.axis("quantile").places_of(levels.labels)
            told = np.pad(told, ((0, 0), (0, 1)), constant_values=math.nan)
            saved.put("quantiles/told", told.take(places, 1, mode="wrap"), "ticket", levels)
        for name in ("spread/bands", "spread/cell_factors", "spread/level_factors"):
            if name in saved.arrays and not saved[name].dtype.names:
                factors = np.full(saved[name].shape, MEMORY, dtype_of(Factor))
                factors["excess"], saved.arrays[name] = saved[name], factors
        if (
            (errors := saved.arrays.get("spread/errors")) is not None
            and errors.size
            and self.levels
        ):
            counts = saved["spread/errors_seen"].clip(0, errors.shape[2])[:, None]
            ranks = ((counts - 1).clip(0) * np.array(self.levels)).round().astype(np.int64)
            found = np.take_along_axis(errors[:, 1], ranks, 1) - list(map(first_guess, self.levels))
            weights = np.zeros((*ranks.shape, len(TERMS)))
            weights[..., LABELS], weights[..., CONSTANT] = counts, found * (counts >= FIRST_LABELS)
            saved.put("quantiles/weights", weights, "key", *self._weights)

    def _declare_quantiles(self, columns: Columns) -> None:
        levels = Axis("quantile", list(map(repr, self.levels)))
        numeric = Axis("scaled column", columns.numeric_axis.labels if self.levels else ())
        factors = [f"{column} {band}" for column in numeric.labels for band in range(BANDS)]
        fields = len(columns.settings.categorical) * bool(self.levels)
        factors += [f"level {level}" for level in range(LEVEL_FACTORS if fields else 0)]
        self._weights, self._entries = (
            (levels, Axis("term", TERMS)),
            np.zeros(len(numeric.labels) + fields, np.int64),
        )
        self._quantiles.declare(
            "key",
            weights=Array(float, self._weights),
            scales=Array(float, (SCALES, numeric)),
            factors=Array(Factor, (Axis("factor", factors),)),
        )
        self._quantiles.declare("ticket", told=Array(float, (levels,)))
