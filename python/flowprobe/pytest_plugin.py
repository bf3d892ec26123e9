"""`pytest -p flowprobe.pytest_plugin` sends a test suite's DaCe compilations through flowprobe."""

from __future__ import annotations

import pytest

import flowprobe


def pytest_addoption(parser: pytest.Parser) -> None:
    """Offer the arguments of `flowprobe.dace.enable`."""
    add = parser.getgroup("flowprobe").addoption
    add("--flowprobe-instrument", action="append", default=[], metavar="SPEC", help="as for `flowprobe -i`")
    add("--flowprobe-level", type=int, choices=[0, 1, 2], default=1, help="as for `flowprobe -O`")
    add("--flowprobe-strict-fp", action="store_true", help="as for `flowprobe --strict-fp`")
    add("--flowprobe-fallback", action="store_true", help="let DaCe compile the graphs that flowprobe refuses")


def pytest_configure(config: pytest.Config) -> None:
    """Turn the back end on for the session."""
    names = ("instrument", "fallback", "level", "strict_fp")
    flowprobe.dace.enable(**{name: getattr(config.option, f"flowprobe_{name}") for name in names})
    config.add_cleanup(flowprobe.dace.disable)


def pytest_report_header(config: pytest.Config) -> str:
    """Say which compiler the results are for."""
    fallback = "on" if config.option.flowprobe_fallback else "off"
    return f"flowprobe compiles DaCe's graphs; fallback is {fallback}"
