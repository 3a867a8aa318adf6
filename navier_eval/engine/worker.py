"""Run one unit of work: read its blocks, reduce them, and keep what the plan asks for."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from navier_eval.arrays import Box
from navier_eval.engine.averages import averages
from navier_eval.engine.cells import Cells
from navier_eval.engine.gaps import note_gaps
from navier_eval.engine.reader import Reader
from navier_eval.engine.state import State, Table, stacked
from navier_eval.engine.viewing import averaged_over_members, viewed
from navier_eval.kernels.backend import Backend
from navier_eval.metrics.moments import COUNT
from navier_eval.plan.groups import CELL, Axes
from navier_eval.plan.model import Pass, Plan, Step
from navier_eval.plan.passes import BLOCK_ROWS


class Worker:
    """One thread's buffers and back end."""

    def __init__(self, plan: Plan, backend: Backend) -> None:
        self._plan, self._backend = plan, backend
        self._reader, self._cells = Reader(plan, backend), Cells(plan, backend)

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

    def _reduce(self, its_pass: Pass, box: Box, state: State) -> Iterator[tuple[Step, str, Table]]:
        channels, target_only = its_pass.channels, all(step.reduction.target_only for step in its_pass.steps)
        sides = self._reader.sides(box, channels, target_only=target_only)
        averaged = averaged_over_members(sides) if any(s.reduction.averages_members for s in its_pass.steps) else sides
        with_views = []
        for step in its_pass.steps:
            reduction = step.reduction
            weight, centre = (self._reader.read(each, box, channels) for each in (reduction.weights, reduction.centre))
            operands = (averaged if reduction.averages_members else sides)._replace(weight=weight, centre=centre)
            if reduction.view:
                with_views.append((step, operands))
                continue
            table = self._cells.reduce(step, operands, box)
            if reduction is self._plan.signature and (step.by_region or table.rows[:, COUNT].sum() < operands.p.size):
                note_gaps(sides, box, self._plan.shape, self._backend, state)
            yield step, "", table
        for step, output, values, place in viewed(with_views, its_pass, box, self._backend.piece_values):
            yield step, output, self._cells.reduce(step, values, place)

    def _keep(self, step: Step, output: str, cells: Table, state: State) -> None:
        groups, reduction = self._plan.groups, step.reduction
        positions = groups.positions(CELL, cells.numbers)

        def by(axes: Axes) -> Table:
            table = Table(groups.numbers(axes, positions, len(cells.rows)), cells.rows)
            if step.by_region:
                wanted = (positions["region"] < len(self._plan.regions)) == ("region" in axes)
                table = Table(table.numbers[wanted], table.rows[wanted])
            return table.joined(moments=reduction.gives_moments)

        grouped = {axes: by(axes) for axes in {*step.stored, *(level.groups for _, level in step.finished)}}
        for axes in step.stored:
            state.add(reduction.key(axes, output), grouped[axes])
        for scorer, level in step.finished:
            finished = averages(scorer, level, grouped[level.groups], groups, scorer.by_channel)
            state.add(scorer.key(level, output), finished)
