"""SymPy expressions as Pleach's, with the meaning that they have in Devito's C."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple, NoReturn

import numpy
import sympy
from devito.finite_differences.differentiable import SafeInv
from devito.symbolics import Cast, InlineIf, IntDiv, ValueLimit, limits_mapper

from ..builder import Array
from ..errors import UnsupportedError
from ..expr import Expr, as_expr, call, select

_REAL_FUNCTIONS = {name: name for name in ("exp", "log", "sin", "cos", "tan", "tanh", "floor")} | {"ceiling": "ceil"}
_TYPE_KEEPING = {"Abs": "abs", "Min": "min", "Max": "max"}


def unsupported(what: str, remedy: str = "use `devito.Operator` for these equations") -> NoReturn:
    raise UnsupportedError(f"pleach.devito does not support {what}", remedy)


def type_of(owner: Any) -> str:
    """The type of a function's elements, or of a scalar. Integer scalars all count as `i64`."""
    try:
        dtype = numpy.dtype(owner.dtype)
    except TypeError:
        unsupported(f"the type of `{owner}`")
    if dtype.kind in "iub" and not getattr(owner, "is_AbstractFunction", False):
        return "i64"
    if dtype.kind not in "if" or dtype.itemsize not in (4, 8):
        unsupported(f"the type {dtype} of `{owner}`")
    return f"{dtype.kind}{8 * dtype.itemsize}"


def _negated(term: Any) -> Any:
    """What a term subtracts, if it starts with a negative number."""
    first, *others = term.args if term.is_Mul else (term,)
    if not (first.is_Number and first.is_negative):
        return None
    return sympy.Mul(*([] if first == -1 and others else [-first]), *others, evaluate=False)


class Term(NamedTuple):
    """An expression, and whether C takes it for an integer."""

    expr: Expr
    is_integer: bool


