//! Map and consume scopes.

use flowprobe_ir::{Consume, End, Flow, Name, NodeId, NodeKind, Result, Schedule, Sdfg, Storage, Type, Within, refuse};

use super::value::Value;
use super::{At, Lowerer, Surroundings};
use crate::analysis::alias::Arguments;
use crate::analysis::effects::Effects;
use crate::analysis::traps::may_trap;
use crate::loops::Expr;
use crate::loops::{Axis, Binary, Map, Op, Parallel, Spread, Stmt, VarId, Vars, Window, class};
use crate::site::Context;
use flowprobe_ir::{BinaryOp, Expr as Syntax};

/// The symbol by which the body of a `CPU_Persistent` map knows the size of its team.
const TEAM_SIZE: &str = "__omp_num_threads";

/// The nodes of a scope, at any depth.
fn descendants(at: At<'_>, entry: NodeId, out: &mut Vec<NodeId>) {
    for &child in at.state.layout.children(Some(entry)) {
        out.push(child);
        descendants(at, child, out);
    }
}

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

/// The iterations of a dynamic map are shared among a block's threads like those of any other.
fn divides_block(schedule: &Schedule) -> bool {
    *schedule == Schedule::GpuThreadBlock || schedule.is_gpu_dynamic()
}

/// A range is read once, so `out` copies whatever a bound names and the body may change.
fn hold_bounds(map: &mut Map, vars: &mut Vars, out: &mut Vec<Stmt>) {
    let effects = Effects::of(&map.body);
    let parameters: Vec<VarId> = map.axes.iter().map(|axis| axis.var).collect();
    let is_own = |expr: &Expr| expr.mentions(&|var| parameters.contains(&var));
    // The graph reads an inner range only if those around it are not empty.
    let mut reached = Vec::new();
    for axis in &mut map.axes {
        for bound in axis.bounds_mut() {
            *bound = bound.rewrite(&mut |part| {
                let is_read =
                    matches!(part, Expr::Var(..) | Expr::Element(_)) || matches!(part.parts(), Some((Op::Field(_), _)));
                if !is_read
                    || !part.ty().is_number()
                    || is_own(part)
                    || !effects.affect(part, Arguments::MayOverlap, vars)
                {
                    return None;
                }
                let (held, guard) = (vars.add("bound", part.ty().clone()), Expr::all(reached.iter().cloned()));
                let guarded = guard
                    .filter(|_| may_trap(part))
                    .map(|guard| Expr::select(guard, part.clone(), Expr::Int(0).cast(part.ty())));
                out.push(Stmt::Declare(held, Some(guarded.unwrap_or(part.clone()))));
                Some(vars.value(held))
            });
        }
        reached.extend(Some(Expr::binary(Binary::Gt, axis.count(), Expr::Int(0))).filter(|test| !is_own(test)));
    }
}

impl<'g> Lowerer<'g> {
    pub(super) fn map(&mut self, at: At<'g>, entry: NodeId, map: &'g flowprobe_ir::Map) -> Result<Vec<Stmt>> {
        let (outside, symbols) = (self.around, self.frame.symbols.open());
        let spread = self.spread(at, entry, &map.schedule)?;
        let mut out = self.dynamic_inputs(at, entry)?;
        let nest = match map.schedule {
            Schedule::CpuPersistent => self.team(at, entry, map)?,
            _ if map.schedule.is_gpu_persistent() && self.around.context != Context::Device => {
                self.resident(at, entry, map)?
            }
            _ => self.nest(at, entry, map, spread, &mut out)?,
        };
        out.push(nest);
        self.around = outside;
        self.frame.symbols.close(symbols);
        Ok(out)
    }

