"""Writes a stencil's unoptimized OIR as a kernel, statement for statement.

    with computation(FORWARD), interval(1, None):       temp flux: f64[nk, auto, auto]
        flux = q[1, 0, 0] - q                           for k in 1..nk { forall j in 0..nj, i in 0..ni {
        out = out[0, 0, -1] + flux[-1, 0, 0]              flux[k, j, i] = q[k, j, i+1] - q[k, j, i]
                                                          out[k, j, i] = out[k-1, j, i] + flux[k, j, i-1] } }

Pleach finds where each temporary is needed. Of GT4Py's own analysis only the stencil's signature is used: the halo that
`field_info` asks of each argument.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from gt4py.cartesian.definitions import AccessKind
from gt4py.cartesian.gtc import common, oir
from gt4py.cartesian.gtc.gtir_to_oir import GTIRToOIR

from ..builder import AUTO, Array, Axis, Builder, Indices, Range
from ..expr import Expr, Operand, maximum, minimum, name
from .expression import Expressions, dtype_of, origin_of, refuse
from .program import Field, K, Scalar


def translate(gtir: Any, signature: Mapping[str, Any]) -> tuple[str, list[Scalar | Field]]:
    """The kernel's JSON, and the parameters that supply its arguments. `signature` has GT4Py's info on each."""
    translator = _Translator(gtir, signature)
    return translator.builder.to_json(), translator.parameters


def _axes(declaration: Any) -> list[int]:
    return [axis for axis, is_present in enumerate(declaration.dimensions) if is_present]


def _shifted(base: Expr, offset: int) -> Expr:
    return base + offset if offset > 0 else base - -offset if offset else base


def _number_type(declaration: Any) -> Any:
    """Truth values are integers where the caller does not see them: no scalar is a `bool`, and those have vectors."""
    return "i32" if declaration.dtype == common.DataType.BOOL else dtype_of(declaration)


def _is_single(interval: Any) -> bool:
    """Whether a vertical or horizontal interval has one index at every size."""
    start, end = interval.start, interval.end
    return start is not None and end is not None and start.level == end.level and end.offset == start.offset + 1


def _is_else(statement: Any, before: Any) -> bool:
    """OIR writes `else` as a second masked block, under the negation of the very same mask."""
    if not (isinstance(statement, oir.MaskStmt) and isinstance(before, oir.MaskStmt)):
        return False
    return isinstance(mask := statement.mask, oir.UnaryOp) and mask.expr is before.mask


class _Translator:
    def __init__(self, gtir: Any, signature: Mapping[str, Any]):
        stencil = GTIRToOIR().visit(gtir)
        self.builder = k = Builder(Builder("").fresh(stencil.name.rpartition(".")[2]))
        self._expression = Expressions(k, stencil, self._access)
        self._declarations = {it.name: it for it in [*stencil.params, *stencil.declarations]}
        self._sizes = [k.scalar(k.fresh(size), "i64") for size in ("ni", "nj", "nk")]
        self._indices = [k.fresh(index) for index in "ijk"]
        #: What each name of the stencil is in the kernel.
        self._values: dict[str, Expr] = {}
        #: The first and last level of each field that a variable offset may reach.
        self._columns: dict[str, tuple[Operand, Operand]] = {}

        self._written = {it.left.name for it in stencil.walk_values().if_isinstance(oir.AssignStmt)}
        accesses = stencil.walk_values().if_isinstance(oir.FieldAccess)
        self._off_level = {it.name for it in accesses if it.offset.to_dict()["k"] != 0}
        self.parameters = [self._parameter(it, signature[it.name]) for it in stencil.params]
        # The other temporaries are OIR's own, for the conditions of `if`s.
        named = {it.name for loop in gtir.vertical_loops for it in loop.temporaries}
        for declaration in stencil.declarations:
            if declaration.name in named:
                self._temporary(declaration)
        for loop in stencil.vertical_loops:
            for section in loop.sections:
                self._section(section, loop.loop_order)

    def _parameter(self, declaration: Any, info: Any) -> Scalar | Field:
        k, own = self.builder, str(declaration.name)
        if isinstance(declaration, oir.ScalarDecl):
            self._values[own] = k.scalar(k.fresh(own), _number_type(declaration))
            return Scalar(own, info.access == AccessKind.NONE)
        dtype, halos = dtype_of(declaration), [(axis, self._halo(own, info, axis)) for axis in _axes(declaration)]
        if info.access == AccessKind.NONE:
            axes: list[Axis] = [0] * info.ndim
            field, self._columns[own] = Field(own, (), (dtype.name, info.ndim)), (0, 0)
        else:
            axes = [*declaration.data_dims, *reversed([self._axis(own, *it) for it in halos])]
            field = Field(own, tuple(halos))
        self._values[own] = k.array("inout" if own in self._written else "in", k.fresh(own), dtype, axes)
        return field

    def _halo(self, field: str, info: Any, axis: int) -> tuple[int, int] | None:
        """None for a whole column. GT4Py's own figures for K leave out variable offsets and sections of fixed height."""
        before, after = map(int, info.boundary[axis])
        return None if axis == K and (field in self._off_level or before or after) else (before, after)

    def _axis(self, field: str, axis: int, halo: tuple[int, int] | None) -> Axis:
        if halo:
            return -halo[0], _shifted(self._sizes[axis], halo[1])
        origin, length = (self.builder.scalar(self.builder.fresh(f"{field}_{it}"), "i64") for it in ("origin", "levels"))
        self._columns[field] = -origin, length - origin - 1
        return -origin, length - origin

    def _temporary(self, declaration: Any) -> None:
        k, own, height = self.builder, declaration.name, self._sizes[K]
        axes = [height if axis == K else AUTO for axis in reversed(_axes(declaration))]
        self._values[own] = k.temp(k.fresh(own), _number_type(declaration), [*declaration.data_dims, *axes])
        self._columns[own] = 0, height - 1

    def _bound(self, bound: Any, axis: int) -> Operand:
        if not isinstance(bound, common.AxisBound):
            refuse("an interval whose bounds are known only at run time", "test `K` in an `if`", origin_of(bound))
        offset: int = bound.offset
        return offset if bound.level == common.LevelMarker.START else _shifted(self._sizes[axis], offset)

    def _section(self, section: Any, order: Any) -> None:
        k, (i, j, level) = self.builder, self._indices
        start, end = self._bound(section.interval.start, K), self._bound(section.interval.end, K)
        levels = {level: Range(start, end, reverse=order == common.LoopOrder.BACKWARD)}
        plane: dict[str, Indices] = {j: self._sizes[1], i: self._sizes[0]}
        with k.origin(origin_of(section)), ExitStack() as loops:
            if _is_single(section.interval):
                k.let(level, start)
            elif order == common.LoopOrder.PARALLEL:
                plane = {**levels, **plane}
            else:
                loops.enter_context(k.for_(**levels))
            loops.enter_context(k.forall(**plane))
            for execution in section.horizontal_executions:
                self._block(execution.body, [])

    def _block(self, statements: Sequence[Any], going: list[Expr]) -> None:
        """`going` has the conditions of the `while`s around, which NumPy's backend tests anew for every assignment."""
        k = self.builder
        for before, statement in zip([None, *statements], statements, strict=False):
            with k.origin(origin_of(statement)):
                match statement:
                    case oir.AssignStmt():
                        self._assign(statement.left, self._expression(statement.right), going)
                    case oir.MaskStmt():
                        with k.else_() if _is_else(statement, before) else k.if_(self._expression(statement.mask)):
                            self._block(statement.body, going)
                    case oir.HorizontalRestriction():
                        with k.if_(_all(list(self._region(statement.mask)))):
                            self._block(statement.body, going)
                    case oir.While():
                        conditions = [*going, self._expression(statement.cond)]
                        with k.while_(_all(conditions)):
                            self._block(statement.body, conditions)
                    case _:
                        refuse(f"the statement `{type(statement).__name__}`", "write it another way", origin_of(statement))

    def _assign(self, target: Any, value: Expr, going: list[Expr]) -> None:
        k = self.builder
        if target.name not in self._values:
            self._values[target.name] = k.let(k.fresh("mask"), value)
        elif going:
            with k.if_(_all(going)):
                k.assign(self._access(target), value)
        else:
            k.assign(self._access(target), value)

    def _region(self, mask: Any) -> Iterator[Expr]:
        for axis, interval in enumerate(mask.intervals):
            index = name(self._indices[axis])
            if _is_single(interval):
                yield index == self._bound(interval.start, axis)
                continue
            if interval.start is not None:
                yield index >= self._bound(interval.start, axis)
            if interval.end is not None:
                yield index < self._bound(interval.end, axis)

    def _access(self, node: Any) -> Expr:
        if isinstance(node, oir.IteratorAccess):
            return name(self._indices["IJK".index(node.name)])
        value = self._values[node.name]
        if not isinstance(value, Array):
            return value
        axes = reversed(_axes(self._declarations[node.name]))
        return value[(*map(self._expression, node.data_index), *(self._subscript(node, axis) for axis in axes))]

    def _subscript(self, access: Any, axis: int) -> Operand:
        index, offset = name(self._indices[axis]), access.offset
        if axis != K or isinstance(offset, common.CartesianOffset):
            return _shifted(index, offset.to_dict()["ijk"[axis]])
        level: Operand = offset.k if isinstance(offset.k, int) else self._expression(offset.k)
        if isinstance(offset, common.AbsoluteKIndex):
            return level
        # As on NumPy's backend, an offset stops at the ends of the field.
        first, last = self._columns[access.name]
        return minimum(maximum(index + level, first), last)


def _all(conditions: Sequence[Expr]) -> Operand:
    return functools.reduce(operator.and_, conditions) if conditions else 1
