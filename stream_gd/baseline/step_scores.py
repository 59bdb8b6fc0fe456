"""How forecast paths fared, by step."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stream_gd.baseline.scores import LARGEST_MISS, LAST_LABEL, LAST_SEASON, OURS
from stream_gd.config.model import ModelSettings
from stream_gd.config.values import format_span
from stream_gd.learning.events import Floats, Integers


@dataclass(frozen=True, slots=True)
class StepScores:
    model: ModelSettings
    sums: Mapping[str, Floats] = field(default_factory=dict)
    """By step. A predictor's name has its absolute errors."""

    def added(
        self, steps: Integers, own: Mapping[str, Floats], predictions: Mapping[str, Floats]
    ) -> "StepScores":
        """Only labels that every predictor had a prediction for are scored."""
        labels = own["actual"]
        scored = ~np.isnan(sum(predictions.values(), labels))
        miss = (predictions[OURS] - labels).clip(-LARGEST_MISS, LARGEST_MISS)
        terms = {name: np.abs(each - labels) for name, each in predictions.items()}
        terms |= {"scored": scored, "signed": miss, "squared": miss * miss}
        if "lower" in own:
            terms["bounded"] = ~np.isnan(own["lower"])
            terms["covered"] = (own["lower"] <= labels) & (labels <= own["upper"])
        for column, level in enumerate(self.model.quantiles):
            terms["bounded"] = ~np.isnan(quantiles := own["quantiles"][:, column])
            terms |= {f"<={level}": labels <= quantiles, f"<{level}": labels < quantiles}
        sums: dict[str, Any] = {
            name: self.sums.get(name, 0)
            + np.bincount(steps[scored], each[scored], self.model.steps)
            for name, each in terms.items()
        }
        return StepScores(self.model, sums)

    @property
    def predictors(self) -> list[str]:
        return [name for name in self.sums if name.startswith((OURS, LAST_LABEL, LAST_SEASON))]

    @property
    def rivals(self) -> dict[str, str]:
        """The names in `sums` of the last label, and of the season that has done best."""
        seasons = [name for name in self.sums if name.startswith(LAST_SEASON)]
        return {LAST_LABEL: LAST_LABEL, LAST_SEASON: min(seasons, key=lambda n: self.sums[n].sum())}

    def by_step(self) -> list[dict[str, Any]]:
        """Of the steps that have met a label."""
        steps = np.flatnonzero(self.sums.get("scored", [])).tolist()
        leads, rivals = self.model.leads, self.rivals if steps else {}
        return [
            {"step": at + 1, "ahead": format_span(leads[at]), **self._figures(at, rivals)}
            for at in steps
        ]

    def _figures(self, at: int, rivals: Mapping[str, str]) -> dict[str, Any]:
        def mean(name: str, count: str = "scored") -> Any:
            return self.sums[name].item(at) / n if (n := self.sums[count].item(at)) else None

        found = {"scored": int(self.sums["scored"][at]), "mae": mean(OURS)}
        found |= {"rmse": mean("squared") ** 0.5, "bias": mean("signed")}
        found |= {f"{rival}_mae": mean(name) for rival, name in rivals.items()}
        if self.model.interval:
            found["interval_coverage"] = mean("covered", "bounded")
        for name, sign in (
            {"at_or_under": "<=", "under": "<"}.items() if self.model.quantiles else ()
        ):
            found[name] = {str(q): mean(f"{sign}{q}", "bounded") for q in self.model.quantiles}
        return found
