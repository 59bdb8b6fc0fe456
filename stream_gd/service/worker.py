"""The worker's loop: join the group, work on what it gives, and recover from whatever fails.

Recovery has one path. Everything is dropped, and restored from what Kafka has committed.
"""

import logging
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace

from stream_gd.baseline.live import LiveBaseline
from stream_gd.baseline.path_join import PathJoin
from stream_gd.broker.interface import BrokerError, Refused, Unavailable
from stream_gd.formats.codec import Codec
from stream_gd.service.commit import Work
from stream_gd.service.group import Group
from stream_gd.service.job import Job
from stream_gd.service.life import AT_WORK, IN_GROUP, NEXT, PHASES, Cue, Stage
from stream_gd.service.replication import WeakTopics
from stream_gd.service.shards import Shards
from stream_gd.service.state.learners import open_learners
from stream_gd.service.status.diagnosis import Diagnosis
from stream_gd.service.status.directory import Directory
from stream_gd.service.status.split_keys import SplitKeys
from stream_gd.service.status.worker_status import Totals, WorkerStatus
from stream_gd.service.tasks import Task
from stream_gd.service.topics import Sharding, check_sharding, find_deleted, find_sources, prepare

log = logging.getLogger(__name__)

_STUCK_TIMEOUTS = 12
"""Of a transaction. That is longer than a step can take with every request in it timing out."""

_RESTORING = "restoring the state"
_STANDING_BY = "standing by: other workers have every partition"
_RETRY_SECONDS = 0.5
_SURVEY_SECONDS = 2.0
_FOLLOWED = 1_000_000  # labels, and numbers in paths, for the errors by step
_REST_PER_COPY, _LONGEST_REST = 20, 2.0
"""In a backlog, copying models for HTTP waits so many times what it took, up to these seconds."""


