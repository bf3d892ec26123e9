//! Which symbols a graph needs from its caller.
//!
//! The answer fixes the C signature, so it has to be DaCe's, down to its approximations: blocks are taken in
//! breadth-first order, and a symbol counts as assigned from the first edge that assigns it.

use std::collections::VecDeque;

use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use crate::{
    Block, BlockKind, Branch, Code, Data, DataKind, Dialect, Expr, Flow, Id, Library, Loop, Name, NodeId, NodeKind,
    Region, Sdfg, State, Statement, Tasklet, Type, UnaryOp, identifiers, parse_expression,
};

/// A set of names.
pub type Names = FxHashSet<Name>;

/// The symbols that `sdfg` uses before it assigns them, sorted.
///
/// These are the symbols that a caller has to give. The size of an argument is among them only if the code needs it.
///
/// ```
/// use flowprobe_ir::{Dialect, GraphBuilder, Type, assigned_symbols, free_symbols};
///
/// let mut graph = GraphBuilder::new("clear_column");
/// graph.array("a", Type::Float64, "M, N");
/// graph.for_range("rows", "i=0:ROWS", |body| {
///     body.state("clear", |state| _ = state.tasklet("zero", "out = 0").output("out", "a[i, 0]"));
/// });
/// let sdfg = graph.build()?;
/// // `N` is a stride, and nothing uses `M`.
/// assert_eq!(free_symbols(&sdfg, Dialect::V2), ["N", "ROWS"]);
/// assert!(assigned_symbols(&sdfg).contains("i"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn free_symbols(sdfg: &Sdfg, dialect: Dialect) -> Vec<Name> {
    let mut scan = Scan { sdfg, dialect, free: Names::default(), assigned: Vec::new(), is_assigned: Names::default() };
    for code in [&sdfg.support.init, &sdfg.support.exit, &sdfg.gpu_support.init, &sdfg.gpu_support.exit] {
        identifiers(code).filter(|word| sdfg.symbols.contains_key(*word)).for_each(|word| scan.read(&word.into()));
    }
    scan.region(&sdfg.body);
    let mut free: Vec<Name> = scan.free.into_iter().collect();
    free.sort();
    free
}

/// The symbols that edges and loop headers of `sdfg` assign, in order of appearance.
pub fn assigned_symbols(sdfg: &Sdfg) -> IndexSet<Name> {
    let mut names = IndexSet::new();
    sdfg.body.for_each_region(&mut |region| {
        names
            .extend(region.graph.edges().flat_map(|edge| edge.weight.assignments.iter().map(|(name, _)| name.clone())));
        for (_, block) in region.graph.nodes() {
            if let BlockKind::Loop(repeat) = &block.kind {
                for statement in repeat.init.iter().chain(&repeat.update) {
                    statement.for_each_assigned(&mut |name| names.extend([name.clone()]));
                }
            }
        }
    });
    names
}

struct Scan<'g> {
    sdfg: &'g Sdfg,
    dialect: Dialect,
    free: Names,
    /// What is assigned so far, in order, so that leaving a branch can undo its part.
    assigned: Vec<Name>,
    is_assigned: Names,
}

