//! Where every iteration of a loop updates the same element, the loop sums into a variable and updates it once.
//!
//! Applied from the innermost loop outwards, this leaves one atomic update for each thread, and a loop that vectorises.

use flowprobe_ir::Type;

use crate::analysis::alias::{self, Arguments};
use crate::analysis::dependence::only_reduced;
use crate::analysis::effects::{Effects, mixes_arguments};
use crate::analysis::ordered::order_shows;
use crate::loops::{
    Binary, Expr, For, Hint, Program, Sharing, SiteId, Stmt, Update, VarId, Vars, any, jumps_out, walk, walk_mut,
};
use crate::reduction::Reduction;
use crate::site::Context;

/// The variable that stands in for the target of `update`.
struct Total {
    var: VarId,
    reduction: Reduction,
    update: Update,
}

pub fn run(program: &mut Program) {
    program.bottom_up(&mut |program, stmt, around| {
        let Stmt::For(repeat) = stmt else { return };
        if around.context != Context::Device
            && repeat.declares
            && any(&repeat.body, &|own| matches!(own, Stmt::Update(_)))
        {
            let totals = redirect(program, repeat, around.site);
            if !totals.is_empty() {
                *stmt = with_totals(stmt.take(), totals, program);
            }
        }
    });
}

/// Makes the updates of elements that stay the same go to new variables.
fn redirect(program: &mut Program, repeat: &mut For, site: SiteId) -> Vec<Total> {
    let Program { vars, sites, apart, is_strict, .. } = program;
    let mut effects = Effects::of(&repeat.body);
    effects.declared.insert(repeat.axis.var);
    let reduced = if jumps_out(&repeat.body) { Vec::new() } else { only_reduced(&repeat.body, &effects, vars) };
    // What a loop that runs in order reads through one argument, it may just have written through another.
    let is_mixed = !repeat.independent && mixes_arguments(&effects, vars);
    let needs_test = |target: &Expr, vars: &Vars| {
        let is_argument = target.base().is_some_and(|memory| alias::is_argument(memory, vars));
        is_mixed && (is_argument || effects.moves(target, Arguments::MayOverlap, vars))
    };
    let apart = apart.as_ref().and_then(|apart| apart.of(effects.all()));
    let mut totals: Vec<Total> = Vec::new();
    walk(&repeat.body, &mut |stmt| {
        let Stmt::Update(update) = stmt else { return };
        let Some(memory) = update.target.base() else { return };
        if effects.moves(&update.target, Arguments::Apart, vars)
            || totals.iter().any(|own| own.update.target == update.target)
        {
            return;
        }
        let name = vars[memory].name.clone();
        let is_safe = (apart.is_some() || !needs_test(&update.target, vars))
            && !(*is_strict && order_shows(&update.combine, update.target.ty()));
        match reduced.iter().find(|(own, _)| *own == memory && is_safe) {
            Some((_, reduction)) => {
                sites.remark(site, "sums", "an element is summed in a variable", &name);
                let var = vars.add(format!("{name}_part"), update.target.ty().clone());
                totals.push(Total { var, reduction: *reduction, update: (**update).clone() });
            }
            None => {
                sites.remark(site, "sums", "an element stays in memory, since the order of its updates may show", &name)
            }
        }
    });
    let test = apart
        .filter(|_| totals.iter().any(|total| needs_test(&total.update.target, vars)))
        .map(|apart| vars.value(apart));
    if repeat.hint.is_none() && !totals.is_empty() && has_lanes(repeat, &totals, &effects) {
        repeat.hint =
            Some(Hint::Lanes(totals.iter().map(|total| (total.reduction, total.var)).collect(), test.clone()));
    }
    walk_mut(&mut repeat.body, &mut |stmt| {
        let Stmt::Update(update) = stmt else { return };
        let Some(total) = totals.iter_mut().find(|total| total.update.target == update.target) else { return };
        if update.combine.sharing == Sharing::Atomic {
            total.update.combine.sharing = Sharing::Atomic;
        }
        let own = Stmt::update(vars.value(total.var), update.value.clone(), update.combine.with(Sharing::Alone));
        *stmt = match &test {
            Some(test) => Stmt::If(test.clone(), vec![own], vec![stmt.take()]),
            None => own,
        };
    });
    totals
}

/// Whether the loop is straight code that carries nothing but its totals from one iteration to the next.
fn has_lanes(repeat: &For, totals: &[Total], effects: &Effects) -> bool {
    let is_other = |stmt: &Stmt| match stmt {
        Stmt::Update(update) => totals.iter().all(|total| total.update.target != update.target),
        Stmt::Assign(target, _) if target.as_var().is_some_and(|var| effects.declared.contains(&var)) => false,
        Stmt::Assign(target, _) => !repeat.independent || !target.mentions(&|var| var == repeat.axis.var),
        Stmt::Declare(..) | Stmt::Site(..) | Stmt::Block(_) | Stmt::If(..) => {
            stmt.has(&|part| part.conduct().is_some_and(|conduct| conduct != crate::loops::Conduct::Pure))
        }
        _ => true,
    };
    let is_plain = |ty: &Type| !ty.is_complex() && *ty != Type::Bool;
    totals.iter().all(|total| is_plain(total.update.target.ty()))
        && repeat.test.is_some()
        && !effects.is_opaque
        && !any(&repeat.body, &is_other)
}

fn with_totals(repeat: Stmt, totals: Vec<Total>, program: &Program) -> Stmt {
    let (mut before, mut after) = (Vec::new(), Vec::new());
    for Total { var, reduction, update } in totals {
        let (value, neutral) = (program.vars.value(var), reduction.neutral(update.target.ty()));
        before.push(Stmt::Declare(var, Some(neutral.clone())));
        // A loop that updated nothing must not touch the element, which may not even exist.
        let has_changed = Expr::binary(Binary::Ne, value.clone(), neutral);
        after.push(Stmt::when(has_changed, vec![Stmt::update(update.target, value, update.combine)]));
    }
    Stmt::Block(before.into_iter().chain([repeat]).chain(after).collect())
}
