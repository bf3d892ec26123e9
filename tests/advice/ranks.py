"""Programs for two ranks, whose work the arguments `a` and `b` give, and how to start them."""

import dace

#: The steps in a unit of work.
UNIT = 300_000
Request = dace.opaque("MPI_Request")

# Open MPI listens on every address that it sees, so it gets a network of its own with only a loopback device.
LAUNCHER = (
    *("unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"),
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"),
    *("--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "plm", "isolated"),
    *("--mca", "btl_vader_single_copy_mechanism", "none"),
)


@dace.program
def first(x: dace.float64[2], steps: dace.int64) -> None:
    for _ in range(steps):
        x[0] = 1.0 / (0.5 + x[0] * x[0])


@dace.program
def second(x: dace.float64[2], steps: dace.int64) -> None:
    for _ in range(steps):
        x[0] = 1.0 / (0.6 + x[0] * x[0])


@dace.program
def meeting(
    x: dace.float64[2], y: dace.float64[2], a: dace.int64, b: dace.int64, peer: dace.int32, tag: dace.int32
) -> None:
    first(x, a)
    second(x, b)
    dace.comm.Alltoall(x, y)


@dace.program
def exchange(
    x: dace.float64[2], y: dace.float64[2], a: dace.int64, b: dace.int64, peer: dace.int32, tag: dace.int32
) -> None:
    requests = dace.define_local([2], Request)
    first(x, a)
    second(x, b)
    dace.comm.Irecv(y, peer, tag, requests[0])
    dace.comm.Isend(x, peer, tag, requests[1])
    dace.comm.Waitall(requests)
