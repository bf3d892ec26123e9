"""Compares flowprobe with NumPy on random DaCe programs.

Each program is compiled as DaCe's front end builds it, simplified, and auto-optimised; or, with `--gpu`, simplified,
offloaded, and auto-optimised for the GPU. DaCe's front end and its transformations have faults of their own, so a
result that is not NumPy's is only blamed on the graph if DaCe's own code for that graph gives it too, or if the graph
races with itself. The files of each other difference are kept in the working folder.
"""

import argparse
import collections
import copy
import importlib.util
import itertools
import multiprocessing
import os
import shutil
import subprocess
import sys
import time
import types
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dace
import numpy as np
from dace.transformation.auto.auto_optimize import auto_optimize
from random_programs import ARGUMENTS, LARGE, SMALL, Generator, Program

Arrays = dict[str, np.ndarray[Any, Any]]

AGREES = "agrees with NumPy"
NOT_BUILT = "DaCe cannot build the graph"
GRAPH_IS_WRONG = "the graph is wrong: DaCe's code gives the same"
GRAPH_RACES = "the graph is wrong: it depends on the order of a parallel map"
REFUSED = "FAILED to run"
DIFFERS = "FAILED to agree"


def inputs(sizes: dict[str, int], seed: int) -> Arrays:
    generator = np.random.default_rng(seed)
    return {
        name: generator.integers(-500, 500, [sizes.get(size) or int(size) for size in shape]).astype(dtype)
        for name, (dtype, shape) in ARGUMENTS.items()
    }


