//! What a run of statements does with the columns of one family.

use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::outline::Use;
use super::{Families, Family, Outline};
use crate::analysis::alias::{self, Layout};
use crate::analysis::traps::may_trap;
use crate::loops::{Buffer, Expr, VarId, VarSet, Vars};

/// The longest array that each block may fill for itself.
const SMALL: u64 = 64;

/// How the columns lie in an array.
#[derive(Clone, PartialEq)]
pub struct Lie {
    pub buffer: Rc<Buffer>,
    pub axis: usize,
    pub offset: i64,
}

#[derive(Default)]
pub struct Verdict {
    /// The number of a statement, that of a column loop in it, and its offset.
    pub loops: Vec<(usize, usize, i64)>,
    /// The arrays that are used at an iteration's own column.
    pub lies: IndexMap<VarId, Lie, FxBuildHasher>,
    /// Those of them that are written.
    pub written: VarSet,
    /// The memory that is used in any other way.
    pub loose: VarSet,
    /// What is changed outside the column loops, and so has to be the run's own. Its statements declare none of it.
    pub owned: Vec<VarId>,
    /// With their sizes.
    pub allocated: Vec<(VarId, Expr)>,
    /// All that is changed or declared outside the column loops.
    pub unsteady: VarSet,
    /// What the ranges of the column loops are made of.
    pinned: VarSet,
}

impl Verdict {
    /// Takes one more statement into the run. Nothing if that no longer keeps the columns apart.
    pub fn add(
        &mut self,
        at: usize,
        outline: &Outline<'_>,
        (families, family): (&Families, Family),
        vars: &Vars,
    ) -> Option<()> {
        let offsets = Vec::from_iter(
            (0..outline.loops.len())
                .map(|own| families.of_loop(at, own).filter(|(found, _)| *found == family).map(|(_, offset)| offset)),
        );
        let column = |inside: Option<usize>| outline.around(inside).find(|own| offsets[*own].is_some());
        (!outline.is_unfit && outline.calls.iter().all(|inside| column(*inside).is_some())).then_some(())?;
        let mut holds_columns = vec![false; offsets.len()];
        for (own, offset) in offsets.iter().enumerate().filter_map(|(own, offset)| Some((own, (*offset)?))) {
            let each = &outline.loops[own];
            let axis = each.axis.filter(|_| each.can_be_cut && column(each.parent).is_none())?;
            for bound in axis.bounds() {
                (!may_trap(bound)).then_some(())?;
                bound.walk(&mut |part| self.pinned.extend(part.as_var()));
            }
            outline.around(Some(own)).for_each(|outer| holds_columns[outer] = true);
            self.loops.push((at, own, offset));
        }
        for (own, each) in outline.loops.iter().enumerate().filter(|(own, _)| column(Some(*own)).is_none()) {
            // Every block would repeat it.
            (holds_columns[own] || each.axis.is_some_and(|axis| axis.is_short())).then_some(())?;
            self.unsteady.extend(each.axis.map(|axis| axis.var));
        }
        self.unsteady
            .extend(outline.declared.iter().filter(|(_, inside)| column(**inside).is_none()).map(|(var, _)| *var));
        for each in &outline.uses {
            let declared = outline.declared.get(&each.var);
            match column(each.inside) {
                Some(own) if declared.is_some_and(|inside| column(*inside) == Some(own)) => continue,
                Some(own) => self.inside(each, lie(each, own, offsets[own]?, (families, family)))?,
                None => self.outside(each, declared.is_some(), vars)?,
            }
            (!self.written.contains(&each.var) || !self.loose.contains(&each.var)).then_some(())?;
        }
        self.pinned.is_disjoint(&self.unsteady).then_some(())
    }

    fn inside(&mut self, each: &Use<'_>, lie: Option<Lie>) -> Option<()> {
        let is_own = lie.is_some_and(|lie| *self.lies.entry(each.var).or_insert_with(|| lie.clone()) == lie);
        if !is_own {
            self.loose.insert(each.var);
        }
        if each.changes && self.written.insert(each.var) {
            let buffer = &self.lies.get(&each.var)?.buffer;
            let is_distinct = match alias::layout_of_moving_axes(buffer) {
                Layout::Distinct => true,
                Layout::DistinctIf(_) => buffer.is_given,
                Layout::Overlapping => false,
            };
            buffer.strides.iter().for_each(|stride| stride.walk(&mut |part| self.pinned.extend(part.as_var())));
            return (is_distinct && !buffer.strides.iter().any(may_trap)).then_some(());
        }
        Some(())
    }

    fn outside(&mut self, each: &Use<'_>, is_declared: bool, vars: &Vars) -> Option<()> {
        let own = &vars[each.var];
        match each.count {
            Some(count) => self.allocated.push((each.var, count.clone())),
            None => _ = self.loose.insert(each.var),
        }
        if each.changes {
            let is_small = !own.is_memory() || own.length.is_some_and(|length| length <= SMALL);
            (is_small || each.count.is_some()).then_some(())?;
            self.unsteady.insert(each.var);
            self.owned.extend((!is_declared).then_some(each.var));
        }
        Some(())
    }
}

/// How the columns lie, if this is a use at the column of the loop `own`.
fn lie(each: &Use<'_>, own: usize, offset: i64, (families, family): (&Families, Family)) -> Option<Lie> {
    let is_column = |(axis, counter, by): &&(usize, usize, i64)| {
        *counter == own && families.of_axis(each.var, *axis) == Some((family, offset - by))
    };
    let (axis, _, by) = each.links.iter().find(is_column)?;
    Some(Lie { buffer: each.element?.buffer.clone(), axis: *axis, offset: offset - by })
}
