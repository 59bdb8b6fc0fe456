"""Tells the operator what is amiss with the recent events, in the log and the status."""

import logging
import math
import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches

import numpy as np

from stream_gd.learning.diagnosis import diagnose, unlearned_share
from stream_gd.learning.events import DEFAULT_MODEL
from stream_gd.learning.results import Results, Status, Tally
from stream_gd.service.commit import Work
from stream_gd.service.intake.reading import Intake
from stream_gd.service.job import Job
from stream_gd.service.status.directory import Directory

log = logging.getLogger(__name__)

_REVIEW_SECONDS = 1.0
_RECENT_SECONDS, _RECENT_EVENTS = 10.0, 100
"""What is reviewed covers at least these. Once something is learned, fewer events prove nothing."""
_REPEAT_SECONDS = 300.0
_FIELDS_SHOWN = 40


class Diagnosis:
    def __init__(self, job: Job, fields_seen: Callable[[], list[str]]) -> None:
        self.text: str | None = None
        self.unlearned_share = 0.0
        self._job, self._fields_seen = job, fields_seen
        self._recent: list[tuple[float, Tally]] = []
        """Each review's new events, the latest first."""
        self._unreviewed, self._due = Tally(), math.inf
        self._has_learned = False
        self._unseen_plans = dict(enumerate(job.model.planned))
        self._rejection = ""
        self._disorder: dict[str, None] = {}
        """Sentences on what was read out of order since the last review."""
        self._logged: dict[str, float] = {}

    def observe(self, work: Work, models: Directory, intake: Intake) -> None:
        """Call it after every step, with the work that was committed."""
        now = self._job.clock()
        if work.batches:
            self._disorder |= dict.fromkeys(self._disorders(intake))
        for _, events, results, _, rejections in work.batches:
            if self._unseen_plans and events.plans is not None:
                for column in np.flatnonzero(np.isfinite(events.plans).any(axis=0)).tolist():
                    self._unseen_plans.pop(column, None)
            if rejections:
                cause, self._rejection = rejections[0]
                topic = self._job.service.rejected_topic
                self._warn(cause, f"An event went to the topic {topic!r}: {self._rejection}")
            self._unreviewed += results.tally
            del self._unreviewed.outcomes["planned"]  # a flood of them is no evidence
            self._due = min(self._due, now + _REVIEW_SECONDS)
            self._check_divergence(results, models)
            _report_changes(results)
        if now >= self._due:
            self._review(self._recent_tally(now))

    def _recent_tally(self, now: float) -> Tally:
        self._recent.insert(0, (now, self._unreviewed))
        self._unreviewed, self._due, total = Tally(), math.inf, Tally()
        for count, (then, tally) in enumerate(self._recent):
            if total.outcomes.total() >= _RECENT_EVENTS and now - then > _RECENT_SECONDS:
                del self._recent[count:]
                break
            total += tally
        return total

    def _review(self, tally: Tally) -> None:
        model, count = self._job.model, tally.outcomes.total()
        self._has_learned |= bool(tally.outcomes["learned"])
        never_seen = any(0 < tally.answered == tally.missing[name] for name in model.features)
        telling = count >= _RECENT_EVENTS or never_seen or not self._has_learned
        sentences = diagnose(model, tally) if telling else []
        for name in self._unseen_plans.values() if count >= _RECENT_EVENTS else ():
            sentences.append(f"No event has had a value for the --planned field {name!r}.")
        self.text, self.unlearned_share = None, unlearned_share(tally) if telling else 0.0
        if sentences:
            subject = re.sub(r"[\d,.%]+", "", sentences[0])
            if 2 * tally.outcomes["rejected"] > count and self._rejection:
                sentences.append(f"The latest rejection: {self._rejection}.")
            stretch = f"This is from the last {count:,} event{'s' * (count > 1)}."
            self.text = " ".join([*sentences, stretch, *self._hints()])
            self._warn(subject, self.text)
        for sentence in self._disorder:
            self._warn(sentence, sentence)
        self.text = " ".join(filter(None, [*self._disorder, self.text])) or None
        self._disorder = {}

    def _disorders(self, intake: Intake) -> Iterator[str]:
        for partition in intake.passed_over[:1]:
            yield (
                f"Kafka gives no records of {partition}, so the other partitions have gone ahead. "
                "Its events will be learned out of order."
            )
        if any(each.found for each in intake.bulk.values()):
            yield (
                "Events were loaded in bulk, apart from their labels, so the order in which they "
                "came is unknown. --label-timeout is put off until all are read, but the errors "
                "on that history are not those of a live run. For those, put "
                f"{self._job.model.time!r} on the labels and send them to --label-topic."
            )

    def _hints(self) -> Iterator[str]:
        if seen := self._fields_seen():
            shown = ", ".join(repr(name[:100]) for name in seen[:_FIELDS_SHOWN])
            yield f"Fields seen: {shown}{', ...' * (len(seen) > _FIELDS_SHOWN)}."
        wanted = self._job.model.event_fields
        unused = {name.lower(): name for name in seen[: 10 * _FIELDS_SHOWN] if name not in wanted}
        for name in [name for name in wanted if name not in seen][:3]:
            for close in get_close_matches(name.lower(), unused, 1):
                yield f"Should {name!r} be {unused[close]!r}?"

    def _check_divergence(self, results: Results, models: Directory) -> None:
        if self._job.model.learning_rate == "auto" or not self._is_due("diverging"):
            return
        if not len(rows := np.flatnonzero(results.statuses == Status.DIVERGING)):
            return
        key = (results.keys and results.keys[rows[-1]]) or DEFAULT_MODEL
        document = models.document(key)
        if document and document.status == "diverging" and document.safe_rate:
            self._warn(
                "diverging",
                f"The model {key!r} is diverging, and keeps its last good weights: keep "
                f"--learning-rate below {document.safe_rate:.2g}, which is half the largest stable "
                "rate, or use auto",
            )

    def _is_due(self, subject: str) -> bool:
        return self._job.clock() - self._logged.get(subject, -math.inf) >= _REPEAT_SECONDS

    def _warn(self, subject: str, text: str) -> None:
        if self._is_due(subject):
            self._logged[subject] = self._job.clock()
            log.warning("%s", text)


def _report_changes(results: Results) -> None:
    for row in np.flatnonzero(results.changes).tolist():
        log.warning(
            "The model %r has met a lasting change: its errors have become far larger than usual",
            (results.keys and results.keys[row]) or DEFAULT_MODEL,
        )
