"""Gathers what the DaCe environments of a graph's nodes ask for: headers, state, set-up code and flags."""

from __future__ import annotations

import functools
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import dace.library

from flowprobe._errors import Error

_LISTS = ("includes", "libraries", "compile_flags", "link_flags")


@dataclass
class Needs:
    """The sum of some environments."""

    includes: list[str] = field(default_factory=list)
    state_fields: list[str] = field(default_factory=list)
    init_code: list[str] = field(default_factory=list)
    exit_code: list[str] = field(default_factory=list)
    compile_flags: list[str] = field(default_factory=list)
    link_flags: list[str] = field(default_factory=list)


def gather(sdfg: Any) -> Needs:
    """The needs of all nodes. Dependencies are set up first and torn down last."""
    names = {name for node, _ in sdfg.all_nodes_recursive() for name in getattr(node, "environments", ())}
    needs = Needs()
    for environment in dace.library.get_environments_and_dependencies(names):
        if getattr(environment, "codeobjects", None):
            raise Error(f"the environment {environment.__name__} brings source files, which flowprobe does not build")
        _add_headers(environment, needs)
        _add_flags(environment, needs)
        needs.state_fields += _value(environment.state_fields)
        if code := _value(environment.init_code, sdfg):
            needs.init_code.append(f"{{\n{code}\n}}")
        if code := _value(environment.finalize_code, sdfg):
            needs.exit_code.insert(0, f"{{\n{code}\n}}")
    return needs


def library_flags(libraries: Iterable[str]) -> list[str]:
    """Linker arguments for libraries as CMake takes them: flags, paths, file names or bare names."""
    flags = []
    for library in libraries:
        if library.startswith("-"):
            flags += shlex.split(library)
        elif os.path.isabs(library):
            flags += [library, f"-Wl,-rpath,{os.path.dirname(library)}"]
        else:
            is_file_name = library.endswith(".a") or ".so" in library
            flags.append(f"-l:{library}" if is_file_name else f"-l{library}")
    return flags


def _value(value: Any, *arguments: Any) -> Any:
    """An environment may give any field as a function."""
    return value(*arguments) if callable(value) else value


def _folder(environment: Any) -> Path:
    return Path(environment._dace_file_path).resolve().parent


def _add_headers(environment: Any, needs: Needs) -> None:
    headers = _value(environment.headers)
    groups = headers.values() if isinstance(headers, dict) else [headers]
    for header in (header for group in groups for header in group):
        if (_folder(environment) / header).is_file():
            needs.compile_flags.append(f"-I{_folder(environment)}")
        if header not in needs.includes:
            needs.includes.append(header)


def _add_flags(environment: Any, needs: Needs) -> None:
    lists = {name: list(_value(getattr(environment, f"cmake_{name}"))) for name in _LISTS}
    search = _cmake_search(environment)
    if search or any("${" in entry for entries in lists.values() for entry in entries):
        settings = "".join(f'set(wanted_{name} "{";".join(entries)}")\n' for name, entries in lists.items())
        lists = _ask_cmake(environment.__name__, search + settings)
    needs.compile_flags += [f"-I{folder}" for folder in lists["includes"]]
    needs.compile_flags += shlex.split(" ".join(lists["compile_flags"]))
    needs.link_flags += shlex.split(" ".join(lists["link_flags"])) + library_flags(lists["libraries"])


def _cmake_search(environment: Any) -> str:
    """The CMake commands that find the environment's packages."""
    files = [_folder(environment) / (f.removesuffix(".cmake") + ".cmake") for f in _value(environment.cmake_files)]
    includes = "".join(f'include("{file}")\n' for file in files)
    variables = "".join(f'set({name} "{value}")\n' for name, value in _value(environment.cmake_variables).items())
    packages = "".join(f"find_package({package} REQUIRED)\n" for package in _value(environment.cmake_packages))
    # A variable may steer the search or refer to its result.
    return includes + variables + packages + variables


@functools.cache
def _ask_cmake(name: str, commands: str) -> dict[str, list[str]]:
    """Evaluate an environment that is written in CMake's terms. CMake builds nothing."""
    with tempfile.TemporaryDirectory(prefix="flowprobe-") as scratch:
        project = Path(__file__).with_name("environment.cmake").read_text()
        Path(scratch, "CMakeLists.txt").write_text(project)
        Path(scratch, "wanted.cmake").write_text(commands)
        try:
            subprocess.run(["cmake", "."], cwd=scratch, check=True, capture_output=True, text=True)
        except FileNotFoundError as error:
            raise Error(f"the environment {name} needs CMake, which is not on PATH") from error
        except subprocess.CalledProcessError as error:
            raise Error(f"CMake could not find what the environment {name} needs:\n{error.stderr}") from error
        return {key: list(filter(None, Path(scratch, f"{key}.txt").read_text().split(";"))) for key in _LISTS}
