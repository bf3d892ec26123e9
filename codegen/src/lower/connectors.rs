//! What a tasklet's connectors stand for, and how values get into and out of them.

use flowprobe_ir::{
    Code as Source, DataKind, End, Expr as Syntax, Flow, Name, NodeId, Result, Tasklet, Type, Within, refuse,
};

use super::data::Located;
use super::value::Value;
use super::{At, Lowerer};
use crate::loops::Expr;
use crate::loops::{Buffer, Combine, Conduct, Stmt, VarId, unknown};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The tasklet or lambda at hand.
#[derive(Default)]
pub struct Code<'g> {
    /// Its connectors and variables, which hide the graph's names from it.
    pub locals: FxHashMap<Name, Local<'g>>,
    /// The names of its output connectors.
    pub outputs: Vec<Name>,
    /// Whether the expression at hand is bound for an integer.
    pub whole_powers: bool,
}

impl Code<'_> {
    /// Whether `argument` is an output or an element of one.
    pub fn may_assign(&self, argument: &Syntax) -> bool {
        match argument {
            Syntax::Name(name) => self.outputs.contains(name),
            Syntax::Index(outer, _) | Syntax::Field(outer, _) => self.may_assign(outer),
            _ => false,
        }
    }
}

/// A name in a tasklet or a lambda.
#[derive(Clone)]
pub enum Local<'g> {
    /// A variable.
    Value(Value),
    /// Memory that the code reads and writes directly. An output may have several edges.
    Ports(Vec<Port<'g>>),
}

/// One edge of a connector.
#[derive(Clone)]
pub struct Port<'g> {
    /// The first element's address; for a stream, the first queue's.
    pub pointer: Expr,
    pub dtype: Type,
    /// How subscripts find the elements after the first. Its start is not kept up to date.
    pub layout: Buffer,
    /// For each dimension, whether the memlet selects one index in it.
    pub fixed: Vec<bool>,
    /// Whether the connector's bare name means one element.
    pub single: bool,
    pub stream: bool,
    pub dynamic: bool,
    /// Whether the container is a scalar.
    pub scalar: bool,
    /// The connector's type, if the file gives it.
    pub declared: Option<Type>,
    pub combine: Option<Combine>,
    /// Where a vector is resolved into one number, lane by lane: a variable for the vector.
    pub folded: Option<Expr>,
    /// The container, if it is a structure or an array of containers, whose members' layouts the code may need.
    pub structure: Option<Located<'g>>,
}

/// The connectors of one direction, each with its edges.
pub type Connectors<'g> = indexmap::IndexMap<&'g Name, Vec<Port<'g>>>;

impl<'g> Local<'g> {
    pub fn read(&self) -> Value {
        match self {
            Local::Value(value) => value.clone(),
            Local::Ports(ports) => ports[0].read(),
        }
    }

    pub fn structure(&self) -> Option<Located<'g>> {
        if let Local::Ports(ports) = self { ports[0].structure.clone() } else { None }
    }

    /// The address, if the file says that the connector is a pointer.
    pub fn declared_pointer(&self) -> Option<Expr> {
        if let Local::Ports(ports) = self {
            ports[0].is_declared_pointer().then(|| ports[0].pointer.clone())
        } else {
            None
        }
    }
}

