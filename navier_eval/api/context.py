"""NAVIER-CFD's description of a tensor's axes, as keys of eval.yaml."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from navier_eval.arrays import Shape
from navier_eval.errors import InputError
from navier_eval.metrics.declaration import Declaration
from navier_eval.sources.roles import ROLES, TIME, key_of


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
    fill: float | None = None  # 0 lets transforms take masked values as zeros
    periodic: bool | tuple[int, ...] = False  # every space axis wraps in derivatives, or these do

    def keys(self, prediction: Any, target: Any, metrics: Iterable[Declaration]) -> dict[str, Any]:
        if not (_is_labelled(prediction) and _is_labelled(target)):
            prediction, target = _plain(prediction), _plain(target)
        keys = {"by": (), "pool_channels": True, "align": {"unmatched": self.unmatched}, "weights": self.weights}
        keys |= {"variance": self.field_variance, **self._flow(prediction)}
        keys["metrics"] = [{metric.name: self._options(metric, prediction)} for metric in metrics]
        if _is_labelled(prediction):
            return keys | {"prediction": {"data": prediction}, "target": {"data": target}, "mask": self.mask}
        if tuple(prediction.shape) != tuple(target.shape):
            raise InputError(
                f"the prediction's shape {tuple(prediction.shape)} is not the target's, {tuple(target.shape)}."
            )
        dims = self.dims(len(target.shape))
        return keys | {
            "ensemble": "each",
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
        if self.spatial_axes is not None:  # any other axis holds separate fields
            spare = [role for role in ("member", "sample", "step") if role not in names.values()]
            names |= zip((axis for axis in range(rank) if axis not in names), spare, strict=False)
        return [names.get(axis) or f"axis_{axis}" for axis in range(rank)]

    def _options(self, metric: Declaration, prediction: Any) -> dict[str, Any]:
        """What this context says of one metric's options."""
        names, space = self._names(prediction), self._space(prediction)
        in_stored_order = [name for name in names if name in space]
        probes = [dict(zip(in_stored_order, map(int, probe), strict=False)) for probe in self.probe_indices]
        counts = {"finetune": "finetuning_updates", "scratch": "scratch_updates"}
        said: dict[str, Any] = {
            **{option: float(self.metadata[key]) for option, key in counts.items() if key in self.metadata},
            "fill": self.fill,
            "periodic": self.periodic if isinstance(self.periodic, bool) else [_at(names, at) for at in self.periodic],
            "density": None if self.density_channel is None else self._channel(self.density_channel, prediction),
            "profile": None if self.profile_axis is None or probes else _at(names, self.profile_axis),
            "probes": probes or None,
        }
        return {option.name: said[option.name] for option in metric.options if said.get(option.name) is not None}

    def _flow(self, values: Any) -> dict[str, Any]:
        """The components and the spacings go with the space axes, in order."""
        space, channels = self._space(values), () if self.velocity_channels is None else self.velocity_channels
        directions = [*space, *(f"component_{number}" for number in range(len(space), len(channels)))]
        spacing = self.spacing
        if spacing is None:
            spacing = () if _is_labelled(values) else (1.0,) * len(space)
        return {
            "velocity": {name: self._channel(at, values) for name, at in zip(directions, channels, strict=False)},
            "spacing": dict(zip(space, map(float, spacing), strict=False)),
        }

    def _names(self, values: Any) -> list[str]:
        if _is_labelled(values):
            return list(map(str, (values if hasattr(values, "shape") else next(iter(values.values()))).dims))
        return self.dims(len(_plain(values).shape))

    def _space(self, values: Any) -> list[str]:
        names = self._names(values)
        if self.spatial_axes is not None:
            return [_at(names, axis) for axis in self.spatial_axes]
        return [name for name in names if key_of(name) not in (*ROLES, TIME)]

    def _channel(self, position: int, values: Any) -> int:
        """Counted from the first."""
        if position >= 0:
            return int(position)
        if not hasattr(values, "shape") and _is_labelled(values):
            return int(position) + len(values)
        sizes = dict(zip(map(key_of, self._names(values)), _plain(values).shape, strict=True))
        return int(position + sizes.get("channel", 1))


def _at(names: list[str], axis: int) -> str:
    if not -len(names) <= axis < len(names):
        raise InputError(f"MetricContext names axis {axis}, but the arrays have {len(names)} axes.")
    return names[axis]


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
