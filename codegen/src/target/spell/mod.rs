//! Writes the loop IR as the C++ tree, once the targets have left no map and no copy in it. It decides nothing.

mod expression;
mod routines;
mod site;
mod statement;
mod work;

use flowprobe_ir::Type;

use crate::api::Needs;
use crate::loops::{Function, Home, Program, Reach, Sites, Var, VarId, Vars};
use crate::names::Namer;
use crate::site::{Nesting, Traits};
use crate::tree::{self, Conventions};
use crate::verbatim::Verbatim;

/// Where g++ 12 and 13 put two conversions side by side in a vector, they drop a rounding to single precision that is
/// followed by a widening.
const KEEP_ROUNDING: &str = "-fno-tree-slp-vectorize";

struct Speller<'p> {
    vars: &'p Vars,
    sites: &'p Sites,
    /// Whether sites need what they offer to probes.
    is_measured: bool,
    apart: Option<VarId>,
    text: Verbatim,
    conventions: Conventions,
    annexes: Vec<(Nesting, Traits)>,
    function_names: Namer,
    kernel_names: Namer,
    /// The parameters that the kernel at hand takes as indices.
    indices: Vec<VarId>,
    /// Whether anything rounds a double to single precision.
    narrows: bool,
}

/// The tree, how each of its outlined functions takes its parameters, and what else is known about each site, by the id that it
/// has until it is instrumented.
pub fn program(program: Program, is_measured: bool) -> (tree::Program, Conventions, Vec<(Nesting, Traits)>) {
    let Program { signature, vars, sites, state, apart, text, mut needs, structs, has_user_definitions, .. } = program;
    let (conventions, function_names) = Default::default();
    let narrows = text.user_globals.iter().any(|code| code.contains("float"));
    let mut speller = Speller {
        vars: &vars,
        sites: &sites,
        is_measured,
        apart: apart.map(|apart| apart.var),
        text,
        conventions,
        annexes: Vec::new(),
        function_names,
        kernel_names: Namer::default(),
        indices: Vec::new(),
        narrows,
    };
    let [init, call, exit] = [&program.init, &program.call, &program.exit].map(|function| speller.function(function));
    let workspaces = program.workspaces.iter().map(|each| tree::Workspace {
        storage: each.storage.clone(),
        measure: speller.function(&each.measure),
        size: var(each.size),
        attach: speller.function(&each.attach),
    });
    let workspaces = workspaces.collect();
    let tables = program
        .tables
        .iter()
        .map(|(table, values)| (var(*table), values.iter().map(|value| speller.expr(value)).collect()));
    let tables = tables.collect();
    add_flag(&mut needs, speller.narrows);
    let spelt = tree::Program {
        signature,
        vars: vars.iter().map(variable).collect(),
        state: var(state),
        init,
        call,
        exit,
        workspaces,
        state_vars: program.state_vars.into_iter().map(var).collect(),
        tables,
        structs,
        text: speller.text,
        needs,
        has_user_definitions,
        uses_gpu: program.device.is_some(),
        labels: program.labels,
    };
    (spelt, speller.conventions, speller.annexes)
}

fn add_flag(needs: &mut Needs, narrows: bool) {
    // First, so that a caller's own flags win.
    needs.compile_flags.splice(0..0, narrows.then(|| KEEP_ROUNDING.to_owned()));
}

/// Both levels number their variables alike.
fn var(id: VarId) -> tree::VarId {
    tree::VarId::new(id.index())
}

fn variable(own: &Var) -> tree::Var {
    tree::Var {
        name: own.name.clone(),
        ty: own.ty.clone(),
        length: own.length,
        storage: own.storage.clone(),
        unique: own.is_memory() && own.reach != Reach::Open,
        elements: None,
        home: match own.home {
            Home::Local => tree::Home::Local,
            Home::State => tree::Home::State,
            Home::Global => tree::Home::Global,
        },
    }
}

impl Speller<'_> {
    fn function(&mut self, function: &Function) -> tree::Function {
        tree::Function {
            parameters: function.parameters.iter().copied().map(var).collect(),
            body: self.list(&function.body),
        }
    }

    fn note_conversion(&mut self, from: &Type, to: &Type) {
        let real = |ty: &Type| if let Type::Vector(lane, _) = ty { lane.real() } else { ty.real() };
        self.narrows |=
            from != to && real(to) == Type::Float32 && matches!(real(from), Type::Float64 | Type::Opaque(_));
    }
}
