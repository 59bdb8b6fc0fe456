"""The result of a replay, which is printed as JSON or as tables and heads the report."""

import contextlib
import math
from dataclasses import dataclass
from typing import Any

import msgspec

from stream_gd.backtest.engine import Backtest, Findings
from stream_gd.backtest.experiment import Experiment
from stream_gd.backtest.key_errors import KeyScore
from stream_gd.backtest.stretches import Compared
from stream_gd.baseline.scores import OURS, PROBABILITIES, RIVER, Scores
from stream_gd.baseline.step_scores import StepScores
from stream_gd.config.baseline import BaselineSettings
from stream_gd.config.model import ModelSettings
from stream_gd.formats.decode.json_events import parse_record
from stream_gd.formats.decode.projection import field_names
from stream_gd.formats.files.names import advice
from stream_gd.formats.rules.values import Unreadable
from stream_gd.learning.diagnosis import diagnose
from stream_gd.learning.results import Tally
from stream_gd.learning.state.published import View

_RIVER_MODELS = {"linear": "LinearRegression, scaled", "bayesian": "BayesianLinearRegression"}
_REMEDIES = {
    "can't decode": "--encoding reads other text than UTF-8, such as cp1252 or utf-16",
}
_SERIAL_DAYS = (25_569, 73_051)
"""How a spreadsheet numbers the days from 1970 to 2100."""


