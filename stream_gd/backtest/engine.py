"""Runs a learner for each window over the same rows, and scores them beside River."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from stream_gd.backtest.delay import LabelDelay
from stream_gd.backtest.experiment import Experiment
from stream_gd.backtest.key_errors import KeyErrors
from stream_gd.backtest.plans import Announcer
from stream_gd.backtest.predictions import ForecastWriter, PredictionWriter
from stream_gd.backtest.quantile_scores import QuantileScores
from stream_gd.backtest.sorting import FileEvents
from stream_gd.backtest.stretches import Stretches
from stream_gd.backtest.surprises import Surprises
from stream_gd.backtest.timeline import Point, Timeline
from stream_gd.baseline.path_join import PathJoin
from stream_gd.baseline.scorer import Scorer
from stream_gd.baseline.scores import Scores
from stream_gd.cards.fit import FitSample
from stream_gd.errors import SettingError
from stream_gd.formats.state_file import StateFile, reading_state
from stream_gd.learning.events import Events, Integers
from stream_gd.learning.learner import Learner
from stream_gd.learning.results import Results, Tally, concatenated

_EXAMPLES = 5


@dataclass
class Findings:
    """What the summary needs. Counts are those of the first window."""

    rows: int = 0
    rejected: int = 0
    examples: dict[int, str] = field(default_factory=dict)
    """The first few rejected rows, with their reasons."""
    present: set[str] = field(default_factory=set)
    """The fields that had a value in some row."""
    first_line: bytes | None = None
    times: tuple[float, float] = (np.inf, -np.inf)
    tallies: dict[str, Tally] = field(default_factory=dict)
    key_errors: dict[str, KeyErrors] = field(default_factory=dict)
    surprises: dict[str, Surprises] = field(default_factory=dict)
    quantiles: dict[str, QuantileScores] = field(default_factory=dict)
    scores: Scores = field(default_factory=lambda: Scores(errors={}))


class Backtest:
    def __init__(
        self, experiment: Experiment, comparison: Stretches | None, state: StateFile | None
    ) -> None:
        self.experiment, self.comparison = experiment, comparison
        self._scorer = Scorer()
        self._writer: PredictionWriter | None = None
        self._forecasts: ForecastWriter | None = None
        options, self._delay = experiment.options, None
        if experiment.delays_labels:
            self._delay = LabelDelay(experiment.model, options.label_delay)
        if state and state.held_labels:
            if self._delay is None:
                raise SettingError(
                    "the --load file was saved with delayed labels, so delay them again"
                )
            with reading_state("the --load file's list of labels"):
                self._delay.load(state.held_labels)
        self.learners = {
            window: state.learner(model) if state else Learner(model)
            for window, model in experiment.learned_by.items()
        }
        self.findings = Findings(
            tallies={window: Tally() for window in self.learners},
            surprises={window: Surprises() for window in self.learners},
            key_errors={window: KeyErrors() for window in self.learners},
            quantiles={each: QuantileScores(experiment.model.quantiles) for each in self.learners},
        )
        model = next(iter(experiment.learned_by.values()))  # which knows of the delay's ids
        self._announcer = Announcer(model) if model.planned else None
        self.paths = {
            each: PathJoin(model) for each in self.learners if model.step or options.forecasts
        }
        self.timeline = Timeline() if options.report else None

    def run(
        self,
        batches: Iterable[FileEvents],
        writer: PredictionWriter | None,
        forecasts: ForecastWriter | None,
        advance: Callable[[int, float | None], None],
    ) -> None:
        """`advance` is told the rows done, and their share of the file."""
        self._writer, self._forecasts = writer, forecasts
        for rows in self._announcer.read_ahead(batches) if self._announcer else batches:
            start = 0
            while start < len(rows.events):
                stop, done = len(rows.events), self.findings.rows
                if self.timeline:
                    self.timeline.make_room(done + stop - start)
                    stop = min(stop, start + self.timeline.rows_to_next_point(done))
                if self.comparison:
                    stop = min(stop, start + self.comparison.rows_to_boundary(done))
                self._step(rows, start, stop)
                start = stop
            advance(self.findings.rows, rows.share_read)
        # A saved state keeps the labels that are not due, so that the next file can carry on.
        delay = None if self.experiment.options.save else self._delay
        if delay and (labels := delay.finish(rows.events).events):
            self._process(labels, np.full(len(labels), rows.numbers[-1]), is_last=True)
        for join in self.paths.values():
            self._settle(join, at_end=True)
        if self.timeline:
            self._record(self.timeline)

    def state(self) -> StateFile:
        (learner,) = self.learners.values()
        return StateFile((learner.save(),), self._delay.save() if self._delay else b"")

    def _step(self, rows: FileEvents, start: int, stop: int) -> None:
        events = rows.events[start:stop]
        label_times = None if rows.label_times is None else rows.label_times[start:stop]
        given, positions = self._delay.apply(events, label_times) if self._delay else (events, None)
        numbers = arrivals = rows.numbers[start:stop]
        if self._announcer:
            given, moved = self._announcer.apply(given)
            positions = moved if positions is None else moved[positions]
        if positions is not None:  # a late label or a plan counts as in the row that it follows
            arrivals = numbers[(np.bincount(positions, minlength=len(given)).cumsum() - 1).clip(0)]
        results = self._process(given, arrivals)
        for tally in self.findings.tallies.values() if self._announcer else ():
            tally.outcomes["planned"] -= len(given) - len(moved)  # they are no rows of the file
        self._note_rejections(results, numbers, positions)
        self._note_fields(events)
        if self._writer:
            self._writer.write(numbers, events, results, positions)
        self.findings.first_line = self.findings.first_line or rows.first_line
        self.findings.rows += len(events)
        if self.timeline and self.timeline.is_due(self.findings.rows):
            self._record(self.timeline)

    def _process(self, events: Events, rows: Integers, is_last: bool = False) -> Results:
        """`rows` has the file's row for each event. The last labels count as in the last row."""
        size = self.experiment.model.paths_at_once
        parts = (slice(at, at + size) for at in range(0, len(events), size))
        return concatenated([self._learn(events[each], rows[each], is_last) for each in parts])

    def _learn(self, events: Events, rows: Integers, is_last: bool) -> Results:
        if self.comparison:
            self.comparison.offer(self.findings.rows - is_last, rows, events)
        results = {window: learner.process(events) for window, learner in self.learners.items()}
        self.findings.scores += self._scorer.score(results, {})
        for window, each in results.items():
            self.findings.tallies[window] += each.tally
            self.findings.surprises[window].add(each, rows)
            self.findings.quantiles[window].add(each.by_step)
            if self.experiment.model.key:
                self.findings.key_errors[window].add(
                    self._scorer.latest, window, each.by_step.fresh
                )
            if join := self.paths.get(window):
                join.add(events, each, rows if self._forecasts else None)
                if join.is_due:
                    self._settle(join)
        return replace(next(iter(results.values())), path=None)

    def _settle(self, join: PathJoin, at_end: bool = False) -> None:
        ended = join.settle(at_end)
        if self._forecasts:
            self._forecasts.write(ended)

    def _note_rejections(
        self, results: Results, numbers: Integers, positions: NDArray[np.intp] | None
    ) -> None:
        rejected: Sequence[int] = sorted(results.rejections)
        if rejected and positions is not None:
            rejected = np.flatnonzero(np.isin(positions, rejected)).tolist()
        self.findings.rejected += len(rejected)
        for row in rejected[: _EXAMPLES - len(self.findings.examples)]:
            rejection = results.rejections[row if positions is None else int(positions[row])]
            self.findings.examples[numbers.item(row)] = rejection.reason

    def _note_fields(self, events: Events) -> None:
        model, findings = self.experiment.model, self.findings
        columns = (
            *events.values.T,
            events.labels,
            *(() if events.plans is None else events.plans.T),
        )
        for name, column in zip(
            (*model.features, model.target, *model.planned), columns, strict=True
        ):
            if name not in findings.present and np.isfinite(column).any():
                findings.present.add(name)
        for name, levels in zip(model.categorical, events.levels, strict=True):
            if any(levels):
                findings.present.add(name)
        if events.times is not None:
            findings.times = (
                float(np.fmin.reduce(events.times, initial=findings.times[0])),
                float(np.fmax.reduce(events.times, initial=findings.times[1])),
            )

    def _record(self, timeline: Timeline) -> None:
        views = {window: learner.view() for window, learner in self.learners.items()}
        key = timeline.key = timeline.key or next(iter(next(iter(views.values())).keys(0, 1)), None)
        fits = {
            name: FitSample.of(view.document(key) if key else None) for name, view in views.items()
        }
        compared = self.comparison.so_far() if self.comparison else None
        timeline.add(Point(self.findings.rows, self.findings.scores, compared, fits))
