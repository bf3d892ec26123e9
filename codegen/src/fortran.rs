//! Writes a Fortran 2003 module with a `bind(c)` interface for each function of a generated library.

use crate::api::Argument;
use crate::api::File;
use crate::api::Generated;
use crate::api::Role;
use crate::api::Signature;
use crate::shared_exports;
use askama::Template;
use flowprobe_ir::{Diagnostic, Result, Type};
use rustc_hash::FxHashSet;

/// The longest name that Fortran allows.
const NAME_LIMIT: usize = 63;
/// Where lines are broken. A name more and an `&` still fit in Fortran's 132 columns.
const WIDTH: usize = 100;
/// Names that the module itself uses inside its interfaces.
const RESERVED: &str = "state workspace c_ptr c_funptr c_int c_size_t c_bool c_char c_int8_t c_int16_t c_int32_t \
                        c_int64_t c_float c_double c_float_complex c_double_complex";

/// What the module offers for measurement, after its prefix.
const CONTROLS: [&str; 8] = ["enable", "set_timeline", "reset", "flush", "set_report_dir", "save", "read", "figures"];

/// `NAME.f90`, with the module `NAME_sdfg`. Fails if a parameter's type has no Fortran equivalent.
///
/// ```
/// # let mut graph = flowprobe_ir::GraphBuilder::new("fill");
/// # graph.array("a", flowprobe_ir::Type::Float64, "N");
/// # graph.state("only", |state| _ = state.mapped_tasklet("ones", "i=0:N", &[], "y = 1", &[("y", "a[i]")]));
/// # let graph = flowprobe_ir::check(graph.build()?, None)?;
/// let generated = flowprobe_codegen::generate(&graph, &Default::default(), &mut [])?;
/// let module = flowprobe_codegen::fortran_module(&generated.signature)?;
/// assert!(module.text.contains("subroutine fill_run(state, a, N)"));
/// # Ok::<(), flowprobe_ir::Diagnostics>(())
/// ```
pub fn fortran_module(signature: &Signature) -> Result<File> {
    module(signature, None)
}

/// The same with the controls of measurement. They do nothing if the library measures nothing, so that one host's
/// source serves either way.
///
/// # Errors
/// As for [`fortran_module`].
pub fn fortran_module_with_controls(generated: &Generated) -> Result<File> {
    let control = format!("flowprobe_enable_{}(", generated.name);
    let declares = |file: &File| file.role == Role::Interface && file.text.contains(&control);
    module(&generated.signature, Some(generated.files.iter().any(declares)))
}

fn module(signature: &Signature, measures: Option<bool>) -> Result<File> {
    let mut prefix = fortran_name(&signature.name);
    prefix.truncate(NAME_LIMIT - "_workspace_size_CPU_ThreadLocal".len());
    let procedures = procedures(signature, &prefix);
    let mut names: Vec<String> = procedures.iter().map(|procedure| procedure.name.clone()).collect();
    names.extend(CONTROLS.iter().filter(|_| measures.is_some()).map(|control| format!("{prefix}_{control}")));
    let module = Module {
        public: wrapped("  public :: ", &names, &format!(", {prefix}_last_error")),
        interfaces: procedures.into_iter().map(Procedure::interface).collect::<Result<_>>()?,
        last_error: signature.last_error(),
        graph: signature.name.clone(),
        measures,
        prefix,
    };
    Ok(File { name: format!("{}.f90", signature.name), role: Role::Interface, text: module.to_string() })
}

#[derive(Template)]
#[template(path = "module.f90", escape = "none")]
struct Module {
    prefix: String,
    /// The statement that makes the procedures public.
    public: String,
    interfaces: Vec<Interface>,
    last_error: String,
    graph: String,
    /// Whether the controls reach the measuring runtime, if it has them.
    measures: Option<bool>,
}

impl Module {
    /// The inside of the literal that names a control's C function.
    fn control(&self, name: &str) -> String {
        in_pieces(&format!("flowprobe_{name}_{}", self.graph))
    }
}

/// A procedure in the module's interface block.
struct Interface {
    keyword: &'static str,
    head: String,
    symbol: String,
    declarations: Vec<String>,
}

/// One C function, as Fortran sees it.
struct Procedure<'a> {
    name: String,
    symbol: String,
    result: Option<&'static str>,
    /// The leading parameters, all of them addresses.
    handles: &'static [&'static str],
    arguments: &'a [Argument],
}

fn procedures<'a>(signature: &'a Signature, prefix: &str) -> Vec<Procedure<'a>> {
    let new = |verb: &str, symbol, result, handles, arguments| Procedure {
        name: format!("{prefix}_{verb}"),
        symbol,
        result,
        handles,
        arguments,
    };
    let symbols = &signature.init_arguments[..];
    let mut all = vec![
        new("init", signature.init(), Some("type(c_ptr)"), &[], symbols),
        new("run", signature.program(), None, &["state"], &signature.arguments),
        new("exit", signature.exit(), Some("integer(c_int)"), &["state"], &[]),
    ];
    for (storage, [size, set]) in signature.workspaces.iter().zip(shared_exports::workspaces(signature)) {
        let storage = storage.name();
        all.push(new(&format!("workspace_size_{storage}"), size.own, Some("integer(c_size_t)"), &["state"], symbols));
        all.push(new(&format!("set_workspace_{storage}"), set.own, None, &["state", "workspace"], symbols));
    }
    all
}

