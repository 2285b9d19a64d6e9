"""Calls a translated stencil: each field becomes a view of what the stencil may touch, with its axes reversed.

A field with the origin `(3, 3, 0)` that is read one point around the domain goes in as `field[2:ni+4, 2:nj+4, :nk].T`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy

from ..errors import CallError
from ..kernel import Kernel, Keywords

#: The position of K among GT4Py's axes I, J and K.
K = 2


@dataclass(frozen=True)
class Scalar:
    """A scalar parameter, by its name in the stencil."""

    name: str
    #: Whether it is named only where no point runs, and so need not be given.
    unused: bool = False

    def values(self, given: Any, domain: Sequence[int], origins: Mapping[str, Sequence[int]]) -> Iterator[Any]:
        """The kernel's argument."""
        yield 0 if self.unused else given.item() if isinstance(given, numpy.generic) else given


@dataclass(frozen=True)
class Field:
    """A field parameter, by its name in the stencil."""

    name: str
    #: For each cartesian axis that it has: the position, and how far the view goes before and after the domain. Without
    #: those, the view has the whole axis, and the kernel also takes the bounds of that.
    axes: tuple[tuple[int, tuple[int, int] | None], ...]
    #: For a field that is named only where no point runs, and so need not be given: the kernel's dtype and rank.
    unused: tuple[str, int] | None = None

    def values(self, given: Any, domain: Sequence[int], origins: Mapping[str, Sequence[int]]) -> Iterator[Any]:
        """The kernel's arguments."""
        if self.unused:
            yield numpy.empty((0,) * self.unused[1], self.unused[0])
            return
        array, cuts = numpy.asarray(given), []
        for (axis, halo), origin, length in zip(self.axes, origins[self.name], array.shape, strict=False):
            start, stop = (origin - halo[0], origin + domain[axis] + halo[1]) if halo else (0, length)
            if start < 0 or stop > length:
                message = f"`{self.name}` has {length} points along {'IJK'[axis]}, but the stencil needs {start}..{stop}"
                raise CallError(message, "pass a larger field, or another origin or domain")
            if not halo:
                yield from (origin, length)
            cuts.append(slice(start, stop))
        yield array[tuple(cuts)].transpose(*range(len(cuts), array.ndim), *reversed(range(len(cuts))))


class Program:
    """A kernel whose arguments are the domain, then those of each parameter."""

    def __init__(self, source: str, parameters: Sequence[Scalar | Field], options: Keywords):
        # Stencils branch on their values, so a flushed subnormal or another rounding can change a result altogether.
        keywords: Keywords = {"strict_fp": True, **options}
        self.kernel, self._parameters = Kernel(source, "<stencil>", True, **keywords), parameters

    def __call__(self, domain: Sequence[int], origins: Mapping[str, Sequence[int]], given: Mapping[str, Any]) -> None:
        values: list[Any] = []
        for parameter in self._parameters:
            if given[parameter.name] is None and not parameter.unused:
                raise TypeError(f"the stencil uses `{parameter.name}`, which is None")
            values += parameter.values(given[parameter.name], domain, origins)
        self.kernel(*domain, *values)
