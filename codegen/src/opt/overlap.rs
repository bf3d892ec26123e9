//! Finds out at the start of each call whether the caller's arrays overlap, so that other passes can make their fast
//! way depend on that.

use flowprobe_ir::Type;

use crate::analysis::access::{self, Access, Part};
use crate::analysis::affine::difference;
use crate::analysis::alias::{self, Arguments};
use crate::analysis::effects::Effects;
use crate::analysis::ranges::Ranges;
use crate::analysis::traps::may_trap;
use crate::loops::{Apart, Buffer, Conduct, Expr, Hint, Program, Restrict, Stmt, VarId, VarSet, Vars, any, class};

/// An index with more unrelated bounds than this counts as having none.
const MAX_BOUNDS: usize = 8;

/// Declares the answer, and works out its test while the maps still show their ranges.
pub fn declare(program: &mut Program) {
    if program.call.parameters.iter().filter(|var| alias::is_argument(**var, &program.vars)).count() > 1 {
        let at = program.call.body.len() - 1;
        let (test, untested) = are_apart(&program.call.body[at..], program);
        let var = program.vars.add("apart", Type::Bool);
        program.call.body.insert(at, Stmt::Declare(var, Some(Expr::bool(false))));
        program.apart = Some(Apart { var, test, untested, is_relied_on: false });
    }
}

/// Puts the test in, or drops the variable if nothing has come to depend on it.
pub fn test(program: &mut Program) {
    let Some(apart) = program.apart.clone() else { return };
    program.with_call(|program, body, site| {
        let Some(at) = body.iter().position(|stmt| matches!(stmt, Stmt::Declare(var, _) if *var == apart.var)) else {
            return;
        };
        let asks = |stmt: &Stmt| match stmt {
            Stmt::Outlined(function) => function.restrict == Restrict::IfApart,
            Stmt::If(condition, ..) => condition.as_var() == Some(apart.var),
            Stmt::For(counted) => matches!(counted.hint, Some(Hint::Lanes(_, Some(_)))),
            _ => false,
        };
        if any(body, &asks) {
            body[at] = Stmt::Declare(apart.var, Some(apart.test));
            program.sites.remark(site, "overlap", "each call tests whether the caller's arrays overlap", "");
        } else {
            body.remove(at);
            program.apart = None;
        }
    });
}

/// The test, and the arrays that it has to leave out.
fn are_apart(graph: &[Stmt], Program { vars, arguments, .. }: &Program) -> (Expr, VarSet) {
    let effects = Effects::of(graph);
    let is_known = |size: &Expr| !effects.affect(size, Arguments::MayOverlap, vars) && !may_trap(size);
    let used: VarSet = effects.all().filter(|var| alias::is_argument(*var, vars)).collect();
    let layout = |var| arguments.iter().find(|buffer| buffer.start.as_var() == Some(var)).map(|buffer| &**buffer);
    let mut arrays: Vec<Array> = used.iter().filter_map(|var| Array::new(*var, layout(*var)?, &is_known)).collect();
    if arrays.iter().any(Array::lacks_extent) {
        Ranges::new(&[], graph, &effects, vars).walk(graph, &mut |stmt, ranges| {
            access::of_statement(stmt, &mut |access| {
                arrays.retain_mut(|array| array.var != access.var || array.reach(access, ranges).is_some());
            });
        });
    }
    let untested = used.into_iter().filter(|var| arrays.iter().all(|array| array.var != *var)).collect();
    let spans = arrays.iter().map(|array| array.span(effects.changes(array.var), vars));
    (Expr::call("fp::are_apart", Conduct::Pure, Type::Bool, [Expr::list(spans)]), untested)
}

/// One of the caller's arrays.
struct Array {
    var: VarId,
    axes: Vec<Axis>,
}

struct Axis {
    stride: Expr,
    extent: Extent,
}

enum Extent {
    Given(Expr),
    /// The library is not given it. These are bounds on the indices that the graph uses.
    Reached(Vec<Expr>),
}

impl Array {
    fn new(var: VarId, buffer: &Buffer, is_known: &dyn Fn(&Expr) -> bool) -> Option<Array> {
        let axis = |(extent, stride): (&Option<Expr>, &Expr)| Axis {
            stride: stride.clone(),
            extent: extent.clone().filter(is_known).map_or(Extent::Reached(Vec::new()), Extent::Given),
        };
        let axes = buffer.extents.iter().zip(&buffer.strides).map(axis).collect();
        buffer.strides.iter().all(is_known).then_some(Array { var, axes })
    }

    fn lacks_extent(&self) -> bool {
        self.axes.iter().any(|axis| matches!(axis.extent, Extent::Reached(_)))
    }

    /// Makes the array hold what `access` touches, if there is a bound on that.
    fn reach(&mut self, access: Access<'_>, ranges: &Ranges<'_>) -> Option<()> {
        if !self.lacks_extent() || matches!(access.part, Part::Variable) {
            return Some(());
        }
        let is_own = |buffer: &Buffer| {
            buffer.start.as_var().is_some() && buffer.strides.iter().eq(self.axes.iter().map(|axis| &axis.stride))
        };
        let region = access.part.regions().pop().filter(|region| is_own(&region.buffer))?;
        for (at, axis) in self.axes.iter_mut().enumerate() {
            let Extent::Reached(bounds) = &mut axis.extent else { continue };
            let most = ranges.most(&region.corners[1][at])?;
            match bounds.iter().enumerate().find_map(|(known, bound)| Some((known, difference(&most, bound)?))) {
                Some((known, 1..)) => bounds[known] = most,
                Some(_) => {}
                None if bounds.len() < MAX_BOUNDS => bounds.push(most),
                None => return None,
            }
        }
        Some(())
    }

    fn span(&self, is_written: bool, vars: &Vars) -> Expr {
        let axis = |axis: &Axis| {
            let extent = match &axis.extent {
                Extent::Given(extent) => extent.clone(),
                Extent::Reached(bounds) => bounds.iter().cloned().fold(Expr::Int(0), Expr::max) + Expr::Int(1),
            };
            Expr::list([extent, axis.stride.clone()])
        };
        let single = self.axes.is_empty().then(|| Expr::list([Expr::Int(1), Expr::Int(1)]));
        let axes = Expr::list(self.axes.iter().map(axis).chain(single));
        let arguments = [vars.value(self.var).read_only(), Expr::bool(is_written), axes];
        Expr::call("fp::span", Conduct::Pure, class("Span"), arguments)
    }
}
