"""A model must not pass by leaving out what it is bad at."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from navier_eval.reports.changes import share
from navier_eval.reports.model import Report, Row
from navier_eval.reports.verdict import Finding


def gaps(report: Report, before: Sequence[Row | None], gone: Sequence[Row]) -> Iterator[Finding]:
    """`before` holds the baseline's counterpart of each row, and `gone` the baseline's rows that have none."""
    for lost in gone:
        skipped = report.run.skipped.get(lost.metric)
        problem = f"skipped: {skipped}" if skipped else "missing from the report"
        yield Finding(lost.metric, lost.at, problem, None, lost.value, severity=1.0)
    for row, old in zip(report.results, before, strict=True):
        if row.failed or (old and old.valid and not row.valid):
            lacking = row.failed / max(row.count, row.failed, 1)
            yield Finding(row.metric, row.at, invalid(row), row.value, old.value if old else None, 1 + lacking)
        elif old and row.count < old.count:
            problem = f"scores {row.count:,} values, and the baseline {old.count:,}"
            yield Finding(row.metric, row.at, problem, row.value, old.value, share(old.count - row.count, old.count))


def invalid(row: Row) -> str:
    return f"invalid: {row.reason}" if row.reason else "invalid"


def no_longer_pooled(report: Report, baseline: Report, gone: Sequence[Row]) -> list[Row]:
    """Rows across channels that are gone only because the files now say that the channels' units differ."""
    pooled = [row for row in gone if "channel" not in row.at]
    if not pooled or not _mixes_units(report) or _mixes_units(baseline):
        return []
    by_channel = {row.metric for row in baseline.results if "channel" in row.at}
    return [row for row in pooled if row.metric in by_channel]


def _mixes_units(report: Report) -> bool:
    units = defaultdict(set)
    for row in report.results:
        if row.units and "channel" in row.at:
            units[row.metric].add(row.units)
    return any(len(each) > 1 for each in units.values())
