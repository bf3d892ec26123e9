"""A small NDSL model. Its arguments are the back end, such as `st:dace:cpu:IJK`, and a file for the result."""

import sys

import numpy as np
from ndsl import Backend, orchestrate
from ndsl.boilerplate import get_factories_single_tile, get_factories_single_tile_orchestrated
from ndsl.constants import I_DIM, J_DIM, K_DIM
from ndsl.dsl.gt4py import FORWARD, PARALLEL, computation, interval
from ndsl.dsl.typing import Float, FloatField

DIMS = [I_DIM, J_DIM, K_DIM]


def smooth(q: FloatField, out: FloatField, weight: Float):
    with computation(PARALLEL), interval(...):
        out = q + weight * (q[1, 0, 0] + q[-1, 0, 0] + q[0, 1, 0] + q[0, -1, 0] - 4.0 * q) / 3.0  # noqa: F841


def settle(source: FloatField, q: FloatField):
    with computation(FORWARD):
        with interval(0, 1):
            q = source
        with interval(1, None):
            q = 0.9 * source + 0.1 * q[0, 0, -1]


class Model:
    def __init__(self, stencils, quantities):
        orchestrate(obj=self, config=stencils.config.dace_config)
        self._smooth = stencils.from_dims_halo(func=smooth, compute_dims=DIMS)
        self._settle = stencils.from_dims_halo(func=settle, compute_dims=DIMS)
        self._work = quantities.zeros(DIMS, "n/a")

    def __call__(self, q: FloatField):
        self._smooth(q, self._work, Float(0.2))
        self._settle(self._work, q)


backend = Backend(sys.argv[1])
factories = get_factories_single_tile_orchestrated if backend.is_orchestrated() else get_factories_single_tile
stencils, quantities = factories(24, 24, 10, 3, backend)
model, q = Model(stencils, quantities), quantities.zeros(DIMS, "n/a")
q.field[:] = np.random.default_rng(0).random(q.field.shape)
for _ in range(5):
    model(q)
np.save(sys.argv[2], q.field)
