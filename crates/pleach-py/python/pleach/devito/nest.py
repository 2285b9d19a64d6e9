"""Devito's loop tree, reduced to loops, conditions and stores of SymPy expressions."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import sympy
from devito.ir import Backward
from devito.ir.equations import OpMax, OpMin
from devito.ir.iet import Conditional, Expression, HaloSpot, Iteration, List
from devito.ir.iet.nodes import CallableBody
from devito.mpi.reduction_scheme import DistReduce
from devito.symbolics import retrieve_indexed

from .expression import unsupported


@dataclass(frozen=True)
class Loop:
    dimension: Any
    first: Any
    last: Any
    is_backward: bool
    body: list[Statement]


@dataclass(frozen=True)
class If:
    condition: Any
    body: list[Statement]


@dataclass(frozen=True)
class Store:
    target: Any
    value: Any
    update: str | None = None


Statement: TypeAlias = Loop | If | Store


def read_nest(node: Any) -> list[Statement]:
    """The statements of a node of Devito's tree, or of a tuple of nodes."""
    return _without_repeats(_sum_in_place(list(_read(node))))


def _read(node: Any) -> Iterator[Statement]:
    match node:
        case tuple() | list():
            for child in node:
                yield from _read(child)
        case Iteration() if node.step != 1:
            unsupported(f"the step of the dimension `{node.dim}`")
        case Iteration():
            if body := read_nest(node.nodes):
                first, last = node.symbolic_bounds
                yield Loop(node.dim, first, last, node.direction is Backward, body)
        case Conditional() if not node.else_body:
            yield If(node.condition, read_nest(node.then_body))
        case Expression():
            # On one process, a reduction across processes has nothing left to do.
            if not isinstance(node.expr.rhs, DistReduce):
                yield _store(node.expr)
        case List() | CallableBody() | HaloSpot():
            yield from _read(node.body)
        case _:
            unsupported(f"a node of the kind `{type(node).__name__}`")


def _store(equation: Any) -> Store:
    target, value = equation.args
    if equation.is_Increment:
        return Store(target, value, "+")
    for operation, function, update in ((OpMax, sympy.Max, "max"), (OpMin, sympy.Min, "min")):
        if equation.operation is operation and isinstance(value, function) and target in value.args:
            return Store(target, function(*(arg for arg in value.args if arg != target), evaluate=False), update)
    return Store(target, value)


def stores(block: list[Statement]) -> Iterator[Store]:
    """Every store in a block, at any depth."""
    for statement in block:
        yield from [statement] if isinstance(statement, Store) else stores(statement.body)


def written(block: list[Statement]) -> set[str]:
    """The names of the functions and scalars that a block stores to."""
    return {store.target.function.name for store in stores(block)}


def mentioned(expression: Any) -> set[str]:
    """The names of the functions and scalars that an expression reads."""
    return {part.name for part in (*expression.free_symbols, *retrieve_indexed(expression, deep=True))}


def _without_repeats(block: list[Statement]) -> list[Statement]:
    """Says once what Devito repeats for each field that a point is injected into: the point's cell, and its guard."""
    kept: list[Statement] = []
    for statement in block:
        match statement, kept[-1:]:
            case Store(target, value, None), _ if target.is_Symbol and statement in kept:
                since = kept[kept.index(statement) + 1 :]
                if target.name not in mentioned(value) and written(since).isdisjoint({target.name, *mentioned(value)}):
                    continue
            case If(condition, body), [If(earlier, first)] if condition == earlier:
                if written(first).isdisjoint(mentioned(condition)):
                    kept[-1] = If(condition, first + body)
                    continue
        kept.append(statement)
    return kept


def _sum_in_place(block: list[Statement]) -> list[Statement]:
    """Writes each interpolation as a sum into the sparse function, which is what it says.

    Devito spells it `sum = 0; for r { sum += e }; rec[t, p] = sum`, for the sake of its own threads.
    """
    for start in reversed(range(len(block))):
        match block[start : start + 4]:
            case [Store(total, zero, None), Loop() as loop, Store(copy, value, None), Store(target, addend, "+")] if (
                copy.is_Symbol and (value, addend) == (total, copy)
            ):
                length, opening = 4, []
            case [Store(total, zero, None), Loop() as loop, Store(target, value, None), *_] if value == total:
                length, opening = 3, [Store(target, zero)]
            case _:
                continue
        function = target.function
        if function.is_SparseFunction and total.name == f"sum{function.name}" and zero.is_zero:
            if all(function.name not in mentioned(store.value) for store in stores(loop.body)):
                block[start : start + length] = [*opening, _retargeted(loop, total, target)]
    return block


def _retargeted(statement: Statement, old: Any, new: Any) -> Statement:
    if isinstance(statement, Store):
        return replace(statement, target=new) if statement.target == old else statement
    return replace(statement, body=[_retargeted(inner, old, new) for inner in statement.body])


def variables(block: list[Statement]) -> set[Any]:
    """The scalars that no `let` can stand for: they are updated, or set in one block and used outside it."""
    found, stored = set(), {store.target for store in stores(block) if store.target.is_Symbol}

    def visit(block: list[Statement], outer: set[Any]) -> None:
        own: set[Any] = set()
        for statement in block:
            match statement:
                case Store(target, value):
                    used = [value] if target.is_Symbol else [value, *target.indices]
                case Loop(_, first, last):
                    used = [first, last]
                case If(condition):
                    used = [condition]
            found.update(stored.intersection(symbol for part in used for symbol in part.free_symbols) - outer - own)
            if not isinstance(statement, Store):
                visit(statement.body, outer | own)
            elif statement.target.is_Symbol:
                (found if statement.update or statement.target in outer else own).add(statement.target)

    if stored:
        visit(block, set())
    return found
