"""Arrow IPC messages: a table of events in, a table of predictions out."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_gd.formats.batches import MessageBatch, Origin
from stream_gd.formats.decode.arrow_ipc import read_ipc
from stream_gd.formats.decode.json_events import too_many_rows
from stream_gd.formats.decode.tables import column_names, find_array, to_column
from stream_gd.formats.encode.arrow import to_table, write_ipc
from stream_gd.formats.encode.prediction import OutputColumns
from stream_gd.formats.encode.replies import Outgoing, Packs, packed
from stream_gd.formats.rules.deletes import delete_fields
from stream_gd.formats.rules.values import Unreadable


class ArrowTable(MessageBatch):
    """One message that holds a table, and is answered with one."""

    def __init__(self, origin: Origin, message: int, max_size: int, max_rows: int) -> None:
        """Raises `Unreadable` if the message as a whole is."""
        settings = origin.settings
        try:
            table = read_ipc(origin.records.values[message] or b"", max_size)
            if table.num_rows > max_rows:
                raise too_many_rows(table.num_rows, max_rows)
            passed = origin.passed.values()
            reads = [*settings.event_fields.items(), *delete_fields(settings).items()]
            reads += settings.sources(settings.derived.keys() & {*passed, settings.id}).items()
            names = {*passed, *(name for name, _ in reads)}
            self._arrays = {name: find_array(table, name, max_size) for name in names}
            # Converted now, so that whatever is wrong with the table is found here.
            columns = {
                (name, role): to_column(self._arrays[name], role, settings)
                for name, roles in reads
                for role in roles
            }
            self.field_names = list(column_names(table.schema))
        except Unreadable:
            raise
        except (
            pa.ArrowException,
            OSError,
            EOFError,
            ValueError,
            ArithmeticError,
            KeyError,
        ) as error:
            reason = str(error).partition("\n")[0]
            raise Unreadable("malformed", f"the message is not valid Arrow: {reason}") from None
        messages, sizes = range(message, message + 1), [table.num_rows]
        super().__init__(origin, messages, sizes, lambda *read: columns[read], {})

    def _echo(self, name: str) -> Any:
        return super()._echo(name) if name in self._origin.settings.derived else self._arrays[name]

    def _write(
        self, columns: OutputColumns, answered: NDArray[np.bool_], start: int
    ) -> tuple[Packs, list[int]]:
        table, sent = to_table(columns, answered), Outgoing()
        unfit = self._origin.replier.answer_rows(
            sent,
            self._origin.records,
            self._messages.start,
            len(table),
            lambda part: write_ipc(table[part]),
        )
        return packed(sent), (start + np.flatnonzero(answered)[unfit]).tolist() if unfit else []
