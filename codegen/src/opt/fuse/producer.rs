//! A map that does nothing but fill a temporary, so that any element can be computed where it is needed.

use flowprobe_ir::{Storage, Type};

use crate::analysis::access;
use crate::analysis::affine::Poly;
use crate::analysis::alias;
use crate::analysis::dependence::Dependence;
use crate::analysis::effects::Effects;
use crate::analysis::liveness::is_live_into;
use crate::analysis::ranges::Ranges;
use crate::loops::{
    Axis, Detail, Element, Expr, Map, Program, Reach, Spread, Stmt, VarId, VarSet, any, rewrite_all, walk,
};

pub struct Producer {
    pub map: Map,
    pub array: VarId,
    /// The element that an iteration writes.
    target: Expr,
    /// All that its code and its ranges read.
    pub inputs: VarSet,
}

/// The statement as a map on the host.
pub fn as_map(stmt: &Stmt, program: &Program) -> Option<Map> {
    let Stmt::Map(map) = stmt else { return None };
    let is_of_thread = |stmt: &Stmt| {
        stmt.has(&|part| part.as_var().is_some_and(|var| program.vars[var].storage == Storage::ThreadLocal))
    };
    let is_odd = |stmt: &Stmt| matches!(stmt, Stmt::Label(_) | Stmt::Parallel(_)) || is_of_thread(stmt);
    (matches!(map.spread, Spread::Threads | Spread::Sequential) && !any(&map.body, &is_odd)).then(|| (**map).clone())
}

/// The one temporary that code with these effects writes, if it does nothing else.
pub fn sole_output(effects: &Effects, program: &Program) -> Option<VarId> {
    let mut changed =
        effects.changed().chain(effects.rebound.iter().copied()).filter(|var| !effects.declared.contains(var));
    let array = changed.next().filter(|_| changed.next().is_none() && !effects.is_opaque && effects.kept.is_empty())?;
    let own = &program.vars[array];
    let is_number = own.element().is_float()
        || own.element().is_integer()
        || own.element().is_complex()
        || *own.element() == Type::Bool;
    (own.is_memory() && own.reach == Reach::Own && is_number && own.home == crate::loops::Home::Local).then_some(array)
}

