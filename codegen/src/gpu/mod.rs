//! Turns GPU maps into kernels, and device memory and copies into runtime calls.

use flowprobe_ir::{Checked, Result, refuse};

use crate::Options;
use crate::tree::Program;

pub(crate) fn run(_program: &mut Program, _graph: &Checked, _options: &Options) -> Result<()> {
    refuse!("GPU graphs are not supported"; help: "use CPU schedules and storage")
}
