"""More affine nests, beside the same peers as affine.py: the rest of PolyBench's algorithms, and four of other kinds."""

import numpy as np
from affine import ALPHA, BETA, RANDOM, dominant, noise, suite


def singles(*shape: int) -> np.ndarray:
    return noise(*shape).astype(np.float32)


def mm3(ni: int, nj: int, nk: int, nl: int, nm: int) -> dict:
    return dict(A=noise(ni, nk), B=noise(nk, nj), C=noise(nj, nm), D=noise(nm, nl), G=noise(ni, nl))


def syr2k(n: int, m: int) -> dict:
    return dict(alpha=ALPHA, beta=BETA, C=noise(n, n), A=noise(n, m), B=noise(n, m))


def trmm(m: int, n: int) -> dict:
    return dict(alpha=ALPHA, A=noise(m, m), B=noise(m, n))


def mvt(n: int) -> dict:
    return dict(x1=noise(n), x2=noise(n), y1=noise(n), y2=noise(n), A=noise(n, n))


def correlation(m: int, n: int) -> dict:
    return dict(data=noise(n, m) + 1, corr=noise(m, m))


def ludcmp(n: int) -> dict:
    return dict(A=dominant(n), b=noise(n), x=noise(n), y=noise(n))


def nussinov(n: int) -> dict:
    return dict(seq=RANDOM.integers(0, 4, n, dtype=np.int32), table=np.zeros((n, n), np.int32))


def fdtd2d(nt: int, nx: int, ny: int) -> dict:
    return dict(ex=noise(nx, ny), ey=noise(nx, ny), hz=noise(nx, ny), source=noise(nt))


def convolution(no: int, nc: int, n: int) -> dict:
    return dict(image=singles(nc, n + 2, n + 2), weight=singles(no, nc, 3, 3), result=singles(no, n, n))


def kernel_sum(n: int, m: int, d: int) -> dict:
    return dict(x=singles(n, d), y=singles(m, d), f=singles(n))


def alignment(n: int, m: int) -> dict:
    return dict(a=singles(n), b=singles(m), cost=singles(n, m))


def transpose(n: int, m: int) -> dict:
    return dict(A=noise(n, m), B=noise(m, n), C=noise(n, m))


WORKLOADS = suite(
    {
        mm3: ((180, 190, 200, 210, 220), (800, 900, 1000, 1100, 1200)),
        syr2k: ((240, 200), (1200, 1000)),
        trmm: ((200, 240), (1000, 1200)),
        mvt: ((400,), (2000,)),
        correlation: ((240, 260), (1200, 1400)),
        ludcmp: ((400,), (1500,)),
        nussinov: ((500,), (1800,)),
        fdtd2d: ((100, 200, 240), (200, 1000, 1200)),
        convolution: ((32, 32, 28), (128, 128, 112)),
        kernel_sum: ((300, 300, 32), (4000, 4000, 64)),
        alignment: ((400, 400), (4000, 4000)),
        transpose: ((300, 300), (2000, 2000)),
    }
)
