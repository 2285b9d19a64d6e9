"""`gemm` beside NumPy's OpenBLAS, on the same threads. OPENBLAS_CORETYPE must be unset, so that it picks its own kernel."""

import time

import numpy as np
from affine import KERNELS, arguments, gemm
from workload import Arrays, Peer, Workload


def product(small: bool) -> Workload:
    inputs = arguments(gemm, (200, 220, 240) if small else (1000, 1100, 1200))
    result = np.empty_like(inputs["C"])

    def run() -> tuple[float, Arrays]:
        start = time.perf_counter()
        np.matmul(inputs["A"], inputs["B"], out=result)  # the scaling is left out of OpenBLAS's time
        seconds = time.perf_counter() - start
        time.sleep(0.2)  # its threads spin for a while
        return seconds, {"C": inputs["alpha"] * result + inputs["beta"] * inputs["C"]}

    return Workload(KERNELS / "gemm.pleach", inputs, {"openblas": Peer(run)})


WORKLOADS = {"gemm": product}
