"""Times flowprobe's kernels beside DaCe's, through the C interface that both have.

Generating DaCe's sources needs DaCe but no GPU. Building and timing them needs the toolkit and a GPU, but no DaCe.
"""

from __future__ import annotations

import ctypes
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

#: DaCe's own flags for a release build.
FLAGS = {
    "cuda": ["-std=c++20", "-O3", "--expt-relaxed-constexpr", "-DWITH_CUDA", "-Xcompiler=-fPIC,-fopenmp"],
    "hip": ["-std=c++20", "-O3", "-DWITH_CUDA", "-DWITH_HIP", "-fPIC", "-lgomp"],
}
TRIES = 10


def generate(graphs: Iterable[Path], vendor: str, folder: Path) -> None:
    """Writes DaCe's sources for each graph, and the headers that they include."""
    import dace

    shutil.copytree(Path(dace.__file__).parent / "runtime/include", folder / "runtime/include")
    shutil.copytree(Path(dace.__file__).parent / "external", folder / "external")
    for graph in graphs:
        sdfg, own = dace.SDFG.from_file(str(graph)), folder / graph.stem
        (own / "src/units").mkdir(parents=True)
        (own / "include").mkdir()
        (own / "include/hash.h").touch()
        (own / "arguments.json").write_text(json.dumps(list(sdfg.arglist())))
        with dace.config.set_temporary("compiler", "cuda", "backend", value=vendor):
            for unit in sdfg.generate_code():
                if unit.linkable:
                    (own / f"src/units/{unit.name}.{unit.language}").write_text(unit.clean_code)


def compiler(vendor: str, arch: str | None) -> list[str]:
    """The command that compiles and links for the device."""
    name, variable = ("hipcc", "ROCM_PATH") if vendor == "hip" else ("nvcc", "CUDA_HOME")
    path = shutil.which(name, path=os.path.join(os.environ.get(variable, os.devnull), "bin")) or name
    if vendor == "hip":
        return [path, *([f"--offload-arch={arch}"] if arch else [])]
    return [path, f"-arch={arch or 'native'}", f"-L{Path(path).parent.parent / 'lib'}"]


def build(folder: Path, name: str, vendor: str, arch: str | None, library: Path) -> None:
    sources = map(str, (folder / name / "src/units").iterdir())
    flags = [*FLAGS[vendor], "-w", f"-I{folder / 'runtime/include'}", "-shared", "-o", str(library)]
    subprocess.run([*compiler(vendor, arch), *flags, *sources], check=True, capture_output=True, text=True)


def fastest_calls(libraries: list[Path], name: str, arguments: list[str], size: int) -> list[float]:
    """The least seconds of a call of each library, on the same `size` x `size` arrays. The first is flowprobe's."""
    loaded = [ctypes.CDLL(str(path)) for path in libraries]
    allocate, copy, free = (loaded[0][f"flowprobe_device_{what}_{name}"] for what in ("alloc", "copy", "free"))
    allocate.restype, count = ctypes.c_void_p, ctypes.c_size_t(8 * size * size)
    arrays = {each: ctypes.c_void_p(allocate(count)) for each in arguments if each != "N"}
    zeros = bytes(count.value)
    if any(copy(array, zeros, count, 1) for array in arrays.values()):
        raise MemoryError("the arrays do not fit the device")
    times = []
    for library in loaded:
        init, call = library[f"__dace_init_{name}"], library[f"__program_{name}"]
        init.restype = ctypes.c_void_p
        state, values = ctypes.c_void_p(init(size)), [arrays.get(each, size) for each in arguments]
        best = float("inf")
        for _ in range(TRIES):
            start = time.perf_counter()
            call(state, *values)
            # It waits for the device, whether or not the call has.
            copy(next(iter(arrays.values())), zeros, ctypes.c_size_t(0), 1)
            best = min(best, time.perf_counter() - start)
        if library[f"__dace_exit_{name}"](state):
            raise RuntimeError(f"a call of {name} failed")
        times.append(best)
    for array in arrays.values():
        free(array)
    return times
