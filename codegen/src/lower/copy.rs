//! Edges between two containers: copies, stream transfers and the setting of references.

use flowprobe_ir::{BinaryOp, DataKind, End, Expr as Syntax, Flow, Lambda, Meta, Name, Poly, Result, Type};

use super::connectors::Local;
use super::data::Part;
use super::{At, Lowerer};
use crate::analysis::alias::is_dense;
use crate::loops::Expr;
use crate::loops::{Axis, Combine, Copy, Detail, Sharing, Stmt, Window};
use crate::reduction::Reduction;
use crate::site::Element;
use crate::site::SiteKind;
use flowprobe_ir::refuse;

/// Sizes and strides.
type Dimensions = Vec<(Syntax, Syntax)>;

fn times(a: &Syntax, b: &Syntax) -> Syntax {
    Syntax::binary(BinaryOp::Mul, a.clone(), b.clone())
}

fn volume(dimensions: &Dimensions) -> Poly {
    Poly::of(&dimensions.iter().fold(Syntax::Int(1), |product, (size, _)| times(&product, size)))
}

fn squeezed(dimensions: &Dimensions) -> Dimensions {
    dimensions.iter().filter(|(size, _)| *size != Syntax::Int(1)).cloned().collect()
}

/// The stride of the last dimension, if that one stride leads through all the elements in order.
fn single_stride(dimensions: &Dimensions) -> Option<Syntax> {
    let runs_on = |pair: &[(Syntax, Syntax)]| Poly::of(&pair[0].1) == Poly::of(&times(&pair[1].0, &pair[1].1));
    dimensions.windows(2).all(runs_on).then(|| dimensions.last().map_or(Syntax::Int(0), |(_, stride)| stride.clone()))
}

/// The sizes of `shape`, laid over a run of elements that are `stride` apart.
fn spread(shape: &Dimensions, mut stride: Syntax) -> Dimensions {
    let mut dimensions = shape.clone();
    for (size, own) in dimensions.iter_mut().rev() {
        *own = stride.clone();
        stride = times(&stride, size);
    }
    dimensions
}

/// Gives both sides the same sizes, if the pairing of their elements allows it. `named` decides how much is copied.
fn common_shape(named: &Dimensions, other: &Dimensions) -> (Dimensions, Dimensions) {
    let with_sizes = |sizes: &Dimensions, strides: &Dimensions| {
        sizes.iter().zip(strides).map(|(a, b)| (a.0.clone(), b.1.clone())).collect()
    };
    let (short, other_short) = (squeezed(named), squeezed(other));
    let same_sizes = short.len() == other_short.len()
        && short.iter().zip(&other_short).all(|(a, b)| Poly::of(&a.0) == Poly::of(&b.0));
    let reshapes = !same_sizes && volume(named) == volume(other);
    if !reshapes && short.len() == other_short.len() {
        let other = with_sizes(&short, &other_short);
        (short, other)
    } else if !reshapes && named.len() == other.len() && other_short.len() > short.len() {
        (short, squeezed(&with_sizes(named, other)))
    } else if let Some(stride) = single_stride(&other_short) {
        let other = spread(&short, stride);
        (short, other)
    } else if let Some(stride) = single_stride(&short).filter(|_| reshapes) {
        (spread(&other_short, stride), other_short)
    } else {
        (short, other_short)
    }
}

impl<'g> Lowerer<'g> {
    /// `before` takes the declarations that later edges need.
    pub(super) fn copy_edge(&mut self, at: At<'g>, edge: Flow<'g>, before: &mut Vec<Stmt>) -> Result<Stmt> {
        let (source, destination) = (self.part(at, edge, End::Source)?, self.part(at, edge, End::Destination)?);
        let [(from, _), (to, connector)] = [End::Source, End::Destination].map(|end| at.state.endpoint(edge, end));
        if connector.is_some_and(|name| name == "set") {
            let target = self.alias(&source, destination.0.data, true)?;
            let [from, to] = [from, to].map(|node| root_label(at, node));
            self.note_reference(&from, &to);
            if !destination.0.pointer.is_place() {
                refuse!("`{to}` is set, but is no reference"; help: "make it one, or copy to it");
            }
            return Ok(Stmt::Assign(destination.0.pointer, target.pointer));
        }
        let names = [from, to].map(|node| at.state.graph[node].meta.label.clone());
        let label = Name::from(format!("{}_to_{}", names[0], names[1]));
        let meta =
            Meta { label: label.clone(), marks: at.meta.marks.clone(), source: at.state.graph[to].meta.source.clone() };
        let mut site = self.site(SiteKind::Copy, "copy_", &meta, Element { edge: Some(edge.id.0), ..at.element });
        let taken = self.taken_items(at, edge);
        if (source.0.data.kind == DataKind::Stream && taken.is_none()) || destination.0.data.kind == DataKind::Stream {
            if taken.is_none() && edge.dst == to && self.is_between_streams(at, to) {
                self.note_filling(to, &source, &destination, before)?;
            }
            let filled = self.frame.state.filled.get(&from).map(|count| self.program.vars.value(*count));
            let body = self.stream_copy(&source, taken, &destination, filled)?;
            return Ok(self.wrap(site, body));
        }
        let source_is_named = edge.memlet.as_ref().is_some_and(|memlet| {
            source.1.is_some_and(|own| memlet.subset.as_ref().is_some_and(|named| std::ptr::eq(own, named)))
        });
        let mut copy = match taken {
            Some(items) => Copy {
                label,
                destination: Window {
                    pointer: self.first(&destination)?,
                    dtype: destination.0.data.dtype.clone(),
                    storage: destination.0.storage.clone(),
                    ..items.clone()
                },
                source: items,
                combine: None,
            },
            None => self.copy(label, &source, &destination, source_is_named || destination.1.is_none())?,
        };
        if let Some(memlet) = &edge.weight.memlet
            && let Some(wcr) = &memlet.wcr
        {
            copy.combine = Some(self.resolution(memlet, wcr, &copy.destination.dtype)?);
        }
        let data = names.into_iter().zip([copy.source.clone(), copy.destination.clone()]).collect();
        site.detail = Detail::Data { data, condition: None };
        Ok(self.wrap(site, vec![Stmt::Copy(Box::new(copy))]))
    }

