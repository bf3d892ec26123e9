"""Writes the model's two graphs into the current folder."""

import gzip
import re
from pathlib import Path

import dace
import numpy as np
from mpi4py import MPI

M, N = dace.symbol("M"), dace.symbol("N")


@dace.program
def diffuse(heat: dace.float64[M + 2, N], result: dace.float64[M + 2, N]) -> None:
    """One step across the rows, of which the first and the last are a neighbour's."""
    result[1:-1] = heat[1:-1] + 0.25 * (heat[:-2] - 2 * heat[1:-1] + heat[2:])


@dace.program
def total_heat(heat: dace.float64[M + 2, N], total: dace.float64[1]) -> None:
    """The sum over all ranks."""
    total[0] = np.sum(heat[1:-1])
    dace.comm.Allreduce(MPI.IN_PLACE, total, MPI.SUM)


for program in (diffuse, total_heat):
    graph = program.to_sdfg(simplify=True)
    graph.name = program.f.__name__
    path = Path(f"{graph.name}.sdfgz")
    graph.save(str(path), compress=False)
    # The files hold no folder of the machine that made them.
    text = re.sub(r'"/[^"]*/(dace/[^"]*|graphs)\.py"', r'"\1.py"', path.read_text())
    path.write_bytes(gzip.compress(text.encode(), mtime=0))
