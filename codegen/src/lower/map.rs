//! Map and consume scopes.

use flowprobe_ir::{Consume, End, Flow, Name, NodeId, NodeKind, Result, Schedule, Sdfg, Storage, Type, Within, refuse};

use super::conflicts::{Separation, descendants};
use super::value::Value;
use super::{At, Lowerer};
use crate::Context;
use crate::tree::{Axis, Changes, Ex, Map, Spread, Stmt, VarId, Vars, Window};

pub(super) type Hidden = Vec<(Name, Option<Value>)>;

/// Whether a map directly or indirectly in the scope of `entry` satisfies `test`, in nested graphs too.
fn holds_map(at: At<'_>, entry: NodeId, test: &dyn Fn(&Schedule) -> bool) -> bool {
    let in_graph = |root: &Sdfg| {
        let mut found = false;
        root.for_each_sdfg(&mut |sdfg| {
            sdfg.body.for_each_state(&mut |state| {
                found |= state
                    .graph
                    .nodes()
                    .any(|(_, node)| matches!(&node.kind, NodeKind::Map(map) if test(&map.schedule)));
            });
        });
        found
    };
    let mut nodes = Vec::new();
    descendants(at, entry, &mut nodes);
    nodes.iter().any(|node| match &at.state.graph[*node].kind {
        NodeKind::Map(map) => test(&map.schedule),
        NodeKind::Nested(nested) => in_graph(&nested.sdfg),
        _ => false,
    })
}

/// A range is read once, so `out` copies whatever a bound names and the body may change.
fn hold_bounds(map: &mut Map, vars: &mut Vars, out: &mut Vec<Stmt>) {
    let changes = Changes::of(&map.body, vars);
    let parameters: Vec<VarId> = map.axes.iter().map(|axis| axis.var).collect();
    let mut hold = |ex: &Ex, ty: Type, vars: &mut Vars| {
        (changes.affect(ex, vars) && !ex.mentions(&|var| parameters.contains(&var))).then(|| {
            let held = vars.add("bound", ty);
            out.push(Stmt::Declare(held, Some(ex.clone())));
            Ex::from(held)
        })
    };
    for bound in map.axes.iter_mut().flat_map(|axis| [&mut axis.start, &mut axis.stop, &mut axis.step]) {
        let rest = bound.rewrite(&mut |part| {
            let ty = match (part, part.operands()) {
                (Ex::Var(var), _) if vars[*var].length.is_none() => &vars[*var].ty,
                (Ex::Index(_), [Ex::Var(array), _]) => vars[*array].ty.pointee().unwrap_or(&vars[*array].ty),
                _ => return None,
            };
            hold(part, Some(ty).filter(|ty| ty.is_number())?.clone(), vars)
        });
        *bound = hold(&rest, Type::Int64, vars).unwrap_or(rest);
    }
}

impl<'g> Lowerer<'g> {
    pub(super) fn map(&mut self, at: At<'g>, entry: NodeId, map: &'g flowprobe_ir::Map) -> Result<Vec<Stmt>> {
        let spread = self.spread(at, entry, &map.schedule)?;
        let outside = self.around.clone();
        let lowered = self.with_symbols(|this, hidden| {
            let mut out = this.dynamic_inputs(at, entry, hidden)?;
            if map.schedule == Schedule::CpuPersistent {
                out.extend(this.team(at, entry, map, hidden)?);
                return Ok(out);
            }
            let team = this.take_team(&map.schedule);
            let label = at.state.graph[entry].meta.label.clone();
            let mut lowered = Map {
                unroll: map.unroll || map.schedule == Schedule::Unrolled,
                omp_threads: map.omp_threads,
                omp_schedule: map.omp_schedule,
                ..Map::new(label, spread, this.axes(map, hidden)?, Vec::new())
            };
            if let Some(sizes) = &map.gpu_block_size {
                lowered.gpu_block_size = Some(sizes.iter().map(|size| this.index(size)).collect::<Result<_>>()?);
            }
            if spread != Spread::Sequential {
                let separation = this.separation(at, entry, map)?;
                this.divide(&mut lowered, &separation);
            }
            if map.schedule == Schedule::Mpi {
                let body = this.scope_body(at, entry)?;
                out.push(super::mpi::rank_map(&mut this.program, &lowered.axes, body)?);
                return Ok(out);
            }
            this.enter(at, entry, spread);
            lowered.body = this.scope_body(at, entry)?;
            if map.ranges.iter().flat_map(|range| range.parts()).any(|part| part.mentions(|name| this.is_data(name))) {
                hold_bounds(&mut lowered, &mut this.program.vars, &mut out);
            }
            match team {
                Some(team) => out.extend(this.share(team, lowered)?),
                None => out.push(Stmt::Map(Box::new(lowered))),
            }
            Ok(out)
        });
        self.around = outside;
        lowered
    }

