"""The back end's settings, which hold for the whole process."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """The arguments of `enable`."""

    instrument: tuple[str, ...] = ()
    fallback: bool = False
    flags: tuple[str, ...] = ()

    def build_flags(self) -> list[str]:
        """What these settings add to `flowprobe build`."""
        return [*(f"--instrument={spec}" for spec in self.instrument), *self.flags]


_current: Options | None = None


def current() -> Options | None:
    """The settings in force, or `None` while DaCe compiles."""
    return _current


def replace(options: Options | None) -> None:
    """Change the settings in force."""
    global _current
    _current = options


def key() -> str | None:
    """Differs between settings under which one graph gives different libraries."""
    return hashlib.sha256(repr(_current.build_flags()).encode()).hexdigest()[:16] if _current else None
