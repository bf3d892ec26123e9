//! What a tasklet's connectors stand for, and how values get into and out of them.

use flowprobe_ir::{Code, DataKind, End, Expr, Flow, Name, NodeId, Result, Tasklet, Type, Within, refuse};

use super::data::Located;
use super::value::{Value, unknown};
use super::{At, Lowerer};
use crate::tree::{Combine, Ex, Stmt, Update, VarId};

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
    pub pointer: Ex,
    pub dtype: Type,
    /// The stride of each dimension, and whether the memlet selects one index in it.
    pub strides: Vec<(Ex, bool)>,
    /// Whether the connector's bare name means one element.
    pub single: bool,
    pub stream: bool,
    pub dynamic: bool,
    /// Whether the container is a scalar.
    pub scalar: bool,
    /// The connector's type, if the file gives it.
    pub declared: Option<Type>,
    /// With a flag for whether it has to be atomic.
    pub combine: Option<(Combine, bool)>,
    /// Where a vector is resolved into one number, lane by lane: a variable for the vector.
    pub folded: Option<VarId>,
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
    pub fn declared_pointer(&self) -> Option<Ex> {
        if let Local::Ports(ports) = self {
            ports[0].is_declared_pointer().then(|| ports[0].pointer.clone())
        } else {
            None
        }
    }
}

impl<'g> Port<'g> {
    /// A port onto one variable.
    fn onto(variable: Value) -> Port<'g> {
        let (pointer, dtype) = (variable.ex.address(), variable.ty);
        Port {
            pointer,
            dtype,
            strides: Vec::new(),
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
    pub fn place(&self) -> Ex {
        self.pointer.clone().at(Ex::Int(0))
    }

    pub fn read(&self) -> Value {
        match (self.single, self.stream) {
            (_, true) => Value::new(Ex::call("fp::next", [self.place()]), self.dtype.clone()),
            (true, false) => Value::new(self.place(), self.dtype.clone()),
            (false, false) => Value::new(self.pointer.clone(), self.dtype.pointer()),
        }
    }

    /// One element. The indices are for the dimensions that the memlet does not fix, or for all.
    pub fn subscripted(&self, indices: Vec<Ex>) -> Result<Port<'g>> {
        let open = self.strides.iter().filter(|(_, fixed)| !fixed).count();
        let offset = match indices.as_slice() {
            _ if indices.len() == open || indices.len() == self.strides.len() => {
                let strides = self.strides.iter().filter(|(_, fixed)| !fixed || indices.len() != open);
                indices
                    .iter()
                    .zip(strides)
                    .fold(Ex::Int(0), |sum, (index, (stride, _))| sum + index.clone() * stride.clone())
            }
            [flat] if open == 0 => flat.clone(),
            _ => {
                refuse!("there are {} indices for {open} dimensions", indices.len(); help: "give one index for each dimension of the memlet")
            }
        };
        Ok(Port { pointer: self.pointer.clone().shifted(offset), single: true, ..self.clone() })
    }

    /// Writes, resolves or pushes `value`.
    pub fn write(&self, value: Value) -> Stmt {
        let (target, value) = (self.place(), value.assigned_to(&self.dtype));
        if let (Some(vector), Type::Vector(lane, lanes)) = (self.folded, &self.dtype) {
            let number = Port { dtype: Type::clone(lane), folded: None, ..self.clone() };
            let each = |index: u32| Value::new(Ex::from(vector).at(Ex::Int(index.into())), number.dtype.clone());
            let updates = (0..*lanes).map(|index| number.write(each(index)));
            return Stmt::Block([Stmt::Declare(vector, Some(value))].into_iter().chain(updates).collect());
        }
        match &self.combine {
            _ if self.stream => Stmt::Eval(target.method("push", [value])),
            Some((combine, atomic)) => Stmt::Update(Box::new(Update {
                target,
                ty: self.dtype.clone(),
                value,
                combine: combine.clone(),
                atomic: *atomic,
            })),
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
            Code::Python(statements) => {
                let body = self.python(statements, inputs, outputs);
                self.locals.clear();
                body
            }
            Code::Cpp(_) if let Some((name, _)) = outputs.iter().find(|(_, ports)| ports[0].dtype == unknown()) => {
                refuse!("the type of `{name}` is not known"; help: "give the connector a type, or put an access node after it")
            }
            Code::Cpp(code) => self.cpp(code, &tasklet.ignored_symbols, inputs, outputs),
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
                    && far_connector.is_some_and(|name| self.frame.wires.contains_key(&(far, name.clone()))))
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
        if let Some(known) = self.frame.wires.get(&(node, name.clone())) {
            return self.wire_port(*known);
        }
        let data = edge.memlet.as_ref().and_then(|memlet| self.frame.sdfg.find_data(&memlet.data));
        let var = self.variable(name.clone(), declared.or(data.map(|data| data.dtype.clone())).unwrap_or_else(unknown));
        outside.push(Stmt::Declare(var, Some(Ex::text("{}"))));
        self.frame.wires.insert((node, name.clone()), var);
        self.wire_port(var)
    }