    fn nest(
        &mut self,
        at: At<'g>,
        entry: NodeId,
        map: &'g flowprobe_ir::Map,
        spread: Spread,
        out: &mut Vec<Stmt>,
    ) -> Result<Stmt> {
        let axes = self.axes(map, out)?;
        if map.schedule == Schedule::Mpi {
            let body = self.scope_body(at, entry)?;
            return super::mpi::rank_map(&mut self.program, &axes, body);
        }
        let mut lowered = Map {
            // As in DaCe, the host's threads divide the first axis, and a graph may rely on the order of the others.
            promised: match spread {
                Spread::Sequential => 0,
                Spread::Threads | Spread::Team => (map.collapse as usize).max(1).min(axes.len()),
                Spread::GpuGrid | Spread::GpuBlock => axes.len(),
            },
            unroll: map.unroll || map.schedule == Schedule::Unrolled,
            omp_threads: map.omp_threads,
            omp_schedule: map.omp_schedule,
            ..self.tuned(at, entry, map, spread, axes)?
        };
        self.enter(at, entry, spread);
        lowered.body = self.scope_body(at, entry)?;
        let may_change = |name: &Name| self.is_data(name) || self.frame.symbols.assigned.contains(name);
        if map.ranges.iter().flat_map(|range| range.parts()).any(|part| part.mentions(may_change)) {
            hold_bounds(&mut lowered, &mut self.program.vars, out);
        }
        Ok(Stmt::Map(Box::new(lowered)))
    }

    /// Every thread of a `CPU_Persistent` map runs the body once, whatever the range, with its number as the parameter.
    fn team(&mut self, at: At<'g>, entry: NodeId, map: &flowprobe_ir::Map) -> Result<Stmt> {
        let ([number], Context::Host) = (&map.params[..], self.around.context) else {
            refuse!("a CPU_Persistent map has several parameters, or is inside a parallel map";
            help: "make it the outermost map, with the thread's number as its only parameter");
        };
        let (team, mut body) = (self.variable("team", class("Team")), Vec::new());
        for (name, field) in [(number.clone(), "index"), (Name::from(TEAM_SIZE), "size")] {
            let place = Value::from_index(self.program.vars.value(team).field(field, Type::Int64), Type::Int32);
            let value = self.remember(&name, place, &mut body);
            self.frame.symbols.shadow(&name, value);
        }
        self.around =
            Surroundings { context: Context::Parallel, spread: Some(Spread::Threads), whole_team: true, ..self.around };
        body.extend(self.scope_body(at, entry)?);
        Ok(Stmt::Parallel(Box::new(Parallel {
            team,
            condition: None,
            threads: map.omp_threads,
            iterations: None,
            body,
        })))
    }

    fn enter(&mut self, at: At<'g>, entry: NodeId, spread: Spread) {
        self.around.spread = Some(spread);
        match spread {
            Spread::Sequential => {}
            Spread::Threads => self.around.context = Context::Parallel,
            Spread::Team => self.around.whole_team = false,
            Spread::GpuBlock => self.around.per_block = false,
            Spread::GpuGrid => {
                self.note_device_use(true);
                self.around.context = Context::Device;
                self.around.per_grid = false;
                self.around.per_block = holds_map(at, entry, &divides_block);
            }
        }
    }

