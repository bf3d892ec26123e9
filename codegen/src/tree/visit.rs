//! The only code that has to know every statement's children, expressions and declarations.

use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use super::{Ex, Home, LabelId, Stmt, VarId, Vars};

/// Writes one traversal for both shared and mutable access.
macro_rules! traversals {
    ($lists:ident, $expressions:ident, $iter:ident, $site:ident $(, $mutable:tt)?) => {
        /// Calls `visit` on each statement list directly inside this statement.
        pub fn $lists<'a>(&'a $($mutable)? self, visit: &mut dyn FnMut(&'a $($mutable)? Vec<Stmt>)) {
            match self {
                Stmt::Block(body) | Stmt::Site(_, body) => visit(body),
                Stmt::If(_, first, second) | Stmt::While(_, first, second) => {
                    visit(first);
                    visit(second);
                }
                Stmt::For(inner) => visit(& $($mutable)? inner.body),
                Stmt::Map(inner) => visit(& $($mutable)? inner.body),
                Stmt::Parallel(inner) => visit(& $($mutable)? inner.body),
                Stmt::Outlined(inner) => visit(& $($mutable)? inner.body),
                Stmt::Launch(inner) => visit(& $($mutable)? inner.body),
                Stmt::Guard(guard) => {
                    visit(& $($mutable)? guard.open);
                    visit(& $($mutable)? guard.body);
                    visit(& $($mutable)? guard.close);
                }
                _ => {}
            }
        }

        /// Calls `visit` on each expression of this statement itself, a site's included.
        pub fn $expressions<'a>(&'a $($mutable)? self, visit: &mut dyn FnMut(&'a $($mutable)? Ex)) {
            match self {
                Stmt::Declare(_, value) => value.$iter().for_each(visit),
                Stmt::Assign(target, value) => [target, value].into_iter().for_each(visit),
                Stmt::Eval(value) | Stmt::If(value, ..) | Stmt::While(value, ..) => visit(value),
                Stmt::Update(update) => {
                    visit(& $($mutable)? update.target);
                    visit(& $($mutable)? update.value);
                    visit(& $($mutable)? update.combine.result);
                }
                Stmt::Foreign(code) => code.bindings.$iter().for_each(|each| visit(& $($mutable)? each.value)),
                Stmt::For(inner) => {
                    let super::Axis { start, stop, step, .. } = & $($mutable)? inner.axis;
                    [start, stop, step].into_iter().chain(inner.pragma_operands.$iter()).for_each(visit);
                }
                Stmt::Map(map) => {
                    for super::Axis { start, stop, step, .. } in map.axes.$iter() {
                        [start, stop, step].into_iter().for_each(&mut *visit);
                    }
                    map.gpu_block_size.$iter().flatten().for_each(visit);
                }
                Stmt::Copy(copy) => {
                    for side in [& $($mutable)? copy.source, & $($mutable)? copy.destination] {
                        visit(& $($mutable)? side.pointer);
                        side.extents.$iter().chain(side.strides.$iter()).for_each(&mut *visit);
                    }
                    copy.combine.$iter().for_each(|(combine, _)| visit(& $($mutable)? combine.result));
                }
                Stmt::Allocate(allocate) => visit(& $($mutable)? allocate.count),
                Stmt::Parallel(team) => team.condition.$iter().for_each(visit),
                Stmt::Launch(launch) => {
                    let super::Launch { head, shape, shared_bytes, .. } = & $($mutable)? **launch;
                    head.$iter().chain([shape, shared_bytes]).for_each(visit);
                }
                Stmt::Site(site, _) => site.$site(visit),
                _ => {}
            }
        }
    };
}

impl Stmt {
    traversals!(for_each_list, for_each_expression, iter, for_each_expression);
    traversals!(for_each_list_mut, for_each_expression_mut, iter_mut, for_each_expression_mut, mut);

    /// Calls `visit` on each variable that this statement itself introduces.
    pub fn for_each_declared(&self, visit: &mut dyn FnMut(VarId)) {
        match self {
            Stmt::Declare(var, _) => visit(*var),
            Stmt::For(inner) => visit(inner.axis.var),
            Stmt::Parallel(parallel) => visit(parallel.team),
            Stmt::Map(map) => map.axes.iter().for_each(|axis| visit(axis.var)),
            Stmt::Update(update) => [update.combine.old, update.combine.new].into_iter().for_each(visit),
            Stmt::Copy(copy) => copy.combine.iter().flat_map(|(combine, _)| [combine.old, combine.new]).for_each(visit),
            _ => {}
        }
    }

