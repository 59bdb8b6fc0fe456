"""How the published quantiles fared against their labels."""

from dataclasses import dataclass

import numpy as np

from stream_gd.learning.results import Results


@dataclass(frozen=True, slots=True)
class QuantileScore:
    scored: int
    at_or_under: float
    under: float
    """With ties, as on counts, a quantile is right if its level is between these two shares."""
    pinball_loss: float


class QuantileScores:
    def __init__(self, levels: tuple[float, ...]) -> None:
        self._levels, self._scored, self._sums = levels, 0, np.zeros((3, len(levels)))

    def add(self, steps: Results) -> None:
        if steps.quantiles is not None:
            misses = steps.labels[:, None] - steps.quantiles
            misses = misses[~np.isnan(misses).any(axis=1)]
            losses = misses * (np.array(self._levels) - (misses < 0))
            self._scored += len(misses)
            self._sums += [each.sum(axis=0) for each in (misses <= 0, misses < 0, losses)]

    def by_level(self) -> dict[float, QuantileScore]:
        """Empty until a label has met a quantile."""
        means = (self._sums.T / self._scored).tolist() if self._scored else []
        scores = (QuantileScore(self._scored, *each) for each in means)
        return dict(zip(self._levels, scores, strict=False))
