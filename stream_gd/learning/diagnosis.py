"""What a user should be told about some events: why most were not learned, and what was odd."""

from collections import Counter

from stream_gd.config.model import ModelSettings
from stream_gd.learning.results import Tally

_NOTABLE_SHARE = 0.1  # of events without some field
_LIMITED_SHARE = 0.01  # of events that ran into a limit
_FIELDS_NAMED = 5

_CAUSES = {
    "rejected": "they are rejected",
    "unlabelled": "they have no target {target!r}",
    "imputed": "they lack a feature or a lag",
    "pending": "they are waiting for labels: messages with their {id!r} and the target {target!r}",
    "late": "their {clock} is older than the window",
    "held": "their {target!r} or their {clock} is far from the others'",
    "weightless": "their {sample_weight!r} is 0",
    "label_early": "they are labels whose {id!r} matches no event so far",
    "label_duplicate": "they are labels that were sent before",
    "label_conflict": "they are labels for events that already have one",
    "label_too_late": "they are labels that came after --label-timeout",
}
_LIMITS = {
    "level_overflow": "values of --categorical share the level (other): raise --max-levels, or use "
    "--groups, which takes any number.",
    "key_evicted": "models were evicted, and start again if their keys return: raise --max-keys.",
    "level_evicted": "levels of --groups were forgotten: raise --max-groups.",
    "crowded_out": "events or labels had no room to wait, and were dropped: raise --max-pending.",
}


def unlearned(tally: Tally) -> Counter[str]:
    """By outcome. An event that waited and was then learned is not among them."""
    outcomes = tally.outcomes - Counter(held=tally.incidents["held_released"])
    outcomes -= Counter(pending=outcomes["learned"] + outcomes["imputed"])
    return Counter({name: outcomes[name] for name in _CAUSES if outcomes[name]})


def unlearned_share(tally: Tally) -> float:
    lost = unlearned(tally).total()
    return lost and lost / (lost + tally.outcomes["learned"] + tally.incidents["held_released"])


def diagnose(settings: ModelSettings, tally: Tally) -> list[str]:
    """Sentences, the gravest first. None means that all is well."""
    codes = [pair for pair, _ in tally.codes.most_common()]
    # A label's comes first: unless it is plainly a code it is learned, and spoils every prediction.
    sentences = [
        f"{name!r} is exactly {code:.15g} again and again, far from its other values. If that "
        f"means no reading, say so with {_missing(settings, name, code)}, or it may be learned "
        "as real."
        for name, code in codes
        if name == settings.target
    ][:_FIELDS_NAMED]
    if (share := unlearned_share(tally)) > 0.5:
        outcome, _ = unlearned(tally).most_common(1)[0]
        clock = repr(settings.time) if settings.time else "timestamp"
        why = _CAUSES[outcome].format(**dict(settings), clock=clock)
        how_many = "None of the events was" if share == 1 else f"{share:.0%} of the events were not"
        sentences.append(f"{how_many} learned: {why}.")
    events = max(tally.answered, 1)
    lacking = [
        f"{name!r} in {count / events:.0%}"
        for name, count in tally.missing.most_common(_FIELDS_NAMED)
        if count >= _NOTABLE_SHARE * events
    ]
    if lacking:
        sentences.append(f"Missing or wild, as a share of events: {', '.join(lacking)}.")
    for name, code in [pair for pair in codes if pair[0] != settings.target][:_FIELDS_NAMED]:
        sentences.append(
            f"{name!r} is exactly {code:.15g} again and again, far from its other values. That is "
            f"treated as no reading; if it is one, say so with {_missing(settings, name, code)}."
        )
    for incident, what in _LIMITS.items():
        if (count := tally.incidents[incident]) >= _LIMITED_SHARE * events:
            sentences.append(f"{count:,} {what}")
    unpaired = min(tally.outcomes["not_forecast"], tally.incidents["forecast_unmet"])
    if unpaired > events / 2:
        sentences.append(
            "Most forecasts meet no label. --horizon must be a whole number of the steps between a "
            "series' events, and only fields that name a series belong in --groups."
        )
    return sentences


def _missing(settings: ModelSettings, name: str, code: float) -> str:
    """The flag applies to an event's own fields, before anything is derived from them."""
    if name not in settings.derived:
        return f"--missing={code:.15g}"
    return f"--missing and the code in {' or '.join(map(repr, settings.sources([name])))}"
