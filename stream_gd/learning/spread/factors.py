"""How much larger than usual the errors are in some slot, level or band. An event's multiply."""

from stream_gd.learning.events import Flags, Integers, Records
from stream_gd.learning.kernels.compiled import Rough, kernel
from stream_gd.learning.kernels.robust import FAR_OUT, TINY, place_on, within

BANDS = 9
RANGE = 10.0
PRIOR, MEMORY = 40.0, 150.0  # labels: that say 1, and the most that a factor goes by


class Factor:
    excess: Rough  # over 1, so that a new one is 0
    labels: Rough


@kernel
def place_among_bands(value: float, mean: float, spread: float) -> float:
    return place_on(within((value - mean) / (1.25 * spread + TINY), FAR_OUT), BANDS)


@kernel
def start_factors(factors: Records, entries: Integers, new: Flags) -> None:
    for j in range(len(entries)):
        if new[j]:
            factors[entries[j]].excess = factors[entries[j]].labels = 0.0


@kernel
def times_factors(product: float, factors: Records, entries: Integers) -> float:
    for j in range(len(entries)):
        product *= 1.0 + float(factors[entries[j]].excess)
    return product


@kernel
def grow_factors(factors: Records, entries: Integers, surplus: float, slowness: float) -> None:
    """Entry 0 stands for none."""
    for j in range(len(entries)):
        if entries[j]:
            grow(factors[entries[j]], surplus, slowness)


@kernel
def grow(factor: Factor, surplus: float, slowness: float) -> None:
    """`surplus` is an error over the size expected, less 1."""
    growth = 1.0 + surplus / (slowness * (PRIOR + factor.labels))
    factor.excess = min(max((1.0 + float(factor.excess)) * growth, 1.0 / RANGE), RANGE) - 1.0
    factor.labels = min(factor.labels + 1.0, MEMORY)
