"""`stream-gd run`: the service."""

import gc
import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from stream_gd.cli.command import command
from stream_gd.cli.main import printable
from stream_gd.cli.startup import on_compiling, quick_imports
from stream_gd.config.baseline import BaselineSettings
from stream_gd.config.fields import KAFKA_KEY
from stream_gd.config.http import HttpSettings
from stream_gd.config.kafka import KafkaSettings
from stream_gd.config.messages import MessageSettings
from stream_gd.config.model import ModelSettings
from stream_gd.config.service import ServiceSettings
from stream_gd.errors import SettingError

if TYPE_CHECKING:
    from stream_gd.service.worker import Worker

log = logging.getLogger(__name__)

# Messages are made and freed by the thousand and form no cycles, so collecting among them is waste.
# This also takes a tenth off the first compilation.
_ALLOCATIONS_PER_COLLECTION = 200_000


@command()
def run(
    model: ModelSettings,
    service: ServiceSettings,
    kafka: KafkaSettings,
    messages: MessageSettings,
    http: HttpSettings,
    baseline: BaselineSettings,
) -> None:
    """Predict and learn from a Kafka topic, exactly once, and serve the model over HTTP."""
    _log_to_stderr()
    stopping = threading.Event()

    def stop(number: int, _: object) -> None:
        stopping.set()
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    with open_service(model, service, kafka, messages, http, baseline) as (worker, _):
        worker.run(stopping.is_set)


@contextmanager
def open_service(
    model: ModelSettings,
    service: ServiceSettings,
    kafka: KafkaSettings,
    messages: MessageSettings,
    http: HttpSettings,
    baseline: BaselineSettings,
) -> Iterator[tuple["Worker", str]]:
    """A worker that is ready to `run`, and the URL at which it is already being served."""
    model = _suited(model, service)

    with quick_imports():
        from stream_gd.baseline.live import LiveBaseline
        from stream_gd.broker.clients import connect
        from stream_gd.learning.learner import warm_up
        from stream_gd.service.job import Job
        from stream_gd.service.worker import Worker
        from stream_gd.web.server import HttpServer

    with ExitStack() as opened:
        server = opened.enter_context(HttpServer(http))
        broker = opened.enter_context(closing(connect(kafka)))
        river = None
        if baseline.baseline:
            river = opened.enter_context(closing(LiveBaseline(model, baseline)))
        url, timeout = server.advertised_url, kafka.broker_timeout_ms / 1000
        worker = Worker(Job(broker, service, model, messages, url, broker_timeout=timeout), river)
        server.serve(worker.status)
        log.info("Serving %s for %r, with Kafka at %s", server.url, service.name, kafka.bootstrap)
        with quick_imports(), on_compiling(log.info):
            warm_up(model)
        yield worker, server.url


def _suited(model: ModelSettings, service: ServiceSettings) -> ModelSettings:
    if service.label_topic and not model.id:
        raise SettingError("--label-topic needs --id, the field that joins a label to its event")
    if service.scale == "pooled":
        if model.correction or model.groups or model.seasons:
            raise SettingError("--scale pooled has no correction, and so no --groups or --seasons")
        if model.step or model.planned or model.holidays:
            raise SettingError("--scale pooled has no --step, --planned or --holidays")
        return model.model_copy(update={"correction": False})
    if service.scale != "keys":
        return model
    if model.key not in (None, KAFKA_KEY):
        log.warning(
            "Each value of %r must keep to one partition, so use it as the Kafka key", model.key
        )
    return model.model_copy(update={"key": model.key or KAFKA_KEY})


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_OneLine("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("stream_gd").setLevel(logging.INFO)
