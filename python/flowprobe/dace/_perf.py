"""Writes the reports that DaCe looks for, `perf/report-TIME.json`, for graphs with DaCe's own marks."""

from __future__ import annotations

import json
import tempfile
import time
from pathlib import Path
from typing import Any

import dace

from flowprobe import _binary, _runtime
from flowprobe.dace import _files, _routing

_UNREPORTED = ("No_Instrumentation", "GPU_TX_MARKERS")


def is_expected(sdfg: Any) -> bool:
    """Whether the graph has a mark for which DaCe would write a report."""
    elements = [*sdfg.all_sdfgs_recursive(), *(node for node, _ in sdfg.all_nodes_recursive())]
    marks = (getattr(element, "instrument", None) for element in elements)
    return any(isinstance(mark, dace.InstrumentationType) and mark.name not in _UNREPORTED for mark in marks)


def write_report(library: str, sdfg_hash: str, perf: Path) -> None:
    """Report the executions since the last report. Our own files go where they would without marks."""
    with tempfile.TemporaryDirectory(prefix="flowprobe-") as name:
        saved = Path(name)
        _runtime.save(library, saved)
        if not _routing.report_files(saved):
            return
        trace = json.loads(_binary.run("report", saved, "--format", "trace"))
        for file in [*saved.glob("descriptions/*"), *saved.glob("flowprobe-*")]:
            _files.install(file, _routing.folder_of(library) / file.relative_to(saved))
    # DaCe would list what belongs to no element, such as a thread's part of a map, as an element of its own.
    events = [event for event in trace["traceEvents"] if "cfg_id" in event.get("args", {})]
    # Nanoseconds, where DaCe has milliseconds: no two calls share a name, and later names sort last.
    with _files.replacing(perf / f"report-{time.time_ns()}.json") as file:
        file.write_text(json.dumps({**trace, "sdfgHash": sdfg_hash, "traceEvents": events}))
