//! Calls of the routines that `routines.hpp` declares.

use flowprobe_ir::Type;

use super::Node;
use crate::api::Candidate;
use crate::api::Dependency;
use crate::api::IfMissing;
use crate::loops::{Conduct, Detail, Expr, Fold, Library, Routine, Stmt, Unit};

impl Node<'_> {
    /// Tells the site that a routine works on all the node's operands, with `flops` for each combination of `times`.
    pub(super) fn count_routine(&mut self, flops: f64, times: &[Expr], ty: &Type) {
        let operands = self.inputs.iter().chain(&self.outputs).map(|operand| operand.window.clone()).collect();
        let flops = if ty.is_integer() { 0.0 } else { flops };
        let times = times.iter().map(|count| count.clone().at_least_zero()).collect();
        self.site.detail = Detail::Library(Box::new(Library { operands, flops, times, fold: None }));
    }

    /// Tells the site what the routine that has just been counted computes.
    pub(super) fn offer_loops(&mut self, statement: &Stmt, fold: impl FnOnce(Expr) -> Fold) {
        if let Detail::Library(library) = &mut self.site.detail {
            library.fold = Fold::call_in(statement).map(fold);
        }
    }

    /// A call of `function` in `unit`, with the system libraries that the unit can use.
    pub(super) fn routine(
        &mut self,
        unit: Unit,
        function: &str,
        types: &[&Type],
        result: Type,
        arguments: impl IntoIterator<Item = Expr>,
    ) -> Expr {
        let needs = &mut self.scope.program().needs;
        if matches!(unit, Unit::Products | Unit::Factors) && !types[0].is_integer() {
            needs.depend(blas());
        }
        if unit == Unit::Factors {
            needs.depend(lapack());
        }
        let (name, types) = (format!("fp::{function}").into(), types.iter().copied().cloned().collect());
        Expr::routine(Routine { name, types, conduct: Conduct::Memory, unit: Some(unit) }, result, arguments)
    }
}

pub(crate) fn blas() -> Dependency {
    system_library("BLAS", "dgemm_", &["openblas", "mkl_rt", "flexiblas", "blis"])
}

pub(crate) fn lapack() -> Dependency {
    system_library("LAPACK", "dgetrf_", &["openblas", "mkl_rt", "flexiblas"])
}

/// Plain `libblas` and `liblapack` are left out: they may be the reference code, which is far slower than ours.
fn system_library(name: &str, function: &str, libraries: &[&str]) -> Dependency {
    let candidate = |library: &&str| Candidate {
        header: None,
        function: Some(function.into()),
        libraries: vec![(*library).into()],
        define: Some(format!("FP_HAVE_{name}")),
    };
    Dependency {
        name: name.into(),
        install: "install OpenBLAS (Debian: libopenblas-dev)".into(),
        candidates: libraries.iter().map(candidate).collect(),
        if_missing: IfMissing::Fallback,
    }
}
