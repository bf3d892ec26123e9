//! A program as text for a person to read.

use std::fmt::{self, Display, Write};

use flowprobe::ir::Schedule;

use super::number::Resolution;
use super::program::{Block, Container, DYNAMIC, Element, Graph, Layout, Map, Operation, Output, Program, Role};
use super::text::{self, list};

impl Display for Program {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "# sizes are {}; calls: {}", self.size_type, self.calls)?;
        out.write_str(&graph(&self.graph))
    }
}

fn indented(head: impl Display, body: String) -> String {
    body.lines().fold(format!("{head}:\n"), |text, line| text + "  " + line + "\n")
}

fn graph(graph: &Graph) -> String {
    let mut text = String::new();
    for (id, _) in graph.uses().iter().enumerate().filter(|(_, used)| used.any()) {
        let Container { ty, layout, role } = &graph.containers[id];
        _ = write!(text, "{}: {ty}[{}]", graph.name(id), list(&layout.shape));
        if layout.strides != Layout::dense(layout.shape.clone()).strides {
            _ = write!(text, " strides [{}]", list(&layout.strides));
        }
        _ = match role {
            Role::SameAs(first) => writeln!(text, " is {}", graph.name(*first)),
            Role::Transient(transient) => writeln!(text, " {transient:?}"),
            Role::View(of) => writeln!(text, " of {}", graph.window(of)),
            _ => writeln!(text),
        };
    }
    text + &blocks(graph, &graph.body)
}

fn blocks(graph: &Graph, all: &[Block]) -> String {
    let block = |block: &Block| match block {
        Block::State(body) => indented("state", operations(graph, body)),
        Block::Loop { variable, range, as_cycle, body } => {
            indented(format!("{} {variable}={range}", if *as_cycle { "cycle" } else { "loop" }), blocks(graph, body))
        }
        Block::Branch { test, then, otherwise } => {
            let rest = if otherwise.is_empty() { String::new() } else { indented("else", blocks(graph, otherwise)) };
            indented(format!("if {}", graph.test(test)), blocks(graph, then)) + &rest
        }
        Block::Assign(name, value) => format!("{name} = {value}\n"),
    };
    all.iter().map(block).collect()
}

fn resolved(resolution: Option<Resolution>) -> String {
    resolution.map_or(String::new(), |resolution| format!(" by {resolution:?}"))
}

fn operations(outer: &Graph, all: &[Operation]) -> String {
    let operation = |operation: &Operation| match operation {
        Operation::Tasklet { inputs, outputs } => tasklet(outer, inputs, outputs),
        Operation::Map(map) => indented(map_head(outer, map), operations(outer, &map.body)),
        Operation::Copy { from, to, resolution } => {
            format!("copy {} to {}{}\n", outer.window(from), outer.window(to), resolved(*resolution))
        }
        Operation::Nested { graph: inner, symbols } => {
            let connectors =
                inner.uses().into_iter().enumerate().filter_map(|(id, used)| match &inner.containers[id].role {
                    Role::Connector { outer: of, row } if used.any() => {
                        Some(format!("{}={}", inner.name(id), outer.passed(*of, row.as_ref())))
                    }
                    _ => None,
                });
            let renamed = symbols.iter().filter(|(name, value)| *value != (*name).into());
            let mapping = connectors.chain(renamed.map(|(name, value)| format!("{name}={value}")));
            indented(format!("nested {}", list(mapping)), graph(inner))
        }
        Operation::SetReference { reference, target } => {
            format!("set {} to {}\n", outer.name(*reference), outer.window(target))
        }
        Operation::Consume { stream, body } => {
            indented(format!("consume {}", outer.name(*stream)), operations(outer, body))
        }
    };
    all.iter().map(operation).collect()
}

fn map_head(graph: &Graph, map: &Map) -> String {
    let locals =
        list(graph.used_by(&map.body).into_iter().filter(|id| map.locals.contains(id)).map(|id| graph.name(id)));
    let notes = [
        (map.schedule != Schedule::Default).then(|| map.schedule.name().to_owned()),
        (map.threads > 0).then(|| format!("{} threads", map.threads)),
        map.omp_schedule.map(|(kind, chunk)| format!("schedule({kind}, {chunk})")),
        (map.collapse > 1).then(|| format!("collapse {}", map.collapse)),
        map.dynamic.as_ref().map(|element| format!("{DYNAMIC}={}", graph.memlet(element))),
        (!locals.is_empty()).then(|| format!("locals {locals}")),
    ];
    notes.into_iter().flatten().fold(format!("map {}", text::ranges(&map.axes)), |head, note| head + "; " + &note)
}

fn tasklet(graph: &Graph, inputs: &[Element], outputs: &[Output]) -> String {
    let reads = inputs
        .iter()
        .enumerate()
        .map(|(at, input)| format!("{}={}", text::input_connector(at, input), graph.memlet(input)));
    let writes = outputs.iter().enumerate().map(|(at, output)| {
        let nonatomic = if output.nonatomic { " (nonatomic)" } else { "" };
        format!("y{at}={}{}{nonatomic}", graph.memlet(&output.target), resolved(output.resolution))
    });
    indented(format!("tasklet {} -> {}", list(reads), list(writes)), text::code(inputs, outputs))
}
