"""Metrics and a pairing become the distinct reductions, and numbered units of work."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from navier_eval.arrays import ROLES
from navier_eval.plan.binding import Binder
from navier_eval.plan.groups import Groups
from navier_eval.plan.model import Plan, Scorer
from navier_eval.plan.passes import Budget, Planner


def make_plan(binder: Binder, scorers: Sequence[Scorer], budget: Budget) -> Plan:
    pairing, mask, signature = binder.paired.pairing, binder.paired.mask(), binder.signature()
    numbers: dict[str, int] = {}
    variables = np.array([numbers.setdefault(channel.variable, len(numbers)) for channel in pairing.channels])
    groups = Groups(
        dict(zip(ROLES, pairing.shape, strict=False), variable=len(numbers), region=len(binder.regions) + 1), variables
    )
    planner = Planner(pairing, groups, scorers, budget)
    passes = planner.passes(signature)
    return Plan(
        shape=pairing.shape,
        groups=groups,
        prediction=pairing.prediction,
        target=pairing.target,
        mask=mask.values if mask else None,
        matched=pairing.matched,
        regions=binder.regions,
        signature=signature,
        scorers=tuple(scorers),
        passes=passes,
        bytes_per_worker=planner.bytes_per_worker,
        bytes=planner.bytes,
    )
