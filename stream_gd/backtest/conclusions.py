"""A replay's cards. With a timeline they have charts, and are for the report."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, pairwise

from stream_gd.backtest.result import ReplayResult
from stream_gd.backtest.stretches import STRETCH, STRETCH_EVERY
from stream_gd.backtest.timeline import Point, Timeline
from stream_gd.baseline.scores import OURS, Measure, Scores
from stream_gd.cards.accuracy import (
    MEASURES,
    accuracy_card,
    error_chart,
    error_columns,
    relative,
    titles,
)
from stream_gd.cards.card import Axis, Card, Chart, Line, Table, counted, number, sentences
from stream_gd.cards.correction import correction_cards
from stream_gd.cards.fit import convergence_card, loss_chart, weights_card, weights_chart
from stream_gd.cards.steps import steps_card
from stream_gd.cards.surprises import surprises_card

_KEYS_PRINTED = 10
_KEYS_REPORTED = 200
_SURPRISES_PRINTED = 3
_ERROR_POINTS = 100


def replay_cards(result: ReplayResult, timeline: Timeline | None = None) -> list[Card]:
    points = timeline.points if timeline else []
    spaced = points[:: -(len(points) // _ERROR_POINTS + 1)][::-1]
    cards = [_windows(result, spaced)] if len(result.views) > 1 and result.scores.scored else []
    cards.append(_accuracy(result, spaced))
    if result.steps:
        cards.append(steps_card(result.steps[result.best_window]))
    if result.model.quantiles:
        cards.append(_quantiles(result))
    if result.model.key:
        cards.append(_keys(result, _KEYS_REPORTED if timeline else _KEYS_PRINTED))
    if timeline or not result.model.key:
        cards += _model(result, timeline)
    return [*cards, _surprises(result, _SURPRISES_PRINTED if timeline is None else None)]


def _windows(result: ReplayResult, points: Sequence[Point]) -> Card:
    scores = {window: result.scores.of_window(window) for window in result.views}
    errors = {window: each.error(OURS) for window, each in scores.items()}
    best, second, *_ = ranked = sorted(errors, key=errors.__getitem__)
    measure, totals = result.scores.measure, [point.scores for point in points]
    answer = (
        f"--window {best}. Its {MEASURES[measure]}, {number(errors[best])}, is "
        f"{relative(errors[best], errors[second])} that of the next best, {second}."
    )
    columns = {each: error_columns(scores[each]) for each in ranked}
    rows = [[each, *(number(of(OURS)) for of in columns[each].values())] for each in ranked]
    lines = [Line(f"window {each}", _errors_along(totals, each, OURS, measure)) for each in ranked]
    charts = [Chart(_rows(points), MEASURES[measure], lines, "log")] if points else []
    table = Table(["Window", *columns[best]], rows)
    note = f"Everything below is for --window {best}."
    return Card("windows", "Which window is best?", answer, table, charts, note)


def _accuracy(result: ReplayResult, points: Sequence[Point]) -> Card:
    window, compared, options = result.best_window, result.compared, result.experiment.options
    own = result.scores.of_window(window)
    shown = compared.scores.of_window(window) if compared and compared.scores.scored else own
    in_stretches = shown is not own and result.findings.rows > options.compare_rows
    from_nothing = shown is not own and options.load is not None
    totals = [
        point.compared.result().scores
        if point.compared and not (in_stretches or from_nothing or shown is own)
        else point.scores
        for point in points
    ]
    names = [
        name for name in titles(shown) if totals and name in totals[-1].of_window(window).errors
    ]
    errors = {name: _errors_along(totals, window, name, shown.measure) for name in names}
    coverage, skipped = result.interval_coverage, shown.skipped
    note = sentences(
        result.river and not shown.is_yes_or_no and f"River's model is {result.river}.",
        compared
        and not shown.is_yes_or_no
        and compared.blow_up_row is not None
        and f"River first blew up near row {compared.blow_up_row:,}.",
        in_stretches
        and f"River is slow, so it was given the first {options.compare_rows:,} rows "
        f"(--compare-rows), and then {STRETCH:,} in every {STRETCH_EVERY:,}.",
        skipped and f"There were too many keys for it, so {skipped:,} events were left out.",
        coverage is not None and f"The intervals covered {coverage:.1%} of the labels.",
    )
    charts = [error_chart(_rows(points), errors, shown.measure)] if points else []
    whole = own if in_stretches or from_nothing else None
    return accuracy_card(result.experiment.learned_by[window], shown, charts, note, whole)


def _quantiles(result: ReplayResult) -> Card:
    card = Card("quantiles", "Are the quantiles right?", "No label has met a quantile.")
    if not (scores := result.findings.quantiles[result.best_window].by_level()):
        return card
    gaps = {at: max(each.under - at, at - each.at_or_under, 0) for at, each in scores.items()}
    worst = max(gaps, key=gaps.__getitem__)
    answer = (
        f"Over {counted(scores[worst].scored, 'label')}, the share under each is within "
        f"{100 * gaps[worst]:.1f} points of its level."
    )
    shares = {"At or under": [f"{each.at_or_under:.1%}" for each in scores.values()]}
    under, note = [f"{each.under:.1%}" for each in scores.values()], ""
    if under != shares["At or under"]:
        shares["Under"] = under
        note = "Some labels equal their quantile, so a level is right between its two shares."
    losses = [number(each.pinball_loss) for each in scores.values()]
    rows = list(zip(map(str, scores), *shares.values(), losses, strict=True))
    table = Table(["Level", *shares, "Pinball loss"], rows)
    return replace(card, answer=answer, table=table, note=note)


def _keys(result: ReplayResult, limit: int) -> Card:
    view, scores = result.views[result.best_window], result.key_scores(result.best_window)
    card = Card("keys", "Which keys are predicted worst?", "No key has come out of its warm-up.")
    if not scores:
        return card
    worst, errors = list(islice(scores, limit)), [each.mae for each in scores.values()]
    rows = [
        [
            each.model,
            number(scores[each.model].mae),
            number(scores[each.model].rmse),
            f"{scores[each.model].scored:,}",
            "converged" if each.converged else each.status.replace("ready", "descending"),
        ]
        for each in view.documents(worst)
    ]
    answer = (
        f"{result.model.key} {worst[0]}, with a mean error of {number(errors[0])}. The middle key "
        f"has {number(errors[len(errors) // 2])}, and the best {number(errors[-1])}."
    )
    note = sentences(
        len(worst) < len(scores) and f"The worst {len(worst)} of {len(scores):,}.",
        len(view) > len(scores) and f"{len(view) - len(scores):,} more have no scored label.",
        "--json has every key's error and weights.",
    )
    table = Table([result.model.key or "", "Mean error", "RMSE", "Labels", "Fit"], rows)
    return replace(card, answer=answer, table=table, note=note)


def _model(result: ReplayResult, timeline: Timeline | None) -> list[Card]:
    window = result.best_window
    view, settings = result.views[window], result.experiment.learned_by[window]
    key = (timeline and timeline.key) or view.keys(limit=1)[0]
    document, losses, weights = view.document(key), [], []
    if timeline:
        x, samples = _rows(timeline.points), [point.fits[window] for point in timeline.points]
        losses, together = [loss_chart(x, samples)], weights_chart(x, samples)
        # One each, since they are in different units.
        weights = [replace(together, lines=[line], title=line.label) for line in together.lines]
    cards = [
        convergence_card(settings, document, losses),
        weights_card(settings, document, weights),
        *correction_cards(settings.target, document),
    ]
    if not settings.key:
        return cards
    return [replace(each, question=f"{settings.key} {key}: {each.question}") for each in cards]


def _surprises(result: ReplayResult, limit: int | None) -> Card:
    found = result.findings.surprises[result.best_window]
    rows = [
        [
            f"{each.row:,}" + (f" ({result.model.key} {each.key})" if each.key else ""),
            *map(number, (each.label, each.prediction, each.size)),
        ]
        for each in found.largest[:limit]
    ]
    place = "Label arrived at row" if result.experiment.delays_labels else "Row"
    table = Table([place, "Label", "Prediction", "Surprise"], rows) if rows else None
    tally, at = result.findings.tallies[result.best_window], found.change_rows
    which = (
        "The first"
        if tally.incidents["lasting_change"] > len(at)
        else "It"
        if len(at) == 1
        else "They"
    )
    when = f"{which} came at row{'s' * (len(at) > 1)} {'; '.join(map('{:,}'.format, at))}."
    return surprises_card(tally, when, table)


def _errors_along(
    totals: Sequence[Scores], window: str, name: str, measure: Measure
) -> list[float | None]:
    """The mean error between each total and the one before."""
    steps = pairwise([Scores(errors={}), *(each.of_window(window) for each in totals)])
    return [after.mean_since(before, name, measure) for before, after in steps]


def _rows(points: Sequence[Point]) -> Axis:
    return Axis("row", [point.rows for point in points])
