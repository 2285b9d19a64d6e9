"""General affine loop nests: the PolyBench algorithms, against GCC and Polly.

Pleach compiles affine/NAME.pleach, and the peers the same loops from affine/NAME.c. Polly needs clang-19 and libomp.
Small is PolyBench's MEDIUM size and large is its LARGE, cut down where GCC would take more than about five seconds
(gramschmidt, floyd_warshall, adi, seidel2d).
"""

import ctypes
import inspect
import re
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from workload import Arrays, Peer, Workload, c_arguments, mismatch

Sizes = tuple[int, ...]
KERNELS = Path(__file__).parent / "affine"

# Every peer may reassociate, as Pleach may. Linking is a step of its own, without -ffast-math: that flag would add
# start-up code that flushes subnormals for the whole process.
FLAGS = ["-O3", "-march=native", "-ffast-math", "-fopenmp", "-fPIC"]
POLLY = ["-polly", "-polly-parallel", "-polly-omp-backend=LLVM"]
# Early in the pipeline Polly takes every nest whole. Late, its default, it misses some and treats others differently.
POLLY_PEERS = {
    "polly": [*POLLY, "-polly-position=early"],
    "polly-stripmine": [*POLLY, "-polly-position=early", "-polly-vectorizer=stripmine"],
    "polly-late": POLLY,
}
STACK_BYTES = 64 << 20  # Polly keeps 4 MB of packed operands on the stack for each matrix product


def compile_c(compiler: str, source: Path, library: Path, *flags: str) -> float:
    start = time.perf_counter()
    subprocess.run([compiler, *FLAGS, *flags, "-c", source, "-o", library.with_suffix(".o")], check=True)
    subprocess.run([compiler, "-shared", "-fopenmp", library.with_suffix(".o"), "-o", library, "-lm"], check=True)
    return time.perf_counter() - start


def runner(library: Path, name: str, inputs: dict, outputs: list[str]) -> Callable[[], tuple[float, Arrays]]:
    function = ctypes.CDLL(str(library))[name]
    arrays = {key: x.copy() for key, x in inputs.items() if isinstance(x, np.ndarray)}
    args = c_arguments(inputs, arrays)

    def run() -> tuple[float, Arrays]:
        for key, x in arrays.items():
            x[...] = inputs[key]
        start = time.perf_counter()
        function(*args)
        return time.perf_counter() - start, {key: arrays[key] for key in outputs}

    return run


def peers(source: Path, inputs: dict, outputs: list[str]) -> dict[str, Peer]:
    soft, hard = resource.getrlimit(resource.RLIMIT_STACK)
    if 0 <= soft < STACK_BYTES:
        resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES if hard < 0 else min(STACK_BYTES, hard), hard))
    found = {}
    with tempfile.TemporaryDirectory() as path:
        folder = Path(path)
        load = partial(runner, name=source.stem, inputs=inputs, outputs=outputs)
        cc_s = compile_c("gcc", source, folder / "gcc.so")
        found["gcc"] = Peer(load(folder / "gcc.so"), cc_s=cc_s)

        if shutil.which("clang-19"):
            seen = set()
            for name, options in POLLY_PEERS.items():
                library = folder / f"{name}.so"
                cc_s = compile_c("clang-19", source, library, *(f"-mllvm={option}" for option in options))
                if (code := library.with_suffix(".o").read_bytes()) not in seen:
                    seen.add(code)
                    found[name] = Peer(load(library), cc_s=cc_s)
        else:
            print(f"{source.stem}: skipping Polly: clang-19 is not installed", flush=True)

    want = found["gcc"].run()[1]  # a peer's own miscompilation must not count against Pleach
    for name in list(found)[1:]:
        if any(mismatch(got, want[key]) >= 1 for key, got in found[name].run()[1].items()):
            print(f"{source.stem}: skipping {name}: its result differs from GCC's", flush=True)
            del found[name]
    return found


def arguments(make: Callable[..., dict], sizes: Sizes) -> dict:
    """A kernel's arguments in order: its sizes, which are the parameters of `make`, then what `make` returns."""
    named = zip(inspect.signature(make).parameters, map(np.int64, sizes), strict=True)
    return dict(named) | make(*sizes)


def suite(table: dict[Callable[..., dict], tuple[Sizes, Sizes]]) -> dict[str, Callable[[bool], Workload]]:
    """Workloads from {input maker, named after its kernel: (small sizes, large sizes)}."""

    def workload(make: Callable[..., dict], small: bool) -> Workload:
        kernel = KERNELS / f"{make.__name__}.pleach"
        inputs = arguments(make, table[make][0 if small else 1])
        outputs = re.findall(r"\b(?:in)?out (\w+):", kernel.read_text())
        return Workload(kernel, inputs, peers(kernel.with_suffix(".c"), inputs, outputs))

    return {make.__name__: partial(workload, make) for make in table}


