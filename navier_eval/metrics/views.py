"""Views turn the pair into another pair, or into sums, before a metric sees it.

They are written against the array API, so NumPy and CuPy share them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from navier_eval.arrays import Box, Shape, Values, namespace


@dataclass(frozen=True)
class StoredVariable:
    name: str
    channels: tuple[int, ...]
    axes: tuple[int | None, ...]  # the paired axis behind each of the prediction's; None for one of length 1


@dataclass(frozen=True, eq=False)
class Grid:
    """What a metric may know of the paired data before it is read."""

    shape: Shape
    roles: frozenset[str]  # which of sample, step and member the data has
    named: bool  # if not, any of the space axes may really be samples, steps or channels
    channels: tuple[str | int, ...]
    variables: tuple[StoredVariable, ...]
    space: dict[str, Any]  # each space axis in order, with its coordinate or None
    on_sphere: bool
    velocity: dict[str, str | int]  # these two as configured
    spacing: dict[str, float]


@dataclass(frozen=True, eq=False)
class Pair:
    """Physical float64 values on the paired axes, not to be written to.

    t is NaN where nothing is scored. Anywhere else, a p that is not finite makes its rows invalid.
    """

    p: Values
    t: Values
    weights: Values | None  # broadcasts
    box: Box  # where in the data this is
    _shared: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def xp(self) -> Any:
        return namespace(self.t)

    def shared(self, key: Hashable, compute: Callable[[], Any]) -> Any:
        """A transform of p and t that is computed once for all the views of this block."""
        if key not in self._shared:
            self._shared[key] = compute()
        return self._shared[key]

    def mapped(self, p: Values, t: Values) -> Pair:
        """New values point by point. One that is not finite where the target has data is never left out quietly."""
        xp = self.xp
        scored, defined = xp.isfinite(self.t), xp.isfinite(t)
        p = xp.where(defined & xp.isfinite(self.p), p, xp.nan)
        return replace(self, p=p, t=xp.where(scored, xp.where(defined, t, 0.0), xp.nan), _shared={})


@dataclass(frozen=True, eq=False)
class Sums:
    """Over sample, step, member and channel (length 1 if consumed), columns that merge by addition:
    the count of values scored, the count that the prediction lacks, and then the view's own."""

    table: Values


@dataclass(frozen=True)
class View(ABC):
    """Equal views share one reduction, so keep in the fields all that sets one apart."""

    gives_sums: ClassVar[bool] = False
    takes_members: ClassVar[bool] = False  # it sees the members themselves, whatever `ensemble` says
    heavy: ClassVar[bool] = False  # it costs far more than reading, as transforms and sorts do, so a GPU repays it

    @property
    def whole(self) -> frozenset[str]:
        """Which of sample, step, member, channel and space it needs whole."""
        return self.consumes

    @property
    def consumes(self) -> frozenset[str]:
        """The axes that come out with length 1, and so have no rows."""
        return frozenset()

    @property
    def channels(self) -> tuple[int, ...] | None:
        """The only channels that it is given, in this order; it must consume them. None for all."""
        return None

    @abstractmethod
    def __call__(self, pair: Pair) -> Pair | Sums | dict[str, Sums]:
        """With a dict, each name is reported as a metric."""


@dataclass(frozen=True)
class Unlog(View):
    scale: float

    def __call__(self, pair: Pair) -> Pair:
        return pair.mapped(self.scale * pair.xp.expm1(pair.p), self.scale * pair.xp.expm1(pair.t))


@dataclass(frozen=True)
class Term(View):
    """`term(p, t)` takes the place of the error, so that its mean is `bias`."""

    term: Callable[[Values, Values], Values]

    def __call__(self, pair: Pair) -> Pair:
        xp = pair.xp
        # Overflow, not NaN: a term with no value is the formula's fault, not the prediction's.
        values = xp.nan_to_num(self.term(pair.p, pair.t) + 0.0, nan=HUGE, posinf=HUGE, neginf=HUGE)
        return pair.mapped(values, xp.zeros_like(values))


HUGE = 1e300  # finite, but its square is not
