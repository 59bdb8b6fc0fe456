"""`stream-gd demo`: the real service and a made-up stream, in one process."""

import itertools
import json
import math
import secrets
import signal
import threading
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress

from pydantic import BaseModel, ConfigDict, Field

from stream_gd.cli.command import command
from stream_gd.cli.feed import Pace
from stream_gd.cli.run import open_service
from stream_gd.config.baseline import BaselineSettings
from stream_gd.config.http import HttpSettings
from stream_gd.config.kafka import KafkaSettings
from stream_gd.config.messages import MessageSettings
from stream_gd.config.model import ModelSettings
from stream_gd.config.service import ServiceSettings
from stream_gd.errors import SettingError

_FIELDS = ("x1", "x2", "x3", "y", "id", "time", "site")
_LISTED = (
    *("duration", "rate", "bootstrap", "http", "baseline"),
    *("features", "key", "window", "learning_rate", "interval", "quantiles"),
)
_FRAME_SECONDS = 0.2


class DemoSettings(BaseModel):
    """The demo."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    duration: float | None = Field(
        None, gt=0, description="Seconds to stream for; by default until Ctrl-C."
    )
    rate: float = Field(300, ge=1, le=20_000, description="Events a second.")
    bootstrap: str | None = Field(
        None, description="A real Kafka to use instead of the embedded broker: HOST:PORT."
    )


@command(listed=_LISTED, target="y", features="x1,x2,x3", time="time")
def demo(
    options: DemoSettings,
    model: ModelSettings,
    http: HttpSettings,
    baseline: BaselineSettings,
    kafka: KafkaSettings,
) -> None:
    """Watch the default model learn a changing stream, with nothing to set up.

    The target, y, depends on x1, x2 and x3 by weights that jump every 6,000 events. It also
    follows the time of day and week, on a made-up clock. Each event has an id, a time, and a site
    that can be the --key.

    To watch the textbook gradient descent creep towards the answer, give --learning-rate 0.01.
    The other model, HTTP and Kafka flags of `stream-gd run` work here too.

    No state is kept. On a real Kafka the demo makes topics of its own, and deletes them at the end.
    """
    from stream_gd.cli.demo_view import DemoView

    _check_fields(model)
    name = "demo" if options.bootstrap is None else f"stream-gd-demo-{secrets.token_hex(3)}"
    service = ServiceSettings(
        name=name, input_topic=f"{name}-samples", output_topic=f"{name}-predictions", state="none"
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    stopping, learning = threading.Event(), threading.Event()
    with ExitStack() as stack:
        where = f"Kafka at {options.bootstrap}" if options.bootstrap else "an embedded broker"
        view = stack.enter_context(DemoView(model, where))
        kafka = stack.enter_context(_topics(service, kafka, embedded=options.bootstrap is None))
        worker, url = stack.enter_context(
            open_service(model, service, kafka, MessageSettings.model_validate({}), http, baseline)
        )
        view.announce(url)
        threads = stack.enter_context(ThreadPoolExecutor())
        stack.callback(learning.set)
        stack.callback(stopping.set)
        jobs = [
            threads.submit(worker.run, stopping.is_set),
            threads.submit(_stream, kafka, service.input_topic, options.rate, learning, stopping),
        ]
        end = math.inf
        with suppress(KeyboardInterrupt):
            while time.monotonic() < end:
                for ended in wait(jobs, _FRAME_SECONDS, FIRST_COMPLETED).done:
                    ended.result()
                status = worker.status()
                view.show(status)
                # Events that queued up meanwhile would be learned in one frame, unseen.
                if status.phase == "active" and not learning.is_set():
                    learning.set()
                    end = time.monotonic() + (options.duration or math.inf)


def _check_fields(model: ModelSettings) -> None:
    for field in model.event_fields:
        if field not in _FIELDS:
            raise SettingError(
                f"the demo's events have no field {field!r}, only {', '.join(_FIELDS)}; "
                "for your own data use stream-gd replay or stream-gd run"
            )


@contextmanager
def _topics(
    service: ServiceSettings, kafka: KafkaSettings, embedded: bool
) -> Iterator[KafkaSettings]:
    """Settings that reach a broker on which the demo's topics exist for the time being."""
    from stream_gd.broker.clients import connect
    from stream_gd.broker.embedded import embedded_broker

    topics = (service.input_topic, service.output_topic, service.rejected_topic)
    with ExitStack() as stack:
        if embedded:
            kafka = stack.enter_context(embedded_broker(kafka.client, topics))
        else:
            broker = stack.enter_context(closing(connect(kafka)))
            broker.create_topic(service.input_topic, 1, {})
            for topic in topics:
                stack.callback(broker.delete_topic, topic)
        yield kafka


def _stream(
    kafka: KafkaSettings, topic: str, rate: float, start: threading.Event, stop: threading.Event
) -> None:
    from stream_gd.broker.clients import connect
    from stream_gd.formats.synthetic import seasonal_rows

    pace, size = Pace(rate), math.ceil(rate / 50)
    rows = zip(itertools.count(), itertools.cycle(["north", "south"]), seasonal_rows())
    with closing(connect(kafka)) as broker, closing(broker.producer()) as producer:
        start.wait()
        while not stop.is_set():
            pace.wait(size)
            keys, values = [], []
            for number, site, row in itertools.islice(rows, size):
                keys.append(site.encode())
                event = {"id": number, "site": site, **row}
                values.append(json.dumps(event).encode())
            producer.send(topic, values, keys, partition=0)
