//! What the compiler observed about the code of each site, as `docs/report-description.md` specifies it.

use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Traits {
    pub loops: Vec<Repeat>,
    pub hands: Vec<String>,
    pub arrays: usize,
    pub allocates: Vec<String>,
    pub allocates_in_loop: bool,
    pub crosses: bool,
    pub contended: Vec<String>,
    pub remarks: Vec<String>,
    pub resolved_at_o2: Vec<String>,
    pub members: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Repeat {
    pub counter: String,
    pub iterations: Vec<(i64, Vec<String>)>,
    pub span: usize,
    pub could_share: Option<String>,
    pub may_be_uneven: bool,
    pub could_vectorise: bool,
    pub strided: Vec<String>,
    pub better: Option<String>,
    pub may_swap: bool,
}
