"""DaCe's ways of compiling and calling, through flowprobe. These run under DaCe 1.0 and 2.0."""

import multiprocessing
import subprocess
import sys
from pathlib import Path
from typing import Any

import dace
import numpy as np
import programs
import pytest
from programs import built_by_flowprobe

import flowprobe
from flowprobe.dace import _files

DACE_2 = not dace.__version__.startswith("1.")


def call(compiled: Any, x: float) -> float:
    y = np.zeros(1)
    compiled(x=np.array([x], dtype=float), y=y)
    return float(y[0])


def test_an_assignment_is_saved_as_it_was_written() -> None:
    y = np.zeros(1)
    programs.rounding_on_an_edge()(x=0.25, y=y)
    assert y[0] == 1


def test_a_damaged_loader_in_the_cache_is_not_used(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("FLOWPROBE_CACHE", str(tmp_path))
    _files.install_loader(tmp_path / "libfirst.so", "c++")
    (cached,) = (tmp_path / "loaders").iterdir()
    cached.write_bytes(bytes(cached.stat().st_size))
    _files.install_loader(tmp_path / "libsecond.so", "c++")
    assert (tmp_path / "libdacestub_second.so").read_bytes().startswith(b"\x7fELF")


def test_a_program_a_graph_and_a_handle_all_run() -> None:
    x, y = np.arange(5.0), np.ones(5)
    program = programs.axpy()
    program(2.0, x, y)
    sdfg = program.to_sdfg()
    sdfg(a=2.0, x=x, y=y, N=5)
    compiled = sdfg.compile()
    compiled(a=2.0, x=x, y=y, N=5)
    assert built_by_flowprobe(compiled)
    np.testing.assert_array_equal(y, 6 * x + 1)


def test_fast_call_and_safe_call() -> None:
    x, y = np.arange(5.0), np.zeros(5)
    compiled = programs.axpy().to_sdfg().compile()
    construct = compiled.construct_arguments if DACE_2 else lambda **arguments: compiled._construct_args(arguments)
    arguments = construct(a=1.0, x=x, y=y, N=5)
    compiled.fast_call(*arguments)
    compiled.fast_call(*arguments)
    np.testing.assert_array_equal(y, 2 * x)
    if DACE_2:
        compiled.safe_call(a=1.0, x=x, y=y, N=5)
        np.testing.assert_array_equal(y, 3 * x)


def test_return_values() -> None:
    x = np.arange(4.0)
    one, two = programs.in_tuples()
    np.testing.assert_array_equal(programs.doubled()(x), 2 * x)
    first, total = two(x)
    assert (first.tolist(), total.item()) == ([1, 2, 3, 4], 6)
    result = one(x)
    assert isinstance(result, tuple) == DACE_2  # DaCe 1.0 unpacks it.
    assert np.ravel(result).tolist() == [1, 2, 3, 4]


@pytest.mark.filterwarnings("ignore:Performance warning")
def test_a_callback_sees_the_array_of_its_moment() -> None:
    seen: list[Any] = []
    x = np.zeros(4)
    programs.with_callback(seen)(x)
    assert ([values.tolist() for values in seen], x.tolist()) == ([[1] * 4], [2] * 4)


@pytest.mark.skipif(not DACE_2, reason="DaCe 1.0 cannot return Python objects")
def test_a_python_object_is_returned() -> None:
    token = {"any": "object"}
    assert programs.with_python_object(token)(np.zeros(4)) is token


def test_an_external_workspace_is_sized_and_used() -> None:
    x, y = np.arange(64.0), np.zeros(64)
    compiled = programs.with_workspace().compile()
    compiled.initialize(x=x, y=y, N=64)
    assert compiled.get_workspace_sizes() == {dace.StorageType.CPU_Heap: 512}
    workspace = np.zeros(64)
    compiled.set_workspace(dace.StorageType.CPU_Heap, workspace)
    compiled(x=x, y=y, N=64)
    assert workspace.tolist() == y.tolist() == x.tolist()


def test_a_symbol_that_only_a_library_node_uses_is_passed() -> None:
    a, b, c = np.arange(60.0).reshape(5, 3, 4).copy(), np.ones((5, 4, 2)), np.zeros((5, 3, 2))
    programs.batched_product()(a, b, c)
    np.testing.assert_array_equal(c, a @ b)


@pytest.mark.parametrize("through_cmake", [False, True])
def test_dace_expands_an_unknown_node_and_its_environment_is_honoured(tmp_path: Path, through_cmake: bool) -> None:
    Path("scale.h").write_text("double scale(double, double);\nvoid note_exit(const char*);\n")
    Path("scale.cpp").write_text(
        "#include <fstream>\n"
        "double scale(double a, double b) { return a * b; }\n"
        "void note_exit(const char* name) { std::ofstream{name}; }\n"
    )
    subprocess.run(["c++", "-shared", "-fPIC", "scale.cpp", "-o", "libscale.so"], check=True)
    compiled = programs.with_own_library_node(tmp_path, through_cmake).compile()
    assert built_by_flowprobe(compiled)
    assert call(compiled, 2) == 106
    compiled.finalize()
    assert Path("exited").exists()


def test_a_graph_that_cannot_be_compiled_is_an_error() -> None:
    with pytest.raises(flowprobe.Error, match=r"(?s)needs_dace.*reporting\.h") as caught:
        programs.needing_dace_headers().compile()
    assert isinstance(caught.value, dace.codegen.exceptions.CompilationError)


def test_fallback_is_announced() -> None:
    flowprobe.dace.enable(fallback=True)
    with pytest.warns(flowprobe.FallbackWarning, match="needs_dace"):
        compiled = programs.needing_dace_headers().compile()
    assert not built_by_flowprobe(compiled)
    assert call(compiled, 2) == 3


def test_a_failed_call_raises_and_the_handle_goes_on() -> None:
    code = 'if (a < 0) throw std::runtime_error("negative"); b = a;'
    compiled = programs.cpp("throws", code, code_global="#include <stdexcept>").compile()
    with pytest.raises(flowprobe.Error, match="`throws` failed"):
        call(compiled, -1)
    assert call(compiled, 4) == 4


def test_a_failed_init_raises_its_own_reason() -> None:
    sdfg = programs.cpp("unready", "b = a;", code_global="#include <stdexcept>")
    sdfg.append_init_code('throw std::runtime_error("no licence");')
    with pytest.raises(flowprobe.Error, match="`unready` failed: no licence"):
        call(sdfg.compile(), 1)


def test_dace_s_compiler_flags_are_used() -> None:
    with dace.config.set_temporary("compiler", "cpu", "args", value="-DEXTRA=5"):
        assert call(programs.cpp("flagged", "b = a + EXTRA;").compile(), 1) == 6


def test_use_cache_serves_only_a_library_with_the_same_probes() -> None:
    sdfg = programs.cpp("cached", "b = a;")

    def build() -> int:
        sdfg.compile(return_program_handle=False)
        return next(Path(sdfg.build_folder).rglob("libcached.so")).stat().st_mtime_ns

    with dace.config.set_temporary("compiler", "use_cache", value=True):
        first = build()
        assert build() == first
        flowprobe.dace.enable(instrument="timer")
        assert build() != first


def test_edited_sources_are_built_when_regeneration_is_off() -> None:
    sdfg = programs.cpp("edited", "b = a + 1000;")
    sdfg.compile(return_program_handle=False)
    source = Path(sdfg.build_folder, "src", "cpu", "edited.cpp")
    source.write_text(source.read_text().replace("1000", "2000"))
    sdfg.regenerate_code = False
    assert call(sdfg.compile(), 1) == 2001


@pytest.mark.skipif(not DACE_2, reason="DaCe 1.0 has one kind of build folder")
def test_a_production_folder_holds_only_what_loading_needs() -> None:
    sdfg = programs.cpp("lean", "b = a;")
    with dace.config.set_temporary("compiler", "build_folder_mode", value="production"):
        assert call(sdfg.compile(), 3) == 3
    files = sorted(path.name for path in Path(sdfg.build_folder).iterdir())
    assert files == ["CACHEDIR.TAG", "FOLDER_MODE", "libdacestub_lean.so", "liblean.so", "program.sdfgz"]


def test_a_saved_build_folder_loads_again() -> None:
    sdfg = programs.cpp("saved", "b = a + 1;")
    sdfg.compile(return_program_handle=False)
    assert call(dace.sdfg.utils.load_precompiled_sdfg(sdfg.build_folder), 1) == 2


def test_a_library_is_not_called_with_another_graph_s_arguments() -> None:
    sdfg = programs.cpp("mistaken", "b = a;")
    library = sdfg.compile().filename
    sdfg.add_array("extra", [1], dace.float64)
    with pytest.raises(flowprobe.Error, match="would pass"):
        dace.codegen.compiler.get_program_handle(library, sdfg)(x=np.ones(1), y=np.ones(1), extra=np.ones(1))


def test_a_spawned_worker_inherits_the_back_end() -> None:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(flowprobe.dace.is_enabled)


def test_the_pytest_plugin_turns_the_back_end_on() -> None:
    Path("test_it.py").write_text("import flowprobe\ndef test_on():\n    assert flowprobe.dace.is_enabled()\n")
    pytest_command = [sys.executable, "-m", "pytest", "-q", "test_it.py"]
    assert subprocess.run([*pytest_command, "-p", "flowprobe.pytest_plugin"], capture_output=True).returncode == 0
    assert subprocess.run(pytest_command, capture_output=True).returncode == 1


def test_enabling_does_not_import_dace() -> None:
    script = "import sys, flowprobe; flowprobe.dace.enable(); assert 'dace' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
