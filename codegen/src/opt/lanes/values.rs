//! Makes a loop over the lanes of each stretch, and gives each lane its own copy of what lasts from one to the next.

use std::rc::Rc;

use flowprobe_ir::Type;
use indexmap::IndexMap;

use super::cut::Cut;
use crate::analysis::access::{self, Access, How, Part};
use crate::analysis::alias;
use crate::analysis::effects::Effects;
use crate::analysis::liveness::scalars_live_into;
use crate::analysis::traps::may_trap;
use crate::loops::{
    Axis, Buffer, Expr, For, Program, Stmt, Var, VarId, VarSet, free_variables, retain, rewrite_all, walk, walk_mut,
};

/// The most elements that the lanes of a block have on the stack, and about the most on the heap.
const STACK_ELEMENTS: u64 = 8 << 10;
const HEAP_ELEMENTS: i64 = 32 << 10;
/// Fewer lanes would not fill a vector.
const LEAST: i64 = 4;

/// The loop over the blocks, which takes the place of `own`. It changes the program only if there is one.
pub fn carry(Cut { mut body, scalars, arrays }: Cut, own: &For, most: i64, program: &mut Program) -> Option<Stmt> {
    let mut carried = VarSet::default();
    walk(&body, &mut |stmt| {
        if let Stmt::Map(stretch) = stmt {
            carried.extend(scalars_live_into(&stretch.body).intersection(&scalars));
        }
    });
    let on_stack = carried.len() as u64 + arrays.iter().filter_map(|var| program.vars[*var].length).sum::<u64>();
    let most = most.min(1 << (STACK_ELEMENTS / on_stack.max(1)).max(1).ilog2());
    let on_heap = heap_elements(&body, &arrays, program).filter(|_| most >= LEAST)?;

    let vars = &mut program.vars;
    let [block, lane, width] = ["block", "lane", "lanes"].map(|name| vars.add(name, Type::Int64));
    let lanes = Expr::Int(HEAP_ELEMENTS / LEAST).floor_div(on_heap.clone().max(Expr::Int(1))).max(Expr::Int(1))
        * Expr::Int(LEAST);
    let (mut head, pitch) = match lanes.min(Expr::Int(most)).min(own.axis.count().max(Expr::Int(1))) {
        _ if on_heap == Expr::Int(0) => (Vec::new(), Expr::Int(most)),
        lanes => (vec![Stmt::Declare(width, Some(lanes))], vars.value(width)),
    };
    // The constant tells the C++ compiler how few they may be.
    let lanes = Axis::upto(lane, (own.axis.stop.clone() - vars.value(block)).min(pitch.clone().min(Expr::Int(most))));
    let copies: IndexMap<VarId, VarId> = (carried.iter())
        .map(|var| (*var, vars.insert(Var { length: Some(most as u64), ..vars[*var].clone() })))
        .collect();
    head.extend(copies.values().map(|copy| Stmt::Declare(*copy, None)));
    widen(&mut body, &arrays, &lanes, [Expr::Int(most), pitch.clone()], program);

    let mut turner = Turner { program, own, block, lanes, scalars, copies };
    turner.list(&mut body);
    let blocks = Axis { var: block, step: pitch, ..own.axis.clone() };
    let blocks = For { test: own.test, is_blocks: true, ..For::new(blocks, body) };
    head.push(Stmt::For(Box::new(blocks)));
    Some(Stmt::Block(head))
}

/// Those of one lane. Nothing unless the arrays are only used element by element.
fn heap_elements(body: &[Stmt], arrays: &VarSet, Program { vars, .. }: &Program) -> Option<Expr> {
    let (mut total, mut is_plain) = (Expr::Int(0), true);
    walk(body, &mut |stmt| match stmt {
        Stmt::Declare(var, _) if arrays.contains(var) => {}
        Stmt::Allocate(new) if arrays.contains(&new.pointer) => {
            is_plain &= !may_trap(&new.count);
            total = total.clone() + new.count.clone().at_least_zero();
        }
        _ => {
            access::of_statement(stmt, &mut |Access { var, how, part }| {
                is_plain &= !arrays.contains(&var)
                    || (!matches!(how, How::Keep)
                        && matches!(part, Part::Element(element) if element.buffer.element == *vars[var].element()
                            && alias::position(element).0.as_var() == Some(var)));
            });
        }
    });
    is_plain.then_some(total)
}

