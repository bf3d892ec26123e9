//! Which variables some statements read and write. A pointer or an array stands for its elements.

use super::access::{self, Access, How, Part};
use super::alias::{self, Alias, Arguments};
use crate::loops::{Conduct, Expr, Op, Sharing, Stmt, VarId, VarSet, Vars, walk};

#[derive(Clone, Debug, Default)]
pub struct Effects {
    pub reads: VarSet,
    pub writes: VarSet,
    /// Updated atomically. Such updates need no order among themselves if they are all one named operation.
    pub atomics: VarSet,
    /// A bit for each named operation among the atomic updates. Any other resolution sets them all.
    pub resolutions: u32,
    /// Those of the above whose elements the statements touch themselves, rather than pass on an address.
    pub touched: VarSet,
    /// The pointers that are themselves set.
    pub rebound: VarSet,
    /// The variables that an address in is put in a pointer.
    pub kept: VarSet,
    pub declared: VarSet,
    /// Whether they may do something that none of these shows, such as print or ask which thread runs them.
    pub is_opaque: bool,
}

impl Effects {
    /// Of the statements and all inside them.
    pub fn of(body: &[Stmt]) -> Effects {
        let mut effects = Effects::default();
        walk(body, &mut |stmt| effects.add_own(stmt));
        effects
    }

    /// Of one statement without those inside it.
    pub fn own(stmt: &Stmt) -> Effects {
        let mut effects = Effects::default();
        effects.add_own(stmt);
        effects
    }

    pub fn add_own(&mut self, stmt: &Stmt) {
        if matches!(stmt, Stmt::Site(..) | Stmt::Block(_)) {
            return;
        }
        stmt.for_each_declared(&mut |var| _ = self.declared.insert(var));
        let declares = if let Stmt::Declare(var, _) = stmt { Some(*var) } else { None };
        let is_opaque = access::of_statement(stmt, &mut |access| {
            if Some(access.var) != declares {
                self.add(access);
            }
        });
        self.is_opaque |= is_opaque;
    }

    fn add(&mut self, Access { var, how, part }: Access<'_>) {
        let set = match how {
            How::Read => &mut self.reads,
            How::Update(combine) if combine.sharing == Sharing::Atomic => {
                self.resolutions |= combine.reduction.map_or(u32::MAX, |named| 1 << named as u32);
                &mut self.atomics
            }
            How::Write | How::Modify | How::Update(_) => &mut self.writes,
            How::Rebind => &mut self.rebound,
            How::Keep => &mut self.kept,
        };
        set.insert(var);
        if let Part::Element(_) = part {
            self.touched.insert(var);
        }
    }

    /// All that is read or written. A variable may come twice.
    pub fn all(&self) -> impl Iterator<Item = VarId> {
        self.reads.iter().copied().chain(self.changed())
    }

    pub fn changed(&self) -> impl Iterator<Item = VarId> {
        self.writes.iter().chain(&self.atomics).copied()
    }

    pub fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    /// Whether it is written under this very name.
    pub fn changes(&self, var: VarId) -> bool {
        self.writes.contains(&var) || self.atomics.contains(&var)
    }

    /// Whether the variable itself is given a value, as opposed to what it points at.
    pub fn assigns(&self, var: VarId, vars: &Vars) -> bool {
        self.rebound.contains(&var) || (!vars[var].is_memory() && self.changes(var))
    }

    /// Whether it may be written under any name.
    fn reaches(&self, var: VarId, arguments: Arguments, vars: &Vars) -> bool {
        let is_same = |other| alias::between(var, other, vars).is_possible(arguments);
        self.changes(var) || (alias::has_other_names(var, vars) && self.changed().any(is_same))
    }

    /// Whether `expr` may have another value during or after the statements than before, or none at all.
    pub fn affect(&self, expr: &Expr, arguments: Arguments, vars: &Vars) -> bool {
        match (expr, expr.parts()) {
            (Expr::Var(var, _), _) if vars[*var].is_memory() => {
                self.declared.contains(var) || self.rebound.contains(var)
            }
            (Expr::Var(var, _), _) => self.declared.contains(var) || self.reaches(*var, arguments, vars),
            (_, Some((Op::Address, [place]))) => self.moves(place, arguments, vars),
            (Expr::Element(_), _) => {
                expr.base().is_none_or(|var| self.reaches(var, arguments, vars)) || self.moves(expr, arguments, vars)
            }

            (_, Some((_, operands))) => {
                !matches!(expr.conduct(), None | Some(Conduct::Pure | Conduct::PerThread))
                    || operands.iter().any(|operand| self.affect(operand, arguments, vars))
            }
            _ => false,
        }
    }

