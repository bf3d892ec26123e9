"""For each kind of advice, a program with the problem and the same program changed as the advice says."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import dace
import numpy as np

N, T = dace.symbol("N"), dace.symbol("T")
Vector, Matrix = dace.float64[N], dace.float64[N, N]


@dataclass
class Case:
    slow: Any
    #: Another program, or else what to do to the graph of the first.
    fixed: Any
    sizes: dict[str, int]
    flags: list[str] = field(default_factory=list)
    threads: int = 2


def set_on_maps(**properties: Any) -> Callable[[Any], None]:
    def change(sdfg: Any) -> None:
        for state in sdfg.states():
            for node in state.scope_children()[None]:
                if isinstance(node, dace.nodes.MapEntry):
                    for name, value in properties.items():
                        setattr(node.map, name, value)

    return change


def keep_transients(sdfg: Any) -> None:
    for array in sdfg.arrays.values():
        if array.transient and isinstance(array, dace.data.Array):
            array.lifetime = dace.AllocationLifetime.Persistent


@dace.program
def by_columns(a: Matrix, b: Matrix) -> None:
    for j in range(N):
        for i in range(N):
            b[i, j] = 0.5 * a[i, j] + b[i, j]


@dace.program
def by_rows(a: Matrix, b: Matrix) -> None:
    for i in range(N):
        for j in range(N):
            b[i, j] = 0.5 * a[i, j] + b[i, j]


@dace.program
def one_thread(a: Vector, b: Vector) -> None:
    for i in range(N):
        b[i] = 1.0 / (1.0 + 1.0 / (2.0 + 1.0 / (3.0 + 1.0 / (4.0 + a[i] * a[i]))))


@dace.program
def all_threads(a: Vector, b: Vector) -> None:
    for i in dace.map[0:N]:
        b[i] = 1.0 / (1.0 + 1.0 / (2.0 + 1.0 / (3.0 + 1.0 / (4.0 + a[i] * a[i]))))


@dace.program
def daylight(a: Vector) -> None:
    for i in dace.map[0:N]:
        if 2 * i < N:
            for _ in range(T):
                a[i] = 1.0 / (1.0 + a[i] * a[i])


@dace.program
def phases(a: Vector, b: Vector) -> None:
    for i in dace.map[0:N]:
        b[i] = np.fmod(1e4 * a[i], 0.7)


@dace.program
def floors(a: Vector, b: Vector) -> None:
    for i in dace.map[0:N]:
        b[i] = 1e4 * a[i] - 0.7 * np.floor(1e4 * a[i] / 0.7)


@dace.program
def passes(a: Vector, b: Vector, c: Vector) -> None:
    c[:] = (a + b) * (a - b) + 2.0 * a


@dace.program
def one_pass(a: Vector, b: Vector, c: Vector) -> None:
    for i in dace.map[0:N]:
        c[i] = (a[i] + b[i]) * (a[i] - b[i]) + 2.0 * a[i]


@dace.program
def scatter(a: Vector, b: dace.float64[N + 2]) -> None:
    for i in dace.map[0:N]:
        b[i] += a[i]
        b[i + 1] += a[i]
        b[i + 2] += a[i]


@dace.program
def gather(a: Vector, b: dace.float64[N + 2]) -> None:
    for i in dace.map[2:N]:
        b[i] = b[i] + a[i] + a[i - 1] + a[i - 2]


@dace.program
def remainders(a: dace.int32[N], b: Vector, d: dace.int32) -> None:
    for _ in range(T):
        for i in dace.map[0:N]:
            b[i] = b[i] + (a[i] // d) * 0.5


@dace.program
def quotients(a: dace.int32[N], b: Vector, d: dace.int32) -> None:
    for _ in range(T):
        for i in dace.map[0:N]:
            b[i] = b[i] + np.floor(np.float64(a[i]) / np.float64(d)) * 0.5


@dace.program
def brief_maps(a: Vector) -> None:
    for _ in range(T):
        for i in dace.map[0:N]:
            a[i] = 0.5 * a[i] + 1.0


@dace.program
def scratch(a: Vector, b: Vector) -> None:
    t = np.empty_like(a)
    for i in dace.map[0:N]:
        t[i] = 2.0 * a[i]
    for i in dace.map[1 : N - 1]:
        b[i] = t[i - 1] + t[i + 1]


@dace.program
def round_trips(a: Vector) -> None:
    there = dace.define_local([N], dace.float64, storage=dace.StorageType.GPU_Global)
    for _ in range(T):
        there[:] = a
        for i in dace.map[0:32] @ dace.ScheduleType.GPU_Device:
            there[i] = there[i] + 1.0
        a[:] = there


@dace.program
def resident(a: Vector) -> None:
    there = dace.define_local([N], dace.float64, storage=dace.StorageType.GPU_Global)
    there[:] = a
    for _ in range(T):
        for i in dace.map[0:32] @ dace.ScheduleType.GPU_Device:
            there[i] = there[i] + 1.0
    a[:] = there


@dace.program
def triad(a: Vector, b: Vector, c: Vector) -> None:
    for i in dace.map[0:N]:
        a[i] = b[i] + 0.5 * c[i]


CASES = {
    "stride": Case(by_columns, by_rows, {"N": 2000}, ["--repeat", "10"], threads=1),
    "serial": Case(one_thread, all_threads, {"N": 4_000_000}, ["--repeat", "40"]),
    "imbalance": Case(
        daylight,
        set_on_maps(schedule=dace.ScheduleType.CPU_Multicore, omp_schedule=dace.OMPScheduleType.Dynamic),
        {"N": 6000, "T": 4000},
        ["--repeat", "5"],
    ),
    "math-calls": Case(phases, floors, {"N": 2_000_000}, ["--repeat", "40"]),
    "fusion": Case(passes, one_pass, {"N": 500_000}, ["--repeat", "300"]),
    "atomics": Case(scatter, gather, {"N": 2_000_000}, ["--repeat", "30"]),
    "not-vectorised": Case(remainders, quotients, {"N": 100_000, "T": 500, "d": 7}, ["--repeat", "5"]),
    "small-regions": Case(
        brief_maps, set_on_maps(schedule=dace.ScheduleType.Sequential), {"N": 200, "T": 50_000}, ["-O0"]
    ),
    "allocation": Case(scratch, keep_transients, {"N": 8_000_000}, ["--repeat", "30"]),
    "transfer": Case(round_trips, resident, {"N": 2_000_000, "T": 40}, ["--emulate"]),
}
#: At its roof.
GOOD = Case(triad, None, {"N": 8_000_000}, ["--repeat", "50"])
