//! `flowprobe providers`.

use flowprobe::Result;
use flowprobe::codegen::{Provider, SiteKind};

use super::console;

pub fn run() -> Result<()> {
    let entries: String = flowprobe::providers::builtin().iter().map(|provider| describe(provider.as_ref())).collect();
    console::print(format!(
        "{entries}\nSelect with -i PROVIDER[:KIND,...][=GLOB]. Add your own with --provider FILE.\n"
    ))
}

fn describe(provider: &dyn Provider) -> String {
    let suited: Vec<_> = SiteKind::ALL.into_iter().filter(|kind| provider.suits(*kind)).map(SiteKind::word).collect();
    let dace = if provider.dace_names().is_empty() {
        String::new()
    } else {
        format!("; in DaCe: {}", provider.dace_names().join(", "))
    };
    format!("{:12}{}\n{:12}kinds: {}{dace}\n", provider.name(), provider.summary(), "", suited.join(", "))
}
