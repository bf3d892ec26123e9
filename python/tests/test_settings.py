"""DaCe's `compiler` settings reach the build. These run under DaCe 1.0 and 2.0."""

import contextlib
import multiprocessing
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import dace
import numpy as np
import pytest

import flowprobe
from flowprobe.dace import _options, _settings


@contextlib.contextmanager
def cuda(**settings: Any) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name, value in settings.items():
            stack.enter_context(dace.config.set_temporary("compiler", "cuda", name, value=value))
        yield


def doubling(name: str) -> dace.SDFG:
    sdfg = dace.SDFG(name)
    sdfg.add_array("x", [100], dace.float64)
    inputs, outputs = {"a": dace.Memlet("x[i]")}, {"b": dace.Memlet("x[i]")}
    sdfg.add_state().add_mapped_tasklet("twice", {"i": "0:100"}, inputs, "b = 2 * a", outputs, external_edges=True)
    sdfg.apply_gpu_transformations()
    return sdfg


def script(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def emulated_doubling(x: np.ndarray) -> np.ndarray:
    flowprobe.dace.enable(flags=["--emulate"])
    with cuda(max_concurrent_streams=-1, default_block_size="8,2,1", syncdebug=True, mempool_release_threshold=64):
        doubling("emulated")(x=x)
    return x


def test_the_generator_s_settings_show_on_the_emulator(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("FLOWPROBE_EMULATE_LOG", str(tmp_path / "calls"))
    # The emulator reads its settings once in a process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        np.testing.assert_array_equal(fresh.submit(emulated_doubling, np.arange(100.0)).result(), 2 * np.arange(100.0))
    calls = (tmp_path / "calls").read_text().splitlines()
    at = next(at for at, call in enumerate(calls) if call.startswith("launch"))
    assert calls[at].startswith("launch stream=0 grid=7x1x1 block=16x1x1")
    assert calls[at + 1] == "wait stream=0"
    assert "pool keeps=64" in calls


def test_the_toolkit_gets_the_caller_s_flags(tmp_path: Path) -> None:
    script(tmp_path / "cuda/bin/nvcc", 'echo "given: $*"; exit 1')
    settings = {"path": str(tmp_path / "cuda"), "args": "-std=c++14 -fmad=false", "cuda_arch": "80;90-real"}
    with cuda(backend="cuda", **settings), pytest.raises(flowprobe.Error) as failure:
        doubling("flagged").compile()
    given = next(line for line in str(failure.value).splitlines() if line.startswith("given:"))
    for flag in ("-fmad=false", "-lineinfo", "code=[sm_80,compute_80]", "compute_90,code=sm_90"):
        assert flag in given
    assert "c++14" not in given


def test_the_gpu_s_libraries_are_linked() -> None:
    flowprobe.dace.enable(flags=["--emulate"])
    with cuda(libs="no_such_library"), pytest.raises(flowprobe.Error, match="-lno_such_library"):
        doubling("linked").compile()


def test_an_amd_machine_gets_hip(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    script(tmp_path / "rocm-smi", "exit 0")
    monkeypatch.setenv("PATH", str(tmp_path))
    with cuda(hip_arch="90a,942", hip_args="-ffp-contract=off"):
        assert _settings.flags(_options.Options()) == ["--gpu=hip", "--arch=90a,942"]
        assert _settings.toolchain()["HIPFLAGS"] == "-ffp-contract=off"
        assert _settings.flags(_options.Options(flags=("--gpu", "cuda"))) == []


def test_a_setting_without_effect_is_named_once() -> None:
    with cuda(persistent_map_occupancy=7), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        _settings.warn_of_others()
        _settings.warn_of_others()
    assert [str(each.message).split("`")[1] for each in caught] == ["compiler.cuda.persistent_map_occupancy"]