impl Scan<'_> {
    fn read(&mut self, name: &Name) {
        let is_module =
            matches!(name.as_str(), "math" | "dace" | "numpy" | "np") && !self.sdfg.symbols.contains_key(name);
        let is_data = self.sdfg.data.contains_key(name) || self.sdfg.constants.contains_key(name);
        if !self.is_assigned.contains(name) && !self.free.contains(name) && !is_data && !is_module {
            self.free.insert(name.clone());
        }
    }

    fn assign(&mut self, name: &Name) {
        if self.is_assigned.insert(name.clone()) {
            self.assigned.push(name.clone());
        }
    }

    /// Reads the names in a condition or an assigned value, and with `layouts`, the layout of the data among them.
    fn control(&mut self, expr: &Expr, layouts: bool) {
        let mut names = Names::default();
        add_names(expr, &mut names);
        for name in names.clone().iter().filter(|_| layouts) {
            add_layout(self.sdfg, name, &mut names);
        }
        names.iter().for_each(|name| self.read(name));
    }

    fn region(&mut self, region: &Region) {
        let mut seen = vec![false; region.graph.len()];
        let mut queue: VecDeque<_> = region.entry().into_iter().collect();
        while let Some(id) = queue.pop_front() {
            if std::mem::replace(&mut seen[id.index()], true) {
                continue;
            }
            self.block(&region.graph[id]);
            for edge in region.graph.outgoing(id) {
                let values = edge.assignments.iter().map(|(_, value)| value);
                edge.condition.iter().chain(values).for_each(|expr| self.control(expr, true));
                edge.assignments.iter().for_each(|(name, _)| self.assign(name));
                queue.push_back(edge.dst);
            }
        }
    }

    fn block(&mut self, block: &Block) {
        match &block.kind {
            BlockKind::State(state) => {
                state_symbols(self.sdfg, state, self.dialect).iter().for_each(|name| self.read(name))
            }
            BlockKind::Region(region) => self.region(region),
            BlockKind::Loop(repeat) => self.repeat(repeat),
            BlockKind::Conditional(branches) => self.conditional(branches),
            _ => {}
        }
    }

    fn repeat(&mut self, repeat: &Loop) {
        let layouts = self.dialect == Dialect::V2;
        for statement in &repeat.init {
            statement.for_each_expression(&mut |expr| self.control(expr, layouts));
            statement.for_each_assigned(&mut |name| self.assign(name));
        }
        if !repeat.inverted {
            self.control(&repeat.condition, layouts);
        }
        self.region(&repeat.body);
        self.control(&repeat.condition, layouts);
        repeat
            .update
            .iter()
            .for_each(|statement| statement.for_each_expression(&mut |expr| self.control(expr, layouts)));
    }

    /// In DaCe 2 a symbol is assigned afterwards only if every way through assigns it; in DaCe 1, if any does.
    fn conditional(&mut self, branches: &[Branch]) {
        let before = self.assigned.len();
        let mut by_branch: Vec<IndexSet<Name>> = Vec::new();
        for branch in branches {
            branch.condition.iter().for_each(|condition| self.control(condition, self.dialect == Dialect::V2));
            self.region(&branch.body);
            if self.dialect == Dialect::V2 {
                let own = self.assigned.split_off(before);
                own.iter().for_each(|name| _ = self.is_assigned.remove(name));
                by_branch.push(own.into_iter().collect());
            }
        }
        if let (Some((first, rest)), true) = (by_branch.split_first(), is_exhaustive(branches)) {
            first
                .iter()
                .filter(|name| rest.iter().all(|other| other.contains(*name)))
                .for_each(|name| self.assign(name));
        }
    }
}

fn is_exhaustive(branches: &[Branch]) -> bool {
    match branches.iter().map(|branch| branch.condition.as_ref()).collect::<Option<Vec<_>>>().as_deref() {
        None => true,
        Some([first, Expr::Unary(UnaryOp::Not, second)]) => **first == **second,
        Some(_) => false,
    }
}

fn add_names(expr: &Expr, names: &mut Names) {
    expr.for_each_name(&mut |name| {
        if !names.contains(name) {
            names.insert(name.clone());
        }
    });
}

/// Addressing a container needs its strides and offsets; allocating it needs its size too.
fn add_layout(sdfg: &Sdfg, name: &str, names: &mut Names) {
    if let Some(data) = sdfg.find_data(name) {
        add_data_layout(data, data.is_allocated(), names);
    }
}

fn add_data_layout(data: &Data, allocated: bool, names: &mut Names) {
    let sizes = data.shape.iter().chain([&data.total_size]).filter(|_| allocated);
    data.strides.iter().chain(&data.offset).chain(sizes).for_each(|expr| add_names(expr, names));
    if let DataKind::Structure(members) = &data.kind {
        members.iter().for_each(|(_, member)| add_data_layout(member, true, names));
    }
}

