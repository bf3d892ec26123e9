"""The DaCe back end, for DaCe 1.0 and 2.0, and through it for gt4py.next.

Only `SDFG.compile` changes hands, and with it `sdfg(...)` and `@dace.program`. The library that
flowprobe builds has DaCe's ABI and lies where DaCe's would, so DaCe's own `CompiledSDFG` calls it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from types import ModuleType

from flowprobe import _imports
from flowprobe.dace import _gt4py, _options, _workers

__all__ = ["disable", "enable", "is_enabled"]


def enable(*, instrument: str | Iterable[str] = (), fallback: bool = False, flags: Iterable[str] = ()) -> None:
    """Compile DaCe's graphs with flowprobe from now on, in all threads and in worker processes.

    :param instrument: What to measure besides the graphs' own marks, as for `flowprobe -i`.
    :param fallback: Let DaCe compile a graph that flowprobe can't, with a `FallbackWarning`.
    :param flags: More flags for `flowprobe build`, such as `--emulate`.
    """
    if isinstance(flags, str):
        raise TypeError("`flags` is a list of words, not one string")
    specs = (instrument,) if isinstance(instrument, str) else tuple(instrument)
    use(_options.Options(specs, fallback, tuple(flags)))


def disable() -> None:
    """Hand compilation back to DaCe. A `CompiledSDFG` that exists goes on working."""
    use(None)


def is_enabled() -> bool:
    """Whether the next graph will be compiled by flowprobe."""
    return _options.current() is not None


def use(options: _options.Options | None) -> None:
    """Switch to these options, or off."""
    _install()
    _options.replace(options)


@functools.cache
def _install() -> None:
    """Put the patches in place, once. They stay, and pass everything on while the back end is off."""
    _imports.when_imported("dace", _patch_dace)
    _gt4py.install()
    _workers.install()


def _patch_dace(_dace: ModuleType) -> None:
    from flowprobe.dace import _compile, _handles, _saving

    _compile.install()
    _handles.install()
    _saving.install()
