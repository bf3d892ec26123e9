//! From container names and memlets to addresses.

use flowprobe_ir::{
    Binding, Constant, Data, DataKind, Diagnostic, End, Expr, Flow, Name, NodeId, Result, Storage, Subset, Type,
    refuse, root_name,
};

use super::expression::Mode;
use super::value::Value;
use super::{At, Lowerer};
use crate::names::identifier;
use crate::tree::{Ex, Home, VarId, Window};

/// Identifies a piece of memory across views and nested graphs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    Known(u32),
    /// Reached through a pointer that the graph sets, so it may be any.
    Unknown,
}

/// A container in memory.
#[derive(Clone, Debug)]
pub struct Located<'g> {
    /// The address of its first element. That of a scalar is `&variable`, which folds away when it is indexed.
    pub pointer: Ex,
    pub data: &'g Data,
    /// That of the memory itself, whatever a view or a nested graph declares. Never `Default`.
    pub storage: Storage,
    pub root: Root,
    /// Whether `pointer` has been narrowed down to one element.
    pub is_element: bool,
}

/// The part of a container at one end of a memlet. No subset means all of it.
pub type Part<'g> = (Located<'g>, Option<&'g Subset>);

impl<'g> Located<'g> {
    /// What its bare name means: the only element, or else the pointer.
    pub fn value(self) -> Value {
        let single = self.is_element || self.data.shape.iter().all(|size| *size == Expr::Int(1));
        if single && !matches!(self.data.kind, DataKind::Structure(_)) {
            Value::new(self.pointer.at(Ex::Int(0)), self.data.dtype.clone())
        } else {
            Value::new(self.pointer, self.data.dtype.pointer())
        }
    }

    /// For an array of containers, the container that its first element points at.
    fn pointed_at(self) -> Located<'g> {
        match &self.data.kind {
            DataKind::Containers(element) => {
                let storage = if element.storage == Storage::Default { self.storage } else { element.storage.clone() };
                Located {
                    pointer: self.pointer.at(Ex::Int(0)),
                    data: element,
                    storage,
                    root: Root::Unknown,
                    is_element: false,
                }
            }
            _ => self,
        }
    }

    pub fn member(self, name: &str) -> Option<Located<'g>> {
        let data = self.data.member(name)?;
        let parent = self.pointed_at();
        let field = parent.pointer.at(Ex::Int(0)).field(identifier(name));
        let inline = data.kind == DataKind::Scalar;
        let storage = if inline || data.storage == Storage::Default { parent.storage } else { data.storage.clone() };
        Some(Located {
            pointer: if inline { field.address() } else { field },
            data,
            storage,
            root: parent.root,
            is_element: false,
        })
    }
}

impl<'g> Lowerer<'g> {
    pub(super) fn new_root(&mut self) -> Root {
        self.roots += 1;
        Root::Known(self.roots)
    }

