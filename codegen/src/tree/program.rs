//! A whole library: its functions, and what stands at file scope.

use std::sync::Arc;

use flowprobe_ir::{Name, Storage, StructType};
use indexmap::IndexMap;

use super::{Ex, Stmt, VarId, Vars, Verbatim};
use crate::api::{Needs, Signature};

/// A whole library.
#[derive(Clone, Debug)]
pub struct Program {
    /// The C interface, which is settled before any pass can drop a use of a symbol.
    pub signature: Signature,
    /// Every [`VarId`] in the program is an index into this.
    pub vars: Vars,
    /// `__state`, the pointer to the state struct, which all three functions have.
    pub state: VarId,
    /// `__dace_init_NAME`, after the state has been made.
    pub init: Function,
    /// `__program_NAME`: the graph itself.
    pub call: Function,
    /// `__dace_exit_NAME`, before the state is deleted.
    pub exit: Function,
    /// For each storage with `External` transients, the two functions through which the caller supplies memory.
    pub workspaces: Vec<Workspace>,
    /// The variables whose home is the state struct.
    pub state_vars: Vec<VarId>,
    /// The variables at file scope, with their elements. They are constant.
    pub tables: Vec<(VarId, Vec<Ex>)>,
    /// The structs to define, by their names in the graph, each after those that it holds.
    pub structs: IndexMap<Name, Arc<StructType>>,
    /// What the printer puts around the functions.
    pub text: Verbatim,
    /// Lowering, passes and providers each add what their code takes to build.
    pub needs: Needs,
    /// Whether the user's C++ defines or includes anything at file scope.
    pub has_user_definitions: bool,
    /// Whether any of it is for a GPU.
    pub uses_gpu: bool,
    /// How many labels are taken.
    pub labels: u32,
}

impl Program {
    pub(crate) fn bodies(&self) -> [&Vec<Stmt>; 3] {
        [&self.init.body, &self.call.body, &self.exit.body]
    }

    /// The bodies of init, the call and exit.
    pub fn bodies_mut(&mut self) -> [&mut Vec<Stmt>; 3] {
        [&mut self.init.body, &mut self.call.body, &mut self.exit.body]
    }
}

/// The inside of an exported function. Its name and result follow from its place in the [`Program`].
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// Without the state.
    pub parameters: Vec<VarId>,
    /// In init, the call and exit, the printer catches what it throws.
    pub body: Vec<Stmt>,
}

/// The two exported functions through which a caller supplies the memory of `External` transients.
#[derive(Clone, Debug)]
pub struct Workspace {
    /// Its name ends those of both functions.
    pub storage: Storage,
    /// The parameters are init's. It ends by assigning the number of bytes to `size`.
    pub measure: Function,
    /// Declared by `measure`, which returns it.
    pub size: VarId,
    /// The parameters are the memory, and then init's.
    pub attach: Function,
}
