//! Prints code that stands in the tree as a function of its own, and a call of it in its place.

use flowprobe_ir::Type;

use super::text::Text;
use super::{Printer, type_name};
use crate::tree::{Home, Outlined, Stmt, VarId, free_variables, walk, written_variables};

/// One printed function.
pub(super) struct Printed {
    /// The declaration, without a semicolon or `static`.
    pub head: String,
    pub text: Text,
    /// The first and last line of each site in `text`.
    pub sites: Vec<(u32, [u32; 2])>,
    /// Whether it holds or can see the user's own C++.
    pub has_user_code: bool,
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
    pub(super) fn parameters(&self, among: &[VarId], by_reference: &dyn Fn(VarId) -> bool) -> String {
        let vars = &self.program.vars;
        let apart = among.iter().all(|var| vars[*var].is_alone());
        let parameter = |id: &VarId| {
            let var = &vars[*id];
            let restrict = if apart && (var.unique || var.length.is_some()) { " __restrict__" } else { "" };
            match var.length {
                Some(_) => format!("{}*{restrict} {}", type_name(&var.ty), var.name),
                None if by_reference(*id) => format!("{}& {}", type_name(&var.ty), var.name),
                None => format!("{}{restrict} {}", type_name(&var.ty), var.name),
            }
        };
        among.iter().map(parameter).collect::<Vec<_>>().join(", ")
    }

    /// Prints `head { ... }` as a function of its own, apart from the text at hand.
    pub(super) fn function(&mut self, prefix: &str, head: String, has_user_code: bool, inside: impl FnOnce(&mut Self)) {
        let outer =
            (std::mem::take(&mut self.out), std::mem::take(&mut self.enclosing), std::mem::take(&mut self.sites));
        self.braced(format_args!("{prefix}{head}"), inside);
        let (text, sites) = (std::mem::take(&mut self.out), std::mem::take(&mut self.sites));
        self.functions.push(Printed { head, text, sites, has_user_code });
        (self.out, self.enclosing, self.sites) = outer;
    }

    pub(super) fn outlined(&mut self, function: &'p Outlined) {
        let (vars, captures, written) =
            (&self.program.vars, self.captures(&function.body), written_variables(&function.body));
        let is_object = |var: VarId| {
            matches!(&vars[var].ty, Type::Opaque(class) if class != "fp::Team")
                || matches!(vars[var].ty, Type::Struct(_) | Type::Vector(..))
        };
        let parameters = self.parameters(&captures, &|var| written.contains(&var) || is_object(var));
        let name = self.function_names.take(&format!("map_{}", function.name));
        let mut has_user_code = captures.contains(&self.program.state);
        walk(&function.body, &mut |stmt| has_user_code |= matches!(stmt, Stmt::Foreign(_)));
        self.function("static ", format!("void {name}({parameters})"), has_user_code, |this| this.list(&function.body));
        let arguments: Vec<&str> = captures.iter().map(|var| vars[*var].name.as_str()).collect();
        self.line(format_args!("{name}({});", arguments.join(", ")));
    }
}
