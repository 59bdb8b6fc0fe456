"""What the worker shows to other threads. It is replaced whole, and holds committed work only."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from stream_gd.baseline.scores import Errors, Scores
from stream_gd.baseline.step_scores import StepScores
from stream_gd.config.model import ModelSettings
from stream_gd.config.service import ServiceSettings
from stream_gd.learning.events import Events
from stream_gd.learning.results import Results, Tally
from stream_gd.service.status.directory import Directory

Phase = Literal["waiting", "standby", "restoring", "active", "cut_off", "stuck", "stopped"]


@dataclass(frozen=True, slots=True)
class Totals:
    """Counts since the process started."""

    tally: Tally = field(default_factory=Tally)
    errors: Errors = field(default_factory=Errors)
    """The tally's errors, summed exactly."""
    rejections: Counter[str] = field(default_factory=Counter)
    """By cause."""
    commits: int = 0
    commit_seconds: float = 0.0
    aborts: int = 0
    """Commits that failed, or whose outcome was not learned."""
    restores: int = 0
    restore_seconds: float = 0.0
    skipped_offsets: int = 0
    """Input that retention deleted before it was read."""
    split_keys: int = 0
    """Keys seen in a second partition, under `--scale keys`."""

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


@dataclass(frozen=True, slots=True)
class WorkerStatus:
    service: ServiceSettings
    model: ModelSettings
    phase: Phase = "waiting"
    detail: str = "starting"
    """The phase as a sentence."""
    models: Directory = field(default_factory=Directory)
    totals: Totals = field(default_factory=Totals)
    partitions: int = 0
    """Input partitions that this worker reads."""
    lag: int | None = None
    """Offsets in those partitions that are still to be read."""
    weak_topics: int = 0
    """The service's own topics that could lose commits with one broker, and need not."""
    last_commit: float | None = None
    """Seconds since the epoch."""
    staleness: float | None = None
    """Under `--scale pooled`: seconds since this worker last had every other's sums."""
    diagnosis: str | None = None
    """Why most recent events were not learned, or what was odd about them."""
    unlearned_share: float = 0.0
    """Of the recent events; 0 while they are too few to tell."""
    last_batch: tuple[Events, Results] | None = None
    """One of the latest commit's."""
    baseline: Scores | None = None
    steps: StepScores | None = None
    """With `--step`."""

    @property
    def healthy(self) -> bool:
        return self.phase not in ("stuck", "stopped")

    @property
    def ready(self) -> bool:
        return self.phase in ("active", "standby")
