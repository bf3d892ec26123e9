"""Loads the library of a gt4py.cartesian stencil. The modules in GT4Py's cache call `load`, so its form is fixed."""

from __future__ import annotations

import array
import ctypes
import enum
import functools
import importlib.util
import sysconfig
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from flowprobe._errors import Error
from flowprobe.dace import _files, _routing, _settings, _sources

#: The most that `stencil_caller.cpp` has room for.
MOST_AXES = 32


class Action(enum.IntEnum):
    """As in `stencil_caller.cpp`."""

    DOMAIN = 0
    SCALAR = 1
    HOST_FIELD = 2
    DEVICE_FIELD = 3
    SHIFT = 4
    STRIDE = 5


class Step(NamedTuple):
    """As in `stencil_caller.cpp`."""

    action: int
    argument: int
    slot: int
    kind: int = 0
    size: int = 0
    first: int = 0
    second: int = 0


@functools.cache
def _caller() -> Any:
    """The extension that all stencils share. It is built once for each Python."""
    source = Path(__file__).with_name("stencil_caller.cpp")
    flags = ["-O2", "-std=c++17", *(f"-I{sysconfig.get_path(name)}" for name in ("include", "platinclude"))]
    with _files.helper(source, _settings.toolchain()["CXX"], flags, sysconfig.get_config_var("SOABI")) as library:
        spec = importlib.util.spec_from_file_location(source.stem, library)
        assert spec is not None
        return importlib.util.module_from_spec(spec)


def load(
    module: str, *, library: str, name: str, names: Sequence[str], slots: int, steps: Sequence[Sequence[int]]
) -> Callable[..., None]:
    """The stencil's `run_computation`, whose arguments have these `names`. `library` lies beside `module`."""
    path = Path(module).with_name(library)
    stamp = _files.Stamp.read(path)
    if stamp is None:
        raise Error(f"{path} is missing or damaged; remove {path.parent}, and `{name}` is built again")
    loaded = ctypes.CDLL(str(path))
    entries = (getattr(loaded, f"flowprobe_entry_{verb}") for verb in ("init", "call", "exit", "error"))
    addresses = tuple(ctypes.cast(entry, ctypes.c_void_p).value for entry in entries)
    plan = array.array("q", (number for step in steps for number in step)).tobytes()
    run: Callable[..., None] = _caller().bind(addresses, plan, tuple(names), Error, slots)
    if stamp.measures:
        _routing.register(name, _routing.USUAL_FOLDER)
        _sources.remember(stamp.sources)
    else:
        _routing.watch_unmeasured(name, functools.partial(_caller().calls, run))
    return run
