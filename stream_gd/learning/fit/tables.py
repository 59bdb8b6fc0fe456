"""The fit of every model: the tables that hold it, and what the rest of the learner asks of it."""

import math
from datetime import timedelta
from typing import Any

import numpy as np

from stream_gd.errors import SettingError
from stream_gd.learning.events import Codes, Flags, Floats, Integers, Records
from stream_gd.learning.fit.auto_window import auto_lengths
from stream_gd.learning.fit.descent import NEVER_REFRESHED, new_solver
from stream_gd.learning.fit.loop import ROWS_PER_STEP, write_statuses
from stream_gd.learning.fit.records import (
    CHAINS,
    MATRICES,
    VECTORS,
    Expanded,
    FitState,
    Fitted,
    Model,
    Models,
    ModelState,
    Note,
    Options,
    Row,
    Watch,
    blank_watches,
    parts_of,
)
from stream_gd.learning.fit.rows import DRAFT
from stream_gd.learning.inputs.columns import Columns
from stream_gd.learning.inputs.steps import Steps
from stream_gd.learning.inputs.zones import shifted
from stream_gd.learning.kernels.compiled import dtype_of, new_record
from stream_gd.learning.kernels.vectors import zeros
from stream_gd.learning.results import Tally
from stream_gd.learning.storage.axes import Array, Axis
from stream_gd.learning.storage.chains import Rows, Stock
from stream_gd.learning.storage.tables import Part, Store

_LINKS = ("previous", "next", "left", "right", "low", "high")
_CHAIN_ENDS = [f"{chain}.{end}" for chain in CHAINS for end in ("first", "last", "root")]


