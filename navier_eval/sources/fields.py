"""Give one file's variables their axes: names, roles and labels."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from navier_eval.config.schema import Side
from navier_eval.errors import InputError
from navier_eval.formats.joined import stack
from navier_eval.formats.model import Dataset, Decoding, Variable
from navier_eval.sources import times
from navier_eval.sources.labels import HECTOPASCALS, METRES, Labels, decode, epoch_of
from navier_eval.sources.model import Axis, Field, Points, Start
from navier_eval.sources.roles import CYCLES, ROLES, TIME, has_names, key_from_attributes, key_of
from navier_eval.sources.variables import Choice, base, is_position


class WrongRank(InputError):
    """`dims` does not fit this variable, though it may fit others."""


class Describer:
    """Describes one file's variables. Those with the same axes share their `Axis` objects."""

    def __init__(self, dataset: Dataset, side: Side, decoding: Decoding, among_files: bool) -> None:
        self.dataset, self.side, self.decoding, self.among_files = dataset, side, decoding, among_files
        self._known: dict[Any, tuple[tuple[Axis, ...], dict[str, Points]]] = {}
        self._labels: dict[tuple[int, str], Labels] = {}

    def field(self, choice: Choice) -> Field:
        path = choice.paths[0]
        variable = choice.among[path]
        array, dims = variable.array(self.decoding), variable.dims if has_names(variable.dims) else None
        if choice.stacked:
            if odd := [each for each in choice.paths if choice.among[each].shape != variable.shape]:
                raise InputError(
                    f"{self.dataset.name}: {path} has the shape {variable.shape} and {odd[0]} has "
                    f"{choice.among[odd[0]].shape}, so they cannot be stacked. Narrow the pattern in `variables`."
                )
            array = stack([choice.among[each].array(self.decoding) for each in choice.paths])
            dims = dims and ("sample", *dims)
        if 0 in array.shape:
            raise InputError(f"{self.dataset.name}: {path} is empty, with shape {array.shape}. Write it again.")
        given = self.side.dims if isinstance(self.side.dims, tuple) else ()
        if filed := self.among_files and len(given) == len(array.shape) + 1:
            array, dims = stack([array]), dims and (given[0], *dims)  # the first name is that of the files
        names = self._names(path, dims, variable.dims, array.shape)
        adapted = self.dataset.layout is not None and choice.among is self.dataset.variables
        channel_names = self.dataset.channel_labels.get(path) if adapted else None
        key = path.rpartition("/")[0], names, dims, array.shape, str(variable.attrs.get("coordinates")), adapted
        if key not in self._known:
            self._known[key] = self._axes(choice, names, dims, array.shape, combined=channel_names is not None)
        axes, points = self._known[key]
        named = names is not None
        return Field(choice.name, base(path), array, axes, variable.attrs, named, points, channel_names, adapted, filed)

    def _names(
        self, path: str, dims: tuple[str, ...] | None, stored: tuple[str, ...] | None, shape: tuple[int, ...]
    ) -> tuple[str, ...] | None:
        given = self.side.dims
        if given is None:
            return dims
        if isinstance(given, tuple):
            if len(given) != len(shape):
                raise WrongRank(
                    f"{self.dataset.name}: `dims` names {len(given)} axes, but {path} has {len(shape)}, with shape "
                    f"{shape}. Name every axis, in order."
                )
            return given
        own = dims or stored
        if own is None:
            raise WrongRank(
                f"{self.dataset.name}: {path} has no axis names for `dims` to rename. "
                f"Give `dims` as a list, with a name for each axis of its shape {shape}."
            )
        renames = {old.lower(): new for old, new in given.items()}
        return tuple(given.get(name) or renames.get(name.lower(), name) for name in own)

    def _axes(
        self,
        choice: Choice,
        names: tuple[str, ...] | None,
        dims: tuple[str, ...] | None,
        shape: tuple[int, ...],
        combined: bool,
    ) -> tuple[tuple[Axis, ...], dict[str, Points]]:
        if names is None:
            return tuple(Axis(f"axis_{n}", "space", f"axis_{n}", size, range(size)) for n, size in enumerate(shape)), {}
        near = dict(self._neighbours(choice))
        own = dims or names
        axes = [self._axis(*each, near, dims is None) for each in zip(names, own, shape, strict=True)]
        for axis in axes if combined else ():
            if axis.name.startswith("channel"):
                axis.role = "channel"
        listed = f"{choice.among[choice.paths[0]].attrs.get('coordinates', '')} {self.dataset.attrs.get('coordinates')}"
        beside = dict(self._beside(near, own, listed.split())) if dims is not None else {}
        self._settle_time(axes, own, beside)
        self._refuse_ambiguity(choice.paths[0], axes, own, renames=dims is not None)
        if beside:
            self._label_from_beside(axes, own, beside)
            axes += self._scalars(axes, beside)
        settled = tuple(axes)
        step, sample = (next((axis for axis in axes if axis.key == key), None) for key in ("step", "sample"))
        if step and step.start and not sample:
            settled = as_forecast(settled, step)
        return settled, self._points(axes, own, beside) if dims is not None else _points_by_shape(axes, near)

    def _neighbours(self, choice: Choice) -> Iterator[tuple[str, Variable]]:
        """The variables that could describe this one: those of its group and the groups above, nearest last."""
        path = choice.paths[0]
        for other, variable in sorted(choice.among.items(), key=lambda item: item[0].count("/")):
            group, _, name = other.rpartition("/")
            group = group.removesuffix("grid").rstrip("/")
            if (other != path or variable.dims == (name,)) and (not group or path.startswith(f"{group}/")):
                yield name, variable

    def _axis(self, name: str, own: str, size: int, near: Mapping[str, Variable], unnamed: bool) -> Axis:
        key, coordinate = key_of(name), near.get(own)
        if coordinate is None and unnamed and key in ("lat", "lon"):
            coordinate = next((each for other, each in near.items() if key_of(other) == key), None)
        axis = Axis(name, "space", key, size, range(size))
        if coordinate is not None and _runs_along(coordinate, own, size):
            if name == own:
                key = key_from_attributes(name, coordinate.attrs)
            axis.labels = self._decoded(coordinate, own, key)
            if name == own and axis.kind in ("date", "duration") and key not in ROLES:
                key = TIME
            if axis.kind == "date" and (epoch := epoch_of(coordinate.attrs)) is not None:
                axis.start = Start(epoch, declared=False)
            axis.averaged = "bounds" in coordinate.attrs
        axis.key, axis.role, axis.verifying = key, key if key in ROLES else "space", name.lower() == "valid_time"
        return axis

    def _decoded(self, coordinate: Variable, name: str, key: str) -> Labels:
        if (id(coordinate), key) not in self._labels:
            attrs = dict(coordinate.attrs)
            if isinstance(self.side.units, dict) and (units := self.side.units.get(name) or self.side.units.get(key)):
                attrs["units"] = units
            values = coordinate.load().ravel()
            if key in CYCLES:
                values, attrs = values / np.timedelta64(1, "h") if values.dtype.kind == "m" else values, {}
            if key in ("lat", "lon") and str(attrs.get("units")).startswith("rad"):
                values, attrs = np.degrees(values), {}
            labels = decode(values, attrs)
            self._labels[id(coordinate), key] = _as_levels(labels, name) if key == "level" else labels
        return self._labels[id(coordinate), key]

    def _beside(
        self, near: Mapping[str, Variable], own: tuple[str, ...], listed: list[str]
    ) -> Iterator[tuple[str, tuple[str, Variable]]]:
        """Scalar and auxiliary coordinates by name, each with its key."""
        renames = self.side.dims if isinstance(self.side.dims, dict) else {}
        for name, variable in near.items():
            dims = variable.dims or ()
            if name in own or not set(dims) <= set(own) or len(dims) != len(variable.shape):
                continue
            key = key_of(renames[name]) if name in renames else key_from_attributes(name, variable.attrs)
            dated = variable.dtype.kind == "M" or " since " in str(variable.attrs.get("units"))
            usual = not dims and ((key in ROLES and key_of(name) == key and name != "pressure") or name == TIME)
            located = key in ("lat", "lon") or is_position(name, near)
            if name in listed or name in renames or dated or usual or located or key == "step":
                yield name, (key, variable)

    def _settle_time(self, axes: list[Axis], own: tuple[str, ...], beside: Mapping[str, tuple[str, Variable]]) -> None:
        has_sample = any(axis.key == "sample" for axis in axes)
        has_step = any(axis.key == "step" for axis in axes)
        references = [(name, variable) for name, (key, variable) in beside.items() if key == "sample"]
        for axis in axes:
            if axis.key == TIME:
                axis.key = axis.role = "step" if has_sample or (axis.kind == "duration" and not has_step) else "sample"
            if key_of(axis.name) != TIME and axis.key != "step":
                continue
            for name, variable in references if axis.kind == "date" else ():
                if (starts := self._decoded(variable, name, "sample")).kind == "date":
                    axis.verifying = True
                    if not variable.shape:
                        axis.start = Start(int(starts.values[0]), declared=True)

    def _refuse_ambiguity(self, path: str, axes: list[Axis], own: tuple[str, ...], renames: bool) -> None:
        seen: dict[str, int] = {}
        for place, axis in enumerate(axes):
            if (first := seen.setdefault(axis.key, place)) == place:
                continue
            if 1 in (axes[first].size, axis.size) and not (axes[first].labels and axis.labels) and axis.key != "sample":
                spare = place if axis.size == 1 and not axis.labels else first
                if axes[spare].size == 1 and not axes[spare].labels:
                    axes[spare].key, axes[spare].role = f"axis_{spare}", "space"
                    seen[axes[first + place - spare].key] = first + place - spare
                    continue
            odd = first if axes[first].name.lower() == "sample" else place
            other = {"sample": "member", "step": "member"}.get(axis.key, f"{own[odd]}_2")
            listed = ", ".join(other if n == odd else each.name for n, each in enumerate(axes))
            line = f"{{{own[odd]}: {other}}}" if renames and own.count(own[odd]) == 1 else f"[{listed}]"
            raise InputError(
                f"{self.dataset.name}: the axes {axes[first].name!r} and {axis.name!r} of {path} could each be its "
                f"{axis.key} axis. Say what each is, as in `dims: {line}`."
            )

    def _label_from_beside(
        self, axes: list[Axis], own: tuple[str, ...], beside: Mapping[str, tuple[str, Variable]]
    ) -> None:
        """Label axes that have no coordinate of their own, and take valid times where no lead is given."""
        step = next((axis for axis in axes if axis.key == "step"), None)
        has_lead = step or any(key == "step" and not variable.shape for key, variable in beside.values())
        for name, (key, variable) in beside.items():
            along = [axes[own.index(dim)] for dim in variable.dims or ()]
            if len(along) == 1 and along[0].role != "space" and key in (along[0].key, TIME):
                axis, labels = along[0], self._decoded(variable, name, key)
                valid = name == "valid_time" and axis.key == "sample" and labels.kind == "date"
                fits = key != TIME or (axis.key == "sample" and labels.kind == "date")
                indices = axis.kind == "number" and labels.kind in ("date", "duration")
                if fits and (not axis.labels or indices or (valid and not has_lead)):
                    axis.labels, axis.verifying, axis.start = labels, valid, None
            elif key == TIME and step and step.labels and {axis.key for axis in along} == {"sample", "step"}:
                sample, valid_times = along[1 - along.index(step)], self._decoded(variable, name, key)
                if sample.kind != "date" and (step.kind, valid_times.kind) == ("duration", "date"):
                    first = valid_times.values.reshape(variable.shape).take(0, along.index(step))
                    starts = times.shifted(first, -step.labels.values[:1], valid_times.calendar)
                    sample.labels = valid_times.holding(starts)

    def _scalars(self, axes: list[Axis], beside: Mapping[str, tuple[str, Variable]]) -> list[Axis]:
        found: dict[str, Axis] = {}
        has_valid_time = "valid_time" in beside and not beside["valid_time"][1].shape
        for name, (key, variable) in beside.items():
            key = "sample" if name == TIME and has_valid_time else key
            if not variable.shape and key in (*ROLES, TIME) and (labels := self._decoded(variable, name, key)).known():
                axis = Axis(name, key, key, 1, range(1), labels, scalar=True, verifying=name == "valid_time")
                if key not in found or found[key].verifying:
                    found[key] = axis
        taken = {axis.key: axis for axis in axes}
        if (time := found.pop(TIME, None)) and time.labels:
            start, lead = (taken.get(key) or found.get(key) for key in ("sample", "step"))
            if start is None and time.kind != "duration":
                found["sample"] = replace(time, role="sample", key="sample")
            elif lead is None and not (start and start.kind == "date" and not start.scalar):
                if start and start.labels and start.kind == time.kind == "date":
                    seconds = times.between(start.labels.values, time.labels.values, time.labels.calendar)
                    time = replace(time, labels=Labels(seconds, "duration"))
                found["step"] = replace(time, role="step", key="step", verifying=False)
        if (step := taken.get("step")) and step.start and step.start.declared:
            found.pop("sample", None)  # `as_forecast` adds it
        return [axis for key, axis in found.items() if key not in taken]

    def _points(
        self, axes: list[Axis], own: tuple[str, ...], beside: Mapping[str, tuple[str, Variable]]
    ) -> dict[str, Points]:
        found: dict[str, Points] = {}
        for key, variable in beside.values():
            along = [axes[own.index(dim)] for dim in variable.dims or ()]
            if key not in ("lat", "lon", "x", "y", "z") or any(axis.key == key and axis.labels for axis in axes):
                continue
            if along and variable.dtype.kind in "iuf" and all(a.role == "space" or a.size == 1 for a in along):
                found.setdefault(key, Points(tuple(axis.key for axis in along), variable))
        return found


