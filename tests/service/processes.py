"""Real `stream-gd run` processes on a real broker, and clients of the test's own to check them."""

import re
import signal
import subprocess
import sys
import uuid
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition

from stream_gd.broker.clients import connect
from stream_gd.broker.interface import Unavailable
from stream_gd.config.kafka import KafkaSettings
from tests.support.programs import HTTP, eventually, without_settings


class Process:
    def __init__(self, arguments, log_path):
        self._log_path = log_path
        with log_path.open("w") as log:
            self.popen = subprocess.Popen(
                [sys.executable, "-m", "stream_gd", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=without_settings(),
            )

    @property
    def log(self):
        return self._log_path.read_text()

    @property
    def url(self):
        return self.until(lambda: re.search(r"Serving (\S+)", self.log))[1]

    def get(self, path, **options):
        return HTTP.get(self.url + path, **options)

    def phase(self):
        return self.get("/readyz").json()["status"]

    def is_active(self):
        return "Serving" in self.log and self.phase() == "active"

    def until(self, check):
        def while_running():
            if self.popen.poll() is not None:
                raise RuntimeError(f"the worker ended with {self.popen.returncode}:\n{self.log}")
            return check()

        return eventually(while_running)

    def reaches(self, *phases):
        self.until(lambda: self.phase() in phases)
        return self

    def terminate(self):
        self.popen.terminate()
        assert self.popen.wait(120) == 0, self.log

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)


class Service:
    """Topics under a name of their own, and any number of workers on them."""

    def __init__(self, bootstrap, directory, flags, partitions=1, replicas=None):
        self.name = f"service-{uuid.uuid4().hex[:12]}"
        self.input, self.output = f"{self.name}-in", f"{self.name}-out"
        self.source = ["--bootstrap", bootstrap, "--name", self.name, "--input-topic", self.input]
        self.processes = []
        self._directory, self._flags = directory, flags
        self._common = {"bootstrap.servers": bootstrap, "log_level": 0}
        if replicas:  # so that the test's own clients soon give up on a frozen broker
            self._common |= {"socket.timeout.ms": 2000, "socket.connection.setup.timeout.ms": 2000}
        self.admin = connect(KafkaSettings(bootstrap=bootstrap))
        self.admin.create_topic(self.input, partitions, {}, replicas)
        self._producer = Producer(self._common | {"enable.idempotence": True})

    def start(self, *flags):
        arguments = ["run", *self.source, "--output-topic", self.output, "--http", "127.0.0.1:0"]
        log = self._directory / f"{self.name}-{len(self.processes)}.log"
        self.processes.append(Process([*arguments, *self._flags, *flags], log))
        return self.processes[-1]

    def send(self, messages):
        for each in messages:
            self._producer.produce(self.input, each.value, each.key, each.partition)
        self._producer.poll(0)

    def flush(self):
        assert self._producer.flush(120) == 0

    def committed(self):
        """Input offsets in all; None while Kafka cannot say."""
        try:
            offsets = self.admin.committed(self.name, self.admin.partitions(self.input))
        except Unavailable:
            return None
        return sum(each.offset for each in offsets.values())

    def wait_for(self, count):
        try:
            eventually(lambda: (self.committed() or 0) >= count)
        except AssertionError as error:
            error.add_note("\n".join(process.log for process in self.processes[-3:]))
            raise

    def predictions(self):
        return [message.value() for message in self.read(self.output)]

    def dead_letters(self):
        return [message.headers() for message in self.read(f"{self.name}-rejected")]

    def read(self, topic):
        """Every committed record, waiting for open transactions to end."""
        ends = self.admin.end_offsets(self.admin.partitions(topic))
        unread = {partition.number: end for partition, end in ends.items() if end}
        settings = {"isolation.level": "read_committed", "enable.partition.eof": True}
        settings |= {"group.id": "verifier", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
        found = []

        def finished():
            while messages := consumer.consume(10_000, 0.1):
                for message in messages:
                    if not message.error():
                        found.append(message)
                    elif message.error().code() != KafkaError._PARTITION_EOF:
                        continue
                    elif message.offset() >= unread.get(message.partition(), 0):
                        unread.pop(message.partition(), None)
            return not unread

        with closing(Consumer(self._common | settings)) as consumer:
            consumer.assign([TopicPartition(topic, number, 0) for number in unread])
            eventually(finished)
        return found

    def close(self):
        for process in self.processes:
            process.kill()
        self.admin.close()
