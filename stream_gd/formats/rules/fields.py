"""A batch's fields as numbers, texts or times, whether they were sent or are derived."""

import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from functools import cache, lru_cache, partial
from math import nan
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_gd.config.expressions import Node, Role, role_of_each
from stream_gd.config.fields import ValueSettings
from stream_gd.formats.rules import operations
from stream_gd.formats.rules.date_formats import formats_by_name
from stream_gd.formats.rules.operations import Texts
from stream_gd.formats.rules.times import TimeRule, epoch_seconds
from stream_gd.formats.rules.values import (
    MAX_TEXT,
    Rejections,
    Unreadable,
    is_tidy,
    to_number,
    to_text,
)
from stream_gd.learning.events import Floats, Rejection

Column = Sequence[Any] | np.ndarray[Any, Any]
"""Python values of any type; numbers, where NaN is missing; or datetime64 times with no zone."""

ColumnSource = Callable[[str, Role], Column]
"""Gives a field's values. A format may use the role to convert a whole column at once."""


class FieldReader:
    """A value that breaks the rules is missing, and its row is noted in `rejections`."""

    def __init__(
        self,
        settings: ValueSettings,
        source: ColumnSource,
        count: int,
        rejections: Rejections | None = None,
    ) -> None:
        self.count = count
        self.rejections = dict(rejections or {})
        self.date_formats: Mapping[str, str] = {}
        """For the fields whose numbers a file has shown to be dates."""
        self._settings, self._source = settings, source
        self._derived = settings.derived
        self._missing_numbers, self._missing_words = _missing_codes(settings.missing)
        self._times = TimeRule(settings.timezone, settings.date_format)
        self._columns: dict[tuple[str, Role], Any] = {}

    def numbers(self, name: str) -> Floats:
        numbers: Floats = self._read(name, "number")
        return numbers

    def labels(self, name: str) -> Floats:
        """A test of text takes a blank for a value, but an outcome that is blank is not a no."""
        labels = self.numbers(name).copy()
        for source, roles in self._settings.sources([name], "number").items():
            if "text" in roles:
                texts, codes = self.texts(source), self._missing_words
                blanks = {text for text in set(texts) if text is None or text.lower() in codes}
                labels[np.fromiter(map(blanks.__contains__, texts), np.bool_, self.count)] = nan
        return labels

    def texts(self, *names: str) -> Texts:
        """Several fields are joined by commas, with their own escaped so that none collide."""
        columns: list[Texts] = [self._read(name, "text") for name in names]
        if len(columns) == 1:
            return columns[0]
        joined = operations.concatenate(list(map(_escape_commas, columns)), ",")
        return self._to_texts(joined, ",".join(names))

    def times(self, *names: str) -> Floats:
        """Several fields are the parts of one time."""
        parts = [Node("field", value=name) for name in names]
        return self._join_times(parts, ",".join(names))

    def as_sent(self, name: str) -> Sequence[Any]:
        return _listed(self._read(name, "as sent"))

    def renamed(self, rename: Callable[[str], str]) -> "FieldReader":
        """The same rows, with each field taken from another."""
        return FieldReader(
            self._settings, lambda name, role: self._source(rename(name), role), self.count
        )

    def present(self, name: str) -> NDArray[np.bool_]:
        """Where a field that has been read has a value."""
        role, column = next((r, c) for (read, r), c in self._columns.items() if read == name)
        if role in ("number", "time"):
            return np.asarray(column == column)
        return np.asarray(np.array(None) != np.fromiter(column, object, self.count))

    def _read(self, name: str, role: Role) -> Any:
        if (name, role) not in self._columns:
            if name in self._derived:
                column = self._evaluate(self._derived[name], role, name)
            else:
                column = self._convert(self._source(name, role), role, name)
                if role == "number" and len(self._missing_numbers):
                    column = np.where(np.isin(column, self._missing_numbers), nan, column)
            self._columns[name, role] = column
        return self._columns[name, role]

    def _evaluate(self, node: Node, role: Role, name: str) -> Any:
        """`name` is the derived field that the node belongs to, for messages."""
        if node.operation == "field":
            return self._read(node.value, role)
        column: Column
        if node.operation == "constant":
            is_text = node.gives == "text"
            column = [node.value] * self.count if is_text else np.full(self.count, node.value)
        elif node.takes == "time":
            column = times = self._join_times(node.operands, name)
            if node.operation != "epoch":
                column = operations.calendar_part(node.operation, self._times.to_wall_clock(times))
        elif node.operation == "concat":
            # Quoted text is kept as it is, as it may well be a space.
            roles: list[Role] = [
                "as sent" if (each.operation, each.gives) == ("constant", "text") else "text"
                for each in node.operands
            ]
            parts = map(self._evaluate, node.operands, roles, [name] * len(roles))
            column = self._to_texts(operations.concatenate(list(parts)), name)
        else:
            operands = [self._evaluate(each, node.takes, name) for each in node.operands]
            if node.takes == "text":
                column = operations.compare_texts(node.operation, *operands)
            else:
                column = operations.calculate(node.operation, operands)
        return self._convert(column, role, name)

    def _convert(self, column: Column, role: Role, name: str) -> Any:
        if role == "as sent":
            return column
        if role == "text":
            return self._to_texts(column, name)
        if isinstance(column, np.ndarray) and column.dtype.kind == "M":
            seconds = (column - np.datetime64(0, "s")) / np.timedelta64(1, "s")
            return self._times.from_wall_clock(seconds)
        if role == "number":
            numbers = _plain_numbers(column)
            return self._each_number(column, self._to_number, name) if numbers is None else numbers
        if form := self.date_formats.get(name):
            read = partial(self._times.read_strictly, form=form)
            return self._each_number(self._to_texts(column, name), cache(read), name)
        compact = () if self._times.format else formats_by_name(name)
        is_epoch = isinstance(column, np.ndarray) or set(map(type, column)) <= _NUMBER_TYPES
        if is_epoch and not self._times.format and (numbers := _plain_numbers(column)) is not None:
            if not (compact and (numbers < 1e8).any()):
                return epoch_seconds(numbers)
            return self._each_number(
                numbers.tolist(), cache(partial(self._times.read, compact=compact)), name
            )
        return self._to_times([_listed(column)], name, compact)

    def _join_times(self, parts: Sequence[Node], name: str) -> Floats:
        columns = [self._evaluate(part, role_of_each("time", len(parts)), name) for part in parts]
        return columns[0] if len(parts) == 1 else self._to_times(list(map(_listed, columns)), name)

    def _to_times(
        self, columns: list[Sequence[Any]], name: str, compact: Sequence[str] = ()
    ) -> Floats:
        if (times := self._times.read_plain(*columns)) is not None:
            return times
        rows = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        return self._each_number(rows, partial(self._times.read, compact=compact), name)

    def _to_number(self, value: object) -> float:
        is_code = isinstance(value, str) and value.strip().lower() in self._missing_words
        if isinstance(value, date):
            return self._times.read(value)
        return nan if is_code else to_number(value)

    def _to_texts(self, column: Column, name: str) -> Texts:
        values = _listed(column)
        kinds = set(map(type, values))
        if kinds == {str} or kinds == {int}:
            texts: list[Any] = list(map(str.strip if str in kinds else str, values))
            together = ",".join(texts)
            is_plain = is_tidy(together) and ".0" not in together
            if is_plain and all(texts) and max(map(len, texts)) <= MAX_TEXT:
                return texts
        if kinds <= {str, *_NUMBER_TYPES}:  # among which equal values have one name
            with suppress(Unreadable):
                names = {value: to_text(value) for value in set(values)}
                return list(map(names.__getitem__, values))
        return self._each(values, to_text, None, name)

    def _each_number(self, values: Column, rule: Callable[[Any], float], name: str) -> Floats:
        return np.array(self._each(values, rule, nan, name), np.float64)

    def _each(self, values: Column, rule: Callable[[Any], Any], bad: Any, name: str) -> list[Any]:
        converted: list[Any] = []
        results = map(rule, values)
        while True:
            try:
                converted.extend(results)  # keeps what came before an error, and resumes after it
                return converted
            except Unreadable as error:
                rejection = Rejection(error.cause, f"field {name!r} {error.reason}")
                self.rejections.setdefault(len(converted), rejection)
                converted.append(bad)


