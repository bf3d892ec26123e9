//! Makes one map of two that follow each other over the same range, and that use an array in common.
//!
//! That array then comes from memory once, and the C++ compiler computes once what both need.

use rustc_hash::FxHashSet;

use crate::analysis::dependence::Dependence;
use crate::analysis::effects::{Effects, mixes_arguments};
use crate::analysis::traps::may_trap;
use crate::edit::sequence::{Item, Sequence};
use crate::loops::{
    Around, Detail, Expr, Map, Program, SiteId, Spread, Stmt, VarSet, any, retain, rewrite_all, walk, walk_mut,
};
use crate::site::SiteKind;

/// A loop with more arrays than this has more streams than the processor follows.
const MOST_ARRAYS: usize = 10;
const MOST_STORES: usize = 6;
const MOST_STATEMENTS: usize = 400;

pub fn run(program: &mut Program) {
    if program.device.is_none() {
        program.with_versions(&mut list);
    }
}

fn list(program: &mut Program, body: &mut Vec<Stmt>, around: Around) {
    if !any(body, &|stmt| matches!(stmt, Stmt::Map(_))) {
        return;
    }
    let mut sequence = Sequence::take(body, around.site);
    let (mut latest, mut gone) = (None, FxHashSet::default());
    for at in 0..sequence.items.len() {
        let Item { stmt, site, .. } = &mut sequence.items[at];
        let around = Around { site: *site, ..around };
        match stmt {
            // It stays where it is, and the map that would pass it cannot know of it.
            Stmt::Declare(_, value) if value.as_ref().is_none_or(|own| *own == Expr::zero(own.ty().clone())) => {}
            Stmt::Map(map)
                if is_plain(map, program)
                    && !matches!(program.sites[*site].detail, Detail::Library(_) | Detail::Data { .. }) =>
            {
                if let Some(first) = latest.replace(at)
                    && let Some(both) = merged(&sequence, [first, at], program, around)
                {
                    sequence.set(at, Stmt::Map(Box::new(both)));
                    sequence.set(first, Stmt::Block(Vec::new()));
                    program.sites.absorb(around.site, sequence.items[first].site);
                    program.sites.remark(around.site, "merge", "does the work of the map before it too", "");
                    gone.insert(sequence.items[first].site);
                }
            }
            Stmt::Map(_) | Stmt::Parallel(_) => latest = None,
            other => {
                latest = None;
                other.for_each_list_mut(&mut |inner| list(program, inner, around));
            }
        }
    }
    Sequence::restore(&mut sequence.items.into_iter(), body);
    if !gone.is_empty() {
        let is_gone = |site: &SiteId| gone.contains(site) && program.sites[*site].kind == SiteKind::Map;
        retain(body, &mut |stmt| !matches!(stmt, Stmt::Site(site, inner) if inner.is_empty() && is_gone(site)));
    }
}

/// Whether it is straight code, which cannot keep another map's from having lanes.
fn is_plain(map: &Map, program: &Program) -> bool {
    let is_odd = |stmt: &Stmt| match stmt {
        Stmt::Site(site, _) => program.sites[*site].shows_data(),
        _ => !matches!(stmt, Stmt::Declare(..) | Stmt::Assign(..) | Stmt::Block(_)),
    };
    map.spread == Spread::Threads
        && (map.omp_threads, map.omp_schedule, map.unroll) == (0, None, false)
        && map.is_rectangular()
        && map.division.conditions.is_empty()
        && !map.axes.iter().flat_map(|axis| axis.bounds()).any(may_trap)
        && !any(&map.body, &is_odd)
}

fn merged(sequence: &Sequence, places: [usize; 2], program: &mut Program, around: Around) -> Option<Map> {
    let [first, second] = places.map(|at| &sequence.items[at]);
    let (Stmt::Map(a), Stmt::Map(b)) = (&first.stmt, &second.stmt) else { return None };
    let arrays = |item: &Item| -> VarSet {
        item.effects
            .all()
            .filter(|var| program.vars[*var].is_memory() && !item.effects.declared.contains(var))
            .collect()
    };
    let (ours, theirs, mut size) = (arrays(first), arrays(second), 0);
    let mut stores = 0;
    for body in [&a.body, &b.body] {
        walk(body, &mut |stmt| {
            size += 1;
            stores += usize::from(
                matches!(stmt, Stmt::Assign(target, _) if target.base().is_some_and(|var| ours.contains(&var) || theirs.contains(&var))),
            );
        });
    }
    let is_alike = a.axes.len() == b.axes.len() && a.axes.iter().zip(&b.axes).all(|(a, b)| a.bounds() == b.bounds());
    let is_in_scope = first.effects.all().all(|var| sequence.scope_ends.get(&var).is_none_or(|end| *end > places[1]));
    let changes_range =
        b.axes.iter().flat_map(|axis| axis.bounds()).any(|bound| bound.mentions(&|var| first.effects.changes(var)));
    if !is_alike || !is_in_scope || changes_range || ours.is_disjoint(&theirs) {
        return None;
    }
    if ours.union(&theirs).count() > MOST_ARRAYS || size > MOST_STATEMENTS || stores > MOST_STORES {
        return None;
    }
    let counter =
        &mut |part: &Expr| Some(b.axes[a.axes.iter().position(|own| Some(own.var) == part.as_var())?].counter());
    let mut body = a.body.clone();
    rewrite_all(&mut body, counter);
    let mut both = Map { promised: 0, body: vec![Stmt::Block(body), Stmt::Block(b.body.clone())], ..(**b).clone() };
    let effects = Effects::of(&both.body);
    if !Dependence::of(&both, &effects, &program.vars).free.iter().all(|free| *free)
        || (mixes_arguments(&effects, &program.vars) && !program.rely_on_apart(effects.all(), around))
    {
        return None;
    }
    walk_mut(&mut both.body[..1], &mut |stmt| {
        if let Stmt::Site(site, _) = stmt {
            program.sites[*site].detail.expressions_mut().into_iter().for_each(|expr| *expr = expr.rewrite(counter));
        }
    });
    Some(Map { promised: both.axes.len(), ..both })
}
