//! Hands a library node its operands and the scope that its properties are read in.

use flowprobe_ir::{DataKind, End, Expr as Syntax, Flow, Lambda, Library, NodeId, Result, Type, Within, refuse};

use super::expression::Mode;
use super::library::{Node, Operand, Scope};
use super::{At, Lowerer};
use crate::loops::Expr;
use crate::loops::{Combine, Program, Site, Stmt};

impl Scope for Lowerer<'_> {
    fn program(&mut self) -> &mut Program {
        &mut self.program
    }

    fn integer(&mut self, expr: &Syntax) -> Result<Expr> {
        self.index(expr)
    }

    fn number(&mut self, expr: &Syntax) -> Result<Expr> {
        Ok(self.value(expr, Mode::Symbolic)?.exact())
    }

    fn combine(&mut self, lambda: &Lambda, ty: &Type) -> Result<Combine> {
        Lowerer::combine(self, lambda, ty)
    }
}

impl<'g> Lowerer<'g> {
    pub(super) fn library(
        &mut self,
        at: At<'g>,
        id: NodeId,
        library: &'g Library,
        site: &mut Site,
    ) -> Result<Vec<Stmt>> {
        if self.around.whole_team {
            refuse!("a library node would be run by every thread of a CPU_Persistent map";
                help: "call `sdfg.expand_library_nodes()` in DaCe before saving the graph");
        }
        let mut operands = |edges: Vec<Flow<'g>>, end| {
            let carrying = edges.into_iter().filter(|edge| edge.memlet.is_some());
            carrying
                .map(|edge| self.operand(at, library, edge, end).within(|| at.state.describe_edge(edge)))
                .collect::<Result<Vec<_>>>()
        };
        let inputs = operands(at.state.graph.incoming(id), End::Source)?;
        let outputs = operands(at.state.graph.outgoing(id), End::Destination)?;
        Node { scope: self, library, site, inputs, outputs, body: Vec::new() }.lower()
    }

    fn operand(&mut self, at: At<'g>, library: &Library, edge: Flow<'g>, end: End) -> Result<Operand> {
        let part = self.part(at, edge, end)?;
        if part.0.data.kind == DataKind::Stream {
            refuse!("library node `{}` is given a stream", library.classpath;
                help: "call `sdfg.expand_library_nodes()` in DaCe before saving the graph");
        }
        let mut operand = Operand { connector: Default::default(), window: self.window(&part)?, resolution: None };
        let connector = if end == End::Source { &edge.dst_connector } else { &edge.src_connector };
        operand.connector = connector.clone().unwrap_or_default();
        if let Some(memlet) = edge.weight.memlet.as_ref().filter(|_| end == End::Destination)
            && let Some(wcr) = &memlet.wcr
        {
            operand.resolution = Some(self.resolution(memlet, wcr, &operand.window.dtype)?);
        }
        Ok(operand)
    }
}