_NUMBER_TYPES = {int, float, NoneType}


def _listed(column: Column) -> Sequence[Any]:
    values: Sequence[Any] = column.tolist() if isinstance(column, np.ndarray) else column
    return values


def _plain_numbers(column: Column) -> Floats | None:
    if isinstance(column, np.ndarray):
        return column.astype(np.float64, copy=False)
    # Four times as quick as NumPy, and it refuses text, which NumPy reads by other rules.
    pack = struct.Struct(f"{len(column)}d").pack
    with suppress(struct.error):
        return np.frombuffer(pack(*column))
    with suppress(struct.error):
        return np.frombuffer(pack(*[nan if value is None else value for value in column]))
    return None


def _escape_commas(texts: Texts) -> Texts:
    together = "".join(filter(None, texts))
    if "," not in together and "\\" not in together:
        return texts
    return [text and text.replace("\\", "\\\\").replace(",", "\\,") for text in texts]


@lru_cache(maxsize=16)
def _missing_codes(codes: tuple[str, ...]) -> tuple[Floats, frozenset[str]]:
    numbers: list[float] = []
    for code in codes:
        with suppress(ValueError), np.errstate(over="ignore"):
            # -999.9 is another number once it has been through a 32-bit column.
            numbers += [float(code), float(np.float32(code))]
    return np.array(numbers), frozenset(map(str.lower, codes))
