"""GT4Py's stencils give on the `pleach` backend what they give on its `numpy` backend."""

# GTScript assigns to its arguments in place, which linters take for unused variables.
# ruff: noqa: F841

import numpy as np
import pleach
import pleach.gt4py
import pytest
from gt4py.cartesian import gtscript
from gt4py.cartesian.gtscript import (
    BACKWARD,
    FORWARD,
    IJ,
    PARALLEL,
    Field,
    GlobalTable,
    I,
    J,
    K,
    asinh,
    atan,
    cbrt,
    computation,
    erf,
    floor,
    gamma,
    horizontal,
    interval,
    isfinite,
    isinf,
    isnan,
    log,
    region,
    round,
    round_away_from_zero,
    trunc,
)

pytestmark = pytest.mark.filterwarnings("ignore:The layout of the field")

Volume, Plane, Counts = Field[np.float64], Field[IJ, np.float64], Field[np.int64]
SHAPE, ORIGIN, DOMAIN = (18, 11, 9), (3, 3, 1), (11, 4, 6)


def arguments(stencil, layout):
    """Floats around 0 and small integers, from a fixed seed."""
    random, fields = np.random.default_rng(0), {}
    for name, info in stencil.field_info.items():
        shape = [SHAPE["IJK".index(axis)] for axis in info.axes] + list(info.data_dims)
        values = random.uniform(-2, 2, shape) if info.dtype.kind == "f" else random.integers(-3, 4, shape)
        fields[name] = layout(values.astype(info.dtype))
    return fields


def build(definition, backend="pleach", **options):
    return gtscript.stencil(backend, definition, format_source=False, **options)


def check(definition, layouts=(np.asfortranarray,), domains=(DOMAIN,), tolerance=0, **scalars):
    """Compares every field whole, halos too. Only library functions need a tolerance."""
    truth, stencil = build(definition, "numpy"), build(definition)
    for layout in layouts:
        for domain in domains:
            expected, actual = arguments(truth, np.array), arguments(stencil, layout)
            truth(**expected, **scalars, origin=ORIGIN, domain=domain)
            stencil(**actual, **scalars, origin=ORIGIN, domain=domain)
            for name, field in actual.items():
                if field.dtype.kind == "f":
                    np.testing.assert_allclose(field, expected[name], rtol=tolerance, atol=tolerance, err_msg=name)
                else:
                    np.testing.assert_array_equal(field, expected[name], err_msg=name)
    return stencil


def diffusion(u: Volume, weight: Plane, out: Volume):
    with computation(PARALLEL), interval(...):
        lap = 4.0 * u - (u[-1, 0, 0] + u[1, 0, 0] + u[0, -1, 0] + u[0, 1, 0])
        flux = lap[1, 0, 0] - lap
        if flux * (u[1, 0, 0] - u) > 0.0:
            flux = 0.0
        out = u - weight * (flux - flux[-1, 0, 0])


def test_temporaries_are_widened_in_any_layout():
    def backwards(array):
        return np.array(array[::-1])[::-1]

    stencil = check(diffusion, (np.asfortranarray, np.array, backwards), (DOMAIN, (1, 1, 1)))
    assert "temp lap: f64[nk, auto, auto]" in str(stencil.kernel)
    assert stencil.kernel.variants >= 3


def test_sections_run_in_their_order():
    def tridiagonal(below: Volume, above: Volume, rhs: Volume, x: Volume, total: Plane, scale: float):
        with computation(FORWARD):
            with interval(0, 1):
                c = above / 8.0
                d = rhs / 8.0
                total = rhs[0, 0, 1]
            with interval(1, None):
                pivot = 1.0 / (8.0 - below * c[0, 0, -1])
                c = above * pivot
                d = (rhs - below * d[0, 0, -1]) * pivot
                total += scale * d
        with computation(BACKWARD):
            with interval(-1, None):
                x = d
            with interval(0, -1):
                x = d - c * x[0, 0, 1]

    check(tridiagonal, domains=(DOMAIN, (2, 3, 2)), scale=0.5)


def test_regions_reach_into_the_halo_of_a_temporary():
    def edges(q: Volume, never: Volume, out: Volume):
        with computation(PARALLEL), interval(...):
            face = q[-1, 0, 0] + q
            with horizontal(region[I[0] - 1, :], region[I[-1] + 1 :, : J[0] + 2]):
                face = 3.0 * q
            out = face[-1, 0, 0] - face[2, 0, 0]
            with horizontal(region[I[0] - 1, :]):
                out = never
            with horizontal(region[I[0] + 1 : I[-1], J[-1]]):
                if q > 0.0:
                    out = 7.0

    check(edges)


def test_masks_are_evaluated_once():
    def masks(a: Volume, b: Volume, wet: Field[bool], flag: bool):
        with computation(PARALLEL), interval(...):
            high = b > 1.0
            if a > 0.0:
                a = -a
                if wet or high[1, 0, 0]:
                    a = 5.0
            elif flag:
                a = 1.0
            else:
                a = 2.0
            wet = not wet and K > 1

    check(masks, flag=True)
    check(masks, flag=False)


def test_while_loops_and_variable_offsets():
    def search(p: Volume, q: Volume, shift: Counts, level: Field[IJ, np.int64], out: Volume, far: int):
        with computation(PARALLEL), interval(...):
            trips = 0
            grown = abs(p) + 0.1
            while grown < 3.0:
                grown *= 2.0
                trips += 1
            out = trips[1, 0, 0]
        with computation(BACKWARD), interval(...):
            out += q[0, 0, shift * far]
        with computation(FORWARD), interval(0, -1):
            while level < 2 and p[0, 0, level] < 1.0:
                out += q[0, 0, level + 1]
                level += 1
            level -= 1

    check(search, far=2)


