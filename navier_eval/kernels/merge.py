"""Moments merge, so that chunking, threads, devices and shards all give the same answer."""

from __future__ import annotations

import numpy as np

from navier_eval.arrays import Floats, Integers
from navier_eval.compiling.machine_code import call
from navier_eval.metrics.moments import COLUMNS


def merged(rows: Floats, groups: Integers, count: int, *, centred: bool = True) -> Floats:
    """Merge each row, in order, into its group. Rows that are raw sums of terms are first centred, in place."""
    if rows.shape != (len(groups), COLUMNS) or (len(groups) and not 0 <= groups.min() <= groups.max() < count):
        raise IndexError("the rows do not fit their groups")  # the loop itself checks nothing
    totals = np.zeros((count, COLUMNS))
    call(
        "kernels.loops.merge.merge",
        totals,
        np.ascontiguousarray(groups, np.int64),
        np.ascontiguousarray(rows, np.float64),
        len(rows),
        centred,
    )
    return totals
