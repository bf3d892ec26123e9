"""The back end's settings, which hold for the whole process."""

from __future__ import annotations

import hashlib
import itertools
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """The arguments of `enable`."""

    instrument: tuple[str, ...] = ()
    fallback: bool = False
    flags: tuple[str, ...] = ()
    level: int = 1
    strict_fp: bool = False

    def build_flags(self) -> list[str]:
        """What these settings add to `flowprobe build`."""
        level = [f"-O{self.level}"] if self.level != 1 and not any(word.startswith("-O") for word in self.flags) else []
        strict = ["--strict-fp"] if self.strict_fp and "--strict-fp" not in self.flags else []
        return [*(f"--instrument={spec}" for spec in self.instrument), *level, *strict, *self.flags]

    def all_given(self, flag: str) -> list[str]:
        """The values that `flags` has for one flag."""
        words = [part for word in self.flags for part in word.split("=", 1)]
        return [value for word, value in itertools.pairwise(words) if word == flag]

    def given(self, flag: str) -> str | None:
        """The first of those."""
        return next(iter(self.all_given(flag)), None)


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
