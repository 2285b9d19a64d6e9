"""The builder says what the text says."""

import re
from fractions import Fraction

import numpy as np
import pleach
import pytest
from pleach import AUTO, Builder, Range, Ring

TOUR = """kernel tour(n: i64, c: f32, in a: f32[-1..n+1], inout u: f32[ring 2, n] order(1, 0), inout total: f64,
    out b: i32[n] strides(2) align(8)) {
  temp flux: f32[auto]
  assume n >= 2
  def slope(f, x) = f[x] - f[x-1]
  forall i in 0..n {
    flux[i] = slope(a, i)*(1/3) - (c - 0.5)
    let s = -flux[i+1]**2
    if s < 0 and not i % 2 == 0 { b[i] = i//2 } else if s == 1 or s != 2 { b[i] = 1 } else { b[i] = i32(abs(s)) }
    total += select(s > 0, min(s, 1), 2/s)
  }
  for t in reverse 0..9 step 2, j in t..n { u[t+1, j] *= 2; total max= u[t, j] }
  sweep i in 1..n { u[0, i] -= u[0, i-1] }
  while total > 1 { total /= 2 }
  sync exchange reads u[0, 0..n] writes total cost 3
}"""


def test_the_whole_language():
    k = Builder("tour")
    with k.origin(None):
        n, c = k.scalar("n", int), k.scalar("c", np.float32)
        a = k.input("a", "f32", [(-1, n + 1)])
        u = k.array("inout", "u", "f32", [Ring(2), n], order=[1, 0])
        total = k.inout("total", "f64")
        b = k.array("out", "b", "i32", [n], strides=[2], align=8)
        flux = k.temp("flux", "f32", [AUTO])
        k.assume(n >= 2)

        @k.define
        def slope(f, x):
            return f[x] - f[x - 1]

        with k.forall(i=n) as i:
            flux[i] = slope(a, i) * Fraction(1, 3) - (c - 0.5)
            s = k.let("s", -(flux[i + 1] ** 2))
            with k.if_((s < 0) & ~(i % 2 == 0)):
                b[i] = i // 2
            with k.elif_((s == 1) | (s != 2)):
                b[i] = True
            with k.else_():
                b[i] = pleach.call("i32", abs(s))
            total += pleach.select(s > 0, pleach.minimum(s, 1), np.int64(2) / s)
        with k.for_(t=Range(0, 9, step=2, reverse=True), j=(k.index("t"), n)) as (t, j):
            u[t + 1, j] *= 2
            k.assign(total, u[t, j], "max")
        with k.sweep(i=(1, n)) as i:
            u[0, i] -= u[0, i - 1]
        with k.while_(total > 1):
            total[...] /= 2
        k.opaque("exchange", reads=[u[0, 0:n]], writes=[total], cost=3, sync=True)
    assert str(k.compile()) == str(pleach.compile(TOUR))


def test_literals_keep_their_values():
    values = [0.1, -1e-300, 5e-324, 1.7e308, -0.0, np.inf, -np.inf, np.nan, np.float32(0.1), -(2**62)]
    k = Builder("k")
    a = k.output("a", float, [len(values)])
    for i, value in enumerate(values):
        a[i] = value
    assert list(map(repr, k.compile(interpret=True)().tolist())) == [repr(float(value)) for value in values]


def test_an_update_of_another_element_is_a_value():
    k = Builder("k")
    a = k.inout("a", float, [2])
    value = a[0]
    value += 5
    a[1] = value
    k.compile(interpret=True)(data := np.array([1.0, 2.0]))
    assert data.tolist() == [1, 6]


def test_long_sums_pass_and_huge_trees_do_not():
    k = Builder("k")
    x, y = k.scalar("x", int), k.output("y", int)
    y[...] = sum([x] * 20_000)
    assert k.compile(interpret=True)(2) == 40_000
    for grow, words in ((lambda e: e * e, "operations"), (lambda e: 1 + e, "nests")):
        with pytest.raises(pleach.KernelError, match=words):
            value = x
            for _ in range(1000):
                value = grow(value)


def test_faults_name_the_python_line():
    k = Builder("k")
    a = k.input("a", float, [3])
    a[0] = 1
    with pytest.raises(pleach.KernelError) as caught:
        k.compile()
    assert re.fullmatch(r"test_builder\.py:\d+", caught.value.origin)
    with pytest.raises(TypeError, match="truth value"):
        0 < a[0] < 1  # noqa: B015
    with pytest.raises(TypeError, match="slice"):
        a[0:2] = 1
    with k.if_(1):
        pass
    with k.else_(), k.if_(1):
        pass
    with pytest.raises(pleach.KernelError, match="follows no `if`"):
        k.else_()


def test_fresh_names_are_valid_and_distinct():
    k = Builder("k")
    assert [k.fresh(hint) for hint in ("u", "u", "temp", "2 ρ!", "")] == ["u", "u_1", "temp_1", "_2_ρ_", "_1"]


def test_streams():
    k = Builder("fibonacci")
    n, total, work = k.scalar("n", "i64"), k.output("total", "i32"), k.stream("work", "i32")
    total[...] = 0
    k.push(work, n)
    with k.consume("v", work, workers=4, chunk=2, until=total >= 100) as v:
        with k.if_(v == 1):
            total += 1
        with k.elif_(v > 1):
            k.push(work, v - 1)
            k.push(work, v - 2)
    assert k.compile()(10) == 55
    assert k.compile(interpret=True)(20) == 100
