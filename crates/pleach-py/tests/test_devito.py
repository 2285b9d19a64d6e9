"""The Devito front end against Devito itself, on equations that each show one feature."""

import pickle

import numpy as np
import pleach
import pytest

dv = pytest.importorskip("devito")
import sympy  # noqa: E402
from devito.symbolics import INT, CondEq, IntDiv  # noqa: E402
from devito.types import ReduceMax, ReduceMin, Symbol  # noqa: E402
from pleach.devito import Operator  # noqa: E402

dv.configuration["log-level"] = "ERROR"


class Setup:
    """Makes functions that are full of seeded values, halos included."""

    def __init__(self):
        self.grid = dv.Grid((9, 11), extent=(49.0 * 8, 2.0), origin=(0.0, -1.0))
        self.functions, self.rng = [], np.random.default_rng(0)

    def filled(self, function):
        function.data_with_halo[...] = self.rng.uniform(1, 4, function.shape_with_halo)
        self.functions.append(function)
        return function

    def field(self, name, **options):
        return self.filled(dv.Function(name=name, **{"grid": self.grid, "space_order": 2} | options))

    def state(self, name, **options):
        return self.filled(dv.TimeFunction(name=name, **{"grid": self.grid, "space_order": 4} | options))

    def scalar(self, name):
        return self.filled(dv.Function(name=name, dimensions=(dv.Dimension("i"),), shape=(1,), space_order=0))

    def points(self, name, npoint=4, **options):
        """On a node, inside a cell, at the edge and outside the grid."""
        at = [(49.0, 0.2), (130.0, -0.33), (392.0, 1.0), (-900.0, 0.0)][:npoint]
        return self.filled(dv.SparseTimeFunction(name=name, grid=self.grid, npoint=npoint, nt=6, coordinates=at, **options))


def diffusion(u):
    return dv.Eq(u.forward, u + 1e-3 * u.laplace)


CASES = {}


def case(function):
    CASES[function.__name__] = function


@case
def loops_that_share_and_turn(s):
    x, y = s.grid.dimensions
    f, g, h, w = map(s.field, "fghw")
    line = {"dimensions": (x,), "shape": (9,)}
    a, b, c = (s.field(name, **line) for name in "abc")
    shared = [dv.Eq(a[x], b[x - 1]), dv.Eq(b[x], c[x])]
    return [*shared, dv.Eq(h, f[x - 1, y] + g[x, y + 1]), dv.Eq(f, w), dv.Eq(g[x, y - 1], g + 1)], [{}]


@case
def buffered_saved_and_overridden(s):
    u, v = s.state("u", time_order=2), s.state("v", save=7, space_order=2)
    w, c = s.state("w", save=dv.Buffer(4)), dv.Constant(name="c", value=0.5)
    equations = [dv.Eq(u.forward, c * u.backward + 1e-3 * u.laplace), dv.Eq(v.forward, v + u), dv.Eq(w.forward, w.dx + v)]
    other, longer = s.state("other", time_order=2), s.state("longer", save=9, space_order=2)
    overrides = [{"c": 2.0, "time_m": 2, "time_M": 4}, {"u": other, "v": longer, "c": dv.Constant(name="d", value=0.1)}]
    return equations, [{}, *overrides, {"x_m": 2, "y_M": 7, "w": w._data_allocated}, {"time_m": 3, "time_M": 2}]


@case
def backward_with_snapshots(s):
    time = s.grid.time_dim
    third = dv.ConditionalDimension("third", parent=time, factor=3)
    u, snap, total = s.state("u"), s.state("snap", time_dim=third, save=5), s.field("total")
    equations = [dv.Eq(u.backward, u - 1e-3 * u.laplace), dv.Eq(snap, u), dv.Inc(total, snap * u.backward * time)]
    return equations, [{"time_M": 8}, {"time_M": 8, "thirdf": 2}]


@case
def conditions(s):
    x, y = s.grid.dimensions
    f, g = s.field("f"), s.field("g")
    mask = dv.ConditionalDimension("mask", parent=y, condition=sympy.And(dv.Gt(g, 2), dv.Ne(x, 3)))
    odd = dv.ConditionalDimension("odd", parent=x, condition=CondEq(x % 2, 1))
    coarse = [dv.ConditionalDimension(f"{d}2", parent=d, factor=2) for d in (x, y)]
    small = s.filled(dv.Function(name="small", grid=dv.Grid((5, 6), dimensions=coarse)))
    return [dv.Eq(f, f + g, implicit_dims=mask), dv.Inc(f, 1, implicit_dims=odd), dv.Eq(small, f)], [{}]


@case
def subdomains(s):
    class Corner(dv.SubDomain):
        name = "corner"

        def define(self, dimensions):
            return dict(zip(dimensions, [("left", 3), ("right", 4)], strict=True))

    x, y = s.grid.dimensions
    corner, t, top = Corner(grid=s.grid), s.grid.stepping_dim, dv.SubDimension.left("top", y, 2)
    u, local = s.state("u"), s.field("local", grid=corner)
    inside = dv.Eq(u.forward, diffusion(u).rhs, subdomain=s.grid.interior)
    edges = [dv.Eq(u[t + 1, 0, y], u[t + 1, 1, y]), dv.Eq(u[t + 1, x, -top - 1], -u[t + 1, x, top + 1])]
    return [inside, *edges, dv.Inc(local, u.forward, subdomain=corner)], [{"time_M": 3}]


