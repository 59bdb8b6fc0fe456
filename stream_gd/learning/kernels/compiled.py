"""How kernels are compiled. They are ordinary Python, and `NUMBA_DISABLE_JIT=1` runs them so."""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

Rough = Annotated[float, "in four bytes"]
Small = Annotated[int, "in four bytes"]

# Nothing calls them from C, and the wrappers for that take a seventh of the time to compile.
_FOR_ALL: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
OPTIONS = _FOR_ALL | {"_nrt": False}
"""A kernel makes no array and returns none, so it need not count references to those it has."""


def kernel(function: Function) -> Function:
    """Compiled into its callers; plain Python when called from Python."""
    return register_jitable(forceinline=True, **OPTIONS)(function)


def subroutine(function: Function) -> Function:
    """A kernel that is called rather than copied, because it is large or seldom runs."""
    return register_jitable(forceinline=False, **OPTIONS)(function)


def spliced(function: Function) -> Function:
    """A kernel whose source is pasted into its callers.

    That suits one that returns an array, or records in a tuple, which Numba would copy; and a small
    one above a large call tree, which Numba optimises again for every function above it.
    """
    return cast(Function, numba.njit(inline="always")(function))


def entry_point(function: Function) -> Function:
    """Called from Python: compiled on first use, cached on disk, and run without the GIL."""
    # Numba's cache watches only the entry point's own file, and would miss a change in a callee.
    sources = "".join(_sources(function.__module__, {}).values())
    function.__qualname__ += f"_{hashlib.sha256(sources.encode()).hexdigest()[:12]}"
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **_FOR_ALL)(function))
    except RuntimeError:  # no folder for the cache is writable, so each process compiles
        return cast(Function, numba.njit(nogil=True, **_FOR_ALL)(function))


@cache
def dtype_of(record: type) -> np.dtype[Any]:
    """The NumPy record for a class whose fields are numbers, flags or other such classes."""
    kinds: dict[Any, str] = {float: "f8", int: "i8", bool: "?", Rough: "f4", Small: "i4"}
    fields = [
        (name, kinds.get(kind) or dtype_of(kind)) for name, kind in record.__annotations__.items()
    ]
    hidden = [name for name, _ in fields if hasattr(np.record, name)]
    assert not hidden, f"uncompiled, NumPy's own attributes would hide {hidden}"
    return np.dtype((np.record, np.dtype(fields, align=True)))


def new_record(record: type, **values: Any) -> Any:
    """One record, zero but for the given fields."""
    made = np.zeros(1, dtype_of(record))[0]
    for name, value in values.items():
        made[name] = value
    return made


def _sources(module: str, found: dict[str, str]) -> dict[str, str]:
    """A module's text, and that of each module of this package that it takes names from."""
    found[module], imported = _read(module)
    for name in imported:
        if name not in found:
            _sources(name, found)
    return found


@cache
def _read(module: str) -> tuple[str, list[str]]:
    path = Path(__file__).parents[3].joinpath(*module.split(".")).with_suffix(".py")
    text = path.read_text("utf-8")
    return text, re.findall(r"^from (stream_gd\.learning\S+) import", text, re.MULTILINE)
