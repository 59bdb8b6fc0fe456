"""The correction's part of the model document."""

from collections import ChainMap

import numpy as np

from stream_gd.learning.correction.stacking import (
    COMOMENTS,
    LAST_LABEL,
    MEAN,
    ORIGIN,
    SMOOTHING,
    WEIGHTS,
)
from stream_gd.learning.correction.tables import Corrections
from stream_gd.learning.document import CorrectionDocument, SignalWeight
from stream_gd.learning.events import Flags, Integers, Records


def describe_corrections(
    corrections: Corrections, series: Integers, noise: Records, smoothed: Flags
) -> list[CorrectionDocument]:
    """`noise` has the spread's record for each one's key. The `smoothed` have that signal."""
    stack, sums = corrections["stacks"][series], corrections["sums"][series]
    weights = stack["trust"][:, None] * sums[:, WEIGHTS]
    starts = np.arange(len(series)), np.where(smoothed, SMOOTHING, LAST_LABEL)
    weights[starts] += (stack["label_lead"] > 0) * (1 - stack["trust"])
    mass = np.where(stack["sums"]["mass"] > 0, stack["sums"]["mass"], np.inf)
    variances = np.diagonal(sums[:, COMOMENTS:], axis1=1, axis2=2) / mass[:, None]
    shares = np.abs(weights) * np.hypot(np.sqrt(variances), sums[:, ORIGIN] + sums[:, MEAN])

    profiles = ChainMap(*(family.profiles(series) for family in corrections.families))
    return [
        CorrectionDocument(
            signals=dict(
                zip(corrections.signals, map(SignalWeight, weight[1:], share[1:]), strict=False)
            ),
            size=float(errors["recent_correction"]) if errors["scored"] else None,
            fit_error=float(errors["recent_fit_error"]) if errors["scored"] else None,
            seasons={name: each[place] for name, each in profiles.items()},
        )
        for place, (weight, share, errors) in enumerate(
            zip(weights.tolist(), shares.tolist(), noise, strict=True)
        )
    ]
