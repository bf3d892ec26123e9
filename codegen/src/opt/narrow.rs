//! Gives kernels' index arithmetic a type that has 32 bits wherever that is enough, since 64 cost registers and time.
//!
//! The host tests the bounds on all that has this type before each launch, and picks the kernel's version by that.

use std::rc::Rc;

use flowprobe_ir::Type;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::magnitudes::{Magnitude, Magnitudes};
use crate::loops::{
    Binary, Buffer, Conduct, Element, Expr, Indices, Launch, Literal, Op, Place, Program, Stmt, Unary, VarId, Vars,
    index_type, rewrite_all, unknown, walk, walk_mut,
};

pub fn run(program: &mut Program) {
    program.top_down(&mut |program, stmt, around| {
        let Stmt::Launch(launch) = stmt else { return };
        narrow(launch, &mut program.vars);
        let remark = match launch.indices {
            Indices::Wide => "has 64-bit indices, since its range has no bound within 32 bits",
            Indices::Narrow => "has 32-bit indices",
            Indices::Either => "has 32-bit indices if its sizes allow them",
        };
        program.sites.remark(around.site, "narrow", remark, "");
    });
}

fn narrow(launch: &mut Launch, vars: &mut Vars) {
    let Some(magnitudes) = Magnitudes::of(launch, vars) else { return };
    let mut narrower = Narrower {
        locals: indexing(&launch.body, &magnitudes, vars),
        parameters: FxHashSet::default(),
        bounds: Vec::new(),
        magnitudes: &magnitudes,
    };
    magnitudes.of_grid().iter().for_each(|bound| narrower.require(bound.clone()));
    walk_mut(&mut launch.body, &mut |stmt| narrower.statement(stmt));
    let Narrower { locals, parameters, bounds, .. } = narrower;
    locals.into_iter().for_each(|var| vars[var].ty = index_type());
    launch.parameters.iter_mut().for_each(|each| each.is_index = parameters.contains(&each.var));
    // Every use of such a parameter now has to say which type it wants.
    let is_parameter = |expr: &Expr| expr.as_var().is_some_and(|var| parameters.contains(&var));
    rewrite_all(&mut launch.body, &mut |part| match part.parts() {
        Some((Op::Cast, [inner])) if *part.ty() == index_type() && is_parameter(inner) => Some(part.clone()),
        _ => is_parameter(part).then(|| part.clone().cast(&index_type()).cast(&Type::Int64)),
    });

    let is_symbolic = |bound: &&Magnitude| bound.terms().any(|(factors, _)| !factors.is_empty());
    let tested: Vec<Expr> = bounds.iter().filter(is_symbolic).map(|bound| value(bound.terms().collect())).collect();
    launch.indices = if tested.is_empty() { Indices::Narrow } else { Indices::Either };
    if !tested.is_empty() {
        let arguments = std::iter::once(launch.shape.clone()).chain(tested);
        launch.shape = Expr::call("fp::gpu::indexed", Conduct::Pure, unknown(), arguments);
    }
}

/// The sum of the terms as the host computes it, with the commonest factors taken out.
fn value(terms: Vec<(&[Expr], i64)>) -> Expr {
    fn factored(terms: Vec<(Vec<&Expr>, i64)>) -> Expr {
        let uses = |factor: &&&Expr| terms.iter().filter(|(factors, _)| factors.contains(factor)).count();
        let Some(common) = terms.iter().flat_map(|(factors, _)| factors).max_by_key(uses).copied() else {
            return Expr::Int(terms.iter().map(|(_, times)| times).sum());
        };
        let (mut with, without): (Vec<_>, Vec<_>) = terms.into_iter().partition(|(all, _)| all.contains(&common));
        for (factors, _) in &mut with {
            factors.iter().position(|factor| *factor == common).map(|at| factors.remove(at));
        }
        let reach = Expr::call("fp::gpu::reach", Conduct::Pure, Type::Float64, [common.clone()]);
        let product = match factored(with) {
            Expr::Int(1) => reach,
            rest => Expr::binary(Binary::Mul, rest, reach),
        };
        if without.is_empty() { product } else { Expr::binary(Binary::Add, factored(without), product) }
    }
    factored(terms.into_iter().map(|(factors, times)| (factors.iter().collect(), times)).collect())
}

