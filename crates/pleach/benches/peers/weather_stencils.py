"""The GT4Py side of weather.py: statement for statement the kernels of the same names in kernels/."""

# GTScript assigns to its arguments in place, which linters take for unused variables.
# ruff: noqa: F841
# It is not Python to a type checker either.
# mypy: ignore-errors

import numpy as np
from gt4py.cartesian import gtscript
from gt4py.cartesian.gtscript import (
    BACKWARD,
    FORWARD,
    IJ,
    PARALLEL,
    Field,
    I,
    J,
    computation,
    exp,
    horizontal,
    interval,
    region,
    sqrt,
)

Volume = Field[np.float64]
Plane = Field[IJ, np.float64]


def hdiff(u: Volume, coeff: Volume, u_new: Volume):
    with computation(PARALLEL), interval(...):
        lap = 4.0 * u - (u[-1, 0, 0] + u[1, 0, 0] + u[0, -1, 0] + u[0, 1, 0])
        dx = lap[1, 0, 0] - lap
        fx = 0.0 if dx * (u[1, 0, 0] - u) > 0.0 else dx
        dy = lap[0, 1, 0] - lap
        fy = 0.0 if dy * (u[0, 1, 0] - u) > 0.0 else dy
        u_new = u - coeff * (fx - fx[-1, 0, 0] + fy - fy[0, -1, 0])


def vadv(rdt: float, beta: float, w: Volume, u: Volume, u_old: Volume, forcing: Volume, tend: Volume):
    with computation(FORWARD):
        with interval(0, 1):
            below = 0.25 * (w[0, 0, 1] + w[1, 0, 1])
            rhs = rdt * u_old + forcing + tend - (1.0 - beta) * below * (u[0, 0, 1] - u)
            pivot = 1.0 / (rdt - beta * below)
            c = beta * below * pivot
            d = rhs * pivot
        with interval(1, -1):
            above = -0.25 * (w + w[1, 0, 0])
            below = 0.25 * (w[0, 0, 1] + w[1, 0, 1])
            rhs = rdt * u_old + forcing + tend - (1.0 - beta) * (above * (u[0, 0, -1] - u) + below * (u[0, 0, 1] - u))
            pivot = 1.0 / (rdt - beta * (above + below + above * c[0, 0, -1]))
            c = beta * below * pivot
            d = (rhs - beta * above * d[0, 0, -1]) * pivot
        with interval(-1, None):
            above = -0.25 * (w + w[1, 0, 0])
            rhs = rdt * u_old + forcing + tend - (1.0 - beta) * above * (u[0, 0, -1] - u)
            pivot = 1.0 / (rdt - beta * (above + above * c[0, 0, -1]))
            d = (rhs - beta * above * d[0, 0, -1]) * pivot
    with computation(BACKWARD):
        with interval(-1, None):
            x = d
            tend = rdt * (x - u_old)
        with interval(0, -1):
            x = d - c * x[0, 0, 1]
            tend = rdt * (x - u_old)


@gtscript.function
def ppm_x(q, c):
    # Named first, because GT4Py refuses to read a temporary at an offset inside a region.
    back2 = q[-2, 0, 0]
    back1 = q[-1, 0, 0]
    ahead = q[1, 0, 0]
    face = 7.0 / 12.0 * (back1 + q) - 1.0 / 12.0 * (back2 + ahead)
    with horizontal(region[I[0] - 1, :], region[I[-1], :]):
        face = 5.0 / 14.0 * q + 11.0 / 14.0 * back1 - 2.0 / 14.0 * back2
    with horizontal(region[I[0], :], region[I[-1] + 1, :]):
        face = 0.75 * (back1 + q) - 0.25 * (back2 + ahead)
    with horizontal(region[I[0] + 1, :], region[I[-1] + 2, :]):
        face = 5.0 / 14.0 * back1 + 11.0 / 14.0 * q - 2.0 / 14.0 * ahead
    lo = face - q
    hi = face[1, 0, 0] - q
    smooth = 1.0 if lo[-1, 0, 0] * hi[-1, 0, 0] < 0.0 or lo * hi < 0.0 else 0.0
    return (
        q[-1, 0, 0] + smooth * (1.0 - c) * (hi[-1, 0, 0] - c * (lo[-1, 0, 0] + hi[-1, 0, 0]))
        if c > 0.0
        else q + smooth * (1.0 + c) * (lo + c * (lo + hi))
    )


