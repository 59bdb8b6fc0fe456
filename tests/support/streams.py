"""Small streams, and short ways to run them through a learner."""

from pathlib import Path

import numpy as np
import pytest

from stream_gd.config.model import ModelSettings
from stream_gd.learning.events import Events
from stream_gd.learning.learner import Learner

PUBLIC_DATA = Path(__file__).parents[3] / "shared" / "data"
needs_public_data = pytest.mark.skipif(not PUBLIC_DATA.is_dir(), reason="no ../shared/data")


def settings_for(features=2, **options):
    """The bare fit, unless the correction or the guards are asked for."""
    bare = {"correction": False, "outliers": "keep", "incomplete": "skip"}
    names = [f"x{j + 1}" for j in range(features)]
    return ModelSettings(target="y", features=names, **bare | options)


def patterned(rows=200, noisy=False):
    """y = 1 + 2·x1 - 3·x2 on two periodic features, with or without periodic noise."""
    i = np.arange(rows)
    x = np.column_stack([(7 * i % 11 - 5) / 3, (5 * i % 13 - 6) / 7])
    return x, labels_for(x, noisy)


def labels_for(x, noisy=False):
    return 1 + x @ [2, -3] + noisy * (3 * np.arange(len(x)) % 7 - 3) / 10


def gaussian(seed, rows, features, noise=0.5):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, features))
    return x, 1 + x @ rng.normal(size=features) + noise * rng.normal(size=rows)


def learned(x, y, columns=None, **options):
    """The results of one batch, and the document of the first model."""
    learner = Learner(settings_for(x.shape[1], **options))
    results = learner.process(Events(x, y, **(columns or {})))
    view = learner.publish()
    return results, view.document(view.keys()[0])


def coefficients(fit):
    return np.array([fit.intercept, *fit.weights.values()])


def least_squares(x, y):
    means = x.mean(axis=0)
    weights = np.linalg.lstsq(x - means, y - y.mean(), rcond=None)[0]
    return np.array([y.mean() - means @ weights, *weights])


def predict_then_learn(estimator, samples, labels):
    predictions = []
    for sample, label in zip(samples, labels, strict=True):
        predictions.append(estimator.predict_one(sample))
        estimator.learn_one(sample, label)
    return predictions