fn state_symbols(sdfg: &Sdfg, state: &State, dialect: Dialect) -> Names {
    let (mut used, mut local) = (Names::default(), Names::default());
    for (id, node) in state.graph.nodes() {
        match &node.kind {
            NodeKind::Access(access) => add_layout(sdfg, &access.data, &mut used),
            NodeKind::Tasklet(tasklet) => add_tasklet(sdfg, tasklet, &connectors(state, id), &mut used),
            NodeKind::Map(map) => {
                map.ranges.iter().flat_map(|range| range.parts()).for_each(|expr| add_names(expr, &mut used));
                local.extend(map.params.iter().chain(connectors(state, id)).cloned());
            }
            NodeKind::Consume(consume) => {
                consume.condition.iter().chain([&consume.workers]).for_each(|expr| add_names(expr, &mut used));
                local.extend(connectors(state, id).into_iter().chain([&consume.worker]).cloned());
            }
            NodeKind::Nested(nested) => {
                for inner in free_symbols(&nested.sdfg, dialect) {
                    nested.symbols.get(&inner).into_iter().for_each(|value| add_names(value, &mut used));
                }
            }
            NodeKind::Library(library) => add_library(sdfg, library, &mut used),
            NodeKind::Exit(_) => {}
        }
    }
    state.graph.edges().for_each(|edge| add_memlet(state, edge, &mut used));
    used.retain(|name| !local.contains(name));
    used
}

fn connectors(state: &State, node: NodeId) -> Vec<&Name> {
    let inputs = state.graph.incoming(node).into_iter().filter_map(|edge| edge.weight.dst_connector.as_ref());
    inputs.chain(state.graph.outgoing(node).into_iter().filter_map(|edge| edge.weight.src_connector.as_ref())).collect()
}

/// Only declared symbols count: any other name in code is a local, a function, or something of the user's C++.
fn add_tasklet(sdfg: &Sdfg, tasklet: &Tasklet, connectors: &[&Name], used: &mut Names) {
    let mut add = |word: &str| {
        if let Some((name, _)) = sdfg.symbols.get_key_value(word)
            && !connectors.contains(&name)
            && !tasklet.ignored_symbols.contains(name)
        {
            used.insert(name.clone());
        }
    };
    match &tasklet.code {
        Code::Cpp(code) => identifiers(code).for_each(add),
        Code::Python(statements) => {
            let mut locals: FxHashSet<&Name> = FxHashSet::default();
            for statement in statements.iter() {
                if !matches!(statement, Statement::Assign { .. }) {
                    statement.for_each_assigned(&mut |name| _ = locals.insert(name));
                }
                statement.for_each_expression(&mut |expr| {
                    expr.walk(&mut |part| match part {
                        Expr::Name(name) if !locals.contains(name) => add(name),
                        Expr::Call(call) if matches!(sdfg.symbols.get(&call.function), Some(Type::Callback(_))) => {
                            add(&call.function);
                        }
                        _ => {}
                    });
                });
                statement.for_each_assigned(&mut |name| _ = locals.insert(name));
            }
        }
    }
}

fn add_library(sdfg: &Sdfg, library: &Library, used: &mut Names) {
    const SYMBOLIC: &str = "alpha beta a n m shift value identity stride fcomm send_counts recv_counts recv_displs";
    let values = SYMBOLIC.split(' ').filter_map(|key| library.properties.get(key));
    let values = values.flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
    // The coefficient of `Axpy` is left out when it is a symbol called `a`.
    let implied = (library.class() == "Axpy" && !library.properties.contains_key("a")).then_some("a");
    let texts = values.filter_map(|value| value.as_str()).chain(implied);
    for expr in texts.filter_map(|text| parse_expression(text).ok()) {
        expr.for_each_name(&mut |name| used.extend(sdfg.symbols.contains_key(name).then(|| name.clone())));
    }
}

/// A connector receives only the address of a subset, unless a library node works on all of it.
fn add_memlet(state: &State, edge: Flow<'_>, used: &mut Names) {
    let Some(memlet) = edge.memlet.as_ref().filter(|_| state.layout.is_innermost(edge.id)) else { return };
    let ends = [(&state.graph[edge.src], &edge.src_connector), (&state.graph[edge.dst], &edge.dst_connector)];
    let library = ends.iter().any(|(node, _)| matches!(node.kind, NodeKind::Library(_)));
    let address =
        ends.iter().any(|(node, connector)| node.is_code() || (node.as_access().is_some() && connector.is_some()));
    for range in memlet.subset.iter().chain(&memlet.other_subset).flat_map(|subset| subset.iter()) {
        range.parts()[..if address && !library { 1 } else { 4 }].iter().for_each(|expr| add_names(expr, used));
    }
}
