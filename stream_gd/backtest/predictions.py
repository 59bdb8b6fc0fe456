"""`--predictions` and `--forecasts`: a CSV line for each answer, or for each of its steps."""

import re
from datetime import datetime
from functools import lru_cache
from typing import Any, BinaryIO
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_gd.baseline.path_join import Table
from stream_gd.config.model import ModelSettings
from stream_gd.formats.encode.prediction import Place, output_columns
from stream_gd.learning.events import DEFAULT_MODEL, Events, Floats, Integers
from stream_gd.learning.inputs.zones import wall_clock
from stream_gd.learning.results import Results

_FORMULA = re.compile(r"(?![-+]?\d+(?:\.\d+)?\Z)[-+=@\t\r]")
_LINES_AT_ONCE = 20_000
_STEP_COLUMNS = ("time", "prediction", "quantiles", "lower", "upper", "unplanned")


class _Writer:
    def __init__(self, file: BinaryIO, model: ModelSettings) -> None:
        self._file, self._model = file, model
        self._has_header = False

    def _write(self, cells: dict[str, list[bytes]]) -> None:
        if not self._has_header:
            self._file.write(",".join(cells).encode() + b"\n")
            self._has_header = True
        self._file.write(b"\n".join([*map(b",".join, zip(*cells.values(), strict=True)), b""]))


class ForecastWriter(_Writer):
    def write(self, paths: Table) -> None:
        steps, count = self._model.steps, paths["time"].size if paths else 0
        for start in range(0, count, _LINES_AT_ONCE):
            rows, step = np.divmod(np.arange(start, min(start + _LINES_AT_ONCE, count)), steps)
            columns = {"row": paths["row"][rows], "model": paths["model"][rows].tolist()}
            columns["step"] = step + 1
            for name in filter(paths.__contains__, (*_STEP_COLUMNS, "actual")):
                columns[name] = paths[name][rows, step]
                if name == "quantiles":
                    levels = map("q{}".format, self._model.quantiles)
                    columns |= zip(levels, columns.pop(name).T, strict=True)
            columns["time"] = self._dates(columns["time"])
            self._write(
                {name: _cells(each, np.arange(len(rows))) for name, each in columns.items()}
            )

    def _dates(self, seconds: Floats) -> list[str | None]:
        times, places = np.unique(seconds, return_inverse=True)
        zone, known = ZoneInfo(self._model.timezone), ~np.isnan(wall_clock(times, "UTC"))
        texts = np.full(len(times), None)
        texts[known] = [
            datetime.fromtimestamp(at, zone).isoformat() for at in times[known].tolist()
        ]
        return list(texts[places])


class PredictionWriter(_Writer):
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
        at = positions[rows]
        self._write({name: _cells(c, rows if name in own else at) for name, c in columns.items()})


def _cells(column: Any, rows: NDArray[np.intp]) -> list[bytes]:
    if not len(rows):
        return []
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
