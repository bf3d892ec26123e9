//! ThreadSanitizer for OpenMP code. It takes clang, whose tool Archer tells it how OpenMP orders the threads.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use crate::support::Finish;

pub const COMPILER: &str = "clang++";
pub const FLAG: &str = "-fsanitize=thread";

/// What a sanitized program needs in order to report the first race, and only real ones.
pub fn environment() -> Vec<(&'static str, OsString)> {
    let options = "ignore_noninstrumented_modules=1 halt_on_error=1 atexit_sleep_ms=0";
    vec![("TSAN_OPTIONS", options.into()), ("OMP_TOOL_LIBRARIES", archer().into())]
}

/// Archer is in the library folder that holds clang's own files.
fn archer() -> PathBuf {
    let resources = Command::new(COMPILER).arg("-print-resource-dir").succeeds().stdout;
    let mut candidates = std::path::Path::new(resources.trim()).ancestors().map(|folder| folder.join("libarcher.so"));
    candidates.find(|path| path.exists()).expect("libarcher.so, which comes with libomp")
}
