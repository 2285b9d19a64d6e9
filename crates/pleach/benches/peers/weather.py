"""Weather and climate stencils beside GT4Py's optimizing CPU backends.

The kernels store a field as [k, j, i], level 0 on top; each backend stores it as it prefers. GT4Py's builds take minutes, so
they are kept in CACHE with the times they took when cold. Delete that folder, on an idle machine, to time them again.
"""

import contextlib
import json
import os
import platform
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dace.codegen.codegen  # noqa: F401  (GT4Py would import it while it is being timed)
import numpy as np
import weather_stencils as stencils
from gt4py import storage
from gt4py.cartesian import StencilObject, gtscript
from workload import Arrays, Peer, Workload

BACKENDS = ("gt:cpu_ifirst", "gt:cpu_kfirst", "dace:cpu")
FLAGS = [  # after GT4Py's own -O3 -fopenmp
    "-march=native",
    # The freedom in rounding that the language gives Pleach.
    "-fno-math-errno -fno-trapping-math -fno-signed-zeros -fassociative-math -freciprocal-math",
    # Undo what setuptools inherits from Python's own build.
    "-fno-wrapv -g0 -w",
]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pleach-bench" / f"gt4py-{platform.node()}"
KERNELS = Path(__file__).parent / "kernels"

Definition = Callable[..., None]
Arguments = dict[str, Any]
# From the kernel's arguments, as GT4Py storages, to those of each stencil call in one run.
Calls = Callable[[Arguments], list[Arguments]]


class Grid:
    """The sizes of a workload, and random fields with the same halo on all four sides."""

    def __init__(self, small: bool) -> None:
        self.ni, self.nj, self.nk = (48, 48, 32) if small else (512, 512, 80)
        self.sizes = {"ni": np.int64(self.ni), "nj": np.int64(self.nj), "nk": np.int64(self.nk)}
        self.random = np.random.default_rng(0)

    def plane(self, lo: float, hi: float, halo: int = 0) -> np.ndarray:
        return self.random.uniform(lo, hi, (self.nj + 2 * halo, self.ni + 2 * halo))

    def volume(self, lo: float, hi: float, halo: int = 0) -> np.ndarray:
        return np.stack([self.plane(lo, hi, halo) for _ in range(self.nk)])

    def profile(self, top: float, bottom: float) -> np.ndarray:
        return np.linspace(top, bottom, self.nk)[:, None, None]

    def origin(self, field: np.ndarray) -> tuple[int, ...]:
        """Where the domain starts in a field indexed [i, j] or [i, j, k]."""
        halo = (field.shape[0] - self.ni) // 2
        return (halo, halo, 0)[: field.ndim]

    def store(self, x: np.ndarray, backend: str) -> np.ndarray | list:
        """A storage in the backend's layout, or one for each time level of a ring."""
        if x.ndim == 4:
            return [self.store(level, backend) for level in x]
        return storage.from_array(x.T, x.dtype, backend=backend, aligned_index=self.origin(x.T), dimensions="IJK"[: x.ndim])


def build(definition: Definition, backend: str) -> tuple[StencilObject, float, float]:
    """The compiled stencil, and the seconds that lowering and the C++ compiler took from a cold cache."""
    CACHE.mkdir(parents=True, exist_ok=True)
    info: dict[str, float] = {}
    options = {"build_info": info, "cache_settings": {"root_path": str(CACHE)}, "format_source": False}
    flags = " ".join(FLAGS + ["-std=c++20"] * backend.startswith("dace"))  # DaCe 2's headers need it
    with contextlib.chdir(CACHE), warnings.catch_warnings(action="ignore"):  # setuptools and DaCe use the working directory
        stencil = gtscript.stencil(backend, definition, opt_level="3", extra_opt_flags=flags, **options)
    record = CACHE / f"{type(stencil).__name__}.json"
    if info["build_time"]:  # zero when it came from the cache
        record.write_text(json.dumps(info))
    info = json.loads(record.read_text())
    return stencil, info["codegen_time"], info["build_time"]  # codegen_time includes parse_time


def peer(backend: str, definition: Definition, grid: Grid, inputs: Arguments, outputs: list[str], calls: Calls) -> Peer:
    stencil, lower_s, cc_s = build(definition, backend)
    fields = {name: grid.store(x, backend) for name, x in inputs.items() if isinstance(x, np.ndarray)}
    steps = [{name: step[name] for name in stencil.field_info | stencil.parameter_info} for step in calls(inputs | fields)]
    origin = {name: grid.origin(steps[0][name]) for name in stencil.field_info}

    def run() -> tuple[float, Arrays]:
        for name, field in fields.items():
            levels = zip(field, inputs[name], strict=True) if isinstance(field, list) else [(field, inputs[name])]
            for target, source in levels:
                target[...] = source.T
        seconds = 0.0
        for step in steps:
            info: dict[str, float] = {}
            stencil(**step, origin=origin, domain=(grid.ni, grid.nj, grid.nk), exec_info=info)
            seconds += info["run_cpp_end_time"] - info["run_cpp_start_time"]  # no Python in it
        return seconds, {name: kernel_layout(fields[name]) for name in outputs}

    return Peer(run, lower_s, cc_s)


