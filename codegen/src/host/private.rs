//! Where threads would update a small array atomically, each sums into a copy of its own and adds that at the end.
//!
//! Whether the array is small, beside the number of iterations, is decided when the map runs. A thread that runs
//! the map alone needs neither a copy nor atomics.

use flowprobe_ir::Type;

use super::accumulate::only_reduced;
use crate::tree::{Allocate, Axis, Ex, Stmt, Update, VarId, Vars, walk, walk_mut};

/// Rewrites one thread's `body`. `iterations` estimates the whole map's.
pub(super) fn privatise(mut body: Vec<Stmt>, team: VarId, iterations: &Ex, vars: &mut Vars) -> Vec<Stmt> {
    for shared in only_reduced(&body, vars) {
        let mut in_loop = Vec::new();
        for repeat in body.iter().filter(|stmt| matches!(stmt, Stmt::For(_))) {
            walk(std::slice::from_ref(repeat), &mut |stmt| match stmt {
                Stmt::Update(update) if update.atomic && update.target.base() == Some(shared) => {
                    in_loop.push((**update).clone())
                }
                _ => {}
            });
        }
        let same_type = |update: &Update| vars[shared].ty.pointee() == Some(&update.ty);
        if let (Some(elements), true) = (vars[shared].elements.clone(), in_loop.iter().all(same_type))
            && let Some(update) = in_loop.pop()
        {
            let count = Ex::call("fp::private_elements", [team.into(), elements, iterations.clone()]);
            body = with_copy(body, (shared, update), team, count, vars);
        }
    }
    body
}

fn with_copy(
    mut body: Vec<Stmt>,
    (shared, update): (VarId, Update),
    team: VarId,
    elements: Ex,
    vars: &mut Vars,
) -> Vec<Stmt> {
    let name = vars[shared].name.clone();
    let own = vars.add(format!("{name}_own"), update.ty.pointer());
    let count = vars.add(format!("{name}_count"), Type::Int64);
    let contended = vars.add(format!("{name}_contended"), Type::Bool);
    let holder = vars.add(format!("{name}_memory"), Type::Opaque("fp::HostBuffer".into()));
    walk_mut(&mut body, &mut |stmt| {
        let Stmt::Update(update) = stmt else { return };
        if update.target.base() == Some(shared) {
            update.target = update.target.rewrite(&mut |part| (*part == Ex::Var(shared)).then_some(own.into()));
            let plain = Stmt::Update(Box::new(Update { atomic: false, ..(**update).clone() }));
            *stmt = Stmt::If(contended.into(), vec![stmt.clone()], vec![plain]);
        }
    });
    let identity = update.combine.reduction.map_or(Ex::Int(0), |op| op.identity(&update.ty));
    let [cleared, merged] = [(); 2].map(|()| vars.add("element", Type::Int64));
    let allocate =
        Allocate { name, pointer: own, holder, count: count.into(), alignment: 64, keep: false, pool: false };
    let clear = Stmt::repeat(
        Axis::upto(cleared, count.into()),
        vec![Stmt::Assign(Ex::from(own).at(cleared.into()), identity.clone())],
    );
    let with_others = Ex::binary(">", Ex::from(team).field("size"), Ex::Int(1));
    let before = [
        Stmt::Declare(count, Some(elements)),
        Stmt::Declare(contended, Some(Ex::binary("&&", with_others, Ex::unary("!", count.into())))),
        Stmt::Declare(holder, None),
        Stmt::Declare(own, Some(shared.into())),
        Stmt::If(count.into(), vec![Stmt::Allocate(Box::new(allocate)), clear], Vec::new()),
    ];
    let part = Ex::from(own).at(merged.into());
    let add =
        Stmt::Update(Box::new(Update { target: Ex::from(shared).at(merged.into()), value: part.clone(), ..update }));
    let merge = Stmt::repeat(
        Axis::upto(merged, count.into()),
        vec![Stmt::If(Ex::binary("!=", part, identity), vec![add], Vec::new())],
    );
    // The copy is the only way to the array from here on, so it overlaps nothing else.
    vars[own].unique = true;
    before.into_iter().chain(body).chain([merge]).collect()
}
