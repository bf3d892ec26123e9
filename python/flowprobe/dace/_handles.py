"""Adds to a `CompiledSDFG` of ours what DaCe's ABI has no room for: errors of a call, and reports."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dace
from dace.codegen.compiled_sdfg import CompiledSDFG
from dace.config import Config

from flowprobe import _runtime
from flowprobe._errors import Error
from flowprobe.dace import _files, _patch, _perf, _routing, _sources, _workers


def install() -> None:
    """Patch DaCe."""
    _patch.around(CompiledSDFG, "__init__", _construct)
    _patch.around(CompiledSDFG, "fast_call", _fast_call)
    if hasattr(CompiledSDFG, "safe_call"):
        _patch.around(CompiledSDFG, "safe_call", _safe_call)
    _patch.around(dace.SDFG, "get_latest_report_path", _latest_report_path)


def _latest_report_path(original: Callable[[Any], Any], sdfg: Any) -> Any:
    """DaCe 1.0 raises before the first build, which is when `dace.instrument` first asks."""
    return original(sdfg) if Path(sdfg.build_folder, "perf").is_dir() else None


def _construct(original: Callable[..., None], compiled: Any, *args: Any, **kwargs: Any) -> None:
    original(compiled, *args, **kwargs)
    stamp = _files.Stamp.read(Path(compiled.filename))
    if stamp is None:
        return
    sdfg = compiled.sdfg
    if list(compiled._sig) != stamp.arguments:
        # Such a handle may still be inspected. Every call starts with init.
        compiled._init = functools.partial(_refuse_call, compiled.filename, stamp.arguments, compiled._sig)
    compiled.flowprobe_stamp = stamp
    folder = Path(sdfg.build_folder).resolve()
    if stamp.measures:
        _routing.register(sdfg.name, folder / "perf" / "flowprobe")
        _sources.remember(stamp.sources)
        _runtime.set_data_dir(sdfg.name, folder / "data")
    reports_to_dace = stamp.measures and _perf.is_expected(sdfg)
    if reports_to_dace:
        _runtime.start_timeline(sdfg.name)
    _watch(compiled, folder / "perf" if reports_to_dace else None)


def _refuse_call(library: str, taken: list[str], passed: list[str], *_symbols: Any) -> None:
    raise Error(f"{library} takes {taken}, but this graph would pass {passed}; load it with the graph in its folder")


def _watch(compiled: Any, perf: Path | None) -> None:
    """Hook into ctypes, which sees every way of calling. The hooks must not keep `compiled` alive."""
    name = compiled.sdfg.name
    last_error = compiled.get_exported_function(f"flowprobe_last_error_{name}", restype=ctypes.c_char_p)
    sdfg_hash = compiled.sdfg.hash_sdfg() if perf else ""
    each_call = Config.get_bool("instrumentation", "report_each_invocation")

    def raise_failure(result: Any, _function: Any, _arguments: tuple[Any, ...]) -> Any:
        if message := last_error():
            raise Error(f"`{name}` failed: {message.decode(errors='replace')}")
        return result

    def after_call(result: int, function: Any, arguments: tuple[Any, ...]) -> int:
        raise_failure(result, function, arguments)
        if perf and each_call:
            _perf.write_report(name, sdfg_hash, perf)
        return result

    def after_exit(result: int, _function: Any, _arguments: tuple[Any, ...]) -> int:
        if perf and not each_call:
            _perf.write_report(name, sdfg_hash, perf)
        # The library also reports the calls that failed, but those have raised already.
        return result if last_error() else 0

    compiled._init.errcheck = raise_failure
    compiled._cfunc.errcheck = after_call
    compiled._exit.errcheck = after_exit


def _fast_call(original: Callable[..., Any], compiled: Any, /, *args: Any, **kwargs: Any) -> Any:
    if collection := _routing.collection():
        stamp = getattr(compiled, "flowprobe_stamp", None)
        if not (stamp and stamp.measures):
            collection.warn_of_missing(compiled.sdfg.name)
    return original(compiled, *args, **kwargs)


def _safe_call(original: Callable[..., Any], compiled: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The call happens in a new process, which unpickles the graph first. The settings go along in it."""
    compiled.sdfg._flowprobe_settings = _workers.Settings()
    try:
        return original(compiled, *args, **kwargs)
    finally:
        del compiled.sdfg._flowprobe_settings
