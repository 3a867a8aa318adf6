"""Self-describing layouts, each rewritten by one adapter to look like a plain CF file."""

from __future__ import annotations

from navier_eval.formats.model import Dataset


def adapt(dataset: Dataset) -> Dataset:
    return dataset
