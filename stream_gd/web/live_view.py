"""The one document that the live page polls."""

import time
from itertools import pairwise
from statistics import median
from urllib.parse import urlencode

from stream_gd.cards.accuracy import accuracy_card, error_chart, relative, titles
from stream_gd.cards.card import Axis, Card, Chart, Line, Table, counted, number, sentences
from stream_gd.cards.correction import correction_cards
from stream_gd.cards.fit import (
    FitSample,
    convergence_card,
    loss_chart,
    overshoot,
    weights_card,
    weights_chart,
)
from stream_gd.cards.steps import steps_card
from stream_gd.cards.surprises import surprises_card
from stream_gd.config.model import ModelSettings
from stream_gd.config.values import format_span
from stream_gd.learning.document import ModelDocument, ModelError
from stream_gd.learning.events import DEFAULT_MODEL
from stream_gd.service.status.worker_status import WorkerStatus
from stream_gd.web.compared_errors import shown_scores
from stream_gd.web.recent_past import Pair, RecentPast, ServiceSample

_STANDS_OUT = 2
_SINCE_THE_START = "Of the paths that this worker has published since it started."


def describe(status: WorkerStatus, past: RecentPast, key: str | None) -> dict[str, object]:
    settings, models = status.model, status.models
    if not settings.key:
        key = DEFAULT_MODEL
    elif key is None:
        key = next(iter(models.keys(0, 1) or past.first_keys), None)
    document = None if key is None else models.document(key)
    owner = None if key is None else models.owner(key)
    outcomes, samples = status.totals.tally.outcomes, past.samples()
    fits = [*([] if key is None else past.follow(key)), (time.time(), FitSample.of(document))]
    times, fit_samples = zip(*fits, strict=True)
    clock = Axis("time", times, "clock")
    return {
        "name": status.service.name,
        "status": _one_word(status, document),
        "notice": "Another worker has this model." if owner else _notice(status, key, document),
        "elsewhere": owner and f"{owner}/?{urlencode({'model': key})}",
        "target": settings.target,
        "horizon": settings.horizon and format_span(settings.horizon),
        "inputs": _inputs(settings),
        "levels": [(field, _levels(field, document)) for field in settings.categorical],
        "keyed": bool(settings.key),
        "models": len(models),
        "model": key,
        "figures": {
            "rate": samples[-1].rate if samples else None,
            "learned": outcomes["learned"],
            "rejected": outcomes["rejected"],
            "lag": status.lag,
            "rows": document and document.window_samples,
            "r2": document and document.r2_in_use,
        },
        "cards": [
            _accuracy(status, samples),
            *([steps_card(status.steps, _SINCE_THE_START)] if status.steps else []),
            weights_card(settings, document, [weights_chart(clock, fit_samples)]),
            *correction_cards(settings.target, document),
            convergence_card(settings, document, [loss_chart(clock, fit_samples)]),
            _pairs(past.pairs(), key if settings.key else None),
            _surprises(status, samples, past.last_change),
            *([_worst_keys(settings.key, past.worst)] if settings.key else []),
        ],
    }


def _one_word(status: WorkerStatus, document: ModelDocument | None) -> str:
    if status.phase != "active" or not document:
        return status.phase.replace("_", " ")
    if document.status != "ready":
        return document.status.replace("_", " ")
    return "converged" if document.converged else "descending"


def _notice(status: WorkerStatus, key: str | None, document: ModelDocument | None) -> str | None:
    if status.phase != "active":
        return f"This worker is not learning: {status.detail}"
    if key is not None and not document:
        return f"There is no model for {key!r}."
    if document and document.status == "diverging":
        return overshoot(document)
    return status.diagnosis


def _inputs(settings: ModelSettings) -> list[str]:
    """The fields that a prediction asks for. The page names the model itself."""
    times = settings.time_fields if settings.uses_time or settings.season_periods else ()
    return list(settings.sources((*settings.input_fields, *times)))


def _levels(field: str, document: ModelDocument | None) -> list[str]:
    names = document.weights if document else ()
    return [name.removeprefix(f"{field}=") for name in names if name.startswith(f"{field}=")]


def _accuracy(status: WorkerStatus, samples: list[ServiceSample]) -> Card:
    scores = shown_scores(status)
    measure = scores.measure
    errors = {name: [s.errors.get((name, measure)) for s in samples] for name in titles(scores)}
    chart = error_chart(Axis("time", [each.time for each in samples], "clock"), errors, measure)
    note = sentences(
        f"Counted since this worker started{', over all its models' if status.model.key else ''}.",
        not status.baseline and "River is not running (--no-baseline).",
        scores.skipped and f"To keep up, {1 - (scores.coverage or 0):.0%} of events were left out.",
    )
    return accuracy_card(status.model, scores, [chart], note)


def _pairs(pairs: list[Pair], key: str | None) -> Card:
    pairs.sort(key=lambda pair: pair.label)
    labels = [pair.label for pair in pairs]
    lines = [Line("any model" if key else "predicted", [each.prediction for each in pairs], "dots")]
    if key:
        own = [each.prediction if each.model == key else None for each in pairs]
        lines.append(Line("this model", own, "dots"))
    chart = Chart(Axis("actual", labels), "predicted", [*lines, Line("exact", labels, "dashed")])
    answer = "No label has met its prediction yet."
    if pairs:
        typical = median(abs(each.prediction - each.label) for each in pairs)
        answer = (
            f"Half of them are within {number(typical)} of their label, and the labels run from "
            f"{number(labels[0])} to {number(labels[-1])}."
        )
    note = "A sample of recent events, each predicted before it was learned."
    return Card("pairs", "How close are the latest predictions?", answer, None, [chart], note)


def _surprises(status: WorkerStatus, samples: list[ServiceSample], changed: float | None) -> Card:
    steps = list(pairwise(samples))
    lines = [
        Line("surprises", [after.surprises - before.surprises for before, after in steps]),
        Line("lasting changes", [after.changes - before.changes for before, after in steps]),
    ]
    chart = Chart(Axis("time", [after.time for _, after in steps], "clock"), "count", lines)
    when = f"The last was {_how_long(time.time() - changed)} ago." if changed else ""
    return surprises_card(status.totals.tally, when, charts=[chart])


def _how_long(seconds: float) -> str:
    size, unit = (
        (1, "second") if seconds < 120 else (60, "minute") if seconds < 7200 else (3600, "hour")
    )
    return counted(round(seconds / size), unit)


def _worst_keys(field: str, worst: list[ModelError]) -> Card:
    worst = [each for each in worst if each.ratio is not None]
    question = "Which keys are doing worst?"
    if not worst:
        return Card("keys", question, "No key has had enough labels to say.")
    first = worst[0]
    against = relative(first.recent_error or 0, first.usual_error or 0)
    answer = f"{first.model}: its recent error is {against} its usual one."
    if (first.ratio or 0) < _STANDS_OUT:
        answer = f"None stands out. The worst is {answer}"
    table = Table(
        [field, "Recent error", "Usual error", "Ratio"],
        [[e.model, *map(number, (e.recent_error, e.usual_error, e.ratio))] for e in worst],
        [f"?{urlencode({'model': each.model})}" for each in worst],
    )
    return Card("keys", question, answer, table)
