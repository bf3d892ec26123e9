"""Finds and runs the `flowprobe` binary."""

from __future__ import annotations

import functools
import importlib.metadata
import os
import shutil
import subprocess
import warnings
from collections.abc import Mapping
from pathlib import Path

from flowprobe._errors import Error, FlowprobeWarning


@functools.cache
def _installed() -> str | None:
    """The binary that came with this package, which need not be on `PATH`."""
    try:
        files = importlib.metadata.files("flowprobe") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    paths = (Path(file.locate()) for file in files if file.name == "flowprobe")
    return next((str(path.resolve()) for path in paths if path.is_file()), None)


def path() -> str:
    """`FLOWPROBE_BINARY`, or the binary of this installation, or the one on `PATH`."""
    found = os.environ.get("FLOWPROBE_BINARY") or _installed() or shutil.which("flowprobe")
    if not found:
        raise Error("the flowprobe binary is missing: reinstall the package, or set FLOWPROBE_BINARY")
    return found


def run(*arguments: str | Path, environment: Mapping[str, str] | None = None) -> str:
    """Run the binary and return its output. Its warnings become Python's, and a failure an `Error`."""
    command = [path(), *map(str, arguments)]
    try:
        done = subprocess.run(
            command,
            env={**os.environ, **(environment or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
    except OSError as error:
        raise Error(f"cannot run {command[0]}: {error}") from error
    messages = done.stderr.strip()
    if done.returncode != 0:
        raise Error(messages or f"`flowprobe {command[1]}` ended with status {done.returncode}")
    if "warning" in messages:
        warnings.warn(messages, FlowprobeWarning, stacklevel=2)
    return done.stdout
