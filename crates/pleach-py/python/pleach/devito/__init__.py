"""Runs Devito's equations on Pleach: `from pleach.devito import Operator` in place of Devito's own.

Devito evaluates the derivatives, and fixes the order, direction and sharing of loops, because those define what the
equations mean. `nest` reads the loops that result, `translate` writes them as a kernel, and Pleach does the optimizing.
"""

import devito

from .._versions import require

#: The front end reads Devito's internal forms, which change between releases.
SUPPORTED_VERSION = "4.8.23"

require(devito, "Devito", SUPPORTED_VERSION)

from .operator import Operator  # noqa: E402

__all__ = ["SUPPORTED_VERSION", "Operator"]
