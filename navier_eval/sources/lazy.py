"""A side as a lazy xarray Dataset, over the same readers that a run uses."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from navier_eval.arrays import on_host
from navier_eval.config.checking import checked
from navier_eval.config.schema import Side
from navier_eval.errors import InputError
from navier_eval.formats.model import Array
from navier_eval.sources import times
from navier_eval.sources.labels import Labels, as_array
from navier_eval.sources.model import Axis, Channel
from navier_eval.sources.opening import open_source

if TYPE_CHECKING:
    import xarray as xr


def open_dataset(path_or_side: str | os.PathLike[str] | Side | Any, **side_keys: Any) -> xr.Dataset:
    """Files as a run sees them: decoded, joined and dask-backed, with a variable for each channel.

    Axes are named by role, and levels stay an axis. Keywords are a side's keys, such as `dims` and `variables`.
    """
    import xarray as xr

    given = dict(path_or_side) if isinstance(path_or_side, Side | Mapping) else path_or_side
    side = checked(Side, Side.expand(given) | side_keys, "open_dataset", Path.cwd())
    if side.denormalize:
        raise InputError("open_dataset gives the values as they are stored. Leave `denormalize` out.")
    stems: dict[str, list[Channel]] = {}
    for channel in open_source(side, "data").channels:
        stems.setdefault(str(channel.stem), []).append(channel)
    arrays = {stem: _data_array(levels) for stem, levels in stems.items()}
    try:
        xr.align(*arrays.values(), join="exact", copy=False)
    except ValueError as error:
        raise InputError(f"Its variables lie on different axes ({error}). Open them apart, with `variables`.") from None
    return xr.Dataset(arrays)


class _Slicer:
    """What dask needs of an array."""

    def __init__(self, array: Array) -> None:
        self.array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, len(array.shape)

    def __getitem__(self, index: tuple[slice, ...]) -> NDArray[Any]:
        box = tuple(slice(*part.indices(size)[:2]) for part, size in zip(index, self.shape, strict=True))
        return np.array(on_host(self.array.read(box)))


def _data_array(levels: list[Channel]) -> xr.DataArray:
    import dask.array as da
    import xarray as xr

    first, field = levels[0], levels[0].field
    array = field.array
    chunks = da.core.normalize_chunks("auto", array.shape, dtype=array.dtype, previous_chunks=array.chunks or None)
    meta = np.empty((0,) * len(array.shape), array.dtype)
    values = da.from_array(_Slicer(array), chunks, name=f"read-{uuid4().hex}", fancy=False, meta=meta, getitem=_cut)
    data = xr.DataArray(values, dims=[_name(axis) for axis in field.stored_axes])
    index: dict[str, Any] = {}
    coords: dict[str, Any] = {}
    for axis in field.axes:
        if axis.key == "level" and first.shows_level:
            index["level"] = [channel.at["level"] for channel in levels]
            if axis.labels:
                coords["level"] = axis.labels.values[index["level"]]
        elif axis.key in first.at:
            index[_name(axis)] = first.at[axis.key]
        elif axis.scalar and axis.labels and axis.role != "level":
            coords[_name(axis)] = _coordinate(axis.labels)[0]
        elif not axis.scalar:
            kept = axis.kept
            index[_name(axis)] = slice(kept.start, kept.stop) if isinstance(kept, range) else kept
            if axis.labels:
                coords[_name(axis)] = _coordinate(axis.labels)
    for key, points in field.points.items():
        axes = [axis for each in points.keys for axis in field.axes if axis.key == each]
        coords[key] = [_name(axis) for axis in axes], points.load()[np.ix_(*(as_array(axis.kept) for axis in axes))]
    attrs = {name: field.attrs[name] for name in ("long_name", "standard_name") if name in field.attrs}
    return data.isel(index).assign_coords(coords).assign_attrs(attrs | ({"units": first.units} if first.units else {}))


def _cut(slicer: _Slicer, index: tuple[slice, ...]) -> NDArray[Any]:
    return slicer[index]


def _name(axis: Axis) -> str:
    return axis.name if axis.role == "space" and axis.key not in ("lat", "lon") else axis.key


def _coordinate(labels: Labels) -> NDArray[Any]:
    """Dates of the real calendar as datetime64, and others as ISO 8601 text."""
    if labels.kind == "duration":
        return np.asarray((labels.values * 1e9).round().astype("m8[ns]"))
    if labels.kind == "date":
        return np.array(labels.shown(), "M8[us]" if labels.calendar in ("standard", times.GREGORIAN) else str)
    return labels.values
