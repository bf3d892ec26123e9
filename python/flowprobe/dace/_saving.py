"""Saves a graph for the compiler without changing what it computes.

DaCe 2.0 passes each assignment of an edge through SymPy as it saves, with every name taken for an
integer: `ceil(x)` becomes `x`, and sums are reordered. Its own generator never sees that form.
"""

from __future__ import annotations

import contextvars
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dace

from flowprobe.dace import _patch

_verbatim = contextvars.ContextVar("flowprobe_verbatim", default=False)


def install() -> None:
    """Patch DaCe."""
    _patch.around(dace.InterstateEdge, "to_json", _edge_to_json)


def save(sdfg: Any, path: Path) -> None:
    """Write the graph, compressed if the name says so."""
    token = _verbatim.set(True)
    try:
        sdfg.save(str(path), hash=False, compress=path.suffix == ".sdfgz")
    finally:
        _verbatim.reset(token)


def _edge_to_json(original: Callable[..., Any], edge: Any, *args: Any, **kwargs: Any) -> Any:
    saved = original(edge, *args, **kwargs)
    if _verbatim.get() and edge.assignments:
        saved["attributes"]["assignments"] = {name: str(value) for name, value in edge.assignments.items()}
    return saved
