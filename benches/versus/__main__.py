"""Runs flowprobe and DaCe side by side, in turns, and prints how many times faster flowprobe is.

    python benches/versus FLOWPROBE [SHARED] [--only PART,...] [--cases NAME,...] [--baseline OTHER_FLOWPROBE]

SHARED is the folder with `corpus/` and `tools/`; without it only the part `best` runs. Needs DaCe 2.0.0b2, NumPy, CMake and OpenBLAS.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import best
import compiling
import kernels
import overhead
from setting import Setting, configure_dace


def probes(_: Setting) -> None:
    subprocess.run([str(Path(__file__).parent.parent / "probe_cost" / "run")], check=True)


PARTS: dict[str, Callable[[Setting], None]] = {
    "best": best.compare,
    "cloudsc": best.cloudsc,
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
    parser.add_argument("shared", type=Path, nargs="?")
    parser.add_argument("--only", help=f"the parts to run, of {','.join(PARTS)}")
    parser.add_argument("--baseline", type=Path, help="another build of flowprobe, to compare the kernels' times with")
    parser.add_argument("--cases", help="the kernels to use, rather than all")
    parser.add_argument("--work", type=Path, help="keep inputs and DaCe's builds here, for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (options.work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        cases = options.cases.split(",") if options.cases else None
        setting = Setting(
            options.flowprobe.resolve(), (options.shared or Path()).resolve(), work, cases, options.baseline
        )
        configure_dace()
        for part in options.only.split(",") if options.only else PARTS if options.shared else ["best"]:
            print(f"\n== {part}", flush=True)
            PARTS[part](setting)


if __name__ == "__main__":
    main()
