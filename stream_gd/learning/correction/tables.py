"""The correction of every series: the state that the families share, and the families."""

from typing import Any

import numpy as np

from stream_gd.learning.correction.calibration import PARAMETERS, Calibration
from stream_gd.learning.correction.families import FAMILIES, linked
from stream_gd.learning.correction.family import input_axis
from stream_gd.learning.correction.history import SCALES, History, Question
from stream_gd.learning.correction.loop import Corrected, Correctors, Scratch
from stream_gd.learning.correction.stacking import FIRST_SIGNALS, VECTORS, Stack, solve_all
from stream_gd.learning.fit.descent import new_solver
from stream_gd.learning.inputs.columns import Columns
from stream_gd.learning.kernels.vectors import zeros
from stream_gd.learning.storage.axes import Array, Axis
from stream_gd.learning.storage.saved import Saved
from stream_gd.learning.storage.tables import Part, Store, as_bytes


def blank_corrected(steps: int, cells: int = 0, signals: int = 0) -> Corrected:
    return Corrected(
        corrections=np.zeros(steps),
        estimates=np.full(steps, np.nan),
        forecasts=np.full(steps, np.nan),
        stale=np.zeros(steps, np.bool_),
        cells=np.zeros((steps, cells), np.int64),
        new_cells=np.zeros((steps, cells), np.bool_),
        contributions=np.zeros((steps, signals)),
    )


class Corrections(Part):
    def __init__(self, store: Store, columns: Columns) -> None:
        super().__init__(store, "correction")
        self._timed = columns.settings.correction_is_timed
        self.families = [family(store, columns) for family in FAMILIES]
        self.pools = [pool for family in self.families for pool in family.pools]
        link = Axis("link parameter", PARAMETERS)
        names = (*FIRST_SIGNALS, *(name for family in self.families for name in family.signals))
        self.signals = names[1:]
        self._axis, inputs = Axis("signal", names).in_lanes(), input_axis(columns)
        self.declare(
            "series",
            histories=Array(History),
            scales=Array(float, (SCALES, inputs)),
            stacks=Array(Stack),
            sums=Array(float, (self._axis.block(VECTORS, ["comoments"]), self._axis), matrices=1),
            calibrations=Array(Calibration),
            links=Array(float, (link.block(["values"], ["certainty"]), link)),
        )
        self.declare("ticket", questions=Array(Question), asked=Array(float, (self._axis,)))
        width, solver = len(self._axis.labels), np.zeros(len(names), np.bool_)
        vectors: list[Any] = [*zeros((2, len(inputs.labels))), *zeros((2, width))]
        self._scratch = Scratch(
            np.zeros(1 + columns.numeric),
            *vectors,
            solver=new_solver(solver, intercept=True, iterations=1),
            sums=zeros((2 + width, width)),
            slopes=np.zeros((2, len(PARAMETERS))),
        )  # type: ignore[misc]

    def blank(self, steps: int, explain: bool = False) -> Corrected:
        cells = sum(family.cells for family in self.families)
        return blank_corrected(steps, cells, explain * (2 + len(self.signals)))

    def arrays(self, columns: Columns) -> Correctors:
        """Good until a table grows."""
        return Correctors(
            self._timed,
            columns.fields,
            **self.declared(),
            families=linked(self.families, len(FIRST_SIGNALS)),
            series_bytes=self._bytes_in("series"),
            level_bytes=self._bytes_in("level"),
            scratch=self._scratch,
        )

    def adapt(self, saved: Saved, old: Columns) -> None:
        """With time for counts or the reverse, every moment would mean something else."""
        if old.settings.correction_is_timed != self._timed:
            saved.drop(f"{self.name}/")

    def restore(self, saved: Saved) -> None:
        """The weights of the signals that remain take over from those that are gone."""
        for pool in self.pools:
            pool.restore()
        for family in self.families:
            family.restore(saved)
        if not set(saved.labels.get(self._axis.name, ())) <= {None, *self._axis.labels}:
            count = self.store["series"].used
            solve_all(
                self["stacks"][:count], self["sums"], self._scratch.sums, self._scratch.solver
            )

    def _bytes_in(self, table: str) -> tuple[Any, ...]:
        arrays = [each for part in (self, *self.families) for each in part.declared(table).values()]
        return tuple(map(as_bytes, arrays or [np.zeros((len(self.store[table].touched), 0))]))
