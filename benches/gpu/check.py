#!/usr/bin/env python3
"""Checks flowprobe on a real GPU: results, capture, the roofline, the cost of each provider, and speed beside DaCe's.

Needs a flowprobe binary, nvcc or hipcc, and Python 3.8 with nothing installed. `--pack` puts the binary, this script,
the graphs and, if DaCe is installed, its sources for them into one archive, for a machine without Rust or a network.
"""

# ruff: noqa: B905  (Python 3.8 has no `strict`)

from __future__ import annotations

import argparse
import ast
import cmath
import importlib.util
import json
import os
import shutil
import statistics
import struct
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import beside_dace

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
# The flags and the macros with which each case is run.
VARIANTS: dict[str, tuple[list[str], str]] = {
    "none": ([], ""),
    "tx": (["-i", "tx"], ""),
    "gpu-events": (["-i", "gpu-events"], ""),
    "64-bit": ([], "-DFP_GPU_SMALL_INDEX=0"),
    "no wait": (["-i", "gpu-events"], "-DFP_GPU_STREAMS=-1"),
}
# A program that captures a call of this case, and what it prints.
CAPTURE, CAPTURED, CAPTURE_SAYS = "tests/front/gpu/capture.cpp", "fixtures/gpu/running_ahead", "43"
# The bytes that each graph must move, per element of its N x N arrays of doubles.
TRAFFIC = {"copy": 16, "axpy": 24, "stencil": 16, "transpose": 16, "reduction": 8, "sweep": 16}
# struct's letter for each of NumPy's types. A complex number is two of them.
LETTERS = {"b1": "?", "i1": "b", "u1": "B", "i2": "h", "u2": "H", "i4": "i", "u4": "I", "i8": "q", "u8": "Q",
           "f2": "e", "f4": "f", "f8": "d", "c8": "f", "c16": "d"}  # fmt: skip


class Failure(Exception):
    """A run that failed, or gave a wrong result."""


@dataclass
class Array:
    dtype: str
    shape: tuple[int, ...]
    values: list[Any]  # in row-major order


def read_array(data: bytes) -> Array:
    """Parses a `.npy` file."""
    start = 10 if data[6] == 1 else 12
    end = start + int.from_bytes(data[8:start], "little")
    header = ast.literal_eval(data[start:end].decode())
    dtype, shape = header["descr"][1:], header["shape"]
    values = [value for (value,) in struct.iter_unpack("<" + LETTERS[dtype], data[end:])]
    if dtype.startswith("c"):
        values = [complex(*values[at : at + 2]) for at in range(0, len(values), 2)]
    if header["fortran_order"]:
        offsets, stride = [0], 1
        for size in shape:
            offsets = [offset + index * stride for offset in offsets for index in range(size)]
            stride *= size
        values = [values[offset] for offset in offsets]
    return Array(dtype, shape, values)


def read_arrays(path: Path) -> dict[str, Array]:
    with zipfile.ZipFile(path) as archive:
        return {name[: -len(".npy")]: read_array(archive.read(name)) for name in archive.namelist()}


def compare(expected: Path, actual: Path, rtol: float, atol: float) -> None:
    def agree(want: Any, got: Any) -> bool:
        if isinstance(want, int) or want == got:
            return bool(want == got)
        return (cmath.isnan(want) and cmath.isnan(got)) or bool(abs(got - want) <= atol + rtol * abs(want))

    results = read_arrays(actual)
    for name, want in read_arrays(expected).items():
        got = results.get(name)
        if got is None or (got.dtype, got.shape) != (want.dtype, want.shape):
            raise Failure(f"{name} is missing or has another type or shape")
        wrong = sum(not agree(a, b) for a, b in zip(want.values, got.values))
        if wrong:
            raise Failure(f"{name} differs in {wrong} of {len(want.values)} elements")


def run(*words: object, **environment: str) -> str:
    command = [str(word) for word in words]
    done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Failure(done.stderr.strip() or f"exit status {done.returncode}")
    return done.stdout


@dataclass
class Flowprobe:
    binary: Path
    vendor: str
    arch: str | None
    emulate: bool

    @property
    def target(self) -> list[str]:
        return ["--gpu", self.vendor, *(["--arch", self.arch] if self.arch else []), *["--emulate"] * self.emulate]

    def call(self, *words: object, **environment: str) -> str:
        return run(self.binary, *words, **environment)

    def check(self, case: Path, flags: list[str], macros: str) -> str | None:
        """Runs a case, and returns what is wrong with it."""
        about = json.loads((case / "case.json").read_text())
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "out.npz")
            try:
                graph = next(case.glob("graph.sdfg*"))
                words = ["run", graph, "--args", case / "args.npz", "--output", output, *self.target, *flags]
                self.call(*words, CXXFLAGS=f"{os.environ.get('CXXFLAGS', '')} {macros}")
                compare(case / "expected.npz", output, about["rtol"], about["atol"])
            except Failure as failure:
                return str(failure)
        return None

    def regions(self, graph: str, *flags: object, **environment: str) -> list[dict[str, Any]]:
        """Runs one of the graphs beside this script, and returns the rows of its report."""
        with tempfile.TemporaryDirectory() as reports:
            self.call("run", HERE / f"{graph}.sdfgz", "--report", reports, *self.target, *flags, **environment)
            return list(json.loads(self.call("report", reports, "--format", "json"))["regions"])


