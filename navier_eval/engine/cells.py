"""Reduce operands to rows that are numbered by the cell, a field in a region, at which each starts."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from navier_eval.arrays import SPACE, Box, Floats
from navier_eval.engine.regions import RegionReducer
from navier_eval.engine.state import Table
from navier_eval.errors import InputError
from navier_eval.kernels.backend import Backend, Operands
from navier_eval.metrics.moments import T_ANOMALY, WEIGHT
from navier_eval.metrics.views import Sums
from navier_eval.plan.groups import CELL, Axes, Groups
from navier_eval.plan.model import Plan, Step


class Cells:
    def __init__(self, plan: Plan, backend: Backend) -> None:
        self._backend, self._by_region = backend, RegionReducer(plan.regions, backend)
        self._sizes = [plan.groups.sizes[axis] for axis in CELL]

    def reduce(self, step: Step, values: Operands | Sums, box: Box) -> Table:
        if isinstance(values, Sums):
            pooled = tuple(axis for axis in range(SPACE) if axis not in step.keep)
            sums = self._backend.fetch(values.table).sum(pooled, keepdims=True)
            return self._numbered(sums.reshape(-1, sums.shape[-1]), sums.shape[:SPACE], box, by_region=False)
        if step.by_region:
            rows = self._by_region.moments(values, step.keep, box)
        else:
            rows = self._backend.moments(values, step.keep)
        for name, column in (("weights are", WEIGHT), ("climatology is", T_ANOMALY)):
            if np.isnan(rows[:, column]).any():
                raise InputError(
                    f"the {name} missing where the target has data. Complete that file, or `mask` those points."
                )
        fields = [size if axis in step.keep else 1 for axis, size in enumerate(values.p.shape[:SPACE])]
        return self._numbered(rows, fields, box, by_region=step.by_region)

    def _numbered(self, rows: Floats, fields: Sequence[int], box: Box, *, by_region: bool) -> Table:
        regions = self._sizes[-1]  # the last of them is everywhere
        shape = [*fields, regions if by_region else 1]
        corner = np.ravel_multi_index([*(part.start for part in box[:SPACE]), regions - shape[-1]], self._sizes)
        if math.prod(shape) == 1:
            return Table(np.array([corner]), rows)
        return Table(corner + np.ravel_multi_index(tuple(np.indices(shape, sparse=True)), self._sizes).ravel(), rows)


def regrouped(
    cells: Table, wanted: Iterable[Axes], groups: Groups, *, by_region: bool, moments: bool
) -> dict[Axes, Table]:
    """The cells merged by each list of axes, from the smallest table so far that has those axes."""
    tables: dict[Axes, Table] = {}
    for axes in sorted(wanted, key=len, reverse=True):
        finer = [(own, each) for own, each in tables.items() if {*axes} <= {*own} and "region" not in {*own} - {*axes}]
        own, table = min(finer, key=lambda each: len(each[1].numbers), default=(CELL, cells))
        if by_region and own is CELL:
            everywhere = table.numbers % groups.sizes["region"] == groups.sizes["region"] - 1
            table = Table(*(column[everywhere != ("region" in axes)] for column in table))
        numbers = groups.numbers(axes, groups.positions(own, table.numbers), len(table.rows))
        tables[axes] = Table(numbers, table.rows).joined(moments=moments)
    return tables
