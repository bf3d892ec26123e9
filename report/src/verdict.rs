//! What holds a map or a node back, as far as the measurements show it.

use crate::region::{Clock, Region};
use crate::render::hotspots;
use crate::report::Report;
use crate::roofline::Limit;

/// A roof that explains less of the time than this is not what holds a region back.
const LEAST_OF_ROOF: f64 = 0.25;

pub(crate) struct Finding {
    /// The roofline's limit if it holds, and else `calls` or `unknown`.
    pub limit: &'static str,
    pub text: String,
}

impl Report {
    /// Nothing unless the region has a place on the roofline.
    pub(crate) fn verdict(&self, region: &Region) -> Option<Finding> {
        let placement = self.placement(region)?;
        let callees = self.samples_of(region).map(|[_, inside]| inside.ranked_callees()).unwrap_or_default();
        let is_in_calls = callees.iter().map(|(_, ns)| ns).sum::<f64>() > 0.5 * region.wall_ns;
        let of_roof = format!("{:.0}% of roof", 100.0 * placement.of_roof);
        let (limit, text) = match placement.limit {
            Limit::TooSmall if region.clock != Clock::Host => ("too-small", "too small for a launch".to_owned()),
            Limit::TooSmall => ("too-small", placement.to_string()),
            _ if is_in_calls && !callees[0].0.starts_with("mem") => {
                ("calls", format!("bound by {}, {of_roof}", hotspots::callee_name(callees[0].0)))
            }
            _ if placement.of_roof < LEAST_OF_ROOF => ("unknown", format!("{of_roof}, {}", self.suspect(region))),
            Limit::MemoryBound => ("memory-bound", placement.to_string()),
            Limit::ComputeBound => ("compute-bound", placement.to_string()),
        };
        Some(Finding { limit, text })
    }

    fn suspect(&self, region: &Region) -> &'static str {
        let traits = self.modules[region.module].description.traits(region.site);
        let vectoriser = self.libraries.get(region.module).and_then(|library| library.vectoriser.get(&region.site));
        if traits.is_some_and(|traits| traits.loops.iter().any(|repeat| !repeat.strided.is_empty())) {
            "strided"
        } else if vectoriser.is_some_and(Option::is_some) {
            "not vectorised"
        } else {
            "cause not known"
        }
    }
}
