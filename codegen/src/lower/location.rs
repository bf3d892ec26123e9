//! Code in a kernel that asks where it runs, or that only some threads, warps or blocks run.

use flowprobe_ir::{GpuUnit, Range, Result};

use super::Lowerer;
use crate::loops::Among;
use crate::loops::{Binary, Expr, Place, Stmt};
use crate::site::Context;

/// The value of `threadIdx.x` or its like, which Python tasklets in a kernel may use as C++ ones do.
pub(super) fn place_in_grid(dotted: &str) -> Option<Expr> {
    let (variable, axis) = dotted.split_once('.')?;
    let axis = ["x", "y", "z"].iter().position(|letter| *letter == axis)?;
    Some(Expr::place(match variable {
        "threadIdx" => Place::Index(Among::Block, axis),
        "blockDim" => Place::Count(Among::Block, axis),
        "blockIdx" => Place::Index(Among::Blocks, axis),
        "gridDim" => Place::Count(Among::Blocks, axis),
        _ => return None,
    }))
}

impl Lowerer<'_> {
    /// `body` under the conditions of a tasklet's `location`. As in DaCe, they mean nothing on the host.
    pub(super) fn only_at(&mut self, location: &[(GpuUnit, Range)], mut body: Vec<Stmt>) -> Result<Vec<Stmt>> {
        let in_kernel = self.around.context == Context::Device;
        for (unit, range) in location.iter().filter(|_| in_kernel) {
            let thread = Expr::place(Place::Number(Among::Block));
            let own = match unit {
                GpuUnit::Thread => thread,
                GpuUnit::Warp => Expr::wide(Binary::Div, thread, Expr::place(Place::WarpSize)),
                GpuUnit::Block => Expr::place(Place::Number(Among::Blocks)),
            };
            let (start, end, step) = (self.index(&range.start)?, self.index(&range.end)?, self.index(&range.step)?);
            let mut tests =
                vec![Expr::binary(Binary::Ge, own.clone(), start.clone()), Expr::binary(Binary::Le, own.clone(), end)];
            if step != Expr::Int(1) {
                tests.push(Expr::binary(Binary::Eq, Expr::wide(Binary::Rem, own - start, step), Expr::Int(0)));
            }
            body = Expr::all(tests).map(|chosen| Stmt::when(chosen, body)).into_iter().collect();
        }
        Ok(body)
    }
}
