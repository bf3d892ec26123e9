//! Computes the elements of a temporary in the maps that read them, so that the temporary and its own map go away.
//!
//! The maps may lie in different states, and read at any offsets. An element that several iterations read is computed
//! by each, where that is cheaper than a pass through memory.

mod consumer;
mod producer;

use consumer::Consumer;
use producer::{Producer, as_map, sole_output};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::alias::{self, Alias};
use crate::analysis::cost;
use crate::analysis::effects::Effects;
use crate::edit::sequence::Sequence;
use crate::loops::{Around, Detail, Program, SiteId, Spread, Stmt, VarId, VarSet, any, walk};
use crate::site::SiteKind;

/// In the units of [`cost`]: about what it takes to store an element of a large array and load it again.
const ROUND_TRIP: i64 = 48;
/// A producer that is this cheap may run in each iteration of a loop that does not move its element.
const TRIVIAL: i64 = 4;
/// So that the time of the pass and the size of a map stay bounded.
const MOST_ITEMS_BETWEEN: usize = 400;
const MOST_STATEMENTS: usize = 1000;

pub fn run(program: &mut Program) {
    if program.device.is_some() {
        return;
    }
    program.with_versions(&mut |program, body, around| {
        let mut fuser = Fuser::default();
        walk(body, &mut |stmt| match stmt {
            Stmt::Allocate(new) => _ = fuser.holders.insert(new.pointer, new.holder),
            Stmt::Site(site, _) => {
                program.sites[*site].for_each_shown(&mut |var| *fuser.uses.entry(var).or_default() += 1)
            }
            _ => {}
        });
        count_uses(body, &mut fuser.uses);
        fuser.list(program, body, around);
        fuser.tidy(program, body);
    });
}

/// Adds the number of statements that use each variable, other than to set a pointer.
fn count_uses(body: &[Stmt], uses: &mut FxHashMap<VarId, usize>) {
    walk(body, &mut |stmt| {
        let effects = Effects::own(stmt);
        effects.all().chain(effects.kept.iter().copied()).for_each(|var| *uses.entry(var).or_default() += 1);
    });
}

#[derive(Default)]
struct Fuser {
    /// Before anything was fused.
    uses: FxHashMap<VarId, usize>,
    /// By the array whose memory each owns.
    holders: FxHashMap<VarId, VarId>,
    gone: VarSet,
    gone_sites: FxHashSet<SiteId>,
}

impl Fuser {
    fn list(&mut self, program: &mut Program, body: &mut Vec<Stmt>, around: Around) {
        if !any(body, &|stmt| matches!(stmt, Stmt::Map(_))) {
            return;
        }
        let mut own_uses = FxHashMap::default();
        count_uses(body, &mut own_uses);
        let mut sequence = Sequence::take(body, around.site);
        for at in 0..sequence.items.len() {
            let item = &mut sequence.items[at];
            let around = Around { site: item.site, ..around };
            match &mut item.stmt {
                // It may yet go back to its routine.
                Stmt::Map(_) if matches!(program.sites[around.site].detail, Detail::Library(_)) => {}
                Stmt::Map(map) => {
                    if any(&map.body, &|inner| matches!(inner, Stmt::Map(_))) {
                        self.list(program, &mut map.body, around);
                    }
                    let array =
                        sole_output(&item.effects, program).filter(|array| own_uses.get(array) == self.uses.get(array));
                    if let Some(array) = array
                        && let Err(why) = self.fuse(program, &mut sequence, at, array, around)
                    {
                        program.sites.remark(around.site, "fuse", why, &program.vars[array].name);
                    }
                }
                Stmt::Parallel(_) => {}
                // Its effects stay as they were, which is on the safe side.
                other => other.for_each_list_mut(&mut |inner| self.list(program, inner, around)),
            }
        }
        Sequence::restore(&mut sequence.items.into_iter(), body);
    }

    fn fuse(
        &mut self,
        program: &mut Program,
        sequence: &mut Sequence,
        at: usize,
        array: VarId,
        around: Around,
    ) -> Result<(), &'static str> {
        const UNSUITED: &str = "is not fused, since not only later maps read its temporary, within what it writes";
        let uses = |at: &usize| {
            sequence.items[*at]
                .effects
                .all()
                .chain(sequence.items[*at].effects.kept.iter().copied())
                .any(|var| var == array)
        };
        let places = Vec::from_iter(sequence.users[&array].iter().copied().filter(|own| *own != at).filter(uses));
        let last =
            places.last().copied().filter(|last| places[0] > at && last - at <= MOST_ITEMS_BETWEEN).ok_or(UNSUITED)?;
        let producer = Producer::of(&sequence.items[at].stmt, array, program)?;
        let mut consumers = Vec::new();
        for place in &places {
            let map = as_map(&sequence.items[*place].stmt, program).ok_or(UNSUITED)?;
            if map.spread == Spread::Sequential && producer.map.spread == Spread::Threads {
                return Err("is not fused, since it would lose its threads");
            }
            consumers.push(Consumer::of(map, &producer, &program.vars).ok_or(UNSUITED)?);
        }
        if !pays(&producer, &consumers) {
            return Err("is not fused, since computing its elements again would cost more than storing them");
        }

