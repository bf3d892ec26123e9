//! From container names and memlets to addresses.

use flowprobe_ir::{
    Binding, Constant, Data, DataKind, Diagnostic, End, Expr as Syntax, Flow, Name, NodeId, Result, Storage, Subset,
    Type, refuse, root_name,
};

use super::expression::Mode;
use super::value::Value;
use super::{At, Frame, Lowerer};
use crate::loops::Expr;
use crate::loops::{Buffer, Home, Window, class};
use crate::names::type_name;
use flowprobe_ir::Range;
use std::rc::Rc;

/// A container in memory.
#[derive(Clone, Debug)]
pub struct Located<'g> {
    /// The address of its first element. That of a scalar is `&variable`, which folds away when it is indexed.
    pub pointer: Expr,
    pub data: &'g Data,
    /// That of the memory itself, whatever a view or a nested graph declares. Never `Default`.
    pub storage: Storage,

    /// Whether `pointer` has been narrowed down to one element.
    pub is_element: bool,
    /// Its layout, with the symbols as they were where it came into scope. None if the library lacks one of them.
    pub buffer: Option<Rc<Buffer>>,
    /// For a view or a nested graph's argument: the buffer that it lies in, and its far corner there.
    pub viewed: Option<(Rc<Buffer>, Option<Vec<Expr>>)>,
}

/// What a container's memory holds. For a stream, that is queues.
pub fn element_type(data: &Data) -> Type {
    if data.kind == DataKind::Stream {
        class(&format!("Stream<{}>", type_name(&data.dtype)))
    } else {
        data.dtype.clone()
    }
}

/// The part of a container at one end of a memlet. No subset means all of it.
pub type Part<'g> = (Located<'g>, Option<&'g Subset>);

impl<'g> Located<'g> {
    pub fn new(pointer: Expr, data: &'g Data, storage: Storage) -> Self {
        Located { pointer, data, storage, is_element: false, buffer: None, viewed: None }
    }

    /// What its bare name means: the only element, or else the pointer.
    pub fn value(self) -> Value {
        let single = self.is_element || self.data.shape.iter().all(|size| *size == Syntax::Int(1));
        let is_value = single && !matches!(self.data.kind, DataKind::Structure(_));
        (if is_value { self.pointer.pointee() } else { self.pointer }).into()
    }

    /// For an array of containers, the container that its first element points at.
    fn pointed_at(self) -> Located<'g> {
        match &self.data.kind {
            DataKind::Containers(element) => {
                let storage = if element.storage == Storage::Default { self.storage } else { element.storage.clone() };
                Located::new(self.pointer.pointee(), element, storage)
            }
            _ => self,
        }
    }

    pub fn member(self, name: &str) -> Option<Located<'g>> {
        let data = self.data.member(name)?;
        let parent = self.pointed_at();
        let inline = data.kind == DataKind::Scalar;
        let field =
            parent.pointer.pointee().field(name, if inline { data.dtype.clone() } else { data.dtype.pointer() });
        let storage = if inline || data.storage == Storage::Default { parent.storage } else { data.storage.clone() };
        Some(Located::new(if inline { field.address() } else { field }, data, storage))
    }
}

