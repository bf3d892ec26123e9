//! Describes control flow: states, loops, conditionals, jumps and the edges between them.

use indexmap::IndexSet;

use super::{GraphBuilder, ScopeBuilder, described, mark, text, wiring};
use crate::{
    BinaryOp, Block, BlockId, BlockKind, Branch, Diagnostic, Expr, Id, Loop, Meta, Name, Poly, Region, Result,
    Statement, Transition, Within, parse_expression, parse_statements, refuse,
};

/// Describes the body of a graph, a loop or a branch.
///
/// The first block runs first. A block that no [`edge`](Self::edge) leaves is followed by the next one.
///
/// ```
/// use flowprobe_ir::{Dialect, GraphBuilder, Type, free_symbols};
///
/// let mut graph = GraphBuilder::new("first_negative");
/// graph.array("x", Type::Float64, "N");
/// graph.array("found", Type::Int32, "1");
/// graph.for_range("search", "i=0:N", |body| {
///     body.conditional("test", |choice| {
///         choice.when("x[i] < 0", |hit| {
///             hit.state("note", |state| {
///                 state.tasklet("store", "out = i").output("out", "found[0]");
///             });
///             hit.break_loop();
///         });
///     });
/// });
/// assert_eq!(free_symbols(&graph.build()?, Dialect::V2), ["N"]);
/// # Ok::<(), flowprobe_ir::Diagnostics>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct RegionBuilder {
    blocks: Vec<BlockBuilder>,
    edges: Vec<EdgeBuilder>,
}

/// A block of a region.
#[derive(Clone, Debug)]
pub struct BlockBuilder {
    meta: Meta,
    content: Content,
    /// Whether the next block follows, if no edge leaves this one.
    falls_through: bool,
}

#[derive(Clone, Debug)]
enum Content {
    State(ScopeBuilder),
    Region(RegionBuilder),
    /// The header, with an empty body, and the body.
    Loop(Box<Result<Loop>>, RegionBuilder),
    Conditional(ConditionalBuilder),
    Jump(BlockKind),
}

/// The branches of a conditional. The first whose condition holds is taken.
#[derive(Clone, Debug, Default)]
pub struct ConditionalBuilder {
    branches: Vec<(Option<String>, BlockBuilder)>,
}

/// An edge between two blocks of one region.
#[derive(Clone, Debug, Default)]
pub struct EdgeBuilder {
    ends: [Name; 2],
    condition: Option<String>,
    assignments: Vec<(Name, String)>,
}

impl RegionBuilder {
    /// Adds a state.
    pub fn state(&mut self, label: &str, dataflow: impl FnOnce(&mut ScopeBuilder)) -> &mut BlockBuilder {
        self.add(label, Content::State(described(dataflow)))
    }

    /// Adds a region that only groups blocks.
    pub fn region(&mut self, label: &str, body: impl FnOnce(&mut Self)) -> &mut BlockBuilder {
        self.add(label, Content::Region(described(body)))
    }

    /// Adds a loop over a range such as `i=0:N` or `k=K-1:-1:-1`.
    pub fn for_range(&mut self, label: &str, range: &str, body: impl FnOnce(&mut Self)) -> &mut BlockBuilder {
        self.add(label, Content::Loop(Box::new(range_header(range)), described(body)))
    }

    /// Adds a loop with the three parts of C's header, such as `["n = 1", "n < N", "n = 2 * n"]`.
    pub fn for_loop(&mut self, label: &str, header: [&str; 3], body: impl FnOnce(&mut Self)) -> &mut BlockBuilder {
        self.add(label, Content::Loop(Box::new(parsed_header(header)), described(body)))
    }

    /// Adds a loop that runs while `condition` holds.
    pub fn while_loop(&mut self, label: &str, condition: &str, body: impl FnOnce(&mut Self)) -> &mut BlockBuilder {
        self.for_loop(label, ["", condition, ""], body)
    }

    /// Adds a conditional.
    pub fn conditional(&mut self, label: &str, branches: impl FnOnce(&mut ConditionalBuilder)) -> &mut BlockBuilder {
        self.add(label, Content::Conditional(described(branches)))
    }

    /// Leaves the innermost loop.
    pub fn break_loop(&mut self) -> &mut BlockBuilder {
        self.jump("break", BlockKind::Break)
    }

    /// Goes on with the innermost loop's next iteration.
    pub fn continue_loop(&mut self) -> &mut BlockBuilder {
        self.jump("continue", BlockKind::Continue)
    }

    /// Leaves the graph; from a nested graph, only that one.
    pub fn return_early(&mut self) -> &mut BlockBuilder {
        self.jump("return", BlockKind::Return)
    }