class Fits(Part):
    def __init__(self, store: Store, columns: Columns, pooled: bool = False) -> None:
        super().__init__(store, "fit")
        settings, self._pooled = columns.settings, pooled
        lengths = [settings.window if isinstance(settings.window, int) else 0]
        if settings.window == "auto":
            lengths = auto_lengths(max(3 * columns.numeric, settings.min_samples or 0))
        self.lengths = np.array(lengths, np.int64)
        """Of each count window; a single 0 for the other kinds."""
        self.windows = Axis("window", list(map(str, lengths)))
        self.models, self.rows = store["key"], store["row"]
        self.declare(
            "key",
            states=Array(ModelState, unsaved=_CHAIN_ENDS),
            fits=Array(FitState, (self.windows,), unsaved=("oldest",)),
            watches=Array(Watch, (columns.numeric_axis,)),
        )
        at, values = Array(Row, unsaved=_LINKS), Array(float, (columns.numeric_axis.in_lanes(),))
        self.declare("row", at=at, values=values)
        self.declare("ticket", kept_at=at, kept_values=values)
        self.declare("id", placed=Array(np.int64, refers="row"))
        self._declare_by_column(columns)
        needed = (lengths[-1] + 2 * ROWS_PER_STEP) * self.rows.entry_size + self.models.entry_size
        if needed > store.limit:
            raise SettingError(
                f"--window {settings.window} needs {needed / 2**20:,.1f}MiB, and "
                f"--max-memory is {settings.max_memory.human_readable()}"
            )
        self.stock = new_record(Stock, issued=DRAFT + 1)
        self.rows.use(self.stock.issued)
        self.configure(columns)

    @property
    def blank_state(self) -> Records:
        return self._blank.state

    def prepare(self, steps: Steps) -> Steps:
        self.rows.reserve(self.rows.used + ROWS_PER_STEP * len(steps.actions))
        if not self._blank.options.lags_by_time:
            return steps
        lags: Any = self.columns.settings.lags
        return steps._replace(
            lag_times=shifted(steps.times, lags, self.columns.settings.timezone, -1)
        )

    def collect(self, tally: Tally) -> None:
        """Move what the guards have counted into a tally."""
        notes, names = self._blank.notes, (self.columns.settings.target, *self.columns.names)
        for name in ("held_released", "held_discarded"):
            if count := int(self.stock[name]):
                tally.incidents[name], self.stock[name] = count, 0
        for column, (missing, code) in enumerate(notes.tolist()):
            if missing:
                tally.missing[names[column]] = missing
            if code == code:
                tally.codes[names[column], code] = 1
        notes[:] = (0, math.nan)

    def blank_fitted(self, count: int) -> Fitted:
        width, emits = self.columns.width, self.columns.settings.emit_weights
        return Fitted(
            outcomes=np.empty(count, np.uint8),
            statuses=np.zeros(count, np.uint8),
            predictions=np.full(count, math.nan),
            imputed=np.zeros(count, np.bool_),
            extrapolated=np.zeros(count, np.bool_),
            label_ranges=np.empty((count, 2)),
            columns=np.empty((count, width)),
            weights=np.full((count * emits, width), math.nan),
        )

    def arrays(self) -> Models:
        """Good until a table grows."""
        rows, kept = (
            Rows(
                self[f"{name}at"], self[f"{name}values"], self[f"{name}levels"], touched, self.stock
            )
            for name, touched in (("", self.rows.touched), ("kept_", self.store["ticket"].touched))
        )
        return Models(
            self._blank.options,
            self.lengths,
            self._lags,
            self.columns.fields,
            **self.declared("key", "id"),
            blank=self._blank,
            rows=rows,
            kept=kept,
            solver=self.solver,
            expanded=self._expanded,
        )

    def parts(self) -> dict[str, Floats]:
        """The fits' vectors and matrices by name, indexed by model and window."""
        return parts_of(self["sums"][: self.models.used], len(self.columns))

    def statuses(self, slots: Integers) -> Codes:
        statuses = np.empty(len(slots), np.uint8)
        write_statuses(self["states"], self["fits"], slots, statuses)
        return statuses

    def clear(self, slots: slice) -> None:
        """Make models that have seen nothing, where there were none."""
        self["states"][slots] = self._blank.state
        self["fits"][slots, 0] = self._blank.fits[0]
        self["sums"][slots, 0, : len(VECTORS)] = self._blank.sums[0]
        self["watches"][slots] = self._blank.watches

    def change_levels(self, columns: Columns) -> None:
        """Give every model the columns of newly found levels, or take those of unused ones."""
        old, fits = self.columns, self["fits"][: self.models.used]
        if len(columns) < len(old):
            absorb_columns(fits, self.parts(), columns.axis.places_of(old.axis.labels) < 0)
        self._declare_by_column(columns)
        self.configure(columns)
        self.parts()["weights"][..., len(old) :] = columns.settings.initial_weight
        self.models.touch(slice(self.models.used))

    def configure(self, columns: Columns) -> None:
        """Derive what the kernels need from the settings and the columns."""
        self.columns, settings = columns, columns.settings
        self.store.moves += 1
        window, half_life = _seconds(settings.window), _seconds(settings.half_life)
        weights = len(columns.names) + settings.intercept
        options = new_record(
            Options,
            features=len(settings.features),
            columns=len(columns),
            keeps_rows=settings.window != "all",
            window_seconds=window,
            half_life_seconds=half_life,
            reach=0.0 if self._pooled else settings.reach,
            decay=0.5 ** (1 / settings.half_life) if isinstance(settings.half_life, int) else 0,
            lags_by_time=any(map(_seconds, settings.lags)),
            min_samples=settings.min_samples or min(2 * weights, self.lengths[-1] or 2 * weights),
            holds_outliers=settings.outliers == "hold",
            fills=settings.incomplete == "fill",
            pooled=self._pooled,
        )
        self.solver = new_solver(
            columns.references,
            rate=0 if settings.learning_rate == "auto" else settings.learning_rate,
            **settings.model_dump(include={"intercept", "l1", "l2", "iterations"}),
        )
        self._lags = np.array([_seconds(lag) or lag for lag in settings.lags], np.float64)
        self._expanded = Expanded(*zeros((2, columns.width)))

        empty = dict.fromkeys(("high", "recent_high", "newest"), -math.inf)
        state = new_record(ModelState, live_windows=1, low=math.inf, recent_low=math.inf, **empty)
        fits, sums = np.zeros(1, dtype_of(FitState)), np.zeros((1, len(VECTORS), columns.width))
        fits["stale"], fits["intercept"] = True, settings.initial_weight * settings.intercept
        fits["since_refresh"] = NEVER_REFRESHED
        weights_at = VECTORS.index("weights")
        sums[0, weights_at, : len(columns)], sums[0, weights_at, 0] = settings.initial_weight, -1.0
        watches, notes = blank_watches(columns.numeric), np.zeros(columns.numeric, dtype_of(Note))
        notes["code"] = math.nan
        self._blank = Model(options, state, fits, sums, watches, notes)

    def _declare_by_column(self, columns: Columns) -> None:
        lanes = columns.axis.in_lanes()
        block = self.windows, lanes.block(VECTORS, MATRICES), lanes
        levels = Array(np.int64, (columns.category_axis,), refers=columns.axis)
        self.declare("key", sums=Array(float, block, matrices=len(MATRICES)))
        self.declare("row", levels=levels)
        self.declare("ticket", kept_levels=levels)


def absorb_columns(fits: Records, parts: dict[str, Floats], leaving: Flags) -> None:
    """A column's sums do not depend on the others', so its mean effect can join the intercept."""
    effects = parts["weights"] * (parts["origin"] + parts["mean"])
    fits["intercept"] += effects[..., leaving].sum(axis=-1)
    fits["stale"], fits["next_rebuilt"] = True, 0


def _seconds(span: object) -> float:
    return span.total_seconds() if isinstance(span, timedelta) else 0.0