/// The kernel's own variables that count or lead to an index, and have a bound. Others may well be large numbers.
fn indexing(body: &[Stmt], magnitudes: &Magnitudes, vars: &Vars) -> FxHashSet<VarId> {
    let (mut pending, mut sources) = (Vec::new(), FxHashMap::<VarId, Vec<VarId>>::default());
    let named = |expr: &Expr, out: &mut Vec<VarId>| expr.walk(&mut |part| out.extend(part.as_var()));
    walk(body, &mut |stmt| {
        match stmt {
            Stmt::Declare(var, Some(value)) | Stmt::Assign(Expr::Var(var, _), value) => {
                named(value, sources.entry(*var).or_default());
                pending.extend(value.any(&is_iteration).then_some(*var));
            }
            Stmt::For(counted) => {
                pending.push(counted.axis.var);
                counted.axis.bounds().into_iter().for_each(|bound| named(bound, &mut pending));
            }
            _ => {}
        }
        stmt.for_each_expression(&mut |expr| {
            expr.walk(&mut |part| {
                let Expr::Element(element) = part else { return };
                element.terms().flat_map(|(a, b)| [a, b]).for_each(|each| named(each, &mut pending));
            })
        });
    });
    let mut found = FxHashSet::default();
    while let Some(var) = pending.pop() {
        let suits = vars[var].ty == Type::Int64 && !magnitudes.is_parameter(var);
        if suits && magnitudes.bound(&vars.value(var)).is_some() && found.insert(var) {
            pending.extend(sources.get(&var).into_iter().flatten());
        }
    }
    found
}

fn is_iteration(expr: &Expr) -> bool {
    matches!(expr.parts(), Some((Op::Place(Place::Iteration(..)), _)))
}

struct Narrower<'a> {
    magnitudes: &'a Magnitudes,
    locals: FxHashSet<VarId>,
    parameters: FxHashSet<VarId>,
    /// All of these have to fit.
    bounds: Vec<Magnitude>,
}

