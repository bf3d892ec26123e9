"""Runs a function once a module has been imported, without importing it.

DaCe and GT4Py read their configuration from the environment as they are imported, and scripts set
that first. So they are patched when the script imports them, not before.
"""

from __future__ import annotations

import importlib.abc
import importlib.util
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

Action = Callable[[ModuleType], None]


class _Loader(importlib.abc.Loader):
    """Lets the module's own loader run it, then acts."""

    def __init__(self, loader: importlib.abc.Loader, action: Action) -> None:
        self._loader, self._action = loader, action

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._action(module)


class _Finder(importlib.abc.MetaPathFinder):
    """Gives one module a `_Loader`."""

    def __init__(self, name: str, action: Action) -> None:
        self._name, self._action = name, action
        self._searching = False

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != self._name or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self._finish)
        return spec

    def _finish(self, module: ModuleType) -> None:
        sys.meta_path.remove(self)
        self._action(module)


def when_imported(name: str, action: Action) -> None:
    """Call `action` with the module: now if it is loaded, else at the end of its import."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, action))
