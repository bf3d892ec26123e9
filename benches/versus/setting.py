"""What all parts of the comparison share: the folders, DaCe at its best, and timing."""

import os
import subprocess
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dace


@dataclass
class Setting:
    flowprobe: Path
    shared: Path
    work: Path
    cases: list[str] | None
    baseline: Path | None

    def kernels(self) -> list[Path]:
        folders = sorted((self.shared / "corpus" / "kernels").iterdir())
        return [folder for folder in folders if self.cases is None or folder.name in self.cases]

    def run(self, *arguments: str | Path, through: tuple[str, ...] = ()) -> str:
        """Runs flowprobe with a cache of its own, and returns the standard error."""
        environment = dict(os.environ, FLOWPROBE_CACHE=str(self.work / "cache"))
        command = [*through, self.flowprobe, *arguments]
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stderr

    def time(self, *arguments: str | Path) -> float:
        """The seconds that the whole process takes."""
        return seconds(lambda: self.run(*arguments))

    def memory(self, *arguments: str | Path) -> float:
        """The peak resident megabytes. A child of this process would count this process's as well."""
        return int(self.run(*arguments, through=("/usr/bin/time", "-f", "%M")).split()[-1]) * 1024 / 1e6


def graph_in(folder: Path) -> Path:
    return next(folder.glob("graph.sdfg*"))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def configure_dace() -> None:
    warnings.simplefilter("ignore")
    dace.Config.set("progress", value=False)
    for library in ("blas", "lapack", "linalg"):
        dace.Config.set("library", library, "default_implementation", value="OpenBLAS")


def load_for_dace(graph: Path, build_folder: Path) -> Any:
    sdfg = dace.SDFG.from_file(str(graph))
    sdfg.build_folder = str(build_folder)
    for node, _ in sdfg.all_nodes_recursive():
        if type(node).__name__ == "TensorDot":
            node.implementation = "TTGT"
    return sdfg
