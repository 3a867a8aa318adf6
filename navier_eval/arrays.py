"""The vocabulary for arrays that every stage shares.

Once paired, all data has the same axes: sample, step, member, channel, and then space.
An axis that the data lacks has length 1.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

ROLES = ("sample", "step", "member", "channel")
SAMPLE, STEP, MEMBER, CHANNEL, SPACE = range(5)  # SPACE is the first space axis

Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[slice, ...]  # one slice an axis, with start and stop in bounds and no step
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Values: TypeAlias = Any  # a NumPy or a CuPy array


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape)


def extent(box: Box) -> Shape:
    return tuple(part.stop - part.start for part in box)


def cut(values: Values, box: Box) -> Values:
    """The part of an array in a box, where axes of length 1 broadcast."""
    return values[tuple(part if size > 1 else slice(None) for part, size in zip(box, values.shape, strict=True))]


def namespace(values: Values) -> Any:
    """NumPy or CuPy, whichever holds these values."""
    return sys.modules["cupy"] if hasattr(values, "__cuda_array_interface__") else np


def on_host(values: Values) -> NDArray[Any]:
    return np.asarray(values if namespace(values) is np else values.get())