impl Narrower<'_> {
    /// Bounds that differ only in their multiples become one, which keeps the host's test short.
    fn require(&mut self, mut bound: Magnitude) {
        let mut kept = Vec::new();
        for known in std::mem::take(&mut self.bounds) {
            match known.join(&bound).filter(|_| known.is_like(&bound) || bound.is_like(&known)) {
                Some(both) => bound = both,
                None => kept.push(known),
            }
        }
        kept.push(bound);
        self.bounds = kept;
    }

    fn statement(&mut self, stmt: &mut Stmt) {
        match stmt {
            Stmt::Declare(var, Some(value)) if self.locals.contains(var) => *value = self.whole(value),
            Stmt::Assign(target, value) if target.as_var().is_some_and(|var| self.locals.contains(&var)) => {
                (*target, *value) = (self.part(target), self.whole(value));
            }
            Stmt::For(counted) if self.locals.contains(&counted.axis.var) => {
                self.magnitudes.of_counter(counted).into_iter().for_each(|bound| self.require(bound));
                counted.axis.bounds_mut().into_iter().for_each(|bound| *bound = self.whole(bound));
            }
            _ => stmt.for_each_expression_mut(&mut |expr| *expr = self.inside(expr)),
        }
    }

    /// `expr` with its own type, and narrow where it indexes.
    fn inside(&mut self, expr: &Expr) -> Expr {
        expr.rewrite(&mut |part| match (part, part.as_binary()) {
            (Expr::Var(var, _), _) if self.locals.contains(var) => Some(self.part(part).cast(&Type::Int64)),
            _ if is_iteration(part) => Some(self.part(part).cast(&Type::Int64)),
            (Expr::Element(element), _) => Some(self.element(element)),
            (_, Some((op, a, b))) if op.is_comparison() && self.compares_indices([a, b]) => {
                Some(Expr::binary(op, self.whole(a), self.whole(b)))
            }
            _ => None,
        })
    }

    /// Whether one side has a narrow value in it, and neither is a product of sizes, which may be large on purpose.
    fn compares_indices(&self, sides: [&Expr; 2]) -> bool {
        let is_narrow = |part: &Expr| is_iteration(part) || part.as_var().is_some_and(|var| self.locals.contains(&var));
        let is_small = |side: &&Expr| {
            let is_linear = |bound: Magnitude| bound.terms().all(|(factors, _)| factors.len() < 2);
            side.ty().is_signed() && self.magnitudes.bound(side).is_some_and(is_linear)
        };
        sides.iter().any(|side| side.any(&is_narrow)) && sides.iter().all(is_small)
    }

    /// The axes that have no bound, such as those indexed by data, keep their 64 bits.
    fn element(&mut self, Element { buffer, indices }: &Element) -> Expr {
        let (mut offset, mut terms) = (None::<Magnitude>, Vec::new());
        for (index, stride) in indices.iter().zip(&buffer.strides).filter(|(index, _)| **index != Expr::Int(0)) {
            let own = self.magnitudes.bound(index).and_then(|own| own.times(&self.magnitudes.bound(stride)?));
            let sum = own.and_then(|own| offset.as_ref().map_or(Some(own.clone()), |before| before.plus(&own)));
            terms.push(match sum {
                Some(_) => (self.part(index), self.part(stride)),
                None => (self.inside(index), self.inside(stride)),
            });
            offset = sum.or(offset);
        }
        offset.into_iter().for_each(|bound| self.require(bound));
        let (indices, strides): (Vec<_>, Vec<_>) = terms.into_iter().unzip();
        let (start, extents) = (self.inside(&buffer.start), vec![None; strides.len()]);
        let buffer = Buffer { start, element: buffer.element.clone(), strides, extents, corner: None, is_given: false };
        Expr::Element(Rc::new(Element { buffer: Rc::new(buffer), indices }))
    }

    /// `expr`, which has a bound, as an index or a literal.
    fn whole(&mut self, expr: &Expr) -> Expr {
        self.require(self.magnitudes.bound(expr).expect("it was chosen for its bound"));
        self.part(expr)
    }

    /// The same for one that is covered by a bound which is required.
    fn part(&mut self, expr: &Expr) -> Expr {
        let ty = index_type();
        let is_composed = *expr.ty() == Type::Int64 && self.magnitudes.of_operation(expr).is_some();
        let (op, mut operands) = match (expr, expr.parts().filter(|_| is_composed)) {
            (Expr::Int(_), _) => return expr.clone(),
            (Expr::Var(var, _), _) if self.locals.contains(var) => return Expr::Var(*var, ty),
            (Expr::Var(var, Type::Int64), _) if self.magnitudes.is_parameter(*var) => {
                self.parameters.extend(self.magnitudes.is_plain(*var).then_some(*var));
                return expr.clone().cast(&ty);
            }
            (_, Some((Op::Literal(Literal::Zero), _))) => return Expr::Int(0),
            (_, Some((Op::Cast, [inner]))) => return self.part(inner).cast(&ty),
            (_, Some((op @ Op::Place(Place::Iteration(..)), _))) => return Expr::apply(op.clone(), ty, []),
            (_, Some((op @ Op::Binary(own), [a, b]))) if own.divides() => (op, vec![self.whole(a), self.whole(b)]),
            (_, Some((op @ (Op::Binary(_) | Op::Unary(Unary::Negate)), operands))) => {
                (op, operands.iter().map(|operand| self.part(operand)).collect())
            }
            (_, Some((op @ Op::Select, [test, a, b]))) => (op, vec![self.inside(test), self.part(a), self.part(b)]),
            _ => return self.inside(expr).cast(&ty),
        };
        // Two literals would meet in 32 bits in both versions.
        if operands.iter().all(|operand| *operand.ty() != ty) {
            let last = operands.pop().map(|last| last.cast(&ty));
            operands.extend(last);
        }
        Expr::apply(op.clone(), ty, operands)
    }
}