def as_forecast(axes: tuple[Axis, ...], time: Axis) -> tuple[Axis, ...]:
    """The same axes with valid times turned into leads, and their start as a scalar sample."""
    assert time.start and time.labels
    start = time.labels.holding(np.array([time.start.date]))
    leads = Labels(times.between(start.values, time.labels.values, start.calendar), "duration")
    step = Axis(time.name, "step", "step", time.stored, time.kept, leads)
    others = (step if axis is time else axis for axis in axes if axis is time or axis.key != "step")
    return *others, Axis("start", "sample", "sample", 1, range(1), start, scalar=True)


def _points_by_shape(axes: list[Axis], near: Mapping[str, Variable]) -> dict[str, Points]:
    """Where a file names no axes, its arrays that are named like positions and shaped like space."""
    space = [axis for axis in axes if axis.role == "space"]
    found = {}
    for name, variable in near.items() if space and not any(axis.labels for axis in space) else ():
        positions = ("lat", "lon", "x", "y", "z") if len(space) == 1 else ("lat", "lon")
        if key_of(name) in positions and variable.shape == tuple(axis.size for axis in space):
            found[key_of(name)] = Points(tuple(axis.key for axis in space), variable)
    return found if found.keys() >= {"x", "y"} or "lat" in found else {}


def _runs_along(coordinate: Variable, name: str, size: int) -> bool:
    if has_names(coordinate.dims):
        return coordinate.dims == (name,) and coordinate.shape == (size,)
    return [length for length in coordinate.shape if length > 1] == [size] * (size > 1)


def _as_levels(labels: Labels, name: str) -> Labels:
    """Pressures in hPa, and heights in metres."""
    if labels.kind != "number":
        return labels
    units = (labels.units or "").lower()
    if not units and name.lower().startswith(("p", "isobaric")):
        units = "pa" if name.lower() == "isobaricinpa" or np.nanmax(labels.values) > 1100 else "hpa"
    for table, unit in ((HECTOPASCALS, "hPa"), (METRES, "m")):
        if units in table:
            return Labels(labels.values * table[units], units=unit)
    return labels
