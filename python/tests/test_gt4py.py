"""gt4py.next, which compiles in worker processes and keeps a cache. Needs GT4Py, so Python 3.12."""

import json
import os
import subprocess
import sys
from pathlib import Path

SCRIPT = str(Path(__file__).with_name("gt4py_script.py"))


def run(*arguments: str) -> None:
    environment = {**os.environ, "GT4PY_BUILD_CACHE_LIFETIME": "persistent", "GT4PY_BUILD_JOBS": "1"}
    done = subprocess.run([sys.executable, *arguments, SCRIPT], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "the result is right" in done.stdout


def profile(spec: str) -> set[tuple[str, int]]:
    run("-m", "flowprobe", "-i", spec, "--format", "json", "-o", "report.json")
    return {(region["kind"], region["count"]) for region in json.loads(Path("report.json").read_text())["regions"]}


def test_an_unchanged_script_is_profiled_whatever_is_in_the_cache() -> None:
    assert profile("timer:map") == {("map", 3)}
    assert profile("timer:sdfg") == {("sdfg", 3)}
    assert profile("timer:map") == {("map", 3)}
    assert len(list(Path(".gt4py_cache").rglob("libsmooth.so"))) == 2
