#!/usr/bin/env python3
"""Time two one-thread MPI ranks of Pleach beside two of its threads, and beside Devito's MPI modes on two ranks.

    ranks.py [NAME ...] [--pleach PATH] [--small] [--rounds N] [--modes MODE ...]

The kernels and the data are those of seismic.py. All tools take turns in one pair of processes: while the first runs two
threads, the second sleeps. A time is that of the slower rank. Each result is compared with that of the threads.
"""

import argparse
import ctypes
import importlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from compare import CC, FAIR, aligned_like, build
from workload import Arrays, Workload, c_arguments, mismatch

RANKS = 2
KERNELS = Path(__file__).parent / "kernels"
# Restores the inputs, runs once on all ranks, and gives this rank's seconds.
Run = Callable[[], float]


def rest(comm: Any) -> None:
    """A barrier that leaves the cores to the threads of the other rank."""
    request = comm.Ibarrier()
    while not request.Test():
        time.sleep(0.02)


def on_ranks(comm: Any, pleach: str, work: Workload, folder: Path) -> tuple[Run, Arrays, dict[str, tuple]]:
    """Pleach's function on this rank's block, the cells that the rank owns, and where those lie in each whole array."""
    from mpi4py import MPI

    source, library = folder / "ranks.c", folder / "ranks.so"
    subprocess.run([pleach, "emit", work.kernel, "--mpi", "-o", source], check=True)
    subprocess.run([os.environ.get("MPICC", "mpicc"), *CC[1:], source, "-o", library, "-lm"], check=True)
    name, code = re.findall(r"^kernel\s+(\w+)", work.kernel.read_text(), re.M)[0], ctypes.CDLL(str(library))
    wholes = {key: x for key, x in work.inputs.items() if isinstance(x, np.ndarray)}
    scalars = c_arguments({key: x for key, x in work.inputs.items() if key not in wholes}, {})
    cuts = int(re.findall(r"pleach_cut grid\[(\d)\]", source.read_text())[0])

    def block(size: int, rank: int) -> np.ndarray:
        words = np.zeros(3 * cuts + 4 * sum(x.ndim for x in wholes.values()), np.int64)
        assert not code[f"{name}_block"](*scalars, size, rank, None, ctypes.c_void_p(words.ctypes.data))
        return words[3 * cuts :].reshape(-1, 4)

    # A rank that is alone holds each axis from its start.
    ranges = iter(block(comm.size, comm.rank) - block(1, 0)[:, :1])
    boxes = {key: [next(ranges) for _ in x.shape] for key, x in wholes.items()}
    held = {key: wholes[key][tuple(slice(*r[:2]) for r in box)] for key, box in boxes.items()}
    arrays = {key: aligned_like(x) for key, x in held.items()}
    handle = (ctypes.c_int if MPI._sizeof(comm) == 4 else ctypes.c_void_p)(comm.handle)

    def run() -> float:
        for key, x in arrays.items():
            x[...] = held[key]
        comm.Barrier()
        start = time.perf_counter()
        assert not code[name](*c_arguments(work.inputs, arrays), handle, None)
        return time.perf_counter() - start

    owned = {key: arrays[key][tuple(slice(*r[2:] - r[0]) for r in box)] for key, box in boxes.items()}
    return run, owned, {key: tuple(slice(*r[2:]) for r in box) for key, box in boxes.items()}


def devito_on_ranks(comm: Any, problem: Any, small: bool, inputs: dict, modes: list[str]) -> tuple[dict[str, Run], Any]:
    """Devito's operator in each mode with its best block shape, and a way to compare its last results with others."""
    import devito as dv
    import seismic

    class Spread(seismic.Setup):
        """Fills each function with this rank's part of the input of that name."""

        def filled(self, f: Any, values: Any) -> Any:
            if f.is_SparseFunction:
                f.data[:] = inputs[f.name]
            else:
                parts = zip(f.local_indices, f._size_inhalo, strict=True)
                box = tuple(slice(part.start, part.stop + sum(halo)) for part, halo in parts)
                f._data_with_inhalo[...] = inputs[f.name][box]
            self.functions += [f] * (f not in self.functions)
            return f

    dv.configuration["mpi"] = modes[0]
    setup, equations = problem.posed(small, Spread)
    fields = [f for f in setup.functions if f.is_TimeFunction]

    def timed(steps: int, op: Any, blocks: dict[str, int]) -> float:
        arguments = op.arguments(time_m=0, time_M=steps - 1, dt=seismic.DT, **blocks)
        values = [arguments[p.name] for p in op.parameters]
        comm.Barrier()
        start = time.perf_counter()
        assert not op.cfunction(*values)
        return time.perf_counter() - start

    def runner(mode: str) -> Run:
        dv.configuration["mpi"] = mode
        op = dv.Operator(equations, language="openmp")
        inside = tuple(int(n) - problem.order for n in np.min(comm.allgather(setup.grid.shape_local), axis=0))
        best = min(seismic.blockings(op, inside), key=lambda blocks: max(comm.allgather(timed(2, op, blocks))))

        def run() -> float:
            for f in fields:
                setup.filled(f, None)
            return timed(setup.nt, op, best)

        return run

    def differs(want: Callable[[str], np.ndarray]) -> list[str]:
        inside = (slice(None), *(slice(problem.order, -problem.order),) * setup.grid.dim)
        return [f.name for f in fields if mismatch(np.asarray(f.data_ro_domain), want(f.name)[inside][f.local_indices]) >= 1]

    return {f"devito {mode}": runner(mode) for mode in modes}, differs


