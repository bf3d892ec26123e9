//! The variables and types of the symbols that a graph's edges and loop headers assign.

use flowprobe_ir::{BinaryOp, BlockKind, Expr as Syntax, Name, Names, Region, Statement, Type, UnaryOp};
use indexmap::{IndexMap, IndexSet};

use super::Lowerer;
use super::expression::Mode;
use super::symbols::held;
use super::value::{Inferred, Value};
use crate::loops::{Expr, Stmt, VarId};

/// All the assignments of one graph, and the symbols that they are for.
pub struct Assignments<'g> {
    all: Vec<(&'g Name, &'g Syntax)>,
    /// Each with its value on entry, if it has one.
    symbols: Vec<(Name, VarId, Option<Value>)>,
    /// Those whose type the graph does not give, with what is known of it so far.
    untyped: IndexMap<Name, (VarId, Option<Inferred>)>,
}

impl<'g> Lowerer<'g> {
    /// Gives each of the `assigned` symbols a variable.
    pub(super) fn assigned_symbols(&mut self, assigned: IndexSet<Name>) -> Assignments<'g> {
        let sdfg = self.frame.sdfg;
        let mut found = Assignments { all: Vec::new(), symbols: Vec::new(), untyped: IndexMap::new() };
        sdfg.body.for_each_region(&mut |region| collect(region, &mut found.all));
        let falling: Names =
            found.all.iter().filter(|(_, value)| may_fall(value)).map(|(name, _)| (*name).clone()).collect();
        for name in assigned.into_iter().filter(|name| !sdfg.data.contains_key(name)) {
            let given = self.frame.symbols.get(&name).cloned();
            let ty = match given.as_ref().map(|value| &value.ty).or(sdfg.symbols.get(&name)) {
                // DaCe's front end gives a counter the type of its bounds, even if it has to end at -1.
                Some(ty) if ty.is_unsigned() && falling.contains(&name) => Some(Type::Int64),
                declared => declared.cloned(),
            };
            let (var, value) = self.symbol_variable(&name, ty.clone().unwrap_or(Type::Bool));
            found.untyped.extend(ty.is_none().then(|| (name.clone(), (var, None))));
            self.frame.symbols.define(&name, value);
            self.frame.symbols.assigned.insert(name.clone());
            found.symbols.push((name, var, given));
        }
        found
    }

    /// Settles the symbols' types, for which the graph's containers have to be in scope, and declares them.
    pub(super) fn declare_symbols(&mut self, mut found: Assignments<'g>) -> Vec<Stmt> {
        self.infer_types(&mut found);
        let is_load = |value: &Syntax| {
            matches!(value, Syntax::Index(..)) || matches!(value, Syntax::Name(name) if self.is_data(name))
        };
        let computed: Names =
            found.all.iter().filter(|(_, value)| !is_load(value)).map(|(name, _)| (*name).clone()).collect();
        let mut declarations = Vec::new();
        for (name, var, given) in found.symbols {
            let Some(mut symbol) = self.frame.symbols.get(&name).cloned() else { continue };
            // An `int32` that only ever holds a loaded element stays in 32 bits, so that its loop vectorises as well.
            if symbol.is_wide() && given.is_none() && !computed.contains(&name) {
                self.program.vars[var].ty = Type::Int32;
                symbol = self.program.vars.value(var).into();
                self.frame.symbols.define(&name, symbol.clone());
            }
            let zero = || Expr::zero(symbol.ex.ty().clone());
            declarations.push(Stmt::Declare(var, Some(given.map_or_else(zero, |given| given.stored_in(&symbol)))));
        }
        declarations
    }

    /// Widens each untyped symbol until it holds everything that is assigned to it.
    fn infer_types(&mut self, Assignments { all, untyped, .. }: &mut Assignments<'g>) {
        let mut changed = !untyped.is_empty();
        while std::mem::take(&mut changed) {
            for (name, syntax) in all.iter() {
                let Some((var, known)) = untyped.get_mut(*name) else { continue };
                // An error is reported where the assignment is lowered, with its place.
                let Ok(mut value) = self.value(syntax, Mode::Control) else { continue };
                if value.ty == Type::Int32 && grows_fast(syntax, name) {
                    value = value.cast(&Type::Int64);
                }
                let is_new = known.is_none();
                let known = known.get_or_insert_with(|| Inferred::starting_with(&value, &Type::Int32));
                if known.widen(&value) || is_new {
                    self.program.vars[*var].ty = held(&known.ty);
                    self.frame.symbols.define(name, Value { ex: self.program.vars.value(*var), ty: known.ty.clone() });
                    changed = true;
                }
            }
        }
    }
}

/// Whether `value` is a plain difference, and so may be negative although no name in it is.
fn may_fall(value: &Syntax) -> bool {
    match value {
        Syntax::Int(literal) => *literal < 0,
        Syntax::Unary(UnaryOp::Negate, _) | Syntax::Binary(BinaryOp::Sub, _) => true,
        Syntax::Binary(BinaryOp::Add, operands) => operands.iter().any(may_fall),
        _ => false,
    }
}

/// Whether `value` multiplies the symbol that it is assigned to, which then soon needs all that Python would give it.
fn grows_fast(value: &Syntax, name: &Name) -> bool {
    let mut found = false;
    value.walk(&mut |part| {
        found |= matches!(part, Syntax::Binary(BinaryOp::Mul | BinaryOp::Pow, _)) && part.mentions(|read| read == name)
    });
    found
}

fn collect<'g>(region: &'g Region, out: &mut Vec<(&'g Name, &'g Syntax)>) {
    for (_, block) in region.graph.nodes() {
        let BlockKind::Loop(repeat) = &block.kind else { continue };
        for statement in repeat.init.iter().chain(&repeat.update) {
            if let Statement::Assign { targets, value } = statement
                && let [Syntax::Name(name)] = targets.as_slice()
            {
                out.push((name, value));
            }
        }
    }
    out.extend(region.graph.edges().flat_map(|edge| edge.weight.assignments.iter().map(|(name, value)| (name, value))));
}
