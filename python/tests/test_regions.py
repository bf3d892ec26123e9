"""The script's own regions, and strict arithmetic."""

import subprocess
import sys
import time
from pathlib import Path

import dace
import numpy as np
import pytest

import flowprobe

N = dace.symbol("N")


@dace.program
def total(a: dace.float64[N], out: dace.float64[1]):
    for i in dace.map[0:N]:
        out[0] += a[i] * a[i] / 3.0


def paths(report):
    return {region.details["path"]: region for region in report.regions if region.provider == "regions"}


def test_calls_nest_under_blocks_and_decorated_functions():
    @flowprobe.region("dynamics")
    def dynamics():
        total(np.ones(4), np.zeros(1))

    with flowprobe.region("unmeasured"), flowprobe.profile("timer") as report, flowprobe.region("step"):
        dynamics()
        dynamics()
        with pytest.raises(KeyError), flowprobe.region("Ausgabe\0ü"):
            time.sleep(0.05)
            raise KeyError
    found = paths(report)
    counts = {"step": 1, "step/dynamics": 2, "step/dynamics/test_regions_total": 2, "step/Ausgabe\\0ü": 1}
    assert {path: region.count for path, region in found.items()} == counts
    assert report.data["outside_graphs_ns"] >= found["step/Ausgabe\\0ü"].self_ns >= 5e7


def test_the_launcher_closes_what_a_script_leaves_open():
    Path("script.py").write_text("import flowprobe\nflowprobe.region('forgotten').__enter__()\n")
    done = subprocess.run([sys.executable, "-m", "flowprobe", "script.py"], capture_output=True, text=True)
    assert done.returncode == 0 and done.stderr.count("`forgotten` was left open") == 1
    assert "\nhost forgotten " in done.stdout


def test_strict_arithmetic_keeps_the_order_of_a_sum():
    values, expected = np.random.default_rng(0).random(100_000), 0.0
    for value in values.tolist():
        expected += value * value / 3.0
    for level in (0, 2):
        flowprobe.dace.enable(strict_fp=True, level=level)
        total(values, out := np.zeros(1))
        assert out[0] == expected