    /// A reference takes on the storage of what it is set to.
    fn note_reference(&mut self, target: &Name, reference: &Name) {
        let storage = self.frame.containers.get(target).map(|target| target.storage.clone());
        if let (Some(storage), Some(reference)) =
            (storage.filter(|storage| storage.is_device()), self.frame.containers.get_mut(reference))
        {
            reference.storage = storage;
        }
    }

    /// A copy of all the elements of one side, which is the source if `source_decides`.
    pub(super) fn copy(
        &mut self,
        label: Name,
        source: &Part<'g>,
        destination: &Part<'g>,
        source_decides: bool,
    ) -> Result<Copy> {
        let [from, to] = [(source, destination), (destination, source)].map(|(own, other)| in_lanes(own, other));
        let (from, to) = if source_decides {
            common_shape(&from, &to)
        } else {
            let (to, from) = common_shape(&to, &from);
            (from, to)
        };
        let (mut source_window, mut destination_window) =
            (self.lanes(source, destination, &from)?, self.lanes(destination, source, &to)?);
        let alike =
            from.len() == to.len() && from.iter().zip(&to).all(|(a, b)| a.0 == b.0 && Poly::of(&a.1) == Poly::of(&b.1));
        if from.len() > 1 && alike && is_dense(&source_window.buffer()) {
            let count = source_window.count();
            for window in [&mut source_window, &mut destination_window] {
                (window.extents, window.strides) = (vec![count.clone()], vec![Expr::Int(1)]);
            }
        }
        Ok(Copy { label, source: source_window, destination: destination_window, combine: None })
    }

    /// The window of `own`, in single lanes if it holds vectors and `other` does not hold the same.
    fn lanes(&mut self, own: &Part<'g>, other: &Part<'g>, dimensions: &Dimensions) -> Result<Window> {
        let mut window = self.shaped(own, dimensions)?;
        if let Type::Vector(lane, _) = &own.0.data.dtype
            && own.0.data.dtype != other.0.data.dtype
        {
            (window.pointer, window.dtype) = (self.reinterpret(window.pointer, lane), (**lane).clone());
        }
        Ok(window)
    }

    /// Whether an access node is an array that one stream fills and another takes.
    fn is_between_streams(&self, at: At<'g>, node: flowprobe_ir::NodeId) -> bool {
        let kind = |node| Some(&self.frame.sdfg.find_data(&at.state.graph[node].as_access()?.data)?.kind);
        let is_stream = |edge: Flow<'g>, end| kind(at.state.endpoint(edge, end).0) == Some(&DataKind::Stream);
        let inputs: Vec<_> = at.state.graph.incoming(node).into_iter().filter(|edge| edge.memlet.is_some()).collect();
        kind(node) == Some(&DataKind::Array)
            && matches!(inputs[..], [only] if is_stream(only, End::Source))
            && at.state.graph.outgoing(node).into_iter().any(|edge| is_stream(edge, End::Destination))
    }

    /// Counts the items that `stream` is about to drain into `array`, since only those go on from there.
    fn note_filling(
        &mut self,
        node: flowprobe_ir::NodeId,
        stream: &Part<'g>,
        array: &Part<'g>,
        before: &mut Vec<Stmt>,
    ) -> Result<()> {
        let waiting = self.first(stream)?.pointee().method("size", Type::Int64, []);
        let (count, room) = (self.variable("filled", Type::Int64), self.window(array)?.count());
        before.push(Stmt::Declare(count, Some(waiting.min(room))));
        self.frame.state.filled.insert(node, count);
        Ok(())
    }

