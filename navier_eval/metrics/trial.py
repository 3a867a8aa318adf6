"""Try a plugin's metric on made-up numbers, so that a slip in it shows before the long read."""

from __future__ import annotations

import numpy as np

from navier_eval.errors import InputError
from navier_eval.metrics.declaration import Declaration, Metric
from navier_eval.metrics.moments import COLUMNS, Moments

GROUPS = 2  # more than one, since a formula must take arrays


def try_out(metric: Declaration) -> None:
    if not isinstance(metric, Metric) or metric.view:
        return
    options = {option.name: option.default for option in metric.all_options}
    ones = np.ones(GROUPS)
    try:
        with np.errstate(all="ignore"):
            if metric.term:
                np.copyto(ones.copy(), metric.term(ones, ones))
            if None not in (option.default for option in metric.options):
                moments = Moments(np.ones((GROUPS, COLUMNS)), options, dict.fromkeys(metric.statistics, ones))
                np.copyto(ones.copy(), metric.formula(moments))
    except Exception as error:
        raise InputError(
            f"the metric {metric.name} raised {type(error).__name__}: {error}. "
            "Correct it: a formula and a term take arrays, and give one value for each entry."
        ) from error
