"""Runs Devito's equations on Pleach: `from pleach.devito import Operator` in place of Devito's own.

Devito evaluates the derivatives, and fixes the order, direction and sharing of loops, because those define what the
equations mean. `nest` reads the loops that result, `translate` writes them as a kernel, and Pleach does the optimizing.
"""

import devito

#: The front end reads Devito's internal forms, which change between releases.
SUPPORTED_VERSION = "4.8.23"

if devito.__version__ != SUPPORTED_VERSION:
    raise ImportError(
        f"pleach.devito needs Devito {SUPPORTED_VERSION}, and {devito.__version__} is installed; "
        f"run `pip install devito=={SUPPORTED_VERSION}`"
    )

from .operator import Operator  # noqa: E402

__all__ = ["SUPPORTED_VERSION", "Operator"]