@gtscript.function
def ppm_y(q, c):
    back2 = q[0, -2, 0]
    back1 = q[0, -1, 0]
    ahead = q[0, 1, 0]
    face = 7.0 / 12.0 * (back1 + q) - 1.0 / 12.0 * (back2 + ahead)
    with horizontal(region[:, J[0] - 1], region[:, J[-1]]):
        face = 5.0 / 14.0 * q + 11.0 / 14.0 * back1 - 2.0 / 14.0 * back2
    with horizontal(region[:, J[0]], region[:, J[-1] + 1]):
        face = 0.75 * (back1 + q) - 0.25 * (back2 + ahead)
    with horizontal(region[:, J[0] + 1], region[:, J[-1] + 2]):
        face = 5.0 / 14.0 * back1 + 11.0 / 14.0 * q - 2.0 / 14.0 * ahead
    lo = face - q
    hi = face[0, 1, 0] - q
    smooth = 1.0 if lo[0, -1, 0] * hi[0, -1, 0] < 0.0 or lo * hi < 0.0 else 0.0
    return (
        q[0, -1, 0] + smooth * (1.0 - c) * (hi[0, -1, 0] - c * (lo[0, -1, 0] + hi[0, -1, 0]))
        if c > 0.0
        else q + smooth * (1.0 + c) * (lo + c * (lo + hi))
    )


def transport(q: Volume, cx: Volume, cy: Volume, ax: Volume, ay: Volume, area: Plane, q_new: Volume):
    with computation(PARALLEL), interval(...):
        inner_x = ppm_x(q, cx)
        qx = (q * area + ax * inner_x - ax[1, 0, 0] * inner_x[1, 0, 0]) / (area + ax - ax[1, 0, 0])
        inner_y = ppm_y(q, cy)
        qy = (q * area + ay * inner_y - ay[0, 1, 0] * inner_y[0, 1, 0]) / (area + ay - ay[0, 1, 0])
        outer_x = ppm_x(qy, cx)
        fx = 0.5 * ax * (inner_x + outer_x)
        outer_y = ppm_y(qx, cy)
        fy = 0.5 * ay * (inner_y + outer_y)
        q_new = q + (fx - fx[1, 0, 0] + fy - fy[0, 1, 0]) / area


def microphysics(
    dt: float, p: Volume, dp: Volume, t: Volume, qv: Volume, qc: Volume, qi: Volume, rain: Plane, snow: Plane
):
    with computation(FORWARD), interval(0, 1):
        rain = 0.0
        snow = 0.0
    with computation(FORWARD), interval(...):
        mass = dp / (9.81 * dt)
        celsius = t - 273.15
        heat = 2822.0 if celsius < 0.0 else 2490.0
        a = 21.875 if celsius < 0.0 else 17.27
        b = 265.5 if celsius < 0.0 else 237.3
        qs = 380.0 / p * exp(a * celsius / (celsius + b))
        excess = (qv - qs) / (1.0 + heat * qs * a * b / ((celsius + b) * (celsius + b)))
        if excess > 0.0:
            qv -= excess
            t += heat * excess
            if celsius < -15.0:
                qi += excess
            else:
                qc += excess
        elif qc + qi > 0.0:
            liquid = min(qc, -excess)
            ice = min(qi, -excess - liquid)
            qc -= liquid
            qi -= ice
            qv += liquid + ice
            t -= 2490.0 * liquid + 2822.0 * ice
        elif rain > 0.0:
            evaporated = min(rain, -0.005 * dt * excess * mass * sqrt(rain))
            rain -= evaporated
            qv += evaporated / mass
            t -= 2490.0 * evaporated / mass
        if qc > 0.0:
            collected = min(qc, dt * (0.001 * max(qc - 0.0005, 0.0) + 0.2 * qc * (rain + snow)))
            qc -= collected
            if celsius < 0.0:
                snow += collected * mass
                t += 332.0 * collected
            else:
                rain += collected * mass
        if celsius < 0.0:
            if qi > 0.0001:
                aggregated = 0.001 * dt * (qi - 0.0001)
                qi -= aggregated
                snow += aggregated * mass
        else:
            melted = min(snow, 0.05 * mass * celsius / 332.0)
            snow -= melted
            rain += melted
            t -= 332.0 * (melted / mass + qi)
            qc += qi
            qi = 0.0


