//! Prints code that stands in the tree as a function of its own, and a call of it in its place.

use std::fmt::Display;
use std::mem::take;

use flowprobe_ir::Type;

use super::text::Text;
use super::{Printer, type_name};
use crate::tree::{Home, Outlined, Stmt, VarId, free_variables, walk, written_variables};

/// One printed function.
pub(super) struct Printed {
    pub text: Text,
    /// The first and last line of each site in `text`.
    pub sites: Vec<(u32, [u32; 2])>,
    /// For a part that can be compiled apart from the rest: its declaration, and how many of the functions before it
    /// are its own.
    pub apart: Option<(String, usize)>,
}

impl<'p> Printer<'p> {
    /// The variables that `body` needs from around it. Members of the state come in as `__state`.
    pub(super) fn captures(&self, body: &[Stmt]) -> Vec<VarId> {
        let (vars, mut free) = (&self.program.vars, free_variables(body, &self.program.vars));
        let mut needs_state = free.iter().any(|var| vars[*var].home == Home::State);
        walk(body, &mut |stmt| needs_state |= matches!(stmt, Stmt::Text(text) if text.contains("__state")));
        free.retain(|var| vars[*var].home == Home::Local);
        free.extend(needs_state.then_some(self.program.state));
        free.into_iter().collect()
    }

    /// `TYPE name`, with `__restrict__` on a pointer if no other of `among` can overlap it.
    pub(super) fn parameters(&self, among: &[VarId], passing: &dyn Fn(VarId) -> Passing) -> String {
        let vars = &self.program.vars;
        let apart = among.iter().all(|var| vars[*var].is_alone());
        let parameter = |id: &VarId| {
            let (var, ty) = (&vars[*id], type_name(&vars[*id].ty));
            let restrict = if apart && (var.unique || var.length.is_some()) { " __restrict__" } else { "" };
            match passing(*id) {
                _ if var.length.is_some() => format!("{ty}*{restrict} {}", var.name),
                Passing::Value => format!("{ty}{restrict} {}", var.name),
                Passing::Reference => format!("{ty}& {}", var.name),
                Passing::Copied => format!("{ty}& fp_{}", var.name),
            }
        };
        among.iter().map(parameter).collect::<Vec<_>>().join(", ")
    }

    /// Prints `head { ... }` as a function of its own, apart from the text at hand.
    pub(super) fn function(&mut self, head: impl Display, inside: impl FnOnce(&mut Self)) {
        let outer = (take(&mut self.out), take(&mut self.enclosing), take(&mut self.sites));
        self.braced(head, inside);
        let (text, sites) = (take(&mut self.out), take(&mut self.sites));
        self.functions.push(Printed { text, sites, apart: None });
        (self.out, self.enclosing, self.sites) = outer;
    }

    pub(super) fn outlined(&mut self, function: &'p Outlined) {
        let (vars, captures, written) =
            (&self.program.vars, self.captures(&function.body), written_variables(&function.body, &self.program.vars));
        let passing = |var: VarId| match &vars[var].ty {
            Type::Opaque(class) if class == "fp::Team" => Passing::Value,
            Type::Opaque(_) | Type::Struct(_) | Type::Vector(..) => Passing::Reference,
            _ if self.pointed_at.contains(&var) => Passing::Reference,
            _ if vars[var].length.is_some() || !written.contains(&var) => Passing::Value,
            _ if function.is_part => Passing::Copied,
            _ => Passing::Reference,
        };
        let copied: Vec<VarId> = captures.iter().copied().filter(|var| passing(*var) == Passing::Copied).collect();
        let wish = if function.is_part {
            format!("{}_{}", self.program.signature.name, function.name)
        } else {
            function.name.to_string()
        };
        let name = self.function_names.take(&wish);
        let head = format!("void {name}({})", self.parameters(&captures, &passing));
        let apart = function.is_part && !captures.contains(&self.program.state) && !self.sees_user_code(&function.body);
        let before = self.functions.len();
        // Inlining a function into its two calls, or a part into its whole, would only undo the division.
        self.function(format_args!("{}FP_NOINLINE {head}", if apart { "" } else { "static " }), |this| {
            copied
                .iter()
                .for_each(|var| this.line(format_args!("{} = fp_{};", vars.declarator(*var), vars[*var].name)));
            this.list(&function.body);
            copied.iter().for_each(|var| this.line(format_args!("fp_{0} = {0};", vars[*var].name)));
        });
        if let [own @ .., last] = &mut self.functions[before..] {
            last.apart = apart.then_some((head, own.len()));
        }
        let arguments: Vec<&str> = captures.iter().map(|var| vars[*var].name.as_str()).collect();
        self.line(format_args!("{name}({});", arguments.join(", ")));
    }

    /// All of the user's own C++ stays in the main unit, and so does whatever may refer to it.
    fn sees_user_code(&self, body: &[Stmt]) -> bool {
        let mut found = self.program.has_user_definitions;
        walk(body, &mut |stmt| found |= matches!(stmt, Stmt::Foreign(_)));
        found
    }
}

/// How a variable gets into a function.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Passing {
    Value,
    Reference,
    /// By reference, but the function works on a copy, which can stay in a register.
    Copied,
}