@case
def subdomain_sets(s):
    class Patches(dv.SubDomainSet):
        name = "patches"

    bounds = tuple(np.array(side, np.int32) for side in ([1, 5], [5, 1], [0, 4], [3, 2]))
    f = s.field("f")
    return [dv.Inc(f, 1, subdomain=Patches(N=2, bounds=bounds, grid=s.grid))], [{}]


@case
def sparse_points(s):
    u, v, m = s.state("u"), s.state("v", staggered=s.grid.dimensions[0]), s.field("m")
    src, rec, more, fewer = s.points("src"), s.points("rec"), s.points("more"), s.points("fewer", 2)
    equations = [diffusion(u), src.inject((u.forward, v.forward), src / m), rec.interpolate(u + v)]
    return [*equations, more.interpolate(u.dx, increment=True)], [{}, {"rec": fewer}]


@case
def other_interpolations(s):
    u, sinc = s.state("u"), s.points("sinc", 2, interpolation="sinc", r=3)
    tables = {"gridpoints": [(1, 2), (8, 10)], "interpolation_coeffs": s.rng.random((2, 2, 2))}
    given = s.filled(dv.PrecomputedSparseTimeFunction(name="given", grid=s.grid, npoint=2, nt=6, r=2, **tables))
    return [diffusion(u), given.inject(u.forward, given), sinc.interpolate(u)], [{}]


@case
def reductions(s):
    f, x = s.field("f"), s.grid.dimensions[0]
    total, most, least, last = map(s.scalar, ("total", "most", "least", "last"))
    rows, running = s.field("rows", dimensions=(x,), shape=(9,)), Symbol(name="running", dtype=np.float32)
    scalar = [dv.Eq(running, 0.0), dv.Inc(running, f), dv.Eq(last[0], running)]
    return [dv.Inc(total[0], f * f), ReduceMax(most[0], 2 * f), ReduceMin(least[0], -f), dv.Inc(rows, f), *scalar], [{}]


@case
def arithmetic(s):
    x, y = s.grid.dimensions
    f, temp, n = s.field("f"), s.field("temp", dtype=np.float64), s.field("n", dtype=np.int32)
    values = [
        dv.sqrt(f) * dv.exp(-f) + dv.cos(x * np.pi / 7) + f**-1.5 + f**0.3 + 2**f + sympy.sign(f - 2) / x.spacing,
        dv.Max(f, 2, temp) - abs(f - 3) + sympy.Piecewise((f, x < 3), (1, f > 2), (y, True)) + dv.floor(f) * x / 3,
        IntDiv(x - 5, 2) + sympy.Mod(y - 7 * x, 3) + INT(-f),
    ]
    return [*(dv.Eq(s.field(f"r{k}"), value) for k, value in enumerate(values)), dv.Eq(n, 5 * f), dv.Eq(temp, n * f)], [{}]


@pytest.mark.parametrize("name", CASES)
def test_results_match_devito(name):
    ours, theirs = Setup(), Setup()
    for setup, make in ((ours, Operator), (theirs, lambda equations: dv.Operator(equations, opt="noop"))):
        equations, calls = CASES[name](setup)
        operator = make(equations)
        for arguments in calls:
            operator.apply(**arguments)
    for found, expected in zip(ours.functions, theirs.functions, strict=True):
        found, expected, name = np.asarray(found.data_with_halo), np.asarray(expected.data_with_halo), found.name
        np.testing.assert_allclose(found, expected, rtol=0, atol=2e-5 * abs(expected).max(), err_msg=name)


def test_injections_into_several_fields_are_time_tiled():
    s = Setup()
    u, v, w, src = *map(s.state, "uvw"), s.points("src")
    injections = [src.inject((u.forward, v.forward), src), src.inject(w.forward, 2 * src)]
    assert "pipeline" in Operator([*map(diffusion, (u, v, w)), *injections]).kernel.dump()


def test_one_kernel_serves_other_grids_and_survives_pickling():
    u = Setup().state("u")
    operator = pickle.loads(pickle.dumps(Operator(diffusion(u), name="step", pleach={"strict_fp": True})))
    larger = dv.TimeFunction(name="larger", grid=dv.Grid((20, 30)), space_order=4)
    larger.data[0, 5, 5] = 1
    summary = operator(u=larger, time_M=0, nthreads=2, x0_blk0_size=8, autotune=True)
    assert larger.data[1, 6, 5] > 0 and summary.timings
    assert operator.kernel.variants == 1 and "int step(" in str(operator)
    with pytest.raises(dv.exceptions.InvalidArgument):
        operator.apply(time_M=0, nothing=1)


@pytest.mark.parametrize(
    "equation, words",
    [
        (lambda s: dv.Eq(s.field("f"), sympy.besselj(0, s.field("g"))), "`besselj`"),
        (lambda s: dv.Eq(dv.Function(name="f", grid=s.grid, dtype=np.complex64), 1), "complex64 of `f"),
        (lambda s: dv.Eq(s.field("f"), s.grid.dimensions[0] / s.grid.dimensions[1]), "division of integers"),
        (lambda s: dv.Eq(dv.Constant(name="c"), s.field("f")), "writing to `c`"),
    ],
)
def test_what_cannot_be_translated_is_named(equation, words):
    with pytest.raises(pleach.UnsupportedError, match=words):
        Operator(equation(Setup()))
