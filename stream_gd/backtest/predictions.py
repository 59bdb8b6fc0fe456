"""`--predictions`: a CSV line for each row that the service would have answered."""

import re
from functools import lru_cache
from typing import Any, BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_gd.formats.encode.prediction import Place, output_columns
from stream_gd.learning.events import DEFAULT_MODEL, Events, Integers
from stream_gd.learning.results import Results

_FORMULA = re.compile(r"(?![-+]?\d+(?:\.\d+)?\Z)[-+=@\t\r]")


class PredictionWriter:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._has_header = False

    def write(
        self,
        numbers: Integers,
        events: Events,
        results: Results,
        positions: NDArray[np.intp] | None,
    ) -> None:
        """`numbers` has each event's row in the file, and `positions` its place in `results`."""
        positions = np.arange(len(events)) if positions is None else positions
        rows = np.flatnonzero(results.answered[positions])
        own = {
            "row": numbers,
            "model": events.keys or [DEFAULT_MODEL] * len(events),
            "label": events.labels,
        }
        columns = output_columns(Place.CSV, events, results, **own)
        if quantiles := columns.pop("quantiles", None):
            columns |= zip(map("q{}".format, quantiles.levels), quantiles.table.T, strict=True)
        if not self._has_header:
            self._file.write(",".join(columns).encode() + b"\n")
            self._has_header = True
        if len(rows):
            cells = [
                _cells(column, rows if name in own else positions[rows])
                for name, column in columns.items()
            ]
            self._file.write(b"\n".join(map(b",".join, zip(*cells, strict=True))) + b"\n")


def _cells(column: Any, rows: NDArray[np.intp]) -> list[bytes]:
    if isinstance(column, np.ndarray):
        # The shortest digits that read back exactly, several times quicker than `repr`.
        return msgspec.json.encode(column[rows].tolist())[1:-1].replace(b"null", b"").split(b",")
    values = list(map(column.__getitem__, rows.tolist()))
    if isinstance(values[0], dict):
        return [_quoted(msgspec.json.encode(value)) for value in values]
    return list(map(_text, values))


@lru_cache(maxsize=2**16)
def _text(text: str | None) -> bytes:
    # A spreadsheet would run a key such as `=cmd()`; the apostrophe keeps it text.
    cell = ("'" + text if _FORMULA.match(text) else text).encode() if text else b""
    return _quoted(cell) if re.search(rb'[",;\t\r\n]', cell) else cell


def _quoted(cell: bytes) -> bytes:
    return b'"' + cell.replace(b'"', b'""') + b'"'
