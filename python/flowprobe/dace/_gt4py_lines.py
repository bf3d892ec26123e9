"""Carries the user's lines from gt4py.next's field operators through to the nodes of the graph.

GT4Py's passes rebuild each operation on fields, and lose its position. They keep the function that it applies to each
element, so the position is put there first. The nodes that are added while that function is lowered then get it, and
keep it when maps are fused.
"""

from __future__ import annotations

import contextvars
import hashlib
from collections.abc import Callable, Iterator
from typing import Any

from flowprobe.dace import _options, _patch

Original = Callable[..., Any]

_LOWERING = "gt4py.next.program_processors.runners.dace.lowering"

#: The position of what is being lowered.
_position: contextvars.ContextVar[Any] = contextvars.ContextVar("flowprobe_position", default=None)


def install() -> None:
    """Patch gt4py.next if and when it is imported. A version with other internals only loses its lines."""
    _patch.when_imported("gt4py.next.iterator.transforms", "apply_fieldview_transforms", _transform)
    _patch.when_imported(f"{_LOWERING}.gtir_to_sdfg", "GTIRToSDFG.visit_FunCall", _lower)
    _patch.when_imported(f"{_LOWERING}.gtir_to_sdfg_lambda", "LambdaToDataflow.visit_FunCall", _lower)
    _patch.when_imported("gt4py.next.otf.workflow", "CachedStep.cache_key", _cache_key)
    _patch.when_imported("dace", "SDFGState.add_node", _add_node)


def _applied(node: Any) -> Any:
    """The function that `node` applies to each element, if it is an operation on fields."""
    maker: Any = getattr(node, "fun", None)
    return maker.args[0] if getattr(getattr(maker, "fun", None), "id", None) == "as_fieldop" else None


def _operations(program: Any) -> Iterator[Any]:
    return (node for node in program.pre_walk_values() if _applied(node) is not None and node.location)


def _transform(original: Original, program: Any, *args: Any, **kwargs: Any) -> Any:
    for operation in _operations(program) if _options.current() else ():
        for part in _applied(operation).pre_walk_values():
            if getattr(part, "location", True) is None:
                part.location = operation.location
    return original(program, *args, **kwargs)


def _lower(original: Original, visitor: Any, node: Any, *args: Any, **kwargs: Any) -> Any:
    function = _applied(node)
    parts = [node] if function is None else function.pre_walk_values()
    own = next(filter(None, (getattr(part, "location", None) for part in parts)), None)
    token = _position.set((own or _position.get()) if _options.current() else None)
    try:
        return original(visitor, node, *args, **kwargs)
    finally:
        _position.reset(token)


def _add_node(original: Original, state: Any, node: Any, *args: Any, **kwargs: Any) -> Any:
    if (position := _position.get()) and hasattr(node, "debuginfo"):
        from dace.dtypes import DebugInfo

        node.debuginfo = DebugInfo(position.line, filename=position.filename)
    return original(state, node, *args, **kwargs)


def _cache_key(original: Original, step: Any, given: Any) -> Any:
    """GT4Py's key ignores positions, so a cached graph might have none, or those from before an edit."""
    key, program = original(step, given), getattr(given, "data", None)
    if not _options.current() or not hasattr(program, "function_definitions"):
        return key
    positions = [(node.location.filename, node.location.line) for node in _operations(program)]
    return hashlib.sha256(repr((key, positions)).encode()).hexdigest()[:32]
