//! Calls of the routines that `routines.hpp` declares, and the units that define them.
//!
//! A unit's text depends only on the routine and its types, so that a build cache serves it to every graph.

use flowprobe_ir::Type;

use super::Node;
use crate::tree::{Ex, Stmt, Verbatim, Window};
use crate::{Candidate, Dependency, IfMissing, Routine, names, type_name};

/// The most axes that a routine takes.
pub(super) const MAX_RANK: usize = 32;

/// Routines that are compiled together.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Group {
    Copy,
    Reduce,
    Dot,
    Products,
    Factors,
}

impl Group {
    /// Its name, the header with its definitions, and its function templates.
    fn contents(self) -> (&'static str, &'static str, &'static [&'static str]) {
        match self {
            Group::Copy => ("copy", "copy", &["copy_axes"]),
            Group::Reduce => ("reduce", "reduce", &["reduce_axes", "reduce_line"]),
            Group::Dot => ("dot", "reduce", &["dot"]),
            Group::Products => ("products", "blas", &["contract_axes"]),
            Group::Factors => {
                ("factors", "linalg", &["getrf", "getrs", "getri", "potrf", "cholesky", "solve", "invert"])
            }
        }
    }
}

/// Whether the routines take elements of this type.
pub(super) fn takes(ty: &Type) -> bool {
    ty.is_integer() || ty.is_complex() || matches!(ty, Type::Float32 | Type::Float64)
}

impl Node<'_> {
    /// Tells the site that a routine works on all the node's operands, with `flops` for each combination of `times`.
    pub(super) fn count_routine(&mut self, flops: f64, times: &[Ex], ty: &Type) {
        let operands = self.inputs.iter().chain(&self.outputs).map(|operand| operand.window.clone()).collect();
        let flops = if ty.is_integer() { 0.0 } else { flops };
        self.site.routine =
            Some(Routine { operands, flops, times: times.iter().map(|count| count.clone().at_least_zero()).collect() });
    }

    /// A call of `function` in `group`, with the system libraries that the group can use.
    pub(super) fn routine(
        &mut self,
        group: Group,
        function: &str,
        (option, types): (Option<&str>, &[&Type]),
        arguments: impl IntoIterator<Item = Ex>,
    ) -> Ex {
        let program = self.scope.program();
        if matches!(group, Group::Products | Group::Factors) && !types[0].is_integer() {
            program.needs.depend(blas());
        }
        if group == Group::Factors {
            program.needs.depend(lapack());
        }
        Ex::call(format!("fp::{function}<{}>", instantiate(&mut program.text, group, option, types)), arguments)
    }
}

/// Adds the unit that defines `group` for `option`, if any, and `types`. Returns those as template arguments.
fn instantiate(text: &mut Verbatim, group: Group, option: Option<&str>, types: &[&Type]) -> String {
    let (stem, header, members) = group.contents();
    let list: Vec<String> = option.map(String::from).into_iter().chain(types.iter().map(|ty| type_name(ty))).collect();
    let parameters = list.join(", ");
    let mut unit = String::from("// Routines that the graph calls.\n");
    if types.iter().any(|ty| ty.is_complex()) {
        unit += "#include \"flowprobe/complex.hpp\"\n";
    }
    unit += &format!("#include \"flowprobe/{header}.hpp\"\n\n");
    for member in members {
        unit += &format!("template decltype(fp::{member}<{parameters}>) fp::{member}<{parameters}>;\n");
    }
    let words: Vec<&str> = list.iter().map(|name| name.rsplit(':').next().unwrap_or(name)).collect();
    text.units.insert(format!("flowprobe-{stem}-{}.cpp", names::word(&words.join("_"))), unit);
    text.include("flowprobe/routines.hpp");
    parameters
}

/// `{{size, stride in target, stride in source}, ...}` with the extents of `source`.
pub(super) fn paired_axes(target: &Window, source: &Window) -> Ex {
    let axis = |d: usize| Ex::braces([&source.extents, &target.strides, &source.strides].map(|list| list[d].clone()));
    Ex::braces((0..source.rank()).map(axis))
}

/// The runtime's copy between host windows of one shape and type: tiled, threaded, and safe if they overlap.
pub(crate) fn strided_copy(text: &mut Verbatim, target: &Window, source: &Window) -> Option<Stmt> {
    if source.rank() > MAX_RANK {
        return None;
    }
    if takes(&target.dtype) {
        instantiate(text, Group::Copy, None, &[&target.dtype]);
    } else {
        text.include("flowprobe/copy.hpp");
    }
    let arguments = [target.pointer.clone(), source.pointer.clone(), paired_axes(target, source)];
    Some(Stmt::Eval(Ex::call("fp::copy_strided", arguments)))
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
