"""Hold each row against its limits, and keep the findings."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from navier_eval.config.schema import Rule
from navier_eval.errors import InputError, listing, suggestion
from navier_eval.gate.coverage import invalid
from navier_eval.gate.rules import OVERALL, Margin, applying, describe, margin, metrics_of
from navier_eval.reports.changes import Rounding, has_direction, share, worsening
from navier_eval.reports.labels import meaning
from navier_eval.reports.model import Report, Row
from navier_eval.reports.text import place
from navier_eval.reports.verdict import Finding, Verdict

_ROUNDING = 1e-12  # of a fixed limit, so that a correlation of 0.9999999999999999 meets `min: 1`


class Limits:
    """Rows are known by their positions in the report. One that breaks several limits is listed for the worst."""

    def __init__(self, report: Report, baseline: Report | None, before: Sequence[Row | None]) -> None:
        self._report, self._baseline, self._before = report, baseline, before
        self._rounding = Rounding(baseline or report)
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, row in enumerate(report.results):
            self._positions[row.metric].append(position)
        self._judged: set[int] = set()
        self._compared: set[int] = set()
        self._excused: dict[int, str] = {}
        self._failures: dict[int, Finding] = {}
        self._skipped: dict[str, Finding] = {}

    def apply(self, rule: Rule) -> None:
        for metric in metrics_of(rule, [*self._report.metrics, *self._report.run.skipped]):
            if metric in self._report.run.skipped:
                problem = f"has a rule, but was skipped: {self._report.run.skipped[metric]}"
                self._skipped[metric] = Finding(metric, rule.at, problem, severity=math.inf)
                continue
            if not (positions := list(applying(rule, self._report, self._positions[metric]))):
                raise InputError(f"{describe(rule)} matches no row. {self._how_to_match(rule, metric)}")
            if rule.max is not None:
                self._bound(positions, rule.max, +1, f"above max {rule.max:.12g}")
            if rule.min is not None:
                self._bound(positions, rule.min, -1, f"below min {rule.min:.12g}")
            if rule.worse_by is not None and not self._compare(positions, margin(rule.worse_by, describe(rule))):
                raise InputError(
                    f"{describe(rule)} can judge no row ({self._excused[positions[0]]}). "
                    "Use `max` or `min`, or accept a new baseline."
                )

    def tolerate(self, tolerance: Margin) -> None:
        """Compare the rows that no rule has compared."""
        for positions in self._positions.values():
            self._compare([position for position in positions if position not in self._compared], tolerance)

    def verdict(self) -> Verdict:
        rows = self._report.results
        unjudged = [
            Finding(row.metric, row.at, self._excused.get(position, "no rule applies"), row.value)
            for position, row in enumerate(rows)
            if position not in self._judged
        ]
        judged = Counter(rows[position].metric for position in self._judged) + Counter(list(self._skipped))
        return Verdict([*self._skipped.values(), *self._failures.values()], unjudged, dict(judged), self._baseline)

    def _bound(self, positions: list[int], limit: float, side: int, problem: str) -> None:
        self._judged.update(positions)
        for position in positions:
            row = self._report.results[position]
            if row.value is None:
                self._fail(position, invalid(row), math.inf)
            elif (excess := side * (row.value - limit)) > _ROUNDING * abs(limit):
                self._fail(position, problem, share(excess, limit))

    def _compare(self, positions: list[int], allowed: Margin) -> bool:
        """Hold rows of one metric against the baseline's. Whether any could be judged."""
        rows, problem, compared = self._report.results, f"worse by more than {allowed.text}", []
        for position in positions:
            row, old = rows[position], self._before[position]
            record = self._report.metrics[row.metric]
            if row.value is None:
                self._excused[position] = invalid(row)
            elif old is None or old.value is None:
                self._excused[position] = "invalid in the baseline" if old else "not in the baseline"
            elif not has_direction(record):
                self._excused[position] = "the metric has no direction"
            else:
                compared.append(position)
                excess = worsening(record, row.value, old.value) - allowed.around(old.value)
                if excess > 0 and excess > self._rounding(old):
                    self._fail(position, problem, share(excess, old.value))
        self._judged.update(compared)
        self._compared.update(compared)
        return bool(compared)

    def _fail(self, position: int, problem: str, severity: float) -> None:
        if position not in self._failures or severity > self._failures[position].severity:
            row, old = self._report.results[position], self._before[position]
            self._failures[position] = Finding(
                row.metric, row.at, problem, row.value, old.value if old else None, severity
            )

    def _how_to_match(self, rule: Rule, metric: str) -> str:
        places = [self._report.results[position].at for position in self._positions[metric]]
        for axis, wanted in rule.at.items():
            labels = dict.fromkeys(at[axis] for at in places if axis in at)
            if wanted == OVERALL or meaning(axis, wanted) in {meaning(axis, label) for label in labels}:
                continue
            if not labels:
                return f"{metric} has no rows by {axis}: add {axis} to `by`."
            return f"There is no {axis} {wanted!r}. {suggestion(str(wanted), map(str, labels))}"
        examples = listing(f"[{place(at)}]" for at in places[:4])
        return f"{metric} has rows at places such as {examples}: correct its `at`."
