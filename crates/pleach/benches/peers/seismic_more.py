"""More propagators against Devito, whose kernels are written as people write them: with `def` and `let`, and tight halos.

The first seven are reference cases of the language. Pleach's heuristics were not fitted to the last three.
"""

import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import devito as dv
import numpy as np
from examples.seismic.acoustic.operators import freesurface
from seismic import INNER, ROTATE, Problem, Setup, acoustic, step, suite

LEFT, RIGHT, BOTTOM = 20, 30, 12  # the widths of the sub-domains
#: How Devito's names become the kernels'.
RENAMED = {"_gridpoints": "_cell", "_interp_coeffs": "_w", "tau_": "t", "v_": "v"}


class Written(Setup):
    """For kernels that declare only the halos and the time levels that they need."""

    def __init__(self, *setup: Any) -> None:
        super().__init__(*setup)
        self.extra: dict = {"left": np.int64(LEFT), "right": np.int64(RIGHT), "bottom": np.int64(BOTTOM)}

    def arguments(self, kernel: Path) -> dict:
        known, axes = super().arguments(kernel) | self.extra, self.grid.dimensions
        known |= {f"h{d}": known[f"h_{d}"] for d in axes} | {"nz": known[f"n{axes[-1]}"], "hz": known[f"h_{axes[-1]}"]}
        for f in self.functions:
            name = re.sub("|".join(RENAMED), lambda match: RENAMED[match[0]], f.name)
            if declared := re.search(rf"\b{name}: \w+\[(.*?)\]", kernel.read_text()):
                known[name] = part(f, declared[1].split(", "), known)
        return known


def part(f: dv.Function, axes: list[str], sizes: dict[str, Any]) -> np.ndarray:
    """The elements that the axes declare. A field that is updated in place is level 0, so the steps must be even."""
    index: list[int | slice] = [0] * (f.ndim - len(axes))
    for axis, halo in zip(axes, f.halo[len(index) :], strict=True):
        lo, _, hi = axis.rpartition("..")
        index.append(slice(None) if "ring" in axis else slice(halo[0] + int(lo or 0), halo[0] + eval(hi, {}, sizes)))
    return np.asarray(f.data_with_halo)[tuple(index)]


def region(s: Setup, name: str, *sides: tuple | None) -> dv.SubDomain:
    """A sub-domain, by what Devito calls its side along each axis; None for the whole axis."""

    def define(_: dv.SubDomain, dimensions: tuple) -> dict:
        return {d: side or d for d, side in zip(dimensions, sides, strict=True)}

    return type(name, (dv.SubDomain,), {"name": name, "define": define})(grid=s.grid)


def along(s: Setup, name: str, d: dv.Dimension, lo: float, hi: float) -> dv.Function:
    """A ramp along one axis."""
    length = s.nt if d.is_Time else s.grid.shape[s.grid.dimensions.index(d)]
    f = dv.Function(name=name, dimensions=(d,), shape=(length,), space_order=0, dtype=s.grid.dtype)
    return s.filled(f, np.linspace(lo, hi, length))


def slope(f: Any, d: dv.Dimension, side: int) -> Any:
    """The difference to the next point (1) or to the one before (-1)."""
    return dv.Derivative(f, d, fd_order=2, x0={d: d + side * d.spacing / 2})


