"""A learner whose features are named by any hashable, and may appear at any time."""

import math
import struct
import threading
from collections.abc import Hashable, Iterable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_gd.estimators.arrays import as_events, settings_from
from stream_gd.learning.document import ModelDocument
from stream_gd.learning.events import DEFAULT_MODEL, Floats
from stream_gd.learning.learner import Learner
from stream_gd.learning.results import Results
from stream_gd.learning.single import REFUSED, OneAtATime

Sample = Mapping[Any, Any]


class NamedModel:
    """As in River, an absent feature is 0. None and NaN are missing values."""

    def __init__(self, names: list[Hashable], options: dict[str, Any], saved: bytes = b"") -> None:
        self._options = options
        self._lock = threading.Lock()
        self._single: OneAtATime | None = None
        learner = Learner.load(saved) if saved else Learner(settings_from(names, options))
        self._adopt(names, learner)

    def __reduce__(self) -> tuple[Any, ...]:
        return NamedModel, (self.names, self._options, self.learner.save())

    def learn_one(self, x: Sample, y: float, weight: float) -> None:
        if not self._known.issuperset(x):
            self.add_features(x)
        with self._lock:
            single = self._write(x, y, weight)
            if single.take() != REFUSED:
                return
            event = single.event.copy()
        self.learn_many(event[None, 2:], event[:1], event[1:2])

    def predict_one(self, x: Sample) -> float:
        with self._lock:
            single = self._write(x, math.nan, 0.0)
            if (prediction := single.take()) < REFUSED:
                return float(prediction)
            values = single.event[None, 2:].copy()
        return float(self.predict_many(values)[0])

    def learn_many(self, values: Floats, y: ArrayLike, weights: ArrayLike | None) -> None:
        with self._lock:
            self._single = None
            self.learner.process(as_events(self.learner.settings, values, y, weights))

    def predict_many(self, values: Floats) -> Floats:
        """The mean label stands in while warming up, and for a row with no features."""
        predictions = self._ask(values).predictions
        with self._lock:
            return np.nan_to_num(predictions, nan=self.learner.coefficients()[2])

    def quantiles_one(self, x: Sample) -> dict[float, float]:
        with self._lock:
            values = self._write(x, math.nan, 0.0).event[None, 2:].copy()
        (found,) = self.quantiles_many(values).tolist()
        return dict(zip(self.learner.settings.quantiles, found, strict=True))

    def quantiles_many(self, values: Floats) -> Floats:
        if (quantiles := self._ask(values).quantiles) is None:
            raise ValueError("there are no levels: pass quantiles=(0.1, 0.5, 0.9) before learning")
        return quantiles

    def add_features(self, names: Iterable[Hashable]) -> None:
        """The samples so far had 0 for the new ones."""
        if new := in_fixed_order(set(names) - self._known):
            settings = settings_from([*self.names, *new], self._options)
            with self._lock:
                self._adopt(
                    [*self.names, *new], self.learner.reconfigured(settings, were_zero=True)
                )

    def describe(self) -> ModelDocument:
        with self._lock:
            document = self.learner.view().document(DEFAULT_MODEL)
        assert document is not None
        return document

    def _ask(self, values: Floats) -> Results:
        with self._lock:
            self._single = None
            return self.learner.view().predict(as_events(self.learner.settings, values, None))

    def _adopt(self, names: list[Hashable], learner: Learner) -> None:
        self.names, self.learner, self._known = names, learner, frozenset(names)
        self._single = None
        self._pack = struct.Struct(f"{2 + len(names)}d").pack_into
        self._pick = itemgetter(*names) if len(names) > 1 else lambda x: (x[names[0]],)

    def _write(self, x: Sample, y: float, weight: float) -> OneAtATime:
        single = self._single = self._single or self.learner.one_at_a_time()
        try:
            self._pack(single.buffer, 0, y, weight, *self._pick(x))
        except (KeyError, struct.error):
            given = [("y", y), ("w", weight), *((name, x.get(name, 0.0)) for name in self.names)]
            single.event[:] = [_number(name, value) for name, value in given]
        return single


def _number(name: Hashable, value: Any) -> float:
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError):
        raise ValueError(f"{name!r} is not a number: {value!r}") from None


def in_fixed_order(names: Iterable[Hashable]) -> list[Hashable]:
    """A dict's order must not decide which of two collinear features gets the weight."""
    return sorted(names, key=lambda name: (len(repr(name)), repr(name)))
