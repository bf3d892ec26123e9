"""Takes over the three steps of `SDFG.compile`: generate, write the folder, build.

`SDFG.compile` itself stays DaCe's, so copying, renaming and caching behave as in the installed
version. The steps are redirected only while it runs; `sdfg.generate_code()` still gives DaCe's text.
"""

from __future__ import annotations

import contextvars
import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dace
from dace.codegen import codegen, compiler, exceptions
from dace.frontend.python.cached_program import DaceProgramCache

from flowprobe._errors import Error, FallbackWarning
from flowprobe.dace import _build, _files, _options, _patch, _prepare

Original = Callable[..., Any]


class CompilationError(Error, exceptions.CompilationError):  # type: ignore[misc]
    """flowprobe could not compile a graph. Handlers for DaCe's error of this name catch it too."""


@dataclass
class _Job:
    options: _options.Options
    #: The prepared graph, once there is one.
    sdfg: Any = None


_job: contextvars.ContextVar[_Job | None] = contextvars.ContextVar("flowprobe_job", default=None)


def install() -> None:
    """Patch DaCe."""
    _patch.around(dace.SDFG, "compile", _compile)
    _patch.around(codegen, "generate_code", _generate_code)
    _patch.around(compiler, "generate_program_folder", _generate_program_folder)
    _patch.around(compiler, "configure_and_compile", _configure_and_compile)
    _patch.around(DaceProgramCache, "add", _remember_options)
    _patch.around(DaceProgramCache, "has", _has_with_these_options)


def _within(job: _Job | None, function: Original, *args: Any, **kwargs: Any) -> Any:
    token = _job.set(job)
    try:
        return function(*args, **kwargs)
    finally:
        _job.reset(token)


def _compile(original: Original, sdfg: Any, *args: Any, **kwargs: Any) -> Any:
    _drop_stale_library(sdfg)
    options = _options.current()
    if options is not None:
        try:
            return _within(_Job(options), original, sdfg, *args, **kwargs)
        except Error as error:
            if not options.fallback:
                raise CompilationError(f"flowprobe cannot compile `{sdfg.name}`:\n{error}") from None
            message = f"DaCe compiles `{sdfg.name}`, because flowprobe cannot:\n{error}"
            warnings.warn(message, FallbackWarning, stacklevel=3)
    return _within(None, original, sdfg, *args, **kwargs)


def _drop_stale_library(sdfg: Any) -> None:
    """Keep `compiler.use_cache` from serving a library of the other back end, or with other probes."""
    if sdfg._recompile and dace.Config.get_bool("compiler", "use_cache"):
        library = Path(compiler.get_binary_name(sdfg.build_folder, sdfg.name))
        stamp = _files.Stamp.read(library)
        if (stamp and stamp.key) != _options.key():
            library.unlink(missing_ok=True)


def _generate_code(original: Original, sdfg: Any, validate: bool = True) -> Any:
    job = _job.get()
    if job is None:
        return original(sdfg, validate=validate)
    # An expansion may generate code of its own.
    _within(None, _prepare.prepare, sdfg, validate)
    job.sdfg = sdfg
    return []


def _generate_program_folder(original: Original, sdfg: Any, code: Any, out_path: Any, *args: Any, **kwargs: Any) -> Any:
    if _job.get() is None:
        return original(sdfg, code, out_path, *args, **kwargs)
    Path(out_path).mkdir(parents=True, exist_ok=True)
    return original(None, [], out_path, *args, **kwargs)


def _configure_and_compile(original: Original, *args: Any, **kwargs: Any) -> Any:
    job = _job.get()
    if job is None:
        return original(*args, **kwargs)
    given = inspect.signature(original).bind(*args, **kwargs).arguments
    folder = Path(given["program_folder"]).resolve()
    library = compiler.get_binary_name(folder, given["program_name"])
    if job.sdfg is None:
        _build.rebuild(folder, Path(library))
    else:
        _build.build(job.sdfg, folder, Path(library), job.options)
    return library


def _remember_options(original: Original, cache: Any, key: Any, sdfg: Any, compiled: Any) -> None:
    original(cache, key, sdfg, compiled)
    cache.get(key).flowprobe_key = _options.key()


def _has_with_these_options(original: Original, cache: Any, key: Any) -> bool:
    """A `@dace.program` that has run before is compiled again when the settings have changed."""
    if not original(cache, key):
        return False
    entry = cache.get(key)
    return entry.compiled_sdfg is None or getattr(entry, "flowprobe_key", None) == _options.key()
