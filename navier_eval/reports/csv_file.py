"""The report as CSV."""

from __future__ import annotations

import csv
import io
import re
from typing import Any

from navier_eval.reports.columns import columns
from navier_eval.reports.model import Report

# Where a cell starts, also for a spreadsheet that splits at semicolons or tabs.
_FORMULA = re.compile(r"(?:^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@])")


def to_csv(report: Report) -> bytes:
    return columns_as_csv(columns(report))


def columns_as_csv(table: dict[str, list[Any]]) -> bytes:
    for name in {"valid", "beyond_noise"} & table.keys():
        table[name] = list(map({True: "true", False: "false"}.get, table[name]))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_as_text(list(table)))
    writer.writerows(zip(*map(_as_text, table.values()), strict=True))
    return text.getvalue().encode()


def _as_text(cells: list[Any]) -> list[Any]:
    """An apostrophe keeps a spreadsheet from running a cell. Numbers need none."""
    risky = {cell: _FORMULA.sub("'", cell) for cell in set(cells) if isinstance(cell, str) and _FORMULA.search(cell)}
    return [risky.get(cell, cell) for cell in cells] if risky else cells
