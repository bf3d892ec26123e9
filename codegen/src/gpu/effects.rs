//! Which memory statements read and write. Waits, barriers and `const` all follow from this.

use flowprobe_ir::{Name, Type};
use indexmap::IndexSet;

use crate::tree::{Ex, Stmt, VarId, Vars, walk};

/// A pointer or an array stands for its elements, and any other variable for itself.
#[derive(Clone, Debug, Default)]
pub(super) struct Effects {
    pub reads: IndexSet<VarId>,
    pub writes: IndexSet<VarId>,
    /// Updated atomically. Such updates need no order among themselves.
    pub atomics: IndexSet<VarId>,
    /// Those of the above whose elements the statements touch themselves, rather than pass on an address.
    pub touched: IndexSet<VarId>,
}

/// Whether the variable stands for elements elsewhere.
pub(super) fn is_memory(vars: &Vars, var: VarId) -> bool {
    vars[var].length.is_some() || vars[var].ty.pointee().is_some()
}

/// Whether the variable is a pointer that may point at another variable's memory.
fn may_alias(vars: &Vars, var: VarId) -> bool {
    vars[var].length.is_none() && !vars[var].is_alone()
}

/// The type of an address through which nothing is written.
pub(crate) fn read_only(element: &Type) -> Type {
    Type::Opaque(Name::from(format!("{} const", crate::type_name(element)))).pointer()
}

fn is_read_only(ty: &Type) -> bool {
    matches!(ty.pointee(), Some(Type::Opaque(name)) if name.ends_with(" const"))
}

/// How an expression is used.
#[derive(Clone, Copy, PartialEq)]
enum Use {
    Read,
    Write,
    Atomic,
    /// Its address is kept, and whoever uses that later counts for itself.
    Alias,
}

impl Effects {
    /// Of the statements and all inside them.
    pub fn of(body: &[Stmt], vars: &Vars) -> Effects {
        let mut effects = Effects::default();
        walk(body, &mut |stmt| effects.add_own(stmt, vars));
        effects
    }

    /// Of one statement without those inside it.
    pub fn own(stmt: &Stmt, vars: &Vars) -> Effects {
        let mut effects = Effects::default();
        effects.add_own(stmt, vars);
        effects
    }

    pub fn add_own(&mut self, stmt: &Stmt, vars: &Vars) {
        match stmt {
            Stmt::Site(..) => {}
            Stmt::Declare(var, Some(value)) if is_memory(vars, *var) => self.address(value, Use::Alias, vars),
            Stmt::Assign(Ex::Var(var), value) if is_memory(vars, *var) => self.address(value, Use::Alias, vars),
            Stmt::Assign(target, value) => {
                self.place(target, Use::Write, vars);
                self.value(value, vars);
            }
            Stmt::Update(update) => {
                self.place(&update.target, if update.atomic { Use::Atomic } else { Use::Write }, vars);
                self.value(&update.value, vars);
                self.value(&update.combine.result, vars);
            }
            Stmt::Foreign(foreign) => {
                for binding in &foreign.bindings {
                    let how = if binding.written { Use::Write } else { Use::Read };
                    if binding.ty.pointee().is_some() {
                        self.address(&binding.value, how, vars);
                    } else {
                        self.place(&binding.value, how, vars);
                    }
                }
            }
            Stmt::Copy(copy) => {
                let atomic = matches!(copy.combine, Some((_, true)));
                for (side, how) in
                    [(&copy.source, Use::Read), (&copy.destination, if atomic { Use::Atomic } else { Use::Write })]
                {
                    self.address(&side.pointer, how, vars);
                    side.extents.iter().chain(&side.strides).for_each(|size| self.value(size, vars));
                }
            }
            Stmt::Allocate(allocate) => {
                self.writes.insert(allocate.pointer);
                self.value(&allocate.count, vars);
            }
            _ => stmt.for_each_expression(&mut |ex| self.value(ex, vars)),
        }
    }

    fn note(&mut self, var: VarId, how: Use) {
        match how {
            Use::Read => self.reads.insert(var),
            Use::Write => self.writes.insert(var),
            Use::Atomic => self.atomics.insert(var),
            Use::Alias => false,
        };
    }

    /// An address that is handed to a function may be written through, unless it is cast to [`read_only`].
    fn value(&mut self, ex: &Ex, vars: &Vars) {
        match ex {
            Ex::Var(var) if is_memory(vars, *var) => self.note(*var, Use::Write),
            Ex::Var(_) | Ex::Index(_) | Ex::Field(..) => self.place(ex, Use::Read, vars),
            Ex::Unary("&", _) => self.address(ex, Use::Write, vars),
            Ex::Unary("!", tested) if matches!(**tested, Ex::Var(var) if is_memory(vars, var)) => {}
            Ex::Cast(ty, pointer) if is_read_only(ty) => self.address(pointer, Use::Read, vars),
            _ => ex.operands().iter().for_each(|operand| self.value(operand, vars)),
        }
    }

    fn place(&mut self, ex: &Ex, how: Use, vars: &Vars) {
        self.touched.extend(ex.base());
        self.address(ex, how, vars);
    }

    fn address(&mut self, ex: &Ex, how: Use, vars: &Vars) {
        match ex {
            Ex::Var(var) => self.note(*var, how),
            Ex::Index(parts) => {
                self.address(&parts[0], how, vars);
                self.value(&parts[1], vars);
            }
            Ex::Unary("&", inner) | Ex::Field(inner, _) | Ex::Cast(_, inner) => self.address(inner, how, vars),
            _ => self.value(ex, vars),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = VarId> {
        self.reads.iter().chain(&self.writes).chain(&self.atomics).copied()
    }

    pub fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    pub fn changes(&self, var: VarId) -> bool {
        self.writes.contains(&var) || self.atomics.contains(&var)
    }

    /// Only the effects on the variables that pass `keep`.
    pub fn filtered(&self, keep: impl Fn(VarId) -> bool) -> Effects {
        let kept = |set: &IndexSet<VarId>| set.iter().copied().filter(|var| keep(*var)).collect();
        Effects {
            reads: kept(&self.reads),
            writes: kept(&self.writes),
            atomics: kept(&self.atomics),
            touched: kept(&self.touched),
        }
    }

    pub fn extend(&mut self, other: &Effects) {
        self.reads.extend(&other.reads);
        self.writes.extend(&other.writes);
        self.atomics.extend(&other.atomics);
        self.touched.extend(&other.touched);
    }

    /// Whether the result may depend on which of the two comes first.
    pub fn conflicts(&self, other: &Effects, vars: &Vars) -> bool {
        let one_way = |a: &Effects, b: &Effects| {
            overlap(&a.writes, &b.reads, vars)
                || overlap(&a.writes, &b.atomics, vars)
                || overlap(&a.atomics, &b.reads, vars)
        };
        overlap(&self.writes, &other.writes, vars) || one_way(self, other) || one_way(other, self)
    }
}

/// Whether the two sets may share memory.
pub(super) fn overlap(a: &IndexSet<VarId>, b: &IndexSet<VarId>, vars: &Vars) -> bool {
    let is_open = |set: &IndexSet<VarId>| set.iter().any(|var| may_alias(vars, *var));
    !a.is_empty() && !b.is_empty() && (!a.is_disjoint(b) || is_open(a) || is_open(b))
}
