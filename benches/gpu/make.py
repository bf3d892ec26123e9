"""Writes the graphs that check.py times into this folder. Needs DaCe 2, no GPU."""

import runpy
from pathlib import Path

import dace

HERE = Path(__file__).parent
N, T = dace.symbol("N"), dace.symbol("T")
DEVICE, BLOCK = dace.ScheduleType.GPU_Device, dace.ScheduleType.GPU_ThreadBlock
Field = dace.float64[N, N] @ dace.StorageType.GPU_Global
Number = dace.float64[1] @ dace.StorageType.GPU_Global


@dace.program
def launches(x: Number) -> None:
    for t in range(T):
        for i in dace.map[0:1] @ DEVICE:
            x[i] = t


def copy() -> dace.SDFG:
    sdfg = dace.SDFG("copy")
    for name in "xy":
        sdfg.add_array(name, [N, N], dace.float64, dace.StorageType.GPU_Global)
    state = sdfg.add_state("main")
    state.add_nedge(state.add_read("x"), state.add_write("y"), dace.Memlet("x[0:N, 0:N]"))
    return sdfg


@dace.program
def axpy(x: Field, y: Field) -> None:
    for i, j in dace.map[0:N, 0:N] @ DEVICE:
        y[i, j] = 0.5 * x[i, j] + y[i, j]


@dace.program
def stencil(x: Field, y: Field) -> None:
    for i, j in dace.map[1 : N - 1, 1 : N - 1] @ DEVICE:
        y[i, j] = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1] - 4 * x[i, j]


@dace.program
def transpose(x: Field, y: Field) -> None:
    for bi, bj in dace.map[0:N:32, 0:N:32] @ DEVICE:
        tile = dace.ndarray([32, 33], dace.float64, storage=dace.StorageType.GPU_Shared)
        for i, j in dace.map[0:8, 0:32] @ BLOCK:
            for k in range(4):
                tile[i + 8 * k, j] = x[bi + i + 8 * k, bj + j]
        for i, j in dace.map[0:8, 0:32] @ BLOCK:
            for k in range(4):
                y[bj + i + 8 * k, bi + j] = tile[j, i + 8 * k]


@dace.program
def reduction(x: Field, total: Number) -> None:
    for i, j in dace.map[0:N, 0:N] @ DEVICE:
        total[0] += x[i, j]


@dace.program
def sweep(x: Field, y: Field) -> None:
    for j in dace.map[0:N] @ DEVICE:
        for k in range(1, N):
            y[k, j] = 0.5 * y[k - 1, j] + x[k, j]


if __name__ == "__main__":
    dace.Config.set("store_history", value=False)
    write_graph = runpy.run_path(str(HERE.parent.parent / "fixtures/gpu/make.py"))["write_graph"]
    write_graph(copy(), "copy", HERE / "copy.sdfgz")
    for program in (launches, axpy, stencil, transpose, reduction, sweep):
        write_graph(program.to_sdfg(), program.f.__name__, HERE / f"{program.f.__name__}.sdfgz")