class Worker:
    def __init__(self, job: Job, baseline: LiveBaseline | None = None) -> None:
        self._job, self._baseline = job, baseline
        self._codec = Codec(job.model, job.messages, job.service)
        self._learners = open_learners(job)
        self._diagnosis = Diagnosis(job, self._codec.fields_seen)
        self._weak_topics = WeakTopics(job)
        self._splits = SplitKeys(job.model.max_keys)
        self._stage = Stage.PREPARING
        self._preparing: Task[Sharding] | None = None
        self._group: Group | None = None
        self._shards: Shards | None = None
        self._sharding = Sharding(1, ())
        self._paths = PathJoin(job.model, _FOLLOWED) if job.model.step else None
        self._surveyed = self._publishing_due = self._settling_due = -math.inf
        self._stepped: float | None = None
        self._status = WorkerStatus(
            job.service, job.model, steps=self._paths.scores if self._paths else None
        )

    def status(self) -> WorkerStatus:
        """For any thread."""
        now, stepped, shown = self._job.clock(), self._stepped, self._status
        if self._baseline:
            shown = replace(shown, baseline=self._baseline.totals())
        if stepped is None or shown.phase == "stopped":
            return shown
        if shown.staleness is not None:
            shown = replace(shown, staleness=shown.staleness + max(0.0, now - stepped))
        if now - stepped > _STUCK_TIMEOUTS * self._job.transaction_timeout:
            return replace(shown, phase="stuck", detail=f"no progress for {now - stepped:.0f} s")
        if shown.phase != "waiting" and not self._job.broker.reachable():
            return replace(shown, phase="cut_off", detail="Kafka is out of reach")
        since = shards.committing_since if (shards := self._shards) else None
        if since is not None and now - since > self._job.transaction_timeout:
            return replace(shown, phase="cut_off", detail="Kafka has not answered a commit")
        return shown

    def run(self, stopping: Callable[[], bool]) -> None:
        """Every step ends with all its work committed, so stopping needs no more than leaving."""
        try:
            while not stopping():
                self._job.sleep(self.step())
        finally:
            self.close()

    def step(self) -> float:
        """Do a commit interval's work, and return the seconds to wait before the next step."""
        if self._stepped is None:
            self._say(f"waiting for Kafka and {self._job.service.input_topic!r}")
        self._stepped = self._job.clock()
        try:
            if self._group is None:
                return self._prepare()
            self._follow(self._group)
            self._survey(self._group)
            if self._stage is Stage.CLAIMING:
                self._claim(self._group)
            if self._shards:
                return self._work(self._shards, self._group.held)
            self._show(models=self._directory())
            return 0.0 if self._stage in IN_GROUP else _RETRY_SECONDS
        except Refused:
            raise
        except BrokerError as error:
            if self._shards:
                log.warning("%s. Going back to the last commit", error)
                self._show(totals=self._status.totals + Totals(aborts=1))
            self._on(Cue.FAILED, f"waiting: {error}")
            return _RETRY_SECONDS

    def close(self) -> None:
        self._on(Cue.STOP, "stopped")

    def _on(self, cue: Cue, detail: str) -> None:
        """Move to the next stage, and let go of whatever that stage does not have."""
        self._stage = NEXT[self._stage, cue]
        self._say(_STANDING_BY if self._stage is Stage.STANDBY else detail)
        with ExitStack() as closing:
            if self._group and self._stage not in IN_GROUP:
                closing.callback(self._group.close)
                self._group = None
            if self._preparing:
                closing.callback(self._preparing.close)
                self._preparing = None
            if self._stage not in AT_WORK and (shards := self._shards):
                self._shards = None
                self._show(models=self._directory(), partitions=0, lag=None, staleness=None)
                with suppress(BrokerError):
                    shards.close()

    def _prepare(self) -> float:
        self._preparing = self._preparing or prepare(self._job)
        try:
            return _RETRY_SECONDS if next(self._preparing) else 0.0
        except StopIteration as prepared:
            self._sharding = prepared.value
        self._group, self._surveyed = Group(self._job, self._sharding.shards), self._job.clock()
        self._on(Cue.PREPARED, f"joining the group {self._job.service.name!r}")
        return 0.0

    def _follow(self, group: Group) -> None:
        if (change := group.poll()) is None:
            return
        self._surveyed = -math.inf
        if change.lost:
            log.warning("The group dropped this worker, as it was not heard from for too long")
        if change.lost or not (group.held or change.settled):
            self._on(Cue.DROPPED, f"rejoining the group {self._job.service.name!r}")
        if not group.held:
            if change.settled:
                self._on(Cue.SPARE, _STANDING_BY)
        elif self._shards:
            self._shards.release({each.number for each in change.revoked})
        else:
            self._on(Cue.GRANTED, "taking over from the last commit")

    def _survey(self, group: Group) -> None:
        """Now and then, look for changes to the topics, and for the other workers."""
        job = self._job
        if job.clock() - self._surveyed < _SURVEY_SECONDS or not job.broker.reachable():
            return
        self._surveyed = job.clock()
        with suppress(Unavailable):
            if deleted := find_deleted(job):
                log.error("The topic %r is gone, so this worker is starting again", deleted[0])
                self._on(Cue.TOPIC_DELETED, f"waiting for the topic {deleted[0]!r}")
                return
            group.survey()
            self._show(weak_topics=self._weak_topics.count())
            sources = find_sources(job)
            # A broker that has just started may not know of every partition yet.
            if len(sources) > len(self._sharding.sources):
                log.warning("The input now has %d partitions", len(sources))
                self._sharding = Sharding(self._sharding.shards, sources)
                check_sharding(job, self._sharding)

    def _claim(self, group: Group) -> None:
        group.check_lease()
        self._shards = Shards(self._job, group.membership, self._learners, self._codec)
        self._on(Cue.RESTORES_LEFT, _RESTORING)

    def _work(self, shards: Shards, held: set[int]) -> float:
        shards.hold(held, self._sharding)
        self._publish(shards, *shards.step())
        if shards.obstacle:
            self._on(Cue.OBSTRUCTED, f"waiting: {shards.obstacle}")
            return _RETRY_SECONDS
        if shards.restoring:
            self._on(Cue.RESTORES_LEFT, "; ".join(filter(None, [_RESTORING, shards.delay])))
        else:
            count = len(shards.intake)
            doing = "relearning, without answering," if shards.relearning else "learning"
            self._on(Cue.RESTORED, f"{doing} from {count} partition{'s' * (count > 1)}")
        return 0.0

    def _publish(self, shards: Shards, work: Work, counts: Totals) -> None:
        models, started = self._directory(), self._job.clock()
        shown = self._status
        if self._job.service.scale == "keys" and len(shards.cursors) > 1:
            self._splits.note(work)
        can_wait = shards.intake.behind and shown.models.views.keys() == shards.cursors.keys()
        # A pool's publishing is also when it takes in the other workers' sums.
        if can_wait and started < self._publishing_due and self._job.service.scale != "pooled":
            models = replace(models, views=shown.models.views)
        elif shards.cursors:
            models = replace(models, views=self._learners.publish())
            now = self._job.clock()
            self._publishing_due = now + min(_REST_PER_COPY * (now - started), _LONGEST_REST)
            counts += Totals(split_keys=self._splits.count(models.views))
        self._diagnosis.observe(work, models, shards.intake)
        if self._baseline:
            for batch in work.batches:
                self._baseline.offer(batch.events)
        # In rotation, so that every partition's events are sampled.
        last = work.batches[shown.totals.commits % len(work.batches)] if work.batches else None
        self._status = replace(
            shown,
            models=models,
            totals=shown.totals + counts,
            partitions=len(shards.intake),
            lag=shards.intake.lag,
            last_commit=time.time() if counts.commits else shown.last_commit,
            staleness=self._learners.staleness,
            diagnosis=self._diagnosis.text,
            unlearned_share=self._diagnosis.unlearned_share,
            last_batch=(last.events, last.results) if last else shown.last_batch,
        )
        if self._paths:
            self._score_paths(self._paths, work)

    def _score_paths(self, paths: PathJoin, work: Work) -> None:
        for batch in work.batches:
            paths.add(batch.events, batch.results)
        if (started := self._job.clock()) >= self._settling_due:
            paths.settle()
            self._show(steps=paths.scores)
            self._settling_due = started + _REST_PER_COPY * (self._job.clock() - started)

    def _directory(self) -> Directory:
        return Directory({}, self._group.peers if self._group else {})

    def _say(self, detail: str) -> None:
        if detail != self._status.detail:
            log.info("%s", detail[0].upper() + detail[1:])
        self._show(phase=PHASES[self._stage], detail=detail)

    def _show(self, **changes: object) -> None:
        self._status = replace(self._status, **changes)  # type: ignore[arg-type]
