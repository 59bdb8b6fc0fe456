"""A one-node Apache Kafka on loopback: in Docker if there is an engine, else on a local JVM."""

import shutil
import socket
import tempfile
import time
import warnings
from contextlib import ExitStack
from pathlib import Path

from tests.support.kafka_runners import Container, Jvm

CLUSTER_ID = "c3RyZWFtLWdkLXRlc3RzIQ"
STARTED = "Kafka Server started"

ONE_NODE = {
    "node.id": 1,
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "auto.create.topics.enable": "false",
}
IMPATIENT = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.dedupe.buffer.size": 8 * 2**20,
    "log.index.size.max.bytes": 2**20,
    # A node that was killed cannot register again until its old session has ended.
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
}
QUICK_START = [
    *("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmn64m"),
    *("-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"),
]
"""A JVM starts in half the time, and is slower under sustained load."""

_broken_runners = set()


class NoKafka(Exception):
    """This machine has no way to run a broker."""


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


class KafkaServer:
    """Keeps its ports and its data from one `start` to the next, until `close`.

    `properties` override the broker's settings. `listeners` adds some, as name: security protocol,
    and `addresses` has them all. Files that the settings name must be in `directory`.
    """

    def __init__(
        self,
        properties=None,
        *,
        listeners=None,
        format_args=(),
        heap="1g",
        full_jit=False,
        docker=True,
    ):
        runners = [each for each in (Container, Jvm)[not docker :] if each not in _broken_runners]
        self._runners = [each for each in runners if each.available()]
        if not self._runners:
            raise NoKafka(
                "real Kafka is needed: start Docker, or install Java 17+ and Maven "
                "(Debian: apt install default-jdk-headless maven), or set STREAM_GD_TEST_BOOTSTRAP"
            )
        protocols = {"PLAINTEXT": "PLAINTEXT", **(listeners or {}), "CONTROLLER": "PLAINTEXT"}
        self.ports = dict(zip(protocols, free_ports(len(protocols)), strict=True))
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in self.ports.items()}
        self.bootstrap = self.addresses["PLAINTEXT"]
        self.directory = Path(tempfile.mkdtemp(prefix="stream-gd-kafka-"))
        self.settings_file = self.directory / "server.properties"
        self.format_args = ["format", "-t", CLUSTER_ID, "-c", str(self.settings_file), *format_args]
        self.java_options = [f"-Xmx{heap}", *([] if full_jit else QUICK_START)]
        self._runner = self._runners.pop(0)(self)
        everywhere = ",".join(f"{name}://{at}" for name, at in self.addresses.items())
        self.properties = {
            **ONE_NODE,
            **IMPATIENT,
            "log.dirs": self.directory / "data",
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "listeners": everywhere,
            "advertised.listeners": everywhere,
            "listener.security.protocol.map": ",".join(f"{n}:{p}" for n, p in protocols.items()),
            **(properties or {}),
        }

    def write_settings(self, changes=None):
        settings = self.properties | (changes or {})
        self.settings_file.write_text("".join(f"{k}={v}\n" for k, v in settings.items()))

    def start(self):
        try:
            self._start()
        except Exception as error:
            if not self._runners:
                self.close()
                raise
            warnings.warn(
                f"The container did not start, so Kafka runs on a JVM: {error}", stacklevel=1
            )
            self._runner.close()
            _broken_runners.add(type(self._runner))
            self._runner = self._runners.pop(0)(self)
            return self.start()
        self._runners.clear()  # the data is with this one now
        return self

    def stop(self):
        """Shut down in good order."""
        self._runner.signal("SIGTERM")
        self._runner.wait()

    def kill(self):
        """A transaction that expires while the node is starting again may then hang for good."""
        self._runner.signal("SIGKILL")
        self._runner.wait()

    def freeze(self):
        """Its connections stay open and new ones are accepted, but nothing is answered."""
        self._runner.signal("SIGSTOP")

    def thaw(self):
        self._runner.signal("SIGCONT")

    def log(self):
        return self._runner.log()

    def close(self):
        self._runner.close()
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    def _start(self):
        starts = self.log().count(STARTED)
        self._runner.start()
        deadline = time.monotonic() + 180
        while self.log().count(STARTED) == starts:
            if not self._runner.running() or time.monotonic() > deadline:
                raise RuntimeError(f"Kafka did not start:\n{self.log()[-4000:]}")
            time.sleep(0.1)
