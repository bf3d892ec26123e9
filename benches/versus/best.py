"""flowprobe against the best that DaCe makes of the programs in this folder."""

import importlib
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dace
import numpy as np
from dace.transformation.auto.auto_optimize import auto_optimize
from kernels import TURNS, Arrays, Library, difference
from setting import Setting, load_for_dace
from weather import PROGRAMS

TOLERANCE = 1e-9


def graphs(setting: Setting, program: Any) -> list[Path]:
    """The files of the plain and of the auto-optimised graph."""
    paths = [setting.work / f"{program.name}_{kind}.sdfg" for kind in ("plain", "optimised")]
    if not paths[1].exists():
        sdfg = program.to_sdfg(simplify=True)
        sdfg.save(str(paths[0]))
        auto_optimize(sdfg, dace.DeviceType.CPU).save(str(paths[1]))
    return paths


def seeded(sizes: dict[str, int], sdfg: Any) -> Arrays:
    random = np.random.default_rng(0)
    inputs: Arrays = {name: np.array(size, np.int32) for name, size in sizes.items()}
    for name, data in sorted(sdfg.arrays.items()):
        if not data.transient:
            inputs[name] = random.random([int(dace.symbolic.evaluate(size, sizes)) for size in data.shape])
    return inputs


def library(setting: Setting, graph: Path, level: int | None, arguments: Callable[[Any], Arrays]) -> Library:
    """The graph as flowprobe builds it at a level, or else as DaCe does."""
    folder = setting.work / f"{graph.stem}_{level}"
    sdfg = load_for_dace(graph, folder)
    file = f"lib{sdfg.name}.so"
    if level is not None:
        setting.run("build", graph, "-o", folder, f"-O{level}")
    elif not any(folder.rglob(file)):
        sdfg.compile(return_program_handle=False)
    names = list(sdfg.arglist())
    about = {"signature": names, "init_signature": [name for name in names if name in sdfg.free_symbols]}
    return Library(next(folder.rglob(file)), sdfg.name, about, arguments(sdfg))


def compare(setting: Setting) -> None:
    print(f"{'ms':20} DaCe plain  optimised | -O2 plain  ratio | -O1 optimised  ratio")
    ratios: dict[str, tuple[float, float]] = {}
    for program, sizes in PROGRAMS:
        name = program.f.__name__
        if setting.cases and name not in setting.cases:
            continue
        plain, optimised = graphs(setting, program)
        ways = [(plain, None), (optimised, None), (plain, 2), (optimised, 1)]
        libraries = [library(setting, graph, level, partial(seeded, sizes)) for graph, level in ways]
        turns = [[each.turn() for each in libraries] for _ in range(TURNS)]
        slow, tuned, ours, ours_tuned = (1e3 * min(times) for times in zip(*turns, strict=True))
        ratios[name] = (min(slow, tuned) / ours, tuned / ours_tuned)
        apart = max(difference(each, libraries[0]) for each in libraries[2:])
        verdict = "" if apart <= TOLERANCE else f"  the results differ by {apart:.0e}"
        ours_text = f"{ours:9.2f} {ratios[name][0]:6.2f} | {ours_tuned:13.2f} {ratios[name][1]:6.2f}"
        print(f"{name:20} {slow:10.2f} {tuned:10.2f} | {ours_text}{verdict}", flush=True)
        for each in libraries:
            each.exit(each.state)
    for at, what in enumerate(("-O2 on the plain graph", "-O1 on the optimised graph")):
        own = {name: pair[at] for name, pair in ratios.items()}
        worst = min(own, key=own.__getitem__)
        mean, median = statistics.geometric_mean(own.values()), statistics.median(own.values())
        print(f"{what}: geometric mean {mean:.2f}, median {median:.2f}, worst {own[worst]:.2f} ({worst})")


def cloudsc(setting: Setting) -> None:
    """With the corpus's inputs. DaCe truncates a minimum in it, so the results are compared with those of -O0."""
    sys.path.append(str(setting.shared / "tools"))
    tool = importlib.import_module("profile_cost")
    arguments = partial(tool.made_up, integers=tool.INTEGERS)
    libraries = [library(setting, tool.CLOUDSC, level, arguments) for level in (None, 0, 1, 2)]
    turns = [[each.turn() for each in libraries] for _ in range(TURNS)]
    theirs, *ours = (1e3 * min(times) for times in zip(*turns, strict=True))
    print(f"DaCe {theirs:.1f} ms")
    for level, (own, each) in enumerate(zip(ours, libraries[1:], strict=True)):
        print(f"-O{level} {own:6.1f} ms {theirs / own:5.1f}x  apart by {difference(each, libraries[1]):.0e}")
