"""`WindowRegressor`: the learner as a River regressor and a scikit-learn estimator."""

from collections.abc import Hashable, Sequence
from inspect import signature
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from river import base

from stream_gd.estimators.arrays import as_matrix
from stream_gd.estimators.named import NamedModel, Sample, in_fixed_order
from stream_gd.learning.document import ModelDocument
from stream_gd.learning.events import Floats


class WindowRegressor(base.Regressor):
    """Linear regression on the latest `window` samples, by full-batch gradient descent.

    The parameters are the model flags of the same names; `half_life` replaces `window`. Until
    `min_samples` have been learned, it predicts their mean label.

    >>> model = WindowRegressor(window=100)
    >>> for x in range(10):
    ...     model.learn_one({"x": x}, 1 + 2 * x)
    >>> round(model.predict_one({"x": 20}), 6)
    41.0
    """

    # For one that was pickled before there were these parameters.
    correction = False
    quantiles: Sequence[float] | None = None

    def __init__(
        self,
        window: int | Literal["all", "auto"] = 1000,
        *,
        half_life: int | None = None,
        learning_rate: float | Literal["auto"] = "auto",
        iterations: int = 1,
        initial_weight: float = 0.0,
        fit_intercept: bool = True,
        min_samples: int | None = None,
        l1: float = 0.0,
        l2: float = 0.0,
        clip: tuple[float, float] | Literal["auto"] | None = None,
        outliers: Literal["keep", "hold"] = "keep",
        correction: bool = False,
        quantiles: Sequence[float] | None = None,
    ) -> None:
        self.window = window
        self.half_life = half_life
        self.learning_rate = learning_rate
        self.iterations = iterations
        self.initial_weight = initial_weight
        self.fit_intercept = fit_intercept
        self.min_samples = min_samples
        self.l1 = l1
        self.l2 = l2
        self.clip = clip
        self.outliers = outliers
        self.correction = correction
        self.quantiles = quantiles
        self._model: NamedModel | None = None

    # River

    def learn_one(self, x: Sample, y: base.typing.RegTarget, w: float = 1.0) -> None:
        if self._model is None:
            if not x:
                return
            self._model = NamedModel(in_fixed_order(x), self.get_params())
        self._model.learn_one(x, y, w)

    def predict_one(self, x: Sample) -> float:
        return 0.0 if self._model is None else self._model.predict_one(x)

    def predict_quantiles_one(self, x: Sample) -> dict[float, float]:
        """By level. NaN until enough errors have been seen."""
        if self._model is None:
            return dict.fromkeys(sorted(() if self.quantiles is None else self.quantiles), np.nan)
        return self._model.quantiles_one(x)

    @property
    def weights(self) -> dict[Hashable, float]:
        names = self._model.names if self._model else []
        return dict(zip(names, self.coef_.tolist(), strict=True)) if names else {}

    @property
    def intercept(self) -> float:
        return self.intercept_ if self._model else 0.0

    def describe(self) -> ModelDocument:
        """What `GET /weights` says: the loss, the exact optimum, standard errors and the rest."""
        return self._fitted.describe()

    # scikit-learn

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self._model = None
        self.partial_fit(X, y, sample_weight)
        document = self.describe()
        if document.status == "warming_up" and document.window_samples:
            if self.min_samples:
                rows = document.window_samples
                raise ValueError(f"X has {rows} usable rows, and min_samples is {self.min_samples}")
            # No more rows are coming, so waiting for them would leave every weight at 0.
            options = self.get_params() | {"min_samples": document.window_samples}
            self._model = NamedModel(self._fitted.names, options)
            self.partial_fit(X, y, sample_weight)
        return self

    def partial_fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        names, values = as_matrix(X)
        self._model = self._model or NamedModel(names, self.get_params())
        self._model.learn_many(self._aligned(names, values), y, sample_weight)
        return self

    def predict(self, X: Any) -> Floats:
        return self._fitted.predict_many(self._aligned(*as_matrix(X)))

    def predict_quantiles(self, X: Any) -> Floats:
        """A column for each of `quantiles`, lowest first. NaN until enough errors were seen."""
        return self._fitted.quantiles_many(self._aligned(*as_matrix(X)))

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R². Needs scikit-learn."""
        from sklearn.metrics import r2_score

        return float(r2_score(y, self.predict(X), sample_weight=sample_weight))

    @property
    def coef_(self) -> Floats:
        return self._fitted.learner.coefficients()[1]

    @property
    def intercept_(self) -> float:
        return self._fitted.learner.coefficients()[0]

    @property
    def n_features_in_(self) -> int:
        return len(self._fitted.names)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in signature(type(self)).parameters}

    def set_params(self, **params: Any) -> Self:
        """They take effect at the next `fit`."""
        if unknown := params.keys() - self.get_params().keys():
            raise ValueError(f"WindowRegressor has no parameter {min(unknown)!r}")
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=True),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(allow_nan=True),
        )

    @property
    def _fitted(self) -> NamedModel:
        if self._model is None:
            raise AttributeError("this WindowRegressor has learned nothing yet")
        return self._model

    def _aligned(self, names: list[Hashable], values: Floats) -> Floats:
        """Columns in the model's order: by name if both sides have names, else by position."""
        known, positions = self._fitted.names, list(range(len(names)))
        if len(names) == len(known) and (names == known or positions in (names, known)):
            return values
        if set(names) != set(known):
            raise ValueError(f"X has the features {names}, and the model has {known}")
        return np.ascontiguousarray(values[:, [names.index(name) for name in known]])