def measure(name: str, options: argparse.Namespace, folder: Path) -> bool:
    from mpi4py import MPI

    # Only now, since Devito tells mpi4py not to start MPI.
    seismic = importlib.import_module("seismic")

    comm, problem, openmp = MPI.COMM_WORLD, seismic.PROBLEMS[name], ctypes.CDLL("libgomp.so.1")
    kernel = KERNELS / f"{name}.pleach"
    work = Workload(kernel, problem.posed(options.small)[0].inputs(kernel), {})
    peer = build(options.pleach, work, folder) if comm.rank == 0 else None
    results: Arrays = {}

    def threads() -> float:
        seconds = 0.0
        if peer:
            openmp.omp_set_num_threads(RANKS)
            seconds, arrays = peer.run()
            openmp.omp_set_num_threads(1)
            results.update(arrays)
        rest(comm)
        return seconds

    def want(key: str) -> np.ndarray:
        whole = results[key] if peer else np.empty_like(work.inputs[key])
        comm.Bcast(whole)
        return whole

    ranks, owned, places = on_ranks(comm, options.pleach, work, folder)
    theirs, differs = devito_on_ranks(comm, problem, options.small, work.inputs, options.modes)
    tools = {"threads": threads, "ranks": ranks, **theirs}
    times: dict[str, list[float]] = {tool: [] for tool in tools}
    wrong = []
    for turn in range(options.rounds + 1):
        for tool, run in tools.items():
            times[tool].append(max(comm.allgather(run())))
            if turn == 0 and tool == "ranks":
                written = re.findall(r"out (\w+):", work.kernel.read_text())
                wrong += [f"ranks:{key}" for key in written if mismatch(owned[key], want(key)[places[key]]) >= 1]
            elif turn == 0 and tool != "threads":
                wrong += [f"{tool}:{key}" for key in differs(want)]
    wrong = sorted(set(comm.allreduce(wrong)))
    run_s = {tool: statistics.median(t[1:]) for tool, t in times.items()}
    best = min(theirs, key=run_s.__getitem__)
    if comm.rank == 0:
        print(
            f"{name:16} {run_s['threads'] / run_s['ranks']:.0%} of threads, {run_s[best] / run_s['ranks']:.2f}x {best};",
            ", ".join(f"{tool} {seconds:.3f} s" for tool, seconds in run_s.items()),
            *(["  WRONG:", *wrong] if wrong else []),
            flush=True,
        )
    return not wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=["acoustic3d-so8", "elastic3d-so4"])
    parser.add_argument("--pleach", default="target/release/pleach")
    parser.add_argument("--small", action="store_true", help="sizes that fit in cache")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--modes", nargs="+", default=["basic", "diag2", "overlap2", "full"], help="Devito's")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        with tempfile.TemporaryDirectory() as folder:
            return not measure(options.child, options, Path(folder))
    # An error ends both ranks under mpi4py's own runner.
    command = ["mpirun", "--bind-to", "none", "-n", str(RANKS), sys.executable, "-m", "mpi4py", __file__, *sys.argv[1:]]
    paths = os.pathsep.join([str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])])
    # Devito's cache lies in TMPDIR, and does not tell the libraries of one MPI from those of another.
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | FAIR | {"OMP_NUM_THREADS": "1", "PYTHONPATH": paths, "TMPDIR": folder}
        runs = [subprocess.run([*command, f"--child={name}"], env=environment, check=False) for name in options.names]
    return any(run.returncode for run in runs)


if __name__ == "__main__":
    sys.exit(main())
