//! The libraries behind nodes that DaCe has already expanded into C++ tasklets.

use crate::api::Dependency;
use crate::loops::Program;
use flowprobe_ir::identifiers;

/// A C interface that tasklets call by its functions' prefix.
struct Interface {
    name: &'static str,
    prefix: &'static str,
    /// One that every version has.
    routine: &'static str,
    /// Its own header, and the one that generated code includes.
    headers: [&'static str; 2],
    libraries: &'static [&'static str],
    package: &'static str,
}

const INTERFACES: [Interface; 2] = [
    Interface {
        name: "CBLAS",
        prefix: "cblas_",
        routine: "dgemm",
        headers: ["cblas.h"; 2],
        libraries: &["openblas", "flexiblas", "cblas", "blas"],
        package: "libopenblas-dev",
    },
    Interface {
        name: "LAPACKE",
        prefix: "LAPACKE_",
        routine: "dgetrf",
        headers: ["lapacke.h", "flowprobe/dace_lapacke.hpp"],
        libraries: &["lapacke", "openblas", "flexiblas"],
        package: "liblapacke-dev",
    },
];

/// Includes and links CBLAS and LAPACKE if `code` calls them.
pub(crate) fn link_expanded(program: &mut Program, code: &str) {
    if code.contains("dace::blas::BlasConstants") {
        program.text.include("flowprobe/dace_blas.hpp");
    }
    for Interface { name, prefix, routine, headers, libraries, package } in &INTERFACES {
        if !identifiers(code).any(|word| word.starts_with(prefix)) {
            continue;
        }
        let install = format!("install it (Debian: {package}), or save the graph with its library nodes unexpanded");
        program.text.include(headers[1]);
        program.needs.depend(Dependency::required(
            name,
            &install,
            headers[0],
            &format!("{prefix}{routine}"),
            libraries,
        ));
    }
}
