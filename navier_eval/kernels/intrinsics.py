"""The few machine operations that numba has no spelling for."""

from __future__ import annotations

from typing import Any

from numba import types
from numba.extending import intrinsic

# Sums may be reordered, which lets them vectorise. NaN and infinity keep their meaning.
REORDER = ("reassoc", "contract", "nsz")


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, address: Any, index: Any, kind: Any) -> Any:
    """Entry `index` of the numbers of type `kind` that start at `address`, as float64."""
    stored = kind.instance_type

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        start = builder.inttoptr(arguments[0], context.get_data_type(stored).as_pointer())
        value = builder.load(builder.gep(start, [arguments[1]], inbounds=True), align=1)
        return context.cast(builder, value, stored, types.float64)

    return types.float64(types.int64, types.int64, kind), generate


@intrinsic  # type: ignore[untyped-decorator]
def add(_: Any, sums: Any, terms: Any) -> Any:
    """Entry by entry, for as many as `sums` has. Tuples stay in registers, where arrays would not."""

    def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        total = arguments[0]
        for index in range(len(sums)):
            pair = [builder.extract_value(each, index) for each in arguments]
            total = builder.insert_value(total, builder.fadd(*pair, flags=REORDER), index)
        return total

    return sums(sums, terms), generate
