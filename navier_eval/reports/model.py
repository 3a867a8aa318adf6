"""The report: rows, and how each was made. Its fields are the keys of the JSON."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from msgspec import Struct

FORMAT_VERSION = 1

Label: TypeAlias = str | int | float
Direction: TypeAlias = Literal["lower", "higher", "nearest", "none"]


class Row(Struct, gc=False, omit_defaults=True):
    metric: str
    at: dict[str, Label]
    value: float | None
    valid: bool
    reason: str | None
    count: int
    units: str | None  # None where the files declare none
    failed: int = 0  # values that the prediction lacks where the target has data
    note: str | None = None
    interval: tuple[float, float] | None = None  # 95% confidence
    references: dict[str, float | None] | None = None  # the same row for persistence and climatology
    skill: dict[str, float | None] | None = None  # against each reference: 1 is perfect, 0 is no better


class MetricRecord(Struct):
    """How a metric's rows were made."""

    definition: str
    direction: Direction
    best: float | None
    options: dict[str, Any]  # resolved, less those that are statistics
    # By name. Each has `source`; a file adds `path` and `sha256`; and each has `values`, or their hash as
    # `values_sha256`. Where the source is `mixed`, `channels` holds one such record for each channel.
    statistics: dict[str, dict[str, Any]]
    per: list[str] = []
    averaging: str = ""  # the order of averaging, in words


class Signature(Struct):
    """One channel's scored target values, unweighted."""

    channel: Label
    count: int
    mean: float | None
    variance: float | None


class Inputs(Struct):
    config: dict[str, Any] = {}  # resolved, with absolute paths
    prediction: dict[str, Any] = {}
    target: dict[str, Any] = {}
    pairing: list[str] = []
    signature: list[Signature] = []


class Run(Struct):
    device: str
    by: list[str] = []
    skipped: dict[str, str] = {}  # members of a suite that lacked something, with the reason
    notes: list[str] = []
    versions: dict[str, str] = {}
    started: str = ""
    seconds: dict[str, float] = {}
    workers: int = 1
    passes: int = 0
    bytes_scored: int = 0


class Report(Struct):
    format_version: int
    results: list[Row]
    metrics: dict[str, MetricRecord]
    inputs: Inputs
    run: Run

    @property
    def failed(self) -> bool:
        """Whether the prediction has NaN, infinite or unwritten values where the target has data."""
        return any(row.failed for row in self.results)
