"""The builder's expressions: trees that Python's operators make, and their JSON form.

`a[i] - 1` becomes `[{"element": ["a", "i"]}, "-", 1]`. Nothing is typed or simplified here.
"""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NoReturn, TypeAlias

import numpy

from .errors import KernelError

Operand: TypeAlias = "Expr | int | float | Fraction | numpy.number[Any] | numpy.bool_"

#: How many operations an expression has once its shared parts are written out.
MAX_SIZE = 2_000_000
#: How deeply an expression nests; the same limit as in every other form of a kernel.
MAX_DEPTH = 256

#: The operators that chain from the left, by their precedence.
_LEVELS = {"or": 0, "and": 1, "+": 2, "-": 2, "*": 3, "/": 3, "//": 3, "%": 3}


def _operator(symbol: str, is_reflected: bool = False) -> Callable[[Expr, Operand], Expr]:
    def method(self: Expr, other: Operand) -> Expr:
        return Expr(symbol, other, self) if is_reflected else Expr(symbol, self, other)

    return method


class Expr:
    """An expression of the kernel language. `&`, `|` and `~` stand for `and`, `or` and `not`."""

    __slots__ = ("_head", "_operands", "_size", "_depth")
    # NumPy's scalars then leave an operation to the reflected method here.
    __array_ufunc__ = None

    def __init__(self, head: Any, *operands: Operand):
        """`head` is an operator or a key of the JSON form; without operands, it is the whole JSON of a leaf."""
        self._head, self._operands = head, tuple(map(as_expr, operands))
        self._size: int = 1 + sum(operand._size for operand in self._operands)
        depths = [operand._depth + (position > 0 or not self._chains()) for position, operand in enumerate(self._operands)]
        self._depth: int = max(depths, default=0)
        if self._size > MAX_SIZE or self._depth > MAX_DEPTH:
            limit = (
                f"has more than {MAX_SIZE} operations" if self._size > MAX_SIZE else f"nests deeper than {MAX_DEPTH} levels"
            )
            raise KernelError(f"the expression {limit}", "name some of its parts with `let`")

    def _chains(self) -> bool:
        """Whether the first operand is a run of operators that this one continues."""
        first = self._operands[0]
        return self._head in _LEVELS and bool(first._operands) and _LEVELS.get(first._head) == _LEVELS[self._head]

    def to_json(self) -> Any:
        """The expression in the JSON form of a kernel, as lists and dicts."""
        if not self._operands:
            return self._head
        if self._head in ("neg", "not"):
            return {self._head: self._operands[0].to_json()}
        if self._head in ("element", "call"):
            return {self._head: [operand.to_json() for operand in self._operands]}
        link, backwards = self, [self._operands[1].to_json(), self._head]
        while link._chains():
            link = link._operands[0]
            backwards += [link._operands[1].to_json(), link._head]
        return [link._operands[0].to_json(), *reversed(backwards)]

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __pow__, __rpow__ = _operator("**"), _operator("**", True)
    __and__, __rand__ = _operator("and"), _operator("and", True)
    __or__, __ror__ = _operator("or"), _operator("or", True)
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")

    def __eq__(self, other: Operand) -> Expr:  # type: ignore[override]
        return Expr("==", self, other)

    def __ne__(self, other: Operand) -> Expr:  # type: ignore[override]
        return Expr("!=", self, other)

    def __neg__(self) -> Expr:
        return Expr("neg", self)

    def __pos__(self) -> Expr:
        return self

    def __invert__(self) -> Expr:
        return Expr("not", self)

    def __abs__(self) -> Expr:
        return call("abs", self)

    def __bool__(self) -> NoReturn:
        raise TypeError("an expression has no truth value until the kernel runs; use `&`, `|`, `~`, `select` or `if_`")

    def __repr__(self) -> str:
        return f"Expr({self.to_json()!r})"


def as_expr(value: Operand) -> Expr:
    """An expression, or the literal for a number. A `Fraction` stays exact, and a NumPy `float32` keeps its type."""
    match value:
        case Expr():
            return value
        case numbers.Integral() | numpy.bool_():
            return Expr({"int": str(int(value))})
        case Fraction():
            return as_expr(value.numerator) / value.denominator
        case numpy.floating() if value.itemsize == 4:
            return call("f32", float(value))
        case numbers.Real() if math.isfinite(value):
            return Expr({"real": repr(float(value))})
        case numbers.Real():
            return as_expr(0 if math.isnan(value) else int(math.copysign(1, value))) / 0
    raise TypeError(f"a value of type `{type(value).__name__}` is no expression; use numbers and what the builder gives")


def name(text: str) -> Expr:
    """A bare name."""
    if not isinstance(text, str):
        raise TypeError(f"a name is a string, not {text!r}")
    return Expr(text)


def call(function: str, *arguments: Operand) -> Expr:
    """A function of the language, such as `call("sqrt", x)` or the conversion `call("i64", x)`."""
    return Expr("call", name(function), *arguments)


def select(condition: Operand, then: Operand, otherwise: Operand) -> Expr:
    """`then` if the condition holds, else `otherwise`. Only the chosen one is evaluated."""
    return call("select", condition, then, otherwise)


def minimum(*values: Operand) -> Expr:
    """The least of two or more values."""
    return call("min", *values)


def maximum(*values: Operand) -> Expr:
    """The greatest of two or more values."""
    return call("max", *values)