    /// Assigns to a symbol, on an edge between two empty states.
    pub fn assign(&mut self, symbol: &str, value: &str) {
        let [before, after] = ["before", "after"].map(|side| format!("{side}_{symbol}_{}", self.blocks.len()));
        self.state(&before, |_| {});
        self.state(&after, |_| {});
        self.edge(&before, &after).assign(symbol, value);
    }

    /// Joins the blocks with these labels, which may be added later. Where no edge out of a block applies, the region
    /// ends.
    ///
    /// ```
    /// let mut graph = flowprobe_ir::GraphBuilder::new("halve");
    /// graph.state("start", |_| {});
    /// graph.state("again", |_| {});
    /// graph.edge("start", "again").assign("n", "N");
    /// graph.edge("again", "again").when("n > 1").assign("n", "n // 2");
    /// assert_eq!(graph.build()?.body.graph.edges().len(), 2);
    /// # Ok::<(), flowprobe_ir::Diagnostics>(())
    /// ```
    pub fn edge(&mut self, from: &str, to: &str) -> &mut EdgeBuilder {
        self.edges.push_mut(EdgeBuilder { ends: [from.into(), to.into()], ..EdgeBuilder::default() })
    }

    fn add(&mut self, label: &str, content: Content) -> &mut BlockBuilder {
        self.blocks.push_mut(BlockBuilder::new(label, content))
    }

    fn jump(&mut self, word: &str, kind: BlockKind) -> &mut BlockBuilder {
        self.add(&format!("{word}_{}", self.blocks.len()), Content::Jump(kind)).stop()
    }

    pub(super) fn assemble(mut self, graph: &GraphBuilder) -> Result<Region> {
        if self.blocks.is_empty() {
            // DaCe refuses a region without blocks.
            self.state("empty", |_| {});
        }
        self.add_implied_edges();
        let (mut region, mut labels) = (Region { start: Some(BlockId(0)), ..Region::default() }, IndexSet::new());
        for block in self.blocks {
            if !labels.insert(block.meta.label.clone()) {
                refuse!("two blocks of one region have the label {:?}", block.meta.label; help: "rename one of them");
            }
            region.graph.add_node(block.assemble(graph)?);
        }
        for edge in &self.edges {
            let find = |label: &Name| match labels.get_index_of(label) {
                Some(index) => Ok(BlockId::new(index)),
                None => refuse!("the region has no block {label:?}"; help: "join blocks of one region by their labels"),
            };
            let [from, to] = &edge.ends;
            let parts = find(from).and_then(|src| Ok((src, find(to)?, edge.assemble()?)));
            let (src, dst, transition) = parts.within(|| format!("edge from {from:?} to {to:?}"))?;
            region.graph.add_edge(src, dst, transition);
        }
        check_reachable(&region).map(|()| region)
    }

    fn add_implied_edges(&mut self) {
        let left: IndexSet<Name> = self.edges.iter().map(|edge| edge.ends[0].clone()).collect();
        for pair in self.blocks.windows(2).filter(|pair| pair[0].falls_through && !left.contains(&pair[0].meta.label)) {
            let ends = [pair[0].meta.label.clone(), pair[1].meta.label.clone()];
            self.edges.push(EdgeBuilder { ends, ..EdgeBuilder::default() });
        }
    }
}

fn check_reachable(region: &Region) -> Result<()> {
    let (mut seen, mut pending) = (vec![false; region.graph.len()], vec![BlockId(0)]);
    while let Some(block) = pending.pop() {
        if !std::mem::replace(&mut seen[block.index()], true) {
            pending.extend(region.graph.outgoing(block).iter().map(|edge| edge.dst));
        }
    }
    region.graph.nodes().find(|(id, _)| !seen[id.index()]).map_or(Ok(()), |(_, block)| {
        Err(Diagnostic::new("it can never run").help("add an edge to it, or remove it").within(block.describe()))
    })
}

fn loop_header(init: Vec<Statement>, condition: Expr, update: Vec<Statement>) -> Loop {
    let mut variable = None;
    init.iter().for_each(|statement| statement.for_each_assigned(&mut |name| variable = Some(name.clone())));
    Loop { variable, init, condition, update, inverted: false, update_before_condition: true, body: Region::default() }
}

fn parsed_header([init, condition, update]: [&str; 3]) -> Result<Loop> {
    Ok(loop_header(parse_statements(init)?, parse_expression(condition)?, parse_statements(update)?))
}

fn range_header(text: &str) -> Result<Loop> {
    let Ok([(name, range)]) = <[_; 1]>::try_from(text::named_ranges(text)?) else {
        refuse!("`{text}` has several ranges"; help: "nest one loop for each");
    };
    let variable = Expr::Name(name);
    let assign = |value| vec![Statement::Assign { targets: vec![variable.clone()], value }];
    let (test, beyond) =
        if range.step.as_int().is_some_and(|step| step < 0) { (BinaryOp::Gt, -1) } else { (BinaryOp::Lt, 1) };
    let stop = Poly::of(&Expr::binary(BinaryOp::Add, range.end, Expr::Int(beyond))).to_expr();
    let next = Expr::binary(BinaryOp::Add, variable.clone(), range.step);
    Ok(loop_header(assign(range.start), Expr::binary(test, variable.clone(), stop), assign(next)))
}

