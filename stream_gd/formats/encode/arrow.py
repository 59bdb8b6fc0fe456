"""Columns to an Arrow IPC stream."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_gd.formats.encode.prediction import FIELDS, STATUS_NAMES, ByLevel, OutputColumns, Paths

_STATUSES = pa.array(STATUS_NAMES.tolist())
_KINDS = {"string": pa.string(), "map": pa.map_(pa.string(), pa.float64())}
_TYPES = {field.name: _KINDS.get(field.kind) for field in FIELDS if field.name != "quantiles"}


def to_table(columns: OutputColumns, wanted: NDArray[np.bool_]) -> Any:
    arrays = [_array(name, column, len(wanted)) for name, column in columns.items()]
    table = pa.RecordBatch.from_arrays(arrays, list(columns))
    try:
        return table if wanted.all() else table.filter(wanted)
    except pa.ArrowNotImplementedError:  # a passed field holds string views, as Polars writes
        edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False)).reshape(-1, 2)
        return pa.concat_batches([table[:0], *(table[start:stop] for start, stop in edges)])


def write_ipc(table: Any) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_batch(table)
    return bytes(sink.getvalue())


def _array(name: str, column: Any, count: int) -> Any:
    if isinstance(column, pa.Array):
        return column
    if isinstance(column, int | str):
        return pa.repeat(column, count)
    if isinstance(column, Paths):
        ends = np.append(0, np.cumsum(~column.absent) * column.length).astype(np.int32)
        steps = to_table(column.steps, np.ones(ends[-1], np.bool_)).to_struct_array()
        return pa.ListArray.from_arrays(ends, steps, mask=pa.array(column.absent))
    if isinstance(column, ByLevel):
        width = len(column.levels)
        keys = pa.array(column.levels).take(np.tile(np.arange(width), count))
        starts = np.arange(count + 1, dtype=np.int32) * width
        return pa.MapArray.from_arrays(
            starts, keys, column.table.ravel(), mask=pa.array(column.absent)
        )
    if name == "status":
        return _STATUSES.take(column)
    return pa.array(column, _TYPES.get(name), from_pandas=True)  # which makes NaN null
