"""How well it predicts, beside the best simple rival, and what to try next."""

from collections.abc import Callable, Mapping, Sequence

from stream_gd.baseline.scores import (
    BASE_RATE,
    BLOW_UP,
    FIT,
    LAST_KEPT,
    LAST_LABEL,
    LAST_SEASON,
    LOGISTIC,
    OF_GROUP,
    OURS,
    RIVER,
    Measure,
    Scores,
)
from stream_gd.cards.card import Axis, Card, Chart, Line, Table, counted, number, sentences
from stream_gd.config.model import ModelSettings

_TITLES = {
    OURS: "stream-gd",
    RIVER: "River",
    LAST_LABEL: "Last label",
    LAST_KEPT: "Last kept label",
    LAST_KEPT + OF_GROUP: "Last label of the group",
    FIT: "Bare fit",
    LOGISTIC: "River's logistic regression",
    BASE_RATE: "Base rate",
}
MEASURES = {"absolute": "mean error", "squared": "RMSE", "log_loss": "log loss"}
_SEASONS = {"1d": "a day", "7d": "a week", "364d": "a year"}

_SAME = 1.01
"""Errors within this ratio are called equal."""


def accuracy_card(
    settings: ModelSettings,
    scores: Scores,
    charts: Sequence[Chart] = (),
    note: str = "",
    whole: Scores | None = None,
) -> Card:
    """`whole` has the model's own scores, if `scores` are those of a copy on other rows."""
    if not scores.scored:
        answer = "No label has come since the warm-up, whose length --min-samples sets."
        return Card("errors", "How well does it predict?", answer, note=note)
    figures = error_columns(scores)
    if scores.bias(OURS) is not None:
        figures["Bias"] = scores.bias
    rows = [
        [shown, *(number(figure(name)) for figure in figures.values())]
        for name, shown in titles(scores).items()
    ]
    labels = sentences(
        f"Over the same {counted(scores.scored, 'label')}, each predicted before it came.",
        FIT in scores.errors and "The bare fit is stream-gd without its correction.",
        RIVER in scores.errors and settings.season_periods and "River is not given the time.",
    )
    answer = sentences(
        whole
        and f"Over all {counted(whole.scored, 'real label' if whole.discarded else 'label')} the "
        f"{MEASURES[whole.measure]} is {number(whole.error(OURS))}. {_totals(whole)} For a fair "
        "comparison, a fresh copy of the model was given the same rows as River.",
        verdict(scores),
        _disagreement(scores),
        not whole and _totals(scores),
        _discarded(scores),
        _blow_up(scores),
        _next_step(settings, scores),
    )
    table = Table(["", *figures], rows)
    return Card(
        "errors", "How well does it predict?", answer, table, charts, sentences(labels, note)
    )


def error_columns(scores: Scores) -> dict[str, Callable[[str], float | None]]:
    first = {"Log loss": scores.error} if scores.is_yes_or_no else {}
    return {**first, "Mean error": scores.mae, "RMSE": scores.rmse}


def titles(scores: Scores) -> dict[str, str]:
    """Of the predictors that are worth showing, in an order that holds still."""
    rivals = sorted(
        {*scores.rivals(), *scores.rivals("squared")[:1]},
        key=lambda name: (not name.startswith(RIVER), name.startswith(LAST_SEASON), name),
    )
    return {name: title(name) for name in (OURS, *rivals, FIT) if name in scores.errors}


def error_chart(x: Axis, errors: Mapping[str, Sequence[float | None]], measure: Measure) -> Chart:
    lines = [Line(title(name), each, wild=name in (RIVER, FIT)) for name, each in errors.items()]
    return Chart(x, MEASURES[measure], lines, "log")