impl<'g> Port<'g> {
    /// A port onto one variable.
    fn onto(variable: Expr) -> Port<'g> {
        let (dtype, pointer) = (variable.ty().clone(), variable.address());
        Port {
            layout: Buffer { strides: Vec::new(), extents: Vec::new(), ..Buffer::line(pointer.clone()) },
            fixed: Vec::new(),
            pointer,
            dtype,
            single: true,
            stream: false,
            dynamic: false,
            scalar: true,
            declared: None,
            combine: None,
            folded: None,
            structure: None,
        }
    }

    pub fn is_declared_pointer(&self) -> bool {
        self.declared.as_ref().is_some_and(|ty| ty.pointee().is_some() && *ty != self.dtype)
    }

    /// The type of a variable that stands in for the element.
    pub fn value_type(&self) -> Type {
        self.declared
            .clone()
            .filter(|ty| ty.is_number() && self.dtype.is_number())
            .unwrap_or_else(|| self.dtype.clone())
    }

    /// Whether a subscript selects among its elements, rather than within its only one.
    pub fn takes_subscripts(&self) -> bool {
        !self.single || !matches!(self.dtype, Type::Vector(..) | Type::Pointer(_))
    }

    /// The first element, or the first queue.
    pub fn place(&self) -> Expr {
        self.pointer.clone().pointee()
    }

    pub fn read(&self) -> Value {
        match (self.single, self.stream) {
            (_, true) => Expr::call("fp::next", Conduct::Memory, self.dtype.clone(), [self.place().output()]),
            (true, false) => self.place(),
            (false, false) => self.pointer.clone(),
        }
        .into()
    }

    /// Whether its bare name is a pointer, rather than an element or a queue.
    pub fn is_pointer(&self) -> bool {
        !self.stream && (!self.single || self.is_declared_pointer())
    }

    /// The same with `layout` as consecutive elements.
    fn flatten(&mut self) {
        (self.layout, self.fixed) = (Buffer::line(self.pointer.clone()), vec![false]);
    }

    /// One element. The indices are for the dimensions that the memlet does not fix, or for all.
    pub fn subscripted(&self, indices: Vec<Expr>) -> Result<Port<'g>> {
        let open = self.fixed.iter().filter(|fixed| !**fixed).count();
        let buffer = || Rc::new(Buffer { start: self.pointer.clone(), ..self.layout.clone() });
        let element = match indices.as_slice() {
            _ if indices.len() == open => {
                let mut given = indices.iter().cloned();
                buffer().at(self
                    .fixed
                    .iter()
                    .map(|fixed| if *fixed { Expr::Int(0) } else { given.next().unwrap_or(Expr::Int(0)) })
                    .collect())
            }
            _ if indices.len() == self.fixed.len() => buffer().at(indices),
            [flat] if open == 0 => self.pointer.clone().at(flat.clone()),
            _ => {
                refuse!("there are {} indices for {open} dimensions", indices.len(); help: "give one index for each dimension of the memlet")
            }
        };
        Ok(Port { pointer: element.address(), single: true, ..self.clone() })
    }

    /// Writes, resolves or pushes `value`.
    pub fn write(&self, value: Value) -> Stmt {
        let (target, value) = (self.place(), value.assigned_to(&self.dtype));
        if let (Some(vector @ Expr::Var(var, _)), Type::Vector(lane, lanes)) = (&self.folded, &self.dtype) {
            let number = Port { dtype: Type::clone(lane), folded: None, ..self.clone() };
            let each = |index: u32| vector.clone().lane(Expr::Int(index.into()), number.dtype.clone()).into();
            let updates = (0..*lanes).map(|index| number.write(each(index)));
            return Stmt::Block([Stmt::Declare(*var, Some(value))].into_iter().chain(updates).collect());
        }
        match &self.combine {
            _ if self.stream => Stmt::Eval(target.method("push", Type::Void, [value])),
            Some(combine) => Stmt::update(target, value, combine.clone()),
            None => Stmt::Assign(target, value),
        }
    }
}

impl<'g> Lowerer<'g> {
    /// `outside` takes the declarations that later nodes need.
    pub(super) fn tasklet(
        &mut self,
        at: At<'g>,
        node: NodeId,
        tasklet: &'g Tasklet,
        outside: &mut Vec<Stmt>,
    ) -> Result<Vec<Stmt>> {
        self.support(&tasklet.support);
        let inputs = self.connectors(at, node, End::Source, outside)?;
        let outputs = self.connectors(at, node, End::Destination, outside)?;
        let body = match &tasklet.code {
            Source::Python(statements) => {
                let body = self.python(statements, at.node(node), inputs, outputs);
                self.code.locals.clear();
                self.code.outputs.clear();
                body
            }
            Source::Cpp(_) if let Some((name, _)) = outputs.iter().find(|(_, ports)| ports[0].dtype == unknown()) => {
                refuse!("the type of `{name}` is not known"; help: "give the connector a type, or put an access node after it")
            }
            Source::Cpp(code) => self.cpp(code, &tasklet.ignored_symbols, inputs, outputs),
        };
        self.only_at(&tasklet.location, body?)
    }

    fn connectors(&mut self, at: At<'g>, id: NodeId, end: End, outside: &mut Vec<Stmt>) -> Result<Connectors<'g>> {
        let (graph, node) = (&at.state.graph, &at.state.graph[id]);
        let (edges, types) = if end == End::Source {
            (graph.incoming(id), &node.input_types)
        } else {
            (graph.outgoing(id), &node.output_types)
        };
        let mut connectors = Connectors::new();
        for edge in edges {
            let connector = if end == End::Source { &edge.weight.dst_connector } else { &edge.weight.src_connector };
            let Some(name) = connector else { continue };
            let declared = types.iter().find(|(known, _)| known == name).map(|(_, ty)| ty.clone());
            let (far, far_connector) = at.state.endpoint(edge, end);
            let port = if end == End::Destination
                && far_connector.is_some()
                && (matches!(graph[far].kind, flowprobe_ir::NodeKind::Tasklet(_)) || graph[far].is_entry())
            {
                Ok(Some(self.wire(id, name, edge, declared, outside)))
            } else if edge.memlet.is_some()
                || (end == End::Source
                    && far_connector.is_some_and(|name| self.frame.state.wires.contains_key(&(far, name.clone()))))
            {
                self.port(at, edge, end, declared).map(Some)
            } else {
                Ok(None)
            };
            if let Some(port) = port.within(|| format!("connector {name:?}"))? {
                connectors.entry(name).or_default().push(port);
            }
        }
        Ok(connectors)
    }

    /// An output that leads straight to another tasklet goes into a variable of its own. If nothing gives its type,
    /// the tasklet's code settles that.
    fn wire(
        &mut self,
        node: NodeId,
        name: &Name,
        edge: Flow<'g>,
        declared: Option<Type>,
        outside: &mut Vec<Stmt>,
    ) -> Port<'g> {
        if let Some(known) = self.frame.state.wires.get(&(node, name.clone())) {
            return self.wire_port(*known);
        }
        let data = edge.memlet.as_ref().and_then(|memlet| self.frame.sdfg.find_data(&memlet.data));
        let var = self.variable(name.clone(), declared.or(data.map(|data| data.dtype.clone())).unwrap_or_else(unknown));
        outside.push(Stmt::Declare(var, Some(Expr::zero(self.program.vars[var].ty.clone()))));
        self.frame.state.wires.insert((node, name.clone()), var);
        self.wire_port(var)
    }

