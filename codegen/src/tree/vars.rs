//! The variables of the generated code, in one table for the whole library.

use std::ops::{Index, IndexMut};

use flowprobe_ir::{Name, Storage, Type};

use super::Ex;

/// A variable of the generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VarId(u32);

impl VarId {
    pub(crate) fn new(index: usize) -> VarId {
        VarId(index as u32)
    }
}

impl FromIterator<Var> for Vars {
    fn from_iter<I: IntoIterator<Item = Var>>(vars: I) -> Vars {
        Vars(vars.into_iter().collect())
    }
}

/// What providers and the printer know about one variable.
#[derive(Clone, Debug)]
pub struct Var {
    /// A wish until the naming pass has run, and the C++ identifier afterwards.
    pub name: Name,
    /// Classes of the runtime are [`Type::Opaque`].
    pub ty: Type,
    /// Makes it an array of that many `ty`. As an expression it is then a pointer.
    pub length: Option<u64>,
    /// For a pointer or an array, where the elements are; otherwise where the variable itself is.
    pub storage: Storage,
    /// Whether it is a pointer to plain numbers that no other variable with this flag overlaps.
    pub unique: bool,
    /// For a pointer to a dense array: how many elements it has, if that is known throughout the call.
    pub elements: Option<Ex>,
    /// Decides how it is spelt, and whether an outlined function needs it as a parameter.
    pub home: Home,
}

impl Var {
    /// Whether no memory is reached through it that another such variable reaches too.
    pub fn is_alone(&self) -> bool {
        self.unique || !matches!(self.ty, Type::Pointer(_) | Type::Struct(_))
    }
}

/// Where a variable is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// By a statement, or as a parameter.
    Local,
    /// In the state struct; it is printed as `__state->name`.
    State,
    /// At file scope.
    Global,
}

/// The table of variables.
///
/// ```
/// use flowprobe_codegen::tree::Vars;
/// use flowprobe_ir::Type;
///
/// let mut vars = Vars::default();
/// let row = vars.add("row", Type::Float32);
/// vars[row].length = Some(8);
/// assert_eq!(vars.declarator(row), "float row[8]");
/// ```
#[derive(Clone, Debug, Default)]
pub struct Vars(Vec<Var>);

impl Vars {
    /// Adds a local variable on the host.
    pub fn add(&mut self, name: impl Into<Name>, ty: Type) -> VarId {
        self.0.push(Var {
            name: name.into(),
            ty,
            length: None,
            storage: Storage::Register,
            unique: false,
            elements: None,
            home: Home::Local,
        });
        VarId(self.0.len() as u32 - 1)
    }

    /// All the variables so far, oldest first. The table may be changed meanwhile.
    pub fn ids(&self) -> impl Iterator<Item = VarId> + use<> {
        (0..self.0.len() as u32).map(VarId)
    }
}

impl Index<VarId> for Vars {
    type Output = Var;

    fn index(&self, id: VarId) -> &Var {
        &self.0[id.0 as usize]
    }
}

impl IndexMut<VarId> for Vars {
    fn index_mut(&mut self, id: VarId) -> &mut Var {
        &mut self.0[id.0 as usize]
    }
}
