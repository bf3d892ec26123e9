"""Decides where each measured library's figures go: to a profile while one runs, else to its own folder."""

from __future__ import annotations

import itertools
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from flowprobe import _runtime
from flowprobe._errors import Error, FlowprobeWarning

#: The runtime's own default.
USUAL_FOLDER = Path("flowprobe-reports")


@dataclass
class Collection:
    """The report files of one profile."""

    folder: Path
    #: The files that were there before.
    earlier: frozenset[Path] = frozenset()
    #: The libraries that ran without probes, each of which is warned about once.
    unmeasured: set[str] = field(default_factory=set)
    #: How often each of the stencils without probes had run before.
    calls: list[int] = field(default_factory=list)

    def warn_of_missing(self, library: str) -> None:
        """Say, once, that a library ran without probes."""
        if library not in self.unmeasured:
            self.unmeasured.add(library)
            message = f"`{library}` is missing from this profile: it was compiled without probes that record"
            warnings.warn(message, FlowprobeWarning, stacklevel=4)


_collection: Collection | None = None
_homes: dict[str, Path] = {}
_unmeasured: list[tuple[str, Callable[[], int]]] = []


def collection() -> Collection | None:
    """The profile that is running."""
    return _collection


def collecting_folder() -> Path | None:
    """The folder of the profile that is running."""
    return _collection.folder if _collection else None


def folder_of(library: str) -> Path:
    """Where the library's figures go now."""
    return collecting_folder() or _homes[library]


def report_files(folder: Path) -> frozenset[Path]:
    """The runtime's finished report files in a folder."""
    return frozenset(folder.glob("flowprobe-*.json"))


def register(library: str, home: Path) -> None:
    """Route a measuring library that was just loaded. `FLOWPROBE_REPORT_DIR` replaces its home."""
    _homes[library] = Path(os.environ.get("FLOWPROBE_REPORT_DIR") or home).resolve()
    _runtime.set_report_dir(library, folder_of(library))


def watch_unmeasured(library: str, calls: Callable[[], int]) -> None:
    """Note a stencil without probes, and how to ask how often it has run."""
    _unmeasured.append((library, calls))


def start(collection: Collection) -> None:
    """Send all figures to a profile from now on."""
    if _collection is not None:
        raise Error("a profile is already running; they cannot be nested")
    collection.folder.mkdir(parents=True, exist_ok=True)
    collection.earlier = report_files(collection.folder)
    collection.calls = [calls() for _, calls in _unmeasured]
    _switch(collection)


def stop(collection: Collection) -> list[Path]:
    """End the profile and list its files."""
    try:
        _runtime.flush()
    finally:
        _switch(None)
    for (library, calls), before in zip(
        _unmeasured, itertools.chain(collection.calls, itertools.repeat(0)), strict=False
    ):
        if calls() > before:
            collection.warn_of_missing(library)
    return sorted(report_files(collection.folder) - collection.earlier)


def adopt(folder: Path | None) -> None:
    """In a worker process, add to the parent's profile."""
    if folder != collecting_folder():
        _switch(Collection(folder) if folder else None)


def _switch(collection: Collection | None) -> None:
    global _collection
    _collection = collection
    for library in list(_homes):
        _runtime.set_report_dir(library, folder_of(library))
