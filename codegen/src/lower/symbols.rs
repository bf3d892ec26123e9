//! What each symbol of one graph stands for at the place at hand.

use flowprobe_ir::{Name, Type};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Lowerer;
use super::value::Value;
use crate::loops::{Stmt, VarId};

/// With the parameters of the enclosing maps.
#[derive(Clone, Default)]
pub struct Symbols {
    values: FxHashMap<Name, Value>,
    /// What the names of the open scopes meant before them.
    hidden: Vec<(Name, Option<Value>)>,
    /// Those that edges and loop headers assign.
    pub assigned: FxHashSet<Name>,
}

impl Symbols {
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.values.get(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Value)> {
        self.values.iter()
    }

    pub fn define(&mut self, name: &Name, value: Value) {
        self.values.insert(name.clone(), value);
    }

    pub fn retain(&mut self, keep: impl Fn(&Name) -> bool) {
        self.values.retain(|name, _| keep(name));
    }

    /// Gives `name` another meaning until the scope at hand is closed.
    pub fn shadow(&mut self, name: &Name, value: Value) {
        self.hidden.push((name.clone(), self.values.insert(name.clone(), value)));
    }

    /// Returns what [`close`](Self::close) takes.
    pub fn open(&self) -> usize {
        self.hidden.len()
    }

    pub fn close(&mut self, scope: usize) {
        for (name, value) in self.hidden.drain(scope..).rev() {
            match value {
                Some(value) => self.values.insert(name, value),
                None => self.values.remove(&name),
            };
        }
    }
}

/// The type of a symbol's variable. One of 32 bits is held in 64, so that no index overflows.
pub fn held(ty: &Type) -> Type {
    if *ty == Type::Int32 { Type::Int64 } else { ty.clone() }
}

impl Lowerer<'_> {
    /// Declares a variable that holds `value` from now on.
    pub(super) fn remember(&mut self, name: &Name, value: Value, out: &mut Vec<Stmt>) -> Value {
        let (var, held) = self.symbol_variable(name, value.ty.clone());
        out.push(Stmt::Declare(var, Some(value.stored_in(&held))));
        held
    }

    pub(super) fn symbol_variable(&mut self, name: &Name, ty: Type) -> (VarId, Value) {
        let var = self.variable(name.clone(), held(&ty));
        (var, Value { ex: self.program.vars.value(var), ty })
    }
}
