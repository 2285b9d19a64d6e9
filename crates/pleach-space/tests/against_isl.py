"""Checks every operation on seeded random sets and relations against isl.

Operands go to the `calculator` example as text, half of them as isl prints them, and isl reads each answer back.

    cargo build -p pleach-space --example calculator
    python crates/pleach-space/tests/against_isl.py target/debug/examples/calculator --seeds 0 40
"""

import argparse
import random
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import islpy as isl

Union = Any  # isl.UnionSet or isl.UnionMap
READERS: dict[str, Callable[[str], Union]] = {"set": isl.UnionSet, "map": isl.UnionMap}
TUPLES = [("S[{}, {}]", 2), ("S[{}, {}]", 2), ("S[{}, {}]", 2), ("[{}]", 1), ("T[]", 0), ("W[[{}] -> A[{}]]", 2)]
MOST_GIVEN_UP = 0.01


class Writer:
    """Writes random texts that use all of the notation."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.fresh = 0

    def term(self, names: list[str], depth: int) -> str:
        name, number = self.random.choice(names), self.random.randint(2, 4)
        if depth == 0 or self.random.random() < 0.8:
            return self.random.choice([name, name, name, name, f"{number}{name}", f"{name} * {number}"])
        a, b = self.sum(names, depth - 1), self.sum(names, 0)
        rounded = [f"floor(({a})/{number})", f"ceil(({a})/{number})", f"floord({a}, {number})", f"({a})//{number}"]
        return self.random.choice([*rounded, f"({a}) mod {number}", f"2{name} % {number}", f"min({a}, {b})"])

    def sum(self, names: list[str], depth: int) -> str:
        terms = [self.term(names, depth) for _ in range(self.random.randint(1, 2))]
        if self.random.random() < 0.5:
            terms.append(str(self.random.randint(0, 5)))
        return "".join(self.random.choice([" + ", " - "]) + term for term in terms).removeprefix(" + ").strip()

    def condition(self, names: list[str], depth: int) -> str:
        a, b, c = self.sum(names, 1), self.sum(names, 0), self.sum(names, 0)
        if depth == 0 or self.random.random() < 0.7:
            plain = f"{a} {self.random.choice(['<', '<=', '<=', '>', '>=', '>=', '=', '!='])} {b}"
            return self.random.choice(
                [plain, plain, plain, f"{b} <= {a} < {c} + 4", f"{a}, {b} <= {c}", f"{a} >= max({b}, {c})"]
            )
        self.fresh += 1
        new, number = f"e{self.fresh}", self.random.randint(2, 3)
        x, y, inner = (self.condition(scope, depth - 1) for scope in (names, names, [*names, new]))
        hidden = [f"exists ({new} : {b} = {number}{new} and {inner})", f"(exists {new} = floor(({b})/{number}) : {inner})"]
        return self.random.choice([f"({x} or {y})", f"not ({x})", f"({x} implies {y})", *hidden])

    def part(self, params: list[str], tuples: int) -> str:
        names, spelled, conditions = list(params), [], []
        for side in range(tuples):
            pattern, arity = self.random.choice(TUPLES)
            coordinates = []
            for name in ["i" + "'" * side, "j" + "'" * side][:arity]:
                if self.random.random() < 0.15:
                    coordinates.append(self.random.choice(["", f"{name} = "]) + f"{self.sum(names, 1)} + 0")
                    continue
                coordinates.append(name)
                if self.random.random() < 0.93:
                    conditions.append(f"{self.random.randint(-3, 1)} <= {name} <= {self.random.choice([*names, '4', '7'])}")
                names.append(name)
            spelled.append(pattern.format(*coordinates))
        conditions += [self.condition(names, 1) for _ in range(self.random.randint(0, 4 - tuples) // 2 + (tuples < 2))]
        return f"{' -> '.join(spelled)} : {' and '.join(conditions) or 'true'}"

    def union(self, tuples: int) -> str:
        params = self.random.choice([["n"], ["n"], ["n", "m"], ["m", "n"]])
        parts = [self.part(params, tuples) for _ in range(self.random.randint(1, 3) if tuples else 1)]
        text = f"[{', '.join(params)}] -> {{ {'; '.join(parts)} }}"
        return str([isl.Set, isl.UnionSet, isl.UnionMap][tuples](text)) if self.random.random() < 0.5 else text


@dataclass
class Check:
    """A line for the calculator, and the test of its answer."""

    fields: list[str]
    accepts: Callable[[str], bool]


def parts(for_each: Callable[[Callable[[Any], None]], None]) -> list[Any]:
    found: list[Any] = []
    for_each(found.append)
    return found


def equals(expected: Union) -> Callable[[str], bool]:
    return lambda answer: bool(type(expected)(answer).is_equal(expected))


def says(expected: bool) -> Callable[[str], bool]:
    return lambda answer: answer == str(expected).lower()


def is_extremum(whole: Union, least: bool, read: Callable[[str], Union]) -> Callable[[str], bool]:
    """isl refuses a union in which any piece is unbounded. There the answer is held against the definition."""

    def accepts(answer: str) -> bool:
        try:
            best = whole.lexmin() if least else whole.lexmax()
        except isl.Error:
            pairs = whole if isinstance(whole, isl.UnionMap) else isl.UnionMap.from_range(whole)
            best = isl.UnionMap("{ }")
            for part in parts(pairs.foreach_map):
                later = (isl.Map.lex_lt if least else isl.Map.lex_gt)(part.get_space().range())
                first = part.subtract(part.apply_range(later))
                if not first.domain().is_equal(part.domain()):
                    return "has no bound" in answer
                best = best.union(first)
            best = best if isinstance(whole, isl.UnionMap) else best.range()
        return bool(read(answer).is_equal(best))

    return accepts


def shared_checks(kind: str, x: str, y: str, values: str) -> Iterator[Check]:
    read = READERS[kind]
    a, b = read(x), read(y)
    as_map = (lambda union: union) if kind == "map" else isl.UnionMap.from_range
    at = a.get_space().find_dim_by_name(isl.dim_type.param, "n")

    def is_sample(answer: str) -> bool:
        return bool(read(answer).is_subset(a) and read(answer).is_empty() == a.is_empty())

    def read_function(text: str) -> Union:
        """isl's functions have one value at a point, so values in several tuples can only be read as a relation."""
        if kind == "set" or not read(text).is_single_valued():
            return read(text)
        return isl.UnionMap.from_union_pw_multi_aff(isl.UnionPwMultiAff(text))

    rejoined = str(a.subtract(b).union(a.intersect(b)))
    for fields, accepts in [
        (["print", x], equals(a)),
        (["union", x, y], equals(a.union(b))),
        (["intersect", x, y], equals(a.intersect(b))),
        (["intersect_params", x, values], equals(a.intersect_params(isl.Set(values)))),
        (["subtract", x, y], equals(a.subtract(b))),
        (["gist", x, y], lambda answer: bool(read(answer).intersect(b).is_equal(a.intersect(b)))),
        (["coalesce", rejoined], equals(a)),
        (["is_empty", x], says(a.is_empty())),
        (["is_subset", x, y], says(a.is_subset(b))),
        (["is_equal", x, y], says(a.is_equal(b))),
        (["is_equal", x, rejoined], says(True)),
        (["sample", x], is_sample),
        (["param_values", x], equals(a.params())),
        (
            ["project_out_param", x, "n"],
            lambda s: as_map(read(s)).is_equal(as_map(a).project_out(isl.dim_type.param, at, 1)),
        ),
        (["lexmin", x], is_extremum(a, True, read)),
        (["lexmax", x], is_extremum(a, False, read)),
        (["lexmin_function", x], is_extremum(a, True, read_function)),
        (["lexmax_function", x], is_extremum(a, False, read_function)),
    ]:
        yield Check([f"{kind} {fields[0]}", *fields[1:]], accepts)


