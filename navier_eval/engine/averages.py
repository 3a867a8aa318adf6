"""Apply a metric's formula to whole groups, and add the values up by row."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from navier_eval.arrays import Floats
from navier_eval.engine.state import Table
from navier_eval.metrics import moments
from navier_eval.metrics.moments import Moments, Totals
from navier_eval.plan.groups import Groups
from navier_eval.plan.model import Level, Scorer

# The columns of a table of averages. All merge by addition.
COUNT, FAILED, GROUPS, TOTAL, OVERFLOWED = range(5)


def averages(scorer: Scorer, level: Level, table: Table, groups: Groups, by_channel: Mapping[str, Floats]) -> Table:
    """`table` has one row for each of some of the level's groups. An empty group is left out."""
    statistics = {}
    if by_channel:
        channels = groups.positions(level.groups, table.numbers)["channel"]
        statistics = {name: values[channels] for name, values in by_channel.items()}
    has_moments = scorer.reduction.gives_moments
    totals = (Moments if has_moments else Totals)(table.rows, scorer.options, statistics)
    filled = table.rows[:, moments.WEIGHT if has_moments else moments.COUNT] != 0
    rows = np.zeros((len(filled), OVERFLOWED + 1))
    rows[:, :GROUPS] = table.rows[:, : moments.FAILED + 1]
    rows[:, GROUPS] = filled
    with np.errstate(all="ignore"):
        np.copyto(rows[:, TOTAL], scorer.metric.formula(totals), where=filled)
    if has_moments:
        rows[:, OVERFLOWED] = np.isinf(table.rows[:, moments.SQUARED])
    return Table(table.numbers // groups.count(level.groups[len(level.rows) :]), rows).joined(moments=False)
