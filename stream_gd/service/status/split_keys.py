"""Under `--scale keys`, notices a key that arrives in two partitions and so has two models."""

import logging
from collections import defaultdict
from collections.abc import Mapping

from stream_gd.learning.state.published import View
from stream_gd.service.commit import Work

log = logging.getLogger(__name__)

_LOGGED = 10


class SplitKeys:
    def __init__(self, keys_per_shard: int) -> None:
        self._keys_per_shard = keys_per_shard
        self._checked: defaultdict[int, set[str | None]] = defaultdict(set)
        self._noted: defaultdict[int, set[str | None]] = defaultdict(set)
        self._found = 0

    def note(self, work: Work) -> None:
        for batch in work.batches:
            self._noted[batch.shard].update(batch.events.keys or ())

    def count(self, views: Mapping[int, View]) -> int:
        """The keys noted since the last count that are found, for the first time, in two shards."""
        before = self._found
        while self._noted:
            shard, keys = self._noted.popitem()
            checked = self._checked[shard]
            if len(checked) > self._keys_per_shard:
                checked.clear()
            new = keys - checked
            checked |= new
            for other in views.keys() - {shard}:
                for key in filter(views[other].__contains__, filter(None, new)):
                    self._checked[other].add(key)
                    self._report(key, *sorted((shard, other)))
        return self._found - before

    def _report(self, key: str, first: int, second: int) -> None:
        self._found += 1
        if self._found <= _LOGGED:
            log.error(
                "The key %r arrives in partitions %d and %d, and each has its own model of it. "
                "Send a key's events and labels under one Kafka key, with one partitioner",
                *(key, first, second),
            )