RANDOM = np.random.default_rng(0)
ALPHA, BETA = np.float64(1.5), np.float64(1.2)


def noise(*shape: int) -> np.ndarray:
    return RANDOM.integers(-100, 101, shape) / 101


def dominant(n: int) -> np.ndarray:
    """A matrix whose diagonal outweighs the norm of the rest, so that it needs no pivoting."""
    return noise(n, n) + 3 * np.sqrt(n) * np.eye(n)


def gemm(ni: int, nj: int, nk: int) -> dict:
    return dict(alpha=ALPHA, beta=BETA, C=noise(ni, nj), A=noise(ni, nk), B=noise(nk, nj))


def gemver(n: int) -> dict:
    return dict(alpha=ALPHA, beta=BETA, A=noise(n, n)) | {v: noise(n) for v in "u1 v1 u2 v2 w x y z".split()}


def gesummv(n: int) -> dict:
    return dict(alpha=ALPHA, beta=BETA, A=noise(n, n), B=noise(n, n), x=noise(n), y=noise(n))


def symm(m: int, n: int) -> dict:
    return dict(alpha=ALPHA, beta=BETA, C=noise(m, n), A=noise(m, m), B=noise(m, n))


def syrk(n: int, m: int) -> dict:
    return dict(alpha=ALPHA, beta=BETA, C=noise(n, n), A=noise(n, m))


def mm2(ni: int, nj: int, nk: int, nl: int) -> dict:
    return dict(alpha=ALPHA, beta=BETA, A=noise(ni, nk), B=noise(nk, nj), C=noise(nj, nl), D=noise(ni, nl))


def atax(m: int, n: int) -> dict:
    return dict(A=noise(m, n), x=noise(n), y=noise(n))


def bicg(m: int, n: int) -> dict:
    return dict(A=noise(n, m), s=noise(m), q=noise(n), p=noise(m), r=noise(n))


def doitgen(nr: int, nq: int, ns: int) -> dict:
    return dict(A=noise(nr, nq, ns), C=noise(ns, ns))


def cholesky(n: int) -> dict:
    A = dominant(n)
    return dict(A=np.tril(A) + np.tril(A, -1).T)


def durbin(n: int) -> dict:
    return dict(r=0.15 / np.sqrt(n) * noise(n), y=noise(n))


def gramschmidt(m: int, n: int) -> dict:
    return dict(A=noise(m, n), R=noise(n, n), Q=noise(m, n))


def lu(n: int) -> dict:
    return dict(A=dominant(n))


def trisolv(n: int) -> dict:
    return dict(L=dominant(n), x=noise(n), b=noise(n))


def covariance(m: int, n: int) -> dict:
    return dict(data=noise(n, m) + 1, cov=noise(m, m))


def deriche(w: int, h: int) -> dict:
    return dict(alpha=np.float64(0.25), image=noise(w, h) + 1, smooth=noise(w, h))


def floyd_warshall(n: int) -> dict:
    return dict(path=RANDOM.integers(1, 1000, (n, n), dtype=np.int32))


def adi(nt: int, n: int) -> dict:
    return dict(u=noise(n, n))


def heat3d(nt: int, n: int) -> dict:
    return dict(A=noise(n, n, n), B=noise(n, n, n))


def jacobi1d(nt: int, n: int) -> dict:
    return dict(A=noise(n), B=noise(n))


def jacobi2d(nt: int, n: int) -> dict:
    return dict(A=noise(n, n), B=noise(n, n))


def seidel2d(nt: int, n: int) -> dict:
    return dict(A=noise(n, n))


WORKLOADS = suite(
    {
        gemm: ((200, 220, 240), (1000, 1100, 1200)),
        gemver: ((400,), (2000,)),
        gesummv: ((250,), (1300,)),
        symm: ((200, 240), (1000, 1200)),
        syrk: ((240, 200), (1200, 1000)),
        mm2: ((180, 190, 210, 220), (800, 900, 1100, 1200)),
        atax: ((390, 410), (1900, 2100)),
        bicg: ((390, 410), (1900, 2100)),
        doitgen: ((50, 40, 60), (150, 140, 160)),
        cholesky: ((400,), (2000,)),
        durbin: ((400,), (2000,)),
        gramschmidt: ((240, 200), (1000, 800)),  # tall where PolyBench's is wide: the columns must be independent
        lu: ((400,), (2000,)),
        trisolv: ((400,), (2000,)),
        covariance: ((240, 260), (1200, 1400)),
        deriche: ((720, 480), (4096, 2160)),
        floyd_warshall: ((500,), (1900,)),
        adi: ((100, 200), (200, 1000)),
        heat3d: ((100, 40), (500, 120)),
        jacobi1d: ((100, 400), (500, 2000)),
        jacobi2d: ((100, 250), (500, 1300)),
        seidel2d: ((100, 400), (400, 2000)),
    },
)
