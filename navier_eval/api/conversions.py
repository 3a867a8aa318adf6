"""What a MetricContext's fields accept. Those that are keys of eval.yaml, such as `weights`, are checked there."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

COUNTS = {"finetune": "finetuning_updates", "scratch": "scratch_updates"}  # update_ratio's options, in `metadata`


def _plain(value: Any) -> Any:
    """Python's own numbers and lists for those of NumPy, PyTorch and CuPy."""
    return value.tolist() if hasattr(value, "tolist") else value


def _is_number(value: Any) -> bool:
    return isinstance(_plain(value), int | float)


def _integer(value: Any) -> int:
    if int(value) != value:
        raise ValueError
    return int(value)


def _integers(value: Any) -> tuple[int, ...]:
    return tuple(map(_integer, [value] if _is_number(value) else value))


def _spacing(value: Any) -> float | tuple[float, ...]:
    if isinstance(value, str | Mapping):
        raise TypeError
    return float(value) if _is_number(value) else tuple(map(float, value))


def _periodic(value: Any) -> bool | tuple[int, ...]:
    """A bare 1 is refused, since it could be True or an axis."""
    return bool(value) if isinstance(_plain(value), bool | None) else tuple(map(_integer, value))


def _points(value: Any) -> tuple[tuple[int, ...], ...]:
    return () if value is None else tuple(tuple(map(_integer, point)) for point in value)


def _metadata(value: Any) -> Mapping[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise TypeError
    return {**value, **{key: float(value[key]) for key in COUNTS.values() if key in value}}


def _optional(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: None if value is None else convert(value)


_AXIS = (_optional(_integer), "an axis by its position, such as 1, or None")
_POSITIONS = (_optional(_integers), "positions, such as (1, 2), or None")

# For each field, what converts it, and what a message says that it should be.
CONVERSIONS: dict[str, tuple[Callable[[Any], Any], str]] = {
    **dict.fromkeys(("sample_axis", "time_axis", "channel_axis", "profile_axis"), _AXIS),
    **dict.fromkeys(("spatial_axes", "velocity_channels"), _POSITIONS),
    "density_channel": (_optional(_integer), "a channel by its position, or None"),
    "spacing": (_optional(_spacing), "a number, or one for each space axis"),
    "periodic": (_periodic, "True, False, or axes such as (1, 2)"),
    "probe_indices": (_points, "points by index, such as ((4, 10), (5, 10))"),
    "metadata": (_metadata, f"a mapping, in which {' and '.join(COUNTS.values())} are numbers"),
}
