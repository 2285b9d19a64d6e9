"""Writes an operator's loops as a kernel, statement for statement, and calls it with the operator's arguments."""

from __future__ import annotations

from typing import Any

import sympy

from ..builder import Array, Axis, Builder, Range, Ring
from ..expr import Expr, as_expr, call
from .expression import Expressions, Term, type_of, unsupported
from .geometry import Geometry, Size
from .nest import If, Loop, Statement, Store, mentioned, variables, written


class Translation:
    """The kernel of an operator for one geometry."""

    def __init__(self, operator: Any, geometry: Geometry):
        writer = _Writer(operator, geometry)
        self.kernel, self._names = writer.builder.compile(**operator._keywords), writer.arguments

    def call(self, values: dict[str, Any]) -> None:
        """Runs it on the values of the operator's parameters. Its sizes follow from their shapes."""
        self.kernel(**{ours: values[theirs] for theirs, ours in self._names.items()})


class _Writer:
    def __init__(self, operator: Any, geometry: Geometry):
        self.builder = Builder(Builder("_").fresh(operator.name))
        #: The kernel's name for each of the operator's parameters that it takes.
        self.arguments: dict[str, str] = {}
        self._geometry = geometry
        self._real = "f64" if operator._dtype is not None and operator._dtype.__name__ == "float64" else "f32"
        self._local_names: dict[str, str] = {}
        self._sizes: dict[Size, Expr] = {}
        self._arrays: dict[str, Array] = {}
        statements = operator._statements
        self._written = written(statements)
        with self.builder.origin(None):
            names = self._declare(operator.parameters)
            self._variables = variables(statements)
            for symbol in sorted(self._variables, key=str):
                names[symbol.name] = Term(self.builder.temp(self._local(symbol), type_of(symbol)), type_of(symbol) == "i64")
            self._block(statements, names)

    def _declare(self, parameters: Any) -> dict[str, Term]:
        """Declares the arguments, and gives the meaning of each scalar parameter."""
        names = {name: Term(as_expr(value), True) for name, value in self._geometry.constants}
        for name, size in self._geometry.lasts:
            names |= {name: Term(self._size(size) - 1, True), f"{name} + 1": Term(self._size(size), True)}
        self.arguments = {p.name: self.builder.fresh(p.name) for p in parameters if p.name not in names}
        for scalar in (p for p in parameters if not p.is_DiscreteFunction and p.name not in names):
            if not scalar.is_Symbol:
                unsupported(f"the object `{scalar.name}`")
            names[scalar.name] = Term(
                self.builder.scalar(self.arguments[scalar.name], type_of(scalar)), type_of(scalar) == "i64"
            )
        functions = [p for p in parameters if p.is_DiscreteFunction]
        for function, shape in zip(functions, self._geometry.shapes, strict=True):
            axes = map(self._axis, function.dimensions, shape, function._size_nodomain)
            role = "inout" if function.name in self._written else "in"
            self._arrays[function.name] = self.builder.array(role, self.arguments[function.name], type_of(function), [*axes])
        return names

    def _size(self, size: Size) -> Expr:
        if size not in self._sizes:
            self._sizes[size] = self.builder.scalar(self.builder.fresh(f"n{size.dimension}"), "i64")
        return self._sizes[size]

    def _axis(self, dimension: Any, length: int | Size, halo: Any) -> Axis:
        if isinstance(length, int):
            return Ring(length) if dimension.is_Stepping else (-halo.left, length - halo.left)
        return -halo.left, self._size(length) + halo.right if halo.right else self._size(length)

    def _local(self, symbol: Any) -> str:
        if symbol.name not in self._local_names:
            self._local_names[symbol.name] = self.builder.fresh(symbol.name)
        return self._local_names[symbol.name]

    def _expressions(self, names: dict[str, Term], real: str | None = None) -> Expressions:
        return Expressions(self._arrays, names, real or self._real, self._geometry.is_natural)

    def _block(self, statements: list[Statement], outer: dict[str, Term]) -> None:
        names = dict(outer)
        for statement in statements:
            translate = self._expressions(names)
            match statement:
                case Loop(dimension, first, last, is_backward, body):
                    end = names.get(f"{last} + 1") or translate.term(last + 1)
                    indices = Range(translate(first), end.expr, reverse=is_backward)
                    with self.builder.for_(**{self._local(dimension): indices}) as index:
                        aliases = [dimension.name, dimension.root.name] if dimension.is_Sub else [dimension.name]
                        self._block(body, names | dict.fromkeys(aliases, Term(index, True)))
                case If(condition, body):
                    with self.builder.if_(translate(condition)):
                        self._block(body, names)
                case Store():
                    self._store(statement, names)

    def _store(self, store: Store, names: dict[str, Term]) -> None:
        target, ty = store.target, type_of(store.target.function)
        if target.is_Symbol and (target.is_Input or target.name in self.arguments):
            unsupported(f"writing to `{target}`", "write to an element of a Function")
        is_integer = ty[0] == "i"
        translate = self._expressions(names, None if is_integer else ty)
        term = translate.term(store.value)
        if is_integer and store.update and not term.is_integer:
            unsupported(f"updating the integer `{target}` by a real number")
        value = call(ty, term.expr) if is_integer and not term.is_integer else term.expr
        if target.is_Symbol and target not in self._variables:
            value = value if is_integer else call(ty, value)
            names[target.name] = Term(self._name(target, value, store.value), is_integer)
        else:
            self.builder.assign(translate(target), value, store.update)

    def _name(self, symbol: Any, value: Expr, source: Any) -> Expr:
        """Names a value. One of inputs alone, such as a sparse point's cell, is a macro and so needs no place in a tile."""
        if not source.has(sympy.Indexed) or not self._written.isdisjoint(mentioned(source)):
            return self.builder.let(self._local(symbol), value)

        def macro() -> Expr:
            return value

        macro.__name__ = self.builder.fresh(f"{symbol.name}_")  # the suffix keeps it from hiding a function
        return self.builder.define(macro)()
