"""Metrics of M members x against one target."""

from __future__ import annotations

from typing import Any

import numpy as np

from navier_eval.arrays import MEMBER, Floats
from navier_eval.errors import Lacking
from navier_eval.metrics.declaration import Metric, Options
from navier_eval.metrics.grid import Grid
from navier_eval.metrics.moments import Moments
from navier_eval.metrics.views import Pair, View


class OfMembers(View):
    takes_members = heavy = True

    @classmethod
    def on(cls, _: Options, grid: Grid) -> OfMembers:
        if grid.shape[MEMBER] < 2:
            raise Lacking("it needs a prediction with two or more members. If it has them, name their axis `member`.")
        if grid.target_has_members:
            raise Lacking("it needs one target for all members. Pick one with the target's `select`.")
        return cls()

    @property
    def consumes(self) -> frozenset[str]:
        return frozenset({"member"})


class Crps(OfMembers):
    """Among sorted members, the i-th is the larger of i pairs and the smaller of M − 1 − i."""

    def __call__(self, pair: Pair) -> Pair:
        xp, members = pair.xp, pair.p.shape[MEMBER]
        ranked = xp.moveaxis(pair.p, MEMBER, -1).copy(order="C")  # sorting is fastest along memory
        ranked -= xp.moveaxis(pair.t, MEMBER, -1)
        ranked.sort(axis=-1)
        excess = xp.asarray((2 * np.arange(members) - (members - 1)) / (members - 1))
        apart = ranked @ excess
        crps = (xp.einsum("...m->...", xp.abs(ranked, out=ranked)) - apart) / members  # NaN if any member is
        weights = None if pair.weights is None else pair.weights.mean(MEMBER, keepdims=True)
        return Pair(xp.expand_dims(crps, MEMBER), 0.0 * pair.t, weights, pair.box)


class Spread(OfMembers):
    """p is the members' variance, and t is their mean's squared error less what a finite ensemble adds to it."""

    def __call__(self, pair: Pair) -> Pair:
        members, error = pair.p.shape[MEMBER], pair.error.mean(MEMBER, keepdims=True)
        variance = ((pair.error - error) ** 2).sum(MEMBER, keepdims=True) / (members - 1)
        return pair.derived(variance, error**2 - variance / members)


def spread(m: Moments) -> Floats:
    return np.sqrt(m.p_mean)


def ensemble_metrics(prefix: str = "", **common: Any) -> tuple[Metric, ...]:
    common["category"] = "ensemble"
    return (
        Metric(
            f"{prefix}crps",
            "mean |x − t| − Σ over pairs of |xᵢ − xⱼ| / (M(M − 1))",
            lambda m: m.bias,
            view=Crps.on,
            **common,
        ),
        Metric(
            f"{prefix}spread",
            "√(mean variance of the members, ddof 1)",
            spread,
            view=Spread.on,
            direction="none",
            best=None,
            **common,
        ),
        Metric(
            f"{prefix}spread_skill",
            "spread / √(mean((x̄ − t)² − variance / M))",
            lambda m: m.ratio(spread(m), np.sqrt(m.t_mean)),
            view=Spread.on,
            direction="nearest",
            best=1.0,
            units="1",
            undefined="the ensemble mean's squared error is no more than variance / M",
            **common,
        ),
    )


METRICS = ensemble_metrics()
SUITES: dict[str, tuple[str, ...]] = {}