    fn spread(&mut self, at: At<'g>, entry: NodeId, schedule: &Schedule) -> Result<Spread> {
        Ok(match (schedule, self.around.context) {
            (Schedule::Mpi, Context::Host) => Spread::Sequential,
            (Schedule::Mpi, _) => {
                refuse!("a map with the MPI schedule is inside a parallel map"; help: "make it the outer one")
            }
            (_, Context::Device) if self.around.per_block && divides_block(schedule) => Spread::GpuBlock,
            (Schedule::GpuDevice | Schedule::Default | Schedule::GpuDefault, _) if self.around.per_grid => {
                Spread::GpuGrid
            }
            (_, Context::Device) | (Schedule::Sequential | Schedule::Unrolled, _) => Spread::Sequential,
            _ if divides_block(schedule) => {
                refuse!("a thread-block map is not inside a GPU_Device map"; help: "put one around it, or make it GPU_Device")
            }
            (Schedule::GpuDevice, _) => Spread::GpuGrid,
            _ if schedule.is_gpu_persistent() => Spread::GpuGrid,
            (Schedule::Default | Schedule::GpuDefault, _) if self.touches_device(at, entry) => Spread::GpuGrid,
            (Schedule::Multicore, _) if self.around.whole_team => Spread::Team,
            (Schedule::Default, _) if self.around.whole_team && self.around.spread == Some(Spread::Threads) => {
                Spread::Team
            }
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
    fn dynamic_inputs(&mut self, at: At<'g>, entry: NodeId) -> Result<Vec<Stmt>> {
        let (mut out, mut values) = (Vec::new(), Vec::new());
        for edge in at.state.graph.incoming(entry).into_iter().filter(|edge| edge.memlet.is_some()) {
            if let Some(name) = edge.weight.dst_connector.as_ref().filter(|name| !name.starts_with("IN_")) {
                let value = self.input_value(at, edge).within(|| format!("connector {name:?}"))?;
                values.push((name, self.remember(name, value, &mut out)));
            }
        }
        values.into_iter().for_each(|(name, value)| self.frame.symbols.shadow(name, value));
        Ok(out)
    }

    /// Makes the parameters symbols. A range may use the parameters before it.
    fn axes(&mut self, map: &flowprobe_ir::Map, out: &mut Vec<Stmt>) -> Result<Vec<Axis>> {
        let mut axes = Vec::new();
        for (name, range) in map.params.iter().zip(map.ranges.iter()) {
            let (start, step) = (self.index(&range.start)?, self.index(&range.step)?);
            // A fraction is rounded where the range stops, and not one before.
            let mut past = |op| self.index(&Syntax::binary(op, range.end.clone(), Syntax::Int(1)));
            let stop = match step {
                Expr::Int(0..) => past(BinaryOp::Add)?,
                Expr::Int(_) => past(BinaryOp::Sub)?,
                _ => Expr::select(
                    Expr::binary(Binary::Lt, step.clone(), Expr::Int(0)),
                    past(BinaryOp::Sub)?,
                    past(BinaryOp::Add)?,
                ),
            };
            if axes.is_empty() && self.around.context != Context::Device && step.as_int().is_none_or(|step| step == 0) {
                let is_stuck = [
                    Expr::binary(Binary::Eq, step.clone(), Expr::Int(0)),
                    Expr::binary(Binary::Lt, start.clone(), stop.clone()),
                ];
                let fail = vec![Stmt::Eval(Expr::fail(&format!("the step of the map parameter `{name}` is zero")))];
                out.extend(Expr::all(is_stuck).map(|is_stuck| Stmt::when(is_stuck, fail)));
            }
            let (var, value) = self.symbol_variable(name, self.index_type([&range.start, &range.end]));
            self.frame.symbols.shadow(name, value);
            axes.push(Axis { var, start, stop, step });
        }
        Ok(axes)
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
        let (queue, dtype) = (self.first(&stream)?.pointee(), stream.0.data.dtype.clone());
        let (items, count) = (self.variable("items", dtype.clone()), self.variable("count", Type::Int64));
        self.program.vars[items].length = Some(consume.chunk.into());
        let [taken, number] = [items, count].map(|var| self.program.vars.value(var));
        let extent = if consume.chunk == 1 { Expr::Int(1) } else { number.clone() };
        self.frame.state.items.insert(entry, Window::dense(taken.clone(), dtype, Storage::Register, vec![extent]));

        let (outside, symbols) = (self.around.spread.replace(Spread::Sequential), self.frame.symbols.open());
        let mut out = self.dynamic_inputs(at, entry)?;
        let counter = Name::from(format!("__dace_{}_numelems", at.state.graph[entry].meta.label));
        self.frame.symbols.shadow(&consume.worker, Value::integer(0));
        self.frame.symbols.shadow(&counter, Value::from_index(number.clone(), Type::Int32));
        let stop = consume.condition.as_ref().map(|condition| self.condition(condition)).transpose()?;
        let mut body = vec![
            Stmt::Declare(items, None),
            Stmt::Declare(count, Some(queue.method("pop", Type::Int64, [taken, Expr::Int(consume.chunk.into())]))),
            Stmt::when(Expr::binary(Binary::Eq, number, Expr::Int(0)), vec![Stmt::Break]),
        ];
        body.extend(self.scope_body(at, entry)?);
        out.push(Stmt::While(stop.map_or(Expr::bool(true), |stop| !stop), Vec::new(), body));
        self.frame.symbols.close(symbols);
        self.frame.state.items.remove(&entry);
        self.around.spread = outside;
        Ok(out)
    }

    /// The items that a consume scope has taken, if `edge` reads them.
    pub(super) fn taken_items(&self, at: At<'g>, edge: Flow<'g>) -> Option<Window> {
        let mut path =
            at.state.path(edge, End::Source).filter(|step| step.src_connector.as_deref() == Some("OUT_stream"));
        path.find_map(|step| self.frame.state.items.get(&step.src).cloned())
    }
}
