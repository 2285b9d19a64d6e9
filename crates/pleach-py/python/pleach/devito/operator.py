"""Devito's `Operator`, with Pleach in place of its optimizer, its C and its compiler."""

from __future__ import annotations

import re
import time
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy
from devito.core.cpu import Cpu64NoopCOperator
from devito.ir.clusters import ClusterGroup, clusterize
from devito.ir.iet import EntryFunction, derive_parameters
from devito.logger import info
from devito.operator.operator import parse_kwargs
from devito.operator.profiling import PerformanceSummary
from devito.passes import generate_implicit, lower_index_derivatives
from devito.tools import CacheInstances, memoized_func, timed_region

from ..kernel import Kernel, Keywords
from .expression import unsupported
from .geometry import Geometry
from .nest import Statement, read_nest
from .translate import Translation

#: The arguments of `apply` that tune Devito's own schedule.
_TUNING = re.compile(r"autotune|nthreads\w*|\w+_blk\d+_size")


class Operator(Cpu64NoopCOperator):  # type: ignore[misc]
    """Takes the arguments of `devito.Operator`, and in `pleach` a dict of the options of `pleach.compile`."""

    _statements: list[Statement]
    _keywords: Keywords
    _translations: dict[Geometry, Translation]

    def __new__(cls, expressions: Any, pleach: Keywords | None = None, **kwargs: Any) -> Any:
        if expressions is None:
            return super().__new__(cls, None, **kwargs)  # unpickling
        kwargs = cls._normalize_kwargs(**parse_kwargs(**kwargs))
        if kwargs["options"]["mpi"]:
            unsupported("MPI")
        if kwargs["options"]["errctl"] == "max":
            unsupported("the option `errctl='max'`")
        kwargs["options"].update({"expand": True, "mapify-reduce": False})
        try:
            with timed_region("op-compile"):
                operator = cls._build(cls._sanitize_exprs(expressions, **kwargs), **kwargs)
        finally:
            CacheInstances.clear_caches()
            memoized_func.clear_build_caches()
        operator._statements, operator._keywords, operator._translations = read_nest(operator.body), pleach or {}, {}
        operator._translation(None)  # makes every refusal now, and most calls will want this one
        return operator

    @classmethod
    def _lower_clusters(cls, expressions: Any, profiler: Any = None, **kwargs: Any) -> Any:
        return ClusterGroup(lower_index_derivatives(generate_implicit(clusterize(expressions, **kwargs)), **kwargs))

    @classmethod
    def _lower_stree(cls, clusters: Any, profiler: Any = None, **kwargs: Any) -> Any:
        return super()._lower_stree(clusters, **kwargs)  # without a profiler, no timed sections are made

    @classmethod
    def _lower_iet(cls, uiet: Any, **kwargs: Any) -> Any:
        function = EntryFunction(kwargs.get("name", "Kernel"), uiet, "int", derive_parameters(uiet, True), ())
        return function, SimpleNamespace(headers=(), globals=(), includes=(), namespaces=(), funcs=())

    def _translation(self, values: dict[str, Any] | None) -> Translation:
        geometry = Geometry.of(self, values)
        if geometry not in self._translations:
            self._translations[geometry] = Translation(self, geometry)
        return self._translations[geometry]

    @property
    def kernel(self) -> Kernel:
        """The kernel that runs the operator on its own functions."""
        return self._translation(None).kernel

    def arguments(self, **kwargs: Any) -> Any:
        """As in Devito."""
        kept = {
            name: value for name, value in kwargs.items() if name in self._known_arguments or not _TUNING.fullmatch(name)
        }
        return super().arguments(autotune=False, **kept)

    def apply(self, **kwargs: Any) -> Any:
        """As in Devito. The summary has one section, which is the whole run."""
        arguments = self.arguments(**kwargs)
        values = {p.name: arguments[p.name] for p in self.parameters}
        values |= {
            p.name: numpy.asarray(values[p.name]._obj.underlying_array) for p in self.parameters if p.is_DiscreteFunction
        }
        translation = self._translation(values)
        translation.kernel.threads = kwargs.get("nthreads", self._keywords.get("threads"))
        start = time.perf_counter()
        translation.call(values)
        seconds = time.perf_counter() - start
        self._postprocess_arguments(arguments, **kwargs)
        info(f"Operator `{self.name}` ran in {seconds:.2f} s")
        summary = PerformanceSummary()
        summary.add("section0", None, seconds)
        return summary

    @property
    def ccode(self) -> str:
        """Pleach's C."""
        return self.kernel.emit()[0]

    @property
    def cfunction(self) -> NoReturn:
        unsupported("`Operator.cfunction`", "call `apply`, or take the C from `operator.kernel.emit()`")

    def cinterface(self, force: bool = False) -> NoReturn:
        unsupported("`Operator.cinterface`", "take the C and its header from `operator.kernel.emit()`")
