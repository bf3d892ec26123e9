//! What `-O2` would do to each site, so that advice can say where that level is enough.

use crate::loops::{Program, Spread, Stmt, walk};
use crate::site::{Context, SiteKind};

/// `full` is the same graph after the passes of `-O2`, so its first sites are those of `program`.
pub fn compare(program: &mut Program, full: &Program, lowered: usize) {
    let (mut stays, mut threaded) = (vec![false; lowered], vec![false; lowered]);
    walk(&full.call.body, &mut |stmt| {
        let Stmt::Site(site, body) = stmt else { return };
        if let Some(own) = stays.get_mut(site.index()) {
            let is_new_map = |inner: &Stmt| {
                matches!(inner, Stmt::Site(new, map) if new.index() >= lowered && full.sites[*new].kind == SiteKind::Map
                    && !matches!(&map[..], [Stmt::Map(map)] if map.spread == Spread::Sequential))
            };
            *own = true;
            threaded[site.index()] = body.iter().any(is_new_map);
        }
    });
    for (at, (own, theirs)) in program.sites.iter_mut().zip(full.sites.iter()).take(lowered).enumerate() {
        let is_moved = own.context == Context::Host && theirs.context == Context::Parallel;
        let is_fused = !stays[at] || theirs.remarks.iter().any(|remark| remark.text.starts_with("computes"));
        let kinds = [
            ("serial", own.context == Context::Host && (threaded[at] || is_moved || !stays[at])),
            ("fusion", own.kind == SiteKind::Map && (is_fused || is_moved)),
            ("allocation", own.kind == SiteKind::Alloc && full.device.is_none()),
        ];
        own.traits.resolved_at_o2 = kinds.into_iter().filter(|(_, holds)| *holds).map(|(kind, _)| kind).collect();
    }
}
