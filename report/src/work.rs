//! Settles the bytes and operations of each region, from its own count and those of the regions inside it.

use std::collections::HashMap;

use crate::description::Description;
use crate::region::{Accuracy, Region};

/// The work of a site's executions, as far as it is known.
#[derive(Clone, Copy, Default)]
struct Work {
    bytes: f64,
    flops: f64,
    accuracy: Accuracy,
    /// Whether any region contributed.
    counted: bool,
}

impl Work {
    fn add(&mut self, other: Work) {
        self.bytes += other.bytes;
        self.flops += other.flops;
        self.accuracy = self.accuracy.and(other.accuracy);
        self.counted |= other.counted;
    }

    /// The better of a site's own count and the sum over the sites `inside` it.
    fn or_sum(self, inside: Work) -> Work {
        let is_better = match self.accuracy {
            Accuracy::Exact => false,
            Accuracy::AtMost => matches!(inside.accuracy, Accuracy::Exact | Accuracy::AtMost),
            Accuracy::AtLeast | Accuracy::Rough => inside.accuracy == Accuracy::Exact || inside.bytes > self.bytes,
        };
        if inside.counted && (is_better || !self.counted) { inside } else { self }
    }
}

/// Gives each region the best figure there is: its own count, or the sum over what ran inside it. The sum is better
/// where the own count is a bound, as for a branch, and the only figure where there is no count, as for a while loop.
pub(crate) fn settle_work(description: &Description, regions: &mut [Region]) {
    let probed = regions.iter().enumerate().filter(|(_, region)| !region.is_from_samples());
    let region_of: HashMap<usize, usize> = probed.map(|(at, region)| (region.site, at)).collect();
    let provider = regions.first().map(|region| region.provider.clone()).unwrap_or_default();
    let unknown = Work { accuracy: Accuracy::AtLeast, ..Work::default() };
    let mut inside = vec![Work::default(); description.sites.len()];
    for (id, site) in description.sites.iter().enumerate().rev() {
        let region = region_of.get(&id).map(|&at| &mut regions[at]);
        let sum = if site.hidden_work {
            Work { accuracy: inside[id].accuracy.and(Accuracy::AtLeast), ..inside[id] }
        } else {
            inside[id]
        };
        let work = match (&region, site.work) {
            (Some(region), Some(accuracy)) if region.sampled > 0 => {
                let (bytes, flops) = (region.bytes.unwrap_or(0.0), region.flops.unwrap_or(0.0));
                Work { bytes, flops, accuracy, counted: true }.or_sum(sum)
            }
            // A probed site with no figures never ran.
            (None, _) if site.providers.contains(&provider) && !site.per_thread => inside[id],
            (Some(region), Some(_)) if region.sampled == 0 => unknown,
            _ => sum,
        };
        if let Some(region) = region.filter(|_| work.counted && !site.mpi) {
            // Only a copy, which counts once and touches both ends, can have more distinct bytes than bytes.
            let own = region.distinct_bytes.filter(|_| work.bytes == region.bytes.unwrap_or(0.0));
            region.distinct_bytes = own.map(|distinct| distinct.min(2.0 * work.bytes));
            (region.bytes, region.flops, region.accuracy) = (Some(work.bytes), Some(work.flops), work.accuracy);
        }
        if let Some(parent) = site.parent {
            inside[parent].add(work);
        }
    }
}
