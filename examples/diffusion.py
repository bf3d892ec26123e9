"""A DaCe script that is slower than it need be. `docs/tutorial.md` finds out why."""

import dace
import numpy as np

N = dace.symbol("N")
Field = dace.float64[N, N]


@dace.program
def sweep(flux: Field, heat: Field) -> None:
    for j in range(N):
        for i in range(1, N):
            flux[i, j] = 0.5 * flux[i - 1, j] + heat[i, j]


@dace.program
def step(flux: Field, heat: Field) -> None:
    sweep(flux, heat)
    for i, j in dace.map[0:N, 0:N]:
        heat[i, j] = 0.9 * heat[i, j] + 0.05 * flux[i, j]


if __name__ == "__main__":
    flux, heat = np.zeros((2000, 2000)), np.ones((2000, 2000))
    for _ in range(20):
        step(flux, heat)
    print(f"mean heat {heat.mean():.6f}")