    fn wire_port(&self, var: VarId) -> Port<'g> {
        Port::onto(self.program.vars.value(var))
    }

    /// The one element that an edge brings.
    pub(super) fn input_value(&mut self, at: At<'g>, edge: Flow<'g>) -> Result<Value> {
        Ok(Port { single: true, ..self.port(at, edge, End::Source, None)? }.read())
    }

    fn port(&mut self, at: At<'g>, edge: Flow<'g>, end: End, declared: Option<Type>) -> Result<Port<'g>> {
        let (far, connector) = at.state.endpoint(edge, end);
        if end == End::Source {
            if let Some(wire) = connector.and_then(|name| self.frame.state.wires.get(&(far, name.clone()))) {
                return Ok(self.wire_port(*wire));
            }
            if let Some(items) = self.taken_items(at, edge) {
                let single = items.extents[0] == Expr::Int(1);
                let (layout, fixed) = (Buffer::line(items.pointer.clone()), vec![single]);
                return Ok(Port { single, layout, fixed, ..Port::onto(items.first()) });
            }
        }
        let part = self.part(at, edge, end)?;
        let (container, data) = (&part.0, part.0.data);
        if end == End::Destination && connector.is_some_and(|name| name == "set") {
            return Ok(Port::onto(container.pointer.clone()));
        }
        let pointer = self.first(&part)?;
        let is_given = container.buffer.as_ref().is_some_and(|buffer| buffer.is_given);
        let mut layout = Buffer { strides: Vec::new(), extents: Vec::new(), is_given, ..Buffer::line(pointer.clone()) };
        let mut fixed = Vec::new();
        for (size, stride) in Self::dimensions(&part) {
            let is_fixed = size == Syntax::Int(1);
            // The step of a range that selects one index may name a symbol that the library is not given.
            layout
                .strides
                .push(self.index(&stride).or_else(|problem| if is_fixed { Ok(Expr::Int(0)) } else { Err(problem) })?);
            layout.extents.push(self.extent(&size));
            fixed.push(is_fixed);
        }
        if fixed.contains(&false) {
            layout.corner = self.corner(&part, &pointer);
        }
        let is_structure = matches!(data.kind, DataKind::Structure(_));
        let mut port = Port {
            structure: is_structure.then(|| container.clone()),
            single: !is_structure && !fixed.contains(&false),
            stream: data.kind == DataKind::Stream,
            dynamic: edge.memlet.as_ref().is_some_and(|memlet| memlet.dynamic),
            scalar: data.kind == DataKind::Scalar,
            dtype: data.dtype.clone(),
            combine: None,
            folded: None,
            pointer,
            layout,
            fixed,
            declared,
        };
        let resolved = edge.weight.memlet.as_ref().filter(|memlet| end == End::Destination && memlet.wcr.is_some());
        let into_one_number = resolved.is_some() && port.single && !port.stream && data.dtype.is_number();
        if let Some(vector @ Type::Vector(lane, _)) = &port.declared.clone().filter(|_| into_one_number) {
            if **lane != data.dtype {
                refuse!("it is a vector of {lane}, but its container holds {}", data.dtype; help: "give both the same type");
            }
            let lanes = self.variable("lanes", vector.clone());
            (port.dtype, port.folded) = (vector.clone(), Some(self.program.vars.value(lanes)));
        } else {
            self.apply_declared_type(&mut port)?;
        }
        if let Some(memlet) = resolved
            && let Some(wcr) = &memlet.wcr
        {
            let ty = if port.folded.is_some() { &data.dtype } else { &port.dtype };
            port.combine = Some(self.resolution(memlet, wcr, ty)?);
        }
        Ok(port)
    }

    /// A vector connector takes several neighbours at once, and a number takes the first element.
    fn apply_declared_type(&mut self, port: &mut Port<'g>) -> Result<()> {
        let Some(declared) = port.declared.clone().filter(|_| !port.stream && port.structure.is_none()) else {
            return Ok(());
        };
        self.require(&declared);
        let element = if port.is_declared_pointer() { declared.pointee().unwrap_or(&declared) } else { &declared };
        let is_vector = |ty: &Type| matches!(ty, Type::Vector(..));
        if *element != port.dtype && (is_vector(element) || is_vector(&port.dtype)) {
            if port.scalar && is_vector(element) {
                refuse!("it is a vector, but its container is a single {}", port.dtype; help: "give both the same type");
            }
            port.pointer = self.reinterpret(port.pointer.clone(), element);
            (port.dtype, port.single) = (element.clone(), false);
            port.flatten();
        }
        port.single |= !port.is_declared_pointer();
        Ok(())
    }
}