impl Producer {
    pub fn of(stmt: &Stmt, array: VarId, program: &mut Program) -> Result<Producer, &'static str> {
        const IRREGULAR: &str = "is not fused, since it does not write each element of a box once";
        let map = Map { promised: 0, ..as_map(stmt, program).ok_or(IRREGULAR)? };
        let effects = Effects::of(&map.body);
        let mut targets = Vec::new();
        walk(&map.body, &mut |stmt| {
            access::of_statement(stmt, &mut |access| {
                let is_store = matches!(stmt, Stmt::Assign(..)) && matches!(access.how, access::How::Write);
                if access.var == array {
                    targets.push(if let (true, Stmt::Assign(own @ Expr::Element(_), _)) = (is_store, stmt) {
                        Some(own)
                    } else {
                        None
                    });
                }
            });
        });
        targets.dedup();
        let [Some(target)] = targets[..] else { return Err(IRREGULAR) };
        let is_nested = |stmt: &Stmt| match stmt {
            Stmt::Map(inner) => inner.spread != Spread::Sequential,
            Stmt::Site(site, _) => program.sites[*site].shows_data(),
            _ => matches!(stmt, Stmt::Allocate(_) | Stmt::Copy(_)),
        };
        let is_steady = |expr: &Expr| !effects.affect(expr, alias::Arguments::MayOverlap, &program.vars);
        let is_box = map.is_rectangular()
            && map.axes.iter().all(|axis| axis.step == Expr::Int(1) && axis.bounds().into_iter().all(is_steady));
        if !is_box || any(&map.body, &is_nested) || !is_steady(&target.clone().address()) {
            return Err(IRREGULAR);
        }
        let mut inputs: VarSet = effects.reads.iter().copied().filter(|var| !effects.declared.contains(var)).collect();
        map.axes.iter().flat_map(Axis::bounds).for_each(|bound| bound.walk(&mut |part| inputs.extend(part.as_var())));
        inputs.retain(|var| !map.is_axis(*var));
        let free = Dependence::of(&map, &effects, &program.vars).free;
        let is_once = map.axes.iter().zip(free).all(|(axis, free)| free || axis.count() == Expr::Int(1));
        let producer = Producer { target: target.clone(), map, array, inputs };
        let value = program.vars.add("value", producer.target.ty().clone());
        let mut trial = producer.storing_in(program.vars.value(value));
        trial.push(Stmt::Eval(program.vars.value(value)));
        if !is_once
            || is_live_into(&trial, value, &program.vars)
            || producer.inputs.iter().any(|var| alias::is_open(*var, &program.vars))
        {
            return Err(IRREGULAR);
        }
        Ok(producer)
    }

    fn storing_in(&self, place: Expr) -> Vec<Stmt> {
        let mut body = self.map.body.clone();
        rewrite_all(&mut body, &mut |part| (*part == self.target).then(|| place.clone()));
        body
    }

    /// The iteration that writes `element`, if there certainly is one. `ranges` are those of the code that reads it.
    pub fn iteration_for(&self, element: &Expr, ranges: &Ranges<'_>) -> Option<Vec<Expr>> {
        let steady = ranges.steady(&element.clone().address())?;
        let (Expr::Element(read), Expr::Element(written)) = (steady.addressed()?, &self.target) else { return None };
        let (theirs, ours) = (by_stride(read)?, by_stride(written)?);
        let counter = |axis: &Axis| {
            let Some((stride, own)) = ours.iter().find(|(_, index)| index.mentions(&|var| var == axis.var)) else {
                return Some(axis.start.clone());
            };
            let (_, rest) = own.linear_in(axis.var).filter(|(slope, _)| slope.constant() == Some(1))?;
            let index =
                theirs.iter().find(|(known, _)| known == stride).map_or(Poly::default(), |(_, index)| index.clone());
            Some(index.plus(&rest, -1)?.to_expr())
        };
        let counters = self.map.axes.iter().map(counter).collect::<Option<Vec<_>>>()?;
        // That was a guess. It is right if it lies within the ranges and leads to the same address.
        let is_within = |(axis, at): (&Axis, &Expr)| {
            let gaps = [at.clone() - axis.start.clone(), axis.stop.clone() - at.clone() - Expr::Int(1)];
            !at.mentions(&|var| self.map.is_axis(var)) && gaps.iter().all(|gap| ranges.is_not_negative(gap))
        };
        let Expr::Element(there) = self.target.rewrite(&mut self.substitution(&counters)) else { return None };
        let is_same = alias::position(&there) == alias::position(read) && there.buffer.element == read.buffer.element;
        (is_same && self.map.axes.iter().zip(&counters).all(is_within)).then_some(counters)
    }

    fn substitution<'s>(&'s self, counters: &'s [Expr]) -> impl FnMut(&Expr) -> Option<Expr> + 's {
        |part| {
            let at = self.map.axes.iter().position(|axis| part.as_var() == Some(axis.var))?;
            Some(counters[at].clone().cast(&Type::Int64))
        }
    }

    /// The code of one iteration, and the new variable that then has its element.
    pub fn compute(&self, counters: &[Expr], program: &mut Program) -> ([Stmt; 2], Expr) {
        let var = program.vars.add(program.vars[self.array].name.clone(), self.target.ty().clone());
        let value = program.vars.value(var);
        let mut body = program.duplicate(&self.storing_in(value.clone()));
        rewrite_all(&mut body, &mut self.substitution(counters));
        walk(&body, &mut |stmt| {
            if let Stmt::Site(site, _) = stmt
                && matches!(program.sites[*site].detail, Detail::Data { .. } | Detail::Library(_))
            {
                program.sites[*site].detail = Detail::None;
            }
        });
        ([Stmt::Declare(var, Some(Expr::zero(value.ty().clone()))), Stmt::Block(body)], value)
    }
}

/// The sum of the indices that go with each stride, through all the views that an element is reached by.
fn by_stride(element: &Element) -> Option<Vec<(Poly, Poly)>> {
    let mut sums: Vec<(Poly, Poly)> = Vec::new();
    for (index, stride) in std::iter::successors(Some(element), |inner| inner.buffer.origin()).flat_map(Element::terms)
    {
        let (index, stride) = (Poly::of(index), Poly::of(stride));
        match sums.iter_mut().find(|(known, _)| *known == stride) {
            Some((_, sum)) => *sum = sum.plus(&index, 1)?,
            None => sums.push((stride, index)),
        }
    }
    Some(sums)
}
