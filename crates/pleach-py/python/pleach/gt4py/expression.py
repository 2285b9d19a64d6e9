"""OIR's operators and functions, as NumPy computes them.

OIR spells out every conversion but those of a power. Integers have 64 bits in a kernel, so narrower results are wrapped:
`a + b` of two `int8` fields is `i8(a[k, j, i] + b[k, j, i])`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy
from gt4py.cartesian.gtc import common, oir

from ..builder import Builder, type_name
from ..errors import UnsupportedError
from ..expr import Expr, as_expr, call, select

_KEPT = "abs min max sin cos tan sinh cosh tanh sqrt cbrt exp log log10 gamma erf erfc floor ceil trunc round".split()
#: The functions that the language has, with its names for them.
_FUNCTIONS = {name: name for name in _KEPT} | {
    f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
}
#: The functions that give an integer back as it is.
_ROUNDING = ("floor", "ceil", "trunc", "round", "round_away_from_zero")


def refuse(what: str, remedy: str, origin: str | None) -> NoReturn:
    """Names something that has no translation."""
    message = f"Pleach does not support {what}"
    raise UnsupportedError(message, remedy, origin, f"{origin}: {message}; {remedy}" if origin else None)


def origin_of(node: Any) -> str | None:
    """The function that a node comes from, and the line within it."""
    places = (place for part in node.walk_values() if (place := getattr(part, "loc", None)))
    return next((f"{place.filename}:{place.line}" for place in places), None)


def dtype_of(node: Any) -> numpy.dtype[Any]:
    """The type of an expression or a declaration."""
    return numpy.dtype(node.dtype.name.lower())  # type: ignore[no-any-return]


def _convert(value: Expr, dtype: numpy.dtype[Any]) -> Expr:
    return call(type_name(dtype), value)


def _wrapped(value: Expr, node: Any) -> Expr:
    dtype = dtype_of(node)
    return _convert(value, dtype) if dtype.kind == "i" and dtype.itemsize < 8 else value


def _literal(node: Any) -> Expr:
    dtype = dtype_of(node)
    if isinstance(node.value, common.BuiltInLiteral):
        truths = {common.BuiltInLiteral.TRUE: 1, common.BuiltInLiteral.FALSE: 0}
        if node.value not in truths:
            refuse(f"the literal `{node.value}`", "write it as a number", origin_of(node))
        return as_expr(truths[node.value])
    return as_expr(dtype.type(node.value) if dtype.kind == "f" else int(node.value))


def integer_mod(a: Expr, b: Expr) -> Expr:
    return select(b == 0, 0, a % b)


def float_mod(a: Expr, b: Expr) -> Expr:
    rest = call("fmod", a, b)
    return select(rest == 0, select(b < 0, -0.0, 0.0), select((rest < 0) == (b < 0), rest, rest + b))


def round_away(a: Expr) -> Expr:
    return select(a == 0, a, call("floor", abs(a) + 0.5) * select(a < 0, -1.0, 1.0))


class Expressions:
    """Translates expressions, given what translates their names."""

    def __init__(self, builder: Builder, stencil: Any, access: Callable[[Any], Expr]):
        self._access = access
        used = {node.func.value for node in stencil.walk_values().if_isinstance(oir.NativeFuncCall)}
        self._macros: dict[str, Callable[..., Expr]] = {}
        macros: list[tuple[str, Callable[..., Expr]]]
        macros = [("mod", integer_mod), ("mod", float_mod), ("round_away_from_zero", round_away)]
        for function, macro in macros:
            if function in used:
                self._macros[builder.fresh(macro.__name__)] = builder.define(macro)

    def __call__(self, node: Any) -> Expr:
        match node:
            case oir.Literal():
                return _literal(node)
            case oir.FieldAccess() | oir.ScalarAccess() | oir.IteratorAccess():
                return self._access(node)
            case oir.Cast():
                return _convert(self(node.expr), dtype_of(node))
            case oir.UnaryOp(op=common.UnaryOperator.POS):
                return self(node.expr)
            case oir.UnaryOp(op=common.UnaryOperator.NEG):
                return _wrapped(-self(node.expr), node)
            case oir.UnaryOp(op=common.UnaryOperator.NOT):
                return ~self(node.expr)
            case oir.BinaryOp() if node.op != common.ArithmeticOperator.MATMULT:
                return _wrapped(Expr(node.op.value, self._first(node.left, node), self(node.right)), node)
            case oir.TernaryOp():
                return select(self(node.cond), self(node.true_expr), self(node.false_expr))
            case oir.NativeFuncCall():
                return self._function(node, node.func.value, *map(self, node.args))
        refuse(f"the expression `{getattr(node, 'op', type(node).__name__)}`", "write it another way", origin_of(node))

    def _first(self, operand: Any, user: Any) -> Expr:
        """A first operand. Where both may be literals it is given its type, or they would combine as exact fractions."""
        is_typed = user.kind == common.ExprKind.FIELD or dtype_of(operand) != numpy.float64
        return self(operand) if is_typed else call("f64", self(operand))

    def _function(self, node: Any, name: str, *arguments: Expr) -> Expr:
        x, is_float = arguments[0], dtype_of(node.args[0]).kind == "f"
        match name:
            case _ if name in _ROUNDING and not is_float:
                return x
            case _ if name in _FUNCTIONS:
                return _wrapped(call(_FUNCTIONS[name], *arguments), node)
            case "int32" | "int64" | "float32" | "float64":
                return _convert(x, dtype_of(node))
            case "isnan":
                return x != x
            case "isinf":
                return abs(x) == math.inf
            case "isfinite":
                return abs(x) < math.inf
            case "round_away_from_zero":
                return self._macros["round_away"](x)
            case "mod":
                return self._macros["float_mod" if is_float else "integer_mod"](*arguments)
            case "pow":
                return self._power(node, *arguments)
        refuse(f"the function `{name}`", "write it with other functions", origin_of(node))

    def _power(self, node: Any, base: Expr, exponent: Expr) -> Expr:
        dtype, written = numpy.result_type(*map(dtype_of, node.args)), node.args[1]
        is_count = isinstance(written, oir.Literal) and dtype_of(written).kind == "i" and int(written.value) >= 0
        if is_count:
            return _wrapped(_convert(base, dtype) ** exponent, node)
        if dtype.kind != "f":
            refuse("a power of integers whose exponent is not a literal of 0 or more", "make one a float", origin_of(node))
        return call("pow", _convert(base, dtype), _convert(exponent, dtype))
