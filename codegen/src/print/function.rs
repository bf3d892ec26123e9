//! Prints code that stands in the tree as a function of its own, and a call of it in its place.

use std::fmt::Display;
use std::mem::take;

use flowprobe_ir::Type;

use super::Printer;
use super::text::Text;
use crate::names::type_name;
use crate::tree::{Home, Outlined, Passing, Stmt, VarId, free_variables, walk};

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
        walk(body, &mut |stmt| match stmt {
            Stmt::Text(text) => needs_state |= text.contains("__state"),
            Stmt::Outlined(inner) => free.extend(self.conventions.functions[&inner.name].apart),
            _ => {}
        });
        free.retain(|var| vars[*var].home == Home::Local);
        free.extend(needs_state.then_some(self.program.state));
        free.into_iter().collect()
    }

    /// `TYPE name` for each.
    pub(super) fn parameters(&self, among: &[VarId], passing: &dyn Fn(VarId) -> Passing) -> String {
        let parameter = |id: &VarId| {
            let var = &self.program.vars[*id];
            let ty = type_name(&var.ty) + if var.length.is_some() { "*" } else { "" };
            match passing(*id) {
                Passing::Value => format!("{ty} {}", var.name),
                Passing::Restrict => format!("{ty} __restrict__ {}", var.name),
                Passing::RestrictIfApart => format!("fp::RestrictIf<fp_apart, {ty}> {}", var.name),
                Passing::Reference => format!("{ty}& {}", var.name),
                Passing::Copied => format!("{ty}& fp_{}", var.name),
            }
        };
        among.iter().map(parameter).collect::<Vec<_>>().join(", ")
    }

    /// Prints `head { ... }` as a function of its own, apart from the text at hand.
    pub(super) fn function(&mut self, head: impl Display, inside: impl FnOnce(&mut Self)) {
        let outer = (take(&mut self.out), take(&mut self.enclosing), take(&mut self.sites));
        self.out.set_site(outer.0.site());
        self.braced(head, inside);
        self.out.set_site(None);
        let (text, sites) = (take(&mut self.out), take(&mut self.sites));
        self.functions.push(Printed { text, sites, apart: None });
        (self.out, self.enclosing, self.sites) = outer;
    }

    pub(super) fn outlined(&mut self, function: &'p Outlined) {
        let (vars, convention) = (&self.program.vars, &self.conventions.functions[&function.name]);
        let mut captures = self.captures(&function.body);
        let flag = captures.iter().position(|var| Some(*var) == convention.apart).map(|at| captures.remove(at));
        let passing = |var: VarId| match &vars[var].ty {
            Type::Opaque(class) if class == "fp::Team" => Passing::Value,
            Type::Opaque(_) | Type::Struct(_) | Type::Vector(..) if vars[var].length.is_none() => Passing::Reference,
            _ => convention.parameters.get(&var).copied().unwrap_or(Passing::Value),
        };
        let copied: Vec<VarId> = captures.iter().copied().filter(|var| passing(*var) == Passing::Copied).collect();
        let wish = if function.is_part {
            format!("{}_{}", self.program.signature.name, function.name)
        } else {
            function.name.to_string()
        };
        let name = self.function_names.take(&wish);
        let head = format!("void {name}({})", self.parameters(&captures, &passing));
        let template = if convention.apart.is_some() { "template <bool fp_apart> " } else { "" };
        let apart =
            convention.is_large && !captures.contains(&self.program.state) && !self.sees_user_code(&function.body);
        let before = self.functions.len();
        // Inlining a function into its two calls, or a part into its whole, would only undo the division.
        self.function(format_args!("{template}{}FP_NOINLINE {head}", if apart { "" } else { "static " }), |this| {
            flag.iter().for_each(|flag| this.line(format_args!("constexpr {} = fp_apart;", vars.declarator(*flag))));
            copied
                .iter()
                .for_each(|var| this.line(format_args!("{} = fp_{};", vars.declarator(*var), vars[*var].name)));
            this.list(&function.body);
            copied.iter().for_each(|var| this.line(format_args!("fp_{0} = {0};", vars[*var].name)));
        });
        if let [own @ .., last] = &mut self.functions[before..] {
            last.apart = apart.then(|| (format!("{template}{head}"), own.len()));
            convention.apart.iter().for_each(|_| last.text.line(format_args!("FP_BOTH_VERSIONS({name})")));
        }
        let arguments: Vec<&str> = captures.iter().map(|var| vars[*var].name.as_str()).collect();
        match convention.apart {
            Some(flag) => self.line(format_args!(
                "({} ? {name}<true> : {name}<false>)({});",
                vars[flag].name,
                arguments.join(", ")
            )),
            None => self.line(format_args!("{name}({});", arguments.join(", "))),
        }
    }

    /// All of the user's own C++ stays in the main unit, and so does whatever may refer to it.
    fn sees_user_code(&self, body: &[Stmt]) -> bool {
        let mut found = self.program.has_user_definitions;
        walk(body, &mut |stmt| found |= matches!(stmt, Stmt::Foreign(_)));
        found
    }
}
