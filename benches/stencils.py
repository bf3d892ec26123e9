"""Times gt4py.cartesian through DaCe and through flowprobe: from cold caches to ready stencils, and one call.

python benches/stencils.py [STENCILS]
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HEAD = """\
import json, sys, time, timeit
start = time.perf_counter()
if sys.argv[1] == "flowprobe":
    import flowprobe
    flowprobe.dace.enable()
import gt4py.storage
from gt4py.cartesian.gtscript import FORWARD, PARALLEL, Field, computation, interval, stencil
F = Field[float]
"""
BODIES = [
    "with computation(PARALLEL), interval(...):\n        c = a * {n} + b * w",
    "with computation(PARALLEL), interval(...):\n        t = a[1, 0, 0] - a + {n}\n        c = b + w * (t - t[-1, 0, 0])",
    "with computation(FORWARD), interval(1, None):\n        c = a * {n} + w * b * c[0, 0, -1]",
    "with computation(PARALLEL), interval(...):\n        if a > {n}:\n            c = b * w\n        else:\n            c = a",
]
TAIL = """
ready = time.perf_counter() - start
a, b, c = (gt4py.storage.ones((4, 4, 4), backend="dace:cpu") for _ in "abc")
frozen = stencil_0.freeze(origin=dict.fromkeys("abc", (0, 0, 0)), domain=(1, 1, 1))
call = min(timeit.repeat(lambda: frozen(a=a, b=b, c=c, w=1.0), number=2000, repeat=20)) / 2000
print(json.dumps([ready, call]))
"""


def script(count: int) -> str:
    """A script with so many different stencils."""
    head = '\n@stencil("dace:cpu")\ndef stencil_{n}(a: F, b: F, c: F, w: float):\n    '
    return HEAD + "".join((head + BODIES[n % len(BODIES)] + "\n").format(n=n) for n in range(count)) + TAIL


def main() -> None:
    """Print a row for each compiler."""
    for compiler in ("flowprobe", "dace"):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.py").write_text(script(int(sys.argv[1]) if sys.argv[1:] else 50))
            variables = {**os.environ, "FLOWPROBE_CACHE": f"{folder}/cache", "OMP_NUM_THREADS": "1"}
            command = [sys.executable, "model.py", compiler]
            cold, warm = (
                json.loads(subprocess.check_output(command, cwd=folder, env=variables).splitlines()[-1])
                for _ in range(2)
            )
        print(
            f"{compiler:10} ready in {cold[0]:.1f} s, or {warm[0]:.1f} s from the cache; a call takes {warm[1] * 1e6:.2f} µs"
        )


if __name__ == "__main__":
    main()
