//! Makes an update of each sum that a loop spells out as a load, some additions and a store.
//!
//! The load gives zero instead, and the store adds. Later passes may then regroup the sum, and give it threads and lanes.

use rustc_hash::FxHashMap;

use crate::analysis::access::{self, How};
use crate::analysis::alias::Arguments;
use crate::analysis::effects::Effects;
use crate::edit::sequence::{Item, Sequence};
use crate::loops::{Around, Binary, Combine, Expr, Op, Program, Sharing, Stmt, VarId, any, walk};
use crate::reduction::Reduction;

/// A load lies at most so many statements before its store.
const MOST_BETWEEN: usize = 64;

pub fn run(program: &mut Program) {
    if program.device.is_some() || program.is_strict {
        return;
    }
    program.with_versions(&mut |program, body, around| {
        let mut reads = Reads::default();
        walk(body, &mut |stmt| {
            if let Stmt::Site(site, _) = stmt {
                program.sites[*site].for_each_shown(&mut |var| *reads.entry(var).or_default() += 1);
            }
            access::of_statement(stmt, &mut |own| {
                *reads.entry(own.var).or_default() += u32::from(!matches!(own.how, How::Write))
            });
        });
        find_loops(program, body, around, &reads);
    });
}

type Reads = FxHashMap<VarId, u32>;

/// Only the innermost loops matter.
fn find_loops(program: &mut Program, body: &mut [Stmt], around: Around, reads: &Reads) {
    for stmt in body {
        let inside = around.inside(stmt);
        match stmt {
            Stmt::For(own) if !own.axis.is_short() && !any(&own.body, &Stmt::is_loop) => {
                let mut effects = Effects::of(&own.body);
                effects.declared.insert(own.axis.var);
                list(program, &mut own.body, around, &Loop { effects, reads });
            }
            _ => stmt.for_each_list_mut(&mut |inner| find_loops(program, inner, inside, reads)),
        }
    }
}

struct Loop<'r> {
    effects: Effects,
    /// How often the call reads each variable.
    reads: &'r Reads,
}

fn list(program: &mut Program, body: &mut Vec<Stmt>, around: Around, own: &Loop<'_>) {
    let mut sequence = Sequence::take(body, around.site);
    for at in 0..sequence.items.len() {
        let (before, [item, ..]) = sequence.items.split_at_mut(at) else { continue };
        item.stmt.for_each_list_mut(&mut |inner| list(program, inner, around, own));
        let Stmt::Assign(target, value) = &mut item.stmt else { continue };
        let (ty, vars) = (target.ty().clone(), &program.vars);
        let is_fixed =
            matches!(target, Expr::Var(..) | Expr::Element(_)) && !own.effects.moves(target, Arguments::Apart, vars);
        let is_number = (ty.is_float() || ty.is_integer()) && Reduction::Sum.regroups(&ty);
        if is_fixed && is_number && (Tracer { target, program, reads: own.reads }).clear(value, before, MOST_BETWEEN) {
            let [old, new] = ["old", "value"].map(|name| program.vars.add(name, ty.clone()));
            let result = Expr::binary(Binary::Add, program.vars.value(old), program.vars.value(new)).cast(&ty);
            let combine = Combine { old, new, result, reduction: Some(Reduction::Sum), sharing: Sharing::Undecided };
            let name = target.base().map(|var| program.vars[var].name.clone()).unwrap_or_default();
            program.sites.remark(around.site, "totals", "a sum is spelled out, and may be regrouped", &name);
            item.stmt = Stmt::update(target.clone(), value.clone(), combine);
        }
    }
    Sequence::restore(&mut sequence.items.into_iter(), body);
}

struct Tracer<'t> {
    target: &'t Expr,
    program: &'t Program,
    reads: &'t Reads,
}

impl Tracer<'_> {
    /// Looks for the target among the terms of `sum`, whose statement follows `before`, and puts zero in its place.
    fn clear(&self, sum: &mut Expr, before: &mut [Item], reach: usize) -> bool {
        let ty = self.target.ty();
        if sum == self.target {
            // Adding this zero changes nothing, so the compiler leaves it out.
            *sum = if ty.is_float() { Expr::real(-0.0) } else { Expr::Int(0) }.cast(ty);
            return true;
        }
        match (&*sum, sum.as_binary()) {
            _ if sum.ty() != ty => false,
            (_, Some((op @ (Binary::Add | Binary::Sub), a, b))) => {
                let [mut a, mut b] = [a.clone(), b.clone()];
                let found =
                    self.clear(&mut a, before, reach) || (op == Binary::Add && self.clear(&mut b, before, reach));
                *sum = Expr::apply(Op::Binary(op), ty.clone(), [a, b]);
                found
            }
            (Expr::Var(var, _), _) if self.reads[var] == 1 && self.program.vars[*var].is_plain() => {
                self.clear_in_source(*var, before, reach)
            }
            _ => false,
        }
    }

    fn clear_in_source(&self, var: VarId, before: &mut [Item], reach: usize) -> bool {
        let disturbs = |item: &Item| {
            matches!(item.stmt, Stmt::Label(_))
                || item.effects.is_opaque
                || item.effects.affect(self.target, Arguments::MayOverlap, &self.program.vars)
        };
        let sets = |item: &Item| item.effects.changes(var) || item.effects.declared.contains(&var);
        let Some(gap) = before.iter().rev().take(reach).position(|item| disturbs(item) || sets(item)) else {
            return false;
        };
        let (earlier, [source, ..]) = before.split_at_mut(before.len() - 1 - gap) else { return false };
        match &mut source.stmt {
            Stmt::Assign(Expr::Var(own, _), value) | Stmt::Declare(own, Some(value)) if *own == var => {
                !self.target.mentions(&|found| found == var) && self.clear(value, earlier, reach - gap - 1)
            }
            _ => false,
        }
    }
}
