"""Rows of several batches as one batch, and each one's share of the results."""

from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import accumulate, chain
from typing import Any

import numpy as np

from stream_gd.learning.events import Events, Integers, Rejection
from stream_gd.learning.results import Results


def interleaved(parts: Sequence[Events], order: Integers) -> Events:
    """`order` names rows as if the parts lay end to end."""
    starts = accumulate(map(len, parts), initial=0)
    rejections = {
        start + row: why
        for start, part in zip(starts, parts, strict=False)
        for row, why in part.rejections.items()
    }
    columns = {
        column.name: _joined([getattr(part, column.name) for part in parts], parts, order)
        for column in fields(Events)
        if column.name != "rejections"
    }
    return Events(**columns, rejections=_renumbered(rejections, order))


def share_of(results: Results, rows: Integers) -> Results:
    """With what a reply is made from. Its totals are still those of the whole."""
    columns = {
        column.name: _picked(whole, rows)
        for column in fields(Results)
        if isinstance(whole := getattr(results, column.name), np.ndarray | list)
    }
    return replace(results, **columns, rejections=_renumbered(results.rejections, rows))


def _joined(columns: list[Any], parts: Sequence[Events], order: Integers) -> Any:
    known = next((column for column in columns if column is not None), None)
    if isinstance(known, tuple):
        return tuple(_joined(list(each), parts, order) for each in zip(*columns, strict=True))
    if isinstance(known, list):
        return _picked(list(chain.from_iterable(columns)), order)
    if known is None:
        return None
    # Only a batch of events has deletes or plans.
    blank = np.nan if known.dtype.kind == "f" else False
    filled = (
        np.full((len(part), *known.shape[1:]), blank) if column is None else column
        for column, part in zip(columns, parts, strict=True)
    )
    return _picked(np.concatenate(list(filled)), order)


def _picked(column: Any, rows: Integers) -> Any:
    if isinstance(column, list):
        return list(map(column.__getitem__, rows.tolist()))
    return column.take(rows, axis=0)


def _renumbered(rejections: dict[int, Rejection], rows: Integers) -> dict[int, Rejection]:
    places = np.flatnonzero(np.isin(rows, list(rejections))).tolist() if rejections else ()
    return {place: rejections[int(rows[place])] for place in places}
