"""Runs `flowprobe build` for a prepared graph, in DaCe's build folder and with DaCe's configuration."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from flowprobe import _binary, _runtime
from flowprobe._errors import Error
from flowprobe.dace import _environments, _files, _options, _saving, _settings, _sources
from flowprobe.dace._prepare import DACE_MAJOR


def build(sdfg: Any, folder: Path, library: Path, options: _options.Options) -> None:
    """Build `library`. A development folder also gets the sources, where DaCe would put its own."""
    _settings.warn_of_others()
    with tempfile.TemporaryDirectory(prefix="flowprobe-") as scratch:
        development = library.parent != folder
        output = folder / "src" / "cpu" if development else Path(scratch)
        arguments = compile_graph(sdfg, output, options, keep_in=folder)
        _files.install_loader(library, _settings.toolchain()["CXX"])
        deliver(output / f"lib{sdfg.name}.so", library, arguments, _sources.of(sdfg))
    if development:
        _files.install(output / f"{sdfg.name}.h", folder / "include" / f"{sdfg.name}.h")
    _finish_layout(folder, development)


def compile_graph(
    sdfg: Any,
    output: Path,
    options: _options.Options,
    flags: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
    keep_in: Path | None = None,
) -> list[str]:
    """Build into `output`, and return the library's arguments. `variables` replace those from DaCe's settings."""
    manifest = _manifest(sdfg)
    with tempfile.TemporaryDirectory(prefix="flowprobe-") as scratch:
        graph = Path(scratch, "program.sdfgz" if DACE_MAJOR >= 2 else "program.sdfg")
        _saving.save(sdfg, graph)
        if keep_in:
            _files.install(graph, keep_in / graph.name)
        (described := Path(scratch, "manifest.json")).write_text(json.dumps(manifest))
        flags = ["--manifest", str(described), *flags, *_settings.flags(options), *options.build_flags()]
        _binary.run(
            "build", graph, "-o", output, *flags, environment={**_settings.toolchain(options), **(variables or {})}
        )
    return list(manifest["arguments"])


def _finish_layout(folder: Path, development: bool) -> None:
    """DaCe tells its two kinds of build folder apart by what they hold."""
    if development:
        for name in ("map", "perf", "sample"):
            (folder / name).mkdir(exist_ok=True)
        return
    for name in ("dace_files.csv", "dace_environments.csv"):
        (folder / name).unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # It stays if it has reports.
        (folder / "perf").rmdir()


def rebuild(folder: Path, library: Path) -> None:
    """Build `library` from the sources in its folder, which the user may have edited."""
    stamp, sources = _files.Stamp.read(library), folder / "src" / "cpu"
    if stamp is None or not (sources / "build.sh").is_file():
        raise Error(f"`regenerate_code` is off, but {folder} holds no sources that flowprobe generated")
    environment = {**os.environ, **_settings.toolchain(_options.current())}
    done = subprocess.run(["sh", sources / "build.sh"], env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        raise Error(done.stderr)
    _files.install_loader(library, _settings.toolchain()["CXX"])
    deliver(sources / library.name, library, stamp.arguments, stamp.sources)


def deliver(built: Path, library: Path, arguments: list[str], sources: list[str]) -> None:
    """Put a library in its place, with its stamp and the runtime that it needs."""
    # The folder may also hold a runtime that only an earlier build needed.
    content = built.read_bytes()
    runtimes = [path for path in built.parent.glob("libflowprobe*.so.*") if path.name.encode() in content]
    for runtime in runtimes:
        _files.install(runtime, library.with_name(runtime.name))
    measures = built.with_name(_runtime.SONAME) in runtimes
    with _files.replacing(library) as file:
        file.write_bytes(content + _files.Stamp(_options.key(), arguments, measures, sources).encode())
        shutil.copymode(built, file)
    # Were its old objects left, a later build by DaCe would find our library up to date.
    for stale in library.parent.glob("CMakeFiles/*.dir/**/*.o"):
        stale.unlink(missing_ok=True)


def _manifest(sdfg: Any) -> dict[str, Any]:
    """The argument lists are exactly those that `CompiledSDFG` will pass."""
    arguments, symbols = list(sdfg.arglist()), sdfg.free_symbols
    needs, on_gpu = _environments.gather(sdfg), _settings.uses_gpu(sdfg)
    return {
        "arguments": arguments,
        "init_arguments": [name for name in arguments if name in symbols],
        "includes": needs.includes,
        "state_fields": needs.state_fields,
        "init_code": "\n".join(needs.init_code),
        "exit_code": "\n".join(needs.exit_code),
        "compile_flags": [*needs.compile_flags, *(_settings.gpu_macros() if on_gpu else ())],
        "link_flags": [*needs.link_flags, *_settings.link_flags(on_gpu)],
    }