class Expressions:
    """Translates in the scope of some names. `real` is the type that integers get where they meet real numbers."""

    def __init__(self, arrays: dict[str, Array], names: dict[str, Term], real: str, is_natural: bool):
        self.arrays, self.names, self.real, self.is_natural = arrays, names, real, is_natural
        self._terms: dict[Any, Term] = {}

    def __call__(self, node: Any) -> Expr:
        return self.term(node).expr

    def term(self, node: Any) -> Term:
        if node not in self._terms:
            self._terms[node] = self._translate(sympy.sympify(node))
        return self._terms[node]

    def _translate(self, node: Any) -> Term:
        name = type(node).__name__
        match node:
            case sympy.Indexed():
                return self._element(node)
            case sympy.Symbol():
                return self._symbol(node)
            case sympy.Integer() | sympy.logic.boolalg.BooleanAtom():
                return Term(as_expr(int(node) if node.is_Integer else bool(node)), True)
            case sympy.Rational():
                return Term(as_expr(Fraction(node.p, node.q)), False)
            case sympy.Number() | sympy.NumberSymbol():
                # Devito prints a Float with just the digits that it has, which for stencil weights is nine.
                return Term(as_expr(float(str(node) if node.is_Float else node)), False)
            case ValueLimit():
                return self._limit(node)
            case sympy.Add():
                return self._sum(node)
            case sympy.Mul():
                return self._product(node)
            case sympy.Pow():
                return Term(self._power(*node.args), False)
            case IntDiv() | sympy.Mod():
                return self._division(node)
            case sympy.core.relational.Relational():
                return Term(Expr(node.rel_op, *self._alike(node.args)[0]), True)
            case sympy.And() | sympy.Or():
                return Term(
                    reduce(operator.and_ if isinstance(node, sympy.And) else operator.or_, map(self, node.args)), True
                )
            case sympy.Not():
                return Term(~self(node.args[0]), True)
            case sympy.Piecewise() if node.args[-1].cond == sympy.true:
                return self._choice([piece.cond for piece in node.args[:-1]], [piece.expr for piece in node.args])
            case InlineIf():
                return self._choice([node.cond], [node.true_expr, node.false_expr])
            case Cast() if not node.stars:
                ty = type_of(node)
                if ty == "i64" and numpy.dtype(node.dtype) not in (numpy.int32, numpy.int64):
                    unsupported(f"the cast `{node}`")
                return Term(call(ty, self(node.base)), ty == "i64")
            case SafeInv():
                tiny = float(numpy.finfo(getattr(node.base, "dtype", numpy.float32)).resolution) ** 2
                value, base = self._real(node.val), self._real(node.base)
                return Term(select((value < tiny) | (base < tiny), 0.0, 1 / value), False)
            case sympy.sign():
                value, is_integer = self.term(node.args[0])
                sign = (value > 0) - (value < 0)
                return Term(sign if is_integer else call(self.real, sign), is_integer)
            case sympy.Expr() if name in _TYPE_KEEPING:
                operands, is_integer = self._alike(node.args)
                return Term(call(_TYPE_KEEPING[name], *operands), is_integer)
            case sympy.Function() if name in _REAL_FUNCTIONS:
                return Term(call(_REAL_FUNCTIONS[name], *map(self._real, node.args)), False)
        unsupported(f"`{name}`, in `{node}`")

    def _element(self, node: Any) -> Term:
        function = node.function
        if function.name not in self.arrays:
            unsupported(f"`{function.name}`, which is of the kind `{function.__class__.__base__.__name__}`")
        subscripts = []
        for index, dimension, halo in zip(node.indices, function.dimensions, function._size_nodomain, strict=True):
            # The axis itself wraps, and the array starts at its halo.
            wraps = dimension.is_Stepping and getattr(index, "is_Modulo", False)
            subscripts.append(self(index.offset if wraps else index - halo.left))
        return Term(self.arrays[function.name][tuple(subscripts)], type_of(function)[0] == "i")

    def _symbol(self, node: Any) -> Term:
        if node.name in self.names:
            return self.names[node.name]
        if getattr(node, "is_Modulo", False):
            return Term(self(node.offset) % self(node.modulo), True)
        if getattr(node, "is_Sub", False) or getattr(node, "is_Conditional", False):
            return self.term(node.parent)
        unsupported(f"the symbol `{node}`, which nothing gives a value here")

    def _limit(self, node: Any) -> Term:
        for dtype, limits in limits_mapper.items():
            if node in (limits.min, limits.max):
                is_integer = numpy.issubdtype(dtype, numpy.integer)
                info = numpy.iinfo(dtype) if is_integer else numpy.finfo(dtype)
                return Term(as_expr(info.min if node == limits.min else info.max), is_integer)
        unsupported(f"`{node}`")

    def _real(self, node: Any) -> Expr:
        expr, is_integer = self.term(node)
        return call(self.real, expr) if is_integer and not node.is_Integer else expr

    def _alike(self, nodes: Iterable[Any]) -> tuple[list[Expr], bool]:
        """Operands that are all integers, or all real; and which."""
        nodes = list(nodes)
        is_integer = all(self.term(node).is_integer for node in nodes)
        convert: Callable[[Any], Expr] = self if is_integer else self._real
        return [convert(node) for node in nodes], is_integer

    def _sum(self, node: Any) -> Term:
        terms = sorted(node.args, key=lambda term: (_negated(term) is not None, term.is_Number))
        signs = [position > 0 and _negated(term) is not None for position, term in enumerate(terms)]
        (total, *rest), is_integer = self._alike(_negated(t) if minus else t for t, minus in zip(terms, signs, strict=True))
        for operand, minus in zip(rest, signs[1:], strict=True):
            total = total - operand if minus else total + operand
        return Term(total, is_integer)

    def _product(self, node: Any) -> Term:
        below = [factor for factor in node.args if factor.is_Pow and factor.exp.is_Number and factor.exp.is_negative]
        above = [factor for factor in node.args if factor not in below]
        operands, is_integer = self._alike(above)
        if not below:
            return Term(reduce(operator.mul, operands), is_integer)
        if above and is_integer and all(factor.exp == -1 and self.term(factor.base).is_integer for factor in below):
            remedy = "write `IntDiv`, or make one side real"
            unsupported(f"the division of integers `{node}`, which Devito truncates or not as its options have it", remedy)
        numerator = reduce(operator.mul, map(self._real, above)) if above else as_expr(1)
        return Term(reduce(operator.truediv, (self._power(f.base, -f.exp) for f in below), numerator), False)

    def _power(self, base: Any, exponent: Any) -> Expr:
        value = self._real(base)
        halves = 2 * float(exponent) if exponent.is_Number else 0.5
        if halves not in range(-64, 65):
            return call("pow", value, self._real(exponent))
        root, count = (call("sqrt", value), int(halves)) if halves % 2 else (value, int(halves) // 2)
        return root if count == 1 else root**count

    def _division(self, node: Any) -> Term:
        """C's `/` or `%` of integers, which round toward zero where Pleach's round down."""
        (a, b), is_integer = self._alike(node.args)
        if not is_integer:
            unsupported(f"`{node}`, whose operands are not integers")
        apply = operator.floordiv if isinstance(node, IntDiv) else operator.mod
        if all(map(self._is_natural, node.args)):
            return Term(apply(a, b), True)
        magnitude = apply(abs(a), abs(b))
        return Term(select((a < 0) != (b < 0) if isinstance(node, IntDiv) else a < 0, -magnitude, magnitude), True)

    def _is_natural(self, node: Any) -> bool:
        """Whether an integer is surely not negative."""
        if node.is_Add or node.is_Mul or isinstance(node, IntDiv | sympy.Mod):
            return all(map(self._is_natural, node.args))
        if getattr(node, "is_Dimension", False):
            return self.is_natural and not any(dimension.is_Custom for dimension in node._defines)
        return bool(node.is_Integer and node >= 0) or type(node).__name__ == "SubsamplingFactor"

    def _choice(self, conditions: list[Any], values: list[Any]) -> Term:
        (*choices, result), is_integer = self._alike(values)
        for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
            result = select(self(condition), choice, result)
        return Term(result, is_integer)
