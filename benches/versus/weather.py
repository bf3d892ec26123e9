"""Programs as modellers write them: whole-array expressions, and loops that came from Fortran."""

import dace
import numpy as np

I, J, K, T = (dace.symbol(name) for name in "IJKT")  # noqa: E741
Field = dace.float64[K, J, I]
Columns = dace.float64[J, I, K]
Plane = dace.float64[J, I]


@dace.program
def limited_diffusion(u: Field, out: Field, weight: Field) -> None:
    lap = 4.0 * u[:, 1:-1, 1:-1] - (u[:, 2:, 1:-1] + u[:, :-2, 1:-1] + u[:, 1:-1, 2:] + u[:, 1:-1, :-2])
    along = lap[:, 1:-1, 1:] - lap[:, 1:-1, :-1]
    east = np.where(along * (u[:, 2:-2, 2:-1] - u[:, 2:-2, 1:-2]) > 0, 0.0, along)
    across = lap[:, 1:, 1:-1] - lap[:, :-1, 1:-1]
    north = np.where(across * (u[:, 2:-1, 2:-2] - u[:, 1:-2, 2:-2]) > 0, 0.0, across)
    change = east[:, :, 1:] - east[:, :, :-1] + north[:, 1:, :] - north[:, :-1, :]
    out[:, 2:-2, 2:-2] = u[:, 2:-2, 2:-2] - weight[:, 2:-2, 2:-2] * change


@dace.program
def heat_steps(a: Plane, b: Plane) -> None:
    for _ in range(T):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])


@dace.program
def staggered_waves(h: Plane, u: Plane, v: Plane) -> None:
    for _ in range(T):
        u[:, 1:] -= 0.1 * (h[:, 1:] - h[:, :-1])
        v[1:, :] -= 0.1 * (h[1:, :] - h[:-1, :])
        h[:-1, :-1] -= 0.1 * (u[:-1, 1:] - u[:-1, :-1] + v[1:, :-1] - v[:-1, :-1])


@dace.program
def saturation(heat: Field, weight: Field, vapour: Field, cloud: Field) -> None:
    kelvin = 250.0 + 50.0 * heat
    saturated = 0.622 * 611.2 * np.exp(17.67 * (kelvin - 273.15) / (kelvin - 29.65)) / (5e4 + 5e4 * weight)
    cloud[:] = np.maximum(0.02 * vapour - saturated, 0.0) / (1.0 + 1e-3 * np.log(kelvin))


@dace.program
def kinetic_energy(u: Field, v: Field, density: Field, total: dace.float64[1]) -> None:
    total[0] = np.sum(0.5 * density * (u * u + v * v))


@dace.program
def vorticity(u: Field, v: Field, metric: Plane, out: Field) -> None:
    curl = (v[:, :-1, 1:] - v[:, :-1, :-1]) - (u[:, 1:, :-1] - u[:, :-1, :-1])
    out[:, :-1, :-1] = metric[:-1, :-1] * curl + 1e-4


@dace.program
def column_solver(a: Field, b: Field, x: Field, c: Field) -> None:
    for j in range(J):
        for i in range(I):
            for k in range(1, K):
                pivot = 1.0 / (4.0 + b[k, j, i] - a[k, j, i] * c[k - 1, j, i])
                c[k, j, i] = a[k, j, i] * pivot
                x[k, j, i] = (x[k, j, i] - a[k, j, i] * x[k - 1, j, i]) * pivot
    for j in range(J):
        for i in range(I):
            for k in range(K - 2, -1, -1):
                x[k, j, i] = x[k, j, i] - c[k, j, i] * x[k + 1, j, i]


@dace.program
def sedimentation(rain: Field, speed: Field, flux: Field) -> None:
    for k in range(1, K):
        for j in range(J):
            for i in range(I):
                falling = rain[k, j, i] + flux[k - 1, j, i]
                flux[k, j, i] = falling * (1.0 - np.exp(-speed[k, j, i]))
                rain[k, j, i] = falling - flux[k, j, i]


@dace.program
def autoconversion(cloud: Field, rain: Field, heat: Field) -> None:
    for k in range(K):
        for j in range(J):
            for i in range(I):
                if cloud[k, j, i] > 0.3:
                    rate = 0.1 * (cloud[k, j, i] - 0.3)
                    if heat[k, j, i] < 0.5:
                        rate = 0.5 * rate
                    cloud[k, j, i] -= rate
                    rain[k, j, i] += rate


@dace.program
def hydrostatic(heat: Field, height: Field) -> None:
    for k in range(1, K):
        height[k] = height[k - 1] + 29.3 * 0.5 * (heat[k] + heat[k - 1])


@dace.program
def implicit_mixing(heat: Columns, mixing: Columns, source: Columns) -> None:
    """A tridiagonal system in each column, a level at a time, with the levels side by side in memory."""
    ratio, rest = np.empty_like(heat), np.empty_like(heat)
    ratio[:, :, 0] = -mixing[:, :, 0] / (1.0 + mixing[:, :, 0])
    rest[:, :, 0] = (heat[:, :, 0] + source[:, :, 0]) / (1.0 + mixing[:, :, 0])
    for k in range(1, K):
        below, above = -mixing[:, :, k - 1], -mixing[:, :, k]
        pivot = 1.0 / (1.0 - below - above - below * ratio[:, :, k - 1])
        ratio[:, :, k] = above * pivot
        rest[:, :, k] = (heat[:, :, k] + source[:, :, k] - below * rest[:, :, k - 1]) * pivot
    heat[:, :, K - 1] = rest[:, :, K - 1]
    for k in range(K - 2, -1, -1):
        heat[:, :, k] = rest[:, :, k] - ratio[:, :, k] * heat[:, :, k + 1]