/// Puts the lanes' elements side by side. `pitches` are those of an array on the stack, and of one on the heap.
fn widen(body: &mut [Stmt], arrays: &VarSet, lanes: &Axis, pitches: [Expr; 2], Program { vars, .. }: &mut Program) {
    fn moved(part: &Expr, of: &dyn Fn(VarId) -> Option<Rc<Buffer>>, lane: &Expr) -> Option<Expr> {
        let Expr::Element(element) = part else { return None };
        let buffer = of(part.base()?)?;
        let offset = alias::position(element).1.to_expr().rewrite(&mut |inner| moved(inner, of, lane));
        Some(buffer.at(vec![offset, lane.clone()]))
    }
    let buffer = |var: VarId| {
        let pitch = arrays.contains(&var).then(|| pitches[usize::from(vars[var].length.is_none())].clone())?;
        let (strides, extents) = (vec![pitch.clone(), Expr::Int(1)], vec![None, Some(pitch)]);
        Some(Rc::new(Buffer { strides, extents, ..Buffer::line(vars.value(var)) }))
    };
    rewrite_all(body, &mut |part| moved(part, &buffer, &lanes.counter()));
    walk_mut(body, &mut |stmt| match stmt {
        Stmt::Allocate(new) if arrays.contains(&new.pointer) => new.count = new.count.clone() * pitches[1].clone(),
        _ => {}
    });
    let most = pitches[0].as_int().unwrap_or(1) as u64;
    arrays.iter().for_each(|var| vars[*var].length = vars[*var].length.map(|length| length * most));
}

struct Turner<'p> {
    program: &'p mut Program,
    own: &'p For,
    block: VarId,
    lanes: Axis,
    scalars: VarSet,
    /// The array for each scalar that lasts.
    copies: IndexMap<VarId, VarId>,
}

impl Turner<'_> {
    fn list(&mut self, body: &mut Vec<Stmt>) {
        for stmt in body.iter_mut() {
            match stmt {
                Stmt::Map(stretch) => {
                    let stretch = std::mem::take(&mut stretch.body);
                    *stmt = self.stretch(stretch);
                    continue;
                }
                // It is passed once for all the lanes.
                Stmt::Site(site, _) => {
                    let site = &mut self.program.sites[*site];
                    site.forget(&|var| var == self.own.axis.var || self.scalars.contains(&var));
                    site.work = None;
                }
                _ => {}
            }
            stmt.for_each_list_mut(&mut |inner| self.list(inner));
        }
        body.retain(|stmt| !matches!(stmt, Stmt::Block(inner) if inner.is_empty()));
    }

    fn stretch(&mut self, mut body: Vec<Stmt>) -> Stmt {
        let Program { vars, sites, .. } = &mut *self.program;
        // A scalar that does not last starts as zero in each stretch anyway.
        let mut seen = VarSet::default();
        body.retain(|stmt| {
            let is_idle = matches!(stmt, Stmt::Assign(Expr::Var(var, ty), value) if *value == Expr::zero(ty.clone())
                && self.scalars.contains(var) && !self.copies.contains_key(var) && !seen.contains(var));
            seen.extend(Effects::of(std::slice::from_ref(stmt)).changed());
            !is_idle
        });
        if body.is_empty() {
            return Stmt::Block(body);
        }
        let used: VarSet = free_variables(&body, vars).intersection(&self.scalars).copied().collect();
        retain(&mut body, &mut |stmt| {
            if let Stmt::Site(site, _) = stmt {
                sites[*site].forget(&|var| self.scalars.contains(&var) && !used.contains(&var));
            }
            true
        });
        let (effects, live) = (Effects::of(&body), scalars_live_into(&body));
        let copy = |var: &VarId| self.copies.get(var).map(|copy| vars.value(*copy).at(self.lanes.counter()));
        let is_set =
            |var: &VarId| body.iter().any(|stmt| matches!(stmt, Stmt::Assign(Expr::Var(own, _), _) if own == var));
        let first = |var: &VarId| {
            let kept = copy(var).filter(|_| live.contains(var) || !is_set(var));
            Stmt::Declare(*var, Some(kept.unwrap_or_else(|| Expr::zero(vars[*var].ty.clone()))))
        };
        let last = |var: &VarId| Some(Stmt::Assign(copy(var).filter(|_| effects.changes(*var))?, vars.value(*var)));
        let counter = Stmt::Declare(self.own.axis.var, Some(vars.value(self.block) + self.lanes.counter()));
        let (head, tail) = (Vec::from_iter(used.iter().map(first)), Vec::from_iter(used.iter().filter_map(last)));
        let body = [counter].into_iter().chain(head).chain(body).chain(tail).collect();
        Stmt::For(Box::new(For { independent: true, ..For::new(self.lanes.clone(), body) }))
    }
}
