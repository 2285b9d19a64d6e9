"""Draining the recursion of a Fibonacci number beside DaCe's consume scope, with one worker and with two."""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import dace
import numpy as np
from dace.codegen import codegen
from workload import Arrays, Peer, Workload

KERNEL = Path(__file__).parent / "kernels" / "fibonacci.pleach"
CHUNKS = (1, 64, 1024)
# DaCe starts threads of its own, which would inherit the one core that OMP_PROC_BIND leaves to the main thread.
CORES = set(range(os.cpu_count() or 1))

ONE = """
if v == 1:
    found = 1
elif v > 1:
    more = v - 1
    more = v - 2
"""
# A chunk adds to the total once.
SEVERAL = """
ones = 0
for k in range(__dace_drain_numelems):
    if v[k] == 1:
        ones += 1
    elif v[k] > 1:
        more = v[k] - 1
        more = v[k] - 2
if ones > 0:
    found = ones
"""


def graph(workers: int, chunk: int) -> dace.SDFG:
    sdfg = dace.SDFG(f"fibonacci_{workers}_{chunk}")
    sdfg.add_array("seed", [1], dace.int32)
    sdfg.add_array("total", [1], dace.int32)
    sdfg.add_stream("work", dace.int32, transient=True)
    state = sdfg.add_state()
    entry, leave = state.add_consume("drain", ("worker", str(workers)), chunksize=chunk)
    body = state.add_tasklet("step", {"v": None}, {"more": None, "found": None}, ONE if chunk == 1 else SEVERAL)
    start, work = state.add_tasklet("start", {"n": None}, {"first": None}, "first = n"), state.add_access("work")
    state.add_edge(state.add_read("seed"), None, start, "n", dace.Memlet("seed[0]"))
    state.add_edge(start, "first", work, None, dace.Memlet("work[0]"))
    state.add_edge(work, None, entry, "IN_stream", dace.Memlet("work[0]"))
    state.add_edge(entry, "OUT_stream", body, "v", dace.Memlet(f"work[0:{chunk}]", allow_oob=True))
    for connector, name, resolution in (("more", "work", None), ("found", "total", "lambda a, b: a + b")):
        memlet = dace.Memlet(f"{name}[0]", dynamic=True, wcr=resolution)
        state.add_memlet_path(body, leave, state.add_write(name), src_conn=connector, memlet=memlet)
    return sdfg


def dace_peer(n: int, workers: int, chunk: int) -> Peer:
    sdfg = graph(workers, chunk)
    start = time.perf_counter()
    codegen.generate_code(graph(workers, chunk))
    lower_s = time.perf_counter() - start
    with tempfile.TemporaryDirectory() as folder:
        sdfg.build_folder = folder
        start = time.perf_counter()
        compiled = sdfg.compile()
        cc_s = time.perf_counter() - start - lower_s

    def run() -> tuple[float, Arrays]:
        seed, total, bound = np.array([n], np.int32), np.zeros(1, np.int32), os.sched_getaffinity(0)
        os.sched_setaffinity(0, CORES)
        start = time.perf_counter()
        compiled(seed=seed, total=total)
        seconds = time.perf_counter() - start
        os.sched_setaffinity(0, bound)
        return seconds, {"total": total}

    return Peer(run, lower_s, cc_s)


def fibonacci(workers: int, small: bool) -> Workload:
    n = 12 if small else 32
    peers = {f"dace-chunk{chunk}": dace_peer(n, workers, chunk) for chunk in CHUNKS}
    return Workload(KERNEL, {"n": np.int32(n), "workers": np.int64(workers), "total": np.zeros(1, np.int32)}, peers)


WORKLOADS: dict[str, Callable[[bool], Workload]] = {f"fibonacci-{k}": partial(fibonacci, k) for k in (1, 2)}
