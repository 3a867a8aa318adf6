"""Metrics and a pairing become the distinct reductions, and numbered units of work."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from navier_eval.arrays import ROLES
from navier_eval.pairing import Paired
from navier_eval.plan.groups import Groups
from navier_eval.plan.model import Plan, Reduction, Scorer
from navier_eval.plan.passes import Budget, Planner


def make_plan(paired: Paired, scorers: Sequence[Scorer], signature: Reduction, budget: Budget) -> Plan:
    pairing, mask = paired.pairing, paired.mask()
    numbers: dict[str, int] = {}
    variables = np.array([numbers.setdefault(channel.variable, len(numbers)) for channel in pairing.channels])
    groups = Groups(dict(zip(ROLES, pairing.shape, strict=False), variable=len(numbers)), variables)
    planner = Planner(pairing, groups, scorers, budget)
    passes = planner.passes(signature)
    return Plan(
        shape=pairing.shape,
        groups=groups,
        prediction=pairing.prediction,
        target=pairing.target,
        mask=mask.values if mask else None,
        matched=pairing.matched,
        signature=signature,
        scorers=tuple(scorers),
        passes=passes,
        bytes_per_worker=planner.bytes_per_worker,
    )
