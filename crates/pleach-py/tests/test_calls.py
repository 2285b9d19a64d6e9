"""Calling kernels on NumPy arrays."""

import json
import pickle
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pleach
import pytest
from numpy.lib.stride_tricks import as_strided

BLEND = """kernel blend(n: i64, m: i64, c: f64, in a: f64[-1..n, m], out b: f64[n, m]) {
  forall i in 0..n, j in 0..m { b[i, j] = a[i, j] + c*a[i-1, j] }
}"""
blend = pleach.compile(BLEND)


def numbers(*shape):
    return np.random.default_rng(0).integers(-99, 99, shape).astype(float)


def blended(c, a):
    return a[1:] + c * a[:-1]


def unaligned(shape):
    return np.zeros(8 * np.prod(shape) + 1, np.uint8)[1:].view(float).reshape(shape)


LAYOUTS = {
    "c": np.zeros,
    "fortran": lambda shape: np.zeros(shape, order="F"),
    "padded": lambda shape: np.zeros(np.add(shape, 5))[2:-3, 1:-4],
    "padded fortran": lambda shape: np.zeros(np.add(shape, 5), order="F")[2:-3, 1:-4],
    "reversed": lambda shape: np.zeros(shape)[::-1, ::-1],
    "stepped": lambda shape: np.zeros(np.multiply(shape, 3))[::3, ::-3],
    "unaligned": unaligned,
    "swapped": lambda shape: np.zeros(shape, np.dtype(float).newbyteorder()),
    "field": lambda shape: np.zeros(shape, [("tag", "u1"), ("value", float)])["value"],
}


@pytest.mark.parametrize("kernel", [blend, pleach.compile(BLEND, interpret=True)], ids=["compiled", "interpreted"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_values(kernel, layout):
    a, b = LAYOUTS[layout]((20, 37)), LAYOUTS[layout]((19, 37))
    a[...] = numbers(20, 37)
    assert kernel(2, a, b) is b
    np.testing.assert_array_equal(b, blended(2, a))


@pytest.mark.parametrize("layout", ["c", "fortran", "padded", "reversed"])
def test_common_layouts_are_not_copied(layout):
    a, b = LAYOUTS[layout]((201, 200)), LAYOUTS[layout]((200, 200))
    blend(2, a, b)
    tracemalloc.start()
    blend(2, a, b)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < a.nbytes / 10


def test_each_layout_is_compiled_once():
    kernel = pleach.compile(BLEND)
    for size in (3, 4, 9):
        for layout in ("c", "padded"):
            kernel(2, LAYOUTS[layout]((size + 1, size)), LAYOUTS[layout]((size, size)))
    assert kernel.variants == 2


def test_inputs_may_repeat_their_elements():
    row = numbers(30)
    for a in (np.broadcast_to(row, (5, 30)), as_strided(row, (5, 20), (8, 8), writeable=False)):
        np.testing.assert_array_equal(blend(3, a), blended(3, a))


def test_interleaved_views_are_apart():
    both = numbers(6, 10)
    expected = blended(2, both[:, ::2])
    blend(2, both[:, ::2], both[1:, 1::2])
    np.testing.assert_array_equal(both[1:, 1::2], expected)


def test_declared_strides_and_alignment_follow_the_array():
    kernel = pleach.compile(
        """kernel k(n: i64, lda: i64, inout a: f64[n, n] strides(1, lda) align(4096)) {
          forall i in 0..n { a[i, 0] += i }
        }"""
    )
    for a in (np.zeros((9, 4), order="F")[1:5], np.zeros((4, 4))):
        kernel(a)
        assert a[:, 0].tolist() == [0, 1, 2, 3] and not a[:, 1:].any()


def test_arguments_go_by_position_or_name():
    a = numbers(4, 3)
    results = [
        blend(2, a),
        blend(3, 3, 2, a),
        blend(a, c=2),
        blend(a=a, c=np.float32(2), m=np.array(3)),
        blend(3, 2, a, m=3),
    ]
    for result in results:
        np.testing.assert_array_equal(result, blended(2, a))
    assert blend(2, numbers(1, 0)).shape == (0, 0)


def test_outputs_come_back_in_order():
    kernel = pleach.compile("kernel k(self: i32, out p: i32, inout q: i64, out r: f32[2]) { p = self; q += 1; r[1] = 3 }")
    q = np.array(4)
    p, r = kernel(q=q, self=7)
    assert (p.dtype, p, q, r.tolist()) == (np.int32, 7, 5, [0, 3])


def overlapping(dtype):
    whole = np.zeros((5, 3), dtype)
    return 2, whole[:4], whole[2:]


@pytest.mark.parametrize(
    "arguments, words",
    [
        ((2, np.zeros((4, 3), np.float32)), "`a` holds float32"),
        ((2, np.zeros(4)), "2 axes"),
        ((2, [[1.0]]), "type `list`"),
        (("2", np.zeros((4, 3))), "type `str`"),
        ((2,), "`a` is an input"),
        ((1.5, 3, 2, np.zeros((4, 3))), "cannot hold 1.5"),
        ((2**70, 3, 2, np.zeros((4, 3))), "cannot hold"),
        ((9, 3, 2, np.zeros((4, 3))), "has shape"),
        ((2, np.zeros((4, 3)), np.zeros((4, 3))), "axis 0 of `b`"),
        ((2, np.zeros((4, 3)), np.zeros((3, 3)), np.zeros(1)), "too many"),
        ((2, np.zeros((4, 3)), np.broadcast_to(0.0, (3, 3))), "read-only"),
        ((2, np.zeros((4, 3)), as_strided(np.zeros(9), (3, 3), (8, 8))), "overlap its elements"),
        ((2, np.zeros((4, 3)), as_strided(np.zeros(9), (3, 3), (12, 4))), "overlap its elements"),
        (overlapping(float), "overlaps another"),
        (overlapping(np.dtype(float).newbyteorder()), "overlaps another"),
    ],
)
def test_bad_arguments_are_refused(arguments, words):
    with pytest.raises(pleach.CallError, match=words):
        blend(*arguments)


def test_errors_quote_the_kernel(tmp_path, monkeypatch):
    path = tmp_path / "bad.pleach"
    path.write_text("kernel k(in a: f32) {\n  a = 1\n}")
    with pytest.raises(pleach.KernelError, match=r"(?s)bad\.pleach:2:3.*a = 1.*help: ") as caught:
        pleach.load(path)
    assert pickle.loads(pickle.dumps(caught.value)).remedy == caught.value.remedy
    with pytest.raises(pleach.CallError, match="no argument `d`"):
        blend(d=1)
    gather = pleach.compile("kernel k(n: i64, in at: i64, inout a: f64[n]) { a[at] = 1 }")
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(pleach.BuildError, match="not found"):
        gather(np.array(5), np.zeros(2))
    monkeypatch.undo()
    with pytest.raises(pleach.CallError, match="`a`"):
        gather(np.array(5), np.zeros(2))


def test_threads_share_a_kernel():
    kernel = pleach.compile(BLEND, threads=2)

    def is_right(size):
        a = np.asarray(numbers(size + 1, size), order="CF"[size % 2])
        return np.array_equal(kernel(size, a, np.zeros_like(a[1:])), blended(size, a))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(2, 60)))
    assert kernel.variants == 2


