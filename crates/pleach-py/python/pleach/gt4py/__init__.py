"""Importing this registers `backend="pleach"` for GT4Py's cartesian stencils.

`translate` writes a stencil's unoptimized OIR as a kernel that means what it does on GT4Py's `numpy` backend, `program`
calls that kernel on fields, and Pleach does the optimizing.
"""

import gt4py

from .._versions import require

#: The front end reads GT4Py's internal forms, which change between releases.
SUPPORTED_VERSION = "1.1.12"

require(gt4py, "GT4Py", SUPPORTED_VERSION)

from .backend import PleachBackend  # noqa: E402

__all__ = ["SUPPORTED_VERSION", "PleachBackend"]
