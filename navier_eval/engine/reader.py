"""Read blocks of operands into reused memory, and put them on the device."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from navier_eval.arrays import CHANNEL, SPACE, Box, Shape, Values, cut, extent, namespace, picked, side_by_side
from navier_eval.kernels.backend import Backend, Operands
from navier_eval.pairing.operand import Operand
from navier_eval.plan.model import Plan


class Slot:
    """One operand's memory and latest block, which a mask, a climatology or a shared truth field repeats."""

    def __init__(self, operand: Operand, backend: Backend) -> None:
        self._operand, self._backend = operand, backend
        self._buffers: list[NDArray[np.uint8]] = []
        self._used = 0
        self._identity: object = None
        self._values: Values = None

    def read(self, boxes: list[Box]) -> Values:
        """Several boxes are single channels, to be joined."""
        identity = [self._operand.identity(box) for box in boxes]
        if identity != self._identity:
            self._identity, self._used = None, 0
            blocks = [self._backend.place(self._operand.read(box, self._allocate)) for box in boxes]
            self._values, self._identity = side_by_side(blocks, [extent(box)[CHANNEL] for box in boxes]), identity
        return self._values

    def _allocate(self, shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
        size, place = math.prod(shape) * dtype.itemsize, self._used
        if place == len(self._buffers) or len(self._buffers[place]) < size:
            self._buffers[place : place + 1] = [self._backend.buffer(size)]
        self._used += 1
        return self._buffers[place][:size].view(dtype).reshape(shape)


class Reader:
    def __init__(self, plan: Plan, backend: Backend) -> None:
        self._plan, self._backend = plan, backend
        self._slots: dict[Operand, Slot] = {}

    def read(self, operand: Operand | None, box: Box, channels: tuple[int, ...] | None) -> Values | None:
        if operand is None:
            return None
        if operand not in self._slots:
            self._slots[operand] = Slot(operand, self._backend)
        if channels is None:
            return self._slots[operand].read([box])
        return self._slots[operand].read([(*box[:CHANNEL], slice(at, at + 1), *box[SPACE:]) for at in channels])

    def sides(self, box: Box, channels: tuple[int, ...] | None, *, target_only: bool) -> Operands:
        """Both sides and the mask. The prediction has the box's full shape; the others may broadcast."""
        plan, target = self._plan, self._plan.target
        prediction = target if target_only else plan.prediction
        p, t, mask, *scaling = (
            self.read(operand, box, channels)
            for operand in (
                *(prediction.values, target.values, plan.mask),
                *(prediction.scale, prediction.offset, target.scale, target.offset),
            )
        )
        if plan.matched is not None:
            matched = cut(plan.matched if channels is None else picked(plan.matched, channels), box[:SPACE])
            if not matched.all():
                matched = self._backend.place(matched.reshape(matched.shape + (1,) * (len(box) - SPACE)))
                mask = matched if mask is None else matched & (mask != 0)
        return Operands(namespace(p).broadcast_to(p, extent(box)), t, None, mask, None, *scaling)
