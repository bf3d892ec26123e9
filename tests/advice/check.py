"""Checks advice and predictions against runs in which the change was really made. It needs two idle cores.

    python tests/advice/check.py FLOWPROBE [KIND|good|mpi-wait|what-if]...

Needs DaCe, and Open MPI for the last two. Other programs can disturb any one timing, so each check has several attempts.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import programs
import ranks

ATTEMPTS = 5
#: An estimate may be off by this factor, and a prediction by this part of the run.
MOST_FACTOR, MOST_ERROR = 2.0, 0.05
#: The kinds of advice that may point to -O2.
RESOLVED = ("serial", "fusion", "allocation")

Report = dict[str, Any]


def flowprobe(*arguments: object, threads: int = 2, through: tuple[str, ...] = ()) -> str:
    environment = dict(os.environ, OMP_NUM_THREADS=str(threads), OMP_WAIT_POLICY="active")
    done = subprocess.run([*through, BINARY, *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def report(folder: str, *flags: str) -> Report:
    return dict(json.loads(flowprobe("report", folder, "--format", "json", *flags)))


def saved(program: Any, change: Callable[[Any], None] | None = None) -> Path:
    path = Path(f"{program.f.__name__}{'_changed' if change else ''}.sdfg")
    if not path.exists():
        sdfg = program.to_sdfg()
        if change:
            change(sdfg)
        sdfg.save(str(path))
    return path


def profile(graph: Path, case: programs.Case) -> Report:
    folder, sizes = tempfile.mkdtemp(dir="."), (f"-D{name}={value}" for name, value in case.sizes.items())
    flowprobe("run", graph, "-i", "auto", "--report", folder, *sizes, *case.flags, threads=case.threads)
    return report(folder)


def judge(kind: str, slow: Report, fixed: Report) -> tuple[bool, str]:
    items, left = ([item for item in each["advice"] if item["kind"] == kind] for each in (slow, fixed))
    estimate, gain = sum(item["gain_ns"] for item in items), slow["run_ns"] - fixed["run_ns"]
    names_line = all(item["file"] in ("programs.py", "ranks.py") and item["line"] for item in items)
    names_line = names_line and all(("-O2" in item["message"]) <= (kind in RESOLVED) for item in items)
    holds = bool(items) and names_line and not left and 1 / MOST_FACTOR <= gain / estimate <= MOST_FACTOR
    kinds = [[item["kind"] for item in each["advice"]] for each in (slow, fixed)]
    return holds, f"estimated {estimate / slow['run_ns']:.0%}, gained {gain / slow['run_ns']:.0%}; advice {kinds}"


def advice(kind: str) -> tuple[bool, str]:
    case = programs.CASES[kind]
    fixed = saved(case.fixed) if hasattr(case.fixed, "to_sdfg") else saved(case.slow, case.fixed)
    return judge(kind, profile(saved(case.slow), case), profile(fixed, case))


def at_o2(kind: str) -> tuple[bool, str]:
    """The advice says that -O2 resolves it, and that is so."""
    case = programs.CASES[kind]
    slow, full = (profile(saved(case.slow), replace(case, flags=[*case.flags, level])) for level in ("-O1", "-O2"))
    holds, figures = judge(kind, slow, full)
    return holds and all("-O2" in item["message"] for item in slow["advice"] if item["kind"] == kind), figures


def good() -> tuple[bool, str]:
    given = profile(saved(programs.GOOD.slow), programs.GOOD)["advice"]
    return not given, f"advice {given}"


def on_two_ranks(program: Any, work: list[tuple[int, int]]) -> str:
    """`work` has each rank's steps in the two loops. Returns the folder of the reports."""
    for rank, (first, second) in enumerate(work):
        np.savez(
            f"in.{rank}.npz", a=first * ranks.UNIT, b=second * ranks.UNIT, peer=np.int32(1 - rank), tag=np.int32(0)
        )
    folder = tempfile.mkdtemp(dir=".")
    flags = ("-i", "auto", "-i", "timer:sdfg", "--timeline", "--repeat", "10", "--report", folder)
    flowprobe("run", saved(program), "--args", "in.{rank}.npz", *flags, threads=1, through=ranks.LAUNCHER)
    return folder


def mpi_wait() -> tuple[bool, str]:
    uneven, even = (report(on_two_ranks(ranks.meeting, work)) for work in ([(2, 0), (10, 0)], [(6, 0), (6, 0)]))
    return judge("mpi-wait", uneven, even)


def what_if(program: Any, loop: str, percent: int) -> tuple[bool, str]:
    """Rank 0 runs only the first loop, and rank 1 only the second, which is shorter."""
    folder = on_two_ranks(program, [(10, 0), (0, 6)])
    predicted = report(folder, "--what-if", f"{loop}={percent}")["what_if"]
    left = [1 - percent / 100 if loop == own else 1 for own in ("first", "second")]
    real = report(on_two_ranks(program, [(round(10 * left[0]), 0), (0, round(6 * left[1]))]))["run_ns"]
    gains = [1 - predicted["predicted_ns"] / predicted["baseline_ns"], 1 - real / report(folder)["run_ns"]]
    holds = predicted["method"] == "timeline" and abs(gains[0] - gains[1]) <= MOST_ERROR
    return holds, f"predicted {gains[0]:.1%}, gained {gains[1]:.1%}"


def checks() -> dict[str, Callable[[], tuple[bool, str]]]:
    cuts = {"on the path": ("first", 20), "off the path": ("second", 50), "moving the path": ("first", 80)}
    predictions = {
        f"what-if {where}, {program.f.__name__}": partial(what_if, program, *cut)
        for program in (ranks.meeting, ranks.exchange)
        for where, cut in cuts.items()
    }
    return {
        **{kind: partial(advice, kind) for kind in programs.CASES},
        **{f"{kind} at -O2": partial(at_o2, kind) for kind in ("serial", "fusion")},
        "good": good,
        "mpi-wait": mpi_wait,
        **predictions,
    }


def passes(name: str, check: Callable[[], tuple[bool, str]]) -> bool:
    for _ in range(ATTEMPTS):
        holds, figures = check()
        print(f"{'ok  ' if holds else 'miss'} {name}: {figures}", flush=True)
        if holds:
            return True
    return False


if __name__ == "__main__":
    BINARY, wanted = os.path.abspath(sys.argv[1]), tuple(sys.argv[2:]) or ("",)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        sys.exit(not all([passes(name, check) for name, check in checks().items() if name.startswith(wanted)]))
