//! Loop nests over the dimensions of windows.

use flowprobe_ir::Type;

use super::Node;
use crate::loops::{Axis, Binary, Expr, Map, Op, Spread, Stmt, Window, unknown};

/// A loop variable for each of some extents, except those of one element.
pub(super) struct Nest {
    /// One for each extent.
    pub indices: Vec<Expr>,
    axes: Vec<Axis>,
}

impl Nest {
    /// Plain loops around `body`, the first extent outermost.
    pub fn in_order(self, body: Vec<Stmt>) -> Vec<Stmt> {
        self.axes.into_iter().rfold(body, |body, axis| vec![Stmt::repeat(axis, body)])
    }
}

impl Node<'_> {
    pub(super) fn nest(&mut self, name: &str, extents: &[Expr]) -> Nest {
        let mut nest = Nest { indices: Vec::new(), axes: Vec::new() };
        for extent in extents {
            if *extent == Expr::Int(1) {
                nest.indices.push(Expr::Int(0));
                continue;
            }
            let (var, index) = self.variable(&format!("{name}{}", nest.axes.len()), Type::Int64);
            nest.indices.push(index);
            nest.axes.push(Axis::upto(var, extent.clone()));
        }
        nest
    }

    /// Runs the statements that `body` makes once for each element of `result`, in its memory order.
    pub(super) fn for_each(&mut self, result: &Window, body: impl FnOnce(&mut Self, &[Expr]) -> Vec<Stmt>) {
        let Nest { indices, mut axes } = self.nest("i", &result.extents);
        let (body, spread) = (body(self, &indices), self.spread());
        if result.runs_by_columns() {
            axes.reverse();
        }
        if axes.is_empty() && spread == Spread::GpuGrid {
            axes.push(Axis::upto(self.variable("once", Type::Int64).0, Expr::Int(1)));
        }
        self.body.push(if axes.is_empty() {
            Stmt::Block(body)
        } else {
            Stmt::Map(Box::new(Map::new(self.site.meta.label.clone(), spread, axes, body)))
        });
    }

    /// Sets each element of `result` to a function of the same element of each of `operands`, which have its extents.
    pub(super) fn assign_each<const N: usize>(
        &mut self,
        result: &Window,
        operands: [Window; N],
        value: impl FnOnce([Expr; N]) -> Expr,
    ) {
        self.for_each(result, |_, indices| {
            let value = value(operands.each_ref().map(|operand| operand.at(indices)));
            vec![Stmt::Assign(result.at(indices), value)]
        });
    }
}

impl Window {
    /// Whether its first dimension is known to be the one in which neighbours are nearest, as in Fortran.
    pub(crate) fn runs_by_columns(&self) -> bool {
        match &*self.clone().squeezed().strides {
            [first, .., last] => *first == Expr::Int(1) && *last != Expr::Int(1),
            _ => false,
        }
    }
}

/// `coefficient * value`.
pub(super) fn scaled(coefficient: &Expr, value: Expr) -> Expr {
    if *coefficient == Expr::Int(1) { value } else { Expr::binary(Binary::Mul, coefficient.clone(), value) }
}

/// `value + beta * old`, which does not read `old` if `beta` is zero.
pub(super) fn blended(value: Expr, beta: &Expr, old: Expr) -> Expr {
    if *beta == Expr::Int(0) { value } else { Expr::binary(Binary::Add, value, scaled(beta, old)) }
}

/// A function of the runtime, by its name in Python.
pub(super) fn builtin(name: &str, argument: Expr) -> Expr {
    match crate::functions::find(name, std::slice::from_ref(argument.ty())) {
        Some((builtin, ty)) => Expr::apply(Op::Builtin(builtin), ty, [argument]),
        None => Expr::apply(Op::User(format!("fp::{name}").into()), unknown(), [argument]),
    }
}

/// Whether the product of the extents is known to be at most `limit`.
pub(super) fn is_small<'a>(extents: impl IntoIterator<Item = &'a Expr>, limit: i64) -> bool {
    let count = extents.into_iter().try_fold(1_i64, |count, extent| count.checked_mul(extent.as_int()?));
    count.is_some_and(|count| count <= limit)
}
