"""Measures the programs that run in a block."""

from __future__ import annotations

import contextlib
import dataclasses
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path

from flowprobe import dace
from flowprobe._errors import Error
from flowprobe._report import Report
from flowprobe.dace import _options, _routing, _sources


class _Profile(Report):
    """A report whose files are known once its block has ended."""

    running = True

    def finish(self, paths: Sequence[Path]) -> None:
        self._paths, self.running = list(paths), False

    def _sources(self) -> Sequence[Path]:
        if self.running:
            raise Error("the figures of a profile are ready when its `with` block has ended")
        return self._paths


@contextlib.contextmanager
def profile(*instrument: str, report_dir: str | Path | None = None) -> Iterator[Report]:
    """Compile through flowprobe inside the block, and measure what runs there.

    :param instrument: What to measure, as for `flowprobe -i`. The default is what `enable()` was
        given, or else `timer`.
    :param report_dir: A folder in which to keep the report files.
    :return: A report that is filled when the block ends, also by an exception.
    """
    outer = _options.current()
    base = outer or _options.Options()
    options = dataclasses.replace(base, instrument=instrument or base.instrument or ("timer",))
    report = _Profile()
    if report_dir is None:
        folder = Path(tempfile.mkdtemp(prefix="flowprobe-"))
        weakref.finalize(report, shutil.rmtree, folder, ignore_errors=True)
    else:
        folder = Path(report_dir).resolve()
    collection = _routing.Collection(folder)
    _routing.start(collection)
    dace.use(options)
    try:
        yield report
    finally:
        dace.use(outer)
        paths = _routing.stop(collection)
        report.finish(paths)
        _sources.keep(paths)