def test_a_while_stops_in_the_middle_of_its_body():
    def nested(a: Volume, b: Volume):
        with computation(PARALLEL), interval(...):
            n = 0
            while n < 3:
                n += 1
                m = 0
                while m < n:
                    if a > 0.0:
                        b += a
                    m += 1

    check(nested)


def test_names_do_not_clash_with_those_of_the_kernel():
    def clash(i: Volume, ni: Volume, mask: Volume, temp: float):
        with computation(PARALLEL), interval(...):
            let = i + ni
            if let > 0.0:
                mask = let * temp

    i, ni, mask = (np.full((1, 1, 1), value) for value in (1.0, 2.0, 0.0))
    build(clash)(i, ni, mask, 4.0)
    assert mask.item() == 12


def test_writes_at_an_offset():
    def push(a: Volume, b: Volume, shift: Field[IJ, np.int32]):
        with computation(BACKWARD), interval(...):
            a[0, 0, -1] = a + b
            b[0, 0, shift] = a

    check(push)


def test_data_dimensions_and_tables():
    def mix(
        v: Field[(np.float64, (3,))],
        m: Field[(np.float64, (2, 3))],
        table: GlobalTable[(np.float64, (4,))],
        profile: Field[K, np.float64],
        out: Field[(np.float64, (2,))],
        which: int,
    ):
        with computation(PARALLEL), interval(...):
            out = m @ v
            out[0, 0, 0][which] += table.A[which + 2] * profile[1] + v[1, 0, 0][2]

    check(mix, which=1)


def test_narrow_types_keep_their_arithmetic():
    def narrow(a: Field[np.int8], b: Field[np.int16], c: Field[np.int32], x: Field[np.float32], n: Counts, s: np.int8):
        with computation(PARALLEL), interval(...):
            n = (a * s * s) % b + c**3
            c = 10.0 * x
            b = b * a * s * s * s
            a = -abs(a * s)
            x = x * x + a / b + x**-2

    check(narrow, tolerance=1e-5, s=np.int8(100))


def test_functions():
    def functions(x: Volume, n: Counts, smooth: Volume, whole: Volume, rest: Volume, kind: Counts):
        with computation(PARALLEL), interval(...):
            smooth = asinh(x) + atan(x) * cbrt(x) + erf(x) + gamma(x + 3.0) + 2**x
            half = 0.5 * n
            whole = round(half) + 10.0 * round_away_from_zero(half) + 100.0 * trunc(x) + 1000.0 * floor(0.3 / 0.1)
            rest = (9.0 * x) % half
            y = log(half)
            kind = (1 if isnan(y) else 0) + (2 if isinf(y) else 0) + (4 if isfinite(y) else 0)

    check(functions, tolerance=1e-13)


@pytest.mark.filterwarnings("ignore:.*[Ee]xperimental")
def test_absolute_levels_count_from_the_origin():
    def pick(a: Volume, out: Volume, level: int):
        with computation(PARALLEL), interval(...):
            out = a.at(K=level) + a.at(K=0)

    stencil, a, out = build(pick), np.arange(6.0).reshape(1, 1, 6), np.zeros((1, 1, 6))
    stencil(a, out, 2, origin=(0, 0, 1))
    assert out.ravel().tolist() == [0, 4, 4, 4, 4, 4]
    with pytest.raises(pleach.CallError, match="`a`"):
        stencil(a, out, 5, origin=(0, 0, 1))


def test_subnormals_are_kept_unless_the_options_say_otherwise():
    def sign(a: Volume):
        with computation(PARALLEL), interval(...):
            a = 1.0 if a > 0.0 else -1.0

    build(sign)(a := np.full((1, 1, 1), 1e-320))
    assert a.item() == 1
    kernel = build(sign, pleach={"strict_fp": False, "threads": 2}).kernel
    assert (kernel.options.strict_fp, kernel.threads) == (False, 2)


def test_bad_calls_are_refused():
    stencil = build(diffusion)
    fields = arguments(stencil, np.asfortranarray)
    with pytest.raises(pleach.CallError, match="`u` has 18 points along I, but the stencil needs -1..14"):
        stencil(**fields, origin=(1, 3, 0), domain=DOMAIN, validate_args=False)
    with pytest.raises(pleach.CallError, match="overlaps"):
        stencil(fields["u"], fields["weight"], fields["u"], origin=ORIGIN, domain=DOMAIN)


def test_only_unused_parameters_may_be_none():
    def scale(a: Volume, by: float = None, spare: float = None):
        with computation(PARALLEL), interval(...):
            a *= by
            with horizontal(region[I[0] - 1, :]):
                a = spare

    stencil, a = build(scale), np.ones((2, 1, 1))
    stencil(a, 3.0)
    with pytest.raises(TypeError, match="`by`"):
        stencil(a)
    assert a.ravel().tolist() == [3, 3]


def power(n: Counts, out: Counts):
    with computation(PARALLEL), interval(...):
        out = 2**n


def bounded(out: Volume, top: int):
    with computation(PARALLEL), interval(0, top):
        out = 1.0


@pytest.mark.filterwarnings("ignore:.*[Ee]xperimental")
@pytest.mark.parametrize(("definition", "words"), [(power, "a power of integers"), (bounded, "only at run time")])
def test_refusals_name_their_cause(definition, words):
    with pytest.raises(pleach.UnsupportedError, match=words):
        build(definition)