    /// Calls `visit` on each variable that this statement itself uses.
    pub fn for_each_used(&self, visit: &mut dyn FnMut(VarId)) {
        match self {
            Stmt::Allocate(allocate) => [allocate.pointer, allocate.holder].into_iter().for_each(&mut *visit),
            Stmt::Release(holder) => visit(*holder),
            _ => {}
        }
        self.for_each_expression(&mut |ex| {
            ex.walk(&mut |part| {
                if let Ex::Var(var) = part {
                    visit(*var);
                }
            });
        });
    }
}

/// Calls `visit` on every statement at any depth, parents first.
pub fn walk<'a>(body: &'a [Stmt], visit: &mut dyn FnMut(&'a Stmt)) {
    for stmt in body {
        visit(stmt);
        stmt.for_each_list(&mut |inner| walk(inner, visit));
    }
}

/// Calls `visit` on every statement at any depth, children first, so that what it puts in is not visited again.
pub fn walk_mut(body: &mut [Stmt], visit: &mut dyn FnMut(&mut Stmt)) {
    for stmt in body {
        stmt.for_each_list_mut(&mut |inner| walk_mut(inner, visit));
        visit(stmt);
    }
}

/// The variables that `body` uses but does not declare, in order of first use, without those at file scope.
pub fn free_variables(body: &[Stmt], vars: &Vars) -> IndexSet<VarId> {
    let (mut used, mut declared) = (IndexSet::new(), FxHashSet::default());
    walk(body, &mut |stmt| {
        stmt.for_each_declared(&mut |var| _ = declared.insert(var));
        stmt.for_each_used(&mut |var| _ = used.insert(var));
    });
    used.retain(|var| !declared.contains(var) && vars[*var].home != Home::Global);
    used
}

/// The variables that `body` may change themselves, as opposed to what they point at.
pub fn written_variables(body: &[Stmt], vars: &Vars) -> FxHashSet<VarId> {
    let mut written = FxHashSet::default();
    let mut note = |mut place: &Ex| {
        while let Ex::Field(..) | Ex::Index(_) = place {
            if let Ex::Index(parts) = place
                && matches!(parts[0], Ex::Var(_))
            {
                return;
            }
            place = &place.operands()[0];
        }
        written.extend(if let Ex::Var(var) = place { Some(*var) } else { None });
    };
    walk(body, &mut |stmt| {
        match stmt {
            Stmt::Site(..) => return,
            Stmt::Assign(target, _) => note(target),
            Stmt::Update(update) => note(&update.target),
            Stmt::Allocate(allocate) => note(&allocate.pointer.into()),
            Stmt::Foreign(code) => {
                code.bindings.iter().filter(|each| each.by_reference).for_each(|each| note(&each.value))
            }
            // A function may write to a number that it is given, but no pointer is given by reference.
            Stmt::Eval(call) => {
                let is_pointer = |operand: &Ex| matches!(operand, Ex::Var(var) if vars[*var].ty.pointee().is_some());
                call.operands().iter().filter(|operand| !is_pointer(operand)).for_each(&mut note);
            }
            _ => {}
        }
        stmt.for_each_expression(&mut |ex| {
            ex.walk(&mut |part| {
                if let Ex::Unary("&", place) = part {
                    note(place);
                }
            });
        });
    });
    written
}

/// Whether a `break`, `continue` or `goto` leaves `body` from within a statement that satisfies `is_source`.
pub(crate) fn jumps_out(body: &[Stmt], is_source: &dyn Fn(&Stmt) -> bool) -> bool {
    fn leaves(
        stmt: &Stmt,
        (in_loop, in_source): (bool, bool),
        labels: &FxHashSet<LabelId>,
        is_source: &dyn Fn(&Stmt) -> bool,
    ) -> bool {
        let in_source = in_source || is_source(stmt);
        match stmt {
            Stmt::Break | Stmt::Continue => in_source && !in_loop,
            Stmt::Goto(label) => in_source && !labels.contains(label),
            _ => {
                let (around, mut found) =
                    ((in_loop || matches!(stmt, Stmt::For(_) | Stmt::While(..)), in_source), false);
                stmt.for_each_list(&mut |inner| {
                    found |= inner.iter().any(|each| leaves(each, around, labels, is_source))
                });
                found
            }
        }
    }
    let mut labels = FxHashSet::default();
    walk(body, &mut |stmt| labels.extend(if let Stmt::Label(label) = stmt { Some(*label) } else { None }));
    body.iter().any(|stmt| leaves(stmt, (false, false), &labels, is_source))
}
