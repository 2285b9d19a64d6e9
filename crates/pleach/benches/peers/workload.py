"""What a suite hands to compare.py, and when two results agree."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Arrays = dict[str, np.ndarray]

C_TYPES = {"int32": ctypes.c_int32, "int64": ctypes.c_int64, "float32": ctypes.c_float, "float64": ctypes.c_double}


@dataclass
class Peer:
    """One other tool, compiled and tuned for a workload."""

    # Restores the inputs (untimed), runs once, returns the seconds and the outputs in the kernel's layout.
    run: Callable[[], tuple[float, Arrays]]
    # From the tool's own input to source text, cold cache, imports and the C compiler excluded.
    lower_s: float = 0
    # The C or C++ compiler on that text.
    cc_s: float = 0


@dataclass
class Workload:
    kernel: Path
    # Every argument in declaration order: NumPy scalars of the declared type, and dense row-major arrays.
    inputs: dict[str, np.ndarray | np.generic]
    peers: dict[str, Peer]


def c_arguments(inputs: dict, arrays: Arrays) -> list:
    """The scalars of `inputs`, and the addresses of `arrays` in place of its own."""
    return [
        ctypes.c_void_p(arrays[name].ctypes.data) if name in arrays else C_TYPES[x.dtype.name](x.item())
        for name, x in inputs.items()
    ]


def mismatch(got: np.ndarray, want: np.ndarray) -> float:
    """The largest difference over the largest magnitude, in tolerances (f32 1e-4, f64 1e-10): below 1 agrees."""
    if got.shape != want.shape or got.dtype != want.dtype:
        return np.inf
    finite = np.isfinite(want)
    if not finite.all():
        if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
            return np.inf
        got, want = got[finite], want[finite]
    if want.dtype.kind != "f" or want.size == 0:
        return 0.0 if np.array_equal(got, want) else np.inf
    worst = np.abs(got - want).max() / (np.abs(want).max() or 1)
    return np.inf if np.isnan(worst) else float(worst) / (1e-4 if want.dtype == np.float32 else 1e-10)
