"""Turns a graph into one that flowprobe reads, with DaCe's help where only DaCe knows the meaning."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from typing import Any

import dace
from dace.sdfg import infer_types, nodes

from flowprobe import _binary
from flowprobe.dace import _cartesian_lines

DACE_MAJOR = int(dace.__version__.split(".")[0])
_NATIVE_PACKAGES = tuple(f"dace.libraries.{name}." for name in ("standard", "blas", "linalg", "lapack", "mpi", "comm"))
_FACTORISATIONS = ("Cholesky", "Solve", "Inv", "Getrf", "Getrs", "Getri", "Potrf")


def prepare(sdfg: Any, validate: bool) -> None:
    """Change `sdfg`, the copy that `SDFG.compile` made."""
    if validate:
        sdfg.validate()
    with dace.config.set_temporary("store_history", value=False):
        _lower_access_policies(sdfg)
        _expand_foreign_nodes(sdfg)
        _place_workspaces(sdfg)
    _keep_library_symbols(sdfg)
    if "gt4py.cartesian" in sys.modules:
        _cartesian_lines.relabel(sdfg)


def _lower_access_policies(sdfg: Any) -> None:
    try:
        from dace.transformation.passes.memlet_access_policy_lowering import LowerMemletAccessPolicies
    except ImportError:
        return  # This DaCe has none.
    LowerMemletAccessPolicies().apply_pass(sdfg, {})


@functools.cache
def _native_names() -> frozenset[str]:
    return frozenset(_binary.run("library-nodes").split())


def _is_native(node: Any, state: Any) -> bool:
    """Whether flowprobe lowers the node: one of DaCe's that it knows, with no outside expansion chosen."""
    kind = type(node)
    expansion = kind.implementations.get(node.implementation or kind.default_implementation, kind)
    is_standard = kind.__module__.startswith(_NATIVE_PACKAGES) and expansion.__module__.startswith("dace.")
    return is_standard and kind.__name__ in _native_names() and not _factors_on_gpu(node, state)


def _factors_on_gpu(node: Any, state: Any) -> bool:
    """flowprobe's factorisations are for the host; on the GPU, DaCe's call cuSOLVER."""
    storages = (state.sdfg.arrays[edge.data.data].storage for edge in state.all_edges(node) if edge.data.data)
    return type(node).__name__ in _FACTORISATIONS and dace.StorageType.GPU_Global in storages


def _library_nodes(sdfg: Any) -> Iterator[tuple[Any, Any]]:
    return ((node, state) for node, state in sdfg.all_nodes_recursive() if isinstance(node, nodes.LibraryNode))


def _expand_foreign_nodes(sdfg: Any) -> None:
    while foreign := [(node, state) for node, state in _library_nodes(sdfg) if not _is_native(node, state)]:
        # Expansions choose by connector type, schedule and storage.
        infer_types.infer_connector_types(sdfg)
        infer_types.set_default_schedule_and_storage_types(sdfg, None)
        for node, state in foreign:
            node.expand(*((state,) if DACE_MAJOR >= 2 else (state.sdfg, state)))


def _place_workspaces(sdfg: Any) -> None:
    """`CompiledSDFG` asks for each workspace by the name of its storage, which `Default` is not."""
    unplaced = (dace.AllocationLifetime.External, dace.StorageType.Default)
    if any((data.lifetime, data.storage) == unplaced for _, _, data in sdfg.arrays_recursive()):
        infer_types.set_default_schedule_and_storage_types(sdfg, None)


def _keep_library_symbols(sdfg: Any) -> None:
    """Make the symbols that library nodes need part of the argument list.

    DaCe passes only the symbols that a graph uses, and counts on an expansion to use the sizes of a
    library node's operands. The nodes that flowprobe lowers are not expanded, so their symbols are
    named in a comment of the init code, which DaCe takes as a use.
    """
    needed: dict[Any, set[str]] = {}
    for node, state in _library_nodes(sdfg):
        for edge in state.all_edges(node):
            needed.setdefault(state.sdfg, set()).update(edge.data.used_symbols(True, edge))
    for graph, symbols in needed.items():
        if missing := (symbols & graph.free_symbols) - graph.used_symbols(all_symbols=False):
            graph.append_init_code(f"/* Library nodes use {', '.join(sorted(missing))}. */\n")