def verdict(scores: Scores) -> str:
    """By RMSE too, since on skewed labels the mean error favours predictions that are too low."""

    def against_best(measure: Measure, introduction: str = "") -> str:
        ours, best = scores.error(OURS, measure), scores.rivals(measure)[0]
        name = title(best) if best.startswith(RIVER) else f"the {title(best).lower()}"
        how = relative(ours, scores.error(best, measure))
        return f"Its {MEASURES[measure]}, {number(ours)}, is {how} that of {introduction}{name}."

    if not scores.rivals():
        ours = number(scores.error(OURS))
        if scores.is_yes_or_no:
            return f"Its log loss is {ours}."
        return f"Its predictions are off by {ours} on average."
    first = against_best(scores.measure, "the best simple rival, ")
    return sentences(first, not scores.is_yes_or_no and against_best("squared"))


def relative(error: float, other: float) -> str:
    """Completes "one error is ... the other"."""
    low, high = sorted((error, other))
    if high <= _SAME * low:
        return "about the same as"
    if error < other:
        share = 1 - error / other
        return f"{share:.0%} lower than" if share < 0.99 else "over 99% lower than"
    if error < 2 * other:
        return f"{error / other - 1:.0%} higher than"
    return f"{error / other:.1f} times" if error < 1000 * other else "far higher than"


def title(name: str) -> str:
    span, of_group, _ = name.removeprefix(f"{LAST_SEASON}_").partition(OF_GROUP)
    season = f"Last season{' of the group' * bool(of_group)} ({_SEASONS.get(span, span)})"
    return _TITLES.get(name, season)


def _ahead(scores: Scores, measure: Measure) -> list[str]:
    ours = scores.error(OURS, measure)
    return [name for name in scores.rivals(measure) if ours > _SAME * scores.error(name, measure)]


def _disagreement(scores: Scores) -> str:
    behind = bool(_ahead(scores, "absolute"))
    if scores.is_yes_or_no or behind == bool(_ahead(scores, "squared")):
        return ""
    if not behind:
        return "The two disagree: RMSE gives more weight to the largest misses."
    return (
        "The two disagree: RMSE rewards the expected value, which is what it predicts, and the "
        "mean error rewards the median, which --quantiles 0.5 gives."
    )


def _totals(scores: Scores) -> str:
    if scores.bias(OURS) is None:
        return ""
    ours, labels = scores.prediction_total, scores.label_total
    # Labels of both signs can add up to about 0, and a share of that would mean nothing.
    share = ours / labels - 1 if abs(labels) > 0.9 * scores.label_sizes else 0
    words = f": {abs(share):.1%} too {'high' if ours > labels else 'low'}" * (abs(share) >= 0.001)
    return f"Its predictions add up to {number(ours)}, and the labels to {number(labels)}{words}."


def _discarded(scores: Scores) -> str:
    return sentences(
        scores.discarded
        and f"That leaves out {counted(scores.discarded, 'label')} that it discarded as wild; "
        f"counting every label, the mean error is {number(scores.mae_with_discarded(OURS))}."
    )


def _blow_up(scores: Scores) -> str:
    wild = f"{counted(scores.blow_ups, 'prediction')} over {BLOW_UP} times the largest label"
    return sentences(
        scores.blow_ups and not scores.is_yes_or_no and f"River blew up: it made {wild}.",
        scores.failures and f"River failed and was restarted {counted(scores.failures, 'time')}.",
    )


def _next_step(settings: ModelSettings, scores: Scores) -> str:
    ours = scores.error(OURS, "squared")  # a rival that loses by this is only nearer the median
    ahead = [n for n in _ahead(scores, scores.measure) if scores.error(n, "squared") <= ours]
    if ahead and settings.learning_rate != "auto":
        return "Try --learning-rate auto, which reaches the best weights at once."
    if ahead and settings.correction is False:
        return "Try it without --no-correction: the correction follows recent errors."
    if ahead and ahead[0].endswith(OF_GROUP) and not settings.key:
        return "Try --key, which gives each group a model of its own."
    if ahead and ahead[0] in (LAST_LABEL, LAST_KEPT) and not settings.lags:
        return f"Try --lags 2, since {settings.target} stays close to its last value."
    if ahead and settings.window != "auto":
        return "Try --window auto, which forgets sooner when the stream changes."
    if settings.corrects and not settings.time and not settings.seasons:
        return "If there is a daily or weekly pattern, try --time with the field that has the time."
    return ""
