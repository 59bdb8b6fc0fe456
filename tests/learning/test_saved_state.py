"""A saved state opens under other families of signals, and is refused if it was altered."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stream_gd.learning.learner import Learner
from tests.learning.test_correction import EVERYTHING, delayed, learner, shop_events


@pytest.mark.parametrize("change", ["added", "moved", "removed"])
def test_a_state_survives_a_change_of_families(change, tmp_path):
    events, model = delayed(shop_events(1600, keys=2), 4), learner(**EVERYTHING)
    model.process(events[:-100])
    (tmp_path / "saved").write_bytes(model.save())
    (tmp_path / "events").write_bytes(events[-100:].to_bytes())
    command = [sys.executable, "-m", "tests.learning.other_families", change, tmp_path]
    uncompiled = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    subprocess.run(command, env=uncompiled, cwd=Path(__file__).parents[2], check=True)

    unchanged = model.process(events[-100:])
    back = Learner.load((tmp_path / "saved again").read_bytes()).process(events[-100:])
    found = np.load(tmp_path / "predictions.npy"), back.predictions
    moved = (
        np.abs(found - unchanged.predictions).mean(axis=1) / np.abs(unchanged.corrections).mean()
    )
    # Where a family is gone, the other signals' weights are solved again.
    assert (
        moved < {"added": (1e-6, 0.1), "moved": (1e-6, 1e-6), "removed": (0.1, 0.1)}[change]
    ).all()


def altered(data, name, change):
    arrays = dict(np.load(io.BytesIO(data)))
    title, *fields = name.split(".")
    target = arrays[title]
    for field in fields:
        target = target[field]
    if callable(change):
        arrays[title] = change(target)
    else:
        target[-1] = change
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def saved():
    model = learner(**EVERYTHING, horizon="5h", window=30)
    model.process(delayed(shop_events(300, keys=2), 4))
    return model.save()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("fit/states.window.length", 10**9),
        ("fit/states.chosen", 5),
        ("fit/states.live_windows", 5),
        ("fit/fits.samples", 10**6),
        ("fit/fits.next_rebuilt", -7),
        ("fit/placed", 10**9),
        ("fit/sums", lambda sums: sums[..., :1]),
        ("fit/values", lambda values: values[:-1]),
        ("correction/seasons/directories", -5),
        ("quantiles/weights", lambda weights: weights[:, :1]),
        ("join/entries.stage", 9),
        ("waiting/at.entry", 10**9),
        ("waiting/at.series", 10**9),
        ("waiting/groups", 10**9),
        ("key/last_seen", lambda seen: seen[:1]),
    ],
)
def test_an_altered_state_is_refused(saved, name, change):
    with pytest.raises(ValueError, match=r"missing|nothing|misshapen|differ|no |lack|negative"):
        Learner.load(altered(saved, name, change))
