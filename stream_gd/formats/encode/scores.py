"""A record for each label that meets its prediction."""

from itertools import compress, islice, repeat
from typing import Any

import numpy as np

from stream_gd.formats.encode.json_objects import encode_json, to_structs
from stream_gd.formats.encode.prediction import OutputColumns
from stream_gd.formats.encode.replies import PACKED_AT_ONCE, Outgoing, Packs, packed
from stream_gd.learning.events import Events
from stream_gd.learning.results import SURPRISING, Results


def encode_scores(events: Events, results: Results, place: OutputColumns) -> Packs:
    """`place` says where each row was, and has its id as it was sent."""
    errors = results.labels - results.met
    scored = ~np.isnan(errors) | results.changes
    ids: list[Any] | None = events.ids
    keys = results.keys
    if ids is not None:
        # A number stays one, as in its prediction. Text is tidied, which bounds its length.
        sent = place["id"].to_pylist() if hasattr(place["id"], "to_pylist") else place["id"]
        ids = [each if type(each) is int else name for each, name in zip(sent, ids, strict=True)]
    columns = place | {
        "id": ids,
        "key": keys,
        "prediction": results.met,
        "label": results.labels,
        "error": errors,
        "surprise": results.surprises,
        "surprising": results.surprises >= SURPRISING,
        "lasting_change": results.changes,
    }
    structs = to_structs({name: each for name, each in columns.items() if each is not None}, scored)
    values = map(encode_json, structs)
    named = compress(keys or repeat(None), scored.data)
    own = [None if key is None else key.encode() for key in named]
    parts = (own[at : at + PACKED_AT_ONCE] for at in range(0, len(own), PACKED_AT_ONCE))
    return [pack for part in parts for pack in packed(Outgoing([*islice(values, len(part))], part))]
