"""Runs other people's graphs through DaCe and through flowprobe on made-up inputs, and compares every array.

    python tests/wild/compare.py FLOWPROBE GRAPH...

The graphs come without inputs, so sizes are guessed from the symbols' names, and integers are small enough to be
valid indices.
"""

import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import dace
import numpy as np

# The first pattern that a symbol or an integer scalar matches gives its value. These are Fortran front ends' names.
INTEGERS = {
    r"SOA_(start|end)_(index|block)": -16,
    r"SA_(start|end)_(index|block)": 40,
    r"(^|_)S?OA_|kidia|ntnd|nssopt|__m_id$": 1,
    r"(^|_)S?A_(?!.*(_idx|_blk|area|geofac|c_lin|bln|aw_verts|rbf|gradekin)).*_d_1|nlev": 96,
    r"ncldtop": 3,
    r"": 8,
}

# Physical values where arbitrary ones would overflow, and so hide differences behind NaNs.
REALS = {r"^pt$|_rtt$|_rtwat$|_rtice|_rthomo$": (2.0, 3.0), r"_r4[il]es$": (0.0, 0.1), r"_rlmin$|_ramin$": (0.0, 1e-8)}


def integer(name: str) -> int:
    return next(value for pattern, value in INTEGERS.items() if re.search(pattern, name))


def values(name: str, dtype: Any, count: int, random: np.random.Generator) -> Any:
    # Loop bounds cover everything, or the graph would read temporaries that it never wrote.
    if bound := re.search(r"_(start|end)_(index|block)$", name):
        return np.full(count, 1 if bound[1] == "start" else integer("size"), dtype)
    if dtype.kind in "iub":
        return random.integers(1, 5, count).astype(dtype)
    low, high = next((bounds for pattern, bounds in REALS.items() if re.search(pattern, name)), (0.5, 1.0))
    return random.uniform(low, high, count).astype(dtype)


def inputs(sdfg: Any) -> dict[str, Any]:
    random = np.random.default_rng(0)
    symbols = {name: integer(name) for name in sdfg.free_symbols}
    made: dict[str, Any] = {name: sdfg.symbols[name].type(value) for name, value in symbols.items()}
    for name, data in sorted(sdfg.arrays.items()):
        dtype = data.dtype.as_numpy_dtype()
        if data.transient:
            continue
        if isinstance(data, dace.data.Scalar):
            made[name] = dtype.type(integer(name)) if dtype.kind in "iu" else values(name, dtype, 1, random)[0]
            continue
        shape = [int(dace.symbolic.evaluate(size, symbols | sdfg.constants)) for size in data.shape]
        order = "F" if data.strides[0] == 1 else "C"
        made[name] = values(name, dtype, int(np.prod(shape)), random).reshape(shape, order=order)
    return made


def avoid_truncation(sdfg: Any) -> None:
    """On an edge, DaCe gives `min(x, 1)` the type of the 1, and so truncates a real x."""
    for edge in sdfg.all_interstate_edges():
        for name, value in edge.data.assignments.items():
            if sdfg.symbols.get(name) == dace.float64:
                edge.data.assignments[name] = re.sub(r"Min\((\d+), (\w+)\)", r"(\2 if \2 < \1 else \1.0)", str(value))


def compare(flowprobe: str, graph: str, folder: Path) -> bool:
    sdfg = dace.SDFG.from_file(graph)
    sdfg.build_folder = str(folder / "dace")
    avoid_truncation(sdfg)
    before = inputs(sdfg)
    np.savez(folder / "in.npz", **before)
    subprocess.run([flowprobe, "run", graph, "--args", folder / "in.npz", "--output", folder / "out.npz"], check=True)
    expected = {name: value.copy(order="K") if value.ndim else value for name, value in before.items()}
    sdfg.compile()(**expected)
    with np.load(folder / "out.npz") as archive:
        actual = dict(archive)
    changed = [name for name in actual if not np.array_equal(expected[name], before[name])]
    tolerance = {name: 1e-3 if value.dtype == np.float32 else 1e-8 for name, value in actual.items()}
    wrong = [name for name in actual if not np.allclose(actual[name], expected[name], tolerance[name], 0, True)]
    finite = np.mean([np.isfinite(expected[name]).mean() for name in changed] or [1])
    print(f"{Path(graph).name}: {len(changed)} arrays written, {finite:.0%} finite; differing: {wrong}", flush=True)
    return not wrong


def main() -> int:
    warnings.simplefilter("ignore")
    dace.Config.set("progress", value=False)
    dace.Config.set("compiler", "cpu", "args", value="-fPIC -O0 -w")  # CLOUDSC takes minutes to optimise.
    flowprobe, *graphs = sys.argv[1:]
    failed = 0
    for graph in graphs:
        with tempfile.TemporaryDirectory() as folder:
            failed += not compare(flowprobe, graph, Path(folder))
    print(f"{len(graphs) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