@dataclass(frozen=True)
class ReplayResult:
    experiment: Experiment
    findings: Findings
    views: dict[str, View]
    """By window."""
    compared: Compared | None
    river: str | None
    steps: dict[str, StepScores]
    """By window, with `--step`."""

    @classmethod
    def of(cls, backtest: Backtest, baseline: BaselineSettings) -> "ReplayResult":
        views = {window: learner.view() for window, learner in backtest.learners.items()}
        compared = backtest.comparison.finish() if backtest.comparison else None
        river = _RIVER_MODELS[baseline.baseline_model] if compared else None
        has_steps = backtest.experiment.model.step
        steps = {window: join.scores for window, join in backtest.paths.items() if has_steps}
        return cls(backtest.experiment, backtest.findings, views, compared, river, steps)

    @property
    def model(self) -> ModelSettings:
        return self.experiment.model

    @property
    def scores(self) -> Scores:
        """Of every window, over all rows."""
        return self.findings.scores

    @property
    def best_window(self) -> str:
        if not self.scores.scored:
            return next(iter(self.views))
        return min(self.views, key=lambda window: self.scores.of_window(window).error(OURS))

    @property
    def tally(self) -> Tally:
        return next(iter(self.findings.tallies.values()))

    @property
    def learned(self) -> int:
        return self.tally.outcomes["learned"] + self.tally.incidents["held_released"]

    def key_scores(self, window: str) -> dict[str, KeyScore]:
        return self.findings.key_errors[window].worst_first(self.views[window].keys())

    def counts(self) -> str:
        others = self.tally.outcomes + self.tally.incidents
        parts = [f"{self.learned:,} learned", f"{self.findings.rejected:,} rejected"]
        parts += [
            f"{count:,} {name.replace('_', ' ')}"
            for name, count in others.items()
            if name not in ("learned", "rejected", "pending", "surprise", "lasting_change")
        ]
        return f"{self.findings.rows:,} rows: {', '.join(parts)}"

    def as_json(self) -> dict[str, Any]:
        tally, scores, first = self.tally, self.findings.scores, next(iter(self.views))
        own = scores.of_window(first)
        result: dict[str, Any] = {
            "rows": self.findings.rows,
            "learned": self.learned,
            "rejected": self.findings.rejected,
            "scored": tally.scored,
            "mae": tally.absolute_error / tally.scored if tally.scored else None,
            "rmse": math.sqrt(tally.squared_error / tally.scored) if tally.scored else None,
            "real_labels": {"scored": scores.scored, **_errors(own, OURS)},
            "discarded_labels": scores.discarded,
            "totals": {"predictions": own.prediction_total, "labels": own.label_total},
            "outcomes": dict(sorted((+tally.outcomes).items())),
            "incidents": dict(sorted((+tally.incidents).items())),
            "diagnosis": diagnose(self.model, tally),
            "baseline": None,
            **self._models(first),
        }
        if scores.is_yes_or_no:
            result["log_loss"] = tally.log_loss / tally.yes_or_no
        if self.model.interval:
            result["interval_coverage"] = _coverage(tally)
        if self.compared:
            compared = self.compared.scores.of_window(first)
            result["baseline"] = {
                "model": self.river,
                "scored": compared.scored,
                **_errors(compared, RIVER),
                "best": compared.rivals()[0] if compared.scored else None,
                "restarts": compared.failures,
                "blow_ups": compared.blow_ups,
                **{name: _errors(compared, name) for name in compared.predictors if name != RIVER},
            }
        if len(self.views) > 1:
            result["best_window"] = self.best_window
            result["windows"] = {
                each: _errors(scores.of_window(each), OURS) | self._models(each)
                for each in self.views
            }
        return result

    @property
    def interval_coverage(self) -> float | None:
        return _coverage(self.findings.tallies[self.best_window])

    def warnings(self) -> list[str]:
        findings = self.findings
        lines = [f"row {row} was rejected: {reason}" for row, reason in findings.examples.items()]
        if more := findings.rejected - len(lines):
            lines.append(f"{more:,} more rows were rejected")
        reasons = " ".join(findings.examples.values())
        lines += [remedy for sign, remedy in _REMEDIES.items() if sign in reasons]
        if _SERIAL_DAYS[0] <= findings.times[0] <= findings.times[1] <= _SERIAL_DAYS[1]:
            lines.append(
                f"--time {self.model.time} was read as seconds; if those are a spreadsheet's day "
                "numbers, call the column date"
            )
        if self.learned and (absent := self._fault_in_the_file(self.model.planned)):
            lines.append(absent)
        return lines + (diagnose(self.model, self.tally) if self.learned else [])

    def why_nothing_was_learned(self) -> str:
        if cause := self._fault_in_the_file((*self.model.input_fields, self.model.target)):
            return f"nothing was learned: {cause}"
        return (
            " ".join(diagnose(self.model, self.tally)) or f"nothing was learned ({self.counts()})"
        )

    def _fault_in_the_file(self, named: tuple[str, ...]) -> str | None:
        model, findings = self.model, self.findings
        fields: list[str] = []
        with contextlib.suppress(Unreadable):
            fields = field_names(parse_record(findings.first_line or b""))
        absent = [name for name in named if name not in findings.present]
        misspelt = [name for name in model.sources(absent) if fields and name not in fields]
        if findings.rejected == findings.rows and not misspelt:
            reason, *_ = findings.examples.values()
            return f"every row was rejected, the first because {reason}"
        if absent:
            name = (misspelt or absent)[0]
            return f"no row has a value for {name!r}" + (advice(name, fields) if misspelt else "")
        return None

    def _models(self, window: str) -> dict[str, Any]:
        view = self.views[window]
        # Encoded at once, as millions of live objects would keep the garbage collector busy.
        documents = view.documents(view.keys())
        models = {each.model: msgspec.Raw(msgspec.json.encode(each)) for each in documents}
        found: dict[str, Any] = {"models": models}
        if self.model.key:
            found["key_errors"] = self.key_scores(window)
        if self.model.quantiles:
            found["quantiles"] = self.findings.quantiles[window].by_level()
        if self.steps:
            found["steps"] = self.steps[window].by_step()
        return found


def _coverage(tally: Tally) -> float | None:
    return tally.intervals_covered / tally.intervals_scored if tally.intervals_scored else None


def _errors(scores: Scores, name: str) -> dict[str, float | None]:
    errors = {"mae": scores.mae(name), "rmse": scores.rmse(name), "bias": scores.bias(name)}
    if scores.is_yes_or_no and name in PROBABILITIES:
        errors["log_loss"] = scores.error(name)
    return errors
