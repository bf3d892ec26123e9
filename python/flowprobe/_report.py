"""Measurements as Python data."""

from __future__ import annotations

import html
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flowprobe import _binary

NOTHING = "Nothing was measured."


@dataclass(frozen=True)
class Region:
    """The figures of one provider for one element of a graph, summed over its executions."""

    name: str
    kind: str
    provider: str
    count: int
    total_ns: float
    self_ns: float
    bytes: float | None
    flops: float | None
    #: The region as `flowprobe report --format json` gives it, with quantiles, counters and source position.
    details: Mapping[str, Any] = field(repr=False)

    @classmethod
    def from_json(cls, row: Mapping[str, Any]) -> Region:
        """Read one entry of a report's `regions`."""
        always = {key: row[key] for key in ("name", "kind", "provider", "count", "total_ns", "self_ns")}
        return cls(**always, bytes=row.get("bytes"), flops=row.get("flops"), details=row)


class Report:
    """Merged report files. `print` gives the table, and a notebook shows the HTML page."""

    def __init__(self, *paths: str | Path) -> None:
        self._paths = [Path(path) for path in paths]
        self._rendered: dict[str, str] = {}

    def render(self, format: str) -> str:
        """The report as `table`, `json`, `csv`, `trace` or `html`."""
        if format not in self._rendered:
            self._rendered[format] = _binary.run("report", *self._sources(), "--format", format)
        return self._rendered[format]

    @property
    def data(self) -> dict[str, Any]:
        """All that `flowprobe report --format json` gives."""
        data: dict[str, Any] = json.loads(self.render("json")) if self._sources() else {"regions": []}
        return data

    @property
    def regions(self) -> list[Region]:
        """One entry for each measured element and provider."""
        return [Region.from_json(row) for row in self.data["regions"]]

    def _sources(self) -> Sequence[Path]:
        return self._paths

    def __str__(self) -> str:
        return self.render("table") if self._sources() else NOTHING

    def _repr_html_(self) -> str:
        if not self._sources():
            return f"<p>{NOTHING}</p>"
        # A frame keeps the page's styles and scripts away from the notebook's.
        page = html.escape(self.render("html"))
        return f'<iframe sandbox="allow-scripts" style="width:100%;height:640px;border:0" srcdoc="{page}"></iframe>'
