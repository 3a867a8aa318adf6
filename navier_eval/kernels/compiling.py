"""How loops are compiled: without the GIL, and once for each machine."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Loops allocate nothing, so they need no reference counting, which is slow to compile and to run.
OPTIONS = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """A loop that Python calls."""
    loop = numba.njit(**OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # with the install and home both read-only, compile in each process
        loop.enable_caching()
    return cast(Function, loop)


def part(function: Function) -> Function:
    """A function that only loops call."""
    return cast(Function, numba.njit(**OPTIONS, no_cpython_wrapper=True, forceinline=True)(function))