def test_python_runs_while_a_kernel_does():
    kernel = pleach.compile("kernel k(n: i64, inout a: f64[2]) { for i in 0..n { a[0] = sin(a[0] + i) }; a[1] = 1 }")
    kernel(1, np.zeros(2))
    worker = threading.Thread(target=kernel, args=(20_000_000, a := np.zeros(2)))
    # The worker then keeps the GIL until it ends, unless the call gives it up.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    worker.start()
    during = a[1]
    worker.join()
    sys.setswitchinterval(interval)
    assert (during, a[1]) == (0, 1)


def test_every_door_and_stage(tmp_path):
    (path := tmp_path / "blend.json").write_text(blend.to_json())
    for kernel in (pleach.load(path), pleach.compile(blend.to_json()), pickle.loads(pickle.dumps(blend))):
        assert str(kernel) == str(blend)
    for stage in ("accesses", "deps", "clusters", "schedule", "tree", "loops", "c", "cost"):
        assert blend.dump(stage) and json.loads(blend.dump(stage, "json"))
    assert blend.dump("cost", sizes={"n": 10, "m": 7}) != blend.dump("cost")
    assert "int blend(" in blend.emit()[1]
    assert "omp parallel" not in pleach.compile(BLEND, optimize=False).dump("c")
    with pytest.raises(ValueError, match="`tree`"):
        blend.dump("bush")


def test_schedules_replay():
    assert pleach.compile(BLEND, schedule=blend.dump("schedule")).dump() == blend.dump()
    with pytest.raises(pleach.KernelError, match="<schedule>"):
        pleach.compile(BLEND, schedule=blend.dump("schedule") + "juggle S1")


def test_notebooks_get_escaped_trees():
    page = pleach.Dump("for <i>\n  if a & b\n    x\ny")._repr_html_()
    assert "for &lt;i&gt;</summary>" in page and "a &amp; b" in page and "</details></details><div>y" in page
    assert "b[i, j]" in blend._repr_html_()