def kernel_layout(field: np.ndarray | list[np.ndarray]) -> np.ndarray:
    return np.stack([level.T for level in field]) if isinstance(field, list) else field.T


def workload(
    kernel: Path,
    definition: Definition,
    grid: Grid,
    arguments: Arguments,
    outputs: list[str],
    calls: Calls = lambda arguments: [arguments],
) -> Workload:
    """`arguments` are the kernel's, after ni, nj and nk."""
    inputs = grid.sizes | {name: np.array(x)[()] if np.isscalar(x) else x for name, x in arguments.items()}
    return Workload(kernel, inputs, {b: peer(b, definition, grid, inputs, outputs, calls) for b in BACKENDS})


def hdiff(small: bool) -> Workload:
    g = Grid(small)
    arguments = {"u": g.volume(-1, 1, halo=2), "coeff": g.volume(0.005, 0.025), "u_new": g.volume(0, 0)}
    return workload(KERNELS / "hdiff.pleach", stencils.hdiff, g, arguments, ["u_new"])


def vadv(small: bool) -> Workload:
    g = Grid(small)
    arguments = {"rdt": 0.15, "beta": 0.6, "w": g.volume(-0.1, 0.1, halo=1), "u": g.volume(-1, 1), "u_old": g.volume(-1, 1)}
    arguments |= {"forcing": g.volume(-0.1, 0.1), "tend": g.volume(-0.1, 0.1)}
    return workload(KERNELS / "vadv.pleach", stencils.vadv, g, arguments, ["tend"])


def transport(small: bool) -> Workload:
    g = Grid(small)
    area = g.plane(0.9, 1.1, halo=3)
    cx, cy = (g.profile(0.3, -0.2) + g.volume(-0.1, 0.1, halo=3) for _ in "xy")
    arguments = {"q": g.volume(0, 1, halo=3), "cx": cx, "cy": cy, "ax": cx * area, "ay": cy * area, "area": area}
    return workload(KERNELS / "transport.pleach", stencils.transport, g, arguments | {"q_new": g.volume(0, 0)}, ["q_new"])


def microphysics(small: bool) -> Workload:
    g = Grid(small)
    k, j, i = np.ogrid[: g.nk, : g.nj, : g.ni]
    p, t = g.profile(2e4, 1e5) * g.volume(0.99, 1.01), g.profile(250, 305) - 35 * j / g.nj + g.volume(-1, 1)
    saturation = 380 / p * np.exp(17.27 * (t - 273.15) / (t - 35.85))
    # Clouds come in patches, as they do in a model: neighbours mostly take the same branch.
    cloud = np.sin(i / 7 + k / 5) * np.cos(j / 9 - k / 11) + g.volume(-0.1, 0.1)
    arguments = {"dt": 30.0, "p": p, "dp": g.volume(7e4, 9e4) / g.nk, "t": t, "qv": saturation * (0.8 + 0.35 * cloud)}
    arguments |= {"qc": np.maximum(cloud - 0.1, 0) * g.volume(0, 2e-3), "qi": np.maximum(cloud - 0.3, 0) * g.volume(0, 5e-4)}
    arguments |= {"rain": g.plane(0, 0), "snow": g.plane(0, 0)}
    outputs = ["t", "qv", "qc", "qi", "rain", "snow"]
    return workload(KERNELS / "microphysics.pleach", stencils.microphysics, g, arguments, outputs)


def shallow_water(small: bool) -> Workload:
    g = Grid(small)
    arguments: Arguments = {"dt": 10.0, "rdx": 1 / 1000, "rdy": 1 / 1200, "smag": 2e10}
    arguments |= {"f": g.plane(0.9e-4, 1.1e-4, halo=2), "bed": g.plane(0, 5, halo=2)}
    arguments |= {"u": g.volume(-5, 5, halo=2), "v": g.volume(-5, 5, halo=2), "h": g.volume(90, 110, halo=2)}
    outputs = {name: g.volume(0, 0) for name in ("u_new", "v_new", "h_new")}
    return workload(KERNELS / "shallow_water.pleach", stencils.shallow_water, g, arguments | outputs, list(outputs))


def hdiff_steps(small: bool) -> Workload:
    def calls(a: Arguments) -> list[Arguments]:
        return [a | {"u": a["u"][t % 2], "u_new": a["u"][(t + 1) % 2]} for t in range(a["nt"])]

    g = Grid(small)
    arguments = {"nt": 16, "coeff": g.volume(0.005, 0.025), "u": np.stack([g.volume(-1, 1, halo=2)] * 2)}
    return workload(KERNELS / "hdiff_steps.pleach", stencils.hdiff, g, arguments, ["u"], calls)


WORKLOADS = {f.__name__: f for f in (hdiff, vadv, transport, microphysics, shallow_water, hdiff_steps)}
