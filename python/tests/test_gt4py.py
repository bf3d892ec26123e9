"""gt4py.next, which compiles in worker processes and keeps a cache. Needs GT4Py, so Python 3.12."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import flowprobe

SCRIPT = str(Path(__file__).with_name("gt4py_script.py"))


def run(*arguments: str, script: str = SCRIPT) -> None:
    environment = {**os.environ, "GT4PY_BUILD_CACHE_LIFETIME": "persistent", "GT4PY_BUILD_JOBS": "1"}
    done = subprocess.run([sys.executable, *arguments, script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "the result is right" in done.stdout


def profile(spec: str) -> set[tuple[str, int]]:
    run("-m", "flowprobe", "-i", spec, "--format", "json", "-o", "report.json")
    return {(region["kind"], region["count"]) for region in json.loads(Path("report.json").read_text())["regions"]}


def test_the_first_screen_names_the_users_operators_and_no_file_of_gt4py() -> None:
    script = Path("operators.py")
    text = Path(__file__).with_name("gt4py_operators.py").read_text()
    # The second run finds the first one's graphs in the cache, with other lines.
    for lead in ("", "# moved\n"):
        script.write_text(lead + text)
        run("-m", "flowprobe", "--report", f"r{len(lead)}", "-o", "table.txt", script=str(script))
        table = Path("table.txt").read_text()
        line = script.read_text().splitlines().index("    return arctan(half) + arctan(half + 1.0)") + 1
        assert table.splitlines()[3].startswith("radiation  operators.py"), table
        assert f"\noperators.py:{line}  return arctan(half)" in "\n".join(table.splitlines()[:12])
        assert set(re.findall(r"\w+\.py", table)) == {"operators.py"}

    report = flowprobe.Report("r8").data
    assert [function["name"] for function in report["functions"]].count("damp") == 1
    assert any({"laplacian", "radiation"} <= set(region.get("functions", ())) for region in report["regions"])


def test_an_unchanged_script_is_profiled_whatever_is_in_the_cache() -> None:
    assert profile("timer:map") == {("map", 3)}
    assert profile("timer:sdfg") == {("sdfg", 3)}
    assert profile("timer:map") == {("map", 3)}
    assert len(list(Path(".gt4py_cache").rglob("libsmooth.so"))) == 2
