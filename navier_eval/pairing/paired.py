"""Two paired sides, and the statistics fitted to them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from navier_eval.arrays import CHANNEL, MEMBER, ROLES, SAMPLE, SPACE, STEP, Floats, on_host, whole
from navier_eval.config.schema import Config, Mask, NamedWeights, Side, Statistic
from navier_eval.errors import InputError, Lacking
from navier_eval.locations import is_url
from navier_eval.pairing import provenance, statistics, weights
from navier_eval.pairing.fitting import Context, from_mapping
from navier_eval.pairing.frame import Dimension, Frame
from navier_eval.pairing.matching import match
from navier_eval.pairing.model import Fitted, PairedChannel, Pairing, Quantity, SpaceAxis
from navier_eval.pairing.operand import Mapped, Operand, Part, tabled
from navier_eval.pairing.sides import Placed
from navier_eval.pairing.statistics import KINDS, Loaded
from navier_eval.sources.labels import Label
from navier_eval.sources.units import normal_form


def pair(config: Config) -> Paired:
    """Pair a configuration's two sides. Only coordinates are read."""
    return Paired(config)


class Paired:
    def __init__(self, config: Config) -> None:
        assert config.prediction and config.target
        self.config, found = config, match(config)
        self._sides, self._frame, self._log = (found.prediction, found.target), found.prediction.frame, found.log
        self.prediction, self.target = found.prediction.source, found.target.source
        self._context = Context(self._sides, self._sides, found.matched)
        self._fitted: dict[Any, tuple[Any, Fitted]] = {}
        self.files: list[str] = []
        self._opened([*self.prediction.files, *self.target.files])
        self._labels = [channel.label for channel in found.prediction.channels]
        self._units = self._scored_units()
        prediction = self._converted(self._quantity(found.prediction, config.prediction))
        target, frame = self._quantity(found.target, config.target), self._frame
        space = (frame.dimensions[number].axis for number in range(SPACE, frame.rank))
        self.pairing = Pairing(
            shape=frame.shape,
            roles=self._roles(),
            named=frame.field.named,
            channels=tuple(
                map(PairedChannel, self._labels, (c.field.name for c in found.prediction.channels), self._units)
            ),
            space=tuple(
                SpaceAxis(
                    axis.key if axis.key in ("lat", "lon") else axis.name,
                    axis.labels.values if axis.labels and axis.kind == "number" else None,
                )
                for axis in space
            ),
            prediction=prediction,
            target=target,
            matched=found.matched,
            labels=self._role_labels,
            samples_are_times=(sample := frame.axis(SAMPLE)) is not None and sample.kind == "date",
            latitude=self._degrees("lat"),
            longitude=self._degrees("lon"),
            log=self._log,
            inputs={
                source.name: {
                    "files": source.files,
                    "format": source.format,
                    "variables": list(dict.fromkeys(channel.field.origin for channel in side.channels)),
                    "left_out": source.left_out,
                }
                for side in self._sides
                for source in [side.source]
            },
            files=tuple(self.files),
        )

    def statistic(self, name: str, spec: Statistic, *, by_channel: bool = False) -> Fitted:
        """`by_channel` insists on one number for each channel."""
        role = name if name in ("weights", "latitude") else KINDS.get(name)
        return self._once((role, by_channel, _identity(spec)), spec, partial(self._statistic, name, spec, by_channel))

    def weights(self) -> Fitted | None:
        spec = self.config.weights
        if spec is None:
            return None
        return self.named_weights(spec) if isinstance(spec, str) else self.statistic("weights", spec)

    def named_weights(self, kind: NamedWeights, num_lat: int | None = None) -> Fitted:
        return self._once((kind, num_lat), None, partial(self._named_weights, kind, num_lat))

    @property
    def has_latitude(self) -> bool:
        return self.pairing.latitude is not None or self.config.latitude is not None

    def mask(self, spec: Statistic | None = None, name: str = "mask") -> Fitted | None:
        """True where scored: by the configuration's mask, or by another, such as a region's."""
        given = self.config.mask if spec is None else spec
        return (
            None if given is None else self._once(("mask", _identity(given)), given, partial(self._mask, given, name))
        )

    def variance(self) -> Fitted | None:
        """The official variance of each channel, NaN where it has none."""
        if self.config.variance is not None:
            return self.statistic("variance", self.config.variance, by_channel=True)
        return self._shipped_variance

    def examples(self, count: int = 3) -> list[dict[str, Label]]:
        """A few predicted times, each with the time of its target."""
        frame, truth = self._frame, self._sides[1]
        grid, found = frame.shape[:2], []
        for flat in np.unique(np.linspace(0, grid[0] * grid[1] - 1, count).astype(int)):
            at = (*np.unravel_index(flat, grid), *(0,) * (frame.rank - 2))
            example = {
                ROLES[n]: axis.labels_or_indices().show(at[n]) for n in (SAMPLE, STEP) if (axis := frame.axis(n))
            }
            placement = truth.placements[0]
            if placement.matched is None or np.broadcast_to(placement.matched, frame.shape)[at]:
                for axis in truth.channels[0].field.axes:
                    if axis.role in ("sample", "step"):
                        position = np.broadcast_to(tabled(placement.index[axis.key], frame.shape), frame.shape)[at]
                        example[f"target {axis.name}"] = axis.labels_or_indices().show(position)
            found += [example] if example else []
        return found

    def persistence(self) -> tuple[Quantity, NDArray[np.bool_] | None]:
        """The target at each sample's start, or at the first step before `select`; and where it has that."""
        frame, truth = self._frame, self._sides[1]
        if (step := frame.dimensions.get(STEP)) is None:
            raise Lacking(f"{frame.where}: persistence needs a `step` axis, and there is none. Check `dims`.")
        first, align = Dimension(step.own, step.own, range(step.own.size)).keeping(range(1)), frame.align
        if truth.placements[0].by_valid_time and step.axis.kind != "date":
            zero = step.axis.labels_or_indices().holding(np.zeros(1, step.axis.labels_or_indices().values.dtype))
            first.axis = replace(first.axis, labels=zero)
            align = align.model_copy(update={"time_offset": None}) if self.pairing.samples_are_times else align
        start = Frame(frame.field, frame.dimensions | {STEP: first}, frame.shape[CHANNEL], align, frame.where)
        placed = Placed(self.target, truth.channels, start)
        if (matched := placed.matched()) is not None and not matched.any():
            raise Lacking(
                f"{self.target.where}: persistence needs the target at the start times, and it has none of them."
            )
        assert self.config.target
        return self._quantity(placed, self.config.target), matched

    def _once(self, key: Any, spec: Any, make: Callable[[], Fitted]) -> Fitted:
        if key not in self._fitted:
            self._fitted[key] = spec, make()  # the key may hold the identity of the spec's arrays, so they are kept
        return self._fitted[key][1]

    def _opened(self, files: Sequence[str]) -> None:
        self.files[:] = dict.fromkeys([*self.files, *(file for file in files if not is_url(file))])

    def _load(self, name: str, spec: Statistic, by_channel: bool = False, context: Context | None = None) -> Loaded:
        units = self._units if context is None and KINDS.get(name) in ("mean", "std") else None
        loaded = statistics.load(name, spec, context or self._context, units, by_channel)
        self._opened(loaded.files)
        self._log += [note for note in dict.fromkeys(loaded.notes) if note not in self._log]
        return loaded

    def _described(
        self, operand: Operand, origin: Callable[[], dict[str, Any]], shown: Operand | None = None
    ) -> Fitted:
        record: dict[str, Any] = {}

        def describe() -> dict[str, Any]:
            if not record:
                record.update(origin() | provenance.of_values(shown or operand, self._frame, self._labels))
            return dict(record)

        return Fitted(operand, describe)

    def _statistic(self, name: str, spec: Statistic, by_channel: bool) -> Fitted:
        frame, loaded = self._frame, self._load(name, spec, by_channel)
        operand = loaded.operand
        if by_channel:
            values = statistics.per_channel(loaded, frame, name)
            if name in ("std", "variance") and (bad := (values < 0) | (np.isnan(values) & (name == "std"))).any():
                raise InputError(
                    f"{loaded.where}: the {name} of {self._labels[bad.argmax()]} is {values[bad][0]:g}. It must be 0 or more."
                )
            operand = statistics.of_channels(values, frame)
        elif name == "weights":
            none = f"{loaded.where}: the weights are all 0 or missing, so nothing is left to score."
            operand = statistics.checked(operand, frame, partial(weights.as_weights, loaded.where), np.float64, none)
        elif (small := statistics.small_values(operand, frame)) is not None:
            operand = Operand.of_values(small, frame.shape[CHANNEL])
        return self._described(operand, loaded.origin)

    def _mask(self, spec: Statistic, name: str) -> Fitted:
        loaded = self._load(name, spec)
        above, invert = (spec.above, spec.invert) if isinstance(spec, Mask) else (None, False)
        none = f"{loaded.where}: the {name} leaves nothing to score. True or 1 is scored; a mask of solids needs `invert: true`."
        function = partial(weights.as_mask, loaded.where, above, invert)
        return self._described(statistics.checked(loaded.operand, self._frame, function, bool, none), loaded.origin)

    @cached_property
    def _shipped_variance(self) -> Fitted | None:
        source, truth = self.target, self._sides[1]
        assert self.config.target
        if not source.variance or self.config.target.denormalize:
            return None
        stored = {
            str(c.label): source.variance[name]
            for c in truth.channels
            if (name := str(c.origin or c.label)) in source.variance
        }
        values = from_mapping(stored, Context([truth], [truth], None), source.where, partial_is_fine=True)
        if np.isnan(values).all():
            return None
        files = [source.variance_file] if source.variance_file else []
        self._opened(files)
        origin = partial(provenance.of_files, files) if files else lambda: {"source": "attribute"}
        return self._described(statistics.of_channels(values, self._frame), origin)

    def _named_weights(self, kind: NamedWeights, num_lat: int | None) -> Fitted:
        frame, latitude, rows = self._frame, self.pairing.latitude, None
        origin: Callable[[], dict[str, Any]] = lambda: {"source": "coordinate"}  # noqa: E731
        if self.config.latitude is not None:
            loaded = self._load("latitude", self.config.latitude)
            values = loaded.operand.read(whole(loaded.operand.compact(frame.shape)))
            latitude, origin = on_host(values).astype(np.float64), loaded.origin
        elif "lat" in frame.numbers and (own := frame.dimensions[frame.numbers["lat"]].own.labels):
            rows = own.values.astype(np.float64)  # before `select`, so that a cell keeps its edges
        if num_lat is not None:
            latitude, rows = weights.evenly_spaced(num_lat, frame, latitude), np.linspace(-90, 90, num_lat)
            origin = lambda: {"source": "assumed", "num_lat": num_lat}  # noqa: E731
        if latitude is None:
            raise Lacking(
                f"{frame.where}: latitude weights need latitudes, and neither side has them. Give the metric's option "
                "`num_lat` for rows from pole to pole, or the key `latitude`."
            )
        if np.isnan(latitude).all() or np.nanmax(np.abs(latitude)) > 90.001:
            raise InputError(
                f"{frame.where}: the latitudes run from {latitude.min():g} to {latitude.max():g}, which are no degrees "
                "north. Check `dims`, or give them with the key `latitude`."
            )
        if kind == "cell_area" and frame.rank == SPACE + 1 and "lat" not in frame.numbers:
            raise weights.no_rows(frame.where)
        values = (
            weights.cos_latitude(latitude) if kind == "cos_latitude" else weights.cell_area(latitude, rows, frame.where)
        )
        operand, shown = (Operand.of_values(each, frame.shape[CHANNEL]) for each in (values, latitude))
        return self._described(operand, lambda: origin() | {"weights": kind}, shown)

    def _quantity(self, side: Placed, spec: Side) -> Quantity:
        if spec.denormalize is None:
            return Quantity(side.operand())
        context, found = Context([side], self._sides, side.matched()), []
        for name, given in (("std", spec.denormalize.std), ("mean", spec.denormalize.mean)):
            operand = None if given is None else self._load(name, given, context=context).operand
            small = None if operand is None else statistics.small_values(operand, side.frame)
            found.append(operand if small is None else Operand.of_values(small, side.frame.shape[CHANNEL]))
        return Quantity(side.operand(), *found)

    def _converted(self, quantity: Quantity) -> Quantity:
        """The prediction in the target's units."""
        convert, channels = (
            self.config.align.units == "convert",
            zip(*(side.channels for side in self._sides), strict=True),
        )
        changes = []
        for own, other in channels:
            changes.append(statistics.unit_conversion(self.prediction, own, other.units, str(self.target), convert))
            if changes[-1] != (1, 0):
                self._log.append(f"Converted the prediction's {own.label} from {own.units} to {other.units}.")
        if all(change == (1, 0) for change in changes):
            return quantity
        factors, shifts = np.array(changes).T
        scale = _affine(
            quantity.scale or statistics.of_channels(np.ones(1), self._frame), factors, 0 * shifts, self._frame
        )
        offset = _affine(
            quantity.offset or statistics.of_channels(np.zeros(1), self._frame), factors, shifts, self._frame
        )
        return Quantity(quantity.values, scale, offset)

    def _scored_units(self) -> list[str | None]:
        spellings: dict[str, str] = {}
        units = [other.units or own.units for own, other in zip(*(side.channels for side in self._sides), strict=True)]
        return [each and spellings.setdefault(normal_form(each), each) for each in units]

    def _roles(self) -> frozenset[str]:
        """A lone member is no ensemble, unless rows by member are wanted."""
        lone = self._frame.shape[MEMBER] == 1 and "member" not in self.config.by
        return frozenset(ROLES[n] for n in self._frame.dimensions if n < CHANNEL and not (n == MEMBER and lone))

    def _role_labels(self, role: str) -> Sequence[Label]:
        if (dimension := self._frame.dimensions.get(ROLES.index(role))) is None:
            return range(1)
        if dimension.own.labels and dimension.axis.labels:
            return dimension.axis.labels.shown()
        kept = dimension.axis.kept
        return kept if isinstance(kept, range) else kept.tolist()

    def _degrees(self, key: str) -> Floats | None:
        frame, truth = self._frame, self._sides[1]
        if (key in frame.numbers or frame.field.points) and key in frame.points:
            return frame.points[key].astype(np.float64)
        variable, index = truth.channels[0].field, truth.placements[0].index
        if key in variable.points:
            return frame.points_of(variable, key, index).astype(np.float64)
        if (axis := variable.axis(key)) and axis.labels and axis.kind == "number":
            return axis.labels.values[tabled(index[key], frame.shape)].astype(np.float64)
        return None


def _identity(spec: Statistic) -> Any:
    if isinstance(spec, Side):
        return id(spec.data), repr([value for name, value in spec.__dict__.items() if name != "data"])
    return tuple(sorted(spec.items())) if isinstance(spec, Mapping) else tuple(spec) if isinstance(spec, list) else spec


def _affine(operand: Operand, factors: Floats, shifts: Floats, frame: Frame) -> Operand:
    """Each channel's values times its factor, plus its shift."""
    if (values := statistics.small_values(operand, frame)) is not None:
        return Operand.of_values(values * frame.spread(factors, CHANNEL) + frame.spread(shifts, CHANNEL), len(factors))
    parts = [
        Part(Mapped(part.array, partial(statistics.scaled, factor, shift), np.float64), part.index, 1)
        for part, factor, shift in zip(operand.by_channel(frame.shape), factors, shifts, strict=True)
    ]
    return Operand(tuple(parts))
