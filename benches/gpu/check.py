#!/usr/bin/env python3
"""Checks flowprobe on a real GPU: results, the cost of each GPU provider, and bandwidth.

Needs a flowprobe binary, nvcc or hipcc, and Python 3.8 with nothing installed. `--pack` puts the binary, this script
and the graphs into one archive, for a machine without Rust or a network.
"""

# ruff: noqa: B905  (Python 3.8 has no `strict`)

from __future__ import annotations

import argparse
import ast
import cmath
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

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PROVIDERS = {"none": [], "tx": ["-i", "tx"], "gpu-events": ["-i", "gpu-events"]}
# The bytes that each graph must move, per element of its N x N arrays of doubles.
TRAFFIC = {"copy": 16, "axpy": 24, "stencil": 16, "transpose": 16, "reduction": 8}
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


@dataclass
class Flowprobe:
    binary: Path
    target: list[str]

    def call(self, *words: object, **environment: str) -> str:
        command = [str(word) for word in (self.binary, *words)]
        done = subprocess.run(command, env={**os.environ, **environment}, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise Failure(done.stderr.strip() or f"exit status {done.returncode}")
        return done.stdout

    def check(self, case: Path, flags: list[str]) -> str | None:
        """Runs a case, and returns what is wrong with it."""
        about = json.loads((case / "case.json").read_text())
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "out.npz")
            try:
                graph = next(case.glob("graph.sdfg*"))
                self.call("run", graph, "--args", case / "args.npz", "--output", output, *self.target, *flags)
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
    print(f"{'Results':28}" + "".join(f"{provider:12}" for provider in PROVIDERS))
    faults = []
    with ThreadPoolExecutor(jobs) as pool:
        rows = [[pool.submit(tool.check, case, flags) for flags in PROVIDERS.values()] for case in cases]
        for case, row in zip(cases, rows):
            outcomes = dict(zip(PROVIDERS, (run.result() for run in row)))
            print(
                f"{case.name:28}" + "".join(f"{'FAIL' if fault else 'ok':12}" for fault in outcomes.values()),
                flush=True,
            )
            faults += [f"{case.name} ({provider}): {fault}" for provider, fault in outcomes.items() if fault]
    print(f"{len(cases) * len(PROVIDERS) - len(faults)} passed, {len(faults)} failed", *faults, sep="\n")
    return not faults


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
    print(f"\n{'Bandwidth':28}{'GB/s':>10}{'of copy':>10}   ({size} x {size} doubles, best of 10, device's clock)")
    rates = {}
    for graph, traffic in TRAFFIC.items():
        rows = tool.regions(graph, "-D", f"N={size}", "--repeat", 10, "-i", "gpu-events:map,copy")
        rates[graph] = traffic * size * size / sum(row["min_ns"] for row in rows)
        print(f"{graph:28}{rates[graph]:10.1f}{rates[graph] / rates['copy']:10.0%}", flush=True)


def pack(archive: Path, binary: Path, cases: list[Path]) -> None:
    with tarfile.open(archive, "w:gz", dereference=True) as packed:
        packed.add(binary, "flowprobe-gpu-check/flowprobe")
        for path in [Path(__file__), *HERE.glob("*.sdfgz")]:
            packed.add(path, f"flowprobe-gpu-check/benches/gpu/{path.name}")
        for case in cases:
            packed.add(case, f"flowprobe-gpu-check/fixtures/gpu/{case.name}")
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
    unfit = ["cuda_only"] * (options.gpu != "cuda") + ["needs_libraries"] * options.emulate
    options.cases = [path.parent for path in found if not any(map(json.loads(path.read_text()).get, unfit))]
    if not options.cases:
        parser.error("no case was found")
    return options


def main() -> int:
    options = parse_options()
    if options.pack:
        pack(options.pack, options.flowprobe, options.cases)
        return 0
    target = [
        "--gpu",
        options.gpu,
        *(["--arch", options.arch] if options.arch else []),
        *["--emulate"] * options.emulate,
    ]
    tool = Flowprobe(options.flowprobe.resolve(), target)
    if options.emulate:
        print("EMULATED: no GPU is used, and the times below say nothing about one.\n")
    try:
        tool.call("run", HERE / "launches.sdfgz", "-D", "T=1", *target)  # One clear message if there is no GPU.
        right = check_cases(tool, options.cases, options.jobs)
        launch_cost(tool, 200 if options.emulate else 20_000)
        bandwidth(tool, 64 if options.emulate else 8192)
    except Failure as failure:
        print(failure, file=sys.stderr)
        return 1
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
