"""The files that graphs were made from, which a profile keeps with its reports."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from flowprobe import _binary
from flowprobe._errors import Error, FlowprobeWarning

_FRAMEWORKS = ("dace", "gt4py")

_known: set[str] = set()


def of(sdfg: Any) -> list[str]:
    """The files that the nodes of a graph name, without those of DaCe and GT4Py."""
    from dace.sdfg.nodes import Tasklet

    owners = [sdfg, *(node for node, _ in sdfg.all_nodes_recursive())]
    names = {getattr(getattr(owner, "debuginfo", None), "filename", None) for owner in owners}
    statements = (
        each
        for owner in owners
        if isinstance(owner, Tasklet) and isinstance(owner.code.code, list)
        for each in owner.code.code
    )
    texts = (str(getattr(getattr(each, "value", None), "value", "")) for each in statements)
    names |= {text.split(" ", 2)[-1] for text in texts if text.startswith("#line ")}
    packages = [Path(sys.modules[name].__file__ or "").parent for name in _FRAMEWORKS if name in sys.modules]
    paths = (Path(name).absolute() for name in names if name)
    return sorted(str(path) for path in paths if not any(path.is_relative_to(own) for own in packages))


def remember(paths: Iterable[str]) -> None:
    """Note the files of a library that was loaded."""
    _known.update(paths)


def keep(reports: Sequence[Path]) -> None:
    """Copy the files that `reports` name to their folder. Those that only a worker loaded are often the script."""
    script = getattr(sys.modules.get("__main__"), "__file__", None) or sys.argv[0]
    paths = sorted(path for path in {*_known, script} if Path(path).is_file())
    if reports and paths:
        try:
            _binary.run("report", *reports, "--keep-sources", "--top=0", *(f"--source={path}" for path in paths))
        except Error as error:
            warnings.warn(str(error), FlowprobeWarning, stacklevel=2)
