"""What gt4py.next needs beyond DaCe: it compiles in a pool of processes, into a cache of its own."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from typing import Any

from flowprobe import _imports
from flowprobe.dace import _gt4py_lines, _options, _patch, _workers


def install() -> None:
    """Patch gt4py.next if and when it is imported."""
    _gt4py_lines.install()
    # The pool outlives a change of settings, but every task takes the upper-case names of `config` along.
    _imports.when_imported("gt4py.next.config", lambda config: setattr(config, "FLOWPROBE", _workers.Settings()))
    _imports.when_imported(
        "gt4py.next.otf.compilation.cache", lambda cache: _patch.around(cache, "get_cache_folder", _cache_folder)
    )


def _cache_folder(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Keep our libraries apart, so that a later run without flowprobe does not load a measuring one."""
    if (key := _options.key()) and (context := kwargs.get("build_context_id")):
        kwargs["build_context_id"] = hashlib.sha256(f"{context} {key}".encode()).hexdigest()[:16]
    return original(*args, **kwargs)
