"""The rows of a report as named columns, which CSV and pandas share."""

from __future__ import annotations

from itertools import chain
from typing import Any

from navier_eval.reports.model import Report


def columns(report: Report) -> dict[str, list[Any]]:
    rows = report.results
    sources = {
        metric: " ".join(f"{name}={statistic.get('source')}" for name, statistic in record.statistics.items())
        for metric, record in report.metrics.items()
    }
    table: dict[str, list[Any]] = {
        "metric": [row.metric for row in rows],
        **{axis: [row.at.get(axis) for row in rows] for axis in report.axes},
        "value": [row.value for row in rows],
        "valid": [row.valid for row in rows],
        "reason": [row.reason for row in rows],
        "count": [row.count for row in rows],
        "units": [row.units for row in rows],
        "statistics": [sources[row.metric] for row in rows],
    }
    if any(row.interval for row in rows):
        table["interval_low"] = [row.interval and row.interval[0] for row in rows]
        table["interval_high"] = [row.interval and row.interval[1] for row in rows]
    for name in dict.fromkeys(chain.from_iterable(row.references for row in rows if row.references)):
        table[name] = [(row.references or {}).get(name) for row in rows]
        table[f"skill_{name}"] = [(row.skill or {}).get(name) for row in rows]
    return table
