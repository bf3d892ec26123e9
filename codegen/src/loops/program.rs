//! A whole library.

use std::sync::Arc;

use flowprobe_ir::{Name, Storage, StructType, Type};
use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Expr, LabelId, SiteId, Sites, Stmt, VarId, VarSet, Vars};
use crate::api::{Needs, Signature};
use crate::verbatim::Verbatim;

#[derive(Clone, Debug)]
pub struct Program {
    /// The C interface, which is settled before any pass can drop a use of a symbol.
    pub signature: Signature,
    pub vars: Vars,
    pub sites: Sites,
    /// The pointer to the state, which every function has.
    pub state: VarId,
    pub init: Function,
    pub call: Function,
    pub exit: Function,
    pub workspaces: Vec<Workspace>,
    /// The variables whose home is the state.
    pub state_vars: Vec<VarId>,
    /// The constant arrays, with their elements.
    pub tables: Vec<(VarId, Vec<Expr>)>,
    /// By their names in the graph, each after those that it holds.
    pub structs: IndexMap<Name, Arc<StructType>>,
    /// The caller's arrays as the graph describes them, if it has their strides.
    pub arguments: Vec<std::rc::Rc<super::Buffer>>,
    pub apart: Option<Apart>,
    /// The user's C++ at file scope, and the headers that the code needs.
    pub text: Verbatim,
    pub needs: Needs,
    /// Whether the user's C++ defines or includes anything at file scope.
    pub has_user_definitions: bool,
    /// Whether no pass may change a bit of any result.
    pub is_strict: bool,
    /// Set if any of it is for a GPU.
    pub device: Option<DeviceCode>,
    /// The copies and routines that stand as loops for the time being: their sites, those loops, and themselves.
    pub opened: FxHashMap<SiteId, Vec<[Stmt; 2]>>,
    /// How many are taken.
    pub labels: u32,
}

/// Whether none of the caller's arrays that the call writes overlaps another.
#[derive(Clone, Debug)]
pub struct Apart {
    /// A variable of the call.
    pub var: VarId,
    /// What it is set to, once something depends on it.
    pub test: Expr,
    /// The arrays that it says nothing about, since it is not known how far they reach.
    pub untested: VarSet,
    /// Whether a pass has made use of it in a version of the whole call.
    pub is_relied_on: bool,
}

impl Apart {
    /// Its variable, if that speaks for all of `arrays`.
    pub fn of(&self, arrays: impl IntoIterator<Item = VarId>) -> Option<VarId> {
        arrays.into_iter().all(|array| !self.untested.contains(&array)).then_some(self.var)
    }
}

/// The inside of an exported function.
#[derive(Clone, Debug, Default)]
pub struct Function {
    /// Without the state.
    pub parameters: Vec<VarId>,
    pub body: Vec<Stmt>,
}

/// The two exported functions through which a caller supplies the memory of `External` transients.
#[derive(Clone, Debug)]
pub struct Workspace {
    pub storage: Storage,
    /// The parameters are init's. It ends by declaring `size`, the number of bytes.
    pub measure: Function,
    pub size: VarId,
    /// The parameters are the memory, and then init's.
    pub attach: Function,
}

/// What the graph has for a GPU besides its maps and copies.
#[derive(Clone, Debug, Default)]
pub struct DeviceCode {
    /// The user's C++ that runs once the device is set up, and before it is given up.
    pub init: String,
    pub exit: String,
    /// The members of structures that are in device memory, as the names of the struct and of its field.
    pub members: FxHashSet<(Name, Name)>,
}

impl Program {
    pub fn new(signature: Signature) -> Program {
        let mut vars = Vars::default();
        let state = vars.add("__state", Type::Opaque(signature.state().into()).pointer());
        Program {
            signature,
            vars,
            sites: Sites::default(),
            state,
            init: Function::default(),
            call: Function::default(),
            exit: Function::default(),
            workspaces: Vec::new(),
            state_vars: Vec::new(),
            tables: Vec::new(),
            structs: IndexMap::new(),
            arguments: Vec::new(),
            apart: None,
            text: Verbatim::default(),
            needs: Needs::default(),
            has_user_definitions: false,
            is_strict: false,
            device: None,
            opened: FxHashMap::default(),
            labels: 0,
        }
    }

    pub fn label(&mut self) -> LabelId {
        self.labels += 1;
        LabelId(self.labels)
    }

    /// Init, the call and exit, with their names.
    pub fn functions(&self) -> [(&'static str, &Function); 3] {
        [("init", &self.init), ("call", &self.call), ("exit", &self.exit)]
    }

    /// Runs `work` on the body of the call, with the graph's site. The program is without that body meanwhile.
    pub fn with_call<T>(&mut self, work: impl FnOnce(&mut Program, &mut Vec<Stmt>, SiteId) -> T) -> T {
        let mut body = std::mem::take(&mut self.call.body);
        let site = body.iter().find_map(|stmt| if let Stmt::Site(site, _) = stmt { Some(*site) } else { None });
        let result = work(self, &mut body, site.expect("every call has the site of its graph"));
        self.call.body = body;
        result
    }
}
