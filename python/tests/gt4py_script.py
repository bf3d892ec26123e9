"""A gt4py.next script that knows nothing of flowprobe."""

import gt4py.next as gtx
import numpy as np
from gt4py.next.program_processors.runners.dace import run_dace_cpu

IDim, JDim = gtx.Dimension("IDim"), gtx.Dimension("JDim")
Plane = gtx.Field[gtx.Dims[IDim, JDim], gtx.float64]


@gtx.field_operator
def laplacian(f: Plane) -> Plane:
    return f(IDim + 1) + f(IDim - 1) + f(JDim + 1) + f(JDim - 1) - 4.0 * f


@gtx.program(backend=run_dace_cpu)
def smooth(f: Plane, out: Plane):  # noqa: ANN201
    laplacian(f, out=out, domain={IDim: (1, 7), JDim: (1, 5)})


if __name__ == "__main__":
    values = np.random.default_rng(1).normal(size=(8, 6))
    field, result = gtx.as_field([IDim, JDim], values), gtx.as_field([IDim, JDim], np.zeros((8, 6)))
    for _ in range(3):
        smooth(field, result, offset_provider={})
    around = values[2:, 1:-1] + values[:-2, 1:-1] + values[1:-1, 2:] + values[1:-1, :-2]
    np.testing.assert_allclose(result.asnumpy()[1:-1, 1:-1], around - 4 * values[1:-1, 1:-1])
    print("the result is right")
