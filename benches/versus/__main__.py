"""Runs flowprobe and DaCe side by side, in turns, and prints how many times faster flowprobe is.

    python benches/versus FLOWPROBE SHARED [--only PART,...] [--cases NAME,...] [--baseline OTHER_FLOWPROBE]

SHARED is the folder with `corpus/` and `tools/`. Needs DaCe 2.0.0b2, NumPy, CMake and OpenBLAS.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import compiling
import kernels
import overhead
from setting import Setting, configure_dace


def probes(_: Setting) -> None:
    subprocess.run([str(Path(__file__).parent.parent / "probe_cost" / "run")], check=True)


PARTS: dict[str, Callable[[Setting], None]] = {
    "codegen": compiling.codegen,
    "growth": compiling.growth,
    "reading": compiling.reading,
    "building": compiling.building,
    "kernels": kernels.compare,
    "baseline": overhead.baseline,
    "probes": probes,
    "providers": overhead.providers,
    "auto": overhead.auto,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("flowprobe", type=Path)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--only", default=",".join(PARTS), help="the parts to run: %(default)s")
    parser.add_argument("--baseline", type=Path, help="another build of flowprobe, to compare the kernels' times with")
    parser.add_argument("--cases", help="the kernels to use, rather than all")
    parser.add_argument("--work", type=Path, help="keep inputs and DaCe's builds here, for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        cases = options.cases.split(",") if options.cases else None
        setting = Setting(options.flowprobe.resolve(), options.shared.resolve(), work, cases, options.baseline)
        configure_dace()
        for part in options.only.split(","):
            print(f"\n== {part}", flush=True)
            PARTS[part](setting)


if __name__ == "__main__":
    main()
