"""Has DaCe load and validate graphs, and run the first: writer_in_dace.py IN.npz OUT.npz GRAPH..."""

import sys
import warnings

import dace
import numpy as np


def main() -> None:
    inputs, outputs, *paths = sys.argv[1:]
    with warnings.catch_warnings():
        # DaCe only warns about an attribute or an element that it cannot read.
        warnings.simplefilter("error", UserWarning)
        graphs = [dace.SDFG.from_file(path) for path in paths]
    for graph in graphs:
        graph.validate()
    arrays = {name: array.copy() for name, array in np.load(inputs).items()}
    graphs[0](**arrays, N=len(arrays["sums"]))
    np.savez(outputs, **arrays)


if __name__ == "__main__":
    main()
