"""Prometheus metrics, read from the worker's status at scrape time, at no cost to the worker."""

import threading
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from importlib.metadata import version
from itertools import product

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily, Metric
from prometheus_client.registry import Collector

from stream_gd.baseline.scores import OURS, PROBABILITIES
from stream_gd.cards.correction import means_in_parts
from stream_gd.config.http import HttpSettings
from stream_gd.learning.document import ModelDocument
from stream_gd.learning.results import Incident, Outcome
from stream_gd.service.status.worker_status import WorkerStatus
from stream_gd.web.compared_errors import scores_by_learner
from stream_gd.web.model_list import worst_models

_MODEL_GAUGES = {
    "loss": "Half the mean squared error over the window.",
    "optimal_loss": "The least loss that any weights reach on the window.",
    "gradient_norm": "The length of the loss's gradient.",
    "converged": "1 if the gap between the loss and the optimal loss is negligible.",
    "r2": "The share of the target's variance in the window that is explained.",
    "window_samples": "Rows in the window.",
    "intercept": "The intercept.",
    "recent_error": "The mean absolute error of about the last 30 predictions.",
    "usual_error": "The mean absolute error of about the last 1,000.",
}
_WORST_MODELS = 10
_LONGEST_LABEL = 200


class ServiceCollector(Collector):
    def __init__(self, settings: HttpSettings, current_status: Callable[[], WorkerStatus]) -> None:
        self._settings = settings
        self._current_status = current_status
        self._version = version("stream-gd")
        self._error_counters: dict[tuple[str, str], ErrorCounter] = {}
        self._lock = threading.Lock()

    def collect(self) -> Iterable[Metric]:
        # One scrape at a time, or an older status could move the error counters backwards.
        with self._lock:
            status = self._current_status()
            service = status.service
            about = {"name": service.name, "scale": service.scale, "version": self._version}
            documents, room = self._exported_models(status)
            return [
                InfoMetricFamily("stream_gd", "The service that this worker belongs to.", about),
                *_model_metrics(documents),
                *_correction_metrics(documents, room),
                _worst_metric(status, min(_WORST_MODELS, self._settings.metrics_models)),
                *self._error_metrics(status),
                *_step_metrics(status),
                *_event_metrics(status),
                *_worker_metrics(status),
            ]

    def _exported_models(self, status: WorkerStatus) -> tuple[list[ModelDocument], int]:
        """And how many more series there is room for."""
        documents, room = [], self._settings.metrics_series
        for key in status.models.keys(0, self._settings.metrics_models):
            if document := status.models.document(key):  # unless it has just been evicted
                if (series := len(_MODEL_GAUGES) + len(document.weights)) > room:
                    break
                documents.append(document)
                room -= series
        return documents, room

    def _error_metrics(self, status: WorkerStatus) -> Iterator[Metric]:
        learners = scores_by_learner(status)
        scored = {name: scores.scored for name, (scores, _) in learners.items()}
        yield _counters("scored", "Labels compared with their prediction.", "learner", scored)
        for kind in ("absolute", "squared"):
            sums = {}
            for name, (scores, own) in learners.items():
                counter = self._error_counters.setdefault((kind, name), ErrorCounter())
                sums[name] = counter.read(getattr(scores.errors[own], kind))
            yield _counters(f"{kind}_error", f"The sum of their {kind} errors.", "learner", sums)
        losses = {
            name: float(scores.errors[own].log_loss)
            for name, (scores, own) in learners.items()
            if scores.is_yes_or_no and own in PROBABILITIES
        }
        yield _counters("log_loss", "The sum, while every label is 0 or 1.", "learner", losses)


class ErrorCounter:
    """An exact total as a Prometheus counter.

    Samples are floats, and one that has reached 1e18 no longer moves when 1 is added. So the
    counter starts again from zero when it dwarfs its own growth; `rate` allows for that.
    """

    def __init__(self) -> None:
        self._origin = self._last = Fraction()

    def read(self, total: Fraction) -> float:
        if 0 < (total - self._last) * 10**10 < total - self._origin:
            self._origin = self._last
        self._last = total
        return float(total - self._origin)


def _model_metrics(documents: list[ModelDocument]) -> Iterator[Metric]:
    for name, about in _MODEL_GAUGES.items():
        gauges = GaugeMetricFamily(f"stream_gd_{name}", about, labels=["model"])
        for document in documents:
            if (value := getattr(document, name)) is not None:
                gauges.add_metric([_label(document.model)], float(value))
        yield gauges
    weights = GaugeMetricFamily(
        "stream_gd_weight", "A feature's weight, in its own units.", labels=["model", "feature"]
    )
    for document in documents:
        for feature, weight in document.weights.items():
            weights.add_metric([_label(document.model), _label(feature)], weight)
    yield weights
    yield _gauge("exported_models", "Models that have series of their own.", len(documents))


def _correction_metrics(documents: list[ModelDocument], room: int) -> Iterable[Metric]:
    """They take the series that the models have left, so they never cost a model its own."""

    def family(name: str, about: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"stream_gd_{name}", about, labels=["model", *labels])

    size = family("correction_size", "The recent mean of the correction's absolute value.")
    fit_error = family("fit_error", "What recent_error would be without the correction.")
    shares = family("signal_size", "The typical size of a signal's contribution.", "signal")
    hours = family("hour_mean", "The mean label in this hour of the day.", "hour")
    days = family("weekday_mean", "The mean label on this day of the week; 1 is Monday.", "weekday")
    for document in documents:
        if not (correction := document.correction):
            continue
        series: list[tuple[GaugeMetricFamily, list[str], float | None]]
        series = [(size, [], correction.size), (fit_error, [], correction.fit_error)]
        series += [(shares, [_label(name)], s.share) for name, s in correction.signals.items()]
        if day := correction.seasons.get("1d"):
            series += [(hours, [f"{at:02}"], mean) for at, mean in means_in_parts(day, 24).items()]
        if week := correction.seasons.get("7d"):
            series += [(days, [str(at + 1)], mean) for at, mean in means_in_parts(week, 7).items()]
        if (room := room - len(series)) < 0:
            break
        for gauges, labels, value in series:
            if value is not None:
                gauges.add_metric([_label(document.model), *labels], value)
    return size, fit_error, shares, hours, days


