//! Chooses ranks, and chooses and orders regions.

use std::ops::RangeInclusive;
use std::str::FromStr;

use wildmatch::WildMatch;

use crate::region::Region;
use crate::report::Report;

/// Which regions to show. The default keeps all.
///
/// ```
/// use flowprobe_report::{Filter, Report};
///
/// let report = Report::load(&["tests/released"])?;
/// let top_two = Filter { providers: vec!["timer".into()], top: Some(2), ..Filter::default() };
/// let kinds = top_two.apply(&report).into_iter().map(|index| report.site(&report.regions[index]).kind.as_str());
/// assert_eq!(Vec::from_iter(kinds), ["map", "copy"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// A pattern with `*` and `?` for the region's name, its source position or an array that it writes. One
    /// without wildcards may match any part.
    pub pattern: Option<String>,
    /// Kinds of site; none means all.
    pub kinds: Vec<String>,
    /// Providers; none means all.
    pub providers: Vec<String>,
    /// The least share of the time, as a fraction.
    pub min_share: f64,
    /// How many levels of the tree to keep; 1 leaves only the outermost regions.
    pub levels: Option<usize>,
    /// Keep only this many regions of each provider, the first by `sort`.
    pub top: Option<usize>,
    /// The order of a flat list. With `top` and no order, it is self time.
    pub sort: Option<SortKey>,
}

/// What a flat list is ordered by, largest first.
///
/// ```
/// assert_eq!("calls".parse(), Ok(flowprobe_report::SortKey::Calls));
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SortKey {
    /// The time that lies in no region below.
    #[default]
    SelfTime,
    /// The time with all that is inside.
    Total,
    /// The number of executions.
    Calls,
    /// The bytes that the innermost memlets moved.
    Bytes,
    /// Floating-point operations.
    Flops,
    /// The imbalance between ranks, or else between threads.
    Imbalance,
}

impl FromStr for SortKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "self" => Ok(Self::SelfTime),
            "total" => Ok(Self::Total),
            "calls" => Ok(Self::Calls),
            "bytes" => Ok(Self::Bytes),
            "flops" => Ok(Self::Flops),
            "imbalance" => Ok(Self::Imbalance),
            _ => Err("expected self, total, calls, bytes, flops or imbalance".to_owned()),
        }
    }
}

impl SortKey {
    fn of(self, region: &Region) -> f64 {
        match self {
            Self::SelfTime => region.self_ns,
            Self::Total => region.total_ns,
            Self::Calls => region.count as f64,
            Self::Bytes => region.bytes.unwrap_or(0.0),
            Self::Flops => region.flops.unwrap_or(0.0),
            Self::Imbalance => {
                let ranks = region.ranks.as_ref().map(|spread| spread.imbalance).filter(|&imbalance| imbalance > 0.0);
                ranks.or(region.thread_imbalance).unwrap_or(0.0)
            }
        }
    }
}

impl Filter {
    /// Whether the result is a list rather than a tree.
    pub fn is_flat(&self) -> bool {
        self.top.is_some() || self.sort.is_some()
    }

    /// Whether it leaves every region, in its place.
    pub(crate) fn keeps_the_tree(&self) -> bool {
        let picks = self.pattern.is_some() || !self.kinds.is_empty() || !self.providers.is_empty();
        !picks && !self.is_flat() && self.min_share == 0.0 && self.levels.is_none()
    }

    /// The indices of the regions that pass, provider by provider.
    pub fn apply(&self, report: &Report) -> Vec<usize> {
        let pattern = self.pattern.as_deref().map(wildcards);
        let passes = |region: &Region| {
            let site = report.site(region);

            (self.kinds.is_empty() || self.kinds.contains(&site.kind))
                && (self.providers.is_empty()
                    || self.providers.iter().any(|p| p.eq_ignore_ascii_case(&region.provider)))
                && region.share >= self.min_share
                && self.levels.is_none_or(|levels| region.depth < levels)
                && pattern.as_ref().is_none_or(|pattern| names(report, region).any(|name| pattern.matches(name)))
        };
        let chosen: Vec<usize> = (0..report.regions.len()).filter(|&index| passes(&report.regions[index])).collect();
        if !self.is_flat() {
            return chosen;
        }
        let key = |index: usize| self.sort.unwrap_or_default().of(&report.regions[index]);
        let ranked = by_provider(report, &chosen).flat_map(|group| {
            let mut group = group.to_vec();
            group.sort_by(|&a, &b| key(b).total_cmp(&key(a)));
            group.into_iter().take(self.top.unwrap_or(usize::MAX))
        });
        ranked.collect()
    }
}

/// A pattern without wildcards may match any part.
pub(crate) fn wildcards(pattern: &str) -> WildMatch {
    if pattern.contains(['*', '?']) { WildMatch::new(pattern) } else { WildMatch::new(&format!("*{pattern}*")) }
}

/// The words by which a pattern can pick a region.
pub(crate) fn names<'r>(report: &'r Report, region: &Region) -> impl Iterator<Item = &'r str> + use<'r> {
    let site = report.site(region);
    std::iter::once(&site.name).chain(&site.source).chain(&site.writes).map(String::as_str)
}

/// Splits region indices into runs of one provider and clock.
pub(crate) fn by_provider<'a>(report: &'a Report, indices: &'a [usize]) -> impl Iterator<Item = &'a [usize]> {
    let key = |index: usize| (&report.regions[index].provider, report.regions[index].clock);
    indices.chunk_by(move |&a, &b| key(a) == key(b))
}

/// A choice of ranks, written like `0,8-15`.
///
/// ```
/// let ranks: flowprobe_report::RankSet = "0,8-15".parse()?;
/// assert!(ranks.contains(9) && !ranks.contains(1));
/// # Ok::<(), String>(())
/// ```
#[derive(Clone, Debug)]
pub struct RankSet(Vec<RangeInclusive<u32>>);

impl RankSet {
    /// Whether `rank` was chosen.
    pub fn contains(&self, rank: u32) -> bool {
        self.0.iter().any(|range| range.contains(&rank))
    }
}

impl FromStr for RankSet {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|range| !range.is_empty())
        };
        let ranges = text.split(',').map(range).collect::<Option<_>>();
        ranges.map(Self).ok_or_else(|| "expected ranks and rising ranges, such as 0,8-15".to_owned())
    }
}
