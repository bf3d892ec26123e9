"""gt4py.cartesian and NDSL. Needs GT4Py, so Python 3.12."""

import ctypes
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import types
from pathlib import Path

import cartesian_stencils as stencils
import gt4py
import numpy as np
import pytest
from dace.codegen.targets.framecode import DaCeCodeGenerator
from gt4py.cartesian import config, gtscript
from gt4py.cartesian.backend.dace_backend import SDFGManager

import flowprobe


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setitem(config.cache_settings, "root_path", str(tmp_path))
    # GT4Py remembers graphs by their relative path.
    monkeypatch.setattr(SDFGManager, "_loaded_sdfgs", {})
    monkeypatch.setattr(DaCeCodeGenerator, "generate_code", lambda *_: pytest.fail("DaCe generated code"))


def launch(*arguments, **variables):
    done = subprocess.run([sys.executable, *arguments], env={**os.environ, **variables}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def fields(count, shape=(4, 4, 3), backend="dace:cpu"):
    return [gt4py.storage.ones(shape, backend=backend) for _ in range(count)]


@pytest.mark.parametrize("backend", ["dace:cpu", "dace:cpu_kfirst"])
def test_stencils_give_the_bits_that_numpy_does(backend, monkeypatch):
    monkeypatch.setattr(stencils, "BACKEND", backend)
    monkeypatch.setenv("DACE_compiler_cpu_args", "-fPIC -O3")
    ours = stencils.results()
    monkeypatch.setattr(stencils, "BACKEND", "numpy")
    expected = stencils.results()
    assert set(ours) == set(expected)
    for name, values in expected.items():
        np.testing.assert_array_equal(ours[name], values, name)


def test_a_cached_stencil_is_not_built_again_and_is_never_daces(monkeypatch):
    names = {type(stencils.compiled(stencils.edges)).__name__}
    with monkeypatch.context() as patch:
        patch.setenv("CXX", "false")
        u, out = fields(2)
        stencils.compiled(stencils.edges)(u, out)
        assert out[1, 1, 0] == 1 / 3 / 3 / 3
    flowprobe.dace.enable(strict_fp=True)
    names.add(type(stencils.compiled(stencils.edges)).__name__)
    assert len(names) == 2
    flowprobe.dace.disable()
    with pytest.raises(pytest.fail.Exception, match="DaCe generated code"):
        stencils.compiled(stencils.edges)


def test_the_profile_has_the_stencil_s_name_and_the_lines_of_its_functions():
    text = Path(stencils.__file__).read_text().split("if __name__")[0]
    text += "import flowprobe\nrun = compiled(physics)\nu, a, b = (gt4py.storage.ones((96, 96, 64), backend=BACKEND) for _ in 'uab')\n"
    text += "with flowprobe.region('physics'):\n    for _ in range(40):\n        run(u, a, b)\n"
    # The second run has the first one's stencil in its cache, with other lines.
    for lead in ("", "# moved\n"):
        Path("model.py").write_text(lead + text)
        launch("-m", "flowprobe", "--format", "json", "-o", "report.json", "model.py")
        report = json.loads(Path("report.json").read_text())
        hot = next(number for number, line in enumerate((lead + text).splitlines(), 1) if "the hot line" in line)
        assert (report["lines"][0]["file"], report["lines"][0]["line"]) == ("model.py", hot)
        assert report["functions"][0]["name"] == "costly"
        counts = {(region["provider"], region["path"]): region["count"] for region in report["regions"]}
        assert counts["auto", "physics"] == counts["regions", "physics/physics"] == 40
        assert not any(re.search(r"\d{9}", path) for _, path in counts)


def test_a_stencil_from_before_a_profile_is_said_to_be_missing():
    run = stencils.compiled(stencils.edges)
    with pytest.warns(flowprobe.FlowprobeWarning, match="`edges` is missing"), flowprobe.profile():
        run(*fields(2))


def test_wrong_arguments_are_named_also_when_gt4py_does_not_check_them():
    info, (u, out) = {}, fields(2)
    run = stencils.compiled(stencils.edges).freeze(origin={"u": (0, 0, 0), "out": (0, 0, 0)}, domain=(4, 4, 3))
    run(u=u, out=out, exec_info=info)
    assert 0 <= info["run_cpp_end_time"] - info["run_cpp_start_time"] < 60
    with pytest.raises(TypeError, match="`u`: its elements have the wrong type"):
        run(u=u.astype(np.int64), out=out)
    with pytest.raises(ValueError, match="`out`: it has the wrong number"):
        run(u=u, out=out[0])
    out.flags.writeable = False
    with pytest.raises(ValueError, match="`out`: it is read-only"):
        run(u=u, out=out)


def test_another_version_of_gt4py_is_named(monkeypatch):
    monkeypatch.setattr(gt4py, "__version__", "1.0.4")
    with pytest.raises(flowprobe.Error, match=r"(?s)`edges`.*serves gt4py.cartesian 1.2, and this is 1.0.4"):
        stencils.compiled(stencils.edges)


@pytest.fixture
def without_cupy(monkeypatch):
    """The module of a GPU stencil imports CuPy, only to wait for the device."""
    monkeypatch.setitem(sys.modules, "cupy", types.ModuleType("cupy"))
    return lambda definition, **externals: gtscript.stencil(
        "dace:gpu", definition, externals=externals, device_sync=False
    )


GPU_STENCILS = [stencils.diffuse, stencils.solve, stencils.shapes, stencils.edges, stencils.gather]


@pytest.mark.skipif(not (shutil.which("nvcc") or os.environ.get("CUDA_HOME")), reason="needs nvcc")
def test_gpu_stencils_build_with_nvcc(without_cupy, monkeypatch):
    monkeypatch.setitem(config.build_settings, "cuda_arch", "90")
    for definition in GPU_STENCILS:
        without_cupy(definition, THIRD=3.0)
    libraries = [path.read_bytes() for path in Path(".gt_cache").rglob("*.so")]
    assert len(libraries) == len(GPU_STENCILS) and all(b".nv_fatbin" in content for content in libraries)


def test_gpu_stencils_run_on_the_emulator(without_cupy, monkeypatch):
    flowprobe.dace.enable(flags=["--emulate"])
    monkeypatch.setattr(stencils, "BACKEND", "numpy")
    expected = stencils.results()

    class OnDevice:
        """Runs a GPU stencil on copies of the arrays, with the origin and the domain that a CPU stencil was given."""

        def __init__(self, definition, **externals):
            self.stencil = without_cupy(definition, **externals)
            self.library = ctypes.CDLL(str(next(Path(".gt_cache").rglob(f"m_{definition.__name__}_*.so"))))
            self.library.flowprobe_device_alloc.restype = ctypes.c_void_p

        def copy(self, target, source, array, to_device):
            pointers = map(ctypes.c_void_p, (target, source))
            assert self.library.flowprobe_device_copy(*pointers, ctypes.c_size_t(array.nbytes), to_device) == 0

        def run(self, domain, origin, info, **arguments):
            arrays = {name: own for name, own in arguments.items() if isinstance(own, np.ndarray)}
            copies = {name: np.ascontiguousarray(own).copy() for name, own in arrays.items()}
            places = {
                name: self.library.flowprobe_device_alloc(ctypes.c_size_t(own.nbytes)) for name, own in copies.items()
            }
            for name, own in copies.items():
                self.copy(places[name], own.ctypes.data, own, 1)
                interface = {**own.__array_interface__, "data": (places[name], False)}
                arguments[name] = types.SimpleNamespace(__cuda_array_interface__=interface)
            self.stencil.run(domain, origin, info, **arguments)
            for name, own in copies.items():
                self.copy(own.ctypes.data, places[name], own, 0)
                arrays[name][...] = own

    def compiled(definition, **externals):
        plain, device = gtscript.stencil("numpy", definition, externals=externals), OnDevice(definition, **externals)
        run = lambda _, _domain_, _origin_, exec_info, **given: device.run(_domain_, _origin_, exec_info, **given)  # noqa: E731
        monkeypatch.setattr(type(plain), "run", run)
        return plain

    monkeypatch.setattr(stencils, "compiled", compiled)
    for name, values in stencils.results().items():
        np.testing.assert_array_equal(values, expected[name], name)


@pytest.mark.skipif(not importlib.util.find_spec("ndsl"), reason="needs NDSL, which is on no package index")
def test_an_ndsl_model_is_profiled_with_plain_stencils_and_orchestrated():
    model = str(Path(__file__).with_name("ndsl_model.py"))
    launch(model, "st:numpy:cpu:IJK", "expected.npy")
    for mode, graphs in [("st", {"smooth", "settle"}), ("orch", {"Model___call__"})]:
        launch("-m", "flowprobe", "--format", "json", "-o", "report.json", model, f"{mode}:dace:cpu:IJK", "ours.npy")
        np.testing.assert_allclose(np.load("ours.npy"), np.load("expected.npy"), rtol=1e-14)
        report = json.loads(Path("report.json").read_text())
        assert {
            region["name"] for region in report["regions"] if region["kind"] == "sdfg" and region["count"] == 5
        } == graphs
        assert {"smooth", "settle"} <= {function["name"] for function in report["functions"]}
