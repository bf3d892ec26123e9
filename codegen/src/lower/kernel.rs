//! What a graph says about a kernel, beyond its iterations.

use flowprobe_ir::{KernelLimits, NodeId, Result, Type, parse_expression, refuse};

use super::{At, Lowerer, Surroundings};
use crate::loops::{Axis, Map, Occupancy, Spread, Stmt};
use crate::site::Context;

/// The fewest and the most registers that the compilers let a thread be limited to.
const REGISTERS: [u32; 2] = [16, 255];

impl<'g> Lowerer<'g> {
    /// The map without its body, with the author's choices for the GPU.
    pub(super) fn tuned(
        &mut self,
        at: At<'g>,
        entry: NodeId,
        map: &flowprobe_ir::Map,
        spread: Spread,
        axes: Vec<Axis>,
    ) -> Result<Map> {
        let mut lowered = Map::new(at.state.graph[entry].meta.label.clone(), spread, axes, Vec::new());
        let sizes = map.gpu_block_size.as_ref().map(|sizes| sizes.iter().map(|size| self.index(size)).collect());
        lowered.gpu_block_size = sizes.transpose()?;
        if spread == Spread::GpuGrid {
            lowered.occupancy = self.occupancy(&at.state.kernel_limits(entry))?;
        }
        Ok(lowered)
    }

    fn occupancy(&mut self, limits: &KernelLimits) -> Result<Occupancy> {
        let (text, least) = (&limits.launch_bounds, Some(limits.least_resident.into()).filter(|least| *least > 0));
        if limits.registers > 0 {
            return Ok(Occupancy::Registers(limits.registers.clamp(REGISTERS[0], REGISTERS[1])));
        }
        let mut number = |part: &str| self.index(&parse_expression(part.trim()).ok()?).ok()?.as_int();
        let numbers: Option<Vec<i64>> = text.split_terminator(',').map(&mut number).collect();
        Ok(match numbers.as_deref() {
            Some([] | [0]) => Occupancy::Bounded { threads: None, blocks: least },
            Some([-1]) => Occupancy::Unbounded,
            Some(&[threads @ 1..=1024]) => Occupancy::Bounded { threads: Some(threads), blocks: least },
            Some(&[threads @ 1..=1024, blocks @ (1..)]) => {
                Occupancy::Bounded { threads: Some(threads), blocks: Some(blocks) }
            }
            _ => refuse!("`gpu_launch_bounds` is {text:?}";
                help: "give the most threads in a block, up to 1024, and perhaps after a comma the fewest blocks"),
        })
    }

    /// As in DaCe, a `GPU_Persistent` map runs its body once, whatever its range.
    pub(super) fn resident(&mut self, at: At<'g>, entry: NodeId, map: &flowprobe_ir::Map) -> Result<Stmt> {
        let mut lowered = Map { is_persistent: true, ..self.tuned(at, entry, map, Spread::GpuGrid, Vec::new())? };
        self.note_device_use(true);
        for (name, range) in map.params.iter().zip(map.ranges.iter()) {
            let first = super::value::Value::from_index(self.index(&range.start)?, Type::Int32);
            self.frame.symbols.shadow(name, first);
        }
        self.around =
            Surroundings { context: Context::Device, spread: Some(Spread::GpuGrid), per_grid: true, ..self.around };
        lowered.body = self.scope_body(at, entry)?;
        Ok(Stmt::Map(Box::new(lowered)))
    }
}
