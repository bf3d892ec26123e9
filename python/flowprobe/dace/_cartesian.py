"""Takes over the building of gt4py.cartesian's stencils for its DaCe back ends."""

from __future__ import annotations

import hashlib
import sys
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import Any

from flowprobe import _imports
from flowprobe._errors import Error, FallbackWarning
from flowprobe.dace import _cartesian_lines, _options, _patch

_SERVED = "1.2"
#: What is used of GT4Py's DaCe back end.
_PARTS = (
    "SDFGManager.sdfg_via_schedule_tree",
    "DaCeComputationCodegen.generate_dace_args",
    "BaseDaceBackend.make_extension",
    "_specialize_transient_strides",
)


def install() -> None:
    """Patch gt4py.cartesian if and when it is imported."""
    _cartesian_lines.install()
    _imports.when_imported("gt4py.cartesian.backend.dace_backend", _patch_back_ends)
    _imports.when_imported("gt4py.cartesian.caching", _patch_cache)


def _patch_back_ends(module: ModuleType) -> None:
    for backend in vars(module).values():
        if (
            isinstance(backend, type)
            and backend.__module__ == module.__name__
            and "generate_extension" in vars(backend)
        ):
            _patch.around(backend, "generate_extension", _generate_extension)


def _check_version() -> None:
    module, version = sys.modules["gt4py.cartesian.backend.dace_backend"], sys.modules["gt4py"].__version__
    missing = [path for path in _PARTS if not _patch.has(module, path)]
    if missing or not version.startswith(f"{_SERVED}."):
        cause = f", whose DaCe back end lacks {', '.join(missing)}" if missing else ""
        raise Error(
            f"flowprobe serves gt4py.cartesian {_SERVED}, and this is {version}{cause}\n"
            f"  help: install GT4Py {_SERVED}, or leave its stencils to DaCe with `fallback=True` or `--fallback`"
        )


def _generate_extension(original: Callable[..., Any], backend: Any, *args: Any, **kwargs: Any) -> Any:
    if options := _options.current():
        name = backend.builder.options.name
        try:
            _check_version()
            from flowprobe.dace import _stencil_build

            return _stencil_build.build(backend, backend.storage_info["device"] == "gpu", options)
        except Error as error:
            if not options.fallback:
                raise Error(f"flowprobe cannot compile the stencil `{name}`:\n{error}") from None
            warnings.warn(f"DaCe compiles `{name}`, because flowprobe cannot:\n{error}", FallbackWarning, stacklevel=2)
    return original(backend, *args, **kwargs)


def _patch_cache(module: ModuleType) -> None:
    """Every cached file has the stencil's id in its name, so ours and DaCe's never meet."""
    original = module.JITCachingStrategy.stencil_id.fget

    def stencil_id(strategy: Any) -> Any:
        own, options = original(strategy), _options.current()
        if options is None or not strategy.builder.backend.name.startswith("dace:"):
            return own
        # GT4Py's id ignores positions, and a profile must not name the lines from before an edit.
        positions = _cartesian_lines.fingerprint(strategy.builder.definition) if options.instrument else None
        key = repr((own.version, _options.key(), options.fallback, positions))
        return type(own)(own.qualified_name, hashlib.sha256(key.encode()).hexdigest()[: len(own.version)])

    module.JITCachingStrategy.stencil_id = property(stencil_id)
