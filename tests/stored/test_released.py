"""What a release stored with its default model opens with what it had learned.

The model may have changed since, so the answers need only be about as good as that release's. Those
of a model that had lost its correction are several times worse.
"""

import base64
import gzip
import json
import pickle

import msgspec
import numpy as np
import pytest

from tests.service.rig import INPUT, Rig, model_of
from tests.service.test_state import fill_state_topic
from tests.stored.make_fixtures import CASES, FOLDER, replay, shop_rows
from tests.support.streams import predict_then_learn

each_format = pytest.mark.parametrize("version", [2])
FIRST = 24  # answers, which are too few to have learned much again


def stored(version, name):
    packed = (FOLDER / f"format-{version}-{name}.msgpack.gz").read_bytes()
    return msgspec.msgpack.decode(gzip.decompress(packed))


def assert_as_good(found, released, labels):
    errors = np.abs(np.array([found, released], float) - labels)[:, ~np.isnan(labels)]
    assert np.isfinite(errors).all()
    for count in (FIRST, None):
        now, then = errors[:, :count].mean(axis=1)
        assert now < 1.15 * then


@each_format
@pytest.mark.parametrize("source", ["topic", "file"])
@pytest.mark.parametrize("name", CASES)
def test_a_service_carries_on(version, name, source, tmp_path):
    fixture = stored(version, name)
    rig, options = Rig(model_of(**fixture["model"])), {}
    if source == "topic":
        records = [(0, key.decode(), base64.b64encode(value)) for key, value in fixture["records"]]
        fill_state_topic(rig, 1, records)
    else:
        (tmp_path / "state").write_bytes(fixture["file"])
        options = {"load": tmp_path / "state"}
    rig.send_json([None] * fixture["covered"] + fixture["later"])
    if source == "topic":
        rig.kafka.logs[INPUT].delete_before(fixture["covered"])
    rig.start(**options)
    rig.drain()

    found, released = list(map(json.loads, rig.predictions)), fixture["predictions"]
    rows = shop_rows()
    truth = {(row["shop"], row["t"]): row["y"] for row in rows}
    asked = zip(rows[-len(released) :], released, strict=True)
    labels = [truth.get((row["shop"], each.get("forecast_time", row["t"]))) for row, each in asked]
    answers = [[each["prediction"] for each in made] for made in (found, released)]
    assert_as_good(*answers, np.array(labels, float))
    widths = [
        [each["upper"] - each["lower"] for each in made[:FIRST]] for made in (found, released)
    ]
    assert np.mean(widths[0]) == pytest.approx(np.mean(widths[1]), rel=0.2)
    for key, document in rig.documents().items():  # so every waiting label was learned
        was = fixture["documents"][key]
        assert document.samples_seen == was["samples_seen"]
        assert document.optimal.weights == pytest.approx(was["optimal"]["weights"])


@each_format
def test_a_replay_carries_on(version, tmp_path):
    fixture = stored(version, "replay")
    (tmp_path / "state").write_bytes(fixture["file"])
    found = replay(fixture["rows"], tmp_path, f"--load={tmp_path / 'state'}")
    assert_as_good(found, fixture["predictions"], np.array([row["y"] for row in fixture["rows"]]))


@each_format
def test_a_pickled_estimator_carries_on(version):
    fixture = stored(version, "estimator")
    found = predict_then_learn(
        pickle.loads(fixture["pickle"]), fixture["samples"], fixture["labels"]
    )
    assert_as_good(found, fixture["predictions"], np.array(fixture["labels"]))
