"""NAVIER-CFD's description of a tensor's axes, as keys of eval.yaml."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from navier_eval.arrays import Shape
from navier_eval.errors import InputError


@dataclass(frozen=True)
class MetricContext:
    """What the axes of plain arrays are. xarray objects name their own."""

    mask: Any = None
    spatial_axes: tuple[int, ...] | None = None
    time_axis: int | None = None
    channel_axis: int | None = -1
    sample_axis: int | None = 0
    spacing: tuple[float, ...] | None = None
    velocity_channels: tuple[int, ...] | None = None
    density_channel: int | None = None
    profile_axis: int | None = None
    probe_indices: tuple[tuple[int, ...], ...] = ()
    field_variance: Any = None
    evaluation_space: str = "physical"
    metadata: Mapping[str, Any] = field(default_factory=dict)
    weights: Any = None
    unmatched: Literal["error", "drop"] = "error"  # for a target field with no data at all

    def keys(self, prediction: Any, target: Any) -> dict[str, Any]:
        keys = {"by": (), "pool_channels": True, "align": {"unmatched": self.unmatched}, "weights": self.weights}
        keys["variance"] = self.field_variance
        if _is_labelled(prediction) and _is_labelled(target):
            return keys | {"prediction": {"data": prediction}, "target": {"data": target}, "mask": self.mask}
        prediction, target = _plain(prediction), _plain(target)
        if tuple(prediction.shape) != tuple(target.shape):
            raise InputError(
                f"the prediction's shape {tuple(prediction.shape)} is not the target's, {tuple(target.shape)}."
            )
        dims = self.dims(len(target.shape))
        return keys | {
            "prediction": {"data": prediction, "dims": dims},
            "target": {"data": target, "dims": dims},
            "mask": None if self.mask is None else _placed(_plain(self.mask), tuple(target.shape), dims),
        }

    def dims(self, rank: int) -> list[str]:
        """An axis that is given two roles takes the one that was set, since sample and channel have defaults."""
        roles = {"channel": self.channel_axis, "sample": self.sample_axis, "step": self.time_axis}
        names: dict[int, str] = {}
        for role, axis in [*roles.items(), *(("", axis) for axis in self.spatial_axes or ())]:
            if axis is not None:
                if not -rank <= axis < rank:
                    raise InputError(f"MetricContext names axis {axis}, but the arrays have {rank} axes.")
                names[axis % rank] = role
        return [names.get(axis) or f"axis_{axis}" for axis in range(rank)]

    def options(self, metric: str) -> dict[str, Any]:
        """What this context says of one metric's options."""
        counts = {"finetune": "finetuning_updates", "scratch": "scratch_updates"} if metric == "update_ratio" else {}
        return {option: float(self.metadata[key]) for option, key in counts.items() if key in self.metadata}


def _is_labelled(values: Any) -> bool:
    return hasattr(values, "coords")


def _plain(values: Any) -> Any:
    if _is_labelled(values):
        return values.data
    return values if getattr(values, "shape", ()) else np.atleast_1d(values)


def _placed(mask: Any, shape: Shape, dims: list[str]) -> Any:
    """NAVIER-CFD lines a mask up with the leading axes. One that does not fit there is placed like any statistic."""
    own = tuple(mask.shape)
    if len(own) >= len(shape) or any(size not in (1, full) for size, full in zip(own, shape, strict=False)):
        return mask
    space = [axis for axis, name in enumerate(dims) if name.startswith("axis_")]
    if own == tuple(shape[axis] for axis in space) and space != list(range(len(own))):
        raise InputError(
            f"a mask of shape {own} fits both the first axes and the space axes of {shape}. "
            "Give it every axis, with length 1 where it broadcasts."
        )
    return mask.reshape(own + (1,) * (len(shape) - len(own)))
