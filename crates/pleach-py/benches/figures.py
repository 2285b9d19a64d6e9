"""Measures the figures of docs/python.md, with a release build of the package installed."""

import argparse
import os
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pleach

PEERS = Path(__file__).parents[2] / "pleach" / "benches" / "peers"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def overhead() -> None:
    """Calls that have next to nothing to compute."""
    for count in (2, 12):
        names = [f"a{k}" for k in range(count)]
        declared = ", ".join(f"inout {name}: f64[n, n, n]" for name in names)
        kernel = pleach.compile(f"kernel k(n: i64, c: f64, {declared}) {{ a0[0, 0, 0] = c }}")
        arrays = {name: np.zeros((4, 4, 4))[1:-1, 1:-1, 1:-1] for name in names}
        for call in ("kernel(0.5, *arrays.values())", "kernel(c=0.5, **arrays)"):
            best = min(timeit.repeat(call, number=10_000, globals={"kernel": kernel, "arrays": arrays})) / 10_000
            print(f"{count} arrays, {call}: {1e6 * best:.2f} µs")


def devito(what: str, name: str) -> None:
    """The time to a first result with cold caches, or the run against that of the same kernel from its file."""
    sys.path.append(str(PEERS))
    import devito as dv
    from pleach.devito import Operator
    from seismic import DT, PROBLEMS, Setup, heat

    dv.configuration["log-level"] = "WARNING"
    problem = PROBLEMS[name]
    *shape, nt = problem.small if what == "first" else (*(n * 5 // 8 for n in problem.large[:-1]), problem.large[-1])
    arguments = {"time_m": 0, "time_M": nt - 1, "dt": DT}
    if what == "first":
        dv.Operator(heat(Setup((4,), 1, 2, np.float32)))  # Devito's lazy imports count for neither
        for tool, make in (("pleach", Operator), ("devito", dv.Operator)):
            dv.clear_cache()
            equations = problem.equations(Setup(tuple(shape), nt, problem.order, problem.dtype))
            with tempfile.TemporaryDirectory() as cache, patch("tempfile.tempdir", cache):
                os.environ["PLEACH_CACHE"], start = cache, time.perf_counter()
                make(equations, language="openmp").apply(**arguments)
                print(f"{name}, {tool}: {time.perf_counter() - start:.2f} s")
        return
    setup = Setup(tuple(shape), nt, problem.order, problem.dtype)
    operator, kernel = Operator(problem.equations(setup)), pleach.load(PEERS / "kernels" / f"{name}.pleach")
    named = {f.name: np.asarray(f.data_with_halo) for f in setup.functions} | {"dt": DT, "nt": nt}
    named |= {f"h_{d}": h for d, h in zip(setup.grid.dimensions, setup.grid.spacing, strict=True)}
    rounds = [(seconds(lambda: operator.apply(**arguments)), seconds(lambda: kernel(**named))) for _ in range(5)]
    print("{}, {}: apply {:.3f} s, kernel file {:.3f} s".format(name, shape, *np.median(rounds[1:], axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["overhead", "first", "run"])
    parser.add_argument("problem", nargs="?", default="acoustic3d-so8", help="a seismic kernel of the benchmarks")
    options = parser.parse_args()
    if options.what == "overhead":
        overhead()
    else:
        devito(options.what, options.problem)