def checks(seed: int) -> Iterator[Check]:
    values, s, t, f, g = map(Writer(seed).union, [0, 1, 1, 2, 2])
    yield from shared_checks("set", s, t, values)
    yield from shared_checks("map", f, g, values)
    points, first, second = isl.UnionSet(s), isl.UnionMap(f), isl.UnionMap(g)
    rests = isl.UnionSet("{ }")
    for part in parts(points.foreach_set):
        rests = rests.union(
            part.flatten().project_out(isl.dim_type.set, 0, min(1, part.dim(isl.dim_type.set))).reset_tuple_id()
        )
    for fields, expected in [
        (["set apply", s, f], points.apply(first)),
        (["set identity", s], points.identity()),
        (["set product", s, t], isl.UnionMap.from_domain_and_range(points, isl.UnionSet(t))),
        (["set project_out", s, "0"], rests),
        (["set unwrap_pairs", str(first.wrap())], first),
        (["map inverse", f], first.reverse()),
        (["map domain", f], first.domain()),
        (["map range", f], first.range()),
        (["map deltas", f], first.deltas()),
        (["map wrap_pairs", f], first.wrap()),
        (["map then", f, g], first.apply_range(second)),
        (["map lex_less", f, g], first.lex_lt_union_map(second)),
        (["map intersect_domain", f, s], first.intersect_domain(points)),
        (["map intersect_range", f, s], first.intersect_range(points)),
    ]:
        yield Check(fields, equals(expected))


def verdict(check: Check, answer: str) -> str:
    if "the integer solver" in answer or "too large" in answer:
        return "gave up"
    try:
        return "right" if check.accepts(answer) else "wrong"
    except isl.Error:
        return "wrong"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("calculator", help="the built example")
    parser.add_argument("--seeds", nargs=2, type=int, default=[0, 40], metavar=("FIRST", "END"))
    arguments = parser.parse_args()
    tally: Counter[str] = Counter()
    for seed in range(*arguments.seeds):
        batch = list(checks(seed))
        lines = ["\t".join(check.fields) for check in batch]
        run = subprocess.run([arguments.calculator], input="\n".join(lines), stdout=subprocess.PIPE, text=True, check=True)
        for check, line, answer in zip(batch, lines, run.stdout.splitlines(), strict=True):
            outcome = verdict(check, answer)
            tally[outcome] += 1
            if outcome != "right":
                print(f"seed {seed}, {outcome}: {line}\n    {answer}", flush=True)
    print(", ".join(f"{tally[outcome]} {outcome}" for outcome in ["right", "gave up", "wrong"]))
    return int(tally["wrong"] > 0 or tally["gave up"] > MOST_GIVEN_UP * tally.total())


if __name__ == "__main__":
    sys.exit(main())
