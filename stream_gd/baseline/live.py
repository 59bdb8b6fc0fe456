"""The comparison beside the running service. It never sets the pace and never fails the caller."""

import logging
import threading
import time
from collections import deque
from dataclasses import replace

from stream_gd.baseline.child import Child, ChildEndedError
from stream_gd.baseline.river_setup import RiverSetup
from stream_gd.baseline.scores import Scores
from stream_gd.config.baseline import BaselineSettings
from stream_gd.config.model import ModelSettings
from stream_gd.learning.events import Events

log = logging.getLogger(__name__)

_CPU_SHARE = 0.25
"""Of one core. River needs about half of that for 10,000 events a second with ten features."""

_QUEUE_VALUES = 1_200_000
_QUEUE_EVENTS = 100_000
_CHUNK_EVENTS = 2000
_LONGEST_PAUSE = 60.0


class LiveBaseline:
    """Queues events for another process, where River and a shadow of our learner both get them.

    Once the queue is full, events are skipped until it is empty. Both learners therefore see long
    unbroken stretches, in which lags and late labels still line up.
    """

    def __init__(self, model: ModelSettings, baseline: BaselineSettings) -> None:
        self._arguments = (model, RiverSetup.of(model, baseline))
        fields = len(model.features) + len(model.categorical) + len(model.planned) + 2
        self._capacity = min(_QUEUE_EVENTS, _QUEUE_VALUES // fields)
        self._chunk = min(_CHUNK_EVENTS, model.paths_at_once)
        self._changed = threading.Condition()
        self._queue: deque[Events] = deque()
        self._queued = 0
        self._skipping = False
        self._skipped = 0
        self._scores = Scores()
        self._closed = threading.Event()
        self._child: Child | None = None
        self._thread = threading.Thread(target=self._supervise, name="baseline", daemon=True)
        self._thread.start()

    def offer(self, events: Events) -> None:
        """Returns at once. The caller must not change `events` afterwards."""
        with self._changed:
            self._skipping = self._skipping and self._queued > 0
            taken = 0 if self._skipping else min(len(events), self._capacity - self._queued)
            for start in range(0, taken, self._chunk):
                self._queue.append(events[start : min(start + self._chunk, taken)])
            if taken:
                self._queued += taken
                self._changed.notify()
            if taken < len(events):
                self._skipping = True
                self._skipped += len(events) - taken

    def totals(self) -> Scores:
        scores = self._scores
        return replace(scores, skipped=scores.skipped + self._skipped)

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify()
            if self._child:
                self._child.close()
        self._thread.join()

    def _supervise(self) -> None:
        pause = 0.0
        while not self._closed.wait(pause):
            try:
                with self._changed:
                    if self._closed.is_set():
                        return
                    self._child = Child(
                        "stream_gd.baseline.comparison:beside_the_service", *self._arguments
                    )
                self._compare(self._child)
            except (ChildEndedError, OSError):
                if self._closed.is_set():
                    return
                if self._child:
                    self._child.close()
                pause = min(2 * pause or 1, _LONGEST_PAUSE)
                log.warning("The baseline's process ended; starting it afresh in %.0f s", pause)
                self._scores += Scores(failures=1)

    def _compare(self, child: Child) -> None:
        child.give_way()
        rested = time.monotonic()
        while events := self._take():
            try:
                child.send(events)
                scores, cpu_seconds = child.receive()
            except ChildEndedError:
                self._scores += Scores(skipped=len(events))
                raise
            self._scores += scores
            # The first call also loads the kernels, which is no reason for a long rest.
            cost = cpu_seconds / _CPU_SHARE if self._scores.covered > scores.covered else 0
            # Up to a second of unused time carries over, so that bursts are not slowed.
            rested = max(rested, time.monotonic() - 1 - cpu_seconds) + cost
            self._closed.wait(rested - time.monotonic())

    def _take(self) -> Events | None:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closed.is_set())
            if self._closed.is_set():
                return None
            events = self._queue.popleft()
            self._queued -= len(events)
            return events
