"""Runs an unchanged DaCe or GT4Py script through flowprobe, and prints what was measured."""

from __future__ import annotations

import argparse
import runpy
import shlex
import sys
import traceback
from pathlib import Path

import flowprobe
from flowprobe import _regions


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m flowprobe", description=__doc__)
    add = parser.add_argument
    add("-i", "--instrument", action="append", default=[], metavar="SPEC", help="what to measure (default: auto)")
    add("--format", choices=["table", "json", "csv", "trace", "html"], default="table")
    add("-o", "--output", type=Path, metavar="FILE", help="write the report here instead of printing it")
    add("--report", type=Path, metavar="DIR", help="keep the report files in this folder")
    add("--fallback", action="store_true", help="let DaCe compile the graphs that flowprobe refuses")
    add("-O", dest="level", type=int, choices=[0, 1, 2], default=1, help="how much flowprobe itself optimises")
    add("--strict-fp", action="store_true", help="give the same bits with any level, threads and providers")
    add("--flags", type=shlex.split, default=[], help="more flags for `flowprobe build`, as in --flags='--emulate'")
    add("-m", dest="module", action="store_true", help="the script is the name of a module")
    add("script")
    add("arguments", nargs=argparse.REMAINDER, help="passed to the script")
    options = parser.parse_args()
    if not options.module and not Path(options.script).exists():
        parser.error(f"there is no script {options.script}")
    # The script may change directory.
    options.output = options.output and options.output.resolve()
    return options


def _run_script(options: argparse.Namespace) -> str | int | None:
    """Run the script as Python itself would, and return what it exits with."""
    sys.argv = [options.script, *options.arguments]
    try:
        if options.module:
            runpy.run_module(options.script, run_name="__main__", alter_sys=True)
        else:
            script = Path(options.script).resolve()
            sys.path[0] = str(script.parent)
            runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:
        return stop.code
    except (Exception, KeyboardInterrupt) as error:
        traceback.print_exc()
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return None


def _show(report: flowprobe.Report, options: argparse.Namespace) -> None:
    if not report.regions:
        print("flowprobe: nothing was measured: no compiled graph ran, or no -i matched", file=sys.stderr)
    elif options.output:
        options.output.write_text(report.render(options.format), encoding="utf-8")
    else:
        sys.stdout.write(report.render(options.format))


def main() -> str | int | None:
    """The command line. The exit status is the script's, or 1 if only the report failed."""
    options = _parse()
    flowprobe.dace.enable(
        fallback=options.fallback, flags=options.flags, level=options.level, strict_fp=options.strict_fp
    )
    status = None
    try:
        with flowprobe.profile(*options.instrument or ["auto"], report_dir=options.report) as report:
            status = _run_script(options)
            _regions.end_all()
        _show(report, options)
    except (flowprobe.Error, OSError) as error:
        print(f"flowprobe: {error}", file=sys.stderr)
        return status or 1
    return status


if __name__ == "__main__":
    sys.exit(main())
