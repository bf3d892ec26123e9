"""How long it takes to read a graph, to generate its code, and to get a library."""

import itertools
import shutil
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import dace
from setting import Setting, graph_in, load_for_dace, seconds

SHAPES = ("long", "wide", "deep")
LEVELS = ("-O1", "-O2")
REPEATS = 5


def scaled(setting: Setting, shape: str, maps: int) -> Path:
    graph = setting.work / f"{shape}_{maps}.sdfg"
    if not graph.exists():
        script = setting.shared / "tools" / "scale_graphs.py"
        subprocess.run([sys.executable, script, shape, str(maps), graph], check=True)
    return graph


def our_codegen(setting: Setting, graph: Path, level: str) -> float:
    return min(setting.time("codegen", graph, level, "-o", setting.work / graph.stem) for _ in range(REPEATS))


def their_codegen(graph: Path) -> None:
    dace.SDFG.from_file(str(graph)).generate_code()


def codegen(setting: Setting) -> None:
    wild = setting.shared / "corpus" / "wild"
    graphs = [wild / "cloudsc_simplified.sdfgz", wild / "icon_velocity_flat.sdfgz"]
    their_codegen(scaled(setting, "long", 2))  # DaCe imports much of itself on first use.
    for graph in graphs + [scaled(setting, shape, 1000) for shape in SHAPES]:
        times, theirs = [our_codegen(setting, graph, level) for level in LEVELS], seconds(partial(their_codegen, graph))
        ours = (f"{level} {own * 1e3:6.1f} ms {theirs / own:5.0f}x" for level, own in zip(LEVELS, times, strict=True))
        print(f"{graph.stem:22} DaCe {theirs:7.2f} s", *ours, sep="  ", flush=True)


def growth(setting: Setting) -> None:
    for level, shape in itertools.product(LEVELS, SHAPES):
        graphs = [scaled(setting, shape, maps) for maps in (1000, 10_000)]
        small, large = (our_codegen(setting, graph, level) for graph in graphs)
        less, more = (setting.memory("codegen", graph, level, "-o", setting.work / graph.stem) for graph in graphs)
        times = f"time {large / small:5.1f}x ({large:.2f} s)"
        print(f"{level} {shape:5} {times}  memory {more / less:5.1f}x ({more:.0f} MB)", flush=True)


def reading(setting: Setting) -> None:
    graph = setting.shared / "corpus" / "wild" / "icon_velocity_autoopt.sdfgz"
    ours = min(setting.time("check", graph) for _ in range(REPEATS))
    theirs = seconds(lambda: dace.SDFG.from_file(str(graph)))
    memory = setting.memory("check", graph)
    print(f"DaCe loads in {theirs:.1f} s; flowprobe checks in {ours:.2f} s and {memory:.0f} MB: {theirs / ours:.0f}x")


def their_build(graph: Path, folder: Path) -> None:
    load_for_dace(graph, folder).compile(return_program_handle=False)


def building(setting: Setting) -> None:
    """Both have built another graph before, so whatever they keep between graphs is there."""
    for stale in ("cache", "fresh"):
        shutil.rmtree(setting.work / stale, ignore_errors=True)
    for name in ("library_gemm", "wcr_conflicting"):
        warm_up = graph_in(setting.shared / "corpus" / "features" / name)
        their_build(warm_up, setting.work / "fresh" / name)
        setting.run("build", warm_up, "-o", setting.work / "fresh" / "ours")
    ratios, again = [], []
    for case in setting.kernels():
        build = ("build", graph_in(case), "-o", setting.work / "fresh" / f"{case.name}_ours")
        theirs = seconds(partial(their_build, graph_in(case), setting.work / "fresh" / case.name))
        ours = setting.time(*build)
        ratios.append(theirs / ours)
        again.append(setting.time(*build))
        print(f"{case.name:24} DaCe {theirs:5.2f} s  flowprobe {ours:5.2f} s  {theirs / ours:5.1f}x", flush=True)
    print(f"median {statistics.median(ratios):.1f}x; an unchanged graph takes {statistics.median(again) * 1e3:.0f} ms")