def shallow_water(
    dt: float,
    rdx: float,
    rdy: float,
    smag: float,
    f: Plane,
    bed: Plane,
    u: Volume,
    v: Volume,
    h: Volume,
    u_new: Volume,
    v_new: Volume,
    h_new: Volume,
):
    with computation(PARALLEL), interval(...):
        hu = 0.5 * (h + h[1, 0, 0]) * u
        hv = 0.5 * (h + h[0, 1, 0]) * v
        depth = h - dt * (rdx * (hu - hu[-1, 0, 0]) + rdy * (hv - hv[0, -1, 0]))
        kinetic = 0.25 * (u * u + u[-1, 0, 0] * u[-1, 0, 0] + v * v + v[0, -1, 0] * v[0, -1, 0])
        head = 9.81 * (depth + bed) + kinetic

        div = rdx * (u - u[-1, 0, 0]) + rdy * (v - v[0, -1, 0])
        curl = rdx * (v[1, 0, 0] - v) - rdy * (u[0, 1, 0] - u)
        pv = (f + curl) / (0.25 * (h + h[1, 0, 0] + h[0, 1, 0] + h[1, 1, 0]))
        pv_u = 0.5 * pv * (hu + hu[0, 1, 0])
        pv_v = 0.5 * pv * (hv + hv[1, 0, 0])

        tension = rdx * (u - u[-1, 0, 0]) - rdy * (v - v[0, -1, 0])
        shear = rdx * (v[1, 0, 0] - v) + rdy * (u[0, 1, 0] - u)
        mean_shear = 0.25 * (shear + shear[-1, 0, 0] + shear[0, -1, 0] + shear[-1, -1, 0])
        nu = smag * sqrt(tension * tension + mean_shear * mean_shear)
        lap_u = rdx * (div[1, 0, 0] - div) - rdy * (curl - curl[0, -1, 0])
        lap_v = rdy * (div[0, 1, 0] - div) + rdx * (curl - curl[-1, 0, 0])
        div4 = nu * (rdx * (lap_u - lap_u[-1, 0, 0]) + rdy * (lap_v - lap_v[0, -1, 0]))
        corner_nu = 0.25 * (nu + nu[1, 0, 0] + nu[0, 1, 0] + nu[1, 1, 0])
        curl4 = corner_nu * (rdx * (lap_v[1, 0, 0] - lap_v) - rdy * (lap_u[0, 1, 0] - lap_u))

        drag_u = rdx * (div4[1, 0, 0] - div4) - rdy * (curl4 - curl4[0, -1, 0])
        drag_v = rdy * (div4[0, 1, 0] - div4) + rdx * (curl4 - curl4[-1, 0, 0])
        u_new = u + dt * (0.5 * (pv_v + pv_v[0, -1, 0]) - rdx * (head[1, 0, 0] - head) - drag_u)
        v_new = v - dt * (0.5 * (pv_u + pv_u[-1, 0, 0]) + rdy * (head[0, 1, 0] - head) + drag_v)
        h_new = depth
