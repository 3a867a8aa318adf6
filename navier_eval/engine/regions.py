"""Moments for overlapping regions, with each value reduced once.

Points that lie in exactly the same regions form a patch. Each patch is reduced, and regions are merged from patches.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from navier_eval.arrays import SPACE, Box, Floats, Integers, Values, cut, extent, namespace, on_host
from navier_eval.kernels.backend import Backend, Operands
from navier_eval.kernels.merge import merged
from navier_eval.plan.regions import Region

MOST_REMEMBERED_POINTS = 2**23


@dataclass(frozen=True, eq=False)
class Patches:
    order: Values  # a box's points, patch by patch
    edges: list[int]  # in that order
    patches: Integers  # with `regions`, every pair of a patch and a region that holds it
    regions: Integers


class RegionReducer:
    def __init__(self, regions: Sequence[Region], backend: Backend) -> None:
        self._regions, self._backend = regions, backend
        self._patches: dict[tuple[tuple[int, int], ...], Patches] = {}
        self._points = 0
        self._latest: list[tuple[Values, Patches, Values]] = []  # weights and masks repeat from block to block

    def moments(self, operands: Operands, keep: Collection[int], box: Box) -> Floats:
        """As the back end's, with a last kept axis of each region and then of everywhere."""
        patches, space = self._patches_in(box), extent(box)[SPACE:]

        def by_patch(values: Values) -> Values:
            fields = values.shape[:SPACE]
            if math.prod(values.shape[SPACE:]) == 1:
                return values.reshape(*fields, 1)
            for seen, its_patches, gathered in self._latest:
                if seen is values and its_patches is patches:
                    return gathered
            xp = namespace(values)
            flat = xp.broadcast_to(values, fields + space).reshape(*fields, -1)
            return flat.take(patches.order, -1) if xp is not np else flat.take(patches.order, -1, mode="clip")

        ordered = operands.each(by_patch)
        self._latest = [(seen, patches, gathered) for seen, gathered in zip(operands[2:], ordered[2:], strict=True)]
        boxes = ((slice(None),) * SPACE + (slice(*ends),) for ends in pairwise(patches.edges))
        tables = np.stack([self._backend.moments(ordered.each(cut, patch), keep) for patch in boxes])
        count, cells = len(self._regions) + 1, tables.shape[1]
        groups = patches.regions[:, None] + count * np.arange(cells)
        return merged(tables[patches.patches].reshape(groups.size, -1), groups.ravel(), cells * count)

    def _patches_in(self, box: Box) -> Patches:
        key = tuple((part.start, part.stop) for part in box[SPACE:])
        if key not in self._patches:
            if self._points > MOST_REMEMBERED_POINTS:
                self._patches, self._points = {}, 0
            self._patches[key] = self._find((slice(0, 1),) * SPACE + box[SPACE:])
            self._points += self._patches[key].edges[-1]
        return self._patches[key]

    def _find(self, box: Box) -> Patches:
        inside = np.ones((len(self._regions) + 1, *extent(box)), bool)
        for row, region in zip(inside, self._regions, strict=False):
            for condition in region.conditions:
                row &= on_host(condition.read(box)) != 0
        inside = inside.reshape(len(inside), -1)
        # Neighbours mostly share a patch, so only the first point of each run is classed.
        starts = np.flatnonzero(np.concatenate([[True], (inside[:, 1:] != inside[:, :-1]).any(axis=0)]))
        kinds, of_run = np.unique(inside[:, starts], axis=1, return_inverse=True)
        of_point = np.repeat(
            of_run.ravel().astype(np.min_scalar_type(kinds.shape[1])), np.diff([*starts, inside.shape[1]])
        )
        regions, patches = np.nonzero(kinds)
        order = self._backend.place(np.argsort(of_point, kind="stable"))
        return Patches(order, [0, *np.cumsum(np.bincount(of_point)).tolist()], patches, regions)
