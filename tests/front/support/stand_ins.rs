//! Builds the stand-ins of `fixtures/stand-ins` where a build will find them.

use std::path::{Path, PathBuf};

use super::{Finish, Sandbox, fixture};

/// Builds the C file `source`, from the repository's root, as the shared library `output`.
pub fn stand_in(sandbox: &Sandbox, source: &str, output: &str, flags: &[&str]) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let path = sandbox.write(output, "");
    let mut compiler = sandbox.command(std::env::var("CXX").unwrap_or_else(|_| "c++".into()));
    compiler.args(["-xc", "-shared", "-fPIC", "-I"]).arg(root.join("runtime/include")).arg(root.join(source));
    compiler.args(flags).arg("-o").arg(&path).succeeds();
    path
}

/// A ROCm folder whose only content is the stand-in for one rocTX library.
pub fn rocm_with(sandbox: &Sandbox, headers: &str, library: &str) -> PathBuf {
    sandbox.write(&format!("rocm/include/{headers}/roctx.h"), std::fs::read(fixture("stand-ins/roctx.h")).unwrap());
    let name = format!("-DLIBRARY=\"{library}\"");
    stand_in(sandbox, "fixtures/stand-ins/roctx.c", &format!("rocm/lib/lib{library}.so"), &[&name]);
    sandbox.path("rocm")
}

/// A `CXXFLAGS` under which the stand-in for LIKWID is found before any real one.
pub fn likwid_stand_in(sandbox: &Sandbox) -> String {
    sandbox.write("likwid/likwid.h", std::fs::read(fixture("stand-ins/likwid.h")).unwrap());
    stand_in(sandbox, "fixtures/stand-ins/likwid.c", "likwid/liblikwid.so", &["-DNVIDIA=nvmon_marker"]);
    format!("-O0 -I{0} -L{0} -Wl,-rpath,{0}", sandbox.path("likwid").display())
}