def load(path: Path) -> types.ModuleType:
    spec = importlib.util.spec_from_file_location(path.parent.name, path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def with_numpy(path: Path, sizes: dict[str, int], given: Arrays) -> Arrays:
    """Runs the functions as plain Python, in which a map is a loop."""
    module, arrays = load(path), copy.deepcopy(given)
    plain = {name: value.f for name, value in vars(module).items() if hasattr(value, "to_sdfg")}
    vars(module).update(plain | sizes)
    module.main(**arrays)
    return arrays


def variants(path: Path, on_gpu: bool) -> Iterator[tuple[str, Any]]:
    sdfg = load(path).main.to_sdfg(simplify=False)
    if not on_gpu:
        yield "plain", sdfg
    sdfg.simplify()
    yield "simplified", sdfg
    if on_gpu:
        offloaded = copy.deepcopy(sdfg)
        offloaded.apply_gpu_transformations()
        yield "offloaded", offloaded
    device = dace.DeviceType.GPU if on_gpu else dace.DeviceType.CPU
    yield "optimised", auto_optimize(sdfg, device, find_fast_library_fn=lambda _: ["pure"])


def saved_variants(path: Path, on_gpu: bool) -> list[Path]:
    """As many as DaCe manages."""
    files = []
    try:
        for name, sdfg in variants(path, on_gpu):
            sdfg.validate()
            sdfg.save(path.with_name(f"{name}.sdfg"), hash=False)
            files.append(path.with_name(f"{name}.sdfg"))
    except Exception as error:
        print(f"{path.parent.name}: {NOT_BUILT}: {type(error).__name__}: {str(error)[:100]!r}", flush=True)
    return files


def differing(actual: Arrays, expected: Arrays) -> list[str]:
    def same(name: str) -> bool:
        exact = expected[name].dtype.kind == "i"
        return np.allclose(actual[name], expected[name], rtol=0 if exact else 1e-9, atol=0 if exact else 1e-6)

    return [name for name in expected if not same(name)]


def call_dace(graph: Path, arguments: Path, output: Path) -> None:
    sdfg, given = dace.SDFG.from_file(str(graph)), dict(np.load(arguments))
    sdfg.build_folder = str(graph.with_suffix(".build"))
    values: dict[str, Any] = {name: value.copy() if value.ndim else int(value) for name, value in given.items()}
    sdfg(**values)
    np.savez(output, **values)


def with_dace(graph: Path, arguments: Path) -> Arrays | None:
    """In a process of its own, since wrong code may crash."""
    output = graph.with_name("dace.npz")
    process = multiprocessing.get_context("fork").Process(target=call_dace, args=(graph, arguments, output))
    process.start()
    process.join()
    return dict(np.load(output)) if process.exitcode == 0 else None


def with_flowprobe(binary: str, graph: Path, arguments: Path, level: int = 1, **environment: str) -> Arrays:
    output = graph.with_name("flowprobe.npz")
    command = [binary, "run", str(graph), "--args", str(arguments), "--output", str(output), f"-O{level}"]
    subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    return dict(np.load(output))


def racing(binary: str, graph: Path, arguments: Path) -> list[str]:
    """The arrays that change when one thread runs the host's parallel maps backwards.

    DaCe's map fusion makes such graphs, and what any compiler then computes with threads is luck. A race that
    flowprobe adds, such as a missing atomic, does not show on one thread, and so is not excused by this.
    """
    sdfg, backwards = dace.SDFG.from_file(str(graph)), graph.with_name("backwards.sdfg")
    maps = [node.map for node, _ in sdfg.all_nodes_recursive() if isinstance(node, dace.nodes.MapEntry)]
    if any(each.schedule == dace.ScheduleType.GPU_Device for each in maps):
        return []  # A kernel always has many threads, so two runs could differ by our fault.
    for each in maps:
        if each.schedule in (dace.ScheduleType.Default, dace.ScheduleType.CPU_Multicore):
            axes = [(last, first, -1) if step == 1 else (first, last, step) for first, last, step in each.range]
            each.range = dace.subsets.Range(axes)
    sdfg.save(backwards, hash=False)
    return differing(*(with_flowprobe(binary, file, arguments, OMP_NUM_THREADS="1") for file in (graph, backwards)))


def judge(binary: str, graph: Path, arguments: Path, expected: Arrays) -> tuple[str, str]:
    """A verdict, and its details."""
    try:
        ours = with_flowprobe(binary, graph, arguments)
        wrong = differing(ours, expected)
        if not wrong:
            wrong = differing(with_flowprobe(binary, graph, arguments, level=2), expected)
            is_excused = not wrong or set(wrong) <= set(racing(binary, graph, arguments))
            return (AGREES, "") if is_excused else (DIFFERS, f"in {wrong} at -O2")
        if set(wrong) <= set(racing(binary, graph, arguments)):
            return GRAPH_RACES, f"in {wrong}"
    except subprocess.CalledProcessError as failure:
        return REFUSED, failure.stderr[:1000]
    theirs = with_dace(graph, arguments)
    if theirs is None:
        return DIFFERS, f"in {wrong}; DaCe's code does not run"
    if not differing(theirs, ours):
        return GRAPH_IS_WRONG, f"in {wrong}"
    return DIFFERS, f"in {wrong}; DaCe's code differs from NumPy in {differing(theirs, expected)}"


def check(binary: str, program: Program, folder: Path, seed: int, on_gpu: bool) -> list[str]:
    """A verdict for each variant."""
    folder.mkdir(parents=True, exist_ok=True)
    source = folder / "program.py"
    source.write_text(program.source())
    graphs = saved_variants(source, on_gpu)
    verdicts = dict.fromkeys(graphs, AGREES)
    for sizes in [program.fixed] if program.fixed else [SMALL, LARGE]:
        given, arguments = inputs(sizes, seed), folder / f"arguments_{sizes['N']}.npz"
        symbols: Arrays = {} if program.fixed else {name: np.array(size, np.int32) for name, size in sizes.items()}
        np.savez(arguments, allow_pickle=False, **given, **symbols)
        expected = with_numpy(source, sizes, given)
        for position, graph in enumerate(graphs):
            # A transformation keeps a wrong graph wrong, and may turn its fault into a race.
            if position > 0 and verdicts[graphs[position - 1]] == GRAPH_IS_WRONG:
                verdicts[graph] = GRAPH_IS_WRONG
            if verdicts[graph] != AGREES:
                continue
            verdicts[graph], details = judge(binary, graph, arguments, expected)
            if details:
                print(f"{graph} with N={sizes['N']}: {verdicts[graph]} {details}", flush=True)
    if not {REFUSED, DIFFERS} & set(verdicts.values()):
        shutil.rmtree(folder)
    return [*verdicts.values(), *[NOT_BUILT] * (3 - len(graphs))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flowprobe", help="the binary")
    parser.add_argument("folder", type=Path, help="where to work")
    parser.add_argument("--seed", type=int, default=0, help="that of the first program")
    parser.add_argument("--programs", type=int, default=4)
    parser.add_argument("--statements", type=int, default=5, help="in each program")
    parser.add_argument("--minutes", type=float, help="go on for this long instead")
    parser.add_argument("--gpu", action="store_true", help="move the programs to the GPU; needs one, and CUDA")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    start, totals = time.monotonic(), collections.Counter[str]()
    for seed in itertools.count(options.seed):
        if (
            time.monotonic() - start > 60 * options.minutes
            if options.minutes
            else seed == options.seed + options.programs
        ):
            break
        program = Generator(seed).program(options.statements)
        totals.update(check(options.flowprobe, program, options.folder / f"seed_{seed}", seed, options.gpu))
    for verdict, count in totals.most_common():
        print(f"{count:5} {verdict}")
    return int(totals[REFUSED] + totals[DIFFERS] > 0 or 2 * totals[AGREES] < totals.total())


if __name__ == "__main__":
    sys.exit(main())
