//! Inlines a nested graph: binds its arguments to outer memory and its symbols to outer values.

use flowprobe_ir::{DataKind, Dialect, End, Flow, Name, Nested, NodeId, Passing, Result, Type, Within, passing};

use super::data::Located;
use super::value::Value;
use super::{At, Frame, Lowerer};
use crate::analysis::traps::may_trap;
use crate::loops::{Buffer, Expr, Reach, Stmt, VarId};
use crate::site::SiteKind;
use flowprobe_ir::free_symbols;
use std::rc::Rc;

impl<'g> Lowerer<'g> {
    pub(super) fn nested(&mut self, at: At<'g>, node: NodeId, nested: &'g Nested) -> Result<Vec<Stmt>> {
        let (mut out, mut frame, mut used) = (Vec::new(), Frame::new(&nested.sdfg), None);
        for (name, expr) in nested.symbols.iter().filter(|(name, _)| !nested.sdfg.data.contains_key(*name)) {
            // A symbol that the nested graph never uses may be mapped to one that the library is not given, or to what cannot
            // be computed.
            let Ok(value) = self.symbolic(expr) else { continue };
            let is_used = || used.get_or_insert_with(|| free_symbols(&nested.sdfg, self.input.dialect)).contains(name);
            if !may_trap(&value.ex) || { is_used }() {
                frame.symbols.define(name, self.mapped_symbol(name, value, nested.sdfg.symbols.get(name), &mut out));
            }
        }
        frame.context = self.around.context;
        frame.outer = self.frame.outer.iter().copied().chain([self.frame.sdfg]).collect();
        let inputs =
            at.state.graph.incoming(node).into_iter().map(|edge| (edge, &edge.weight.dst_connector, End::Source));
        let outputs =
            at.state.graph.outgoing(node).into_iter().map(|edge| (edge, &edge.weight.src_connector, End::Destination));
        let (mut arguments, mut written) = (Vec::new(), Vec::new());
        for (edge, connector, end) in inputs.chain(outputs).filter(|(edge, ..)| edge.memlet.is_some()) {
            if let Some(name) = connector {
                let argument =
                    self.argument(at, (edge, end), name, nested, &mut out).within(|| format!("connector {name:?}"))?;
                written.extend(argument.pointer.base().filter(|_| end == End::Destination));
                arguments.push((name, argument));
            }
        }
        for (name, argument) in arguments {
            let pointer = self.hold_indices(&argument.pointer, &written, &mut out);
            let viewed =
                argument.viewed.clone().map(|(outer, corner)| (outer, corner.filter(|_| pointer == argument.pointer)));
            frame.containers.insert(name.clone(), Located { pointer, viewed, ..argument });
        }
        let outer = std::mem::replace(&mut self.frame, frame);
        self.support(&nested.sdfg.support);
        let body = self.graph();
        let site = self.graph_site(SiteKind::Sdfg, "sdfg_");
        self.frame = outer;
        let body = body.within(|| nested.sdfg.describe())?;
        out.push(self.wrap(site, body));
        Ok(out)
    }

    /// An argument stays where it was at the call, so `out` copies each index in `pointer` that reads what is `written`.
    fn hold_indices(&mut self, pointer: &Expr, written: &[VarId], out: &mut Vec<Stmt>) -> Expr {
        let reads_it = |index: &Expr| index.mentions(&|var| written.contains(&var));
        pointer.rewrite(&mut |part| {
            let Expr::Element(element) = part else { return None };
            if !element.indices.iter().any(reads_it) {
                return element.buffer.start.as_var().map(|_| part.clone());
            }
            let start = self.hold_indices(&element.buffer.start, written, out);
            let mut hold = |index: &Expr| {
                if reads_it(index) {
                    self.remember(&"index".into(), index.clone().into(), out).ex
                } else {
                    index.clone()
                }
            };
            let indices = element.indices.iter().map(&mut hold).collect();
            Some(Rc::new(Buffer { start, ..(*element.buffer).clone() }).at(indices))
        })
    }

    /// As in DaCe, a symbol takes its declared type, unless the value is a wider one of the same kind.
    fn mapped_symbol(&mut self, name: &Name, value: Value, declared: Option<&Type>, out: &mut Vec<Stmt>) -> Value {
        let same_kind = |ty: &Type| (ty.is_signed() && value.ty.is_signed()) || (ty.is_float() && value.ty.is_float());
        let value = match declared {
            Some(ty) if same_kind(ty) => {
                let wider = ty.common(&value.ty);
                value.cast(&wider)
            }
            // A difference of unsigned sizes may well be negative.
            Some(ty) if ty.is_unsigned() && value.ty == Type::Int64 && ty.size() >= Some(4) => value,
            Some(ty) if ty.is_number() && value.ty.is_number() => value.cast(ty),
            _ => value,
        };
        // A symbol's variable cannot change while the nested graph runs.
        let is_symbol = |var: VarId| self.frame.symbols.iter().any(|(_, symbol)| symbol.ex.as_var() == Some(var));
        if matches!(value.clone().index(), Expr::Int(_))
            || value.is_wide() && value.ex.as_var().is_some()
            || value.ex.as_var().is_some_and(is_symbol)
        {
            return value;
        }
        let source = value.ex.clone();
        let held = self.remember(name, value, out);
        if let Expr::Var(var, ty) = &held.ex {
            self.lifetimes.early.add_copy(*var, &source, ty);
        }
        held
    }

    fn argument(
        &mut self,
        at: At<'g>,
        (edge, end): (Flow<'g>, End),
        name: &Name,
        nested: &'g Nested,
        out: &mut Vec<Stmt>,
    ) -> Result<Located<'g>> {
        let inner = &nested.sdfg.data[name];
        let part = self.part(at, edge, end)?;
        if let Some(items) = self.taken_items(at, edge).filter(|_| end == End::Source) {
            return Ok(Located::new(items.pointer, inner, items.storage));
        }
        let from_code = at.state.graph[at.state.endpoint(edge, End::Source).0].is_code();
        let pops = part.0.data.kind == DataKind::Stream && inner.kind != DataKind::Stream;
        let converts = inner.kind == DataKind::Scalar
            && inner.dtype != part.0.data.dtype
            && inner.dtype.is_number()
            && part.0.data.dtype.is_number();
        if end == End::Source && (pops || converts || (from_code && inner.kind == DataKind::Scalar)) {
            let (value, var) = (self.input_value(at, edge)?, self.variable(name.clone(), inner.dtype.clone()));
            out.push(Stmt::Declare(var, Some(value.assigned_to(&inner.dtype))));
            if self.input.has_references {
                self.program.vars[var].reach = Reach::Exposed;
            }
            return Ok(Located::new(self.program.vars.value(var).address(), inner, flowprobe_ir::Storage::Register));
        }
        if pops || converts {
            flowprobe_ir::refuse!("the nested graph writes {}, but the outer container is of another kind or type", inner.dtype;
                help: "give both the same description");
        }
        let window =
            self.input.dialect == Dialect::V1 || passing(part.0.data, part.1, inner, nested) == Passing::Window;
        self.alias(&part, inner, window)
    }
}
