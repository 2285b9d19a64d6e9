"""Writes a kernel from Python, one call or `with` block for each line of the language.

>>> k = Builder("slope")
>>> n = k.scalar("n", "i64")
>>> a, b = k.input("a", "f64", [(-1, n)]), k.output("b", "f64", [n])
>>> with k.forall(i=n) as i:
...     b[i] = a[i] - a[i - 1]
>>> k.compile()
<pleach.Kernel slope>

The builder only makes the JSON form. Every check is made by `compile`, and names the Python line at fault.
"""

from __future__ import annotations

import enum
import inspect
import itertools
import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from types import EllipsisType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy
from numpy.typing import DTypeLike

from ._native import is_name
from .errors import KernelError
from .expr import Expr, Operand, as_expr, call, name
from .kernel import Kernel, Keywords

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


@dataclass(frozen=True)
class Stream:
    """A stream, for `Builder.push` and `Builder.consume`."""

    name: str


@dataclass(frozen=True)
class Range:
    """The indices `lo`, `lo + step`, … below `hi`; with `reverse`, the same ones backwards."""

    lo: Operand
    hi: Operand
    step: Operand | None = None
    reverse: bool = False


@dataclass(frozen=True)
class Ring:
    """An axis that takes any integer, and stores it at its remainder by `length`."""

    length: int


class _Auto(enum.Enum):
    AUTO = "auto"


#: The axis of a temp that has whatever indices later statements read.
AUTO = _Auto.AUTO

Axis: TypeAlias = "Operand | tuple[Operand, Operand] | Ring | _Auto"
Indices: TypeAlias = "Operand | tuple[Operand, Operand] | Range"
Subscripts: TypeAlias = "Operand | slice | tuple[Operand | slice, ...] | EllipsisType"


def _json(value: Operand) -> Any:
    return as_expr(value).to_json()


def type_name(ty: str | DTypeLike) -> str:
    """The language's name of a type, which is given by that name or as a dtype."""
    if isinstance(ty, str) and ty in ("f32", "f64", "i8", "i16", "i32", "i64"):
        return ty
    dtype = numpy.dtype(ty)
    return "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"


def _axis(axis: Axis) -> Any:
    match axis:
        case _Auto():
            return "auto"
        case Ring(length):
            return {"ring": _json(length)}
        case tuple():
            return {"range": [_json(bound) for bound in axis]}
    return {"length": _json(axis)}


def _range(index: str, indices: Indices) -> dict[str, Any]:
    if not isinstance(indices, Range):
        indices = Range(*indices) if isinstance(indices, tuple) else Range(0, indices)
    step = None if indices.step is None else _json(indices.step)
    return {"index": index, "lo": _json(indices.lo), "hi": _json(indices.hi), "step": step, "reverse": indices.reverse}


def _declaration(name: str, ty: str | DTypeLike, axes: Sequence[Axis]) -> dict[str, Any]:
    return {"name": name, "type": type_name(ty), "axes": [_axis(axis) for axis in axes]}


def _subscripts(key: Subscripts) -> tuple[Any, ...]:
    return () if key is ... else key if isinstance(key, tuple) else (key,)


class _Update(Expr):
    """The value of `a[i] += x`, which Python then stores in `a[i]`."""

    __slots__ = ()


def _update(symbol: str) -> Callable[[Element, Operand], Expr]:
    return lambda self, value: _Update(symbol, self, value)


class Element(Expr):
    """`array[subscripts]`. With slices it is a region, which only an opaque statement takes."""

    __slots__ = ("array", "key")

    def __init__(self, array: Array, key: Subscripts):
        subscripts = [0 if isinstance(subscript, slice) else subscript for subscript in _subscripts(key)]
        super().__init__("element", array, *subscripts)
        self.array, self.key = array, key

    def to_json(self) -> Any:
        if any(isinstance(subscript, slice) for subscript in _subscripts(self.key)):
            raise TypeError(f"a slice of `{self.array.name}` is no value; loop over it with `forall`")
        return super().to_json()

    __iadd__, __isub__, __imul__, __itruediv__ = _update("+"), _update("-"), _update("*"), _update("/")


class Array(Expr):
    """An array argument or a temp. `a[i] = x` and `a[i] += x` add statements; `a[...]` is a lone element."""

    __slots__ = ("name", "_builder")

    def __init__(self, builder: Builder, name: str):
        super().__init__(name)
        self.name, self._builder = name, builder

    def __getitem__(self, key: Subscripts) -> Element:
        return Element(self, key)

    def __setitem__(self, key: Subscripts, value: Operand) -> None:
        if isinstance(value, _Update):
            target, operand = value._operands
            if isinstance(target, Element) and target.array is self and target.key is key:
                return self._builder.assign(target, operand, value._head)
        self._builder.assign(self[key], value)

    # Without this, Python would iterate over subscripts 0, 1, … for ever.
    __iter__ = None

    def _updated(self, symbol: str, value: Operand) -> Self:
        self._builder.assign(self, value, symbol)
        return self

    def __iadd__(self, value: Operand) -> Self:
        return self._updated("+", value)

    def __isub__(self, value: Operand) -> Self:
        return self._updated("-", value)

    def __imul__(self, value: Operand) -> Self:
        return self._updated("*", value)

    def __itruediv__(self, value: Operand) -> Self:
        return self._updated("/", value)


