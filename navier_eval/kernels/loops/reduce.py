"""Gather a tile of each operand into the first-level cache as float64, then run one vectorised loop over it."""

from __future__ import annotations

from math import inf
from types import FunctionType
from typing import Any

import numpy as np
from numba.extending import register_jitable

from navier_eval.compiling.tools import OPTIONS, Pointer, accumulated, load, loop, part, shifted, store
from navier_eval.kernels.cpu import TILE, TILE_STRIDE
from navier_eval.kernels.loops.merge import absorb, centre
from navier_eval.kernels.terms import TERMS, is_scored, terms, where
from navier_eval.metrics.moments import COLUMNS, P_ORIGIN, PLAIN_SPREAD, T_ORIGIN

P, T, WEIGHT, MASK, CENTRE, P_SCALE = range(6)
NOTHING = (*[0.0] * TERMS, 0)

# The same terms where every value is taken to be scored, which leaves the compiler a quarter less to do.
hopeful_terms = FunctionType(terms.__code__, terms.__globals__ | {"is_scored": (always := lambda t, mask: True)})

for function in (where, is_scored, always, terms, hopeful_terms):
    register_jitable(**OPTIONS, forceinline=True, fastmath={"contract"})(function)


@loop("void(CPointer(i8), CPointer(i8), CPointer(i8), CPointer(i8), i8, i8, i8, i8, i8, CPointer(f8), CPointer(f8))")
def reduce(
    sizes: Pointer,
    strides: Pointer,
    addresses: Pointer,
    widths: Pointer,
    operands: int,
    rank: int,
    groups: int,
    points: int,
    interleaved: int,
    tiles: Pointer,
    table: Pointer,
) -> None:
    row, tiles_in_group = shifted(tiles, operands * TILE_STRIDE), (points + TILE - 1) // TILE
    hopeful = widths[MASK] == 0
    for turn in range(groups * tiles_in_group):
        if interleaved:
            tile, group = turn // groups, turn % groups
        else:
            group, tile = turn // tiles_in_group, turn % tiles_in_group
        first, length = group * points + tile * TILE, min(TILE, points - tile * TILE)
        for operand in range(operands):  # not a constant, or the compiler spends seconds unrolling this
            if widths[operand]:
                own, out = shifted(strides, operand * rank), shifted(tiles, operand * TILE_STRIDE)
                _gather(sizes, own, rank - 1, addresses[operand], widths[operand], first, length, out)
        for side in range(2):
            scale = P_SCALE + 2 * side
            if widths[scale] or widths[scale + 1]:
                values, scaling = shifted(tiles, side * TILE_STRIDE), shifted(tiles, scale * TILE_STRIDE)
                for index in range(length):
                    values[index] = values[index] * scaling[index] + scaling[TILE_STRIDE + index]
        hopeful = _sum_terms(tiles, length, row, hopeful)
        centre(row)
        absorb(shifted(table, group * COLUMNS), row)


@part
def _gather(
    sizes: Pointer, strides: Pointer, last: int, start: int, width: int, first: int, length: int, tile: Pointer
) -> None:
    """Copy `length` values of an operand, from position `first` in C order, an evenly spaced stretch at a time."""
    stride, stretch = strides[last], sizes[last]
    while last > 0 and strides[last - 1] == stride * stretch:
        last -= 1
        stretch *= sizes[last]
    done, line, within = 0, first // stretch, first % stretch
    while done < length:
        address, rest, axis = start + within * stride, line, last - 1
        while rest:
            address += strides[axis] * (rest % sizes[axis])
            rest, axis = rest // sizes[axis], axis - 1
        count, out = min(length - done, stretch - within), shifted(tile, done)
        if width == 4:
            _copy(address, stride, np.float32, 4, out, count)
        elif width == 8:
            _copy(address, stride, np.float64, 8, out, count)
        else:
            _copy(address, stride, np.uint8, 1, out, count)
        done, line, within = done + count, line + 1, 0


@part
def _copy(address: int, stride: int, kind: Any, width: int, out: Pointer, count: int) -> None:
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
def _sum_terms(tiles: Pointer, length: int, row: Pointer, hopeful: bool) -> bool:
    """If `hopeful`, try first as though there were no gaps. Return whether that is worth trying again."""
    p, t = shifted(tiles, P * TILE_STRIDE), shifted(tiles, T * TILE_STRIDE)
    weight, mask = shifted(tiles, WEIGHT * TILE_STRIDE), shifted(tiles, MASK * TILE_STRIDE)
    climate = shifted(tiles, CENTRE * TILE_STRIDE)
    p_origin = t_origin = 0.0
    for index in range(length):
        if is_scored(t[index], mask[index]):
            p_origin, t_origin = p[index], t[index]
            if weight[index] > 0:
                break
    row[P_ORIGIN], row[T_ORIGIN] = p_origin, t_origin
    if hopeful:
        totals = NOTHING
        for at in range(length):
            totals = accumulated(totals, hopeful_terms(p[at], t[at], weight[at], 1.0, climate[at], p_origin, t_origin))
        store(row, totals)
        if row[PLAIN_SPREAD] < inf:  # a gap in the target would have spread to this sum
            return True
    totals = NOTHING
    for at in range(length):
        totals = accumulated(totals, terms(p[at], t[at], weight[at], mask[at], climate[at], p_origin, t_origin))
    store(row, totals)
    return False
