"""Real workers on the in-memory broker, stepped by hand."""

import json
from itertools import count, groupby

from stream_gd.broker.interface import Partition
from stream_gd.config.messages import MessageSettings
from stream_gd.config.model import ModelSettings
from stream_gd.config.service import ResetSettings, ServiceSettings, SourceSettings
from stream_gd.formats.state_file import write_state
from stream_gd.service import shards
from stream_gd.service.export import export_state
from stream_gd.service.job import Job
from stream_gd.service.reset import carry_out, plan
from stream_gd.service.tasks import finish
from stream_gd.service.worker import Worker
from tests.service.verifier import Stream, check_once, check_undisturbed
from tests.support.memory_broker import EPOCH_MS, MemoryKafka

MESSAGES = MessageSettings()
STATE = Partition("stream-gd-state", 0)
INPUT = Partition("samples", 0)


def model_of(**settings):
    return ModelSettings(**{"target": "y", "features": "x1,x2", "window": 20, **settings})


class Rig:
    def __init__(self, model=None, partitions=1, *, kafka=None, **service):
        self.kafka = kafka or MemoryKafka(session_timeout=1)
        self.model, self.service = model or model_of(), ServiceSettings(**service)
        self.workers = {}
        self.clock = self.kafka.clock
        self._names = (f"{service.get('name', 'w')}{number}" for number in count())
        for topic in self.service.source_topics if partitions else ():
            self.kafka.create_topic(topic, partitions)

    def start(self, model=None, messages=MESSAGES, **service):
        name = next(self._names)
        settings = self.service.model_copy(update=service)
        broker, url = self.kafka.connect(name), f"http://{name}"
        timing = (self.clock, self.kafka.advance)
        job = Job(broker, settings, model or self.model, messages, url, *timing, name)
        self.workers[name] = Worker(job)
        return self.workers[name]

    def kill(self, worker):
        self.kafka.kill(self._forget(worker))

    def stop(self, worker):
        self._forget(worker)
        worker.close()

    def stop_all(self):
        for worker in list(self.workers.values()):
            self.stop(worker)

    def reset(self, source=None, **options):
        """Returns what the command would print."""
        broker, source = (
            self.kafka.connect("reset"),
            source or SourceSettings(name=self.service.name),
        )
        planned = plan(broker, source, ResetSettings(**options))
        carry_out(broker, source, planned)
        return "\n".join(planned.effects)

    def export(self, path):
        write_state(path, finish(export_state(self.kafka.connect("export"), self.service)))
        return path

    def send(self, messages, topic="samples"):
        for (partition, _), group in groupby(messages, lambda each: each[:2]):
            first, *_ = group = list(group)
            value = first.value
            if first.row is not None:
                value = b"[%s]" % b",".join(each.value for each in group)
            self.kafka.logs[Partition(topic, partition)].append(first.key, value, EPOCH_MS, None)

    def send_json(self, events, partition=INPUT, key=None, timestamp=EPOCH_MS):
        for event in events:
            self.kafka.logs[partition].append(key, json.dumps(event).encode(), timestamp, None)

    def run(self, seconds):
        """Step every worker until that much time has passed."""
        deadline = self.kafka.now + seconds
        self.until(lambda: self.kafka.now >= deadline)

    def until(self, condition):
        for _ in range(5000):
            for worker in list(self.workers.values()):
                self.kafka.advance(worker.step())
            if condition():
                return
        raise AssertionError([worker.status().detail for worker in self.workers.values()])

    def drain(self):
        self.until(self.drained)

    def drained(self):
        committed = self.kafka.group(self.service.name).offsets
        return all(worker.status().ready for worker in self.workers.values()) and all(
            partition in committed and committed[partition].offset == self.kafka.logs[partition].end
            for topic in self.service.source_topics
            for partition in self.kafka.partitions(topic)
        )

    def read(self, topic):
        logs = [self.kafka.logs[partition] for partition in self.kafka.partitions(topic)]
        return [entry for log in logs for entry in log.committed()]

    @property
    def predictions(self):
        return [entry.value for entry in self.read(self.service.output_topic)]

    @property
    def dead_letters(self):
        return [entry.headers for entry in self.read(self.service.rejected_topic)]

    def documents(self):
        found = {}
        for worker in self.workers.values():
            models = worker.status().models
            found |= {key: models.document(key) for key in models.keys(0)}
        return found

    def check(self, stream, turn=None, scores=None):
        """The output and the models are those of an undisturbed run."""
        check_once(stream.sent, self.predictions, self.dead_letters)
        assert self.documents() == check_undisturbed(
            stream.sent, self.predictions, self.model, turn, scores
        )

    def _forget(self, worker):
        name = next(name for name, each in self.workers.items() if each is worker)
        del self.workers[name]
        return name


def keep_commits_small(monkeypatch, room):
    """So that a short backlog takes many."""
    for name in ("_SMALLEST_ROOM", "_LARGEST_ROOM"):
        monkeypatch.setattr(shards, name, room)


def started(events=50, **options):
    rig, stream = Rig(**options), Stream()
    rig.send(stream.take(events))
    worker = rig.start()
    rig.drain()
    return rig, stream, worker
