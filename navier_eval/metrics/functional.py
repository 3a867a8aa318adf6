"""Metrics that are a user's function of whole arrays, as in PaddleScience."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import inf
from typing import Any

import numpy as np

from navier_eval.errors import InputError
from navier_eval.metrics.declaration import KEEP_BATCH, PER, Declaration, Direction, Option

Function = Callable[[dict[str, Any], dict[str, Any]], Any]

DIRECTION = Option("direction", Direction | None, None, "`lower`, `higher` or `nearest`, so that the gate can judge it.")
BEST = Option("best", float | None, None, "The best value, for `direction: nearest`.")

FUNCTIONAL = Declaration(
    "functional",
    "each key of the dict that a plugin's function(output_dict, label_dict) returns",
    direction="none",
    best=None,
    range=(-inf, inf),
    units=None,
    options=(Option("function", str | None, None, "The function's name in a plugin."), DIRECTION, BEST, PER, KEEP_BATCH),
)


class FunctionalMetric(Declaration):
    """Wraps `function(output_dict, label_dict)`, which takes dicts from variable name to NumPy array and
    returns a dict of numbers, or one number. With `per=["sample"]` it is called sample by sample."""

    function: Function

    def __init__(
        self,
        function: Function,
        name: str | None = None,
        *,
        per: tuple[str, ...] = (),
        direction: Direction = "none",
        best: float | None = None,
    ) -> None:
        called = getattr(function, "__name__", type(function).__name__)
        super().__init__(
            name or called,
            f"{called}(output_dict, label_dict)",
            direction=direction,
            best=best,
            range=FUNCTIONAL.range,
            units=None,
            per=tuple(per),
            options=(DIRECTION, BEST, PER, KEEP_BATCH),
        )
        object.__setattr__(self, "function", function)

    def __call__(self, outputs: dict[str, Any], labels: dict[str, Any]) -> dict[str, float]:
        try:
            result = self.function(outputs, labels)
        except Exception as error:
            raise InputError(f"{self.definition} raised {type(error).__name__}: {error}. Correct the function.") from error
        values = result if isinstance(result, Mapping) else {self.name: result}
        try:
            return {str(key): float(np.asarray(value).item()) for key, value in values.items()}
        except (TypeError, ValueError):
            raise InputError(
                f"{self.definition} must return a dict of single numbers. For a value a sample, use `per: [sample]`."
            ) from None
