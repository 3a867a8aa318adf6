"""The report as pandas and xarray objects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from navier_eval.errors import InputError, listing
from navier_eval.reports.columns import columns
from navier_eval.reports.labels import seconds
from navier_eval.reports.model import Label, Report, Row


def to_pandas(report: Report) -> pd.DataFrame:
    return as_frame(columns(report))


def as_frame(table: dict[str, list[Any]]) -> pd.DataFrame:
    names = list(table)
    axes = names[names.index("metric") + 1 : names.index("value")]
    # As objects, or the gaps in coarser rows would turn indices into floats.
    labels = {axis: pd.Series(table[axis], dtype=object) for axis in axes}
    return pd.DataFrame(table | labels).astype({"value": float})


def to_xarray(report: Report, by: Sequence[str] | None) -> xr.Dataset:
    grains: dict[str, dict[tuple[str, ...], list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in report.results:
        grains[row.metric][tuple(row.at)].append(row)
    chosen = {
        metric: rows[max(fitting, key=len)]
        for metric, rows in grains.items()
        if (fitting := [axes for axes in rows if by is None or set(axes) == set(by)])
    }
    if by is not None and not chosen:
        known = dict.fromkeys(str(list(axes)) for rows in grains.values() for axes in rows)
        raise InputError(f"The report has no rows by {list(by)}. Choose from: {listing(known)}.")
    positions: dict[str, dict[Label, int]] = defaultdict(dict)
    for rows in chosen.values():
        for axis in rows[0].at:
            for label in dict.fromkeys(row.at[axis] for row in rows):
                positions[axis].setdefault(label, len(positions[axis]))
    arrays = {metric: _array(rows, positions, report.metrics[metric].definition) for metric, rows in chosen.items()}
    return xr.Dataset(arrays, {axis: _coordinate(axis, list(labels)) for axis, labels in positions.items()})


def _array(rows: list[Row], positions: dict[str, dict[Label, int]], definition: str) -> xr.Variable:
    axes = list(rows[0].at)
    values = np.full([len(positions[axis]) for axis in axes], np.nan)
    index = tuple([positions[axis][row.at[axis]] for row in rows] for axis in axes)
    values[index] = np.array([row.value for row in rows] if axes else rows[0].value, dtype=float)
    attributes = {"definition": definition}
    if rows[0].units and all(row.units == rows[0].units for row in rows):
        attributes["units"] = rows[0].units
    return xr.Variable(axes, values, attributes)


def _coordinate(axis: str, labels: list[Label]) -> Any:
    """Lead times become durations, so that they plot to scale."""
    durations = [seconds(label) for label in labels] if axis == "step" else [None]
    return labels if None in durations else pd.to_timedelta(durations, unit="s")
