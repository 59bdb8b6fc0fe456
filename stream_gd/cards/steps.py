"""How the error of a forecast path grows with its steps."""

from stream_gd.baseline.scores import LAST_SEASON, OURS
from stream_gd.baseline.step_scores import StepScores
from stream_gd.cards.accuracy import relative, title
from stream_gd.cards.card import Axis, Card, Chart, Line, Table, number, sentences

_QUESTION = "How well does it forecast each step?"
_STEPS_LISTED, _LEVELS_LISTED = 14, 5


def steps_card(scores: StepScores, note: str = "") -> Card:
    if not (steps := scores.by_step()):
        return Card("steps", _QUESTION, "No step has met its label.", note=note)
    first, last, levels = steps[0], steps[-1], scores.model.quantiles
    totals = {name: scores.sums[name].sum() for name in (OURS, *scores.rivals.values())}
    against = " and ".join(
        f"{relative(totals[OURS], totals[name])} that of the {title(name).lower()}"
        for name in scores.rivals.values()
    )
    answer = (
        f"Its mean error is {number(first['mae'])} at {first['ahead']} ahead and "
        f"{number(last['mae'])} at {last['ahead']}. Over all steps it is {against}."
    )
    errors = {"Mean error": "mae", "Last label": "last_label_mae"}
    errors[title(scores.rivals[LAST_SEASON])] = "last_season_mae"
    levels = levels[:: -(-len(levels) // _LEVELS_LISTED) or 1]
    rows = []
    for each in [*steps[: -1 : -(-len(steps) // _STEPS_LISTED)], last]:
        shares = [each["interval_coverage"]] if scores.model.interval else []
        shares += [each["at_or_under"][str(level)] for level in levels]
        figures = [number(each[name]) for name in (*errors.values(), "bias")]
        rows.append([each["ahead"], *figures, *("-" if s is None else f"{s:.0%}" for s in shares)])
    header = ["Ahead", *errors, "Bias", *["Covered"] * bool(scores.model.interval)]
    table = Table([*header, *map("q{}".format, levels)], rows)
    lines = [Line(label, [each[name] for each in steps]) for label, name in errors.items()]
    chart = Chart(Axis("step", [each["step"] for each in steps]), "mean error", lines)
    note = sentences(levels and "A quantile's column has the share of labels at or under it.", note)
    return Card("steps", _QUESTION, answer, table, [chart], note)
