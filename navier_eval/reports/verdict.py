"""What the gate found. The gate fills it; the terminal, the page, JUnit and Markdown show it."""

from __future__ import annotations

from msgspec import Struct


class Verdict(Struct):
    passed: bool
