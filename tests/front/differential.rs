//! Starts `tests/differential/compare.py`, which compares flowprobe with NumPy on random DaCe programs.

use crate::support::{BINARY, Finish, Sandbox};

#[test]
#[ignore = "needs DaCe"]
fn random_programs_agree_with_numpy() {
    let (sandbox, script) = (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/differential/compare.py"));
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/differential");
    let totals = sandbox.command("python").args(["-B", script, BINARY, folder]).succeeds().stdout;
    assert!(totals.contains("agrees with NumPy"), "{totals}");
}
