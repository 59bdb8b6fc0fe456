"""River, given the task that our learner's trace describes."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from river import linear_model, preprocessing

from stream_gd.baseline.river_setup import MAX_MODELS, RiverSetup
from stream_gd.baseline.scores import are_not_yes_or_no
from stream_gd.learning.events import Floats
from stream_gd.learning.results import Outcome, Results

_OVERFLOW = 1e100
"""A prediction beyond this could not be squared and summed."""

RiverInputs = dict[Any, float]
_Step = tuple[int, bool, float, bool, float, bool]


class _Linear:
    """`StandardScaler() | LinearRegression()`, without the pipeline's overhead."""

    kind: Any = linear_model.LinearRegression

    def __init__(self) -> None:
        self._scaler, self._regression = preprocessing.StandardScaler(), self.kind()

    def predict(self, inputs: RiverInputs) -> float:
        return float(self._regression.predict_one(self._scaler.transform_one(inputs)))

    def learn(self, inputs: RiverInputs, label: float, weight: float) -> None:
        self._scaler.learn_one(inputs)
        self._regression.learn_one(self._scaler.transform_one(inputs), label, weight)


class _Logistic(_Linear):
    kind = linear_model.LogisticRegression

    def predict(self, inputs: RiverInputs) -> float:
        return float(self._regression.predict_proba_one(self._scaler.transform_one(inputs))[True])


class _Bayesian:
    """River's model has no intercept and no sample weights, so both go in through its inputs."""

    def __init__(self, smoothing: float | None) -> None:
        # Smoothing scales each row down by 1 - smoothing, which would let the prior drown it.
        beta = 1 / (1 - (smoothing or 0))
        self._regression = linear_model.BayesianLinearRegression(beta=beta, smoothing=smoothing)

    def predict(self, inputs: RiverInputs) -> float:
        return self._regression.predict_one(inputs | {"intercept": 1.0})

    def learn(self, inputs: RiverInputs, label: float, weight: float) -> None:
        root = math.sqrt(weight)
        scaled = {name: root * value for name, value in inputs.items()}
        self._regression.learn_one(scaled | {"intercept": root}, root * label)


class _BySlot:
    """Models of one kind. One that fails is started afresh."""

    def __init__(self, start: Callable[[], _Linear | _Bayesian]) -> None:
        self._start, self.failures = start, 0
        self._models: dict[int, _Linear | _Bayesian] = {}

    def _predict(self, slot: int, inputs: RiverInputs) -> float:
        with suppress(ArithmeticError, ValueError):
            if abs(prediction := self._models[slot].predict(inputs)) < _OVERFLOW:
                return prediction
        self.failures += 1
        self._models[slot] = self._start()
        return self._models[slot].predict(inputs)

    def take(self, inputs: RiverInputs, step: _Step) -> float:
        slot, fresh, weight, answered, label, learn = step
        if fresh or slot not in self._models:
            self._models[slot] = self._start()
        prediction = self._predict(slot, inputs) if answered else math.nan
        try:
            if learn:
                self._models[slot].learn(inputs, label, weight)
        except (ArithmeticError, ValueError):
            self.failures += 1
            self._models[slot] = self._start()
        return prediction


class RiverModels:
    """Call it with each batch of traced steps, in order."""

    def __init__(self, setup: RiverSetup) -> None:
        self._setup = setup
        regression = partial(_Bayesian, setup.smoothing) if setup.bayesian else _Linear
        self._kinds = [_BySlot(regression), _BySlot(_Logistic)]
        self._met: set[str] = set()
        """The levels that have had a row."""

    @np.errstate(all="ignore")
    def __call__(self, steps: Results) -> tuple[Floats, int]:
        """For each answered step, a prediction and a probability; and how often a model failed."""
        trace = steps.trace
        assert trace is not None
        if are_not_yes_or_no(steps.labels).any():
            del self._kinds[1:]
        earlier_failures = sum(kind.failures for kind in self._kinds)
        rows = np.flatnonzero((steps.slots < MAX_MODELS) & (steps.outcomes != Outcome.REJECTED))
        learns = np.isin(steps.outcomes, (Outcome.LEARNED, Outcome.HELD)) & ~np.isnan(steps.labels)
        columns = (
            steps.slots,
            steps.fresh,
            trace.sample_weights,
            steps.answered,
            steps.labels,
            learns,
        )
        given = zip(*(each[rows].tolist() for each in columns), strict=True)
        found = [
            kind.take(inputs, step)
            for inputs, step in zip(
                self._inputs(steps.names, trace.inputs[rows]), given, strict=True
            )
            for kind in self._kinds
        ]
        predictions = np.full((len(steps.slots), 2), np.nan)
        # With one kind left it fills both columns, as a gap would cost the label its score.
        predictions[rows] = np.reshape(found, (-1, len(self._kinds)))
        return predictions, sum(kind.failures for kind in self._kinds) - earlier_failures

    def _inputs(self, names: tuple[str, ...], table: Floats) -> Iterator[RiverInputs]:
        """A level appears from the row that first has it, wherever the batch was cut."""
        numeric, table = self._setup.numeric_inputs, np.nan_to_num(table)
        self._met.intersection_update(names)
        unmet = [at for at in range(numeric, len(names)) if names[at] not in self._met]
        # All text, since some versions of River compare them.
        keys = [*map(str, range(numeric)), *names[numeric:]]
        for row in table.tolist():
            inputs = dict(zip(keys, row, strict=True))
            for at in unmet:
                if row[at]:
                    self._met.add(names[at])
                elif names[at] not in self._met:
                    del inputs[names[at]]
            yield inputs
