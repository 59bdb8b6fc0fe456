"""The arrays of a format 1 snapshot, as format 2 has them."""

import math
from typing import Any

import msgspec
import numpy as np

from stream_gd.learning.fit.records import ModelState, Row, blank_watches
from stream_gd.learning.inputs.clock import Clock
from stream_gd.learning.inputs.join.ids import Entry, Stage, fingerprints
from stream_gd.learning.kernels.compiled import dtype_of
from stream_gd.learning.kernels.vectors import padded
from stream_gd.learning.spread.factors import BANDS
from stream_gd.learning.spread.records import Answer, Noise
from stream_gd.learning.storage.axes import assign
from stream_gd.learning.storage.tables import Arrays

_WORTH = 10  # the labels that the mean of the old errors counts as


class _Header(msgspec.Struct):
    settings: dict[str, Any]
    pending: list[tuple[str, float, str | None]]
    """Id, since when, and key."""
    early: dict[str, tuple[float, float]]
    """Since when, and the label."""
    settled: dict[str, float]
    clock: float


def upgraded(old: Arrays, packed_header: bytes) -> Arrays:
    header = msgspec.msgpack.decode(packed_header, type=_Header)
    rows = _rows(old, len(header.settings["categorical"]))
    new = old | rows | _join(header) | _spread(old)

    was, models = old["model"], np.zeros(len(old["model"]), dtype_of(ModelState))
    assign(models, was)
    models["newest"], models["spacing"]["last"] = was["clock"], was["remembered_time"]
    models["labels_seen"] = was["samples_seen"]
    for clock, time in (("window_clock", "clock"), ("history_clock", "remembered_time")):
        models[clock]["now"] = was[time]
        models[clock]["support"] = np.isfinite(was[time]) * np.maximum(was["samples_seen"], 1)
    return new | {
        "model": models,
        "lengths": np.pad(old["lengths"], ((0, 0), (0, 1))),
        "watches": np.tile(blank_watches(rows["rows_values"].shape[1]), (len(models), 1)),
    }


def _rows(old: Arrays, categoricals: int) -> Arrays:
    """Each row was its time, mass, levels and values, in one matrix."""
    new = {}
    for name in ("rows", "pending"):
        new[name] = np.zeros(len(old[name]), dtype_of(Row))
        new[name]["time"], new[name]["mass"] = old[name][:, :2].T
        new[f"{name}_levels"] = old[name][:, 2 : 2 + categoricals].astype(np.int64)
        new[f"{name}_values"] = old[name][:, 2 + padded(categoricals) :]
    new["rows"]["serial"] = np.arange(-len(old["rows"]), 0)
    waiting, answers = new["pending"], old["answers"]
    waiting["incomplete"] = answers["incomplete"]
    waiting["lacks_lag"] = waiting["too_early"] = answers["imputed"]  # so it is not learned
    return new


def _join(header: _Header) -> Arrays:
    """Ids were kept as text. Finished ones had no key, and no way to their rows."""
    waiting = {name for name, *_ in header.pending} | header.early.keys()
    listed: list[tuple[str, str | None, float, float, Stage]] = [
        *((name, key, math.nan, since, Stage.PENDING) for name, since, key in header.pending),
        *((name, None, label, since, Stage.EARLY) for name, (since, label) in header.early.items()),
        *(
            (name, None, label, 0, Stage.SETTLED)
            for name, label in header.settled.items()
            if name not in waiting
        ),
    ]
    names, keys, labels, since, stages = zip(*listed, strict=True) if listed else [()] * 5
    ids = np.zeros(len(listed), dtype_of(Entry))
    ids["id_high"], ids["id_low"] = fingerprints(names).T
    ids["key"] = fingerprints(keys)[:, 0] if header.settings["key"] else 0
    ids["label"], ids["since"], ids["stage"] = labels, since, stages
    ids["stamp"] = np.arange(1, len(ids) + 1) * (ids["stage"] == Stage.PENDING)
    ids["is_latest"] = ids["key"] != 0
    ledger = np.zeros(1, [("clock", dtype_of(Clock))])
    ledger["clock"] = (header.clock, math.isfinite(header.clock) * max(len(ids), 1), 0)
    return {
        "ids": ids,
        "id_keys": np.frombuffer(msgspec.msgpack.encode(keys), np.uint8),
        "join": ledger,
        "placed": np.zeros(len(ids) + 1, np.int64),
    }


def _spread(old: Arrays) -> Arrays:
    """Its intervals kept absolute errors."""
    answers = np.zeros(len(old["answers"]), dtype_of(Answer))
    assign(answers, old["answers"])
    answers["fit"] = answers["prediction"]

    seen, kept = old["model"]["errors_seen"], old["errors"].shape[1] // 2
    held = np.arange(kept) < seen[:, None]
    sizes = np.where(held, old["errors"][:, :kept], np.nan)
    mean = np.nansum(sizes, axis=1) / np.maximum(held.sum(axis=1), 1)
    # Signs were not kept. Dealing them out by size makes both bounds about as they were.
    signs = 1 - 2 * (sizes.argsort(axis=1).argsort(axis=1) % 2)
    arrived = signs * sizes / np.where(mean > 0, mean, 1.0)[:, None]

    noise = np.zeros(len(seen), dtype_of(Noise))
    noise["scored"] = np.minimum(seen, _WORTH)
    noise["mean_label"] = old["origin"][:, 0, 0] + old["mean"][:, 0, 0]
    for name in ("spread", "slow", "fast", "recent_error", "usual_error", "recent_fit_error"):
        noise[name] = mean
    return {
        "answers": answers,
        "noise": noise,
        "bands": np.zeros((len(seen), BANDS)),
        "errors": np.nan_to_num(np.stack([arrived, np.sort(arrived)], axis=1)),
        "errors_seen": seen,
    }
