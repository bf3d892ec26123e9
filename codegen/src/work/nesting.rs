//! How deep in loops each site lies, and how deep the loops in it go. That tells what a probe there would cost.

use rustc_hash::FxHashSet;

use crate::loops::{Detail, Expr, LabelId, Op, SiteId, Sites, Spread, Stmt, any, walk};
use crate::site::Nesting;

/// A loop of at most this constant length is no level of a nest.
const SHORT: i64 = 16;
/// A library's routine counts as a nest of this depth.
const ROUTINE_DEPTH: u32 = 2;

/// What some statements hold.
#[derive(Clone, Copy, Default)]
struct Held {
    depth: u32,
    has_loop: bool,
    has_own_code: bool,
}

impl Held {
    fn and(self, other: Held) -> Held {
        Held {
            depth: self.depth.max(other.depth),
            has_loop: self.has_loop || other.has_loop,
            has_own_code: self.has_own_code || other.has_own_code,
        }
    }

    fn nest(depth: u32) -> Held {
        Held { depth, has_loop: true, has_own_code: false }
    }
}

struct Survey<'p> {
    sites: &'p mut Sites,
    /// The labels that a jump leads back to.
    cycles: FxHashSet<LabelId>,
    /// The sites so far, but for those in loops that have ended.
    met: Vec<SiteId>,
}

pub fn survey(body: &[Stmt], sites: &mut Sites) {
    let (mut passed, mut cycles) = (FxHashSet::default(), FxHashSet::default());
    walk(body, &mut |stmt| match stmt {
        Stmt::Label(label) => _ = passed.insert(*label),
        Stmt::Goto(label) => cycles.extend(passed.get(label)),
        _ => {}
    });
    Survey { sites, cycles, met: Vec::new() }.list(body, 0);
}

fn levels(counts: impl IntoIterator<Item = Expr>) -> u32 {
    counts.into_iter().map(|count| u32::from(count.as_int().is_none_or(|count| count > SHORT))).sum()
}

impl Survey<'_> {
    fn list(&mut self, body: &[Stmt], around: u32) -> Held {
        let mut held = Held::default();
        for (at, stmt) in body.iter().enumerate() {
            if matches!(stmt, Stmt::Label(label) if self.cycles.contains(label)) {
                let jumps_back = |stmt: &Stmt| matches!(stmt, Stmt::Goto(label) if self.cycles.contains(label));
                let last = body.iter().rposition(|stmt| any(std::slice::from_ref(stmt), &jumps_back));
                let (cycle, rest) = body[at + 1..].split_at(last.unwrap_or(at).saturating_sub(at));
                let cycle = self.repeated(1, around, |this, around| {
                    cycle.iter().fold(Held::default(), |held, stmt| held.and(this.statement(stmt, around)))
                });
                return held.and(cycle).and(self.list(rest, around));
            }
            held = held.and(self.statement(stmt, around));
        }
        held
    }

    fn repeated(&mut self, levels: u32, around: u32, inside: impl FnOnce(&mut Self, u32) -> Held) -> Held {
        let first = self.met.len();
        let held = inside(self, around + levels);
        self.met.drain(first..).for_each(|site| self.sites[site].nesting.in_innermost_loop = !held.has_loop);
        held.and(Held::nest(held.depth + levels))
    }

    fn statement(&mut self, stmt: &Stmt, around: u32) -> Held {
        let calls_own_code = stmt.has(&|expr| matches!(expr.parts(), Some((Op::User(_) | Op::Callback, _))));
        let own = Held { has_own_code: calls_own_code || matches!(stmt, Stmt::Foreign(_)), ..Held::default() };
        let mut repeat = |levels, body| self.repeated(levels, around, |this, around| this.list(body, around));
        own.and(match stmt {
            Stmt::While(_, _, body) => repeat(1, body),
            Stmt::For(counted) => repeat(levels([counted.axis.count()]), &counted.body),
            Stmt::Map(map) => {
                let held = repeat(levels(map.axes.iter().map(|axis| axis.count())), &map.body);
                // Threads and kernels are for much work, and take long to start.
                let is_spread = map.spread != Spread::Sequential && (held.depth > 0 || map.spread != Spread::Threads);
                Held { depth: held.depth + u32::from(is_spread), ..held }
            }
            Stmt::Copy(copy) if copy.touches_device() || copy.source.count() != Expr::Int(1) => {
                Held::nest(levels(copy.source.extents.iter().cloned()))
            }
            Stmt::Site(site, body) => self.site(*site, body, around),
            _ => {
                let mut held = Held::default();
                stmt.for_each_list(&mut |inner| held = held.and(self.list(inner, around)));
                held
            }
        })
    }

    fn site(&mut self, site: SiteId, body: &[Stmt], around: u32) -> Held {
        self.met.push(site);
        let mut held = self.list(body, around);
        if matches!(self.sites[site].detail, Detail::Library(_) | Detail::Mpi { .. }) {
            held = held.and(Held::nest(ROUTINE_DEPTH));
        }
        self.sites[site].nesting =
            Nesting { around, within: held.depth, has_own_code: held.has_own_code, ..Nesting::default() };
        held
    }
}
