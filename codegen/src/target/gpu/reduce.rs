//! Keeps reductions from serialising on one address.
//!
//! Where many iterations update the same element, each thread first combines its own values in a register, then the
//! warp or the block combines its threads' values, and only that result is written atomically.

use flowprobe_ir::Type;

use super::block::is_common;
use super::nest::{Nest, Team};
use crate::analysis::alias::Arguments;
use crate::analysis::effects::Effects;
use crate::analysis::effects::overlap;
use crate::analysis::traps::may_trap;
use crate::loops::{Expr, Sharing, Stmt, Update, VarId, VarSet, Vars, walk, walk_mut};
use crate::names::type_name;
use crate::reduction::Reduction;

/// The runtime's function object for a reduction.
pub(super) fn operation(reduction: Reduction) -> String {
    match reduction {
        Reduction::And | Reduction::Or => format!("fp::gpu::Logical{reduction:?}"),
        _ => format!("fp::gpu::{reduction:?}"),
    }
}

/// Which threads share a target.
#[derive(Clone, Copy)]
pub(super) enum Gathering {
    Thread,
    Row,
    Block,
}

/// One thread's share of the updates of `target`.
struct Partial {
    var: VarId,
    value: Expr,
    target: Expr,
    /// How many loops, from the innermost, leave the target the same.
    depth: usize,
}

/// The reductions of one loop nest.
pub(super) struct Reductions {
    /// The nest's dimensions, innermost first.
    pub order: Vec<usize>,
    /// The dimensions along which any target stays the same.
    pub folded: Vec<usize>,
    partials: Vec<Partial>,
}

/// Tells which updates may be put off, and for how long.
struct Judge<'a> {
    nest: &'a Nest,
    team: Team,
    effects: Effects,
    /// What the body reads, or writes plainly.
    accessed: VarSet,
}

impl Judge<'_> {
    /// The dimensions along which the update's target stays the same.
    fn invariant_dimensions(&self, update: &Update, vars: &Vars) -> Vec<usize> {
        let mut is_fixed =
            matches!(update.target, Expr::Element(_)) && !self.effects.moves(&update.target, Arguments::Apart, vars);
        update.target.for_each_operand(&mut |part| is_fixed &= !may_trap(part));
        let is_unseen = update.target.base().is_some_and(|base| is_common(vars, base))
            && !overlap(&update.target.base().into_iter().collect(), &self.accessed, vars);
        if !(update.combine.sharing == Sharing::Atomic && update.combine.reduction.is_some() && is_fixed && is_unseen) {
            return Vec::new();
        }
        let all = 0..self.nest.dimensions.len();
        let moves =
            |at: &usize| update.target.mentions(&|var| self.nest.dimensions[*at].iter().any(|axis| axis.var == var));
        let invariant: Vec<usize> = all.clone().filter(|at| !moves(at)).collect();
        if self.team.is_of_blocks() && invariant.len() < all.len() { Vec::new() } else { invariant }
    }
}

impl Reductions {
    /// Makes the updates in `body` that can be put off add to partial results instead.
    pub fn find(nest: &Nest, team: Team, body: &mut [Stmt], vars: &mut Vars) -> Reductions {
        let effects = Effects::of(body);
        let judge = Judge { nest, team, accessed: &effects.reads | &effects.writes, effects };
        let mut votes = [0; 3];
        walk(body, &mut |stmt| {
            if let Stmt::Update(update) = stmt {
                judge.invariant_dimensions(update, vars).into_iter().for_each(|dimension| votes[dimension] += 1);
            }
        });
        let mut order: Vec<usize> = (0..nest.dimensions.len()).collect();
        order.sort_by_key(|dimension| -votes[*dimension]);

        let mut partials = Vec::new();
        walk_mut(body, &mut |stmt| {
            let Stmt::Update(update) = stmt else { return };
            let invariant = judge.invariant_dimensions(update, vars);
            let depth = order.iter().take_while(|dimension| invariant.contains(dimension)).count();
            let Some(reduction) = update.combine.reduction.filter(|_| depth > 0) else { return };
            let ty = format!("fp::gpu::Partial<{}, {}>", type_name(update.target.ty()), operation(reduction));
            let name = update.target.base().map(|base| vars[base].name.clone()).unwrap_or_default();
            let var = vars.add(format!("{name}_part"), Type::Opaque(ty.into()));
            partials.push(Partial { var, value: vars.value(var), target: update.target.clone(), depth });
            *stmt =
                Stmt::Eval(vars.value(var).method("add", Type::Void, [update.value.clone().cast(update.target.ty())]));
        });
        let deepest = partials.iter().map(|partial| partial.depth).max().unwrap_or(0);
        Reductions { folded: order[..deepest].to_vec(), order, partials }
    }

    /// Declares before `loops`, and writes after them, the partial results that last for `depth` loops.
    pub fn around(&mut self, depth: usize, gathering: Gathering, loops: Vec<Stmt>) -> Vec<Stmt> {
        let method = match gathering {
            Gathering::Thread => "write_by_thread",
            Gathering::Row => "write_by_row",
            Gathering::Block => "write_by_block",
        };
        let partials: Vec<Partial> = self.partials.extract_if(.., |partial| partial.depth == depth).collect();
        let before = partials.iter().map(|partial| Stmt::Declare(partial.var, None));
        let after = partials
            .iter()
            .map(|each| Stmt::Eval(each.value.clone().method(method, Type::Void, [each.target.clone().address()])));
        before.chain(loops).chain(after).collect()
    }
}