def _worst_metric(status: WorkerStatus, count: int) -> Metric:
    about = "Recent error over usual error, for the worst few of all models."
    gauges = GaugeMetricFamily("stream_gd_worst_error_ratio", about, labels=["key"])
    for each in worst_models(status.models, 0, count):
        if each.ratio is not None:
            gauges.add_metric([_label(each.model)], each.ratio)
    return gauges


def _step_metrics(status: WorkerStatus) -> Iterator[Metric]:
    """Of a path's first, middle and last step."""
    if not ((scores := status.steps) and scores.sums):
        return
    steps = {str(at + 1): at for at in (0, (status.model.steps - 1) // 2, status.model.steps - 1)}
    scored = {step: scores.sums["scored"][at] for step, at in steps.items()}
    yield _counters("step_scored", "Labels compared with this step of a path.", "step", scored)
    about, labels = "The sum of their absolute errors.", ["step", "learner"]
    errors = CounterMetricFamily("stream_gd_step_absolute_error", about, labels=labels)
    for (step, at), name in product(steps.items(), scores.predictors):
        errors.add_metric([step, "published" if name == OURS else name], scores.sums[name][at])
    yield errors


def _event_metrics(status: WorkerStatus) -> Iterator[Metric]:
    totals, tally = status.totals, status.totals.tally
    # Zeros are exported too: `rate` misses the first rise of a series that was not there before.
    outcomes = {each.name.lower(): tally.outcomes[each.name.lower()] for each in Outcome}
    incidents = {each.name.lower(): tally.incidents[each.name.lower()] for each in Incident}
    yield _counters("events", "Input events, by what became of them.", "outcome", outcomes)
    yield _counters("rejected", "Dead letters.", "reason", dict(sorted(totals.rejections.items())))
    yield _counters("incidents", "What befell keys and events being held.", "kind", incidents)
    yield _counter("skipped_offsets", "Input deleted before it was read.", totals.skipped_offsets)
    yield _counter("split_keys", "Keys seen in a second partition.", totals.split_keys)
    if level := status.model.interval:
        yield _gauge("interval_level", "The share of labels that bounds should cover.", level)
        yield _counter("intervals_scored", "Labels compared with bounds.", tally.intervals_scored)
        yield _counter("intervals_covered", "Labels within their bounds.", tally.intervals_covered)
    if baseline := status.baseline:
        seen = {"covered": baseline.covered, "skipped": baseline.skipped}
        yield _counters("baseline_events", "Events offered to the comparison.", "outcome", seen)
        yield _counter("baseline_failures", "Times River was started afresh.", baseline.failures)


def _worker_metrics(status: WorkerStatus) -> Iterator[Metric]:
    totals, sizes = status.totals, status.models.sizes
    yield _gauge("ready", "1 if /readyz passes.", status.ready)
    yield _gauge("not_learning", "1 if most events are not learned.", status.unlearned_share > 0.5)
    yield _gauge("active", "1 if this worker is learning.", status.phase == "active")
    yield _gauge("partitions", "Input partitions that this worker reads.", status.partitions)
    yield _gauge("lag", "Offsets in those partitions still to be read.", status.lag or 0)
    yield _gauge("weak_topics", "Own topics that are replicated too little.", status.weak_topics)
    yield _gauge("staleness_seconds", "Age of other workers' pooled sums.", status.staleness or 0)
    yield _gauge("models", "Models held.", sizes.models)
    yield _gauge("diverging_models", "Models whose learning rate overshoots.", sizes.diverging)
    yield _gauge("rows", "Rows held in all windows.", sizes.rows)
    yield _gauge("pending_events", "Events waiting for their label.", sizes.pending)
    yield _gauge("early_labels", "Labels waiting for their event.", sizes.early_labels)
    yield _gauge("state_bytes", "Memory of the windows and models.", sizes.bytes)
    yield _counter("commits", "Commits made.", totals.commits)
    yield _counter("commit_seconds", "Time spent committing.", totals.commit_seconds)
    yield _counter("aborts", "Commits that failed, or ended unknown.", totals.aborts)
    yield _counter("restores", "Times the state was read back from Kafka.", totals.restores)
    yield _counter("restore_seconds", "Time spent restoring.", totals.restore_seconds)


def _gauge(name: str, about: str, value: float) -> Metric:
    return GaugeMetricFamily(f"stream_gd_{name}", about, float(value))


def _counter(name: str, about: str, value: float) -> Metric:
    return CounterMetricFamily(f"stream_gd_{name}", about, value)


def _counters(name: str, about: str, label: str, values: Mapping[str, float]) -> Metric:
    family = CounterMetricFamily(f"stream_gd_{name}", about, labels=[label])
    for text, value in values.items():
        family.add_metric([text], value)
    return family


def _label(text: str) -> str:
    """Long text is cut, since every series repeats it; a checksum keeps it distinct."""
    if len(text) <= _LONGEST_LABEL:
        return text
    return f"{text[:_LONGEST_LABEL]}...{zlib.crc32(text.encode()):08x}"
