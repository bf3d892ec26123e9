"""The DaCe back end, for DaCe 1.0 and 2.0, and through it for GT4Py.

Only `SDFG.compile` changes hands, and with it `sdfg(...)` and `@dace.program`. The library that
flowprobe builds has DaCe's ABI and lies where DaCe's would, so DaCe's own `CompiledSDFG` calls it.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from types import ModuleType

from flowprobe import _imports
from flowprobe.dace import _cartesian, _gt4py, _options, _workers

__all__ = ["disable", "enable", "is_enabled"]


def enable(
    *,
    instrument: str | Iterable[str] = (),
    fallback: bool = False,
    flags: Iterable[str] = (),
    level: int = 1,
    strict_fp: bool = False,
) -> None:
    """Compile DaCe's graphs with flowprobe from now on, in all threads and in worker processes.

    :param instrument: What to measure besides the graphs' own marks, as for `flowprobe -i`.
    :param fallback: Let DaCe compile a graph that flowprobe can't, with a `FallbackWarning`.
    :param flags: More flags for `flowprobe build`, such as `--emulate`.
    :param level: How much flowprobe itself optimises, as for `flowprobe -O`.
    :param strict_fp: Give the same bits at any level, with any number of threads and with any provider.
    """
    if isinstance(flags, str):
        raise TypeError("`flags` is a list of words, not one string")
    if level not in (0, 1, 2):
        raise ValueError(f"`level` is 0, 1 or 2, not {level!r}")
    specs = (instrument,) if isinstance(instrument, str) else tuple(instrument)
    use(_options.Options(specs, fallback, tuple(flags), level, strict_fp))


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
    _cartesian.install()
    _workers.install()


def _patch_dace(_dace: ModuleType) -> None:
    from flowprobe.dace import _compile, _handles, _saving

    _compile.install()
    _handles.install()
    _saving.install()
