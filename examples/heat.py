"""An ordinary DaCe script that knows nothing of flowprobe. Profile it with `python -m flowprobe examples/heat.py`."""

import dace
import numpy as np

N = dace.symbol("N")


@dace.program
def heat(rod: dace.float64[N], steps: dace.int32) -> None:
    for _ in range(steps):
        rod[1:-1] = 0.25 * (rod[:-2] + rod[2:]) + 0.5 * rod[1:-1]


if __name__ == "__main__":
    rod = np.zeros(100_001)
    rod[50_000] = 1.0
    heat(rod, 20)
    print(f"peak {rod.max():.4f}, total {rod.sum():.4f}")
