//! Where threads would update a small array atomically, each sums into a copy of its own and adds that at the end.
//!
//! Whether the array is small, beside the number of iterations, is decided when the map runs. A thread that runs
//! the map alone needs neither a copy nor atomics.

use flowprobe_ir::{Storage, Type};

use crate::analysis::affine::normal;
use crate::analysis::alias::{self, Arguments};
use crate::analysis::dependence::only_reduced;
use crate::analysis::effects::Effects;
use crate::analysis::traps::may_trap;
use crate::loops::{
    Allocate, Axis, Binary, Combine, Conduct, Expr, Program, Sharing, Stmt, Update, VarId, Vars, walk, walk_mut,
};
use crate::reduction::Reduction;

pub fn run(program: &mut Program) {
    program.top_down(&mut |program, stmt, around| {
        let Stmt::Parallel(parallel) = stmt else { return };
        let (team, Some(iterations)) = (program.vars.value(parallel.team), parallel.iterations.clone()) else { return };
        let mut inside = &mut parallel.body;
        while let [Stmt::Site(..)] = &inside[..] {
            let Stmt::Site(_, inner) = &mut inside[0] else { return };
            inside = inner;
        }
        if let [Stmt::Outlined(function)] = &mut inside[..] {
            let atomics = atomics_in_loops(&function.body);
            if atomics.is_empty() {
                return;
            }
            let effects = Effects::of(&function.body);
            for (shared, reduction) in only_reduced(&function.body, &effects, &program.vars) {
                let Some(update) = atomics.iter().find(|update| update.target.base() == Some(shared)) else { continue };
                let remark = match elements(&function.body, shared, &effects, &program.vars) {
                    Some(elements) => {
                        let arguments = [team.clone(), elements, iterations.clone()];
                        let count = Expr::call("fp::private_elements", Conduct::Pure, Type::Int64, arguments);
                        let copy = PrivateCopy { shared, reduction, combine: update.combine.clone(), count };
                        copy.wrap(&mut function.body, &team, &mut program.vars);
                        "each thread sums into its own copy of an array, if that is small"
                    }
                    None => "threads share an array, since it is not dense or its size is not known",
                };
                program.sites.remark(around.site, "private", remark, &program.vars[shared].name);
            }
        }
    });
}

fn atomics_in_loops(body: &[Stmt]) -> Vec<Update> {
    let mut found = Vec::new();
    for stmt in body {
        match stmt {
            Stmt::For(repeat) => walk(&repeat.body, &mut |inner| match inner {
                Stmt::Update(update) if update.combine.sharing == Sharing::Atomic => found.push((**update).clone()),
                _ => {}
            }),
            Stmt::Block(inner) => found.extend(atomics_in_loops(inner)),
            _ => {}
        }
    }
    found
}

/// How many consecutive elements from `shared` on hold all that `body` updates there.
fn elements(body: &[Stmt], shared: VarId, effects: &Effects, vars: &Vars) -> Option<Expr> {
    let size = |target: &Expr| {
        let Expr::Element(element) = target else { return None };
        let whole = std::iter::successors(Some(&**element), |inner| inner.buffer.origin()).last()?;
        let is_plain = whole.buffer.start == vars.value(shared) && target.ty() == vars[shared].element();
        let count = Expr::product(whole.buffer.extents.iter().cloned().collect::<Option<Vec<_>>>()?);
        (is_plain && alias::is_dense(&whole.buffer)).then(|| normal(&count))
    };
    let mut sizes = Vec::new();
    walk(body, &mut |stmt| match stmt {
        Stmt::Update(update) if update.target.base() == Some(shared) => sizes.push(size(&update.target)),
        _ => {}
    });
    sizes.dedup();
    let [Some(count)] = &sizes[..] else { return None };
    let is_known = |expr: &Expr| !effects.affect(expr, Arguments::MayOverlap, vars) && !may_trap(expr);
    (is_known(count) && is_known(&vars.value(shared))).then(|| count.clone())
}

struct PrivateCopy {
    shared: VarId,
    reduction: Reduction,
    combine: Combine,
    /// Its size, which is 0 where none is worth making.
    count: Expr,
}

impl PrivateCopy {
    fn wrap(self, body: &mut Vec<Stmt>, team: &Expr, vars: &mut Vars) {
        let (name, ty) = (vars[self.shared].name.clone(), vars[self.shared].element().clone());
        // The copy is the only way to the array from here on, so it overlaps nothing else.
        let pointer = vars.add_memory(format!("{name}_own"), &ty, Storage::Heap);
        let (size, flag) =
            (vars.add(format!("{name}_count"), Type::Int64), vars.add(format!("{name}_contended"), Type::Bool));
        let holder = Allocate::holder(&name, vars);
        let [shared, own, count, contended] = [self.shared, pointer, size, flag].map(|var| vars.value(var));
        walk_mut(body, &mut |stmt| {
            let Stmt::Update(update) = stmt else { return };
            if update.target.base() == Some(self.shared) {
                update.target = update.target.with(self.shared, &own);
                let plain =
                    Stmt::update(update.target.clone(), update.value.clone(), update.combine.with(Sharing::Alone));
                *stmt = Stmt::If(contended.clone(), vec![stmt.take()], vec![plain]);
            }
        });
        let neutral = self.reduction.neutral(&ty);
        let [cleared, merged] = [(); 2].map(|()| Axis::upto(vars.add("element", Type::Int64), count.clone()));
        let clear = vec![Stmt::Assign(own.clone().at(cleared.counter()), neutral.clone())];
        let with_others = Expr::binary(Binary::Gt, team.clone().field("size", Type::Int64), Expr::Int(1));
        let before = [
            Stmt::Declare(size, Some(self.count)),
            Stmt::Declare(flag, Some(Expr::binary(Binary::And, with_others, !count.clone()))),
            Stmt::Declare(holder, None),
            Stmt::Declare(pointer, Some(shared.clone())),
            Stmt::when(
                count.clone(),
                vec![Allocate::new(&name, pointer, holder, count).into(), Stmt::repeat(cleared, clear)],
            ),
        ];
        let part = own.at(merged.counter());
        let add = Stmt::update(shared.at(merged.counter()), part.clone(), self.combine);
        body.splice(0..0, before);
        body.push(Stmt::repeat(merged, vec![Stmt::when(Expr::binary(Binary::Ne, part, neutral), vec![add])]));
    }
}
