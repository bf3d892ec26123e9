//! The table of variables.

use std::ops::{Index, IndexMut};

use flowprobe_ir::{Name, Storage, Type};
use rustc_hash::FxBuildHasher;

use super::Expr;

/// A variable. A pointer or an array also stands for the memory behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VarId(u32);

impl VarId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// In the order of insertion.
pub type VarSet = indexmap::IndexSet<VarId, FxBuildHasher>;

#[derive(Clone, Debug)]
pub struct Var {
    /// For readers only: several may have the same.
    pub name: Name,
    pub ty: Type,
    /// Makes it an array of that many `ty`.
    pub length: Option<u64>,
    /// For a pointer or an array, where the elements are; otherwise where the variable itself is.
    pub storage: Storage,
    pub home: Home,
    pub reach: Reach,
    /// Whether each thread of a GPU block has its own, although it is declared for the block.
    pub per_thread: bool,
    /// Whether maps use it as a temporary, so that no map's promise of independence covers it.
    pub is_scratch: bool,
}

/// Where a variable is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// By a statement, or as a parameter.
    Local,
    /// In the state, from init to exit.
    State,
    /// In a table of constants.
    Global,
}

/// Which other variables may lead to the same memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// For a scalar none, and for memory only those that are `Open`.
    Own,
    /// A scalar that a reference may be set to.
    Exposed,
    /// The caller's array, which the caller may have passed for another argument too.
    Argument,
    /// A pointer that the graph sets, or something that holds pointers. It may lead anywhere.
    Open,
}

impl Var {
    /// Whether it stands for elements elsewhere.
    pub fn is_memory(&self) -> bool {
        self.length.is_some() || self.ty.pointee().is_some()
    }

    /// Whether it is one real number or truth value, which has no other name.
    pub fn is_plain(&self) -> bool {
        self.length.is_none() && self.reach == Reach::Own && is_plain(&self.ty)
    }

    /// Whether it is an array of such values, which only a reference could give another name.
    pub fn is_plain_array(&self) -> bool {
        self.is_memory() && self.reach == Reach::Own && self.home == Home::Local && is_plain(self.element())
    }

    /// The type of its elements, or else its own.
    pub fn element(&self) -> &Type {
        self.ty.pointee().filter(|_| self.length.is_none()).unwrap_or(&self.ty)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Vars(Vec<Var>);

impl Vars {
    /// Adds a local variable on the host.
    pub fn add(&mut self, name: impl Into<Name>, ty: Type) -> VarId {
        let reach = if holds_pointers(&ty) { Reach::Open } else { Reach::Own };
        let (name, storage, home) = (name.into(), Storage::Register, Home::Local);
        self.insert(Var { name, ty, length: None, storage, home, reach, per_thread: false, is_scratch: false })
    }

    /// Adds a pointer to memory that no other variable is for.
    pub fn add_memory(&mut self, name: impl Into<Name>, element: &Type, storage: Storage) -> VarId {
        let pointer = self.add(name, element.pointer());
        self[pointer].storage = storage;
        if !holds_pointers(element) {
            self[pointer].reach = Reach::Own;
        }
        pointer
    }

    pub fn insert(&mut self, var: Var) -> VarId {
        self.0.push(var);
        VarId(self.0.len() as u32 - 1)
    }

    /// The variable as an expression.
    pub fn value(&self, id: VarId) -> Expr {
        let var = &self[id];
        Expr::Var(id, if var.length.is_some() { var.ty.pointer() } else { var.ty.clone() })
    }

    pub fn iter(&self) -> impl Iterator<Item = &Var> {
        self.0.iter()
    }
}

fn is_plain(ty: &Type) -> bool {
    ty.is_integer() || ty.is_float() || *ty == Type::Bool
}

pub fn holds_pointers(ty: &Type) -> bool {
    match ty {
        Type::Pointer(_) => true,
        Type::Struct(layout) => layout.fields.is_empty() || layout.fields.iter().any(|(_, ty)| holds_pointers(ty)),
        _ => false,
    }
}

impl Index<VarId> for Vars {
    type Output = Var;

    fn index(&self, id: VarId) -> &Var {
        &self.0[id.index()]
    }
}

impl IndexMut<VarId> for Vars {
    fn index_mut(&mut self, id: VarId) -> &mut Var {
        &mut self.0[id.index()]
    }
}
