"""Numbers, names and labels as people read them, in every kind of output."""

from __future__ import annotations

import re
from collections.abc import Mapping

from navier_eval.reports.model import Label

_AMOUNT = r"(\d+(?:\.\d+)?)"
_DURATION = re.compile(rf"(-?)P(?=.*\d)(?:{_AMOUNT}D)?(?:T(?:{_AMOUNT}H)?(?:{_AMOUNT}M)?(?:{_AMOUNT}S)?)?")


def printable(text: object) -> str:
    """One line, with control characters spelled out: they would steer a terminal, and XML forbids them."""
    line = str(text)
    return line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def number(value: float | None, digits: int = 6) -> str:
    return "invalid" if value is None else f"{value:.{digits}g}"


def place(at: Mapping[str, Label]) -> str:
    """Where a row is, as in `z500, step PT6H`."""
    words = (
        str(label) if axis == "channel" and isinstance(label, str) else f"{axis} {label}" for axis, label in at.items()
    )
    return ", ".join(words) or "overall"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def seconds(label: Label) -> float | None:
    """The length of an ISO 8601 duration, or None for any other label."""
    if not (match := _DURATION.fullmatch(str(label))):
        return None
    sign, *amounts = match.groups()
    total = sum(float(amount or 0) * unit for amount, unit in zip(amounts, (86400, 3600, 60, 1), strict=True))
    return -total if sign else total
