//! Inlines a nested graph: binds its arguments to outer memory and its symbols to outer values.

use flowprobe_ir::{DataKind, Dialect, End, Flow, Name, Nested, NodeId, Passing, Result, Type, Within, passing};

use super::data::Located;
use super::value::Value;
use super::{At, Frame, Lowerer};
use crate::SiteKind;
use crate::tree::{Ex, Stmt, VarId};

impl<'g> Lowerer<'g> {
    pub(super) fn nested(&mut self, at: At<'g>, node: NodeId, nested: &'g Nested) -> Result<Vec<Stmt>> {
        let (mut out, mut frame) = (Vec::new(), Frame::new(&nested.sdfg));
        for (name, expr) in nested.symbols.iter().filter(|(name, _)| !nested.sdfg.data.contains_key(*name)) {
            // A symbol that the nested graph never uses may be mapped to one that the library is not given.
            if let Ok(value) = self.symbolic(expr) {
                frame
                    .symbols
                    .insert(name.clone(), self.mapped_symbol(name, value, nested.sdfg.symbols.get(name), &mut out));
            }
        }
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
            let pointer = self.hold_offsets(&argument.pointer, &written, &mut out);
            frame.containers.insert(name.clone(), Located { pointer, ..argument });
        }
        let outer = std::mem::replace(&mut self.frame, frame);
        self.support(&nested.sdfg.support);
        let body = self.graph();
        let site = self.graph_site(SiteKind::Sdfg, "sdfg");
        self.frame = outer;
        out.push(Stmt::site(site, body.within(|| nested.sdfg.describe())?));
        Ok(out)
    }

    /// An argument stays where it was at the call, so `out` copies each offset in `pointer` that reads what is `written`.
    fn hold_offsets(&mut self, pointer: &Ex, written: &[VarId], out: &mut Vec<Stmt>) -> Ex {
        pointer.rewrite(&mut |part| match (part, part.operands()) {
            (Ex::Index(_), [array, offset]) if offset.mentions(&|var| written.contains(&var)) => {
                let held = self.variable("offset", Type::Int64);
                out.push(Stmt::Declare(held, Some(offset.clone())));
                Some(self.hold_offsets(array, written, out).at(held.into()))
            }
            _ => None,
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
            Some(ty) if ty.is_number() && value.ty.is_number() => value.cast(ty),
            _ => value,
        };
        if matches!(value.clone().index(), Ex::Int(_))
            || matches!(value.ex, Ex::Var(var) if self.early.contains_key(&var) || value.wide)
        {
            return value;
        }
        let early = self.known_early(&value.ex);
        let held = self.remember(name, value, out);
        if let (Ex::Var(var), Some(early)) = (&held.ex, early) {
            self.early.insert(*var, Some(early));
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
        let mut part = self.part(at, edge, end)?;
        if let Some(items) = self.taken_items(at, edge).filter(|_| end == End::Source) {
            return Ok(Located { pointer: items.pointer, data: inner, storage: items.storage, ..part.0 });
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
            part.0.storage = flowprobe_ir::Storage::Register;
            return Ok(Located { pointer: Ex::from(var).address(), data: inner, root: self.new_root(), ..part.0 });
        }
        if pops || converts {
            flowprobe_ir::refuse!("the nested graph writes {}, but the outer container is of another kind or type", inner.dtype;
                help: "give both the same description");
        }
        let window = self.dialect == Dialect::V1 || passing(part.0.data, part.1, inner, nested) == Passing::Window;
        self.alias(&part, inner, window)
    }
}
