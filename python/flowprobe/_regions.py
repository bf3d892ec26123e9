"""Named regions of the script's own code."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import sys
import tempfile

from flowprobe import _binary, _runtime
from flowprobe.dace import _options, _routing

_loaded: list[ctypes.CDLL] = []


@functools.cache
def _library(options: _options.Options | None) -> ctypes.CDLL | None:
    if options is None or not options.instrument:
        return None
    vendor = options.given("--gpu")
    if vendor is None and "dace" in sys.modules:
        from flowprobe.dace import _settings

        vendor = _settings.vendor(options)
    flags = [f"--gpu={vendor or 'cuda'}", *(f"--provider={path}" for path in options.all_given("--provider"))]
    with tempfile.TemporaryDirectory(prefix="flowprobe-") as folder:
        path = _binary.run("regions", "-o", folder, *flags, *(f"--instrument={spec}" for spec in options.instrument))
        # The calls are too short to give up the interpreter's lock for.
        _loaded.append(ctypes.PyDLL(path.strip()))
    _routing.register(_runtime.HOST, _routing.USUAL_FOLDER)
    return _loaded[-1]


class region(contextlib.ContextDecorator):  # noqa: N801
    """A named region of the script, as a `with` block or a decorator.

    A report shows the calls of graphs under it, and its time outside them. It does nothing while nothing is measured.
    """

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f"a region's name is a string, not {type(name).__name__}")
        self._name = name.replace("\0", "\\0").encode(errors="backslashreplace")
        self._open: list[ctypes.CDLL | None] = []

    def __enter__(self) -> None:
        self._open.append(library := _library(_options.current()))
        if library:
            library.flowprobe_region_begin(self._name)

    def __exit__(self, *_exception: object) -> None:
        if library := self._open.pop() if self._open else _library(_options.current()):
            library.flowprobe_region_end(self._name)


def end_all() -> None:
    """Close the regions that this thread has left open, with a warning for each."""
    for library in _loaded:
        library.flowprobe_region_end_all()
