"""What measuring costs, and how this build's kernels compare with another build's. Both sides are flowprobe's."""

import dataclasses
import json
import os
import statistics
import subprocess
from pathlib import Path

import dace
import dace.transformation.dataflow
import numpy as np
from kernels import Arrays, Library, prepared
from setting import Setting, graph_in

TURNS = 15
PROVIDERS = ("tx", "timer", "hotspots", "auto", "perf", "papi")
STEPS = 200_000


def built(setting: Setting, graph: Path, folder: str, *flags: str) -> Path:
    setting.run("build", graph, "-o", setting.work / folder, *flags)
    return next(path for path in (setting.work / folder).glob("lib*.so") if "flowprobe_rt" not in path.name)


def medians(libraries: list[Library], arrays: Arrays) -> list[float]:
    """The seconds of a call of each, in turns. They share their arguments, whose addresses change the speed too."""
    for library in libraries:
        library.arrays = arrays
        library.call()
    turns = [[library.call() for library in libraries] for _ in range(TURNS)]
    for library in libraries:
        library.exit(library.state)
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def slowdowns(setting: Setting, reference: Setting, *flags: str) -> None:
    os.environ["FLOWPROBE_REPORT_DIR"] = str(setting.work / "reports")
    ratios = {}
    for case in setting.kernels():
        about = json.loads((case / "case.json").read_text())
        sdfg, inputs = prepared(setting, case, about)
        paths = [
            built(reference, graph_in(case), f"{'plain' if flags else 'baseline'}/{case.name}"),
            built(setting, graph_in(case), f"{'measured' if flags else 'plain'}/{case.name}", *flags),
        ]
        libraries = [Library(path, sdfg.name, about, inputs) for path in paths]
        before, after = medians(libraries, libraries[0].arrays)
        ratios[case.name] = after / before
        print(f"{case.name:24} {before * 1e3:8.2f} ms  {after * 1e3:8.2f} ms  {after / before:5.2f}x", flush=True)
    worst = max(ratios, key=lambda name: ratios[name])
    print(f"geometric mean {statistics.geometric_mean(ratios.values()):.3f}x; highest {ratios[worst]:.2f}x ({worst})")


def auto(setting: Setting) -> None:
    slowdowns(setting, setting, "-i", "auto")


def baseline(setting: Setting) -> None:
    if setting.baseline:
        slowdowns(setting, dataclasses.replace(setting, flowprobe=setting.baseline))


def providers(setting: Setting) -> None:
    """What each provider adds to one execution of a map that is far too short for it."""
    os.environ["FLOWPROBE_REPORT_DIR"] = str(setting.work / "reports")
    os.environ.setdefault("FLOWPROBE_PAPI_EVENTS", "perf::TASK-CLOCK,perf::PAGE-FAULTS")

    def steps(x: dace.float64[8]) -> None:
        for _ in range(STEPS):
            x[:] = 0.5 * x + 1.0

    sdfg, graph = dace.program(steps).to_sdfg(), setting.work / "steps.sdfg"
    sdfg.apply_transformations_repeated(dace.transformation.dataflow.MapFusionVertical)
    sdfg.save(str(graph))
    maps = sum(isinstance(node, dace.nodes.MapEntry) for node, _ in sdfg.all_nodes_recursive())
    about, inputs = {"signature": ["x"], "init_signature": []}, {"x": np.ones(8)}
    plain = built(setting, graph, "steps/plain")
    for provider in PROVIDERS:
        selection = provider if provider in ("hotspots", "auto") else f"{provider}:map"
        try:
            paths = [plain, built(setting, graph, f"steps/{provider}", "-i", selection)]
        except subprocess.CalledProcessError:
            print(f"{provider:10} does not build here")
            continue
        before, after = medians([Library(path, sdfg.name, about, inputs) for path in paths], {"x": np.ones(8)})
        print(f"{provider:10} {(after - before) / STEPS / maps * 1e9:8.1f} ns for each map", flush=True)