    /// Whether a resolved write to `root` has to be atomic here. A pointer may lead to anything that is contended.
    pub(super) fn is_contended(&self, root: Root) -> bool {
        (self.around.contended.contains(&root) && !self.around.per_thread.contains(&root))
            || (root == Root::Unknown && !self.around.contended.is_empty())
    }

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
        let values = values.collect::<Result<Vec<Ex>>>()?;
        // At file scope, a name such as `gamma` or `index` would clash with the C library's.
        let var = self.variable(format!("{name}_table"), dtype.clone());
        self.program.vars[var].length = Some(values.len() as u64);
        self.program.vars[var].home = Home::Global;
        self.program.tables.push((var, values));
        let located = Located {
            pointer: var.into(),
            data: &constant.data,
            storage: Storage::Register,
            root: self.new_root(),
            is_element: false,
        };
        self.frame.containers.insert(name.into(), located.clone());
        Ok(located)
    }

    fn offset(&mut self, data: &Data, indices: impl IntoIterator<Item = Ex>) -> Result<Ex> {
        let mut sum = Ex::Int(0);
        for ((index, offset), stride) in indices.into_iter().zip(&data.offset).zip(&data.strides) {
            let index = index + self.index(offset)?;
            if index != Ex::Int(0) {
                sum = sum + index * self.index(stride)?;
            }
        }
        Ok(sum)
    }

    /// One element, by an index for each dimension.
    pub(super) fn element(&mut self, array: Located<'g>, indices: Vec<Ex>) -> Result<Located<'g>> {
        let (rank, given) = (array.data.shape.len(), indices.len());
        if given != rank && indices.iter().any(|index| *index != Ex::Int(0)) {
            refuse!("there are {given} indices for {rank} dimensions"; help: "give one index for each dimension");
        }
        let pointer = array.pointer.clone().shifted(self.offset(array.data, indices)?);
        Ok(match array.data.kind {
            DataKind::Containers(_) => Located { pointer, ..array }.pointed_at(),
            _ => Located { pointer, is_element: true, ..array },
        })
    }

    /// The address of the first element of a part.
    pub(super) fn first(&mut self, (container, subset): &Part<'g>) -> Result<Ex> {
        let indexed =
            !matches!(container.data.kind, DataKind::Scalar | DataKind::Structure(_)) && !container.is_element;
        let Some(subset) = subset.filter(|_| indexed) else { return Ok(container.pointer.clone()) };
        let starts = subset.iter().map(|range| self.index(&range.start)).collect::<Result<Vec<Ex>>>()?;
        Ok(container.pointer.clone().shifted(self.offset(container.data, starts)?))
    }

    /// For each dimension of a part, its size and the distance between its elements, as the graph writes them.
    /// A tiled range counts as two dimensions.
    pub(super) fn dimensions((container, subset): &Part<'g>) -> Vec<(Expr, Expr)> {
        let data = container.data;
        match subset {
            _ if data.kind == DataKind::Scalar => vec![(Expr::Int(1), Expr::Int(1))],
            None => data.shape.iter().cloned().zip(data.strides.iter().cloned()).collect(),
            Some(subset) => {
                let stepped = |(range, stride): (&flowprobe_ir::Range, &Expr)| match range.step {
                    Expr::Int(1) => (range.size(), stride.clone()),
                    _ => (range.size(), Expr::binary(flowprobe_ir::BinaryOp::Mul, stride.clone(), range.step.clone())),
                };
                let tile = |(range, stride): (&flowprobe_ir::Range, &Expr)| {
                    (range.tile != Expr::Int(1)).then(|| (range.tile.clone(), stride.clone()))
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
    pub(super) fn shaped(&mut self, part: &Part<'g>, dimensions: &[(Expr, Expr)]) -> Result<Window> {
        let extents = dimensions.iter().map(|(size, _)| self.index(size)).collect::<Result<_>>()?;
        let strides = dimensions.iter().map(|(_, stride)| self.index(stride)).collect::<Result<_>>()?;
        let (dtype, storage) = (part.0.data.dtype.clone(), part.0.storage.clone());
        Ok(Window { pointer: self.first(part)?, dtype, storage, extents, strides })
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
                let holder = Located { pointer: self.first(&part)?, ..part.0 };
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
        if let Some(known) = self.frame.views.get(&node) {
            return Ok(Some(known.clone()));
        }
        let Some((edge, end)) = at.state.view_edge(node) else { return Ok(None) };
        let (viewed, _) = at.state.endpoint(edge, end);
        if at.state.view_edge(viewed).is_some_and(|(other, _)| other.id == edge.id) && self.is_view(at, viewed) {
            refuse!("the view `{name}` and its neighbour are bound to each other"; help: "mark each binding edge with a `views` connector");
        }
        let part = self.part(at, edge, end)?;
        let view = self.alias(&part, data, true)?;
        self.frame.views.insert(node, view.clone());
        Ok(Some(view))
    }

    pub(super) fn is_view(&self, at: At<'g>, node: NodeId) -> bool {
        let data =
            at.state.graph[node].as_access().and_then(|access| self.frame.sdfg.data.get(root_name(&access.data)));
        data.is_some_and(|data| data.binding == Binding::View)
    }

    /// The memory of `part`, described by `data`. With `shifted` it starts at the part's first element.
    pub(super) fn alias(&mut self, part: &Part<'g>, data: &'g Data, shifted: bool) -> Result<Located<'g>> {
        let pointer = if shifted { self.first(part)? } else { part.0.pointer.clone() };
        let mut memory = Located { pointer, is_element: false, ..part.0.clone() };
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

    /// Notes how many elements lie behind `pointer`, if `data` is dense and its size is known throughout the call.
    pub(super) fn note_elements(&mut self, pointer: VarId, data: &Data) {
        let dimensions: Vec<_> = data.shape.iter().cloned().zip(data.strides.iter().cloned()).collect();
        if data.start_offset == Expr::Int(0)
            && data.storage != Storage::ThreadLocal
            && super::copy::is_dense(&dimensions)
        {
            let count = data.shape.iter().try_fold(Ex::Int(1), |product, size| Some(product * self.index(size).ok()?));
            self.program.vars[pointer].elements = count.and_then(|count| self.known_early(&count));
        }
    }

    /// The same address, as a pointer to `dtype`.
    pub(super) fn reinterpret(&mut self, pointer: Ex, dtype: &Type) -> Ex {
        self.require(dtype);
        let flags = &mut self.program.needs.compile_flags;
        if !flags.iter().any(|flag| flag == "-fno-strict-aliasing") {
            flags.push("-fno-strict-aliasing".into());
        }
        pointer.cast(dtype.pointer())
    }
}
