//! The handles of GPU libraries, which tasklets that DaCe has expanded from library nodes take from the state.

use flowprobe_ir::{Result, Within, identifiers, refuse};

use crate::api::{Dependency, Vendor};
use crate::loops::{Program, Stmt};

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
fn provide_handles(program: &mut Program, code: &str, vendor: Vendor) -> Result<()> {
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
        program.text.include(headers[1]);
        program.needs.depend(Dependency::required(name, install, headers[0], routine, &[library]));
        program.text.state_fields.insert(format!("{class} {field};"));
    }
    Ok(())
}

pub(crate) fn provide(program: &mut Program, vendor: Vendor) -> Result<()> {
    fn list(program: &mut Program, body: &[Stmt], vendor: Vendor) -> Result<()> {
        body.iter().try_for_each(|stmt| match stmt {
            Stmt::Foreign(foreign) => provide_handles(program, &foreign.code, vendor),
            Stmt::Site(site, body) => {
                list(program, body, vendor).within(|| program.sites[*site].describe().replace('`', "\""))
            }
            _ => {
                let mut result = Ok(());
                stmt.for_each_list(&mut |inner| result = result.clone().and_then(|()| list(program, inner, vendor)));
                result
            }
        })
    }
    program.with_call(|program, body, _| list(program, body, vendor))
}
