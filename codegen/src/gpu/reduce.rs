//! Keeps reductions from serialising on one address.
//!
//! Where many iterations update the same element, each thread first combines its own values in a register, then the
//! warp or the block combines its threads' values, and only that result is written atomically.

use flowprobe_ir::Type;
use indexmap::IndexSet;

use super::block::is_common;
use super::bounds::Locals;
use super::effects::{Effects, overlap};
use super::nest::{Nest, Team};
use crate::tree::{Ex, Reduction, Stmt, Update, VarId, Vars, walk, walk_mut};
use crate::type_name;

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
    target: Ex,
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
    locals: Locals,
    /// What the body reads, or writes plainly.
    accessed: IndexSet<VarId>,
}

impl Judge<'_> {
    /// The dimensions along which the update's target stays the same.
    fn invariant_dimensions(&self, update: &Update, vars: &Vars) -> Vec<usize> {
        let Ex::Index(parts) = &update.target else { return Vec::new() };
        let is_fixed = !parts.iter().any(|part| self.locals.varies(part));
        let is_unseen = update.target.base().is_some_and(|base| is_common(vars, base))
            && !overlap(&update.target.base().into_iter().collect(), &self.accessed, vars);
        if !(update.atomic && update.combine.reduction.is_some() && update.ty.is_number() && is_fixed && is_unseen) {
            return Vec::new();
        }
        let all = 0..self.nest.dimensions.len();
        let moves =
            |at: &usize| update.target.mentions(&|var| self.nest.dimensions[*at].iter().any(|axis| axis.var == var));
        let invariant: Vec<usize> = all.clone().filter(|at| !moves(at)).collect();
        if self.team == Team::Blocks && invariant.len() < all.len() { Vec::new() } else { invariant }
    }
}

impl Reductions {
    /// Makes the updates in `body` that can be put off add to partial results instead.
    pub fn find(nest: &Nest, team: Team, body: &mut [Stmt], vars: &mut Vars) -> Reductions {
        let Effects { reads, writes, .. } = Effects::of(body, vars);
        let judge = Judge { nest, team, locals: Locals::of(&[], body), accessed: &reads | &writes };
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
            let ty = format!("fp::gpu::Partial<{}, {}>", type_name(&update.ty), operation(reduction));
            let name = update.target.base().map(|base| vars[base].name.clone()).unwrap_or_default();
            let var = vars.add(format!("{name}_part"), Type::Opaque(ty.into()));
            partials.push(Partial { var, target: update.target.clone(), depth });
            *stmt = Stmt::Eval(Ex::from(var).method("add", [update.value.clone().cast(update.ty.clone())]));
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
        let after =
            partials.iter().map(|each| Stmt::Eval(Ex::from(each.var).method(method, [each.target.clone().address()])));
        before.chain(loops).chain(after).collect()
    }
}
