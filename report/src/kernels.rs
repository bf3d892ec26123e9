//! What the GPU's compiler said about each kernel.

use serde::{Deserialize, Serialize};

use crate::description::Description;

/// One version of a kernel, for one architecture.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Usage {
    pub name: String,
    pub index_bits: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arch: Option<String>,
    /// For each thread, as are the spills.
    pub registers: u32,
    pub spilled_bytes: u32,
}

impl Description {
    /// Each version of the kernels that `site` itself launches.
    pub(crate) fn kernels_of(&self, site: usize) -> impl Iterator<Item = &Usage> {
        let names = self.kernels.iter().filter(move |(own, _)| *own == site).map(|(_, name)| name);
        names.flat_map(|name| self.kernel_usage.iter().filter(move |usage| usage.name == *name))
    }

    /// For a table: the heaviest of them, in the version that runs at ordinary sizes.
    pub(crate) fn kernel_remark(&self, site: usize) -> Option<String> {
        let bits = self.kernels_of(site).map(|usage| usage.index_bits).min()?;
        let usual = self.kernels_of(site).filter(|usage| usage.index_bits == bits);
        let Usage { registers, spilled_bytes, .. } =
            usual.max_by_key(|usage| (usage.spilled_bytes, usage.registers))?;
        Some(match spilled_bytes {
            0 => format!("{registers} registers"),
            _ => format!("{registers} registers, {spilled_bytes} B spilled"),
        })
    }
}

#[test]
fn a_row_shows_the_version_that_usually_runs() {
    let usage = |bits, registers, spilled| {
        format!(r#"{{"name": "kernel_a", "index_bits": {bits}, "registers": {registers}, "spilled_bytes": {spilled}}}"#)
    };
    let text = format!(
        r#"{{"version": 1, "graph": "g", "sites": [{{}}, {{}}], "kernels": [[1, "kernel_a"]], "kernel_usage": [{}, {}]}}"#,
        usage(64, 80, 16),
        usage(32, 64, 8)
    );
    let description = Description::parse(text.as_bytes()).unwrap();
    assert_eq!([0, 1].map(|site| description.kernel_remark(site)), [None, Some("64 registers, 8 B spilled".into())]);
}
