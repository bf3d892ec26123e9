"""Profiles, and DaCe's own instrumentation interface. These run under DaCe 1.0 and 2.0."""

import json
import subprocess
import sys
from pathlib import Path

import dace
import numpy as np
import programs
import pytest

import flowprobe

SCRIPT = """
import sys
import numpy as np
import programs

if __name__ == "__main__":
    program, y = programs.axpy(), np.zeros(8)
    for _ in range(int(sys.argv[1])):
        program(1.0, np.ones(8), y)
    print("y is", y[0])
    sys.exit(int(sys.argv[2]))
"""


def map_counts(report: flowprobe.Report) -> list[int]:
    return [region.count for region in report.regions if region.kind == "map"]


def run_module(*arguments: str) -> subprocess.CompletedProcess[str]:
    Path("script.py").write_text(SCRIPT)
    Path("programs.py").write_text(Path(programs.__file__).read_text())
    return subprocess.run([sys.executable, "-m", "flowprobe", *arguments], capture_output=True, text=True)


def test_a_profile_counts_only_its_own_block() -> None:
    program, x, y = programs.axpy(), np.ones(100), np.zeros(100)
    program(1.0, x, y)
    with flowprobe.profile("timer:map") as first:
        for _ in range(3):
            program(1.0, x, y)
    program(1.0, x, y)
    with flowprobe.profile("timer:map") as second:
        program(1.0, x, y)
    assert (map_counts(first), map_counts(second), float(y[0])) == ([3], [1], 6.0)
    (region,) = first.regions
    assert (region.provider, region.flops) == ("timer", 600)
    assert region.total_ns > 0
    assert region.name in str(first)
    assert region.name in first._repr_html_()


def test_a_handle_with_probes_serves_several_profiles() -> None:
    flowprobe.dace.enable(instrument="timer:map")
    compiled = programs.axpy().to_sdfg().compile()
    for calls in (2, 5):
        compiled(a=1.0, x=np.ones(4), y=np.ones(4), N=4)
        with flowprobe.profile(report_dir="kept") as report:
            for _ in range(calls):
                compiled(a=1.0, x=np.ones(4), y=np.ones(4), N=4)
        assert map_counts(report) == [calls]
    assert map_counts(flowprobe.Report("kept")) == [7]


def test_a_handle_without_probes_is_announced() -> None:
    compiled = programs.axpy().to_sdfg().compile()
    with pytest.warns(flowprobe.FlowprobeWarning, match="without probes"), flowprobe.profile() as report:
        compiled(a=1.0, x=np.ones(4), y=np.ones(4), N=4)
    assert report.regions == []


def test_a_profile_restores_the_back_end_after_an_exception() -> None:
    flowprobe.dace.disable()
    with pytest.raises(KeyError), flowprobe.profile("timer:map") as report:
        programs.axpy()(1.0, np.ones(4), np.ones(4))
        raise KeyError
    assert not flowprobe.dace.is_enabled()
    assert map_counts(report) == [1]


def test_dace_instrument_finds_a_report_after_each_call() -> None:
    sdfg = programs.axpy().to_sdfg()
    with dace.instrument(dace.InstrumentationType.Timer, filter=None) as instrumenter:
        for _ in range(3):
            sdfg(a=1.0, x=np.ones(4), y=np.ones(4), N=4)
    assert len(instrumenter.reports) == 3
    state = sdfg.start_block
    entry = next(node for node in state.nodes() if isinstance(node, dace.nodes.MapEntry))
    for report in instrumenter.reports:
        assert [event.uuid for event in report.events] == [(0, 0, state.node_id(entry))]


def test_there_is_no_latest_report_without_marks() -> None:
    sdfg = programs.axpy().to_sdfg()
    sdfg(a=1.0, x=np.ones(4), y=np.ones(4), N=4)
    assert sdfg.get_latest_report() is None


def test_one_report_for_all_calls_is_written_at_the_end() -> None:
    sdfg = programs.axpy().to_sdfg()
    sdfg.instrument = dace.InstrumentationType.Timer
    with dace.config.set_temporary("instrumentation", "report_each_invocation", value=False):
        compiled = sdfg.compile()
    for _ in range(4):
        compiled(a=1.0, x=np.ones(4), y=np.ones(4), N=4)
    assert sdfg.get_latest_report() is None
    compiled.finalize()
    assert len(sdfg.get_latest_report().events) == 4


def test_an_unchanged_script_is_profiled_and_keeps_its_status() -> None:
    done = run_module("-i", "timer", "script.py", "3", "7")
    assert done.returncode == 7, done.stderr
    assert done.stdout.startswith("y is 3.0\n")
    assert "axpy" in done.stdout


def test_the_launcher_takes_auto_and_a_block_takes_timer() -> None:
    done = run_module("--format", "json", "-o", "out.json", "script.py", "2", "0")
    assert done.returncode == 0, done.stderr
    assert {region["provider"] for region in json.loads(Path("out.json").read_text())["regions"]} == {"auto"}
    with flowprobe.profile() as report:
        programs.axpy()(1.0, np.ones(4), np.ones(4))
    assert {region.provider for region in report.regions} == {"timer"}


def test_a_program_that_calls_others_is_ranked_by_the_users_functions() -> None:
    Path("calls.py").write_text(CALLS)
    done = run_module("--report", "kept", "calls.py")
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[3].startswith("slow  calls.py:4 ")
    assert "\ncalls.py:6  x[i] = np.arctan(x[i - 1] + x[i]) " in "\n".join(done.stdout.splitlines()[:10])
    Path("calls.py").unlink()
    functions = flowprobe.Report("kept").data["functions"]
    assert [function["name"] for function in functions].count("slow") == 1 and functions[0]["share"] > 0.7


CALLS = """import dace
import numpy as np
@dace.program
def slow(x):
    for i in range(1, x.shape[0]):
        x[i] = np.arctan(x[i - 1] + x[i])
@dace.program
def step(x):
    slow(x)
    x[0] = 0.5
for size in (4_000_000, 5_000_000):
    step(np.ones(size))
"""


def test_the_report_goes_to_a_file() -> None:
    done = run_module("-i", "timer:map", "--format", "json", "-o", "out.json", "script.py", "2", "0")
    assert (done.returncode, done.stdout) == (0, "y is 2.0\n"), done.stderr
    assert [region["count"] for region in json.loads(Path("out.json").read_text())["regions"]] == [2]


def test_a_missing_script_is_wrong_usage() -> None:
    done = run_module("absent.py")
    assert done.returncode == 2
    assert "absent.py" in done.stderr


@pytest.mark.skipif(not hasattr(dace.SDFG, "safe_call"), reason="DaCe 1.0 has no safe_call")
def test_safe_call_leaves_a_report_and_passes_a_failure_on() -> None:
    sdfg = programs.cpp("guarded", "if (a < 0) throw 1; b = a;")
    sdfg.instrument = dace.InstrumentationType.Timer
    sdfg.safe_call(x=np.ones(1), y=np.ones(1))
    assert len(sdfg.get_latest_report().events) == 1
    with pytest.raises(RuntimeError, match="failed"):
        sdfg.safe_call(x=-np.ones(1), y=np.ones(1))
