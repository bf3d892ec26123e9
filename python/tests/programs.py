"""The DaCe programs and graphs of the tests. Each function makes a new one, so that nothing is cached."""

from pathlib import Path
from typing import Any

import dace
import numpy as np
from dace.transformation.transformation import ExpandTransformation

N, B = dace.symbol("N"), dace.symbol("B")


def dace_inhibitor(function: Any) -> Any:
    """DaCe calls a function that has a decorator of this name, instead of translating it."""
    return function


def built_by_flowprobe(compiled: Any) -> bool:
    """Only our libraries can be asked for their last error."""
    return compiled.get_exported_function(f"flowprobe_last_error_{compiled.sdfg.name}") is not None


def axpy() -> Any:
    @dace.program
    def axpy(a: dace.float64, x: dace.float64[N], y: dace.float64[N]) -> None:
        for i in dace.map[0:N]:
            y[i] = a * x[i] + y[i]

    return axpy


def doubled() -> Any:
    @dace.program
    def doubled(x: dace.float64[N]):  # noqa: ANN202
        return x * 2

    return doubled


def in_tuples() -> tuple[Any, Any]:
    @dace.program
    def one(x: dace.float64[4]):  # noqa: ANN202
        return (x + 1,)

    @dace.program
    def two(x: dace.float64[4]):  # noqa: ANN202
        return x + 1, np.sum(x)

    return one, two


def with_callback(seen: list[Any]) -> Any:
    @dace_inhibitor
    def observe(values: Any) -> None:
        seen.append(np.copy(values))

    @dace.program
    def observed(x: dace.float64[4]) -> None:
        x += 1
        observe(x)
        x += 1

    return observed


def with_python_object(token: Any) -> Any:
    def make() -> Any:
        return token

    @dace.program
    def passes_object(x: dace.float64[4]):  # noqa: ANN202
        x += 1
        return make()

    return passes_object


def batched_product() -> Any:
    """Only the library node uses `B`."""

    @dace.program
    def batched(a: dace.float64[B, 3, 4], b: dace.float64[B, 4, 2], c: dace.float64[B, 3, 2]) -> None:
        c[:] = a @ b

    return batched


def with_workspace() -> Any:
    sdfg = dace.SDFG("with_workspace")
    sdfg.add_array("x", [N], dace.float64)
    sdfg.add_array("y", [N], dace.float64)
    external = dace.AllocationLifetime.External
    sdfg.add_transient("t", [N], dace.float64, lifetime=external)
    state = sdfg.add_state()
    middle = state.add_access("t")
    state.add_nedge(state.add_read("x"), middle, dace.Memlet("x[0:N]"))
    state.add_nedge(middle, state.add_write("y"), dace.Memlet("t[0:N]"))
    return sdfg


def rounding_on_an_edge() -> Any:
    sdfg = dace.SDFG("rounding")
    sdfg.add_scalar("x", dace.float64)
    sdfg.add_array("y", [1], dace.float64)
    first, second = sdfg.add_state(), sdfg.add_state()
    sdfg.add_edge(first, second, dace.InterstateEdge(assignments={"up": "ceil(x)"}))
    store = second.add_tasklet("store", {}, {"b"}, "b = up")
    second.add_edge(store, "b", second.add_write("y"), None, dace.Memlet("y[0]"))
    return sdfg


def around(name: str, node: Any) -> Any:
    """A graph in which `node` makes `y[0]` from `x[0]`, through the connectors `a` and `b`."""
    sdfg = dace.SDFG(name)
    sdfg.add_array("x", [1], dace.float64)
    sdfg.add_array("y", [1], dace.float64)
    state = sdfg.add_state()
    state.add_edge(state.add_read("x"), None, node, "a", dace.Memlet("x[0]"))
    state.add_edge(node, "b", state.add_write("y"), None, dace.Memlet("y[0]"))
    return sdfg


def cpp(name: str, code: str, **options: Any) -> Any:
    return around(name, dace.nodes.Tasklet(name, {"a"}, {"b"}, code, dace.Language.CPP, **options))


def needing_dace_headers() -> Any:
    """Builds only with DaCe's runtime on the include path."""
    return cpp("needs_dace", "b = a + 1;", code_global="#include <dace/perf/reporting.h>")


def with_own_library_node(folder: Path, through_cmake: bool) -> Any:
    """A node called `Gemm` that is none. It needs `scale.h`, `libscale.so`, a state field and set-up code."""
    (folder / "scale.cmake").write_text(
        "add_library(Scale::scale SHARED IMPORTED)\n"
        f"set_target_properties(Scale::scale PROPERTIES IMPORTED_LOCATION {folder}/libscale.so)\n"
        f"set(SCALE_HEADERS {folder})\n"
    )

    @dace.library.environment
    class Scale:
        cmake_minimum_version = None
        cmake_packages = []
        cmake_variables = {}
        cmake_files = [str(folder / "scale.cmake")] if through_cmake else []
        cmake_includes = ["${SCALE_HEADERS}" if through_cmake else str(folder)]
        cmake_libraries = ["Scale::scale" if through_cmake else str(folder / "libscale.so")]
        cmake_compile_flags = ["-DOFFSET=100"]
        cmake_link_flags = []
        headers = ["scale.h"]
        state_fields = ["double factor;"]
        init_code = "__state->factor = 3;"
        finalize_code = 'note_exit("exited");'
        dependencies = []

    @dace.library.expansion
    class ExpandScale(ExpandTransformation):
        environments = [Scale]

        @staticmethod
        def expansion(node: Any, state: Any, sdfg: Any) -> Any:
            code = "b = scale(a, __state->factor) + OFFSET;"
            return dace.nodes.Tasklet("scale", node.in_connectors, node.out_connectors, code, dace.Language.CPP)

    @dace.library.node
    class Gemm(dace.nodes.LibraryNode):
        implementations = {"scale": ExpandScale}
        default_implementation = "scale"

    return around("own_node", Gemm("scaled", inputs={"a"}, outputs={"b"}))
