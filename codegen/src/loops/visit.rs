//! The only code that has to know every statement's children, expressions and declarations.

use rustc_hash::FxHashSet;

use super::{Axis, Expr, Hint, Home, LabelId, Stmt, VarId, VarSet, Vars};

/// Writes one traversal for both shared and mutable access.
macro_rules! traversals {
    ($lists:ident, $expressions:ident, $iter:ident, $bounds:ident, $window:ident $(, $mutable:tt)?) => {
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
                _ => {}
            }
        }

        /// Calls `visit` on each expression of this statement itself.
        pub fn $expressions<'a>(&'a $($mutable)? self, visit: &mut dyn FnMut(&'a $($mutable)? Expr)) {
            match self {
                Stmt::Declare(_, value) => value.$iter().for_each(visit),
                Stmt::Assign(target, value) => [target, value].into_iter().for_each(visit),
                Stmt::Eval(value) | Stmt::If(value, ..) | Stmt::While(value, ..) => visit(value),
                Stmt::Update(update) => {
                    let super::Update { target, value, combine, fetch } = & $($mutable)? **update;
                    [target, value, & $($mutable)? combine.result].into_iter().chain(fetch.$iter()).for_each(visit);
                }
                Stmt::Foreign(code) => code.bindings.$iter().for_each(|each| visit(& $($mutable)? each.value)),
                Stmt::For(inner) => {
                    let super::For { axis, hint, .. } = & $($mutable)? **inner;
                    axis.$bounds().into_iter().for_each(&mut *visit);
                    if let Some(Hint::Lanes(_, Some(condition))) = hint {
                        visit(condition);
                    }
                }
                Stmt::Map(map) => {
                    let super::Map { axes, gpu_block_size, division, .. } = & $($mutable)? **map;
                    let bounds = axes.$iter().flat_map(|axis| axis.$bounds());
                    bounds.chain(gpu_block_size.$iter().flatten()).chain(division.conditions.$iter()).for_each(visit);
                }
                Stmt::Copy(copy) => {
                    let super::Copy { source, destination, combine, .. } = & $($mutable)? **copy;
                    let results = combine.$iter().map(|combine| & $($mutable)? combine.result);
                    source.$window().chain(destination.$window()).chain(results).for_each(visit);
                }
                Stmt::Allocate(allocate) => visit(& $($mutable)? allocate.count),
                Stmt::Parallel(team) => team.condition.$iter().for_each(visit),
                Stmt::Launch(launch) => {
                    let super::Launch { head, shape, shared_bytes, .. } = & $($mutable)? **launch;
                    head.$iter().chain([shape, shared_bytes]).for_each(visit);
                }
                _ => {}
            }
        }
    };
}

impl Stmt {
    traversals!(for_each_list, for_each_expression, iter, bounds, expressions);
    traversals!(for_each_list_mut, for_each_expression_mut, iter_mut, bounds_mut, expressions_mut, mut);

    /// Whether any part of this statement's own expressions satisfies `test`.
    pub fn has(&self, test: &dyn Fn(&Expr) -> bool) -> bool {
        let mut found = false;
        self.for_each_expression(&mut |expr| found = found || expr.any(test));
        found
    }

    /// Calls `visit` on each variable that this statement itself introduces.
    pub fn for_each_declared(&self, visit: &mut dyn FnMut(VarId)) {
        match self {
            Stmt::Declare(var, _) => visit(*var),
            Stmt::For(inner) if inner.declares => visit(inner.axis.var),
            Stmt::Parallel(parallel) => visit(parallel.team),
            Stmt::Map(map) => map.axes.iter().for_each(|axis| visit(axis.var)),
            Stmt::Update(update) => [update.combine.old, update.combine.new].into_iter().for_each(visit),
            Stmt::Copy(copy) => copy.combine.iter().flat_map(|combine| [combine.old, combine.new]).for_each(visit),
            _ => {}
        }
    }