    fn enter(&mut self, at: At<'g>, entry: NodeId, spread: Spread) {
        self.around.spread = Some(spread);
        match spread {
            Spread::Sequential => {}
            Spread::Threads => self.around.context = Context::Parallel,
            Spread::GpuBlock => self.around.per_block = false,
            Spread::GpuGrid => {
                self.program.uses_gpu = true;
                self.around.context = Context::Device;
                self.around.per_block = holds_map(at, entry, &|schedule| *schedule == Schedule::GpuThreadBlock);
            }
        }
    }

    fn spread(&mut self, at: At<'g>, entry: NodeId, schedule: &Schedule) -> Result<Spread> {
        Ok(match (schedule, self.around.context) {
            (Schedule::Mpi, Context::Host) => Spread::Sequential,
            (Schedule::Mpi, _) => {
                refuse!("a map with the MPI schedule is inside a parallel map"; help: "make it the outer one")
            }
            (Schedule::GpuThreadBlock, Context::Device) if self.around.per_block => Spread::GpuBlock,
            (_, Context::Device) | (Schedule::Sequential | Schedule::Unrolled, _) => Spread::Sequential,
            (Schedule::GpuThreadBlock, _) => {
                refuse!("a thread-block map is not inside a GPU_Device map"; help: "put one around it, or make it GPU_Device")
            }
            (Schedule::GpuDevice, _) => Spread::GpuGrid,
            (Schedule::Default | Schedule::GpuDefault, _) if self.touches_device(at, entry) => Spread::GpuGrid,
            (_, Context::Parallel) => Spread::Sequential,
            (Schedule::Default | Schedule::GpuDefault, _) if self.around.spread.is_some() => Spread::Sequential,
            _ => Spread::Threads,
        })
    }

    fn touches_device(&mut self, at: At<'g>, entry: NodeId) -> bool {
        let inputs = at.state.graph.incoming(entry).into_iter().map(|edge| (edge, End::Source));
        let outputs = at.state.layout.exit_of(entry).into_iter().flat_map(|exit| at.state.graph.outgoing(exit));
        inputs.chain(outputs.map(|edge| (edge, End::Destination))).any(|(edge, end)| {
            let node = at.state.endpoint(edge, end).0;
            let access = at.state.graph[node].as_access().filter(|_| edge.memlet.is_some());
            access.is_some_and(|access| {
                self.accessed(at, node, &access.data).is_ok_and(|found| found.storage == Storage::GpuGlobal)
            })
        })
    }

    /// Reads the values that come in through connectors not named `IN_*`, and makes them symbols.
    fn dynamic_inputs(&mut self, at: At<'g>, entry: NodeId, hidden: &mut Hidden) -> Result<Vec<Stmt>> {
        let (mut out, mut values) = (Vec::new(), Vec::new());
        for edge in at.state.graph.incoming(entry).into_iter().filter(|edge| edge.memlet.is_some()) {
            if let Some(name) = edge.weight.dst_connector.as_ref().filter(|name| !name.starts_with("IN_")) {
                let value = self.input_value(at, edge).within(|| format!("connector {name:?}"))?;
                values.push((name, self.remember(name, value, &mut out)));
            }
        }
        hidden.extend(
            values.into_iter().map(|(name, value)| (name.clone(), self.frame.symbols.insert(name.clone(), value))),
        );
        Ok(out)
    }

    /// Makes the parameters symbols. A range may use the parameters before it.
    fn axes(&mut self, map: &flowprobe_ir::Map, hidden: &mut Hidden) -> Result<Vec<Axis>> {
        let mut axes = Vec::new();
        for (name, range) in map.params.iter().zip(map.ranges.iter()) {
            let (start, end, step) = (self.index(&range.start)?, self.index(&range.end)?, self.index(&range.step)?);
            let beyond = match step {
                Ex::Int(step) => Ex::Int(step.signum()),
                _ => Ex::select(Ex::binary(">", step.clone(), Ex::Int(0)), Ex::Int(1), Ex::Int(-1)),
            };
            let (var, value) = self.symbol_variable(name, self.index_type([&range.start, &range.end]));
            hidden.push((name.clone(), self.frame.symbols.insert(name.clone(), value)));
            axes.push(Axis { var, start, stop: end + beyond, step });
        }
        Ok(axes)
    }

