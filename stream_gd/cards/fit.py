"""One model's fit: whether it has converged, and its weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from stream_gd.cards.card import Axis, Card, Chart, Line, Table, counted, number, sentences
from stream_gd.config.model import ModelSettings
from stream_gd.learning.document import Coefficients, ModelDocument

CHARTED_WEIGHTS = 15

_INTERCEPT = "(intercept)"
_TERMS_WRITTEN = 4


@dataclass(frozen=True, slots=True)
class FitSample:
    """What the charts keep of a model at one moment. It is empty if there was no model."""

    loss: float | None
    optimal_loss: float | None
    weights: dict[str, float]

    @classmethod
    def of(cls, document: ModelDocument | None) -> "FitSample":
        if not document or document.status == "warming_up":
            return cls(None, None, {})
        first = dict(islice(document.weights.items(), CHARTED_WEIGHTS))
        return cls(document.loss, document.optimal_loss, {_INTERCEPT: document.intercept} | first)


def convergence_card(
    settings: ModelSettings, document: ModelDocument | None, charts: Sequence[Chart] = ()
) -> Card:
    rate = settings.learning_rate
    textbook = rate != "auto" and (
        f"This is the textbook descent, at a fixed --learning-rate of {rate:g}. The default, auto, "
        "reaches the best weights at once."
    )
    answer = sentences(_convergence(document), textbook)
    note = "The loss is half the mean squared error over the window." if charts else ""
    return Card("loss", "Has it converged?", answer, charts=charts, note=note)


def loss_chart(x: Axis, samples: Sequence[FitSample]) -> Chart:
    loss = Line("loss", [each.loss for each in samples])
    best = Line("least possible", [each.optimal_loss for each in samples], "dashed")
    return Chart(x, "loss", [loss, best], "log")


def overshoot(document: ModelDocument) -> str:
    advice = document.safe_rate and f"Keep it below {document.safe_rate:.2g}."
    return sentences("The learning rate overshoots.", advice)


def weights_card(
    settings: ModelSettings, document: ModelDocument | None, charts: Sequence[Chart] = ()
) -> Card:
    card = Card("weights", "What has it learned?", "There is no model here now.", charts=charts)
    if not document:
        return card
    answer = sentences(_formula(settings.target, document), _clearest_effect(document))
    unidentified = ", ".join(document.unidentified)
    note = sentences(
        unidentified and f"Constant or collinear in the window: {unidentified}.",
        charts
        and len(document.weights) > CHARTED_WEIGHTS
        and f"The first {CHARTED_WEIGHTS} of {len(document.weights):,} weights are drawn.",
    )
    return replace(card, answer=answer, table=_weights_table(document), note=note)


def weights_chart(x: Axis, samples: Sequence[FitSample]) -> Chart:
    latest = next((each.weights for each in reversed(samples) if each.weights), {})
    lines = [Line(name, [each.weights.get(name) for each in samples]) for name in latest]
    return Chart(x, "weight", lines, "trimmed")


def _convergence(document: ModelDocument | None) -> str:
    if not document:
        return "There is no model here now."
    rows = counted(document.window_samples, "row")
    if document.status == "warming_up":
        return f"Not yet. It is warming up, and has {rows}."
    if document.status == "diverging":
        return f"No. {overshoot(document)}"
    if not document.converged:
        best = number(document.optimal_loss)
        return f"Not yet. The loss is {number(document.loss)}, and the best weights give {best}."
    explained = f", and explain {document.r2:.1%} of their variance" if document.r2 else ""
    return f"Yes. The weights are the best fit to the last {rows}{explained}."


def _formula(target: str, document: ModelDocument) -> str:
    if document.status == "warming_up":
        return "Nothing yet: it is warming up."
    if len(document.weights) > _TERMS_WRITTEN:
        return f"The fit for {target} has {len(document.weights):,} weights."
    terms = (
        f" {'-' if weight < 0 else '+'} {number(abs(weight))} * {name}"
        for name, weight in document.weights.items()
    )
    return f"The fit is {target} = {number(document.intercept)}{''.join(terms)}."


def _clearest_effect(document: ModelDocument) -> str:
    if not document.standard_errors or document.status != "ready" or len(document.weights) < 2:
        return ""
    clarity = {
        name: abs(document.weights[name]) / error
        for name, error in document.standard_errors.weights.items()
        if error
    }
    if not clarity:
        return ""
    name = max(clarity, key=clarity.__getitem__)
    if clarity[name] < 2:
        return "No weight is clearly different from 0."
    weight = document.weights[name]
    effect = f"{'lowers' if weight < 0 else 'raises'} the fit by {number(abs(weight))}"
    return f"The clearest effect is that of {name}: each unit {effect}."


def _weights_table(document: ModelDocument) -> Table:
    columns = {
        "Weight": Coefficients(document.intercept, dict(document.weights)),
        "Best fit": document.optimal,
        "Std. error": document.standard_errors,
    }
    known = {title: column for title, column in columns.items() if column}
    rows = [[_INTERCEPT, *(number(column.intercept) for column in known.values())]]
    rows += [
        [name, *(number(column.weights.get(name)) for column in known.values())]
        for name in document.weights
    ]
    return Table(["", *known], rows)