def check_cases(tool: Flowprobe, cases: list[Path], jobs: int) -> bool:
    print(f"{'Results':28}" + "".join(f"{provider:12}" for provider in VARIANTS))
    faults = []
    with ThreadPoolExecutor(jobs) as pool:
        rows = [[pool.submit(tool.check, case, *variant) for variant in VARIANTS.values()] for case in cases]
        for case, row in zip(cases, rows):
            outcomes = dict(zip(VARIANTS, (job.result() for job in row)))
            print(
                f"{case.name:28}" + "".join(f"{'FAIL' if fault else 'ok':12}" for fault in outcomes.values()),
                flush=True,
            )
            faults += [f"{case.name} ({provider}): {fault}" for provider, fault in outcomes.items() if fault]
    print(f"{len(cases) * len(VARIANTS) - len(faults)} passed, {len(faults)} failed", *faults, sep="\n")
    return not faults


def check_capture(tool: Flowprobe, scratch: Path) -> None:
    """Captures a measured call into a CUDA or HIP graph, and launches that."""
    folder, header = scratch / "capture", "hip/hip_runtime.h" if tool.vendor == "hip" else "cuda_runtime.h"
    tool.call("build", ROOT / CAPTURED / "graph.sdfgz", "-o", folder, "-i", "gpu-events:map", *tool.target)
    names = f'#define FP_RUNTIME <{header}>\n#define FP_NAME(name) {tool.vendor}##name\n#include "{ROOT / CAPTURE}"\n'
    (folder / "main.cpp").write_text(names)
    emulated = ["c++", f"-I{folder}/flowprobe/emulate", "-l:libflowprobe-emulate.so.1"]
    compiler, *flags = emulated if tool.emulate else beside_dace.compiler(tool.vendor, tool.arch)
    flags += ["-std=c++17", f"-I{folder}", f"-L{folder}", "-lrunning_ahead"]
    run(compiler, folder / "main.cpp", *flags, "-o", folder / "main")
    search = f"{folder}:{os.environ.get('LD_LIBRARY_PATH', folder)}"
    said = run(folder / "main", LD_LIBRARY_PATH=search, FLOWPROBE_REPORT_DIR=str(folder)).strip()
    if said != CAPTURE_SAYS:
        raise Failure(f"the captured call gave {said}, not {CAPTURE_SAYS}")
    print("\nCapture into a graph: ok")


def launch_cost(tool: Flowprobe, launches: int) -> None:
    def microseconds(flags: list[str], **environment: str) -> float:
        def once() -> float:
            rows = tool.regions(
                "launches", "-D", f"T={launches}", "--repeat", 3, "-i", "timer:sdfg", *flags, **environment
            )
            return float(next(row["min_ns"] for row in rows if (row["provider"], row["kind"]) == ("timer", "sdfg")))

        return statistics.median(once() for _ in range(3)) / launches / 1000

    events = ["-i", "gpu-events:map"]
    costs = {
        "none": microseconds([]),
        "tx": microseconds(["-i", "tx:map"]),
        "gpu-events": microseconds(events),
        "events, wait after each": microseconds(events, FLOWPROBE_GPU_SYNC="1"),
    }
    print(f"\n{'Cost of a launch':28}{'us':>10}{'added us':>10}   ({launches} one-thread kernels a call, host's clock)")
    for name, cost in costs.items():
        print(f"{name:28}{cost:10.2f}{cost - costs['none']:10.2f}")


def bandwidth(tool: Flowprobe, size: int) -> None:
    about = f"({size} x {size} doubles, best of 10, device's clock)"
    print(f"\n{'Bandwidth':28}{'GB/s':>10}{'of copy':>10}{'of roof':>10}{'registers':>10}   {about}")
    rates = {}
    for graph, traffic in TRAFFIC.items():
        rows = tool.regions(graph, "-D", f"N={size}", "--repeat", 10, "-i", "gpu-events:map,copy")
        rates[graph] = traffic * size * size / sum(row["min_ns"] for row in rows)
        of_roof = max(row.get("roofline", {}).get("of_roof", 0) for row in rows)
        kernels = [kernel for row in rows for kernel in row.get("kernels", []) if kernel["index_bits"] == 32]
        registers = max((kernel["registers"] for kernel in kernels), default="")
        print(f"{graph:28}{rates[graph]:10.1f}{rates[graph] / rates['copy']:10.0%}{of_roof:10.0%}{registers:>10}")


def sources_of_dace(vendor: str, scratch: Path) -> Path | None:
    """The folder that the archive has brought, or else a new one if DaCe is installed."""
    if (HERE / f"dace-{vendor}").is_dir():
        return HERE / f"dace-{vendor}"
    if not importlib.util.find_spec("dace"):
        print("\nDaCe is not installed, so there are no sources of its to compare with.")
        return None
    beside_dace.generate((HERE / f"{graph}.sdfgz" for graph in TRAFFIC), vendor, scratch / "dace")
    return scratch / "dace"


