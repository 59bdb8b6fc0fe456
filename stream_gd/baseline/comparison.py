"""The comparison that the live page and replay show: fresh copies of our model, and its rivals."""

import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from stream_gd.baseline.river_setup import MAX_MODELS, RiverSetup
from stream_gd.baseline.scorer import Scorer
from stream_gd.baseline.scores import BLOW_UP, LOGISTIC, RIVER, Scores
from stream_gd.baseline.simple_rivals import SimpleRivals
from stream_gd.config.model import ModelSettings
from stream_gd.learning.events import Events, Floats
from stream_gd.learning.learner import Learner
from stream_gd.learning.results import Outcome, Results

AskRiver = Callable[[Results], Callable[[], tuple[Floats, int]]]
"""Sets River to work. What it returns waits for the predictions, and the count of failures."""


class Comparison:
    """All get the same events, and are scored on the same labels. `models` are by window."""

    def __init__(self, models: Mapping[str, ModelSettings], ask_river: AskRiver) -> None:
        first = next(iter(models.values()))
        self._learners = {window: Learner(model, trace=True) for window, model in models.items()}
        self._ask_river, self._simple, self._scorer = ask_river, SimpleRivals(first), Scorer()
        self._waiting: OrderedDict[int, list[float]] = OrderedDict()
        self._max_pending, self._largest_label = first.max_pending, 0.0
        self.first_blow_up = 0
        """If the last events had one, about where."""

    def score(self, events: Events) -> Scores:
        results = {window: learner.process(events) for window, learner in self._learners.items()}
        first = next(iter(results.values()))
        steps = first.by_step
        river_has_answered = self._ask_river(steps)
        table = np.full((len(steps.labels), 2 + len(self._simple.names)), np.nan)
        table[steps.answered, 2:] = self._simple.predict(events, first)
        table[:, :2], failures = river_has_answered()
        self._bring_to_labels(table, steps)

        largest = np.fmax.accumulate(np.append(self._largest_label, np.abs(steps.labels)))
        self._largest_label = largest[-1]
        blown_up = np.flatnonzero(
            (abs(table[:, 0]) > BLOW_UP * largest[1:]) & ~np.isnan(steps.labels)
        )
        self.first_blow_up = blown_up[0] * len(events) // len(table) if len(blown_up) else 0
        skipped = int((steps.slots >= MAX_MODELS).sum())
        scores = self._scorer.score(
            results, dict(zip((RIVER, LOGISTIC, *self._simple.names), table.T, strict=True))
        )
        return scores + Scores(-skipped, skipped, 0, {}, failures, len(blown_up))

    def _bring_to_labels(self, table: Floats, steps: Results) -> None:
        """A late label's step gets what the rivals predicted for its event."""
        assert steps.trace is not None
        waits = steps.answered & (steps.outcomes == Outcome.PENDING)
        at = np.flatnonzero(waits | ~(steps.answered | np.isnan(steps.labels)))
        rows = table[at].tolist()
        for row, ticket, keep in zip(
            rows, steps.trace.tickets[at].tolist(), waits[at].tolist(), strict=True
        ):
            kept = self._waiting.pop(ticket, row)
            if not keep:
                row[:] = kept
                continue
            self._waiting[ticket] = row
            # The trace does not say which events expire, but no more than this many can wait.
            if len(self._waiting) > self._max_pending:
                self._waiting.popitem(last=False)
        table[at] = np.reshape(rows, (-1, table.shape[1]))


def beside_the_service(
    model: ModelSettings, setup: RiverSetup
) -> Callable[[Events], tuple[Scores, float]]:
    """The work of the service's second process: a batch's scores, and their cost in CPU seconds."""
    from stream_gd.baseline.river_models import RiverModels

    river = RiverModels(setup)
    comparison = Comparison({"": model}, lambda steps: partial(river, steps))

    def compare(events: Events) -> tuple[Scores, float]:
        started = time.process_time()
        return comparison.score(events).of_window(""), time.process_time() - started

    return compare
