//! The user's own C++: tasklets, and global, init and exit code.
//!
//! It is never rewritten. Each name that it can use is bound to one of our expressions instead.

use std::sync::Arc;

use flowprobe_ir::{DataKind, Expr as Syntax, Name, Result, Support, Type, identifiers};

use super::Lowerer;
use super::connectors::{Connectors, Port};
use super::expression::Mode;
use crate::functions;
use crate::loops::{Binding, Expr, Foreign, Stmt};
use crate::site::Context;

fn binding(name: &str, ty: Type, value: Expr, by_reference: bool, written: bool) -> Binding {
    Binding { name: name.into(), ty, value, by_reference, written }
}

/// A connector that is the queue, the pointer or the element itself.
fn direct(name: &Name, port: &Port<'_>, as_pointer: bool, written: bool) -> Binding {
    if port.stream {
        let queue = port.place().ty().clone();
        return if port.single {
            binding(name, queue, port.place(), true, true)
        } else {
            binding(name, queue.pointer(), port.pointer.clone(), false, true)
        };
    }
    match &port.declared {
        Some(ty) if as_pointer && port.is_declared_pointer() && *ty != port.dtype.pointer() => {
            binding(name, ty.clone(), port.pointer.clone().cast(ty), false, written)
        }
        _ if as_pointer => binding(name, port.dtype.pointer(), port.pointer.clone(), false, written),
        _ => binding(name, port.dtype.clone(), port.place(), true, written),
    }
}

impl<'g> Lowerer<'g> {
    pub(super) fn cpp(
        &mut self,
        code: &Arc<str>,
        ignored: &[Name],
        inputs: Connectors<'g>,
        outputs: Connectors<'g>,
    ) -> Result<Vec<Stmt>> {
        let (mut out, mut stores, mut bindings) = (Vec::new(), Vec::new(), Vec::new());
        let is_pointer = |port: &Port<'g>| !port.single || port.is_declared_pointer();
        for (name, ports) in inputs.iter().filter(|(name, _)| !outputs.contains_key(*name)) {
            let port = &ports[0];
            bindings.push(if is_pointer(port) || port.dynamic {
                direct(name, port, is_pointer(port), false)
            } else {
                binding(name, port.value_type(), port.read().assigned_to(&port.value_type()), false, false)
            });
        }
        for (name, ports) in &outputs {
            let port = &ports[0];
            let sometimes = port.dynamic && port.combine.is_none();
            if is_pointer(port) || sometimes {
                // DaCe makes an output that is only sometimes written a pointer, unless its type says otherwise.
                bindings.push(direct(name, port, is_pointer(port) || (port.declared.is_none() && !port.scalar), true));
                continue;
            }
            let variable = self.stand_in(name, port, inputs.get(name).map(|ports| ports[0].read()), &mut out);
            if let Some(Stmt::Declare(_, initial @ None)) = out.last_mut() {
                // If the code assigns nothing, the resolution then changes nothing.
                let reduction = port.combine.as_ref().and_then(|combine| combine.regrouping(&variable.ty));
                *initial = Some(reduction.map_or(Expr::zero(variable.ty.clone()), |op| op.neutral(&variable.ty)));
            }
            stores.extend(ports.iter().map(|port| port.write(variable.clone())));
            bindings.push(binding(name, variable.ty, variable.ex, true, true));
        }
        out.push(self.foreign(code, bindings, ignored)?);
        out.extend(stores);
        Ok(out)
    }

    /// `code`, with the symbols, constants and containers that it names bound besides `bindings`.
    pub(super) fn foreign(&mut self, code: &Arc<str>, mut bindings: Vec<Binding>, ignored: &[Name]) -> Result<Stmt> {
        self.include_for(code);

        for word in identifiers(code) {
            if bindings.iter().any(|known| known.name == word)
                || ignored.iter().any(|name| name == word)
                || crate::names::identifier(word) != word && word != "__state"
            {
                continue;
            }
            if word == "__state" {
                bindings.push(binding(
                    word,
                    self.program.vars[self.program.state].ty.clone(),
                    self.program.vars.value(self.program.state),
                    false,
                    true,
                ));
            } else if let Some(constant) = self.constant(word).filter(|_| !self.frame.symbols.has(word)) {
                let value = self.value(&Syntax::name(word), Mode::Control)?;
                bindings.push(match constant.data.kind {
                    DataKind::Scalar => binding(word, value.ty.clone(), value.exact(), false, false),
                    _ => binding(word, constant.data.dtype.pointer(), self.container(word)?.pointer, false, false),
                });
            } else if let Some(symbol) = self.frame.symbols.get(word).cloned() {
                bindings.push(binding(word, symbol.ty.clone(), symbol.exact(), false, false));
            } else if let Some(container) = self
                .frame
                .containers
                .get(word)
                .cloned()
                .filter(|found| found.data.kind != DataKind::Stream && self.can_reach(found))
            {
                bindings.push(match container.data.kind {
                    DataKind::Scalar => {
                        binding(word, container.data.dtype.clone(), container.pointer.pointee(), true, true)
                    }
                    _ => binding(word, container.data.dtype.pointer(), container.pointer, false, true),
                });
            }
        }
        Ok(Stmt::Foreign(Box::new(Foreign { code: code.clone(), bindings })))
    }

    /// Whether C++ at this place could use the container, so that a word that spells its name may mean it.
    fn can_reach(&self, container: &super::Located<'g>) -> bool {
        match self.around.context {
            Context::Device => container.storage != flowprobe_ir::Storage::Heap,
            _ => !container.storage.is_device() || container.data.kind == DataKind::Array,
        }
    }

    fn include_for(&mut self, code: &str) {
        functions::headers_for_cpp(code).into_iter().for_each(|header| self.program.text.include(header));
        // A caller that lists includes has gathered the tasklets' environments itself.
        if self.input.manifest.includes.is_empty() {
            super::library::link_expanded(&mut self.program, code);
        }
        if identifiers(code).any(|word| word.starts_with("MPI_")) {
            super::mpi::require(&mut self.program, self.around.context == Context::Parallel);
        }
    }

    /// Adds the global code and state fields of a graph or a tasklet, and queues its init and exit code.
    pub(super) fn support(&mut self, support: &Support) {
        for code in support.state_fields.iter().chain([&support.global]).filter(|code| !code.is_empty()) {
            self.include_for(code);
        }
        self.program.text.state_fields.extend(support.state_fields.iter().cloned());
        if !support.global.is_empty() {
            self.program.text.user_globals.insert(support.global.clone());
        }
        self.user.init.extend(Some(&support.init).filter(|code| !code.is_empty()).cloned());
        self.user.exit.extend(Some(&support.exit).filter(|code| !code.is_empty()).cloned());
    }
}
