"""A file's rows as events, read ahead in a thread while the learner loads and works."""

import queue
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Self

import numpy as np

from stream_gd.backtest.repeats import Repeats
from stream_gd.backtest.sorting import FileEvents, checked, in_time_order
from stream_gd.config.expressions import role_of_each
from stream_gd.config.files import FileSettings
from stream_gd.config.model import ModelSettings
from stream_gd.formats.decode.json_events import JsonReader
from stream_gd.formats.decode.tables import table_fields
from stream_gd.formats.files.names import Wanted
from stream_gd.formats.files.reading import read_file, stretches
from stream_gd.formats.files.source import FilePath
from stream_gd.formats.rules.deletes import delete_fields
from stream_gd.formats.rules.events import read_events

_BATCH_CELLS = 300_000
_BATCHES_AHEAD = 48


class RowReader:
    """The first batch is read at once, so a wrong column is reported before anything is written."""

    def __init__(
        self,
        path: FilePath,
        file: FileSettings,
        model: ModelSettings,
        label_time: Sequence[str] = (),
        sort: bool = False,
    ) -> None:
        """Without `sort`, rows that need it raise `OutOfOrderError`."""
        batches = _prepared(path, file, model, label_time, sort)
        self._queue: queue.Queue[FileEvents | Exception | None] = queue.Queue(_BATCHES_AHEAD)
        self._queue.put(next(batches))
        self._wanted = True
        self._thread = threading.Thread(target=self._read_ahead, args=(batches,), daemon=True)
        self._thread.start()

    def __iter__(self) -> Iterator[FileEvents]:
        while rows := self._queue.get():
            if isinstance(rows, Exception):
                raise rows
            yield rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._wanted = False
        while not self._queue.empty():
            self._queue.get()
        self._thread.join(timeout=1)  # it may be waiting on a silent pipe

    def _read_ahead(self, batches: Generator[FileEvents, None, None]) -> None:
        try:
            with closing(batches):
                while self._wanted and (rows := next(batches, None)):
                    self._queue.put(rows)
            self._queue.put(None)
        except Exception as error:
            self._queue.put(error)


def _prepared(
    path: FilePath, file: FileSettings, model: ModelSettings, label_time: Sequence[str], sort: bool
) -> Generator[FileEvents, None, None]:
    size = _BATCH_CELLS // (len(model.event_fields) + len(label_time) + len(model.derive) + 2)
    with closing(_read(path, file, model, label_time, size)) as batches:
        if not file.orders_by_time(model):
            yield from batches
            return
        repeats = Repeats()
        for batch in in_time_order(model, batches, size) if sort else checked(model, batches):
            if not model.id:  # which tells events apart
                repeats.reject(batch.events)
            yield batch


def _read(
    path: FilePath, file: FileSettings, model: ModelSettings, label_time: Sequence[str], size: int
) -> Generator[FileEvents, None, None]:
    roles = model.event_fields
    for name, own in model.sources(label_time, role_of_each("time", len(label_time))).items():
        roles.setdefault(name, set()).update(own)
    optional = delete_fields(model)
    wanted = Wanted.of(roles | optional, model)._replace(names=list(roles), optional=optional)
    json, done = JsonReader(roles, optional), 0
    for rows, known, share_read, date_formats in stretches(read_file(path, file, wanted), size):
        if isinstance(rows, list):
            fields, first_line = json.read_lines(rows, model), rows[0]
        else:
            fields, first_line = table_fields(rows, model, known), None
        fields.date_formats = date_formats
        label_times = fields.times(*label_time) if label_time else None
        events = read_events(model, fields)
        numbers = np.arange(done, done := done + len(events))
        yield FileEvents(events, numbers, share_read, first_line, label_times)
