"""Apply a metric's formula to whole groups, and add the values up by row."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from navier_eval.arrays import Floats
from navier_eval.engine.state import Table
from navier_eval.metrics import moments
from navier_eval.metrics.declaration import Metric
from navier_eval.metrics.moments import Moments, Totals
from navier_eval.plan.groups import Groups
from navier_eval.plan.model import Level, Scorer

# The columns of a table of averages. All merge by addition.
COUNT, FAILED, GROUPS, TOTAL, TOTAL_WITHOUT_EPS, OVERFLOWED = range(6)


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
        if scorer.options.get("eps"):
            exact = replace(totals, options={**scorer.options, "eps": 0.0})
            np.copyto(rows[:, TOTAL_WITHOUT_EPS], scorer.metric.formula(exact), where=filled)
    if has_moments:
        rows[:, OVERFLOWED] = np.isinf(table.rows[:, moments.SQUARED])
    return Table(table.numbers // groups.count(level.groups[len(level.rows) :]), rows).joined(moments=False)


def row_values(table: Table, metric: Metric, column: int = TOTAL) -> Floats:
    values = table.rows[:, column] / table.rows[:, GROUPS]
    return np.sqrt(values) if metric.root_after_average else values
