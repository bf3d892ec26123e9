"""Controls the measuring runtime, which all measured libraries of a process share.

The runtime is loaded with the first library that measures. Until then there is nothing to control.
"""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

from flowprobe._errors import Error

SONAME = "libflowprobe_rt.so.1"
#: The library that stands for the host's own regions.
HOST = "(host)"


def _call(function: str, *arguments: str | Path | int | None) -> int:
    try:
        runtime = ctypes.CDLL(SONAME, mode=os.RTLD_NOLOAD)
    except OSError:
        return 0
    values = (os.fsencode(value) if isinstance(value, str | Path) else value for value in arguments)
    return int(getattr(runtime, function)(*values))


def set_report_dir(library: str, folder: Path) -> None:
    """Send the library's figures to `folder` from now on."""
    _call("flowprobe_set_report_dir", library, folder)


def set_data_dir(library: str, folder: Path) -> None:
    """Have the `data` provider make its captures in `folder`."""
    _call("flowprobe_set_data_dir", library, folder)


def start_timeline(library: str) -> None:
    """Record each execution, not only the sums."""
    _call("flowprobe_set_timeline", library, 1)


def flush() -> None:
    """Write the figures of all libraries."""
    if _call("flowprobe_flush") != 0:
        raise Error("the measurements could not be written")


def save(library: str, folder: Path) -> None:
    """Write the library's figures since the last save to a file in `folder`, and start afresh."""
    _call("flowprobe_save", library, folder, None)
