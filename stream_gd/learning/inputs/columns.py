"""From an event's fields to a model's columns. A field is the user's; a column has a weight.

Column 0 is the label. Then come the features, a copy of the label and features for each lag, and a
column for each level of a categorical field, in the order that the levels were found.
"""

import json
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_gd.config.expressions import Node
from stream_gd.config.model import ModelSettings
from stream_gd.config.values import format_span
from stream_gd.learning.events import Events, Integers
from stream_gd.learning.kernels.vectors import padded
from stream_gd.learning.storage.axes import Axis

OTHER = "(other)"
"""The level shared by the values that come after `--max-levels`."""

BLANK = "(blank)"

MISSING_LEVEL, NO_COLUMN = -1, 0
"""A blank is missing only under `--incomplete skip`."""

Level = tuple[int, str]
"""A categorical field's position in the settings, and one of its values."""


@dataclass(frozen=True)
class Columns:
    settings: ModelSettings
    levels: tuple[Level, ...] = ()

    def __len__(self) -> int:
        return 1 + len(self.names)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Of the columns after the label."""
        settings = self.settings
        lagged = (settings.target, *settings.features)
        return (
            *settings.features,
            *(f"{name}@lag{format_span(lag)}" for lag in settings.lags for name in lagged),
            *(f"{settings.categorical[field]}={level}" for field, level in self.levels),
        )

    @property
    def numeric(self) -> int:
        """How many come before the levels. A row stores these, and a column number per field."""
        return len(self) - len(self.levels)

    @property
    def width(self) -> int:
        """The length of a vector of them, which ends in zeros."""
        return padded(len(self))

    @property
    def events_at_once(self) -> int:
        """So that the passes over a batch hand it on within the processor's cache."""
        return 2**17 // max(self.width, self.settings.steps)

    @cached_property
    def fields(self) -> Integers:
        """For each column, its categorical field, or -1."""
        return np.array([-1] * self.numeric + [field for field, _ in self.levels], np.int64)

    @cached_property
    def references(self) -> NDArray[np.bool_]:
        """Marks each field's first level, which an intercept makes redundant."""
        marks = np.zeros(len(self), np.bool_)
        marks[np.unique(self.fields, return_index=True)[1][1:]] = self.settings.intercept
        return marks

    @cached_property
    def overflow(self) -> Integers:
        """For each categorical field that is full, the column that further values share, if any."""
        fields = enumerate(self._known)
        shared = [known.get(OTHER, NO_COLUMN) * self.is_full(field) for field, known in fields]
        return np.array(shared, np.int64)

    def is_full(self, field: int) -> bool:
        return len(self._known[field].keys() - {None, OTHER}) >= self.settings.max_levels

    def look_up(self, events: Events) -> Integers:
        """Each event's own column in each categorical field, if it has one."""
        found = np.empty((len(events), len(events.levels)), np.int64)
        for field, (values, known) in enumerate(zip(events.levels, self._known, strict=True)):
            found[:, field] = np.fromiter(map(known.get, values, repeat(NO_COLUMN)), np.int64)
        return found

    def with_levels(self, values: dict[int, str | None]) -> "Columns":
        """These, and a column for a new value of each of some categorical fields."""
        new = [(f, OTHER if self.is_full(f) else value or BLANK) for f, value in values.items()]
        return Columns(self.settings, (*self.levels, *new))

    def with_only(self, used: NDArray[np.bool_]) -> "Columns":
        """Without the levels whose columns are not marked."""
        return Columns(self.settings, tuple(compress(self.levels, used[self.numeric :])))

    def under(self, settings: ModelSettings) -> "Columns":
        """The columns of other settings, with the levels of the fields that stay."""
        places = {
            field: settings.categorical.index(name)
            for field, name in enumerate(self.settings.categorical)
            if name in settings.categorical
            and settings.definition(name) == self.settings.definition(name)
        }
        return Columns(settings, tuple((places[f], each) for f, each in self.levels if f in places))

    @cached_property
    def axis(self) -> Axis:
        """Labelled by meaning, so that a column is found again under other settings."""
        settings = self.settings
        fields = ["label", *(f"feature {label_of(settings, name)}" for name in settings.features)]
        lags = ["", *(f"lag {format_span(lag)} of " for lag in settings.lags)]
        categorical = self.category_axis.labels
        levels = (f"level {json.dumps(level)} of {categorical[f]}" for f, level in self.levels)
        return Axis("column", (*(lag + field for lag in lags for field in fields), *levels))

    @property
    def numeric_axis(self) -> Axis:
        return Axis("numeric column", self.axis.labels[: self.numeric])

    @property
    def category_axis(self) -> Axis:
        return Axis("category", [label_of(self.settings, f) for f in self.settings.categorical])

    @property
    def group_axis(self) -> Axis:
        return Axis("group", [label_of(self.settings, name) for name in self.settings.groups])

    @property
    def may_split(self) -> bool:
        """Whether a key could turn out to be several series."""
        return bool(self.settings.horizon and (self.settings.groups or self.settings.categorical))

    @cached_property
    def _known(self) -> list[dict[str | None, int]]:
        known: list[dict[str | None, int]] = [{} for _ in self.settings.categorical]
        for column, (field, level) in enumerate(self.levels, self.numeric):
            known[field][level] = column
        for own in known:
            skips = self.settings.incomplete == "skip"
            own[None] = MISSING_LEVEL if skips else own.get(BLANK, NO_COLUMN)
        return known


def label_of(settings: ModelSettings, field: str) -> str:
    """A derived field that is defined anew is another field."""

    def spelt(node: Node) -> Any:
        return [node.operation, node.value, *map(spelt, node.operands)]

    definition = {name: spelt(node) for name, node in settings.definition(field).items()}
    return json.dumps(definition or field)
