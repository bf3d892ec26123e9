"""Checks that `--strict-fp` gives the same bits at every level and with any number of threads.

    same_bits.py BINARY LEVELS FOLDER...

LEVELS is such as `012`. A case is a folder with a graph, `args.npz` and a `case.json` whose target is the CPU.
"""

from __future__ import annotations

import itertools
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

THREADS = (1, 2, 7)


def differences(binary: str, levels: str, case: Path) -> list[str]:
    """The settings under which the case fails, or gives other bits than under the first."""
    about, outputs = json.loads((case / "case.json").read_text()), {}
    for level, threads in itertools.product(levels, THREADS):
        with tempfile.TemporaryDirectory() as folder:
            command: list[str | Path] = [
                binary,
                "run",
                next(case.glob("graph.sdfg*")),
                "--args",
                case / "args.npz",
                "--output",
                "out.npz",
            ]
            command += ["--strict-fp", f"-O{level}", *about.get("flags", [])]
            variables = {**os.environ, **about.get("env", {}), "OMP_NUM_THREADS": str(threads)}
            setting = f"{case.name} at -O{level} on {threads} threads"
            if (done := subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)).returncode:
                return [f"{setting}: {done.stderr}"]
            with np.load(Path(folder, "out.npz")) as arrays, np.load(case / "expected.npz") as expected:
                outputs[setting] = {name: arrays[name].tobytes() for name in expected.files}
    first = next(iter(outputs.values()))
    return [setting for setting, own in outputs.items() if own != first]


def main() -> int:
    """The command line."""
    binary, levels, *folders = sys.argv[1:]
    described = sorted(path for folder in folders for path in Path(folder).resolve().rglob("case.json"))
    cases = [path.parent for path in described if json.loads(path.read_text())["target"] == "cpu"]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = list(pool.map(lambda case: differences(binary, levels, case), cases))
    print(*itertools.chain(*found), f"{found.count([])} of {len(cases)} have the same bits", sep="\n")
    return int(any(found) or not cases)


if __name__ == "__main__":
    sys.exit(main())