    fn wire_port(&self, var: VarId) -> Port<'g> {
        Port::onto(Value::new(var.into(), self.program.vars[var].ty.clone()))
    }

    /// The one element that an edge brings.
    pub(super) fn input_value(&mut self, at: At<'g>, edge: Flow<'g>) -> Result<Value> {
        Ok(Port { single: true, ..self.port(at, edge, End::Source, None)? }.read())
    }

    fn port(&mut self, at: At<'g>, edge: Flow<'g>, end: End, declared: Option<Type>) -> Result<Port<'g>> {
        let (far, connector) = at.state.endpoint(edge, end);
        if end == End::Source {
            if let Some(wire) = connector.and_then(|name| self.frame.wires.get(&(far, name.clone()))) {
                return Ok(self.wire_port(*wire));
            }
            if let Some(items) = self.taken_items(at, edge) {
                let single = items.extents[0] == Ex::Int(1);
                return Ok(Port {
                    single,
                    strides: vec![(Ex::Int(1), single)],
                    ..Port::onto(Value::new(items.pointer.at(Ex::Int(0)), items.dtype))
                });
            }
        }
        let part = self.part(at, edge, end)?;
        let (container, data) = (&part.0, part.0.data);
        if end == End::Destination && connector.is_some_and(|name| name == "set") {
            return Ok(Port::onto(Value::new(container.pointer.clone(), data.dtype.pointer())));
        }
        let mut strides = Vec::new();
        for (size, stride) in Self::dimensions(&part) {
            let fixed = size == Expr::Int(1);
            // The step of a range that selects one index may name a symbol that the library is not given.
            strides.push((
                self.index(&stride).or_else(|problem| if fixed { Ok(Ex::Int(0)) } else { Err(problem) })?,
                fixed,
            ));
        }
        let pointer = self.first(&part)?;
        let is_structure = matches!(data.kind, DataKind::Structure(_));
        let mut port = Port {
            structure: is_structure.then(|| container.clone()),
            single: !is_structure && strides.iter().all(|(_, fixed)| *fixed),
            stream: data.kind == DataKind::Stream,
            dynamic: edge.memlet.as_ref().is_some_and(|memlet| memlet.dynamic),
            scalar: data.kind == DataKind::Scalar,
            dtype: data.dtype.clone(),
            combine: None,
            folded: None,
            pointer,
            strides,
            declared,
        };
        let resolved = edge.weight.memlet.as_ref().filter(|memlet| end == End::Destination && memlet.wcr.is_some());
        let into_one_number = resolved.is_some() && port.single && !port.stream && data.dtype.is_number();
        if let Some(vector @ Type::Vector(lane, _)) = &port.declared.clone().filter(|_| into_one_number) {
            if **lane != data.dtype {
                refuse!("it is a vector of {lane}, but its container holds {}", data.dtype; help: "give both the same type");
            }
            (port.dtype, port.folded) = (vector.clone(), Some(self.variable("lanes", vector.clone())));
        } else {
            self.apply_declared_type(&mut port)?;
        }
        if let Some(memlet) = resolved
            && let Some(wcr) = &memlet.wcr
        {
            let ty = if port.folded.is_some() { &data.dtype } else { &port.dtype };
            port.combine = Some((self.combine(wcr, ty)?, self.is_contended(container.root) && !memlet.wcr_nonatomic));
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
            (port.dtype, port.strides, port.single) = (element.clone(), vec![(Ex::Int(1), false)], false);
        }
        port.single |= !port.is_declared_pointer();
        Ok(())
    }
}
