"""The network: what it finds, when a series has one, and that it is state like any other."""

import io
import pickle
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from stream_gd.cards.correction import correction_cards
from stream_gd.estimators.regressor import WindowRegressor
from stream_gd.learning.events import Events
from stream_gd.learning.learner import Learner
from tests.learning.test_correction import delayed, learner
from tests.learning.test_saved_state import altered
from tests.support.streams import predict_then_learn

NOISE = 0.3


def crossed(count, strength=2.0, keys=1, features=2):
    """A line, and the product of two features."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(count, features))
    y = x[:, 0] + strength * x[:, 0] * x[:, 1] + NOISE * rng.normal(size=count)
    return Events(x, y, keys=[str(row % keys) for row in range(count)])


def late_error(results, events, rows=1000):
    """In units of the noise's own."""
    return np.abs(results.predictions[-rows:] - events.labels[-rows:]).mean() / (0.8 * NOISE)


def networks(model):
    return len(np.load(io.BytesIO(model.save()))["correction/interactions/at"]) - 1


@pytest.mark.parametrize("key", [None, "k"])
@pytest.mark.parametrize("between", ["features", "groups", "categorical", "feature and level"])
def test_an_interaction_is_found(between, key):
    events, options = crossed(5000, 2.0 * (between == "features")), {}
    first, second = np.random.default_rng(1).integers(4, size=(2, 5000))
    names = list(map(str, first)), list(map(str, second))
    if between in ("groups", "categorical"):
        events.labels[:] += 4 * ((first + second) % 2)
    elif between == "feature and level":
        events.labels[:] += (first - 1.5) * 2 * events.values[:, 1]
    if between == "groups":
        events, options = replace(events, groups=names), {"groups": "a,b"}
    elif between != "features":
        events, options = replace(events, levels=names), {"categorical": "a,b"}
    results = learner(key=key, **options).process(events)
    assert late_error(replace(results, predictions=results.fits), events) > 5
    assert late_error(results, events) < 1.4


def test_it_is_one_named_part_of_an_explanation_that_adds_up():
    """Short enough to run uncompiled too, where every index is checked."""
    events = crossed(110)
    names = ([str(row % 3) for row in range(110)],)
    events = replace(events, labels=np.exp(events.labels / 4), levels=names, groups=names)
    model = learner(categorical="c", groups="g", quantiles="0.1,0.9")
    model.process(events[:100])
    told = Learner.load(model.save()).publish().predict(events[100:], explain=True)
    parts = told.contributions
    total = parts.intercept + sum(parts.columns.values()) + sum(parts.signals.values())
    np.testing.assert_allclose(total, told.predictions)
    assert parts.signals["interactions"].all()
    assert parts.signals["calibration"].all()


def test_the_card_names_it():
    model = learner()
    model.process(crossed(2000))
    card = next(correction_cards("y", model.view().document("default")))
    assert "mostly followed interactions between the inputs" in card.answer


def test_only_a_key_that_needs_one_has_one():
    def size(strength):
        model = learner(key="k", window=50)
        model.process(crossed(30_000, strength, keys=30))
        return networks(model), model.sizes().bytes / 30

    (few, small), (many, large) = size(0.0), size(2.0)
    assert few <= 2
    assert many == 30
    assert small < 13_000 < 40_000 < large


def test_batches_restores_and_publications_change_nothing_as_networks_come_and_go():
    """The first model's sleeps and wakes. Under a key, each is evicted with its network."""
    events = crossed(7000, 2.0 * (np.arange(7000) >= 2500))
    evicting = replace(crossed(3000), keys=[str(row // 600 + row % 2) for row in range(3000)])
    for stream, options, expected in (
        (events, {}, [1, 0, 1]),
        (evicting, {"key": "k", "max_keys": 2}, [2, 0, 2]),
    ):
        stream, options = delayed(stream, 3), options | {"id": "i", "quantiles": "0.2,0.7"}
        whole, model, counts = learner(**options).process(stream), learner(**options), []
        for turn, start in enumerate(range(0, len(stream), 151)):
            told = model.publish().predict(stream[start : start + 1])
            part = model.process(stream[start : start + 151])
            for name in ("predictions", "quantiles"):
                found = getattr(part, name)
                np.testing.assert_array_equal(found, getattr(whole, name)[start : start + 151])
                if part.answered[0]:
                    np.testing.assert_array_equal(getattr(told, name)[0], found[0])
            if turn % 4 == 3:
                model = Learner.load(model.save())
                counts.append(networks(model))
        changes = [count for count, _ in groupby(counts)]
        assert str(expected)[1:-1] in str(changes)


def test_the_networks_of_evicted_keys_are_used_again():
    events = replace(crossed(20_000), keys=[str(row // 1000) for row in range(20_000)])
    model = learner(key="k", max_keys=2)
    model.process(events[:3000])
    size = model.sizes().bytes
    last = model.process(events[3000:]).predictions[-1000:]
    assert model.sizes().bytes < 1.2 * size
    np.testing.assert_array_equal(last, learner(key="k").process(events[-1000:]).predictions)


def test_one_event_at_a_time_is_the_same_past_the_last_page():
    events, model = crossed(4400), WindowRegressor(correction=True, outliers="hold")
    samples = [dict(enumerate(row)) for row in events.values.tolist()]
    found = predict_then_learn(model, samples[:500], events.labels[:500])
    model = pickle.loads(pickle.dumps(model))
    found += predict_then_learn(model, samples[500:], events.labels[500:])
    np.testing.assert_array_equal(found[10:], learner().process(events).predictions[10:])


@pytest.mark.parametrize("offset", [0, 1000])
def test_a_feature_that_is_added_joins_in_and_one_that_is_removed_does_no_harm(offset):
    events = crossed(11_000, features=3)
    events.labels[3000:] += (events.values[:, 1] * events.values[:, 2])[3000:]
    events.values[:, 2] += offset
    two = replace(events, values=events.values[:, :2])
    model = learner()
    model.process(two[:3000])
    model = model.reconfigured(learner(3).settings)
    assert late_error(model.process(events[3000:3200]), events[:3200], 200) < 4
    assert late_error(model.process(events[3200:10_000]), events[:10_000]) < 1.6
    model = model.reconfigured(learner().settings)
    assert late_error(model.process(two[10_000:]), events) < 4


@pytest.fixture(scope="module")
def saved():
    model = learner(key="k", groups="g")
    model.process(replace(crossed(1500, keys=2), groups=(["a"] * 1500,)))
    return model.save()


def with_second_as_last(numbers):
    return np.concatenate([numbers[:-1], numbers[1:2]])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("pages", np.nan, "level"),
        ("pages", -1, "level"),
        ("pages", np.inf, "level"),
        ("at.examples", -1, "negative"),
        ("at.steps", -1, "negative"),
        ("seekers.network", 3, "nothing"),
        ("directories", 10**6, "nothing"),
        ("seekers", with_second_as_last, "two owners"),
        ("directories", with_second_as_last, "two owners"),
    ],
)
def test_an_altered_network_is_refused(saved, name, change, message):
    with pytest.raises(ValueError, match=message):
        Learner.load(altered(saved, f"correction/interactions/{name}", change))


@pytest.mark.parametrize("name", ["weights", "scales", "pages"])
def test_numbers_that_are_not_checked_lead_to_no_index(name):
    """It runs uncompiled too."""
    events, model = crossed(36), learner()
    model.process(events[:30])
    model = Learner.load(altered(model.save(), f"correction/interactions/{name}", np.nan))
    assert np.isfinite(model.process(events[30:]).fits).all()
