"""Devito's own seismic solvers, with nothing changed but their `Operator`."""

import importlib
from contextlib import contextmanager
from functools import partial
from unittest.mock import Mock, patch

import numpy as np
import pytest

dv = pytest.importorskip("devito")
from pleach.devito import Operator  # noqa: E402

dv.configuration["log-level"] = "ERROR"

SMALL = {"shape": (14, 12), "spacing": (15.0, 15.0), "nbl": 4, "tn": 150.0, "space_order": 4}
CUBE = {"shape": (9, 8, 10), "spacing": (15.0,) * 3}

#: A solver's package, its options, and 1 if it has an adjoint or 2 if also Born and gradient operators. Variants, which
#: have longer names, are marked as slow.
SOLVERS = {
    "acoustic": ("acoustic", CUBE, 2),
    "acoustic with a free surface": ("acoustic", {"fs": True}, 2),
    "tti": ("tti", {}, 2),
    "staggered tti": ("tti", {"kernel": "staggered", "time_order": 1}, 1),
    "elastic": ("elastic", {}, 0),
    "viscoelastic": ("viscoelastic", {}, 0),
    "viscoacoustic": ("viscoacoustic", {"kernel": "sls", "time_order": 2}, 2),
    "first-order viscoacoustic": ("viscoacoustic", {"kernel": "kv", "time_order": 1}, 1),
}


@contextmanager
def solver(package, operator, **options):
    setup = getattr(importlib.import_module(f"examples.seismic.{package}"), f"{package}_setup")
    with patch(f"examples.seismic.{package}.operators.Operator", operator):
        yield setup(**SMALL | options)


def experiments(solver, level):
    """The source and the traces; the adjoint of the traces; a change of the model, its traces, and their gradient."""
    rec, *fields, _ = solver.forward(**{"save": True} if level == 2 else {})
    results = {"source": solver.geometry.src.data, "traces": rec.data}
    if level > 0:
        results["adjoint"] = solver.adjoint(rec=rec)[0].data
    if level > 1:
        results["change"] = np.random.default_rng(0).random(solver.model.grid.shape).astype(solver.model.dtype)
        change = dv.Function(name="dm", grid=solver.model.grid, space_order=0)
        change.data[...] = results["change"]
        scattered = solver.jacobian(change)[0]
        wavefields = [field for field in fields if isinstance(field, dv.TimeFunction)]
        results |= {"born": scattered.data, "gradient": solver.jacobian_adjoint(scattered, *wavefields)[0].data}
    return {name: np.array(data) for name, data in results.items()}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (" " in name)) for name in SOLVERS])
def test_solvers_match_devito_and_pass_the_adjoint_test(name):
    package, options, level = SOLVERS[name]
    with solver(package, made := Mock(side_effect=Operator), dtype=np.float64, **options) as ours:
        found = experiments(ours, level)
    assert made.call_count == (1, 2, 4)[level]
    with solver(package, dv.Operator, dtype=np.float64, opt="noop", **options) as theirs:
        for part, expected in experiments(theirs, level).items():
            assert abs(expected).max() > 0
            np.testing.assert_allclose(found[part], expected, rtol=0, atol=1e-9 * abs(expected).max(), err_msg=part)
    for x, forward, back in [("source", "traces", "adjoint"), ("change", "born", "gradient")][:level]:
        assert np.vdot(found[x], found[back]) == pytest.approx(np.vdot(found[forward], found[forward]), rel=1e-10)


def test_sources_and_receivers_do_not_stop_time_tiling():
    traces = []
    for operator in (dv.Operator, partial(Operator, pleach={"stress": True})):
        with solver("acoustic", operator, opt="noop") as acoustic:
            traces.append(np.array(acoustic.forward()[0].data))
            forward = acoustic.op_fwd(None)
    assert "pipeline" in forward.kernel.dump()
    np.testing.assert_allclose(*traces, rtol=0, atol=1e-4 * abs(traces[0]).max())