impl BlockBuilder {
    fn new(label: &str, content: Content) -> Self {
        Self { meta: Meta::labelled(label), content, falls_through: true }
    }

    /// The label by which an [`edge`](RegionBuilder::edge) names it. Jumps get one from the builder.
    pub fn label(&self) -> Name {
        self.meta.label.clone()
    }

    /// Asks a provider to measure this state, loop, conditional, branch or region.
    pub fn instrument(&mut self, provider: &str) -> &mut Self {
        mark(&mut self.meta, provider);
        self
    }

    /// Ends the region after this block, instead of going on with the next.
    pub fn stop(&mut self) -> &mut Self {
        self.falls_through = false;
        self
    }

    /// Makes a loop run its body before the first test. The update then comes before each test, or after it.
    pub fn inverted(&mut self, update_before_condition: bool) -> &mut Self {
        let body = match &mut self.content {
            Content::Loop(header, _) => {
                for header in header.iter_mut() {
                    (header.inverted, header.update_before_condition) = (true, update_before_condition);
                }
                return self;
            }
            _ => RegionBuilder::default(),
        };
        self.content = Content::Loop(Box::new(Err(Diagnostic::new("only a loop can be inverted"))), body);
        self
    }

    fn assemble(self, graph: &GraphBuilder) -> Result<Block> {
        let (noun, kind) = match self.content {
            Content::State(scope) => ("state", wiring::state(graph, scope).map(Box::new).map(BlockKind::State)),
            Content::Region(body) => ("region", body.assemble(graph).map(BlockKind::Region)),
            Content::Loop(header, body) => {
                let repeat = header.and_then(|header| Ok(Loop { body: body.assemble(graph)?, ..header }));
                ("loop", repeat.map(Box::new).map(BlockKind::Loop))
            }
            Content::Conditional(choice) => ("conditional", choice.assemble(graph).map(BlockKind::Conditional)),
            Content::Jump(kind) => ("jump", Ok(kind)),
        };
        let label = &self.meta.label;
        let kind = text::identifier(label).and(kind).within(|| format!("{noun} {label:?}"))?;
        Ok(Block { meta: self.meta, kind })
    }
}

impl ConditionalBuilder {
    /// Adds a branch.
    pub fn when(&mut self, condition: &str, body: impl FnOnce(&mut RegionBuilder)) -> &mut BlockBuilder {
        self.add(Some(condition), described(body))
    }

    /// Adds the last branch, which is taken if no other is.
    pub fn otherwise(&mut self, body: impl FnOnce(&mut RegionBuilder)) -> &mut BlockBuilder {
        self.add(None, described(body))
    }

    fn add(&mut self, condition: Option<&str>, body: RegionBuilder) -> &mut BlockBuilder {
        let block = BlockBuilder::new(&format!("branch_{}", self.branches.len()), Content::Region(body));
        &mut self.branches.push_mut((condition.map(str::to_owned), block)).1
    }

    fn assemble(self, graph: &GraphBuilder) -> Result<Vec<Branch>> {
        if self.branches.iter().rev().skip(1).any(|(condition, _)| condition.is_none()) {
            refuse!("a branch follows `otherwise`"; help: "put `otherwise` last");
        }
        let branch = |(condition, block): (Option<String>, BlockBuilder)| {
            let Block { meta, kind: BlockKind::Region(body) } = block.assemble(graph)? else {
                refuse!("a branch is not a region");
            };
            Ok(Branch { condition: condition.as_deref().map(parse_expression).transpose()?, meta, body })
        };
        self.branches.into_iter().map(branch).collect()
    }
}

impl EdgeBuilder {
    /// Takes the edge only if `condition` holds.
    pub fn when(&mut self, condition: &str) -> &mut Self {
        self.condition = Some(condition.to_owned());
        self
    }

    /// Assigns to a symbol when the edge is taken.
    pub fn assign(&mut self, symbol: &str, value: &str) -> &mut Self {
        self.assignments.push((symbol.into(), value.to_owned()));
        self
    }

    fn assemble(&self) -> Result<Transition> {
        let assignment = |(name, value): &(Name, String)| {
            text::identifier(name)?;
            Ok((name.clone(), parse_expression(value)?))
        };
        let mut assignments = self.assignments.iter().map(assignment).collect::<Result<Vec<_>>>()?;
        assignments.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Transition { condition: self.condition.as_deref().map(parse_expression).transpose()?, assignments })
    }
}
