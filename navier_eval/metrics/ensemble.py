"""Metrics of M members x against one target."""

from __future__ import annotations

from typing import Any

import numpy as np

from navier_eval.arrays import MEMBER, Floats, Values
from navier_eval.errors import Lacking
from navier_eval.metrics.declaration import Metric, Options
from navier_eval.metrics.grid import Grid
from navier_eval.metrics.moments import Moments
from navier_eval.metrics.views import Pair, View

FEW_MEMBERS = 10  # up to this many, taking every pair is quicker than a sort at each point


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
    def __call__(self, pair: Pair) -> Pair:
        members = pair.p.shape[MEMBER]
        distance, apart = (_by_pairs if members <= FEW_MEMBERS else _by_rank)(pair)
        crps = (distance - apart / (members - 1)) / members  # NaN if any member is
        weights = None if pair.weights is None else pair.weights.mean(MEMBER, keepdims=True)
        return Pair(pair.xp.expand_dims(crps, MEMBER), 0.0 * pair.t, weights, pair.box)


def _by_pairs(pair: Pair) -> tuple[Values, Values]:
    """Σ |x − t|, and Σ over pairs of |xᵢ − xⱼ|."""
    x = pair.xp.moveaxis(pair.error, MEMBER, 0)
    return abs(x).sum(0), sum(abs(x[apart:] - x[:-apart]).sum(0) for apart in range(1, x.shape[0]))


def _by_rank(pair: Pair) -> tuple[Values, Values]:
    """The same: among sorted members, the i-th is the larger of i pairs and the smaller of M − 1 − i."""
    xp, members = pair.xp, pair.p.shape[MEMBER]
    ranked = xp.moveaxis(pair.p, MEMBER, -1).copy(order="C")  # sorting is fastest along memory
    ranked -= xp.moveaxis(pair.t, MEMBER, -1)
    ranked.sort(axis=-1)
    apart = ranked @ xp.asarray(2.0 * np.arange(members) - (members - 1))
    return xp.einsum("...m->...", xp.abs(ranked, out=ranked)), apart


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