        const CHANGED: &str = "is not fused, since what it reads may change before its temporary is read";
        let arguments = self.arguments_at_risk(&producer, sequence, at + 1..last + 1, program).ok_or(CHANGED)?;
        let fused = consumers
            .into_iter()
            .map(|own| own.fused(&producer, program))
            .collect::<Option<Vec<_>>>()
            .ok_or(CHANGED)?;
        if !arguments.is_empty() && !program.rely_on_apart(arguments, around) {
            return Err("is not fused, since the caller's arrays may overlap");
        }
        for (place, map) in places.into_iter().zip(fused) {
            let site = sequence.items[place].site;
            sequence.set(place, Stmt::Map(Box::new(map)));
            program.sites.absorb(site, around.site);
            program.sites.remark(
                site,
                "fuse",
                "computes a temporary's elements where it reads them",
                &program.vars[array].name,
            );
        }
        sequence.set(at, Stmt::Block(Vec::new()));
        self.gone.insert(array);
        self.gone_sites.insert(around.site);
        Ok(())
    }

    /// The caller's arrays that have to be apart for the producer's inputs to last through these items. Nothing if
    /// they may not last anyway. What the last item writes itself is left to its `Consumer`.
    fn arguments_at_risk(
        &self,
        producer: &Producer,
        sequence: &Sequence,
        items: std::ops::Range<usize>,
        program: &Program,
    ) -> Option<VarSet> {
        let (vars, last) = (&program.vars, items.end - 1);
        let arrays = || producer.inputs.iter().copied().chain([producer.array]);
        let watched: VarSet = arrays().chain(arrays().filter_map(|var| self.holders.get(&var).copied())).collect();
        if watched.iter().any(|var| sequence.scope_ends.get(var).is_some_and(|end| *end <= last)) {
            return None;
        }
        let mut at_risk = VarSet::default();
        for at in items {
            let (stmt, effects) = (&sequence.items[at].stmt, &sequence.items[at].effects);
            if effects.is_opaque
                || matches!(stmt, Stmt::Label(_))
                || effects.rebound.iter().any(|var| watched.contains(var))
            {
                return None;
            }
            for (changed, input) in
                effects.changed().flat_map(|changed| watched.iter().map(move |input| (changed, *input)))
            {
                match alias::between(changed, input, vars) {
                    Alias::Maybe if at < last || !producer.inputs.contains(&input) => return None,
                    Alias::ByCaller => at_risk.extend([changed, input]),
                    _ => {}
                }
            }
        }
        Some(at_risk)
    }

    /// Removes the memory of the temporaries that have gone, and the sites of their maps.
    fn tidy(&self, program: &mut Program, body: &mut Vec<Stmt>) {
        let mut needless: VarSet =
            self.gone.iter().flat_map(|array| [Some(*array), self.holders.get(array).copied()]).flatten().collect();
        walk(body, &mut |stmt| match stmt {
            Stmt::Allocate(new) if new.keep => needless.retain(|var| ![new.pointer, new.holder].contains(var)),
            Stmt::Assign(target, _) => _ = target.as_var().map(|var| needless.swap_remove(&var)),
            _ => {}
        });
        self.sweep(program, body, &needless);
    }

    fn sweep(&self, program: &mut Program, body: &mut Vec<Stmt>, needless: &VarSet) {
        body.retain_mut(|stmt| {
            stmt.for_each_list_mut(&mut |inner| self.sweep(program, inner, needless));
            match stmt {
                Stmt::Declare(var, _) | Stmt::Release(var) => !needless.contains(var),
                Stmt::Allocate(new) => !needless.contains(&new.holder),
                Stmt::Site(site, inner) => {
                    let own = &mut program.sites[*site];
                    if let Detail::Data { data, .. } = &mut own.detail {
                        data.retain(|(_, window)| window.pointer.base().is_none_or(|var| !self.gone.contains(&var)));
                    }
                    !(inner.is_empty() && self.gone_sites.contains(site) && own.kind != SiteKind::State)
                }
                _ => true,
            }
        });
    }
}

fn pays(producer: &Producer, consumers: &[Consumer]) -> bool {
    let statements = |body: &[Stmt]| {
        let mut count = 0;
        walk(body, &mut |_| count += 1);
        count
    };
    let size = statements(&producer.map.body);
    let fits = |own: &Consumer| statements(&own.map.body) + own.copies() * size <= MOST_STATEMENTS;
    let times: i64 = consumers.iter().map(|own| own.iterations.len() as i64).sum();
    let repeats = consumers.iter().any(|own| own.repeats);
    consumers.iter().all(fits)
        && match cost::of_iteration(&producer.map) {
            Some(each) if repeats => each <= TRIVIAL,
            Some(each) => (times - 1) * each <= ROUND_TRIP,
            None => times == 1 && !repeats,
        }
}
