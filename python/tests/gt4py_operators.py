"""A gt4py.next script whose slow operator is called by another, and whose `damp` is compiled twice."""

import gt4py.next as gtx
import numpy as np
from gt4py.next import arctan
from gt4py.next.program_processors.runners.dace import run_dace_cpu

IDim, JDim = gtx.Dimension("IDim"), gtx.Dimension("JDim")
Plane = gtx.Field[gtx.Dims[IDim, JDim], gtx.float64]


@gtx.field_operator
def laplacian(f: Plane) -> Plane:
    return f(IDim + 1) + f(IDim - 1) - 2.0 * f


@gtx.field_operator
def radiation(f: Plane) -> Plane:
    half = 0.5 * f
    return arctan(half) + arctan(half + 1.0)


@gtx.field_operator
def tendency(f: Plane) -> Plane:
    return laplacian(f) + radiation(f)


@gtx.field_operator(backend=run_dace_cpu)
def damp(f: Plane) -> Plane:
    return 0.9 * f


@gtx.program(backend=run_dace_cpu)
def step(f: Plane, out: Plane, other: Plane):  # noqa: ANN201
    tendency(f, out=out, domain={IDim: (1, 999), JDim: (0, 1000)})
    damp(f, out=other)


if __name__ == "__main__":
    values = np.random.default_rng(1).normal(size=(1000, 1000))
    field, result, other = (gtx.as_field([IDim, JDim], values.copy()) for _ in range(3))
    for _ in range(20):
        step(field, result, other, offset_provider={})
    damp(field, out=other, offset_provider={})
    expected = values[2:] + values[:-2] + (np.arctan(values / 2) + np.arctan(values / 2 + 1) - 2 * values)[1:-1]
    np.testing.assert_allclose(result.asnumpy()[1:-1], expected, atol=1e-12)
    print("the result is right")
