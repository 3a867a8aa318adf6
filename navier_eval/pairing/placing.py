"""Place one variable on the paired axes: an index into each of its axes, or a refusal."""

from __future__ import annotations

import numpy as np

from navier_eval.arrays import MEMBER, SAMPLE, SPACE, STEP, Integers, Shape
from navier_eval.errors import InputError, listing
from navier_eval.pairing import points
from navier_eval.pairing.frame import Frame
from navier_eval.pairing.operand import Index, Line, simplest, tabled, through, varying
from navier_eval.pairing.placement import Leeway, Placement, refusal, timeline
from navier_eval.sources import Axis, Field, Source, times
from navier_eval.sources.labels import Labels, find, repeated
from navier_eval.sources.roles import CYCLES, TIME, key_of


def place(variable: Field, source: Source, frame: Frame, leeway: Leeway | None = None) -> Placement:
    placer = _Placer(variable, source, frame, leeway)
    if variable.axes is frame.field.axes:
        placer.take_own()
    elif not variable.named or not frame.field.named:
        placer.by_shape()
    else:
        placer.by_role()
    return placer.result


class _Placer:
    def __init__(self, variable: Field, source: Source, frame: Frame, leeway: Leeway | None) -> None:
        self.variable, self.source, self.frame, self.leeway = variable, source, frame, leeway
        self.result, self.origin = Placement(), Line(0, (0,) * frame.rank)
        self.free = {axis.key: axis for axis in variable.axes if axis.role not in ("channel", "level")}
        self.open = dict(frame.dimensions)
        self.is_target = source.name == "target" and leeway is None

    def take_own(self) -> None:
        numbers = self.frame.numbers
        self.result.index = {
            key: self.frame.index(numbers[key]) if key in numbers else self.origin for key in self.free
        }

    def by_shape(self) -> None:
        mine = [axis for axis in self.free.values() if axis.size > 1]
        theirs = [number for number, each in self.open.items() if each.own.size > 1]
        if [axis.size for axis in mine] != [self.open[number].own.size for number in theirs]:
            raise self._error(
                f"its shape is not that of the prediction's {self.frame.field.outline()}",
                "Name the axes of both with `dims`; then they may be in any order, and `select` can cut them",
            )
        self.result.index = dict.fromkeys(self.free, self.origin)
        self.result.index |= {axis.key: self.frame.index(number) for axis, number in zip(mine, theirs, strict=True)}

    def by_role(self) -> None:
        for axis in list(self.free.values()):
            if axis.size == 1 and (self.leeway or axis.role == "member"):
                self._settle(axis, self.origin)
        if self.source.name != "prediction":
            self._by_valid_time()
        if self.variable.points or self.frame.points.keys() - self.frame.numbers:
            self._by_points()
        self._by_key()
        if self.free or self.open:
            self._leftovers()
        order = [
            moves[0] for axis in self.variable.axes if (moves := varying(self.result.index.get(axis.key, self.origin)))
        ]
        if len(space := [number for number in order if number >= SPACE]) > 1 and space != sorted(space):
            self._note(f"the axes are in another order, {self.variable.outline().partition(' ')[2]}")

    def _by_key(self) -> None:
        time, leads = self.free.get("sample"), self.frame.axis(STEP)
        if time and leads and STEP in self.open and "step" not in self.free and _both_called_time(time, leads):
            # `time` alone is a sample axis, yet it is the `time` that is a step beside the prediction's samples.
            alike = (time.kind == "date") == (leads.kind == "date")
            if alike and (self.leeway or self.frame.shape[SAMPLE] == 1):
                self._pair(time, STEP)
        for number, dimension in list(self.open.items()):
            if axis := self.free.get(dimension.own.key):
                self._pair(axis, number)
        for axis in list(self.free.values()):
            for number, dimension in self.open.items():
                if axis.name.lower() == dimension.own.name.lower() or _both_called_time(axis, dimension.own):
                    self._pair(axis, number)
                    break

    def _leftovers(self) -> None:
        for axis in list(self.free.values()):
            if self.leeway and axis.key in CYCLES:
                self._by_cycle(axis, self.leeway)
            elif axis.size == 1:
                self._settle(axis, self.origin)
                if not axis.scalar:
                    self._note(f"the extra axis {axis.name} of length 1 is dropped")
        lacking = [number for number, each in self.open.items() if each.axis.size > 1]
        mine, theirs = list(self.free.values()), [number for number in lacking if number >= SPACE]
        if len(mine) == len(theirs) == 1 and mine[0].role == "space" and mine[0].size == self.open[theirs[0]].own.size:
            self._note(f"{mine[0].name} is the prediction's {self.open[theirs[0]].own.name}")
            self._pair(mine[0], theirs[0])
            lacking.remove(theirs[0])
        if self.leeway or self.variable.broadcasts:
            lacking = []
        lacking = [number for number in lacking if number != MEMBER or not self.is_target]
        names = [self.open[number].own.name for number in lacking]
        beside = f"the prediction's {self.frame.field.outline()}"
        if self.free:
            extra = next(iter(self.free.values())).name
            others = [self.open[number].own.key for number in lacking or self.open]
            rename = f", or say which axis it is, as in `dims: {{{extra}: {others[0]}}}`" if others else ""
            raise self._error(f"it has an axis {extra} that {beside} lacks", f"Keep one of it with `select`{rename}")
        if names:
            raise self._error(
                f"it lacks the {listing(names)} axis of {beside}, and nothing is broadcast",
                "Check `dims` and `variables`, or keep one of that axis with `select`",
            )

    def _pair(self, axis: Axis, number: int) -> None:
        dimension = self.open.pop(number)
        own, wanted = dimension.own, dimension.axis.labels
        held, offset = axis.labels, self.is_target and self.frame.align.time_offset not in (None, 0)
        positional = bool(self.frame.align.by_position) and self.frame.by_position(axis, own)
        if offset and not positional and number == max((n for n in self.frame.dimensions if n <= STEP), default=None):
            wanted, held = dimension.axis.labels_or_indices(), axis.labels_or_indices()
            shift = self.frame.offset(timed=wanted.kind != "number")
            dated = wanted.kind == "date"
            later = times.shifted(wanted.values, np.array(shift), wanted.calendar) if dated else wanted.values + shift
            wanted = wanted.holding(later)
        elif not own.labels and not self.leeway:
            wanted = None
        if wanted is None or held is None or positional:
            followed = self.leeway.follow(axis) if self.leeway else None
            if followed is None and axis.size != own.size:
                raise self._error(
                    f"its {axis.name} has length {axis.size} where the prediction's {own.name} has {own.size}, "
                    "and they pair by position",
                    "Cut the longer with `select` on its own side, or check `dims`",
                )
            if positional:
                self._note(f"{axis.name} pairs by position")
            self._settle(axis, self.frame.index(number) if followed is None else followed)
            return
        if axis.verifying != own.verifying and "step" in self.free and self.frame.shape[STEP] > 1 and number == SAMPLE:
            raise self._error(
                f"of its {axis.name} and the prediction's {own.name}, only one holds valid times",
                "Store both by start time",
            )
        self._refuse_repeats(own, wanted, self.frame.where)
        self._look_up(axis, wanted.holding(self.frame.spread(wanted.values, number)), held, own.name, number >= SPACE)
        if self.source.name == "prediction" and (axis.size != own.size or self.result.matched is not None):
            raise self._error(f"its {axis.name} is not that of {self.frame.field.outline()}", "Give them the same")

    def _look_up(self, axis: Axis, wanted: Labels, held: Labels, name: str, in_space: bool) -> None:
        found = self._found(axis, wanted, held, name, in_space)
        self._settle(axis, index := simplest(found))
        if len(varying(index)) == 1 and (np.diff(found.ravel()) < 0).any():
            turned = isinstance(index, Line)
            self._note(f"{axis.name} is {'reversed' if turned else 'in another order'}")
        if (unused := axis.size - np.count_nonzero(np.bincount(found.ravel()))) and self.is_target:
            self._note(f"{unused:,} more along {axis.name} are left out")

    def _found(self, axis: Axis, wanted: Labels, held: Labels, name: str, in_space: bool) -> Integers:
        """Where the wanted labels are. Those that are not there get a neighbour's place, and are noted."""
        self._refuse_repeats(axis, held, self.source.where)
        by_position = f"`align: {{by_position: [{axis.key}]}}`"
        if (found := find(wanted, held, circular=axis.key == "lon")) is None:
            raise self._error(
                f"its {axis.name} has {held.summary()}, which cannot be compared with the {name} {wanted.summary()}",
                f"Give both the same kind of coordinate, or pair them by index with {by_position}",
            )
        if (there := found >= 0).all():
            return found
        cause = f"its {axis.name} has no {wanted.show(int(there.argmin()))} (it has {held.summary()})"
        if in_space:
            raise self._error(
                f"{cause}, which the prediction's {name} has",
                f"Nothing is regridded: `select` the part that both have or, if only labels differ, use {by_position}",
            )
        result = self.result
        result.matched = there if result.matched is None else result.matched & there
        result.failure = result.failure or cause
        flat = found.ravel()
        return (
            flat[np.maximum.accumulate(np.where(flat >= 0, np.arange(flat.size), there.argmax()))]
            .reshape(found.shape)
            .clip(0)
        )

    def _by_valid_time(self) -> None:
        frame, sample, step = self.frame, self.free.get("sample"), self.free.get("step")
        starts, leads = frame.axis(SAMPLE), frame.axis(STEP)
        if frame.align.by_position and frame.by_position(sample, step, starts, leads):
            return
        dated = (starts and starts.kind == "date") or (leads and leads.kind == "date" and frame.shape[SAMPLE] == 1)
        if dated and step and leads and leads.kind not in ("date", "duration"):
            return
        if dated and (held := timeline(sample, step)):
            if self.leeway and sample and not step and key_of(sample.name) != TIME and leads:
                return  # a statistic for each start
        elif sample and not step and starts and leads and self._adds_bare_numbers(sample, starts, leads):
            held = sample.labels_or_indices()
        else:
            return
        axes = [axis for axis in (sample, step) if axis]
        for number in (SAMPLE, STEP):
            if (dimension := self.open.pop(number, None)) and dimension.axis.labels:
                self._refuse_repeats(dimension.own, dimension.axis.labels, frame.where)
        wanted, longest = frame.valid_times(), max(axes, key=lambda axis: axis.size)
        self.result.by_valid_time = leads is not None
        if leads:
            self._note("fields are found by valid time")
        if held.values.size == longest.size:
            self._look_up(longest, wanted, held, "valid time", in_space=False)
            for axis in axes:
                self.result.index.setdefault(axis.key, self.origin)
                self.free.pop(axis.key, None)
        else:
            found = self._found(longest, wanted, held, "valid time", in_space=False)
            for axis, index in zip(axes, np.divmod(found, axes[1].size), strict=True):
                self._settle(axis, simplest(index))

    def _adds_bare_numbers(self, time: Axis, starts: Axis, leads: Axis) -> bool:
        if self.frame.align.time_offset is not None:
            return not self.leeway or (key_of(time.name) == TIME and not _both_called_time(time, leads))
        if self.leeway or self.variable.broadcasts or (starts.size == 1 and _both_called_time(time, leads)):
            return False
        return self.frame.dimensions[STEP].own.size > 1 or bool(leads.labels and starts.labels and time.labels)

    def _by_cycle(self, axis: Axis, leeway: Leeway) -> None:
        valid = leeway.times()
        if valid is None:
            raise self._error(f"it varies by {axis.name}, and the data have no dates", "Give them a time coordinate")
        whole = {"month": (12,), "dayofyear": (360, 365, 366), "hour": (24,)}[axis.key]
        if not axis.labels and axis.stored not in whole:
            raise self._error(f"nothing says which {axis.name} each of its {axis.size} is", "Give it that coordinate")
        held = axis.labels or Labels(axis.labels_or_indices().values + (axis.key != "hour"))
        wanted = Labels(times.part_of_year(valid.values, axis.key, valid.calendar))
        self._settle(axis, simplest(self._found(axis, wanted, held, axis.key, in_space=False)))

    def _by_points(self) -> None:
        frame, variable = self.frame, self.variable
        if frame.by_position(*(axis for axis in self.free.values() if axis.role == "space")):
            return
        for axis in list(self.free.values()):  # a regular grid against points
            if axis.labels and axis.key in frame.points and axis.key not in frame.numbers:
                wanted = frame.points[axis.key]
                self._look_up(axis, Labels(wanted), axis.labels, axis.key, in_space=True)
                self._close(wanted.shape)
        keys = [key for key in variable.points if key in frame.points]
        if {"lat", "lon"} <= set(keys):
            keys = [key for key in keys if key in ("lat", "lon", "z")]
        axes = [axis for axis in self.free.values() if any(axis.key in variable.points[key].keys for key in keys)]
        if not (axes := [axis for axis in axes if axis.role == "space"]):
            return
        wanted_cloud = {key: frame.points[key] for key in keys}
        shape = np.broadcast_shapes(*(values.shape for values in wanted_cloud.values()))
        numbers = [
            number for number in self.open if number >= SPACE and (shape[number] > 1 or frame.shape[number] == 1)
        ]
        if all(axis.key in frame.numbers for axis in axes):
            numbers = [frame.numbers[axis.key] for axis in axes]
        if [axis.size for axis in axes] == [frame.dimensions[number].own.size for number in numbers]:
            direct = {axis.key: frame.index(number) for axis, number in zip(axes, numbers, strict=True)}
            if points.coincide(wanted_cloud, {key: frame.points_of(variable, key, direct) for key in keys}):
                for axis, number in zip(axes, numbers, strict=True):
                    self._settle(axis, direct[axis.key])
                    self.open.pop(number, None)
                return
        self._search_points(axes, wanted_cloud)
        self._close(shape)

    def _search_points(self, axes: list[Axis], wanted: points.Cloud) -> None:
        sizes = tuple(axis.size for axis in axes)
        grid = {axis.key: Line.along(number, len(axes)) for number, axis in enumerate(axes)}
        kept = {axis.key: tabled(through(axis.kept, grid[axis.key], sizes), sizes) for axis in axes}
        held = {}
        for key in wanted:
            coordinate = self.variable.points[key]
            values = coordinate.load()[tuple(kept.get(each, 0) for each in coordinate.keys)]
            held[key] = np.broadcast_to(values, sizes)
        found, twice = points.locate(wanted, held)
        by_position = f"`align: {{by_position: [{', '.join(axis.name for axis in axes)}]}}`"
        if (found < 0).any():
            raise self._error(
                f"it has no point at {points.shown(wanted, int(found.argmin()))}",
                f"Nothing is regridded: put both on one mesh, or, if only the labels differ, use {by_position}",
            )
        if twice is not None:
            raise self._error(
                f"the point at {points.shown(wanted, twice)} occurs twice on one side",
                f"Remove the repeat, or pair the points by index with {by_position}",
            )
        for axis, index in zip(axes, np.unravel_index(found, sizes), strict=True):
            self._settle(axis, simplest(np.asarray(index)))
        self._note(f"the points are in another order, and pair by {' and '.join(wanted)}")

    def _close(self, shape: Shape) -> None:
        self.open = {number: each for number, each in self.open.items() if shape[number] == 1}

    def _settle(self, axis: Axis, index: Index) -> None:
        self.result.index[axis.key] = index
        del self.free[axis.key]

    def _refuse_repeats(self, axis: Axis, labels: Labels, where: str) -> None:
        if (label := repeated(labels)) is not None:
            raise InputError(
                f"{where}: {axis.name} has {label} more than once, so it cannot pair by label. Remove the repeat, or "
                f"pair by index with `align: {{by_position: [{axis.key}]}}`."
            )

    def _note(self, text: str) -> None:
        self.result.notes.append(f"In the {self.source.name}, {text}.")

    def _error(self, cause: str, fix: str) -> InputError:
        if self.source.name == "prediction":
            fix = f"Score {self.variable.name} and {self.frame.field.name} apart, with `variables`"
        return refusal(self.source, self.variable, cause, fix)


def _both_called_time(first: Axis, second: Axis) -> bool:
    return key_of(first.name) == key_of(second.name) == TIME
