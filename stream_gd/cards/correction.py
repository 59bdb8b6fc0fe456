"""What the correction adds to one model's fit, and the seasons that it has found."""

from calendar import month_name
from collections.abc import Iterator
from statistics import fmean

from stream_gd.cards.accuracy import relative
from stream_gd.cards.card import Axis, Card, Chart, Line, Table, number, sentences
from stream_gd.learning.document import CorrectionDocument, ModelDocument, SeasonProfile

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_SIGNALS_SHOWN = 6
_FOLLOWED = {
    ("season", "smoothing"): "the seasons",
    ("group",): "the groups",
    ("quick_fit", "short_fit"): "sudden changes in the weights",
    ("feature_",): "how the features have moved",
    ("curves",): "curves in the features",
    ("interactions",): "interactions between the inputs",
}
"""By how a signal's name starts. The others follow the latest labels."""


def correction_cards(target: str, document: ModelDocument | None) -> Iterator[Card]:
    if document and (correction := document.correction):
        yield _signals_card(correction, document.recent_error)
        if correction.seasons:
            yield _seasons_card(target, correction.seasons)


def means_in_parts(profile: SeasonProfile, parts: int) -> dict[int, float]:
    """The mean label in each of this many equal parts of the period, where it has had any."""
    found: dict[int, list[float]] = {}
    for slot, mean in enumerate(profile.means):
        if mean is not None:
            found.setdefault(slot * parts // len(profile.means), []).append(mean)
    return {part: fmean(means) for part, means in found.items()}


def _signals_card(correction: CorrectionDocument, error: float | None) -> Card:
    question = "What does the correction add?"
    if error is None or correction.fit_error is None:
        return Card("correction", question, "Nothing yet: no label has met its prediction.")
    ranked = sorted(correction.signals.items(), key=lambda each: -each[1].share)[:_SIGNALS_SHOWN]
    largest = dict.fromkeys(_follows(name) for name, each in ranked[:3] if each.share > error / 5)
    followed = " and ".join(list(largest)[:2])
    answer = sentences(
        f"Lately it has moved predictions by about {number(correction.size)}, and the error, "
        f"{number(error)}, is {relative(error, correction.fit_error)} the bare fit's.",
        followed and f"Over a longer time it has mostly followed {followed}.",
    )
    rows = [[name, number(each.share), number(each.weight)] for name, each in ranked if each.share]
    if not rows:
        return Card("correction", question, "Nothing so far: no signal has improved on the fit.")
    note = "The largest signals over the last few thousand labels. They partly cancel each other."
    table = Table(["Signal", "Typical size", "Weight"], rows)
    return Card("correction", question, answer, table, note=note)


def _follows(signal: str) -> str:
    found = (what for starts, what in _FOLLOWED.items() if signal.startswith(starts))
    return next(found, "the latest labels")


def _seasons_card(target: str, seasons: dict[str, SeasonProfile]) -> Card:
    visited = {name: each for name, each in seasons.items() if len(set(each.means) - {None}) > 1}
    answer = sentences(*(_extremes(_named_parts(name, each)) for name, each in visited.items()))
    charts = [_profile_chart(target, name, each) for name, each in visited.items()]
    return Card("seasons", f"When is {target} high?", answer or "No pattern so far.", None, charts)


def _named_parts(period: str, profile: SeasonProfile) -> dict[str, float]:
    names = [f"{10 * tenth}% of the way through each {period}" for tenth in range(10)]
    if period == "1d":
        names = [f"in the hour from {hour:02}:00" for hour in range(24)]
    elif period == "7d":
        names = [f"on {day}s" for day in _WEEKDAYS]
    elif period == "1y":
        names = [f"in {month}" for month in month_name[1:]]
    return {names[part]: mean for part, mean in means_in_parts(profile, len(names)).items()}


def _extremes(means: dict[str, float]) -> str:
    if len(means) < 2:
        return ""
    high, low = max(means, key=means.__getitem__), min(means, key=means.__getitem__)
    return f"Highest {high} ({number(means[high])}) and lowest {low} ({number(means[low])})."


def _profile_chart(target: str, period: str, profile: SeasonProfile) -> Chart:
    """Slots with no label are left out, so that hourly data still draws a line."""
    slots = {slot: mean for slot, mean in enumerate(profile.means) if mean is not None}
    hours = [slot * profile.slot_seconds / 3600 for slot in slots]
    x = Axis(f"hours into each {period}", hours)
    if period == "1d":
        x = Axis("time of day", hours, "hour")
    elif period == "7d":
        x = Axis("time of week", [hour / 24 for hour in hours], "weekday")
    elif period == "1y":
        x = Axis("month of the year", [1 + 12 * slot / len(profile.means) for slot in slots])
    return Chart(x, f"mean {target}", [Line("mean", list(slots.values()))])