impl Procedure<'_> {
    fn interface(self) -> Result<Interface> {
        let mut taken: FxHashSet<String> = RESERVED.split_whitespace().map(String::from).collect();
        taken.insert(self.name.to_lowercase());
        let mut names: Vec<String> = self.handles.iter().map(|&handle| handle.into()).collect();
        let mut declarations: Vec<_> = names.iter().map(|name| format!("type(c_ptr), value :: {name}")).collect();
        for argument in self.arguments {
            let name = unique_name(&argument.name, &mut taken);
            declarations.push(declaration(argument, &name)?);
            names.push(name);
        }
        let (name, keyword) = (&self.name, if self.result.is_some() { "function" } else { "subroutine" });
        declarations.extend(self.result.map(|result| format!("{result} :: {name}")));
        let head = wrapped(&format!("    {keyword} {name}("), &names, ") &");
        Ok(Interface { keyword, head, symbol: self.symbol, declarations })
    }
}

/// The inside of a string literal. A long symbol is joined from pieces, each on a line of its own.
fn in_pieces(symbol: &str) -> String {
    let pieces: Vec<_> = symbol.as_bytes().chunks(WIDTH - 10).map(String::from_utf8_lossy).collect();
    pieces.join("' // &\n        '")
}

/// `head`, the items and `tail`, on as many lines as it takes.
fn wrapped(head: &str, items: &[String], tail: &str) -> String {
    let mut text = head.to_string();
    let mut column = head.len();
    for (index, item) in items.iter().enumerate() {
        let rest = if index + 1 == items.len() { tail } else { ", " };
        if column + item.len() + rest.len() > WIDTH {
            text += "&\n        ";
            column = 8;
        }
        text += item;
        text += rest;
        column += item.len() + rest.len();
    }
    text + if items.is_empty() { tail } else { "" }
}

/// Fortran's names start with a letter and hold only ASCII.
fn fortran_name(name: &str) -> String {
    let name = name.trim_start_matches('_').replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("x{name}") }
}

/// A name that differs from those in `taken` by more than letter case.
fn unique_name(name: &str, taken: &mut FxHashSet<String>) -> String {
    let name = fortran_name(name);
    let mut suffix = String::new();
    for number in 2.. {
        let candidate = format!("{}{suffix}", &name[..name.len().min(NAME_LIMIT - suffix.len())]);
        if taken.insert(candidate.to_lowercase()) {
            return candidate;
        }
        suffix = format!("_{number}");
    }
    unreachable!("there are more numbers than names")
}

fn declaration(argument: &Argument, name: &str) -> Result<String> {
    let on_device = argument.data.as_ref().is_some_and(|data| data.storage.is_device());
    let ty = match &argument.ty {
        Type::Pointer(element) => match array_element(element) {
            Some(element) if !on_device => return Ok(format!("{element} :: {name}(*)")),
            _ => "type(c_ptr)",
        },
        Type::String => return Ok(format!("character(kind=c_char) :: {name}(*)")),
        Type::Callback(_) => "type(c_funptr)",
        Type::Opaque(opaque) if opaque == "pyobject" || opaque.ends_with('*') => "type(c_ptr)",
        other => number(other).ok_or_else(|| {
            Diagnostic::new(format!("Fortran cannot pass `{}`, of type {other}, by value", argument.name))
                .help("make it an array of one element")
        })?,
    };
    Ok(format!("{ty}, value :: {name}"))
}

fn array_element(ty: &Type) -> Option<&'static str> {
    match ty {
        Type::Vector(lane, _) => number(lane),
        other => number(other),
    }
}

fn number(ty: &Type) -> Option<&'static str> {
    Some(match ty {
        Type::Bool => "logical(c_bool)",
        Type::Int8 | Type::UInt8 => "integer(c_int8_t)",
        Type::Int16 | Type::UInt16 => "integer(c_int16_t)",
        Type::Int32 | Type::UInt32 => "integer(c_int32_t)",
        Type::Int64 | Type::UInt64 => "integer(c_int64_t)",
        Type::Float32 => "real(c_float)",
        Type::Float64 => "real(c_double)",
        Type::Complex64 => "complex(c_float_complex)",
        Type::Complex128 => "complex(c_double_complex)",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn signature(name: &str, arguments: &[(&str, Type)]) -> Signature {
        let argument = |(name, ty): &(&str, Type)| Argument {
            name: (*name).into(),
            c_name: name.to_string(),
            ty: ty.clone(),
            data: None,
        };
        Signature { name: name.into(), arguments: arguments.iter().map(argument).collect(), ..Signature::default() }
    }

    #[test]
    fn names_differ_by_more_than_case_and_underscores() {
        let arguments = ["N", "n", "__return", "return", "state", "_1", "f_run"].map(|name| (name, Type::Int32));
        let text = fortran_module(&signature("f", &arguments)).unwrap().text;
        assert!(text.contains("subroutine f_run(state, N, n_2, return, return_2, state_2, x1, f_run_2)"), "{text}");
    }

    #[test]
    fn long_names_stay_within_the_limits() {
        let long = "a".repeat(200);
        let arguments = [(long.as_str(), Type::Complex128), (long.as_str(), Type::Pointer(Type::Complex128.into()))];
        let text = fortran_module(&signature(&long, &arguments)).unwrap().text;
        assert!(text.lines().all(|line| line.len() <= 132), "{text}");
        assert!(text.contains(&format!(":: {}_2(*)", "a".repeat(61))), "{text}");
    }

    #[test]
    fn a_value_without_a_fortran_type_is_refused_by_name() {
        let error = fortran_module(&signature("f", &[("h", Type::Float16)])).unwrap_err();
        assert_eq!(error.problem, "Fortran cannot pass `h`, of type float16, by value");
    }
}
