//! The names of routines, and the units that define the tuned ones.
//!
//! A unit's text depends only on the routine and its types, so that a build cache serves it to every graph.

use flowprobe_ir::Name;

use crate::loops::{Routine, Unit};
use crate::names::{type_name, word};
use crate::verbatim::Verbatim;

/// The routine's name in C++. What defines it is added to `text`.
pub(super) fn callee(Routine { name, types, unit, .. }: &Routine, text: &mut Verbatim) -> Name {
    if types.is_empty() {
        return name.clone();
    }
    let list: Vec<String> = types.iter().map(type_name).collect();
    match unit {
        Some(Unit::Copy) if !Unit::takes(&types[0]) => text.include("flowprobe/copy.hpp"),
        Some(unit) => instantiate(text, *unit, &list, types.iter().any(|ty| ty.is_complex())),
        None => {}
    }
    format!("{name}<{}>", list.join(", ")).into()
}

fn instantiate(text: &mut Verbatim, unit: Unit, list: &[String], is_complex: bool) {
    let (stem, header, members): (_, _, &[&str]) = match unit {
        Unit::Copy => ("copy", "copy", &["copy_axes"]),
        Unit::Reduce => ("reduce", "reduce", &["reduce_axes", "reduce_line"]),
        Unit::Dot => ("dot", "reduce", &["dot"]),
        Unit::Products => ("products", "blas", &["contract_axes"]),
        Unit::Factors => ("factors", "linalg", &["getrf", "getrs", "getri", "potrf", "cholesky", "solve", "invert"]),
    };
    let (parameters, mut code) = (list.join(", "), String::from("// Routines that the graph calls.\n"));
    if is_complex {
        code += "#include \"flowprobe/complex.hpp\"\n";
    }
    code += &format!("#include \"flowprobe/{header}.hpp\"\n\n");
    for member in members {
        code += &format!("template decltype(fp::{member}<{parameters}>) fp::{member}<{parameters}>;\n");
    }
    let words: Vec<&str> = list.iter().map(|name| name.rsplit(':').next().unwrap_or(name)).collect();
    text.units.insert(format!("flowprobe-{stem}-{}.cpp", word(&words.join("_"))), code);
    text.include("flowprobe/routines.hpp");
}
