"""Wraps a function of another package."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

from flowprobe import _imports


def around(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Make `owner.name(...)` call `wrapper(original, ...)`."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, patched)


def has(owner: Any, path: str) -> bool:
    """Whether the dotted `path` leads to something."""
    return functools.reduce(lambda holder, name: getattr(holder, name, None), path.split("."), owner) is not None


def when_imported(module: str, path: str, wrapper: Callable[..., Any]) -> None:
    """Wrap a function or a method once its module is imported, unless that version lacks it."""

    def patch(loaded: ModuleType) -> None:
        owner, _, name = path.rpartition(".")
        if has(loaded, path):
            around(getattr(loaded, owner) if owner else loaded, name, wrapper)

    _imports.when_imported(module, patch)
