//! Nested graphs, whose symbols may trade names with the outer ones.

use super::{Context, Generator};
use crate::dataflow::expr::{Expr, Symbol};
use crate::dataflow::program::{Block, Container, GIVEN, Graph, Id, Layout, Operation, Role};

impl Generator {
    /// A state with a nested graph, most often in a map.
    pub(super) fn nested_in_state(&mut self, context: &mut Context) -> Option<Vec<Block>> {
        if self.chance(25) {
            return Some(vec![Block::State(vec![self.nested(context)?])]);
        }
        let size = self.size();
        let (mut map, inside) = if self.chance(60) { self.map_over(context, &[size]) } else { self.empty_map(context) };
        map.body.push(self.nested(&inside)?);
        Some(vec![Block::State(vec![Operation::Map(map)])])
    }

    pub(super) fn nested(&mut self, context: &Context) -> Option<Operation> {
        let pair = self.pick(&[['N', 'N'], ['N', 'N'], ['N', 'M'], ['N', 'K'], ['i', 'j']]);
        let rename = |name: Symbol| pair.iter().position(|each| *each == name).map_or(name, |side| pair[1 - side]);
        let mut symbols: Vec<_> = GIVEN.iter().map(|name| (rename(*name), Expr::from(*name))).collect();
        let (mut variables, mut lane_is_same) = (Vec::new(), false);
        for (name, bound) in context.variables.iter().filter(|(_, bound)| is_given(bound)) {
            let mirrored = self.chance(10);
            symbols.push((rename(*name), if mirrored { bound.minus(1).minus(*name) } else { Expr::from(*name) }));
            variables.push((rename(*name), bound.renamed(&rename)));
            lane_is_same |= context.lane == Some(*name) && !mirrored;
        }
        let mut outer_ids = vec![self.visible(context, |_| true)?, self.target(context, true)?];
        outer_ids.extend(self.visible(context, |_| true).filter(|_| self.chance(50)));
        let row = context.lane.filter(|_| lane_is_same);
        let connectors: Vec<_> =
            outer_ids.into_iter().map(|id| self.connector(context, id, row, &rename)).collect::<Option<_>>()?;
        let mut inside = Context {
            visible: (0..connectors.len()).collect(),
            focus: Vec::new(),
            variables,
            lane: context.lane.map(rename),
            in_map: false,
            in_nested: true,
            ..context.deeper()
        };
        let outer = std::mem::replace(&mut self.containers, connectors);
        let body = self.blocks(&mut inside);
        let containers = std::mem::replace(&mut self.containers, outer);
        Some(Operation::Nested { graph: Graph { containers, body: body? }, symbols })
    }

    /// The outer container in the inner graph's symbols. The memlet may name only the row of `lane`.
    fn connector(
        &mut self,
        context: &Context,
        outer: Id,
        lane: Option<Symbol>,
        rename: &impl Fn(Symbol) -> Symbol,
    ) -> Option<Container> {
        let Container { ty, layout, role } = self.containers[outer].clone();
        if !layout.shape.iter().chain(&layout.strides).all(is_given) {
            return None;
        }
        let is_row = matches!(role, Role::Connector { row: Some(_), .. });
        let fits = lane.is_some_and(|lane| context.bound_of(lane) == layout.shape.first());
        let row = lane.filter(|_| is_row || (fits && self.chance(40))).map(Expr::from);
        if is_row && row.is_none() {
            return None;
        }
        let [shape, strides] =
            [layout.shape, layout.strides].map(|all| all.iter().map(|x| x.renamed(rename)).collect());
        let layout = Layout { shape, strides, total: layout.total.renamed(rename), start: 0.into() };
        Some(Container { ty, layout, role: Role::Connector { outer, row } })
    }
}

fn is_given(size: &Expr) -> bool {
    !size.has_symbol(|name| !GIVEN.contains(&name))
}
