"""What the text of a kernel takes from the arguments of a call: which sizes are equal, and which bounds are the usual.

Devito passes each function's shape and each loop's bounds apart. A kernel in which `u` and `m` share `x_size`, and `x`
runs over `0..x_size`, shares its strides and has fewer checks. Other grids and numbers of points have the same geometry.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from devito.ir.iet import FindNodes, Iteration
from devito.types.dimension import SubsamplingFactor


@dataclass(frozen=True)
class Size:
    """The `number`th distinct length of the functions' domains along a dimension."""

    dimension: str
    number: int


@dataclass(frozen=True)
class Geometry:
    #: For each function, the length of each axis: a constant, or a size to which the halo is added.
    shapes: tuple[tuple[int | Size, ...], ...]
    #: The scalars that are constants of the kernel.
    constants: tuple[tuple[str, int], ...]
    #: The upper bounds that are the last index of a size.
    lasts: tuple[tuple[str, Size], ...]
    #: Whether no loop starts below zero.
    is_natural: bool

    @staticmethod
    def of(operator: Any, values: dict[str, Any] | None) -> Geometry:
        """That of a call with these values of the operator's parameters, or else of a call with no overrides."""
        loops = {loop.dim.root for loop in FindNodes(Iteration).visit(operator.body)}
        lengths: dict[str, list[int]] = {}

        def size(dimension: Any, length: int) -> Size:
            seen = lengths.setdefault(dimension.name, [])
            seen += [length] * (length not in seen)
            return Size(dimension.name, seen.index(length))

        def axes(function: Any) -> tuple[int | Size, ...]:
            shape = values[function.name].shape if values else function.shape_allocated
            return tuple(
                int(length) if d.is_Stepping or d.is_Custom or d.root not in loops else size(d, length - sum(halo))
                for d, length, halo in zip(function.dimensions, shape, function._size_nodomain, strict=True)
            )

        shapes = tuple(axes(p) for p in operator.parameters if p.is_DiscreteFunction)
        factors = {
            d.symbolic_factor.name: d.factor for d in operator.dimensions if d.is_Conditional and d._factor is not None
        }
        constants = {
            p.name: int((values or factors).get(p.name, 1)) for p in operator.parameters if isinstance(p, SubsamplingFactor)
        }
        names = {p.name for p in operator.parameters}
        bounded = sorted((d for d in loops if {d.min_name, d.max_name} <= names), key=str)
        spans = {d: (values[d.min_name], values[d.max_name] + 1) for d in bounded} if values else {}
        whole = {d: spans.get(d, (0, lengths[d.name][0])) for d in bounded if d.name in lengths and not d.is_Time}
        # All or nothing, so that overrides of the bounds cost one more compilation at most.
        if not all(start == 0 and end in lengths[d.name] for d, (start, end) in whole.items()):
            whole = {}
        constants |= {d.min_name: 0 for d in whole}
        lasts = tuple((d.max_name, size(d, end)) for d, (_, end) in whole.items())
        return Geometry(shapes, tuple(constants.items()), lasts, all(start >= 0 for start, _ in spans.values()))