impl<'g> Lowerer<'g> {
    /// A constant of this graph or, as in DaCe, of one around it.
    pub(super) fn constant(&self, name: &str) -> Option<&'g Constant> {
        let sdfg = self.frame.sdfg;
        let outer = || self.frame.outer.iter().rev().find_map(|outer| outer.constants.get(name));
        sdfg.constants.get(name).or_else(|| outer().filter(|_| !sdfg.data.contains_key(name)))
    }

    /// Whether `name` is a container or a constant.
    pub(super) fn is_data(&self, name: &str) -> bool {
        self.frame.sdfg.data.contains_key(name) || self.constant(name).is_some()
    }

    /// A container, a dotted member or a constant, by name.
    pub(super) fn container(&mut self, name: &str) -> Result<Located<'g>> {
        if let Some(found) = self.frame.containers.get(name) {
            return Ok(found.clone());
        }
        if let Some(constant) = self.constant(name) {
            return self.table(name, constant);
        }
        match (name.rsplit_once('.'), self.frame.sdfg.data.get(name)) {
            (Some((parent, member)), None) => self
                .container(parent)?
                .member(member)
                .ok_or_else(|| Diagnostic::new(format!("`{parent}` has no member `{member}`"))),
            (_, Some(data)) if !data.transient => {
                refuse!("`{name}` is an argument, but nothing is passed for it"; help: "connect it, or make it a transient")
            }
            _ => refuse!("`{name}` has no memory here"; help: "access it through an access node and a memlet"),
        }
    }

    /// Puts a constant in memory, the first time that its address is needed.
    fn table(&mut self, name: &str, constant: &'g Constant) -> Result<Located<'g>> {
        let dtype = &constant.data.dtype;
        if constant.values.iter().any(|value| value.mentions(|inner| self.constant(inner).is_some())) {
            refuse!("the constant `{name}` does not consist of numbers"; help: "give it a value");
        }
        let values = constant.values.iter().map(|value| Ok(self.value(value, Mode::Control)?.cast(dtype).exact()));
        let values = values.collect::<Result<Vec<Expr>>>()?;
        // At file scope, a name such as `gamma` or `index` would clash with the C library's.
        let var = self.variable(format!("{name}_table"), dtype.clone());
        self.program.vars[var].length = Some(values.len() as u64);
        self.program.vars[var].home = Home::Global;
        self.program.tables.push((var, values));
        let located = Located::new(self.program.vars.value(var), &constant.data, Storage::Register);
        self.frame.containers.insert(name.into(), located.clone());
        Ok(located)
    }

    /// The buffer of a container. A stride that the library is not given is an error only if `is_needed`.
    fn layout(&mut self, located: &Located<'g>, is_needed: &dyn Fn(usize) -> bool) -> Result<Buffer> {
        let (data, mut strides) = (located.data, Vec::new());
        for (axis, stride) in data.strides.iter().enumerate() {
            strides.push(
                self.index(stride).or_else(|problem| if is_needed(axis) { Err(problem) } else { Ok(Expr::Int(0)) })?,
            );
        }
        let extents = data.shape.iter().take(strides.len()).map(|size| self.extent(size)).collect();
        let (outer, corner) = located.viewed.clone().unzip();
        let is_given = outer.is_none_or(|outer| {
            let sizes = data.shape.iter().zip(&strides);
            outer.is_given
                && sizes.filter(|(size, _)| **size != Syntax::Int(1)).all(|(_, own)| outer.strides.contains(own))
        });
        Ok(Buffer {
            start: located.pointer.clone(),
            element: element_type(data),
            strides,
            extents,
            corner: corner.flatten(),
            is_given,
        })
    }

    /// A size as a buffer's extent: if the library knows it, and it never changes.
    pub(super) fn extent(&mut self, size: &Syntax) -> Option<Expr> {
        let Frame { symbols, .. } = &self.frame;
        let is_open =
            |name: &Name| symbols.assigned.contains(name) || !(symbols.has(name) || self.constant(name).is_some());
        if size.mentions(is_open) { None } else { self.index(size).ok() }
    }

    /// Settles the layout while the symbols in it mean what they do here, since a map's parameter may hide them later.
    pub(super) fn bind_layout(&mut self, located: &mut Located<'g>) {
        if !matches!(located.data.kind, DataKind::Scalar | DataKind::Structure(_)) {
            located.buffer =
                self.layout(located, &|axis| located.data.shape.get(axis) != Some(&Syntax::Int(1))).ok().map(Rc::new);
            // An index past an extent of one still needs its stride.
            located.buffer.take_if(|buffer| {
                buffer
                    .strides
                    .iter()
                    .zip(&located.data.strides)
                    .any(|(own, given)| *own == Expr::Int(0) && *given != Syntax::Int(0))
            });
        }
    }

    fn with_offsets(&mut self, data: &Data, indices: impl IntoIterator<Item = Expr>) -> Result<Vec<Expr>> {
        let indices = indices.into_iter().chain(std::iter::repeat(Expr::Int(0)));
        let moved = indices.zip(&data.offset).take(data.strides.len()).map(|(index, offset)| match offset {
            Syntax::Int(0) => Ok(index),
            _ => Ok(index + self.index(offset)?),
        });
        moved.collect()
    }

    /// The address of one element.
    fn address(&mut self, array: &Located<'g>, indices: Vec<Expr>) -> Result<Expr> {
        let buffer = match &array.buffer {
            Some(buffer) => buffer.clone(),
            None => Rc::new(self.layout(array, &|axis| indices.get(axis).is_some_and(|index| *index != Expr::Int(0)))?),
        };
        Ok(buffer.at(indices).address())
    }

    /// One element, by an index for each dimension.
    pub(super) fn element(&mut self, array: Located<'g>, indices: Vec<Expr>) -> Result<Located<'g>> {
        let (rank, given) = (array.data.shape.len(), indices.len());
        if given != rank && indices.iter().any(|index| *index != Expr::Int(0)) {
            refuse!("there are {given} indices for {rank} dimensions"; help: "give one index for each dimension");
        }
        let indices = self.with_offsets(array.data, indices)?;
        let found = Located::new(self.address(&array, indices)?, array.data, array.storage);
        Ok(if let DataKind::Containers(_) = array.data.kind {
            found.pointed_at()
        } else {
            Located { is_element: true, ..found }
        })
    }

    /// The address of the first element of a part.
    pub(super) fn first(&mut self, (container, subset): &Part<'g>) -> Result<Expr> {
        if matches!(container.data.kind, DataKind::Scalar | DataKind::Structure(_)) || container.is_element {
            return Ok(container.pointer.clone());
        }
        let indices = match subset {
            Some(subset) => {
                let starts = subset.iter().map(|range| self.index(&range.start)).collect::<Result<Vec<Expr>>>()?;
                self.with_offsets(container.data, starts)?
            }
            None => vec![Expr::Int(0); container.data.strides.len()],
        };
        self.address(container, indices)
    }

    /// The indices of the last element of a part that starts at `first`, if it runs forwards and they are known.
    pub(super) fn corner(&mut self, (container, subset): &Part<'g>, first: &Expr) -> Option<Vec<Expr>> {
        let buffer = container.buffer.as_ref()?;
        if !matches!(first.addressed()?, Expr::Element(element) if Rc::ptr_eq(&element.buffer, buffer)) {
            // It starts where the view that it is a part of does.
            return buffer.corner.clone();
        }
        let Some(subset) = subset else {
            return buffer.extents.iter().map(|extent| Some(extent.clone()? - Expr::Int(1))).collect();
        };
        let runs_forwards =
            |range: &Range| range.start == range.end || range.step.as_int().is_some_and(|step| step > 0);
        let mut last =
            |range: &Range| Some(self.index(&range.end).ok()? + self.index(&range.tile).ok()? - Expr::Int(1));
        let ends =
            subset.iter().map(|range| last(range).filter(|_| runs_forwards(range))).collect::<Option<Vec<_>>>()?;
        self.with_offsets(container.data, ends).ok()
    }

    /// For each dimension of a part, its size and the distance between its elements, as the graph writes them.
    /// A tiled range counts as two dimensions.
    pub(super) fn dimensions((container, subset): &Part<'g>) -> Vec<(Syntax, Syntax)> {
        let data = container.data;
        match subset {
            _ if data.kind == DataKind::Scalar => vec![(Syntax::Int(1), Syntax::Int(1))],
            None => data.shape.iter().cloned().zip(data.strides.iter().cloned()).collect(),
            Some(subset) => {
                let stepped = |(range, stride): (&flowprobe_ir::Range, &Syntax)| match range.step {
                    Syntax::Int(1) => (range.size(), stride.clone()),
                    _ => {
                        (range.size(), Syntax::binary(flowprobe_ir::BinaryOp::Mul, stride.clone(), range.step.clone()))
                    }
                };
                let tile = |(range, stride): (&flowprobe_ir::Range, &Syntax)| {
                    (range.tile != Syntax::Int(1)).then(|| (range.tile.clone(), stride.clone()))
                };
                subset
                    .iter()
                    .zip(&data.strides)
                    .flat_map(|each| std::iter::once(stepped(each)).chain(tile(each)))
                    .collect()
            }
        }
    }

    /// A part with the given sizes and strides.
    pub(super) fn shaped(&mut self, part: &Part<'g>, dimensions: &[(Syntax, Syntax)]) -> Result<Window> {
        let extents = dimensions.iter().map(|(size, _)| self.index(size)).collect::<Result<_>>()?;
        let strides = dimensions.iter().map(|(_, stride)| self.index(stride)).collect::<Result<_>>()?;
        let (dtype, storage) = (part.0.data.dtype.clone(), part.0.storage.clone());
        let pointer = self.first(part)?;
        let corner = if dimensions.is_empty() { None } else { self.corner(part, &pointer) };
        Ok(Window { pointer, dtype, storage, extents, strides, corner })
    }

    /// A part with all its dimensions.
    pub(super) fn window(&mut self, part: &Part<'g>) -> Result<Window> {
        self.shaped(part, &Self::dimensions(part))
    }

    /// The data at one end of the path of an innermost memlet.
    pub(super) fn part(&mut self, at: At<'g>, edge: Flow<'g>, end: End) -> Result<Part<'g>> {
        let Some((name, subset)) = at.state.side(edge, end) else {
            refuse!("the memlet does not lead to an access node"; help: "put an access node between the two nodes");
        };
        let (node, connector) = at.state.endpoint(edge, end);
        let container = match at.state.graph[node].as_access() {
            Some(access) if root_name(&access.data) == root_name(name) => self.accessed(at, node, name)?,
            _ => self.container(name)?,
        };
        let part = (container, subset);
        match connector.filter(|member| part.0.data.member(member).is_some()) {
            Some(member) => {
                let holder = Located::new(self.first(&part)?, part.0.data, part.0.storage);
                Ok((holder.clone().member(member).unwrap_or(holder), None))
            }
            None => Ok(part),
        }
    }

    /// The container `name`, or a member of it, as the access node `node` sees it.
    pub(super) fn accessed(&mut self, at: At<'g>, node: NodeId, name: &Name) -> Result<Located<'g>> {
        match self.view(at, node)? {
            Some(view) => name
                .split('.')
                .skip(1)
                .try_fold(view, Located::member)
                .ok_or_else(|| Diagnostic::new(format!("there is no member `{name}`"))),
            None => self.container(name),
        }
    }

    /// What an access node stands for, if it is a view with an edge that binds it.
    pub(super) fn view(&mut self, at: At<'g>, node: NodeId) -> Result<Option<Located<'g>>> {
        let name = at.state.graph[node].as_access().map(|access| root_name(&access.data)).unwrap_or_default();
        let Some(data) = self.frame.sdfg.data.get(name).filter(|data| data.binding == Binding::View) else {
            return Ok(None);
        };
        if let Some(known) = self.frame.state.views.get(&node) {
            return Ok(Some(known.clone()));
        }
        let Some((edge, end)) = at.state.view_edge(node) else { return Ok(None) };
        let (viewed, _) = at.state.endpoint(edge, end);
        if at.state.view_edge(viewed).is_some_and(|(other, _)| other.id == edge.id) && self.is_view(at, viewed) {
            refuse!("the view `{name}` and its neighbour are bound to each other"; help: "mark each binding edge with a `views` connector");
        }
        let part = self.part(at, edge, end)?;
        let mut view = self.alias(&part, data, true)?;
        self.bind_layout(&mut view);
        self.frame.state.views.insert(node, view.clone());
        Ok(Some(view))
    }

    pub(super) fn is_view(&self, at: At<'g>, node: NodeId) -> bool {
        let data =
            at.state.graph[node].as_access().and_then(|access| self.frame.sdfg.data.get(root_name(&access.data)));
        data.is_some_and(|data| data.binding == Binding::View)
    }

    /// The memory of `part`, described by `data`. With `shifted` it starts at the part's first element.
    pub(super) fn alias(&mut self, part: &Part<'g>, data: &'g Data, shifted: bool) -> Result<Located<'g>> {
        let first = if shifted { Some(self.first(part)?) } else { None };
        let is_at_start = |first: &Expr| matches!(first.addressed(), Some(Expr::Element(element)) if element.terms().next().is_none() && element.indices.len() == data.strides.len() && element.buffer.start == part.0.pointer);
        let (pointer, corner) = match first.filter(|first| !is_at_start(first)) {
            Some(first) => (first.clone(), self.corner(part, &first)),
            None => (part.0.pointer.clone(), part.0.buffer.as_ref().and_then(|buffer| buffer.corner.clone())),
        };
        let viewed = part.0.buffer.clone().map(|buffer| (buffer, corner));
        let mut memory = Located { viewed, ..Located::new(pointer, part.0.data, part.0.storage.clone()) };
        if memory.data.dtype != data.dtype {
            memory = memory.pointed_at();
        }
        let same_struct =
            matches!((&memory.data.dtype, &data.dtype), (Type::Struct(a), Type::Struct(b)) if a.name == b.name);
        if memory.data.dtype != data.dtype && !same_struct {
            memory.pointer = self.reinterpret(memory.pointer, &data.dtype);
        }
        Ok(Located { data, ..memory })
    }

    /// The same address, as a pointer to `dtype`.
    pub(super) fn reinterpret(&mut self, pointer: Expr, dtype: &Type) -> Expr {
        self.require(dtype);
        let flags = &mut self.program.needs.compile_flags;
        if !flags.iter().any(|flag| flag == "-fno-strict-aliasing") {
            flags.push("-fno-strict-aliasing".into());
        }
        pointer.cast(&dtype.pointer())
    }
}
