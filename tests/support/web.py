"""The real HTTP server and learner, with the test standing in for the worker."""

from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction

import httpx
import numpy as np

from stream_gd.baseline.scores import Errors
from stream_gd.config.http import HttpSettings
from stream_gd.config.model import ModelSettings
from stream_gd.config.service import ServiceSettings
from stream_gd.learning.events import Events
from stream_gd.learning.learner import Learner
from stream_gd.service.status.directory import Directory
from stream_gd.service.status.worker_status import Totals, WorkerStatus
from stream_gd.web.server import HttpServer
from tests.support.programs import NO_TLS


def plane(count, keys=None, start=0):
    """Events on y = 1 + 2·x1 - 3·x2. The keys take turns."""
    i = np.arange(start, start + count)
    values = np.column_stack([(7 * i % 11 - 5) / 3, (5 * i % 13 - 6) / 7])
    turns = keys and [keys[row % len(keys)] for row in range(count)]
    return Events(values, 1 + values @ [2, -3], keys=turns)


def noisy(events, size=0.1):
    noise = np.random.default_rng(0).normal(0, size, len(events))
    return replace(events, labels=events.labels + noise)


class Worker:
    def __init__(self, **model):
        settings = ModelSettings(**{"target": "y", "features": "x1,x2", "window": 50, **model})
        self.learner = Learner(settings)
        models = Directory({0: self.learner.publish()})
        self.snapshot = WorkerStatus(ServiceSettings(), settings, "active", "learning", models)

    def learn(self, events):
        results = self.learner.process(events)
        self.learner.publish()
        tally = results.tally
        errors = Errors(Fraction(tally.absolute_error), Fraction(tally.squared_error))
        totals = self.snapshot.totals + Totals(tally, errors, commits=1)
        return self.show(totals=totals, last_batch=(events, results))

    def show(self, **changes):
        self.snapshot = replace(self.snapshot, **changes)
        return self


class Servers(ExitStack):
    def __call__(self, worker, **http):
        """A client of a new server."""
        server = self.enter_context(HttpServer(HttpSettings(**{"http": "127.0.0.1:0", **http})))
        server.serve(lambda: worker.snapshot)
        client = httpx.Client(base_url=server.url, timeout=60, trust_env=False, verify=NO_TLS)
        return self.enter_context(client)
