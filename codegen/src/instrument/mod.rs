//! The pass that wraps sites in the probes of the selected providers.

use flowprobe_ir::{Checked, Diagnostic, Result};

use crate::tree::Program;
use crate::{Options, Provider};

/// Runs after naming and just before printing. Returns the warnings.
pub(crate) fn instrument(
    _program: &mut Program,
    _graph: &Checked,
    _options: &Options,
    _providers: &mut [Box<dyn Provider>],
) -> Result<Vec<Diagnostic>> {
    Ok(Vec::new())
}
