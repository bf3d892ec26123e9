//! Tasklets in a kernel that only some threads, warps or blocks run.

use flowprobe_ir::{GpuUnit, Range, Result};

use super::Lowerer;
use crate::Context;
use crate::gpu::{BLOCK_IN_GRID, THREAD_IN_BLOCK};
use crate::tree::{Ex, Stmt};

impl Lowerer<'_> {
    /// `body` under the conditions of a tasklet's `location`. As in DaCe, they mean nothing on the host.
    pub(super) fn only_at(&mut self, location: &[(GpuUnit, Range)], mut body: Vec<Stmt>) -> Result<Vec<Stmt>> {
        let in_kernel = self.around.context == Context::Device;
        for (unit, range) in location.iter().filter(|_| in_kernel) {
            let own = match unit {
                GpuUnit::Thread => Ex::call(THREAD_IN_BLOCK, []),
                GpuUnit::Warp => Ex::binary("/", Ex::call(THREAD_IN_BLOCK, []), Ex::text("warpSize")),
                GpuUnit::Block => Ex::call(BLOCK_IN_GRID, []),
            };
            let (start, end, step) = (self.index(&range.start)?, self.index(&range.end)?, self.index(&range.step)?);
            let mut chosen =
                Ex::binary("&&", Ex::binary(">=", own.clone(), start.clone()), Ex::binary("<=", own.clone(), end));
            if step != Ex::Int(1) {
                chosen = Ex::binary("&&", chosen, Ex::binary("==", Ex::binary("%", own - start, step), Ex::Int(0)));
            }
            body = vec![Stmt::If(chosen, body, Vec::new())];
        }
        Ok(body)
    }
}
