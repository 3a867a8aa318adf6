"""Choose where to compute."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from navier_eval.errors import InputError
from navier_eval.kernels.backend import Backend
from navier_eval.kernels.cpu import Cpu

DeviceName: TypeAlias = Literal["auto", "cpu", "gpu"]


@dataclass(frozen=True)
class Device:
    name: Literal["cpu", "gpu"]
    backend: Callable[[], Backend]  # called once in each worker thread
    block_values: int
    most_workers: int | None = None
    description: str | None = None


CPU = Device("cpu", Cpu, block_values=2**20)


def choose_device(name: DeviceName, *, on_device: bool) -> Device:
    """`on_device` says that a side lies in a GPU's memory."""
    if name == "gpu":
        raise InputError("--device gpu: no GPU back end.")
    return CPU
