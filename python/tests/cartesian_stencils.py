"""Stencils as models have them, with a call of each. Run as a script, it saves their results."""

import os
import sys

import dace
import gt4py.storage
import numpy as np
from gt4py.cartesian import gtscript
from gt4py.cartesian.gtscript import (
    BACKWARD,
    FORWARD,
    IJ,
    IJK,
    PARALLEL,
    Field,
    I,
    J,
    K,
    computation,
    exp,
    horizontal,
    interval,
    region,
)

BACKEND = os.environ.get("BACKEND", "dace:cpu")
F = Field[np.float64]
SHAPE = (9, 8, 6)


@gtscript.function
def laplacian(u):
    return u[1, 0, 0] + u[-1, 0, 0] + u[0, 1, 0] + u[0, -1, 0] - 4.0 * u


def diffuse(u: F, out: F, *, alpha: np.float64):
    from __externals__ import THIRD

    with computation(PARALLEL), interval(...):
        lap = laplacian(u)
        out = u - alpha * laplacian(lap) / THIRD  # noqa: F841


def solve(a: F, b: F, x: F):
    with computation(FORWARD):
        with interval(0, 1):
            c = a / b
        with interval(1, None):
            c = a / (b + c[0, 0, -1] * a)
    with computation(BACKWARD):
        with interval(-1, None):
            x = c
        with interval(0, -1):
            x = c * b - c * x[0, 0, 1]


def shapes(
    u: F,
    surface: Field[IJ, np.float64],
    column: Field[K, np.float32],
    wind: Field[IJK, (np.float64, (2,))],
    n: np.int32,
):
    with computation(PARALLEL), interval(1, None):
        wind[0, 0, 0][0] = u * surface[-1, 0] + column[-1] * n
        wind[0, 0, 0][1] = u - surface[0, 1]


def edges(u: F, out: F):
    with computation(PARALLEL), interval(...):
        out = u
        with horizontal(region[I[0], :], region[:, J[-1]]):
            out = -u
        while out > 0.1:
            out = out / 3.0


def gather(u: F, level: Field[np.int64], out: F, flip: bool):
    with computation(PARALLEL), interval(1, -1):
        if flip:
            out = u[0, 0, level]
        else:
            out = u  # noqa: F841


@gtscript.function
def costly(u):
    slow = exp(-exp(-exp(-exp(-u))))  # the hot line
    return slow


def physics(u: F, out: F, other: F):
    with computation(PARALLEL), interval(...):
        other = u + 1.0  # noqa: F841
        out = costly(u)  # noqa: F841


def compiled(definition, **externals):
    return gtscript.stencil(BACKEND, definition, externals=externals)


def results():
    random = np.random.default_rng(0)

    def field(shape=SHAPE, dtype=np.float64, dimensions="IJK"):
        values = random.random(shape) + 0.5 if dtype != np.int64 else random.integers(-1, 2, shape)
        return gt4py.storage.from_array(values, dtype, backend=BACKEND, dimensions=list(dimensions))

    u, v, found = field(), field(), {}
    smooth = compiled(diffuse, THIRD=3.0)
    smooth(u, found.setdefault("whole", field()), alpha=0.1, origin=(2, 2, 0))
    origin = {"u": (3, 2, 1), "out": (1, 0, 2)}
    smooth(u, found.setdefault("part", field()), alpha=0.2, origin=origin, domain=(3, 4, 2))
    smooth.freeze(origin=origin, domain=(2, 3, 4))(u=u, out=found.setdefault("frozen", field()), alpha=0.3)
    compiled(diffuse, THIRD=7.0)(u, found.setdefault("external", field()), alpha=0.1, origin=(2, 2, 0))
    for depth in (3, 6):
        compiled(solve)(u, v, found.setdefault(f"solve_{depth}", field()), domain=(9, 8, depth), origin=(0, 0, 0))
    wind = found.setdefault("wind", field((*SHAPE, 2), dimensions="IJK0"))
    compiled(shapes)(
        u,
        field(SHAPE[:2], dimensions="IJ"),
        field(SHAPE[2:], np.float32, "K"),
        wind,
        np.int32(3),
        origin=(1, 1, 0),
        domain=(7, 6, 6),
    )
    compiled(edges)(u, found.setdefault("edges", field()))
    compiled(gather)(u, field(dtype=np.int64), found.setdefault("gather", field()), True)
    first, second = compiled(solve), smooth.freeze(origin={"u": (2, 2, 0), "out": (2, 2, 0)}, domain=(5, 4, 6))

    def step(a, b, x, out):
        first(a, b, x)
        second(u=x, out=out, alpha=0.1)

    whole = dace.program(step) if BACKEND.startswith("dace:") else step
    whole(*(np.array(each, order="C") for each in (u, v, field())), found.setdefault("program", np.zeros(SHAPE)))
    return {name: np.asarray(values) for name, values in found.items()}


if __name__ == "__main__":
    np.savez(sys.argv[1], **results())
