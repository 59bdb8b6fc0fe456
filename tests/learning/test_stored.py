"""What a release stored opens, and goes on as it would have under that release."""

import pickle

import msgspec
import numpy as np
import pytest

from stream_gd.learning.events import Events
from stream_gd.learning.learner import Learner
from tests.learning.make_fixtures import CASES, FOLDER
from tests.support.streams import predict_then_learn

each_format = pytest.mark.parametrize("version", [1, 2])


def stored(version, name):
    return msgspec.msgpack.decode((FOLDER / f"format-{version}-{name}.msgpack").read_bytes())


def assert_close(found, expected):
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_close(found[name], value)
    elif not np.issubdtype(np.array(expected).dtype, np.floating):
        assert found == expected
    else:
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-9, nan_ok=True)


@each_format
@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_saved_learner_continues(version, name, saved_again):
    fixture = stored(version, name)
    learner = Learner.load(fixture["saved"])
    if saved_again:
        learner = Learner.load(learner.save())
    results, view = learner.process(Events.from_bytes(fixture["events"])), learner.view()
    assert np.isfinite(fixture["predictions"]).sum() > 40
    if name == "time":  # that release discarded a pair of far labels, which are now learned
        assert_close(results.predictions[:3].tolist(), fixture["predictions"][:3])
        assert results.tally.incidents["held_released"] == 1
        return
    assert_close(results.predictions.tolist(), fixture["predictions"])
    if fixture["upper"]:
        # Bounds are now learned in another way, but are there at once, and about as far out.
        found, was = (
            (upper - results.predictions)[results.answered]
            for upper in (results.upper, fixture["upper"])
        )
        assert (np.isnan(found) == np.isnan(was)).all()
        assert np.nanmean(found) == pytest.approx(np.nanmean(was), rel=0.3 if version == 1 else 0.1)
    assert view.keys() == [document["model"] for document in fixture["documents"]]
    for document in fixture["documents"]:
        assert_close(msgspec.to_builtins(view.document(document["model"])), document)


@each_format
def test_a_pickled_estimator_continues(version):
    fixture = stored(version, "estimator")
    model = pickle.loads(fixture["pickle"])
    predictions = predict_then_learn(model, fixture["samples"], fixture["labels"])
    assert_close(predictions, fixture["predictions"])
    assert model.clone().get_params()["window"] == 40
