"""Where the units of a plan run, and with how much of the machine."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from navier_eval import machine
from navier_eval.engine.state import State
from navier_eval.engine.threads import on_threads
from navier_eval.kernels.devices import Device, DeviceName
from navier_eval.plan.model import Plan

Progress = Callable[[int, int], None]  # bytes done, and in all


@dataclass(frozen=True)
class Resources:
    device: DeviceName = "auto"
    workers: int | None = None
    memory_limit: int | None = None  # bytes

    @property
    def memory(self) -> int:
        return self.memory_limit or machine.memory() // 2


class Execution:
    def __init__(self, plan: Plan, device: Device, resources: Resources, check: Callable[[State], None]) -> None:
        """`check` sees each unit's state, and may refuse the run before the rest is read."""
        self._plan, self._device, self._check = plan, device, check
        wanted = resources.workers or min(machine.cores(), device.most_workers or machine.cores())
        self.workers = max(1, min(wanted, resources.memory // plan.bytes_per_worker, plan.units))

    def run(self, progress: Progress | None = None) -> State:
        state, units = State(), range(self._plan.units)
        with closing(on_threads(self._plan, units, self._device, self.workers)) as results:
            for done, result in enumerate(results, start=1):
                self._check(result)
                state.update(result)
                if progress:
                    progress(self._plan.bytes * done // len(units), self._plan.bytes)
        return state