    /// A stream drains into an array from its start, in order; an array is pushed in order, as far as it is `filled`.
    fn stream_copy(
        &mut self,
        source: &Part<'g>,
        taken: Option<Window>,
        destination: &Part<'g>,
        filled: Option<Expr>,
    ) -> Result<Vec<Stmt>> {
        let is_stream = |part: &Part<'g>| part.0.data.kind == DataKind::Stream;
        let position = self.variable("position", Type::Int64);
        if is_stream(source) && taken.is_none() && is_stream(destination) {
            let item = self.variable("item", source.0.data.dtype.clone());
            let [from, to] = [self.first(source)?, self.first(destination)?].map(Expr::pointee);
            let count = self.variable("count", Type::Int64);
            let [held, waiting] = [item, count].map(|var| self.program.vars.value(var));
            let body = vec![
                Stmt::Eval(from.clone().method("pop", Type::Bool, [held.clone().output()])),
                Stmt::Eval(to.method("push", Type::Void, [held.clone()])),
            ];
            return Ok(vec![
                Stmt::Declare(item, Some(Expr::zero(held.ty().clone()))),
                Stmt::Declare(count, Some(from.method("size", Type::Int64, []))),
                Stmt::repeat(Axis::upto(position, waiting), body),
            ]);
        }
        let (queue, array, method) =
            if is_stream(destination) { (destination, source, "push") } else { (source, destination, "pop") };
        let queue = self.first(queue)?.pointee();
        let window = match taken {
            Some(items) => items,
            None => self.window(array)?.squeezed(),
        };
        let element = window.nth(self.program.vars.value(position));
        let step = match method {
            "pop" => Stmt::when(!queue.method(method, Type::Bool, [element.output()]), vec![Stmt::Break]),
            _ => Stmt::Eval(queue.method(method, Type::Void, [element])),
        };
        let count = filled.filter(|_| method == "push").map_or(window.count(), |filled| filled.min(window.count()));
        Ok(vec![Stmt::repeat(Axis::upto(position, count), vec![step])])
    }

    /// The write-conflict resolution `wcr` of `memlet`.
    pub(super) fn resolution(&mut self, memlet: &flowprobe_ir::Memlet, wcr: &Lambda, ty: &Type) -> Result<Combine> {
        Ok(self.combine(wcr, ty)?.with(if memlet.wcr_nonatomic { Sharing::Alone } else { Sharing::Undecided }))
    }

    /// A lambda on elements of type `ty`, for a target that no other thread has.
    pub(super) fn combine(&mut self, wcr: &Lambda, ty: &Type) -> Result<Combine> {
        let [old, new] = ["old", "value"].map(|name| self.variable(name, ty.clone()));
        let values = [old, new].map(|var| Local::Value(self.program.vars.value(var).into()));
        let outer = std::mem::replace(&mut self.code.locals, wcr.parameters.iter().cloned().zip(values).collect());
        let result = self.whole_value(&wcr.body, ty.is_integer());
        self.code.locals = outer;
        let result = result.map_err(|problem| problem.within(format!("write-conflict resolution `{wcr}`")))?;
        let is_users = matches!(&wcr.body, Syntax::Call(call) if self.user.defines(&call.function));
        let reduction = reduction(wcr).filter(|_| ty.is_number() && !is_users);
        Ok(Combine { old, new, result: result.assigned_to(ty), reduction, sharing: Sharing::Alone })
    }
}

fn root_label(at: At<'_>, node: flowprobe_ir::NodeId) -> Name {
    flowprobe_ir::root_name(&at.state.graph[node].meta.label).into()
}

/// The dimensions of `own`, with one more for the lanes if it holds vectors and `other` does not hold the same.
fn in_lanes(own: &Part<'_>, other: &Part<'_>) -> Dimensions {
    let mut dimensions = Lowerer::dimensions(own);
    if let Type::Vector(_, lanes) = &own.0.data.dtype
        && own.0.data.dtype != other.0.data.dtype
    {
        let lanes = Syntax::Int((*lanes).into());
        dimensions.iter_mut().for_each(|(_, stride)| *stride = times(stride, &lanes));
        dimensions.push((lanes, Syntax::Int(1)));
    }
    dimensions
}

/// The named reduction that a lambda spells, if it is one.
fn reduction(wcr: &Lambda) -> Option<Reduction> {
    let [old, new] = wcr.parameters.clone().map(Syntax::Name);
    let are_parameters =
        |operands: &[Syntax]| operands == [old.clone(), new.clone()] || operands == [new.clone(), old.clone()];
    match &wcr.body {
        Syntax::Binary(op, operands) if are_parameters(&**operands) => match op {
            BinaryOp::Add => Some(Reduction::Sum),
            BinaryOp::Mul => Some(Reduction::Product),
            BinaryOp::BitAnd => Some(Reduction::BitAnd),
            BinaryOp::BitOr => Some(Reduction::BitOr),
            BinaryOp::BitXor => Some(Reduction::BitXor),
            BinaryOp::And => Some(Reduction::And),
            BinaryOp::Or => Some(Reduction::Or),
            _ => None,
        },
        Syntax::Call(call) if are_parameters(&call.arguments) => match call.function.as_str() {
            "min" | "Min" => Some(Reduction::Min),
            "max" | "Max" => Some(Reduction::Max),
            _ => None,
        },
        _ => None,
    }
}
