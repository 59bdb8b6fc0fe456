"""A prediction as a sum of named parts."""

from collections.abc import Sequence

import numpy as np

from stream_gd.learning.correction.loop import Corrected
from stream_gd.learning.events import Records
from stream_gd.learning.fit.records import Fitted
from stream_gd.learning.fit.tables import Fits
from stream_gd.learning.inputs.steps import Steps
from stream_gd.learning.results import Contributions


def contributions_of(
    fits: Fits,
    steps: Steps,
    fitted: Fitted,
    signals: Sequence[str],
    corrected: Corrected,
    answers: Records,
) -> Contributions:
    """For steps that have taught the models nothing, so that the weights are still those used."""
    answered = np.flatnonzero(~np.isnan(answers["prediction"]))
    slots, names = steps.slots[answered], fits.columns.names
    chosen = fits["states"]["chosen"][slots]
    parts = np.full((len(answers), len(fits.columns)), np.nan)
    parts[answered] = (
        fits.parts()["weights"][slots, chosen] * fitted.columns[answered, : len(fits.columns)]
    )
    parts[answered, 0] = fits["fits"]["intercept"][slots, chosen]

    found = np.where(np.isnan(parts[:, :1]), np.nan, corrected.contributions)
    of_signals = dict(zip(("offset", *signals, "calibration"), found.T, strict=False))
    unclipped = answers["fit"] + corrected.corrections
    if fits.columns.settings.horizon and signals:  # the forecaster has the last word
        unclipped = np.where(np.isnan(corrected.forecasts), unclipped, corrected.forecasts)
        of_signals["smoothing"] = unclipped - parts.sum(axis=1) - found.sum(axis=1)
    if fits.columns.settings.clip:
        of_signals["clip"] = answers["prediction"] - unclipped
    return Contributions(parts[:, 0], dict(zip(names, parts.T[1:], strict=True)), of_signals)
