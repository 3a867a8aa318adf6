"""The models' rows side by side, and the ranking that follows from them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import compress

import numpy as np

from navier_eval.arrays import Floats
from navier_eval.comparison.model import Standing
from navier_eval.errors import InputError, listing
from navier_eval.reports.changes import Rounding, counterparts, has_direction, worsening
from navier_eval.reports.model import Report, Row


class Lineup:
    """The first report says which metrics are wanted. Arrays are by model and place."""

    def __init__(self, reports: Mapping[str, Report]) -> None:
        self._names, first = list(reports), next(iter(reports.values()))
        self.notes: list[str] = []
        self.places = list(first.results)  # a row of some model at each
        self.rows: list[list[Row | None]] = []
        for report in reports.values():
            own, others = counterparts(self.places, report.results) if self.rows else (list(self.places), [])
            others = [row for row in others if row.metric in first.metrics]
            self.rows = [*([*rows, *[None] * len(others)] for rows in self.rows), [*own, *others]]
            self.places += others
        if not all(map(all, self.rows)):
            self._keep_shared_axes()
        if extra := dict.fromkeys(
            name for each in reports.values() for name in each.metrics if name not in first.metrics
        ):
            self.notes.append(f"Left out, as the baseline does not have them: {listing(extra)}.")

        self._records, numbers = list(first.metrics.values()), {name: at for at, name in enumerate(first.metrics)}
        self._metrics = np.array([numbers[row.metric] for row in self.places], int)
        self._rounding = np.array(list(map(Rounding(first), self.places)))
        self.values: Floats = np.array([[row and row.value for row in rows] for rows in self.rows], float)
        counts = np.array([[row.count if row else 0 for row in rows] for rows in self.rows])
        self.short = (counts < counts.max(axis=0)) & ~np.isnan(self.values)
        self.values[self.short] = np.nan

    def worse_by(self, model: int, other: int) -> Floats:
        """0 where they agree to rounding, and NaN where either has no value or the metric no direction."""
        amounts = np.full(len(self.places), np.nan)
        for number, record in enumerate(self._records):
            if has_direction(record):
                own = self._metrics == number
                amounts[own] = worsening(record, self.values[model, own], self.values[other, own])
        return np.where(abs(amounts) <= self._rounding, 0.0, amounts)

    def ranking(self) -> list[Standing]:
        """Models that lack nothing come first. Then the mean rank decides, in which each metric counts the same."""
        absent, models = np.isnan(self.values), range(len(self.rows))
        failed = np.array([[bool(row and row.failed) for row in rows] for rows in self.rows])
        lacking = (failed | (absent & ~absent.all(axis=0))).sum(axis=1).tolist()
        judged = np.array([has_direction(record) for record in self._records])[self._metrics] & ~absent.all(axis=0)
        if not judged.any():
            raise InputError(
                f"{listing(self._names)}: no row has both a value and a direction, so there is nothing to rank by. "
                "Score them with a metric such as rmse."
            )
        if (pooled := judged & np.array(["sample" not in row.at for row in self.places])).any():
            judged = pooled  # winning on most samples does not make up for ruin on a few
        metrics = self._metrics[judged]
        weights = 1 / np.bincount(metrics)[metrics]

        def losses(model: int, other: int) -> Floats:
            either = absent[model] | absent[other]
            signs = np.where(either, absent[model] * 1.0 - absent[other], np.sign(self.worse_by(model, other)))
            return np.asarray((1 + signs[judged]) / 2)

        ranks = [1 + sum(losses(model, other) for other in models if other != model) for model in models]
        keys = [
            (lacks, round(float(np.average(own, weights=weights)), 9))
            for lacks, own in zip(lacking, ranks, strict=True)
        ]
        return [
            Standing(self._names[model], 1 + sum(key < keys[model] for key in keys), keys[model][1], lacking[model])
            for model in sorted(models, key=keys.__getitem__)
        ]

    def _keep_shared_axes(self) -> None:
        """A report with another `by` covers the same values with other rows, and lacks nothing."""
        grains = [(row.metric, frozenset(row.at)) for row in self.places]
        every, unshared = set(grains), set[tuple[str, frozenset[str]]]()
        for rows in self.rows:
            own = set(compress(grains, rows))
            metrics = {metric for metric, _ in own}
            unshared |= {grain for grain in every - own if grain[0] in metrics}
        if unshared:
            kept = [grain not in unshared for grain in grains]
            self.places, self.rows = list(compress(self.places, kept)), [list(compress(x, kept)) for x in self.rows]
            axes = sorted({f"by {' and '.join(sorted(axes))}" if axes else "overall" for _, axes in unshared})
            self.notes.append(f"Left out, as not every report has them: the rows {listing(axes)}.")
