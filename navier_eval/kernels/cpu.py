"""The CPU back end: gather a tile of each operand into the first-level cache, then run one vectorised loop."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from navier_eval.arrays import Floats, Integers, Values, on_host
from navier_eval.kernels.backend import NEUTRAL, Backend, Operands
from navier_eval.kernels.compiling import compiled, part
from navier_eval.kernels.intrinsics import add, load
from navier_eval.kernels.layout import lay_out
from navier_eval.kernels.merge import absorb, centre
from navier_eval.kernels.terms import TERMS, is_scored, terms, where
from navier_eval.metrics.moments import COLUMNS, LARGEST, P_ORIGIN, T_ORIGIN

TILE = 1024
STAGGER = 40  # keeps the tiles from falling on the same cache sets
CACHE_LINE = 64
ZEROS = (0.0,) * TERMS
P, T, WEIGHT, MASK, CENTRE, P_SCALE, P_OFFSET, T_SCALE, T_OFFSET = range(len(NEUTRAL))

for function in (where, is_scored, terms):
    register_jitable(forceinline=True, fastmath={"contract"})(function)


class Cpu(Backend):
    piece_values = 2**16  # a few float64 arrays of this size fit in the second-level cache

    def __init__(self) -> None:
        self._tiles = _aligned(len(NEUTRAL) * (TILE + STAGGER) * 8).view(np.float64).reshape(len(NEUTRAL), -1)
        self._row = np.empty(COLUMNS)

    def buffer(self, size: int) -> NDArray[np.uint8]:
        return _aligned(size)

    def place(self, values: Values) -> Values:
        return on_host(values)

    def fetch(self, values: Values) -> NDArray[Any]:
        return on_host(values)

    def moments(self, operands: Operands, keep: Collection[int]) -> Floats:
        layout = lay_out(operands, keep)
        table = np.zeros((layout.groups, COLUMNS))
        self._tiles.T[...] = NEUTRAL
        _reduce(*layout, layout.interleaved, self._tiles, self._row, table)
        return table


def _aligned(size: int) -> NDArray[np.uint8]:
    memory = np.empty(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size]


@compiled
def _reduce(
    sizes: Integers,
    strides: Integers,
    addresses: Integers,
    widths: Integers,
    kept: int,
    interleaved: bool,
    tiles: Floats,
    row: Floats,
    table: Floats,
) -> None:
    points = 1
    for axis in range(kept, len(sizes)):
        points *= sizes[axis]
    groups, tiles_in_group = len(table), -(-points // TILE)
    for turn in range(groups * tiles_in_group):
        if interleaved:
            tile, group = turn // groups, turn % groups
        else:
            group, tile = turn // tiles_in_group, turn % tiles_in_group
        length = min(TILE, points - tile * TILE)
        _gather(sizes, strides, addresses, widths, group * points + tile * TILE, length, tiles)
        for side in range(2):
            scale = P_SCALE + 2 * side
            if widths[scale] or widths[scale + 1]:
                _rescale(tiles[side], tiles[scale], tiles[scale + 1], length)
        _sum_terms(tiles, length, row)
        centre(row)
        absorb(table[group], row)


@part
def _gather(
    sizes: Integers, strides: Integers, addresses: Integers, widths: Integers, first: int, length: int, tiles: Floats
) -> None:
    """Copy `length` values of each operand, from position `first` in C order, a stretch of a row at a time."""
    last, done = len(sizes) - 1, 0
    while done < length:
        count = min(length - done, sizes[last] - (first + done) % sizes[last])
        for operand in range(len(widths)):
            if widths[operand] == 0:
                continue
            address, rest = addresses[operand], first + done
            for axis in range(last, 0, -1):
                address += strides[operand, axis] * (rest % sizes[axis])
                rest //= sizes[axis]
            address += strides[operand, 0] * rest
            stretch, stride = tiles[operand, done:], strides[operand, last]
            if widths[operand] == 4:
                _copy(address, stride, np.float32, 4, stretch, count)
            elif widths[operand] == 8:
                _copy(address, stride, np.float64, 8, stretch, count)
            else:
                _copy(address, stride, np.uint8, 1, stretch, count)
        done += count


@part
def _copy(address: int, stride: int, kind: Any, width: int, out: Floats, count: int) -> None:
    if stride == width:
        for index in range(count):
            out[index] = load(address, index, kind)
    elif stride == 0:
        value = load(address, 0, kind)
        for index in range(count):
            out[index] = value
    else:
        for index in range(count):
            out[index] = load(address + index * stride, 0, kind)


@part
def _rescale(values: Floats, scale: Floats, offset: Floats, length: int) -> None:
    for index in range(length):
        values[index] = values[index] * scale[index] + offset[index]


@part
def _sum_terms(tiles: Floats, length: int, row: Floats) -> None:
    p, t, weight, mask, climate = tiles[P], tiles[T], tiles[WEIGHT], tiles[MASK], tiles[CENTRE]
    p_origin = t_origin = 0.0
    for index in range(length):
        if is_scored(t[index], mask[index]):
            p_origin, t_origin = p[index], t[index]
            if weight[index] > 0:
                break
    sums, largest = ZEROS, 0
    for index in range(length):
        each = terms(p[index], t[index], weight[index], mask[index], climate[index], p_origin, t_origin)
        sums = add(sums, each)
        # Positive floats are ordered as their bits are, and a maximum of integers vectorises.
        largest = max(largest, np.float64(each[TERMS]).view(np.int64))  # type: ignore[call-overload]
    for column in range(TERMS):
        row[column] = sums[column]
    row[LARGEST], row[P_ORIGIN], row[T_ORIGIN] = np.int64(largest).view(np.float64), p_origin, t_origin