@dace.program
def adjustment(heat: Field, vapour: Field, cloud: Field) -> None:
    """Newton's method at each point that is moist enough."""
    for k, j, i in dace.map[0:K, 0:J, 0:I]:
        kelvin = 250.0 + 50.0 * heat[k, j, i]
        change = 0.0
        if vapour[k, j, i] > 0.4:
            first = 0.0038 * np.exp(17.27 * (kelvin - 273.0) / (kelvin - 36.0))
            change = (0.02 * vapour[k, j, i] - first) / (1.0 + first * 1e7 / (kelvin - 36.0) ** 2)
            kelvin = kelvin + 2490.0 * change
            second = 0.0038 * np.exp(17.27 * (kelvin - 273.0) / (kelvin - 36.0))
            change = change + (0.02 * vapour[k, j, i] - change - second) / (1.0 + second * 1e7 / (kelvin - 36.0) ** 2)
        cloud[k, j, i] = max(cloud[k, j, i] + change, 0.0)


@dace.program
def radiation(depth: Field, emission: Field, heating: Field) -> None:
    """A sweep down each column and one back up, with a scalar and a scratch column."""
    for j, i in dace.map[0:J, 0:I]:
        passed = np.empty((K,), dace.float64)
        flux = 0.0
        for k in range(K):
            passed[k] = np.exp(-depth[k, j, i])
            flux = flux * passed[k] + emission[k, j, i] * (1.0 - passed[k])
            heating[k, j, i] = flux
        for k in range(K - 1, -1, -1):
            flux = flux * passed[k] + emission[k, j, i] * (1.0 - passed[k])
            heating[k, j, i] = heating[k, j, i] - flux


@dace.program
def budget(u: Field, v: Field, density: Field, total: dace.float64[1]) -> None:
    energy = 0.0
    for k in range(K):
        for j in range(J):
            for i in range(I):
                energy = energy + 0.5 * density[k, j, i] * (u[k, j, i] ** 2 + v[k, j, i] ** 2)
    total[0] = energy


@dace.program
def anomalies(heat: Field, out: Field) -> None:
    mean = np.sum(heat, axis=0) / K
    spread = np.sqrt(np.sum((heat - mean) ** 2, axis=0) / K)
    out[:] = (heat - mean) / spread


@dace.program
def upwind(q: Field, u: Field, v: Field, out: Field) -> None:
    for k in range(K):
        for j in range(1, J - 1):
            for i in range(1, I - 1):
                if u[k, j, i] > 0.5:
                    along = (u[k, j, i] - 0.5) * (q[k, j, i] - q[k, j, i - 1])
                else:
                    along = (u[k, j, i] - 0.5) * (q[k, j, i + 1] - q[k, j, i])
                if v[k, j, i] > 0.5:
                    across = (v[k, j, i] - 0.5) * (q[k, j, i] - q[k, j - 1, i])
                else:
                    across = (v[k, j, i] - 0.5) * (q[k, j + 1, i] - q[k, j, i])
                out[k, j, i] = q[k, j, i] - 0.1 * (along + across)


@dace.program
def two_stages(q: Field, u: Field) -> None:
    for _ in range(3):
        first = -u[:, :, 1:-1] * (q[:, :, 2:] - q[:, :, :-2])
        middle = q[:, :, 1:-1] + 0.05 * first
        second = -u[:, :, 2:-2] * (middle[:, :, 2:] - middle[:, :, :-2])
        q[:, :, 2:-2] = q[:, :, 2:-2] + 0.1 * second


@dace.program
def pressure(p: Plane, b: Plane) -> None:
    for _ in range(T):
        old = p.copy()
        p[1:-1, 1:-1] = 0.25 * (old[1:-1, 2:] + old[1:-1, :-2] + old[2:, 1:-1] + old[:-2, 1:-1] - b[1:-1, 1:-1])
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]


@dace.program
def departure(q: Field, u: Field, out: Field) -> None:
    for k in range(K):
        for j in range(J):
            for i in range(2, I - 2):
                x = i - 2.0 * u[k, j, i]
                left = dace.int64(np.floor(x))
                out[k, j, i] = (1.0 - (x - left)) * q[k, j, left] + (x - left) * q[k, j, left + 1]


@dace.program
def scratch_column(a: Field, b: Field) -> None:
    work = np.empty((K,), dace.float64)
    for j in range(J):
        for i in range(I):
            work[0] = a[0, j, i]
            for k in range(1, K):
                work[k] = 0.5 * work[k - 1] + a[k, j, i]
            for k in range(K):
                b[k, j, i] = work[k] / work[K - 1]


#: Each with its sizes.
DEEP, WIDE = {"I": 192, "J": 192, "K": 80}, {"I": 1000, "J": 1000, "T": 10}
PROGRAMS = [
    *((program, WIDE) for program in (heat_steps, staggered_waves, pressure)),
    *((program, DEEP) for program in (limited_diffusion, saturation, kinetic_energy, vorticity)),
    *((program, DEEP) for program in (column_solver, sedimentation, autoconversion, hydrostatic)),
    *((program, DEEP) for program in (implicit_mixing, adjustment, radiation, budget, anomalies, upwind)),
    *((program, DEEP) for program in (two_stages, departure, scratch_column)),
]
