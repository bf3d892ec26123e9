"""A built library's file, and those beside it."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import dace

from flowprobe._errors import Error

_STAMP_MARK = b"\nflowprobe stamp\n"


@dataclasses.dataclass(frozen=True)
class Stamp:
    """Says how flowprobe built a library.

    It follows the last byte of the library's file, where the loader ignores it. So it goes along with
    the copies that DaCe makes, and is gone when DaCe builds a library of its own in that place.
    """

    #: The key of the options.
    key: str | None
    arguments: list[str]
    #: Whether the library uses the measuring runtime.
    measures: bool
    #: The files that the graph was made from.
    sources: list[str] = dataclasses.field(default_factory=list)

    def encode(self) -> bytes:
        """What to append to the library."""
        return _STAMP_MARK + json.dumps(dataclasses.asdict(self)).encode()

    @classmethod
    def read(cls, library: Path) -> Stamp | None:
        """The stamp of a library, if it is one of ours."""
        try:
            _, mark, text = library.read_bytes().rpartition(_STAMP_MARK)
            return cls(**json.loads(text)) if mark else None
        except (OSError, ValueError, TypeError):
            return None


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file to write, which then replaces `path` at once: other processes may be reading it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        yield Path(scratch, path.name)
        os.replace(Path(scratch, path.name), path)


def install(source: Path, target: Path) -> None:
    """Copy a file, without ever showing half of it."""
    with replacing(target) as file:
        shutil.copy(source, file)


def install_loader(library: Path, compiler: str) -> None:
    """Put `libdacestub_NAME.so`, through which DaCe loads a library, beside it. DaCe ships its source."""
    source = Path(dace.__file__).parent / "codegen" / "tools" / "dacestub.cpp"
    with helper(source, compiler, ["-fopenmp", "-ldl"]) as loader:
        install(loader, library.with_name("libdacestub_" + library.name.removeprefix("lib")))


@contextlib.contextmanager
def helper(source: Path, compiler: str, flags: list[str], interface: str = "") -> Iterator[Path]:
    """Yield the library that `source` makes, from the cache if it is there. `interface` is what else it depends on."""
    key = _digest(source.read_bytes() + repr((compiler, flags, interface, platform.platform())).encode())
    folder = _cache_folder() / "loaders"
    # A file's name holds the digest of its content, so one that a crash has damaged is passed over.
    for cached in folder.glob(f"{key}-*.so"):
        if os.access(cached, os.R_OK) and cached.stem == f"{key}-{_digest(cached.read_bytes())}":
            yield cached
            return
    with tempfile.TemporaryDirectory(prefix="flowprobe-") as scratch:
        file = Path(scratch, f"{key}.so")
        command = [*shlex.split(compiler), "-shared", "-fPIC", str(source), "-o", str(file), *flags]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode != 0:
            raise Error(f"`{shlex.join(command)}` failed:\n{done.stderr}")
        with contextlib.suppress(OSError):  # Without a cache it is only slower.
            install(file, folder / f"{key}-{_digest(file.read_bytes())}.so")
        yield file


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _cache_folder() -> Path:
    if folder := os.environ.get("FLOWPROBE_CACHE"):
        return Path(folder)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "flowprobe")
