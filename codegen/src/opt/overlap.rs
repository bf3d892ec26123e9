//! Finds out at the start of each call whether the caller's arrays overlap, so that other passes can make their fast
//! way depend on that.

use flowprobe_ir::Type;

use crate::analysis::access;
use crate::analysis::alias::{self, Arguments};
use crate::analysis::effects::Effects;
use crate::analysis::ranges::Ranges;
use crate::analysis::traps::may_trap;
use crate::loops::{Buffer, Conduct, Expr, Program, Restrict, Stmt, VarId, Vars, any, class};

/// An array with more different bounds on one index than this is known by the first of them.
const MAX_BOUNDS: usize = 8;

/// Declares the answer, as no until [`test`] has run.
pub fn declare(program: &mut Program) {
    if program.call.parameters.iter().filter(|var| alias::is_argument(**var, &program.vars)).count() > 1 {
        let (apart, body) = (program.vars.add("apart", Type::Bool), &mut program.call.body);
        body.insert(body.len() - 1, Stmt::Declare(apart, Some(Expr::bool(false))));
        program.apart = Some(apart);
    }
}

/// Writes the test, or drops the variable if nothing has come to depend on it.
pub fn test(program: &mut Program) {
    let Some(apart) = program.apart else { return };
    program.with_call(|program, body, site| {
        let Some(at) = body.iter().position(|stmt| matches!(stmt, Stmt::Declare(var, _) if *var == apart)) else {
            return;
        };
        let asks = |stmt: &Stmt| match stmt {
            Stmt::Outlined(function) => function.restrict == Restrict::IfApart,
            Stmt::If(condition, ..) => condition.as_var() == Some(apart),
            _ => false,
        };
        if !any(body, &asks) {
            body.remove(at);
            program.apart = None;
            return;
        }
        let (graph, vars) = (&body[at + 1..], &program.vars);
        let effects = Effects::of(graph);
        let is_known = |size: &Expr| !effects.affect(size, Arguments::MayOverlap, vars) && !may_trap(size);
        let mut arrays: Vec<Array> = effects
            .all()
            .filter(|var| alias::is_argument(*var, vars))
            .collect::<crate::loops::VarSet>()
            .into_iter()
            .map(|var| {
                Array::new(
                    var,
                    program.arguments.iter().find(|buffer| buffer.start.as_var() == Some(var)).map(|buffer| &**buffer),
                    &is_known,
                )
            })
            .collect();
        if arrays.iter().flat_map(|array| &array.axes).any(|axis| axis.extent.is_none()) {
            find_reach(&mut arrays, graph, &effects, vars);
        }
        let spans = arrays.into_iter().map(|array| array.span(effects.changes(array.var), vars));
        let test = Expr::call("fp::are_apart", Conduct::Pure, Type::Bool, [Expr::list(spans)]);
        body[at] = Stmt::Declare(apart, Some(test));
        program.sites.remark(site, "overlap", "each call tests whether the caller's arrays overlap", "");
    });
}

/// One of the caller's arrays. Without a known layout, it is its first element.
struct Array {
    var: VarId,
    axes: Vec<Axis>,
}

struct Axis {
    stride: Expr,
    extent: Option<Expr>,
    /// Where the library is not given the extent: bounds on the indices that the graph uses.
    reached: Vec<Expr>,
}

impl Array {
    fn new(var: VarId, buffer: Option<&Buffer>, is_known: &dyn Fn(&Expr) -> bool) -> Array {
        let axes = buffer.filter(|buffer| buffer.strides.iter().all(is_known)).into_iter();
        let axes = axes.flat_map(|buffer| buffer.extents.iter().zip(&buffer.strides));
        let axis = |(extent, stride): (&Option<Expr>, &Expr)| Axis {
            stride: stride.clone(),
            extent: extent.clone().filter(is_known),
            reached: Vec::new(),
        };
        Array { var, axes: axes.map(axis).collect() }
    }

    fn span(&self, is_written: bool, vars: &Vars) -> Expr {
        let reached = |axis: &Axis| axis.reached.iter().cloned().fold(Expr::Int(0), Expr::max) + Expr::Int(1);
        let axis =
            |axis: &Axis| Expr::list([axis.extent.clone().unwrap_or_else(|| reached(axis)), axis.stride.clone()]);
        let single = self.axes.is_empty().then(|| Expr::list([Expr::Int(1), Expr::Int(1)]));
        let arguments = [
            vars.value(self.var).read_only(),
            Expr::bool(is_written),
            Expr::list(self.axes.iter().map(axis).chain(single)),
        ];
        Expr::call("fp::span", Conduct::Pure, class("Span"), arguments)
    }
}

fn find_reach(arrays: &mut [Array], graph: &[Stmt], effects: &Effects, vars: &Vars) {
    Ranges::new(&[], graph, effects, vars).walk(graph, &mut |stmt, ranges| {
        access::of_statement(stmt, &mut |access| {
            let is_open =
                |array: &&mut Array| array.var == access.var && array.axes.iter().any(|axis| axis.extent.is_none());
            let Some(array) = arrays.iter_mut().find(is_open) else { return };
            let Some(region) = access.part.regions().pop().filter(|region| region.buffer.start.as_var().is_some())
            else {
                return;
            };
            let used = region.buffer.strides.iter().zip(&region.corners[1]);
            for (axis, (stride, last)) in array.axes.iter_mut().zip(used) {
                if axis.extent.is_none() && axis.stride == *stride && axis.reached.len() < MAX_BOUNDS {
                    axis.reached.extend(ranges.most(last).filter(|most| !axis.reached.contains(most)));
                }
            }
        });
    });
}
