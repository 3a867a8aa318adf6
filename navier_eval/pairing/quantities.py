"""From stored values to physical ones: `denormalize`, and the conversion of units."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from navier_eval.arrays import CHANNEL, Floats
from navier_eval.config.schema import Denormalize, Statistic
from navier_eval.pairing import statistics
from navier_eval.pairing.frame import Frame
from navier_eval.pairing.model import Quantity
from navier_eval.pairing.operand import Mapped, Operand, Part
from navier_eval.pairing.sides import Placed
from navier_eval.sources.units import normal_form


def denormalized(values: Operand, spec: Denormalize, load: Callable[[str, Statistic], Operand]) -> Quantity:
    scale = None if spec.std is None else load("std", spec.std)
    return Quantity(values, scale, None if spec.mean is None else load("mean", spec.mean))


def converted(quantity: Quantity, prediction: Placed, target: Placed, log: list[str]) -> Quantity:
    """The prediction in the target's units."""
    frame, changes = prediction.frame, []
    for own, other in zip(prediction.channels, target.channels, strict=True):
        changes.append(statistics.unit_conversion(prediction.source, own, other.units, target.source, frame))
        if changes[-1] != (1, 0):
            log.append(f"Converted the prediction's {own.label} from {own.units} to {other.units}.")
    if all(change == (1, 0) for change in changes):
        return quantity
    factors, shifts = np.array(changes).T
    scale = quantity.scale or statistics.of_channels(np.ones(1), frame)
    offset = quantity.offset or statistics.of_channels(np.zeros(1), frame)
    return Quantity(
        quantity.values, _affine(scale, factors, 0 * shifts, frame), _affine(offset, factors, shifts, frame)
    )


def scored_units(prediction: Placed, target: Placed) -> list[str | None]:
    """By channel, with one spelling for the same units."""
    spellings: dict[str, str] = {}
    units = [other.units or own.units for own, other in zip(prediction.channels, target.channels, strict=True)]
    return [each and spellings.setdefault(normal_form(each), each) for each in units]


def _affine(operand: Operand, factors: Floats, shifts: Floats, frame: Frame) -> Operand:
    """Each channel's values times its factor, plus its shift."""
    if (values := statistics.small_values(operand, frame)) is not None:
        return Operand.of_values(values * frame.spread(factors, CHANNEL) + frame.spread(shifts, CHANNEL), len(factors))
    parts = [
        Part(Mapped(part.array, partial(statistics.scaled, factor, shift), np.float64), part.index, 1)
        for part, factor, shift in zip(operand.by_channel(frame.shape), factors, shifts, strict=True)
    ]
    return Operand(tuple(parts))
