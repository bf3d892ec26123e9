//! Remembers what code generation gave, so that an unchanged graph is not even parsed.

use std::hash::Hash;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::key::{Key, Stamp};
use super::{Builder, Sources};
use crate::error::Result;

/// The lasting results of generating code.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memo {
    /// What to build.
    pub sources: Sources,
    /// The warnings, to be shown again.
    pub warnings: Vec<String>,
}

impl Builder {
    /// What `generate` gave the last time that this very executable called it with `inputs`, which must stand for the
    /// graph's bytes, the options and the providers. `generate` also returns any other files that it read.
    pub fn memoised<I: Hash>(
        &self,
        inputs: I,
        generate: impl FnOnce(I) -> Result<(Memo, Vec<PathBuf>)>,
    ) -> Result<Memo> {
        match std::env::current_exe().ok().and_then(|path| Stamp::of(&path)) {
            Some(executable) => {
                Ok(self.cache.remember(("generated", executable, Key::of(&inputs)), || generate(inputs))?.0)
            }
            None => Ok(generate(inputs)?.0),
        }
    }
}