    /// Whether `place` may be somewhere else during or after the statements than before.
    pub fn moves(&self, place: &Expr, arguments: Arguments, vars: &Vars) -> bool {
        let mut moves = false;
        match (place, place.parts()) {
            (Expr::Var(var, _), _) => moves = self.declared.contains(var),
            (_, Some((Op::Field(_) | Op::Lane, [outer, lane @ ..]))) => {
                moves =
                    self.moves(outer, arguments, vars) || lane.iter().any(|index| self.affect(index, arguments, vars))
            }
            _ => place.for_each_operand(&mut |part| moves = moves || self.affect(part, arguments, vars)),
        }
        moves
    }

    /// Only the effects on the variables that pass `keep`.
    #[must_use]
    pub fn filtered(&self, keep: impl Fn(VarId) -> bool) -> Effects {
        let kept = |set: &VarSet| set.iter().copied().filter(|var| keep(*var)).collect();
        Effects {
            reads: kept(&self.reads),
            writes: kept(&self.writes),
            atomics: kept(&self.atomics),
            resolutions: self.resolutions,
            touched: kept(&self.touched),
            rebound: kept(&self.rebound),
            kept: kept(&self.kept),
            declared: kept(&self.declared),
            is_opaque: self.is_opaque,
        }
    }

    pub fn extend(&mut self, other: &Effects) {
        self.reads.extend(&other.reads);
        self.writes.extend(&other.writes);
        self.atomics.extend(&other.atomics);
        self.resolutions |= other.resolutions;
        self.touched.extend(&other.touched);
        self.rebound.extend(&other.rebound);
        self.kept.extend(&other.kept);
        self.declared.extend(&other.declared);
        self.is_opaque |= other.is_opaque;
    }

    /// Whether the result may depend on which of the two comes first.
    pub fn conflicts(&self, other: &Effects, vars: &Vars) -> bool {
        let one_way = |a: &Effects, b: &Effects| {
            overlap(&a.writes, &b.reads, vars)
                || overlap(&a.writes, &b.atomics, vars)
                || overlap(&a.atomics, &b.reads, vars)
                || b.all().any(|var| a.rebound.contains(&var))
        };
        let commute = (self.resolutions | other.resolutions).count_ones() < 2;
        overlap(&self.writes, &other.writes, vars)
            || (!commute && overlap(&self.atomics, &other.atomics, vars))
            || one_way(self, other)
            || one_way(other, self)
    }
}

/// Whether the two sets may share memory. Work that the graph leaves unordered may take the caller's arrays as apart.
pub fn overlap(a: &VarSet, b: &VarSet, vars: &Vars) -> bool {
    let leads_into = |own: &VarSet, other: &VarSet| {
        let mut open = own.iter().filter(|var| alias::is_open(**var, vars));
        open.any(|var| other.iter().any(|each| alias::between(*var, *each, vars) == Alias::Maybe))
    };
    !a.is_disjoint(b) || leads_into(a, b) || leads_into(b, a)
}

/// Whether `body`, as one of several independent iterations, does the same in any order of its loads and stores even
/// if the caller's arrays overlap. That is so if it has one store, which every load before it leads up to.
pub fn ignores_overlap(body: &[Stmt], effects: &Effects, vars: &Vars) -> bool {
    fn visit(body: &[Stmt], in_loop: bool, stores: &mut u32, is_shared: &dyn Fn(VarId) -> bool) -> bool {
        body.iter().all(|stmt| {
            let mut is_plain = true;
            let is_opaque = access::of_statement(stmt, &mut |access| {
                if is_shared(access.var) {
                    is_plain &= *stores == 0 && !matches!(access.how, How::Modify | How::Keep);
                    is_plain &= !(access.how.changes() && (in_loop || matches!(stmt, Stmt::Copy(_))));
                    *stores += u32::from(access.how.changes());
                }
            });
            is_plain &= !is_opaque && !matches!(stmt, Stmt::Label(_));
            let in_loop = in_loop || stmt.is_loop();
            stmt.for_each_list(&mut |inner| is_plain = is_plain && visit(inner, in_loop, stores, is_shared));
            is_plain
        })
    }
    let is_shared = |var: VarId| !effects.declared.contains(&var) && (vars[var].is_memory() || effects.changes(var));
    visit(body, false, &mut 0, &is_shared)
}

/// Whether the effects could tell if the caller's arrays overlap.
pub fn mixes_arguments(effects: &Effects, vars: &Vars) -> bool {
    let Some(written) = effects.changed().find(|var| alias::is_argument(*var, vars)) else { return false };
    effects.all().any(|var| var != written && alias::is_argument(var, vars))
}
