"""The predictors whose errors are shown."""

from stream_gd.baseline.scores import FIT, LEARNERS, OURS, YES_OR_NO_RIVALS, Scores
from stream_gd.service.status.worker_status import WorkerStatus


def scores_by_learner(status: WorkerStatus) -> dict[str, tuple[Scores, str]]:
    """The scores that each is among, and its name there.

    `published` is over every prediction sent. The others share the events that River saw.
    """
    learners = {"published": (_published(status), OURS)}
    if baseline := status.baseline:
        names = filter(baseline.predictors.__contains__, (*LEARNERS, FIT, *YES_OR_NO_RIVALS))
        learners |= {name: (baseline, name) for name in names}
    return learners


def shown_scores(status: WorkerStatus) -> Scores:
    """The comparison's, or with no River those of the published predictions."""
    return status.baseline or _published(status)


def _published(status: WorkerStatus) -> Scores:
    tally, errors = status.totals.tally, {OURS: status.totals.errors}
    return Scores(scored=tally.scored, errors=errors, not_yes_or_no=tally.scored - tally.yes_or_no)