def compare_with_dace(tool: Flowprobe, size: int, scratch: Path) -> None:
    sources = sources_of_dace(tool.vendor, scratch)
    if not sources:
        return
    print(f"\n{'Beside DaCe':28}{'us':>10}{'DaCe us':>10}{'ratio':>10}   (a whole call, best of 10, host's clock)")
    for graph in TRAFFIC:
        ours = Path(tool.call("build", HERE / f"{graph}.sdfgz", "-o", scratch / graph, *tool.target).strip())
        theirs = scratch / graph / "dace.so"
        # The emulator cannot run DaCe's code, but a toolkit can still show that it builds.
        if not tool.emulate or tool.arch:
            beside_dace.build(sources, graph, tool.vendor, tool.arch, theirs)
        arguments = json.loads((sources / graph / "arguments.json").read_text())
        own, *other = beside_dace.fastest_calls([ours] + [theirs] * (not tool.emulate), graph, arguments, size)
        rest = f"{other[0] * 1e6:10.1f}{other[0] / own:10.2f}" if other else f"{'built' * theirs.exists():>10}"
        print(f"{graph:28}{own * 1e6:10.1f}{rest}", flush=True)


def pack(archive: Path, tool: Flowprobe, cases: list[Path], scratch: Path) -> None:
    places = {f"fixtures/gpu/{case.name}": case for case in cases}
    places.update({f"benches/gpu/{path.name}": path for path in [*HERE.glob("*.py"), *HERE.glob("*.sdfgz")]})
    places.update({"flowprobe": tool.binary, CAPTURE: ROOT / CAPTURE})
    places.setdefault(CAPTURED, ROOT / CAPTURED)
    if sources := sources_of_dace(tool.vendor, scratch):
        places[f"benches/gpu/dace-{tool.vendor}"] = sources
    with tarfile.open(archive, "w:gz", dereference=True) as packed:
        for name, path in places.items():
            packed.add(path, f"flowprobe-gpu-check/{name}")
    print(f"Unpack {archive} on the GPU machine and run: python3 flowprobe-gpu-check/benches/gpu/check.py")


def find_binary() -> Path | None:
    places = [ROOT / "flowprobe", ROOT / "target/release/flowprobe", ROOT / "target/debug/flowprobe"]
    found = next((place for place in places if place.is_file()), shutil.which("flowprobe"))
    return Path(found) if found else None


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", type=Path, nargs="*", default=[ROOT / "fixtures/gpu"], help="folders that are or hold cases"
    )
    parser.add_argument("--flowprobe", type=Path, default=find_binary(), metavar="BINARY")
    parser.add_argument("--gpu", choices=["cuda", "hip"], default="cuda")
    parser.add_argument("--arch", help="such as sm_90 or gfx90a")
    parser.add_argument(
        "--emulate", action="store_true", help="try this script without a GPU; its times then mean nothing"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="cases to build and run at once")
    parser.add_argument("--pack", type=Path, metavar="FILE.tar.gz", help="write an archive instead of running")
    options = parser.parse_args()
    if not options.flowprobe or not options.flowprobe.is_file():
        parser.error(
            "no flowprobe binary was found: build one with `cargo build --release`, or name it with --flowprobe"
        )
    found = sorted(path for folder in options.cases for path in folder.rglob("case.json"))
    unfit = ["hip_only" if options.gpu == "cuda" else "cuda_only"] + ["needs_libraries"] * options.emulate
    options.cases = [path.parent for path in found if not any(map(json.loads(path.read_text()).get, unfit))]
    if not options.cases:
        parser.error("no case was found")
    return options


def check_all(tool: Flowprobe, options: argparse.Namespace, scratch: Path) -> bool:
    if tool.emulate:
        print("EMULATED: no GPU is used, and the times below say nothing about one.\n")
    tool.call("run", HERE / "launches.sdfgz", "-D", "T=1", *tool.target)  # One clear message if there is no GPU.
    right = check_cases(tool, options.cases, options.jobs)
    check_capture(tool, scratch)
    print("\nRoofline " + tool.call("roofline", *tool.target).split("\nGPU ")[-1], end="")
    launch_cost(tool, 200 if tool.emulate else 20_000)
    bandwidth(tool, 64 if tool.emulate else 8192)
    compare_with_dace(tool, 64 if tool.emulate else 8192, scratch)
    return right


def main() -> int:
    options = parse_options()
    tool = Flowprobe(options.flowprobe.resolve(), options.gpu, options.arch, options.emulate)
    with tempfile.TemporaryDirectory() as scratch:
        # The roofline that is measured here is not left for the user's own reports to find.
        os.environ.setdefault("FLOWPROBE_CACHE", os.path.join(scratch, "cache"))
        try:
            if options.pack:
                pack(options.pack, tool, options.cases, Path(scratch))
                return 0
            return 0 if check_all(tool, options, Path(scratch)) else 1
        except (Failure, subprocess.CalledProcessError) as failure:
            print(getattr(failure, "stderr", failure), file=sys.stderr)
            return 1


if __name__ == "__main__":
    sys.exit(main())
