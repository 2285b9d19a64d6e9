"""A polyhedral cluster and schedule-tree optimizer: array equations in, threaded and vectorized machine code out.

>>> import numpy, pleach
>>> slope = pleach.compile("kernel k(n: i64, in a: f64[n+1], out b: f64[n]) { for i in 0..n { b[i] = a[i+1] - a[i] } }")
>>> slope(numpy.array([1.0, 4.0, 9.0]))
array([3., 5.])
"""

from ._native import __version__
from .builder import AUTO, Array, Builder, Range, Ring, Stream
from .errors import BuildError, CallError, Error, InternalError, KernelError, UnsupportedError
from .expr import Expr, call, maximum, minimum, select
from .kernel import Dump, Kernel, Options, compile, load

__all__ = [
    "AUTO",
    "Array",
    "BuildError",
    "Builder",
    "CallError",
    "Dump",
    "Error",
    "Expr",
    "InternalError",
    "Kernel",
    "KernelError",
    "Options",
    "Range",
    "Ring",
    "Stream",
    "UnsupportedError",
    "__version__",
    "call",
    "compile",
    "load",
    "maximum",
    "minimum",
    "select",
]