def snapshots(s: Setup) -> list:
    fourth = dv.ConditionalDimension("fourth", parent=s.grid.time_dim, factor=4)
    snap = s.filled(dv.TimeFunction(name="snap", grid=s.grid, space_order=0, save=(s.nt + 3) // 4, time_dim=fourth), 0)
    update, *sparse = acoustic(s)
    return [update, dv.Eq(snap, update.lhs.backward), *sparse]


def backward(s: Setup, v: dv.TimeFunction, m: dv.Function, damp: dv.Function, traces: dv.Function) -> list:
    return [step(m * v.dt2 - v.laplace + damp * v.dt.T, v.backward), traces.inject(v.backward, traces * s.dt**2 / m)]


def adjoint(s: Setup) -> list:
    v = s.state("v", 2)
    return [*backward(s, v, s.medium("m", 0.06, 0.4), s.sponge(0, 0.01), s.receivers()), s.source().interpolate(v)]


def gradient(s: Written) -> list:
    """Both waves, as two time loops of one operator. Level `t` of the kernel's `u` is level `t + 1` here."""
    m, damp, nt = s.medium("m", 0.06, 0.4), s.sponge(0, 0.01), s.nt
    with patch.object(s, "nt", nt + 2):  # Devito wants one length for all that is saved in time
        src, rec = s.source(), s.receivers()
    u = dv.TimeFunction(name="u", grid=s.grid, time_order=2, space_order=s.order, save=nt + 2)
    v, now = dv.TimeFunction(name="v", grid=s.grid, time_order=2, space_order=s.order), u.forward
    observed = np.array(rec.data)
    s.extra |= {"observed": observed[:nt], "residual": np.asarray(rec.data)[:nt], "misfit": np.zeros((), np.float32)}

    def clear() -> None:
        u.data_with_halo[...], v.data_with_halo[...], rec.data[...] = 0, 0, -observed

    s.prologue = clear
    new = (s.dt**2 * now.laplace + m * (2 * now - u) + s.dt * damp * now) / (m + s.dt * damp)
    forward = [dv.Eq(now.forward, new), src.inject(now.forward, src * s.dt**2 / m), rec.interpolate(now, increment=True)]
    return [*forward, *backward(s, v, m, damp, rec), dv.Inc(s.medium("grad", -1, 1), -now * v.dt2)]


def elastic(s: Setup) -> list:
    v, tau = s.state("v", 1, dv.VectorTimeFunction), s.state("tau", 1, dv.TensorTimeFunction)
    lam, mu, b, slopes = s.medium("lam", 4, 9), s.medium("mu", 2, 5), s.medium("b", 0.4, 0.7), dv.grad(v.forward)
    rate = lam * dv.diag(dv.div(v.forward)) + mu * (slopes + slopes.transpose(inner=False))
    return [step(v.dt - b * dv.div(tau), v.forward), step(tau.dt - rate, tau.forward)]


def tti(s: Setup) -> list:
    u, v, m = s.state("u", 2), s.state("v", 2), s.medium("m", 0.09, 0.4)
    epsilon, delta = 1 + 2 * s.medium("epsilon", 0.12, 0.25), dv.sqrt(1 + 2 * s.medium("delta", 0.02, 0.1))
    theta, phi = s.medium("theta", 0.1, 0.8), s.medium("phi", 0.2, 1.1)
    tilt = dv.sin(theta) * dv.cos(phi), dv.sin(theta) * dv.sin(phi), dv.cos(theta)
    axis = dict(zip(s.grid.dimensions, tilt, strict=True))

    def bend(f: dv.TimeFunction) -> Any:
        rise = sum(a * slope(f, d, 1) for d, a in axis.items())
        return sum(slope(a * rise, d, -1) for d, a in axis.items())

    across, down = u.laplace - bend(u), bend(v)
    forces = {u: epsilon * across + delta * down, v: delta * across + down}
    return [dv.Eq(f.forward, 2 * f - f.backward + s.dt**2 / m * force) for f, force in forces.items()]


def free_surface(s: Setup) -> list:
    u, vp, damp = s.state("u", 2), s.medium("vp", 1.5, 4), s.sponge(0, 0.01)
    new = u + (u - u.backward + (s.dt * vp) ** 2 * u.laplace) / (1 + s.dt * damp * vp**2)
    top, below = region(s, "fsdomain", None, ("left", 4)), region(s, "below", None, ("middle", 4, 0))
    model = SimpleNamespace(grid=SimpleNamespace(subdomains={"fsdomain": top}, dimensions=s.grid.dimensions))
    return [dv.Eq(u.forward, new, subdomain=below), *freesurface(model, dv.Eq(u.forward, new))]


def subdomains(s: Setup) -> list:
    (x, z), u, c = s.grid.dimensions, s.state("u", 2), s.medium("c", 1.5, 4)
    drag, taper = s.dt * along(s, "sigma", x, 0.01, 0.05) / 2, along(s, "taper", z, 1, 0.9)
    plain = 2 * u - u.backward + (s.dt * c) ** 2 * u.laplace
    damped = (plain + drag * u.backward) / (1 + drag)
    return [
        dv.Eq(u.forward, plain, subdomain=region(s, "middle", ("middle", LEFT, RIGHT), None)),
        dv.Eq(u.forward, damped, subdomain=region(s, "west", ("left", LEFT), None)),
        dv.Eq(u.forward, damped, subdomain=region(s, "east", ("right", RIGHT), None)),
        dv.Eq(u.forward, u.forward * taper, subdomain=region(s, "floor", None, ("right", BOTTOM))),
    ]


def maxwell(s: Setup) -> list:
    axes, eps, sigma = s.grid.dimensions, s.medium("eps", 1, 4), s.medium("sigma", 0, 0.05)
    e, h = ([s.state(f"{field}{d}", 1) for d in axes] for field in "EH")

    def curl(f: list, k: int, side: int) -> Any:
        return slope(f[k - 1], axes[k - 2], side) - slope(f[k - 2], axes[k - 1], side)

    loss, later = sigma * s.dt / (2 * eps), [f.forward for f in h]
    keep, gain = (1 - loss) / (1 + loss), s.dt / (eps * (1 + loss))
    centre = e[2][(s.grid.stepping_dim + 1, *(n // 2 for n in s.grid.shape))]
    return [
        *(dv.Eq(f.forward, f - s.dt * curl(e, k, 1)) for k, f in enumerate(h)),
        *(dv.Eq(f.forward, keep * f + gain * curl(later, k, -1)) for k, f in enumerate(e)),
        dv.Eq(centre, centre + along(s, "pulse", s.grid.time_dim, -1, 1)),
    ]


def vti(s: Setup) -> list:
    p, q, vp, damp, src = s.state("p", 2), s.state("q", 2), s.medium("vp", 1.5, 3), s.sponge(1, 0.97), s.source()
    epsilon, delta = 1 + 2 * s.medium("epsilon", 0.12, 0.25), dv.sqrt(1 + 2 * s.medium("delta", 0.02, 0.1))
    across, down, z = p.dx2 + p.dy2, q.dz2, s.grid.dimensions[-1]
    forces = {p: epsilon * across + delta * down, q: delta * across + down}
    return [
        *(dv.Eq(f.forward, damp * (2 * f - damp * f.backward + (s.dt * vp) ** 2 * g)) for f, g in forces.items()),
        src.inject((p.forward, q.forward), src),
        s.receivers().interpolate((slope(p, z, 1) + slope(p, z, -1)) / 2),
    ]


def periodic(s: Setup) -> list:
    """Devito has no periodic axes, so each step first copies the halos from the far ends."""
    u, mass, reach = s.state("u", 2), s.medium("mass", 0.1, 0.3), s.order // 2

    def face(d: dv.Dimension, at: int) -> Any:
        return u[tuple(at if other is d else other for other in u.dimensions)]

    places = [(d, n, at) for d, n in zip(s.grid.dimensions, s.grid.shape, strict=True) for at in range(reach)]
    halos = [dv.Eq(face(d, to), face(d, to % n)) for d, n, at in places for to in (-1 - at, n + at)]
    return [*halos, dv.Eq(u.forward, 2 * u - u.backward + s.dt**2 * (u.laplace - mass**2 * u - u**3 / 100))]


PROBLEMS = {
    "acoustic3d": Problem(snapshots, 4, (344, 344, 344, 24), (64, 64, 80, 40)),
    "acoustic-adjoint": Problem(adjoint, 4, (5000, 5000, 80), (632, 632, 100), also=INNER),
    "fwi-gradient": Problem(gradient, 4, (2200, 2200, 80), (200, 200, 80), also=INNER),
    "elastic3d": Problem(elastic, 4, (232, 232, 232, 24), (40, 36, 48, 60)),
    "tti3d": Problem(tti, 4, (264, 264, 264, 24), (48, 40, 56, 32), also=ROTATE),
    "free-surface": Problem(free_surface, 4, (5000, 5000, 80), (632, 632, 100), also=INNER),
    "subdomains": Problem(subdomains, 2, (5000, 5000, 80), (632, 632, 100), also=INNER),
    "maxwell3d": Problem(maxwell, 2, (280, 280, 280, 24), (48, 40, 56, 60)),
    "vti3d": Problem(vti, 8, (280, 280, 280, 24), (48, 40, 56, 60)),
    "periodic3d": Problem(periodic, 4, (392, 392, 392, 24), (64, 64, 80, 100)),
}
WORKLOADS = suite(Path(__file__).parent / "kernels" / "more", PROBLEMS, Written)
