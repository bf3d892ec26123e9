"""Every test runs in a folder of its own, with the back end on."""

from collections.abc import Iterator
from pathlib import Path

import dace
import pytest

import flowprobe


@pytest.fixture(autouse=True)
def back_end(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    flowprobe.dace.enable()
    with dace.config.set_temporary("default_build_folder", value=str(tmp_path / "cache")):
        yield
    flowprobe.dace.disable()
