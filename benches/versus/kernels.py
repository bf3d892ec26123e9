"""How fast the generated code runs. Both libraries have the same C interface, and are called the same way."""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import dace
import numpy as np
from setting import Setting, graph_in, load_for_dace

TURNS = 5
CALLS_A_TURN = 3

Arrays = dict[str, Any]


class Library:
    """One build of a case, initialised."""

    def __init__(self, path: Path, name: str, about: dict[str, Any], inputs: Arrays) -> None:
        library = ctypes.CDLL(str(path))
        init, self.program, self.exit = (library[f + name] for f in ("__dace_init_", "__program_", "__dace_exit_"))
        init.restype = ctypes.c_void_p
        self.inputs, self.names = inputs, about["signature"]
        self.arrays = {name: np.array(value, order="K") for name, value in inputs.items() if value.ndim}
        self.state = ctypes.c_void_p(init(*map(self.argument, about["init_signature"])))

    def argument(self, name: str) -> Any:
        if name in self.arrays:
            return ctypes.c_void_p(self.arrays[name].ctypes.data)
        return np.ctypeslib.as_ctypes_type(self.inputs[name].dtype)(self.inputs[name].item())

    def call(self) -> float:
        """The seconds of one call on fresh inputs."""
        for name, array in self.arrays.items():
            array[...] = self.inputs[name]
        arguments = [self.state, *map(self.argument, self.names)]
        start = time.perf_counter()
        self.program(*arguments)
        return time.perf_counter() - start

    def turn(self) -> float:
        # The other side's threads keep spinning for a while after their last work.
        time.sleep(0.15)
        return min(self.call() for _ in range(CALLS_A_TURN))


def inputs_of(setting: Setting, case: Path) -> Arrays:
    folder = setting.work / "arguments"
    if not (folder / case.name).exists():
        command = [sys.executable, "make.py", "--bench-args", str(folder)]
        environment = dict(os.environ, PYTHONDONTWRITEBYTECODE="1")
        subprocess.run(command, cwd=setting.shared / "corpus" / "programs", env=environment, check=True)
    with np.load(folder / case.name / "args.npz") as archive:
        return dict(archive)


def difference(ours: Library, theirs: Library) -> float:
    """The largest difference between the results, as a share of the largest value in the same array."""
    pairs = [(np.nan_to_num(ours.arrays[name] * 1.0), np.nan_to_num(a * 1.0)) for name, a in theirs.arrays.items()]
    return max(float(np.abs(own - other).max() / max(np.abs(other).max(), 1e-300)) for own, other in pairs)


def prepared(setting: Setting, case: Path, about: dict[str, Any]) -> tuple[Any, Arrays]:
    """A case's graph, and all its arguments at the benchmark's sizes."""
    inputs = inputs_of(setting, case)
    sdfg = load_for_dace(graph_in(case), setting.work / "theirs" / case.name)
    sizes = {name: int(value) for name, value in inputs.items() if value.ndim == 0 and value.dtype.kind == "i"}
    for name in about["signature"]:
        if name not in inputs:  # The caller allocates the results.
            shape = [int(dace.symbolic.evaluate(size, sizes)) for size in sdfg.arrays[name].shape]
            inputs[name] = np.zeros(shape, sdfg.arrays[name].dtype.as_numpy_dtype())
    return sdfg, inputs


def ratio(setting: Setting, case: Path) -> float:
    about = json.loads((case / "case.json").read_text())
    sdfg, inputs = prepared(setting, case, about)
    file = f"lib{sdfg.name}.so"
    if not any(Path(sdfg.build_folder).rglob(file)):
        sdfg.compile(return_program_handle=False)
    setting.run("build", graph_in(case), "-o", setting.work / "ours" / case.name)
    theirs = Library(next(Path(sdfg.build_folder).rglob(file)), sdfg.name, about, inputs)
    ours = Library(setting.work / "ours" / case.name / file, sdfg.name, about, inputs)
    turns = [(theirs.turn(), ours.turn()) for _ in range(TURNS)]
    their_time, our_time = (min(times) for times in zip(*turns, strict=True))
    apart = difference(ours, theirs)
    verdict = "" if apart <= about["rtol"] else f"  the results differ by {apart:.0e}"
    times = f"DaCe {their_time * 1e3:8.2f} ms  flowprobe {our_time * 1e3:8.2f} ms"
    print(f"{case.name:24} {times}  {their_time / our_time:6.2f}x{verdict}", flush=True)
    for library in (theirs, ours):
        library.exit(library.state)
    return float(their_time / our_time)


def compare(setting: Setting) -> None:
    ratios = {case.name: ratio(setting, case) for case in setting.kernels()}
    worst = min(ratios, key=lambda name: ratios[name])
    print(f"geometric mean {statistics.geometric_mean(ratios.values()):.2f}x; lowest {ratios[worst]:.2f}x ({worst})")
