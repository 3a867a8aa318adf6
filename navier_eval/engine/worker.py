"""Run one unit of work: read its blocks, reduce them, and keep what the plan asks for."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

import numpy as np

from navier_eval.arrays import MEMBER, ROLES, SPACE, Box, Floats, Values, cut, namespace, picked, pieces
from navier_eval.engine.averages import averages
from navier_eval.engine.gaps import note_gaps
from navier_eval.engine.reader import Reader
from navier_eval.engine.state import State, Table, stacked
from navier_eval.errors import InputError
from navier_eval.kernels.backend import Backend, Operands
from navier_eval.metrics.moments import COUNT, T_ANOMALY, WEIGHT
from navier_eval.metrics.views import Pair, Sums
from navier_eval.plan.blocks import grown
from navier_eval.plan.model import Pass, Plan, Step
from navier_eval.plan.passes import BLOCK_ROWS, axes_of

Reduced = tuple[Step, str, Table]  # with the output's name; rows are numbered by their first field


class Worker:
    """One thread's buffers and back end."""

    def __init__(self, plan: Plan, backend: Backend) -> None:
        self._plan, self._backend, self._reader = plan, backend, Reader(plan, backend)

    def run(self, unit: int) -> State:
        its_pass, blocks = self._plan.unit(unit)
        state, waiting, rows = State(), dict[tuple[Step, str], list[Table]](), 0
        with self._backend, np.errstate(all="ignore"):
            for number in blocks:
                for step, output, table in self._reduce(its_pass, its_pass.blocks[number], state):
                    waiting.setdefault((step, output), []).append(table)
                    rows += len(table.numbers)
                if rows >= BLOCK_ROWS or number == blocks[-1]:
                    for (step, output), tables in waiting.items():
                        self._keep(step, output, stacked(tables), state)
                    waiting, rows = {}, 0
        return state

    def _reduce(self, its_pass: Pass, box: Box, state: State) -> Iterator[Reduced]:
        channels, target_only = its_pass.channels, all(step.reduction.target_only for step in its_pass.steps)
        sides = {False: self._reader.sides(box, channels, target_only=target_only)}
        if any(step.reduction.averages_members for step in its_pass.steps):
            sides[True] = _averaged_over_members(sides[False])
        viewed = []
        for step in its_pass.steps:
            reduction = step.reduction
            weight, centre = (self._reader.read(each, box, channels) for each in (reduction.weights, reduction.centre))
            operands = sides[reduction.averages_members]._replace(weight=weight, centre=centre)
            if reduction.view:
                viewed.append((step, operands))
                continue
            table = self._moments(step, operands, box)
            if reduction is self._plan.signature and table.rows[:, COUNT].sum() < operands.p.size:
                note_gaps(sides[False], box, self._plan.shape, self._backend, state)
            yield step, "", table

        def needs(item: tuple[Step, Operands]) -> tuple[list[str], bool, tuple[int, ...]]:
            reduction = item[0].reduction
            return sorted(reduction.whole), reduction.averages_members, reduction.channels or ()

        for _, alike in groupby(sorted(viewed, key=needs), key=needs):
            yield from self._view(list(alike), its_pass, box)

    def _view(self, steps: list[tuple[Step, Operands]], its_pass: Pass, box: Box) -> Iterator[Reduced]:
        """Views that need the same axes whole work on the same cache-sized pieces, and share their transforms."""
        first = steps[0][0].reduction
        if first.channels:
            places = [its_pass.channels.index(at) if its_pass.channels else at for at in first.channels]
            steps = [
                (step, Operands(*(None if each is None else picked(each, places) for each in operands)))
                for step, operands in steps
            ]
        shape, whole = steps[0][1].p.shape, axes_of(first.whole, len(box))
        least = [size if axis in whole else 1 for axis, size in enumerate(shape)]
        for piece in pieces(shape, grown(least, shape, its_pass.blocks.fastest_first, self._backend.piece_values)):
            place = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(box, piece, strict=True))
            pair = None
            for step, operands in steps:
                own = Operands(*(None if each is None else cut(each, piece) for each in operands))
                pair = replace(pair, weights=own.weight) if pair else _physical(own, place)
                assert step.reduction.view
                result = step.reduction.view(pair)
                for output, each in (result if isinstance(result, dict) else {"": result}).items():
                    if isinstance(each, Sums):
                        sums = self._backend.fetch(each.table)
                        yield step, output, self._numbered(sums.reshape(-1, sums.shape[-1]), sums.shape[:SPACE], place)
                    else:
                        yield (
                            step,
                            output,
                            self._moments(step, Operands(each.p, each.t, each.weights, None, own.centre), place),
                        )

    def _moments(self, step: Step, operands: Operands, box: Box) -> Table:
        fields = [size if axis in step.keep else 1 for axis, size in enumerate(operands.p.shape[:SPACE])]
        rows = self._backend.moments(operands, step.keep)
        for name, column in (("weights are", WEIGHT), ("climatology is", T_ANOMALY)):
            if np.isnan(rows[:, column]).any():
                raise InputError(
                    f"the {name} missing where the target has data. Complete that file, or `mask` those points."
                )
        return self._numbered(rows, fields, box)

    def _numbered(self, rows: Floats, fields: list[int] | tuple[int, ...], box: Box) -> Table:
        corner = np.ravel_multi_index([part.start for part in box[:SPACE]], self._plan.shape[:SPACE])
        if math.prod(fields) == 1:
            return Table(np.array([corner]), rows)
        return Table(
            corner + np.ravel_multi_index(tuple(np.indices(fields, sparse=True)), self._plan.shape[:SPACE]).ravel(),
            rows,
        )

    def _keep(self, step: Step, output: str, cells: Table, state: State) -> None:
        groups = self._plan.groups
        positions = groups.positions(ROLES, cells.numbers)
        grouped = {
            axes: Table(groups.numbers(axes, positions, len(cells.rows)), cells.rows).joined(
                moments=step.reduction.gives_moments
            )
            for axes in {*step.stored, *(level.groups for _, level in step.finished)}
        }
        for axes in step.stored:
            state.add(step.reduction.key(axes, output), grouped[axes])
        for scorer, level in step.finished:
            state.add(
                scorer.key(level, output), averages(scorer, level, grouped[level.groups], groups, scorer.by_channel)
            )


def _averaged_over_members(operands: Operands) -> Operands:
    def average(values: Values) -> Values:
        if values is None or values.shape[MEMBER] == 1:
            return values
        return values.mean(axis=MEMBER, dtype=np.float64, keepdims=True)

    return Operands(*map(average, operands))


def _physical(operands: Operands, box: Box) -> Pair:
    """What the kernel does as it loads, done with arrays for a view."""
    xp = namespace(operands.p)

    def physical(values: Values, scale: Values, offset: Values) -> Values:
        values = xp.broadcast_to(values, operands.p.shape).astype(np.float64, order="C")
        if scale is not None:
            values *= scale
        if offset is not None:
            values += offset
        return values

    p = physical(operands.p, operands.p_scale, operands.p_offset)
    t = physical(operands.t, operands.t_scale, operands.t_offset)
    unscored = xp.isinf(t) if operands.mask is None else xp.isinf(t) | (operands.mask == 0)
    xp.copyto(t, xp.nan, where=unscored)
    return Pair(p, t, operands.weight, box)
