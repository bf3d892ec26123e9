//! Gives the variables of the C++ tree their identifiers.

use rustc_hash::FxHashSet;

use super::{Function, Home, Program, Stmt, VarId, Vars, walk};
use crate::names::{Namer, identifier};

impl Namer {
    fn name(&mut self, var: VarId, vars: &mut Vars) {
        vars[var].name = self.take(&vars[var].name);
    }

    /// The variables that are `named` keep their names.
    fn list(&mut self, body: &[Stmt], named: &FxHashSet<VarId>, vars: &mut Vars) {
        for stmt in body {
            match stmt {
                Stmt::Declare(var, _) if named.contains(var) => {}
                Stmt::Declare(var, _) => self.name(*var, vars),
                // A guard's lists share one scope.
                Stmt::Guard(_) => self.scoped(|namer| stmt.for_each_list(&mut |inner| namer.list(inner, named, vars))),
                _ => self.scoped(|namer| {
                    stmt.for_each_declared(&mut |var| _ = (!named.contains(&var)).then(|| namer.name(var, vars)));
                    stmt.for_each_list(&mut |inner| namer.scoped(|namer| namer.list(inner, named, vars)));
                }),
            }
        }
    }

    fn function(&mut self, function: &Function, vars: &mut Vars) {
        self.scoped(|namer| {
            function.parameters.iter().for_each(|var| namer.name(*var, vars));
            // A variable that several scopes declare has one name, which has to be free in all of them.
            let (mut seen, mut named) = (FxHashSet::default(), FxHashSet::default());
            walk(&function.body, &mut |stmt| {
                stmt.for_each_declared(&mut |var| {
                    if !seen.insert(var) && named.insert(var) {
                        namer.name(var, vars);
                    }
                })
            });
            namer.list(&function.body, &named, vars);
        });
    }
}

/// Gives every variable its final name, such that none hides another or anything that the user's C++ refers to.
pub(crate) fn name_variables(program: &mut Program) {
    let mut namer = Namer::default();
    program.structs.keys().for_each(|name| namer.reserve(&identifier(name)));
    for body in program.bodies() {
        walk(body, &mut |stmt| {
            if let Stmt::Foreign(foreign) = stmt {
                let unbound = |word: &&str| foreign.bindings.iter().all(|binding| binding.name != *word);
                flowprobe_ir::identifiers(&foreign.code).filter(unbound).for_each(|word| namer.reserve(word));
            }
        });
    }
    let vars = &mut program.vars;
    let mut members = Namer::default();
    program
        .text
        .state_fields
        .iter()
        .flat_map(|field| flowprobe_ir::identifiers(field))
        .for_each(|word| members.reserve(word));
    program.state_vars.iter().for_each(|var| members.name(*var, vars));
    let globals = program.text.user_globals.iter().flat_map(|code| flowprobe_ir::identifiers(code));
    globals.for_each(|word| namer.reserve(word));
    vars.ids()
        .filter(|var| vars[*var].home == Home::Global)
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(|var| namer.name(var, vars));
    let workspaces = program.workspaces.iter().flat_map(|each| [&each.measure, &each.attach]);
    for function in [&program.init, &program.call, &program.exit].into_iter().chain(workspaces) {
        namer.function(function, vars);
    }
}
