//! What the terminal report says about samples.

use super::text::{fit, plural};
use crate::report::Report;
use crate::samples::Sampled;

/// With fewer samples than this, a share can be off by over ten points.
const ENOUGH_SAMPLES: u64 = 100;

/// The vector forms of functions have names such as `_ZGVdN4v_exp`.
pub(crate) fn callee_name(name: &str) -> String {
    match name.strip_prefix("_ZGV").and_then(|rest| rest.split_once('_')) {
        Some((_, function)) => format!("vector {}", fit(function, 17)),
        None => fit(name, 24),
    }
}

pub(crate) fn error(error: Option<f64>) -> String {
    error.map(|error| format!("±{:.1}", 100.0 * error)).unwrap_or_default()
}

/// The callees that take a good part of `ns`, each with its part.
pub(super) fn callees(sampled: &Sampled, ns: f64) -> String {
    let large = sampled.ranked_callees().into_iter().filter(|(_, own_ns)| *own_ns > 0.05 * ns).take(3);
    let named = large.map(|(name, own_ns)| format!("{} {:.0}%", callee_name(name), (100.0 * own_ns / ns).min(100.0)));
    Vec::from_iter(named).join(", ")
}

/// Says so if the samples are too few to trust.
pub(crate) fn shortage(report: &Report) -> Option<String> {
    let count = report.all_samples().count;
    (report.is_sampled() && count < ENOUGH_SAMPLES).then(|| {
        format!(
            "the run was too short for enough samples: it has {}, so shares that come from them are rough. Run longer, \
             as with --repeat",
            plural(count as usize, "sample")
        )
    })
}
