"""Carries the settings into worker processes, which start with nothing patched."""

from __future__ import annotations

import multiprocessing.spawn
from collections.abc import Callable
from pathlib import Path
from typing import Any

from flowprobe.dace import _options, _patch, _routing


class Settings:
    """Applies the settings that held when it was pickled to the process that unpickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _adopt, (_options.current(), _routing.collecting_folder())


def _adopt(options: _options.Options | None, folder: Path | None) -> Settings:
    from flowprobe import dace

    dace.use(options)
    _routing.adopt(folder)
    return Settings()


def install() -> None:
    """Add the settings to what `multiprocessing` sends a new process before anything else."""

    def with_settings(original: Callable[[str], dict[str, Any]], name: str) -> dict[str, Any]:
        return {**original(name), "flowprobe": Settings()}

    _patch.around(multiprocessing.spawn, "get_preparation_data", with_settings)