    /// Picks the axes that threads divide, preferring those that need no atomics, and notes what still does.
    fn divide(&mut self, map: &mut Map, separation: &Separation) {
        let mut divided: Vec<usize> = (0..map.axes.len()).collect();
        if map.spread == Spread::Threads {
            let separated = |axis: usize| separation.values().map(|axes| axes[axis]).collect::<Vec<bool>>();
            let score = |axis: &usize| separated(*axis).into_iter().filter(|apart| *apart).count();
            let movable = if map.is_rectangular() { map.axes.len() } else { 1 };
            let best = (0..movable).rev().max_by_key(score).unwrap_or(0);
            divided.retain(|axis| {
                *axis < movable && separated(*axis).iter().zip(separated(best)).all(|(own, best)| *own || !best)
            });
            let rest = (0..map.axes.len()).filter(|axis| !divided.contains(axis));
            map.axes = divided.iter().copied().chain(rest).map(|axis| map.axes[axis].clone()).collect();
            map.divisible = divided.len();
        }
        let contended = separation.iter().filter(|(_, axes)| divided.iter().any(|axis| !axes[*axis]));
        self.around.contended.extend(contended.map(|(root, _)| *root));
        if map.spread == Spread::Threads && !self.around.contended.is_empty() {
            let shared = self.frame.containers.values().filter(|each| self.is_contended(each.root));
            let whole =
                shared.filter_map(|each| if let Ex::Var(var) = each.pointer { Some((var, each.data)) } else { None });
            // A nested graph may describe only a part of the memory behind the pointer.
            let own: Vec<_> = whole
                .filter(|(_, data)| data.is_allocated() || self.frame.outer.is_empty() && !data.transient)
                .collect();
            own.into_iter().for_each(|(var, data)| self.note_elements(var, data));
        }
    }

    /// One worker takes all the items, which is one of the orders that the scope allows.
    pub(super) fn consume(&mut self, at: At<'g>, entry: NodeId, consume: &'g Consume) -> Result<Vec<Stmt>> {
        let input =
            at.state.graph.incoming(entry).into_iter().find(|edge| edge.dst_connector.as_deref() == Some("IN_stream"));
        let Some(input) = input else { refuse!("it has no `IN_stream` connector"; help: "connect the stream to it") };
        let stream = self.part(at, input, End::Source)?;
        if stream.0.data.kind != flowprobe_ir::DataKind::Stream {
            refuse!("what it consumes is not a stream"; help: "connect a stream to `IN_stream`");
        }
        let (queue, dtype) = (self.first(&stream)?.at(Ex::Int(0)), stream.0.data.dtype.clone());
        let (items, count) = (self.variable("items", dtype.clone()), self.variable("count", Type::Int64));
        self.program.vars[items].length = Some(consume.chunk.into());
        let extent = if consume.chunk == 1 { Ex::Int(1) } else { count.into() };
        self.frame.items.insert(
            entry,
            Window {
                pointer: items.into(),
                dtype,
                storage: Storage::Register,
                extents: vec![extent],
                strides: vec![Ex::Int(1)],
            },
        );
        let outside = self.around.spread.replace(Spread::Sequential);
        let lowered = self.with_symbols(|this, hidden| {
            let mut out = this.dynamic_inputs(at, entry, hidden)?;
            let counter = Name::from(format!("__dace_{}_numelems", at.state.graph[entry].meta.label));
            for (name, value) in
                [(consume.worker.clone(), Value::integer(0)), (counter, Value::from_index(count.into(), Type::Int32))]
            {
                hidden.push((name.clone(), this.frame.symbols.insert(name, value)));
            }
            let stop = consume.condition.as_ref().map(|condition| this.condition(condition)).transpose()?;
            let mut body = vec![
                Stmt::Declare(items, None),
                Stmt::Declare(count, Some(queue.method("pop", [items.into(), Ex::Int(consume.chunk.into())]))),
                Stmt::If(Ex::binary("==", count.into(), Ex::Int(0)), vec![Stmt::Break], Vec::new()),
            ];
            body.extend(this.scope_body(at, entry)?);
            out.push(Stmt::While(stop.map_or(Ex::text("true"), |stop| Ex::unary("!", stop)), Vec::new(), body));
            Ok(out)
        });
        self.frame.items.remove(&entry);
        self.around.spread = outside;
        lowered
    }

    /// The items that a consume scope has taken, if `edge` reads them.
    pub(super) fn taken_items(&self, at: At<'g>, edge: Flow<'g>) -> Option<Window> {
        let mut path =
            at.state.path(edge, End::Source).filter(|step| step.src_connector.as_deref() == Some("OUT_stream"));
        path.find_map(|step| self.frame.items.get(&step.src).cloned())
    }
}
