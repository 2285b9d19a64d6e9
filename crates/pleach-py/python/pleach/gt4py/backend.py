"""The backend as GT4Py sees it. GT4Py generates and caches a Python module for each stencil; ours holds a `Program`."""

from __future__ import annotations

import functools
import hashlib
from pathlib import Path
from typing import Any

from gt4py.cartesian.backend import BaseBackend, register
from gt4py.cartesian.backend.module_generator import BaseModuleGenerator
from gt4py.storage.cartesian.layout import layout_checker_factory, layout_maker_factory

from .translate import translate

# I is fastest, then J, K and the data dimensions, as in a kernel's temps.
_LAYOUT = layout_maker_factory((2, 1, 0))


@functools.cache
def _fingerprint() -> str:
    """Changes with the front end, whose earlier translations then leave GT4Py's cache."""
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


class _ModuleGenerator(BaseModuleGenerator):  # type: ignore[misc]
    def generate_imports(self) -> str:
        return f"{super().generate_imports()}\nfrom pleach.gt4py.program import Field, Program, Scalar"

    def generate_module_members(self) -> str:
        source, arguments = translate(self.builder.gtir, self._signature())
        return f"_program_ = Program({source!r}, {arguments!r}, {self.builder.options.backend_opts.get('pleach', {})!r})"

    def generate_class_members(self) -> str:
        return "\nkernel = _program_.kernel"

    def generate_implementation(self) -> str:
        given = ", ".join(f"{name!r}: {name}" for name in self._signature())
        return f"\n_program_(_domain_, _origin_, {{{given}}})"

    def _signature(self) -> dict[str, Any]:
        return {**self.args_data.field_info, **self.args_data.parameter_info}


@register
class PleachBackend(BaseBackend):  # type: ignore[misc]
    """Its one option, as in `pleach={"threads": 4}`, holds keywords of `pleach.compile`."""

    name = "pleach"
    options = {"pleach": {"versioning": True, "type": dict}}
    storage_info = {
        "alignment": 1,
        "device": "cpu",
        "layout_map": _LAYOUT,
        "is_optimal_layout": layout_checker_factory(_LAYOUT),
    }
    languages = {"computation": "c", "bindings": ["python"]}
    MODULE_GENERATOR_CLASS = _ModuleGenerator

    @property
    def extra_cache_info(self) -> dict[str, Any]:
        return {"pleach": _fingerprint()}

    @property
    def extra_cache_validation_keys(self) -> list[str]:
        return ["pleach"]
