"""Importing this registers `backend="pleach"` for GT4Py's cartesian stencils.

`translate` writes a stencil's unoptimized OIR as a kernel that means what it does on GT4Py's `numpy` backend, `program`
calls that kernel on fields, and Pleach does the optimizing.
"""

import gt4py

#: The front end reads GT4Py's internal forms, which change between releases.
SUPPORTED_VERSION = "1.1.12"

if gt4py.__version__ != SUPPORTED_VERSION:
    raise ImportError(
        f"pleach.gt4py needs GT4Py {SUPPORTED_VERSION}, and {gt4py.__version__} is installed; "
        f"run `pip install gt4py=={SUPPORTED_VERSION}`"
    )

from .backend import PleachBackend  # noqa: E402

__all__ = ["SUPPORTED_VERSION", "PleachBackend"]