    /// Calls `visit` on each variable that this statement itself uses.
    pub fn for_each_used(&self, visit: &mut dyn FnMut(VarId)) {
        match self {
            Stmt::Allocate(allocate) => [allocate.pointer, allocate.holder].into_iter().for_each(&mut *visit),
            Stmt::Release(holder) => visit(*holder),
            Stmt::For(inner) if !inner.declares => visit(inner.axis.var),
            _ => {}
        }
        self.for_each_expression(&mut |expr| expr.walk(&mut |part| part.as_var().into_iter().for_each(&mut *visit)));
    }

    /// Those of a counted loop or a map.
    pub fn axes(&self) -> &[Axis] {
        match self {
            Stmt::For(counted) => std::slice::from_ref(&counted.axis),
            Stmt::Map(map) => &map.axes,
            _ => &[],
        }
    }

    pub fn axes_mut(&mut self) -> &mut [Axis] {
        match self {
            Stmt::For(counted) => std::slice::from_mut(&mut counted.axis),
            Stmt::Map(map) => &mut map.axes,
            _ => &mut [],
        }
    }

    /// Whether it is a loop that stays one in the machine code.
    pub fn is_long_loop(&self) -> bool {
        matches!(self, Stmt::While(..)) || !self.axes().iter().all(Axis::is_short)
    }

    pub fn is_loop(&self) -> bool {
        matches!(self, Stmt::While(..) | Stmt::For(_) | Stmt::Map(_))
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

/// Removes the statements at any depth that fail `keep`, children first.
pub fn retain(body: &mut Vec<Stmt>, keep: &mut dyn FnMut(&mut Stmt) -> bool) {
    body.retain_mut(|stmt| {
        stmt.for_each_list_mut(&mut |inner| retain(inner, keep));
        keep(stmt)
    });
}

/// Whether any statement at any depth satisfies `test`.
pub fn any(body: &[Stmt], test: &dyn Fn(&Stmt) -> bool) -> bool {
    body.iter().any(|stmt| {
        let mut found = test(stmt);
        stmt.for_each_list(&mut |inner| found = found || any(inner, test));
        found
    })
}

/// Applies [`Expr::rewrite`] to every expression at any depth.
pub fn rewrite_all(body: &mut [Stmt], replacement: &mut dyn FnMut(&Expr) -> Option<Expr>) {
    walk_mut(body, &mut |stmt| stmt.for_each_expression_mut(&mut |expr| *expr = expr.rewrite(replacement)));
}

/// The variables that `body` uses but does not declare, in order of first use, without the constant tables.
pub fn free_variables(body: &[Stmt], vars: &Vars) -> VarSet {
    let (mut used, mut declared) = (VarSet::default(), FxHashSet::default());
    walk(body, &mut |stmt| {
        stmt.for_each_declared(&mut |var| _ = declared.insert(var));
        stmt.for_each_used(&mut |var| _ = used.insert(var));
    });
    used.retain(|var| !declared.contains(var) && vars[*var].home != Home::Global);
    used
}

/// Whether a `break`, `continue` or `goto` leaves `body`.
pub fn jumps_out(body: &[Stmt]) -> bool {
    fn leaves(stmt: &Stmt, in_loop: bool, labels: &FxHashSet<LabelId>) -> bool {
        let mut found = match stmt {
            Stmt::Break | Stmt::Continue => !in_loop,
            Stmt::Goto(label) => !labels.contains(label),
            _ => false,
        };
        let in_loop = in_loop || stmt.is_loop();
        stmt.for_each_list(&mut |inner| found = found || inner.iter().any(|each| leaves(each, in_loop, labels)));
        found
    }
    let mut labels = FxHashSet::default();
    walk(body, &mut |stmt| labels.extend(if let Stmt::Label(label) = stmt { Some(*label) } else { None }));
    body.iter().any(|stmt| leaves(stmt, false, &labels))
}
