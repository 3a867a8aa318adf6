"""What one value adds to the moments. The CPU loop and the CUDA kernel are both made from this.

Keep these functions straight-line: assignments, + - *, comparisons, &, abs and where.
"""

from __future__ import annotations

from math import inf
from typing import Any

TERMS = 18  # the first columns of a table of moments, before they are centred


def where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return chosen if condition else otherwise


def is_scored(t: Any, mask: Any) -> Any:
    return (mask != 0.0) & (abs(t) < inf)


def terms(p: Any, t: Any, weight: Any, scored: Any, centre: Any, p_origin: Any, t_origin: Any) -> tuple[Any, ...]:
    """One term for each summed column, in order, and last |e|, of which the largest is kept.

    A NaN in p spreads only to sums of p, in a group that is invalid anyway.
    """
    count = where(scored, 1.0, 0.0)
    w = where(scored, weight, 0.0)
    e = where(scored, p - t, 0.0)
    dp = where(scored, p - p_origin, 0.0)
    dt = where(scored, t - t_origin, 0.0)
    p_anomaly = where(scored, p - centre, 0.0)
    t_anomaly = where(scored, t - centre, 0.0)
    return (
        count,
        where(abs(p) < inf, 0.0, count),
        w,
        w * e,
        w * abs(e),
        w * e * e,
        w * where(scored, abs(t), 0.0),
        w * t_anomaly,
        w * p_anomaly * p_anomaly,
        w * t_anomaly * t_anomaly,
        w * t_anomaly * p_anomaly,
        w * dp,
        w * dt,
        w * dp * dp,
        w * dt * dt,
        w * dt * dp,
        dt,
        dt * dt,
        abs(e),
    )