def _regions(effect: str, regions: Sequence[Element | Array]) -> Iterator[dict[str, Any]]:
    for region in (region[...] if isinstance(region, Array) else region for region in regions):
        subscripts = _subscripts(region.key)
        if any(isinstance(s, slice) and s.step is not None for s in subscripts):
            raise TypeError(f"a region of `{region.array.name}` has a step; give its bounds alone")
        at = [
            {"range": [_json(s.start), _json(s.stop)]} if isinstance(s, slice) else {"index": _json(s)} for s in subscripts
        ]
        yield {"effect": effect, "array": region.array.name, "at": at}


class Builder:
    """A kernel under construction. Arguments come in the order of their declaration, which may happen at any time."""

    def __init__(self, name: str):
        self._name = name
        self._arguments: list[dict[str, Any]] = []
        self._preamble: list[dict[str, Any]] = []
        self._blocks: list[list[dict[str, Any]]] = [[]]
        self._origins: list[str | None] = []
        self._taken: set[str] = set()

    def fresh(self, hint: str) -> str:
        """A valid name like `hint` that this method has not given before, for a front end whose names are its users'."""
        stem = "".join(letter if is_name(f"_{letter}") else "_" for letter in hint)
        stem = stem if is_name(f"{stem}_") else f"_{stem}"
        candidates = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(1)))
        found = next(text for text in candidates if is_name(text) and text not in self._taken)
        self._taken.add(found)
        return found

    def scalar(self, name: str, ty: str | DTypeLike) -> Expr:
        """Declares a scalar argument. A type is the language's name, such as `"f32"` or `"i8"`, or a dtype."""
        self._arguments.append(_declaration(name, ty, ()))
        return Expr(name)

    def array(
        self,
        role: str,
        name: str,
        ty: str | DTypeLike,
        axes: Sequence[Axis] = (),
        *,
        order: Sequence[int] = (),
        strides: Sequence[Operand] = (),
        align: int | None = None,
    ) -> Array:
        """Declares an `"in"`, `"out"` or `"inout"` array. An axis is a length, `(lo, hi)` or a `Ring`."""
        layout = {"order": list(order), "strides": [_json(stride) for stride in strides], "align": align}
        self._arguments.append({**_declaration(name, ty, axes), "role": role, **layout})
        return Array(self, name)

    def input(self, name: str, ty: str | DTypeLike, axes: Sequence[Axis] = ()) -> Array:
        """Declares an array that the kernel only reads."""
        return self.array("in", name, ty, axes)

    def output(self, name: str, ty: str | DTypeLike, axes: Sequence[Axis] = ()) -> Array:
        """Declares an array that the kernel reads only where it has written."""
        return self.array("out", name, ty, axes)

    def inout(self, name: str, ty: str | DTypeLike, axes: Sequence[Axis] = ()) -> Array:
        """Declares an array that the kernel reads and writes."""
        return self.array("inout", name, ty, axes)

    def temp(self, name: str, ty: str | DTypeLike, axes: Sequence[Axis] = ()) -> Array:
        """Declares scratch, at the top of the kernel. Its axes may be `AUTO`."""
        self._add("temp", _declaration(name, ty, axes), self._preamble)
        return Array(self, name)

    def stream(self, name: str, ty: str | DTypeLike) -> Stream:
        """Declares a stream, at the top of the kernel."""
        self._add("stream", _declaration(name, ty, ()), self._preamble)
        return Stream(name)

    def assume(self, condition: Operand) -> None:
        """States a fact about the integer arguments, which is checked at entry."""
        self._add("assume", _json(condition), self._preamble)

    def assign(self, target: Expr, value: Operand, update: str | None = None) -> None:
        """Stores a value, or applies the update `"+"`, `"-"`, `"*"`, `"/"`, `"min"` or `"max"`."""
        self._add("assign", {"target": _json(target), "update": update, "value": _json(value)})

    def let(self, name: str, value: Operand) -> Expr:
        """Names the value that an expression has now, until the end of the block."""
        self._add("let", {"name": name, "value": _json(value)})
        return Expr(name)

    def define(self, function: Callable[..., Operand]) -> Callable[..., Expr]:
        """As a decorator, makes a `def` of a function that computes an expression from expressions and arrays."""
        parameters = list(inspect.signature(function).parameters)
        value = function(*(Array(self, parameter) for parameter in parameters))
        self._add("def", {"name": function.__name__, "parameters": parameters, "value": _json(value)})
        return lambda *arguments: call(function.__name__, *arguments)

    def for_(self, /, **ranges: Indices) -> AbstractContextManager[Any]:
        """Nested loops, as in `with k.for_(t=nt, i=(1, n)) as (t, i)`. One loop gives its index alone."""
        return self._loop("for", ranges)

    def forall(self, /, **ranges: Indices) -> AbstractContextManager[Any]:
        """Like `for_`, but each statement covers the whole domain before the next begins."""
        return self._loop("forall", ranges)

    def sweep(self, /, **ranges: Indices) -> AbstractContextManager[Any]:
        """Like `for_`, in the direction that lets reads see the loop's writes."""
        return self._loop("sweep", ranges)

    def index(self, text: str) -> Expr:
        """An index before its `with` has named it, as in `k.forall(i=n, j=k.index("i"))`."""
        return name(text)

    def while_(self, condition: Operand) -> AbstractContextManager[None]:
        """A block that repeats while the condition holds."""
        return self._inside(self._add("while", {"condition": _json(condition), "body": []})["body"], None)

    def push(self, stream: Stream, value: Operand) -> None:
        """Adds an element to a stream."""
        self._add("push", {"stream": stream.name, "value": _json(value)})

    def consume(
        self,
        element: str,
        stream: Stream,
        *,
        workers: Operand | None = None,
        chunk: Operand | None = None,
        until: Operand | None = None,
    ) -> AbstractContextManager[Expr]:
        """A block that runs for each element of a stream, as in `with k.consume("v", work, workers=4) as v`."""
        clauses = {"workers": workers, "chunk": chunk, "until": until}
        given = {word: _json(value) for word, value in clauses.items() if value is not None}
        consume = self._add("consume", {"element": element, "stream": stream.name, **given, "body": []})
        return self._inside(consume["body"], name(element))

    def if_(self, condition: Operand) -> AbstractContextManager[None]:
        """A block that runs if the condition holds."""
        return self._branch(condition, self._blocks[-1])

    def elif_(self, condition: Operand) -> AbstractContextManager[None]:
        """`else if`, straight after an `if_` or `elif_` block."""
        return self._branch(condition, self._otherwise())

    def else_(self) -> AbstractContextManager[None]:
        """`else`, straight after an `if_` or `elif_` block."""
        return self._inside(self._otherwise(is_last=True), None)

    def opaque(
        self,
        name: str,
        *,
        reads: Sequence[Element | Array] = (),
        writes: Sequence[Element | Array] = (),
        may_write: Sequence[Element | Array] = (),
        cost: int | None = None,
        sync: bool = False,
    ) -> None:
        """An opaque statement or a sync, with regions such as `a[i - 1 : i + 2]`. Such a kernel is for `emit`."""
        regions = [*_regions("reads", reads), *_regions("writes", writes), *_regions("may_write", may_write)]
        self._add("sync" if sync else "opaque", {"name": name, "regions": regions, "cost": cost})

    @contextmanager
    def origin(self, place: str | None) -> Iterator[None]:
        """Says where the statements of a block come from, in place of the Python lines that add them."""
        self._origins.append(place)
        try:
            yield
        finally:
            self._origins.pop()

    def to_json(self) -> str:
        """The kernel so far, unchecked."""
        body = self._preamble + self._blocks[0]
        try:
            return json.dumps({"version": 1, "name": self._name, "arguments": self._arguments, "body": body})
        except RecursionError:
            raise KernelError("the kernel's blocks nest too deeply", "join conditions with `&`") from None

    def compile(self, **options: Unpack[Keywords]) -> Kernel:
        """Checks the kernel."""
        return Kernel(self.to_json(), "<builder>", True, **options)

    def _add(self, kind: str, content: Any, block: list[dict[str, Any]] | None = None) -> Any:
        origin = self._origins[-1] if self._origins else _caller()
        (self._blocks[-1] if block is None else block).append({kind: content, "origin": origin})
        return content

    @contextmanager
    def _inside(self, block: list[dict[str, Any]], result: Any) -> Iterator[Any]:
        self._blocks.append(block)
        try:
            yield result
        finally:
            self._blocks.pop()

    def _loop(self, kind: str, ranges: dict[str, Indices]) -> AbstractContextManager[Any]:
        loop = self._add(kind, {"ranges": [_range(*named) for named in ranges.items()], "body": []})
        indices = tuple(map(name, ranges))
        return self._inside(loop["body"], indices[0] if len(indices) == 1 else indices)

    def _branch(self, condition: Operand, block: list[dict[str, Any]]) -> AbstractContextManager[None]:
        return self._inside(self._add("if", {"condition": _json(condition), "then": []}, block)["then"], None)

    def _otherwise(self, is_last: bool = False) -> list[dict[str, Any]]:
        """A new `else` block for the last `if` of the chain that the current block ends with."""
        block = self._blocks[-1]
        while block and "if" in block[-1]:
            choice = block[-1]["if"]
            if "else" not in choice:
                return choice.setdefault("else", _LastBlock() if is_last else [])  # type: ignore[no-any-return]
            block = choice["else"]
            if isinstance(block, _LastBlock):
                break
        raise KernelError("`else` follows no `if`", "put it straight after an `if_` or `elif_` block")


class _LastBlock(list[dict[str, Any]]):
    """The block of an `else_`, which ends its chain."""


def _caller() -> str | None:
    """The nearest line on the stack outside this file."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename == __file__:
        frame = frame.f_back
    return frame and f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
