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
    table = columns(report)
    table["valid"] = ["true" if valid else "false" for valid in table["valid"]]
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_as_text(list(table)))
    writer.writerows(zip(*map(_as_text, table.values()), strict=True))
    return text.getvalue().encode()


def _as_text(cells: list[Any]) -> list[Any]:
    """An apostrophe keeps a spreadsheet from running a cell. Numbers need none."""
    risky = {cell: _FORMULA.sub("'", cell) for cell in set(cells) if isinstance(cell, str) and _FORMULA.search(cell)}
    return [risky.get(cell, cell) for cell in cells] if risky else cells
