"""The families in use. A saved state opens whichever are here, in whatever order."""

from collections.abc import Sequence
from typing import Any

from stream_gd.learning.correction.family import Event, Family, Lesson
from stream_gd.learning.correction.signals.curves import Curves
from stream_gd.learning.correction.signals.drift import Drift
from stream_gd.learning.correction.signals.groups import Groups
from stream_gd.learning.correction.signals.interactions import Interactions
from stream_gd.learning.correction.signals.quick_fits import QuickFits
from stream_gd.learning.correction.signals.recent import Recent
from stream_gd.learning.correction.signals.seasons import Seasons
from stream_gd.learning.events import Floats
from stream_gd.learning.kernels.compiled import spliced

FAMILIES: list[type[Family]] = [
    Recent,
    QuickFits,
    Drift,
    Curves,
    Seasons,
    Groups,
    Interactions,
]


def linked(families: Sequence[Family], start: int) -> tuple[Any, ...]:
    """For `in_turn`: the first one's arrays, the place of its first signal, and the rest."""
    if not families:
        return ()
    first, *rest = families
    return first.arrays(), start, linked(rest, start + len(first.signals))


def in_turn(families: Sequence[type[Family]]) -> tuple[Any, Any, Any]:
    """Kernels that read, learn and release for all. Numba cannot loop over functions."""
    if not families:
        return (
            spliced(lambda a, b, c: None),
            spliced(lambda a, b, c, d: None),
            spliced(lambda a, b: None),
        )
    read, learn, release = families[0].read, families[0].learn, families[0].release
    read_rest, learn_rest, release_rest = in_turn(families[1:])

    def read_all(arrays: Any, event: Event, signals: Floats) -> None:
        read(arrays[0], event, signals[arrays[1] :])
        read_rest(arrays[2], event, signals)

    def learn_all(arrays: Any, event: Event, lesson: Lesson, misses: Floats) -> None:
        learn(arrays[0], event, lesson, misses[arrays[1] :])
        learn_rest(arrays[2], event, lesson, misses)

    def release_all(arrays: Any, series: int) -> None:
        release(arrays[0], series)
        release_rest(arrays[2], series)

    return spliced(read_all), spliced(learn_all), spliced(release_all)
