//! Durations in logarithmic buckets, eight to each power of two.

/// The first bucket past 2^64 ns.
const BUCKETS: u16 = 8 * 62;

/// The distribution of a region's durations.
///
/// ```
/// use flowprobe_report::Report;
///
/// let report = Report::load(&["tests/released"])?;
/// let durations = &report.regions.iter().find(|region| report.site(region).kind == "map").unwrap().durations;
/// assert_eq!(durations.count(), 15.0);
/// assert_eq!(durations.quantile(1.0), durations.max_ns().map(|ns| ns as f64));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    /// The buckets that are not empty, in order.
    buckets: Vec<(u16, u64)>,
    extremes: Option<(u64, u64)>,
}

impl Histogram {
    /// Adds durations that lie between `min_ns` and `max_ns`.
    pub(crate) fn add(&mut self, buckets: &[(u16, u64)], min_ns: u64, max_ns: u64) {
        for &(bucket, count) in buckets.iter().filter(|&&(bucket, count)| bucket < BUCKETS && count > 0) {
            match self.buckets.binary_search_by_key(&bucket, |entry| entry.0) {
                Ok(at) => self.buckets[at].1 = self.buckets[at].1.saturating_add(count),
                Err(at) => self.buckets.insert(at, (bucket, count)),
            }
        }
        let (least, most) = self.extremes.unwrap_or((min_ns, min_ns));
        self.extremes = Some((least.min(min_ns), most.max(max_ns).max(min_ns)));
    }

    /// The number of durations.
    pub fn count(&self) -> f64 {
        self.buckets.iter().map(|&(_, count)| count as f64).sum()
    }

    /// The shortest duration, exactly.
    pub fn min_ns(&self) -> Option<u64> {
        self.extremes.map(|extremes| extremes.0)
    }

    /// The longest duration, exactly.
    pub fn max_ns(&self) -> Option<u64> {
        self.extremes.map(|extremes| extremes.1)
    }

    /// The duration that a `fraction` of the executions stayed under, to within a bucket's width (12% at most).
    pub fn quantile(&self, fraction: f64) -> Option<f64> {
        let (least, most) = self.extremes?;
        let mut left = fraction.clamp(0.0, 1.0) * self.count();
        for &(bucket, count) in &self.buckets {
            if left <= count as f64 {
                let [low, high] = [bucket, bucket + 1].map(|edge| start(edge).clamp(least as f64, most as f64));
                return Some(low + (high - low) * left / count as f64);
            }
            left -= count as f64;
        }
        Some(most as f64)
    }
}

fn start(bucket: u16) -> f64 {
    if bucket < 8 { f64::from(bucket) } else { f64::from(8 + bucket % 8) * 2f64.powi(i32::from(bucket / 8) - 1) }
}
