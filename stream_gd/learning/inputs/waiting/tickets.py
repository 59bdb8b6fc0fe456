"""The tickets, as state. Each stage keeps what it needs of a waiting answer in their table."""

from collections import Counter
from typing import Any

import numpy as np

from stream_gd.learning.events import Floats, Integers
from stream_gd.learning.inputs.columns import Columns
from stream_gd.learning.inputs.series import Identities
from stream_gd.learning.inputs.steps import Action, Planned, Steps, follow_plan
from stream_gd.learning.inputs.waiting.pairing import (
    Ended,
    Outlook,
    Ticket,
    Totals,
    Waiting,
    pair,
    relink,
)
from stream_gd.learning.kernels.compiled import dtype_of, new_record
from stream_gd.learning.storage.axes import Array
from stream_gd.learning.storage.chains import Rows, Stock
from stream_gd.learning.storage.saved import require
from stream_gd.learning.storage.tables import Part, Store

_LINKS = ("serial", "previous", "next", "left", "right")
_BLANK, _NO_OUTLOOKS = new_record(Outlook), np.zeros(0, dtype_of(Outlook))
_NO_VALUES = np.zeros((0, 0))


class Tickets(Part):
    def __init__(self, store: Store, columns: Columns) -> None:
        super().__init__(store, "waiting")
        settings = columns.settings
        self.declare("learner", totals=Array(Totals, unsaved=("horizon", "most", "forecasts")))
        self.declare(
            "ticket",
            at=Array(
                Ticket, refers={"slot": "key", "series": "series", "entry": "id"}, unsaved=_LINKS
            ),
            groups=Array(np.int64, (columns.group_axis,), refers="level"),
        )
        self.declare("id", claims=Array(np.int64, saved=False))
        for table in ("key", "series", "level"):
            self.declare(table, **{f"{table}_born": Array(np.int64)})
        outlook = Array(Outlook, unsaved=("forecasts",))
        self._outlooks = {"by_key": settings.horizon, "by_series": columns.may_split}
        for name, is_needed in self._outlooks.items():
            if is_needed:
                self.declare(name.removeprefix("by_"), **{name: outlook})
        self._totals, self._stock = self["totals"][0], new_record(Stock, issued=1)
        self._totals.horizon = settings.horizon.total_seconds() if settings.horizon else 0
        self._totals.most = settings.max_pending

    @property
    def forecasts(self) -> int:
        """That wait for their time."""
        return int(self._totals.forecasts)

    def pair(
        self, steps: Steps, identities: Identities, ended: Ended, due: Floats
    ) -> tuple[Steps, Integers]:
        """With the source of each step."""
        count, table = len(steps.actions), self.store["ticket"]
        table.reserve(table.used + count)
        most = 3 * count + self._stock.in_use if self._totals.horizon else count
        planned = np.empty(most, dtype_of(Planned))
        groups = np.empty((most, steps.groups.shape[1]), np.int64)
        planned = planned[: pair(self._arrays(), steps, identities, ended, due, planned, groups)]
        table.use(self._stock.issued)
        paired = follow_plan(steps._replace(times=due), planned)
        series, active = planned["series"].copy(), paired.actions != Action.SKIP.value
        paired = paired._replace(
            fresh=paired.fresh & active,
            series=series,
            new_series=paired.new_series & active & (series == paired.series),
            groups=groups[: len(planned)],
            newcomers=planned["newcomer"].copy(),
            new_groups=paired.new_groups & paired.answers[:, None],
        )
        return paired, planned["source"]

    def release(self, entries: Integers) -> None:
        """Those that wait with these ids, between batches."""
        at = self["at"][: self.store["ticket"].used]
        at["stamp"][np.isin(at["entry"], entries)] = 0

    def collect(self, incidents: Counter[str]) -> None:
        totals = self._totals
        incidents += Counter(forecast_unmet=int(totals.unmet), crowded_out=int(totals.crowded_out))
        totals.unmet = totals.crowded_out = 0

    def in_use(self, slots: Integers) -> Integers:
        """In the order that they were issued, without the forecasts of other keys."""
        at = self["at"][: self.store["ticket"].used]
        tickets = np.flatnonzero(
            (at["stamp"] > 0) & ((at["entry"] > 0) | np.isin(at["slot"], slots))
        )
        return tickets[np.argsort(at["serial"][tickets], kind="stable")]

    def restore(self) -> None:
        count = self.store["ticket"].used
        at, self["at"][0] = self["at"][1:count], 0
        forecasts = at[at["entry"] == 0]
        require(at["stamp"] > 0, "a waiting answer has no step")
        require(
            np.isfinite(forecasts["time"]) & bool(self._totals.horizon), "a forecast has no time"
        )
        require(self._outlooks["by_series"] or ~forecasts["split"], "a forecast has no series")
        self._stock.issued, self._stock.in_use = count, count - 1
        relink(self._arrays(), count)

    def _arrays(self) -> Waiting:
        arrays: dict[str, Any] = dict.fromkeys(self._outlooks, _NO_OUTLOOKS) | self.declared()
        at, groups, touched = arrays.pop("at"), arrays.pop("groups"), self.store["ticket"].touched
        tickets = Rows(at, _NO_VALUES, groups, touched, self._stock)
        return Waiting(**arrays | {"totals": self._totals}, tickets=tickets, blank=_BLANK)
