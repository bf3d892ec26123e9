//! The libraries behind nodes that DaCe has already expanded into C++ tasklets.

use flowprobe_ir::{Result, identifiers, refuse};

use crate::tree::Program;
use crate::{Candidate, Dependency, IfMissing, Vendor};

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

/// Includes the second of `headers`, and makes the build find the first, and one of `libraries` that has `routine`.
fn require(program: &mut Program, name: &str, install: &str, headers: &[&str; 2], routine: &str, libraries: &[&str]) {
    let candidate = |library: &&str| Candidate {
        header: Some(headers[0].into()),
        function: Some(routine.into()),
        libraries: vec![(*library).into()],
        define: None,
    };
    program.text.include(headers[1]);
    program.needs.depend(Dependency {
        name: name.into(),
        install: install.into(),
        candidates: libraries.iter().map(candidate).collect(),
        if_missing: IfMissing::Fail,
    });
}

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
        require(program, name, &install, headers, &format!("{prefix}{routine}"), libraries);
    }
}

/// A GPU library whose handle DaCe's expansions expect in the state. The graph's file does not declare it.
struct Handle {
    name: &'static str,
    field: &'static str,
    /// Where the runtime has it.
    provided: Option<Provided>,
}

struct Provided {
    class: &'static str,
    /// The library's own header, and the one that generated code includes.
    headers: [&'static str; 2],
    routine: &'static str,
    library: &'static str,
}

const HANDLES: [Handle; 5] = [
    Handle {
        name: "cuBLAS",
        field: "cublas_handle",
        provided: Some(Provided {
            class: "dace::blas::CublasHandle",
            headers: ["cublas_v2.h", "flowprobe/gpu/dace_cublas.hpp"],
            routine: "cublasCreate_v2",
            library: "cublas",
        }),
    },
    Handle {
        name: "cuSOLVER",
        field: "cusolverDn_handle",
        provided: Some(Provided {
            class: "dace::lapack::CusolverDnHandle",
            headers: ["cusolverDn.h", "flowprobe/gpu/dace_cusolver.hpp"],
            routine: "cusolverDnCreate",
            library: "cusolver",
        }),
    },
    Handle { name: "cuSPARSE", field: "cusparse_handle", provided: None },
    Handle { name: "cuTENSOR", field: "cutensor_handle", provided: None },
    Handle { name: "rocBLAS", field: "rocblas_handle", provided: None },
];

/// Gives the state the handles that a tasklet's `code` takes from it, unless the graph or the caller has declared them.
pub(crate) fn provide_handles(program: &mut Program, code: &str, vendor: Vendor) -> Result<()> {
    for Handle { name, field, provided } in &HANDLES {
        let declares = |text: &String| identifiers(text).any(|word| word == *field);
        if !code.contains(&format!("__state->{field}.Get(")) || program.text.state_fields.iter().any(declares) {
            continue;
        }
        let Some(Provided { class, headers, routine, library }) = provided.as_ref().filter(|_| vendor == Vendor::Cuda)
        else {
            refuse!("the tasklet is DaCe's expansion of a library node into {name}, which this build cannot set up";
                help: "save the graph with its library nodes unexpanded, or compile it after `flowprobe.dace.enable()`");
        };
        let install = "it is part of the CUDA toolkit; or save the graph with its library nodes unexpanded";
        require(program, name, install, headers, routine, &[library]);
        program.text.state_fields.insert(format!("{class} {field};"));
    }
    Ok(())
}
