"""Translates DaCe's `compiler` settings into flowprobe's flags, macros and variables."""

from __future__ import annotations

import functools
import os
import shlex
import warnings
from collections.abc import Iterator
from typing import Any

import dace
from dace.codegen import common
from dace.config import Config

from flowprobe._errors import Error, FlowprobeWarning
from flowprobe.dace import _environments, _options

#: The settings that this module translates.
_TRANSLATED = {
    *("build_type", "build_jobs", "cpp_standard", "cpu.executable", "cpu.args", "cpu.libs", "linker.args"),
    *("cuda.backend", "cuda.path", "cuda.args", "cuda.hip_args", "cuda.libs", "cuda.cuda_arch", "cuda.hip_arch"),
    *("cuda.max_concurrent_streams", "cuda.syncdebug", "cuda.default_block_size", "cuda.mempool_release_threshold"),
}
#: Those that DaCe's front end and `CompiledSDFG` still act on.
_DACE_S_OWN = {
    *("use_cache", "build_folder_mode", "library_prefix", "library_extension", "default_data_types"),
    *("allow_view_arguments", "lineinfo"),
}
#: Those whose every value flowprobe's code satisfies, or that only switch off a part of DaCe's own build.
_SATISFIED = {
    *("allow_shadowing", "unique_functions", "precompiled_header", "configure_cache", "command_cache"),
    *("cpu.explicit_copy", "cuda.thread_id_type", "cuda.allow_implicit_memlet_to_map"),
}
_BUILD_TYPES = {"Debug": "-O0 -g", "RelWithDebInfo": "-g", "MinSizeRel": "-Os"}
_OLDEST_STANDARD = 17

_warned: set[str] = set()


def changed(name: str) -> str:
    """A setting, if the user gave it. DaCe's defaults give way to flowprobe's."""
    key = ("compiler", *name.split("."))
    try:
        value, default = Config.get(*key), Config.get_default(*key)
    except KeyError:
        return ""  # This DaCe has no such setting.
    # A value from the environment is text.
    is_same = Config.get_bool(*key) == default if isinstance(default, bool) else str(value) == str(default)
    return "" if is_same or value is None else str(value)


def _names(group: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, about in group["required"].items():
        yield from _names(about, f"{prefix}{name}.") if about["type"] == "dict" else [prefix + name]


def warn_of_others() -> None:
    """Name each changed setting that has no effect, once."""
    others = set(_names(Config.get_metadata("compiler"))) - _TRANSLATED - _DACE_S_OWN - _SATISFIED - _warned
    for name in sorted(filter(changed, others)):
        _warned.add(name)
        message = f"DaCe's setting `compiler.{name}` has no effect on what flowprobe builds"
        warnings.warn(message, FlowprobeWarning, stacklevel=2)


def uses_gpu(sdfg: Any) -> bool:
    """Whether any of the graph is for a GPU."""
    storages = (dace.StorageType.GPU_Global, dace.StorageType.CPU_Pinned)
    nodes = (node for node, _ in sdfg.all_nodes_recursive() if isinstance(node, dace.nodes.MapEntry))
    return any(data.storage in storages for _, _, data in sdfg.arrays_recursive()) or any(
        node.schedule in dace.dtypes.GPU_SCHEDULES for node in nodes
    )


@functools.cache
def _detected(*_environment: str | None) -> str:
    """DaCe's own answer, so that its expansions and our kernels are for one vendor."""
    try:
        return str(getattr(common.get_gpu_backend, "__wrapped__", common.get_gpu_backend)())
    except RuntimeError:
        return "cuda"


def vendor(options: _options.Options) -> str:
    """`cuda` or `hip`. It also picks the markers of a graph for the CPU."""
    detect = functools.partial(_detected, *map(os.environ.get, ("PATH", "HIP_PLATFORM", "CUDA_HOME")))
    return options.given("--gpu") or changed("cuda.backend") or detect()


def flags(options: _options.Options) -> list[str]:
    """Those for `flowprobe build`, unless the options have them."""
    arch = changed(f"cuda.{vendor(options)}_arch").strip()
    wanted = {"--gpu": vendor(options), "--arch": "" if arch in ("auto", "native") else arch}
    if not any(word.startswith("-j") for word in options.flags):
        wanted["--jobs"] = changed("build_jobs").lstrip("0")
    return [f"{flag}={value}" for flag, value in wanted.items() if value and not options.given(flag)]


def _without_old_standard(text: str) -> str:
    """Settings from DaCe 1.0 ask for C++14, which flowprobe's code is not."""
    old = {f"{dashes}std={kind}++{year}" for dashes in ("-", "--") for kind in ("c", "gnu") for year in (11, 14)}
    return shlex.join(word for word in shlex.split(text) if word not in old)


def toolchain(options: _options.Options | None = None) -> dict[str, str]:
    """The variables that name the compilers and their flags. The user's own flags come last."""
    standard = changed("cpp_standard")
    host = [
        _BUILD_TYPES.get(changed("build_type"), ""),
        f"-std=c++{standard}" if standard.isdigit() and int(standard) >= _OLDEST_STANDARD else "",
        changed("cpu.args"),
    ]
    own = {"CXXFLAGS": " ".join(host), "NVCCFLAGS": changed("cuda.args"), "HIPFLAGS": changed("cuda.hip_args")}
    variables = {
        name: f"{_without_old_standard(text)} {os.environ.get(name, '')}".strip() for name, text in own.items()
    }
    variables["CXX"] = Config.get("compiler", "cpu", "executable") or os.environ.get("CXX") or "c++"
    if (root := changed("cuda.path")) and options:
        variables["ROCM_PATH" if vendor(options) == "hip" else "CUDA_HOME"] = root
    return variables


def gpu_macros() -> list[str]:
    """The compiler flags with which `flowprobe/gpu/settings.hpp` takes the generator's settings."""
    macros = {
        "STREAMS": changed("cuda.max_concurrent_streams"),
        "SYNC": changed("cuda.syncdebug") and "1",
        "POOL_BYTES": changed("cuda.mempool_release_threshold"),
    }
    # With `max`, flowprobe fits the block to the range, as it does by default.
    if (block := changed("cuda.default_block_size")) not in ("", "max"):
        macros |= dict(zip(("BLOCK_X", "BLOCK_Y", "BLOCK_Z"), map(str.strip, block.split(",")), strict=False))
    for name, value in macros.items():
        if value and not value.removeprefix("-").isdigit():
            raise Error(f"DaCe's setting for the GPU's {name.lower().replace('_', ' ')} is no whole number: {value!r}")
    return [f"-DFP_GPU_{name}={value}" for name, value in macros.items() if value]


def link_flags(on_gpu: bool) -> list[str]:
    """The libraries and flags for the link."""
    lists = [Config.get("compiler", kind, "libs") or "" for kind in (("cpu", "cuda") if on_gpu else ("cpu",))]
    return [*_environments.library_flags(shlex.split(" ".join(lists))), *shlex.split(changed("linker.args"))]
