#!/usr/bin/env python3
"""Time Pleach beside its peers on the same work, in one run, and check that the results agree.

    compare.py SUITE [NAME ...] [--pleach PATH] [--small] [--rounds N] [--json FILE]

SUITE is seismic, seismic_more, weather, affine, affine_more, blas, streams, or the path of a module with
WORKLOADS: {name: function(small) -> Workload}.
Every ratio is peer time over Pleach time, so above 1 means Pleach is ahead; the run ratio is against the fastest peer.
"""

import argparse
import ctypes
import importlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from workload import Arrays, Peer, Workload, c_arguments, mismatch

CC = [os.environ.get("CC", "cc"), "-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
# Huge pages for every tool's allocator alike, and no idle spinning by one OpenMP runtime while another is timed.
FAIR = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1", "KMP_BLOCKTIME": "1", "PYTHONDONTWRITEBYTECODE": "1"}


def seconds(command: list[str | Path]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - start


def aligned_like(x: np.ndarray) -> np.ndarray:
    """On a cache line, as the peers' own allocators place their arrays."""
    raw = np.empty(x.nbytes + 64, np.uint8)
    return np.ndarray(x.shape, x.dtype, raw, -raw.ctypes.data % 64)


def build(pleach: str, work: Workload, folder: Path) -> Peer:
    source, library = folder / "kernel.c", folder / "kernel.so"
    lower_s = min(seconds([pleach, "emit", work.kernel, "-o", source]) for _ in range(3))
    cc_s = seconds([*CC, source, "-o", library, "-lm"])
    function = ctypes.CDLL(str(library))[re.findall(r"^kernel\s+(\w+)", work.kernel.read_text(), re.M)[0]]
    arrays = {name: aligned_like(x) for name, x in work.inputs.items() if isinstance(x, np.ndarray)}
    args = c_arguments(work.inputs, arrays)

    def run() -> tuple[float, Arrays]:
        for name, x in arrays.items():
            x[...] = work.inputs[name]
        start = time.perf_counter()
        if code := function(*args):
            raise RuntimeError(f"the kernel returned {code}")
        return time.perf_counter() - start, arrays

    return Peer(run, lower_s, cc_s)


def measure(pleach: str, work: Workload, rounds: int) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        ours = build(pleach, work, Path(folder))
    tools = {"pleach": ours, **work.peers}
    got = ours.run()[1]
    wrong = []
    for peer_name, peer in work.peers.items():
        outputs = peer.run()[1]
        assert outputs, f"{peer_name} returned nothing to compare"
        wrong += [f"{peer_name}:{name}" for name, want in outputs.items() if mismatch(got[name], want) >= 1]
    times: dict[str, list[float]] = {name: [] for name in tools}
    for _ in range(rounds):
        for name, tool in tools.items():
            times[name].append(tool.run()[0])
    run_s = {name: statistics.median(t) for name, t in times.items()}
    best = min(work.peers, key=run_s.__getitem__)
    quickest = min((p for p in work.peers.values() if p.lower_s), key=lambda p: p.lower_s + p.cc_s, default=None)
    return {
        "best": best,
        "wrong": wrong,
        "run": run_s[best] / run_s["pleach"],
        "lower": quickest and quickest.lower_s / ours.lower_s,
        "build": quickest and (quickest.lower_s + quickest.cc_s) / (ours.lower_s + ours.cc_s),
        "seconds": {name: {"run": run_s[name], "lower": t.lower_s, "cc": t.cc_s} for name, t in tools.items()},
    }


def ratios(row: dict) -> str:
    return "  ".join(f"{key} {row[key]:7.2f}x" for key in ("run", "lower", "build") if row.get(key))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--pleach", default="target/release/pleach")
    parser.add_argument("--small", action="store_true", help="sizes that fit in cache")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", type=Path)
    parser.add_argument("--child", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    sys.path.insert(0, str(Path(options.suite).parent))
    workloads = importlib.import_module(Path(options.suite).stem).WORKLOADS
    if options.child:
        work = workloads[options.names[0]](options.small)
        options.child.write_text(json.dumps(measure(options.pleach, work, options.rounds)))
        return 0

    rows, names = {}, options.names or list(workloads)
    for name in names:  # a process each: peers keep caches and change the floating-point mode
        with tempfile.NamedTemporaryFile("r") as result:
            command = [sys.executable, __file__, options.suite, name, "--child", result.name]
            command += ["--pleach", options.pleach, "--rounds", str(options.rounds), *["--small"] * options.small]
            if subprocess.run(command, env=os.environ | FAIR, check=False).returncode:
                print(f"{name:24} FAILED", flush=True)
                continue
            row = rows[name] = json.load(result)
        ours, theirs = row["seconds"]["pleach"], row["seconds"][row["best"]]
        print(
            f"{name:24} {ratios(row)}   pleach {ours['run']:.4f} s, {row['best']} {theirs['run']:.4f} s",
            *(["  WRONG:", *row["wrong"]] if row["wrong"] else []),
            flush=True,
        )
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))
    good = [row for row in rows.values() if not row["wrong"]]
    means = {k: statistics.geometric_mean(v) for k in ("run", "lower", "build") if (v := [r[k] for r in good if r[k]])}
    worst = min((row["run"] for row in good), default=0)
    print(f"{'geometric mean':24} {ratios(means)}   worst run {worst:.2f}x, {len(good)} of {len(names)} right")
    return len(good) != len(names)


if __name__ == "__main__":
    sys.exit(main())
