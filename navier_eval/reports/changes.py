"""One report against another: which rows belong together, and how much worse each has become."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

from navier_eval.reports.labels import meaning
from navier_eval.reports.model import Label, MetricRecord, Report, Row

if TYPE_CHECKING:
    from navier_eval.arrays import Floats

Amount = TypeVar("Amount", float, "Floats")


def counterparts(rows: Sequence[Row], baseline: Sequence[Row]) -> tuple[list[Row | None], list[Row]]:
    """For each row, the baseline's row at the same place if it has one; and the baseline's rows that are left."""
    if len(rows) == len(baseline) and all(a.metric == b.metric and a.at == b.at for a, b in zip(rows, baseline)):  # noqa: B905
        return list(baseline), []
    axes = list(set(chain.from_iterable(row.at for row in chain(rows, baseline))))

    def spelling(row: Row) -> Hashable:
        return row.metric, *map(row.at.get, axes)

    def sense(row: Row) -> Hashable:
        return row.metric, *(meaning(axis, row.at[axis]) if axis in row.at else None for axis in axes)

    left = {spelling(row): row for row in baseline}
    found = [left.pop(spelling(row), None) for row in rows]
    # Exact labels go first, as distinct ones may be equal in single precision.
    unpaired = [position for position, old in enumerate(found) if old is None]
    respelled = {sense(row): key for key, row in left.items()} if unpaired else {}
    for position in unpaired:
        if respelled and (key := respelled.pop(sense(rows[position]), None)):
            found[position] = left.pop(key)
    return found, list(left.values())


def has_direction(record: MetricRecord) -> bool:
    return record.direction in ("lower", "higher") or (record.direction == "nearest" and record.best is not None)


def worsening(record: MetricRecord, value: Amount, baseline: Amount) -> Amount:
    """How much worse `value` is, in the metric's units. Negative if it is better."""
    if record.direction == "nearest" and record.best is not None:
        return abs(value - record.best) - abs(baseline - record.best)
    return baseline - value if record.direction == "higher" else value - baseline


def share(amount: float, of: float) -> float:
    return amount / abs(of) if of else math.copysign(math.inf, amount) if amount else 0.0


class Rounding:
    """How far a value of the baseline moves when the same numbers are added up in another order.

    That is a share of the value, unless its terms cancel, as in a bias or an R² near zero. Then it is a share of the
    terms, whose size is taken from the target and the errors, so that fields of any magnitude are treated alike.
    """

    def __init__(self, baseline: Report) -> None:
        self._metrics = baseline.metrics
        self._sizes: dict[Label | None, float] = {
            each.channel: math.sqrt(max(each.variance or 0, 0)) + 0.01 * abs(each.mean or 0)  # an offset adds less
            for each in baseline.inputs.signature
        }
        for row in baseline.results:
            if len(row.at) <= 1 and row.metric in ("rmse", "mae") and (channel := row.at.get("channel")) in self._sizes:
                self._sizes[channel] = max(self._sizes[channel], row.value or 0)
        self._pooled = max(self._sizes.values(), default=0.0)

    def __call__(self, row: Row) -> float:
        record, size = self._metrics[row.metric], self._sizes.get(row.at.get("channel"), self._pooled)
        if record.best:  # a score such as R², whose terms are about as large as its best value
            terms = abs(record.best)
        elif record.direction == "nearest":  # a signed mean
            terms = min(size, 1) if row.units == "1" else size
        else:  # an error in the target's units, their square or none: the least of them hides no real change
            terms = 0.01 * min(size * size, 1)
        return 1e-11 * abs(row.value or 0) + 1e-12 * terms
