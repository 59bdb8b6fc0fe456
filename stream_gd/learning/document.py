"""The model document: what `GET /weights` and `replay --json` say about one model."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Coefficients:
    intercept: float | None
    weights: dict[str, float | None]


@dataclass(frozen=True, slots=True)
class SignalWeight:
    weight: float
    share: float
    """The typical size of its contribution, in the target's units."""


@dataclass(frozen=True, slots=True)
class SeasonProfile:
    slot_seconds: float
    means: list[float | None]
    """The mean label in each slot. A day starts at local midnight, and a week on Monday."""


@dataclass(frozen=True, slots=True)
class CorrectionDocument:
    signals: dict[str, SignalWeight]
    size: float | None
    """The recent mean of its absolute value."""
    fit_error: float | None
    """What `recent_error` would be without it."""
    seasons: dict[str, SeasonProfile]


@dataclass(frozen=True, slots=True)
class ModelError:
    model: str
    recent_error: float | None
    usual_error: float | None
    ratio: float | None


@dataclass(frozen=True, slots=True)
class ModelDocument:
    """Every number is finite. None means that the window cannot say yet."""

    model: str
    status: Literal["warming_up", "ready", "diverging"]
    intercept: float
    weights: dict[str, float]
    loss: float | None
    optimal_loss: float | None
    optimal: Coefficients | None
    converged: bool
    gradient_norm: float | None
    r2: float | None
    """Of the exact fit."""
    r2_in_use: float | None
    standard_errors: Coefficients | None
    residual_autocorrelation: float | None
    window: int | str
    """The window in use: with `--window auto`, the length that is being followed."""
    window_samples: int
    samples_seen: int
    unidentified: list[str]
    largest_stable_rate: float | None
    """Given with a numeric learning rate."""
    recent_error: float | None
    """The mean absolute error of about the last 30 predictions that were scored."""
    usual_error: float | None
    """Likewise of about the last 1,000. It is slow to rise."""
    correction: CorrectionDocument | None

    @property
    def safe_rate(self) -> float | None:
        """The largest stable rate moves with the window, so one just under it is often over."""
        return self.largest_stable_rate and self.largest_stable_rate / 2
