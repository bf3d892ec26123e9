//! Gives each iteration of a loop its own scratch array, where one array for all is what ties them together.
//!
//! It is the same as `scalars` does for a scalar, but only where the loop then has independent iterations.

use rustc_hash::FxHashMap;

use crate::analysis::access::{self, Access, How, Part};
use crate::analysis::alias::Arguments;
use crate::analysis::dependence::Dependence;
use crate::analysis::effects::Effects;
use crate::analysis::liveness::is_live_on_close_look;
use crate::analysis::traps::may_trap;
use crate::loops::{
    Allocate, Expr, For, Map, Program, Spread, Stmt, VarId, VarSet, Vars, any, jumps_out, retain, walk, walk_mut,
};

pub fn run(program: &mut Program) {
    if program.device.is_some() {
        return;
    }
    program.with_versions(&mut |program, body, around| {
        let mut search = Search { vars: &program.vars, arrays: movable(body, program), claims: Vec::new(), loops: 0 };
        if !search.arrays.is_empty() {
            search.list(body);
        }
        let Search { mut arrays, claims, .. } = search;
        let claimed = |var: &VarId| claims.iter().filter(|own| own.array == *var).map(|own| own.uses).sum::<usize>();
        arrays.retain(|var, own| own.uses > 0 && claimed(var) == own.uses);
        if arrays.is_empty() {
            return;
        }
        let holders: VarSet = arrays.values().flat_map(|own| &own.allocation).map(|new| new.holder).collect();
        retain(body, &mut |stmt| match stmt {
            Stmt::Declare(var, _) | Stmt::Release(var) => !arrays.contains_key(var) && !holders.contains(var),
            Stmt::Allocate(new) => !holders.contains(&new.holder),
            Stmt::Site(site, _) if program.sites[*site].kind == crate::site::SiteKind::Alloc => {
                program.sites[*site].forget(&|var| arrays.contains_key(&var));
                true
            }
            _ => true,
        });
        let mut number = 0;
        walk_mut(body, &mut |stmt| {
            let Stmt::For(own) = stmt else { return };
            for Claim { array, .. } in claims.iter().filter(|claim| claim.number == number) {
                let Some(Array { allocation, .. }) = arrays.get(array) else { continue };
                let memory = allocation.iter().flat_map(|new| [Stmt::Declare(new.holder, None), new.clone().into()]);
                own.body.splice(..0, [Stmt::Declare(*array, None)].into_iter().chain(memory));
                let name = &program.vars[*array].name;
                program.sites.remark(around.site, "scratch", "each iteration of a loop has its own temporary", name);
            }
            number += 1;
        });
    });
}

#[derive(Default)]
struct Array {
    allocation: Option<Allocate>,
    uses: usize,
}

/// The temporaries that could be declared anywhere.
fn movable(body: &[Stmt], Program { vars, sites, .. }: &Program) -> FxHashMap<VarId, Array> {
    let mut arrays = FxHashMap::<VarId, Array>::default();
    let effects = std::cell::LazyCell::new(|| Effects::of(body));
    walk(body, &mut |stmt| match stmt {
        Stmt::Declare(var, _) if vars[*var].is_plain_array() => _ = arrays.insert(*var, Array::default()),
        Stmt::Site(site, _) => sites[*site].for_each_shown(&mut |var| _ = arrays.remove(&var)),
        Stmt::Allocate(new) if let Some(own) = arrays.get_mut(&new.pointer) => {
            let is_fixed =
                !new.keep && !may_trap(&new.count) && !effects.affect(&new.count, Arguments::MayOverlap, vars);
            if own.allocation.replace((**new).clone()).is_some() || !is_fixed {
                arrays.remove(&new.pointer);
            }
        }
        _ => {
            access::of_statement(stmt, &mut |Access { var, how, .. }| match how {
                How::Keep | How::Rebind => _ = arrays.remove(&var),
                _ => _ = arrays.get_mut(&var).map(|own| own.uses += 1),
            });
        }
    });
    arrays.retain(|var, own| own.allocation.is_some() || vars[*var].length.is_some());
    arrays
}

/// A loop, by its number in the order in which loops end, that could own an array.
struct Claim {
    number: usize,
    array: VarId,
    uses: usize,
}

struct Search<'p> {
    vars: &'p Vars,
    arrays: FxHashMap<VarId, Array>,
    claims: Vec<Claim>,
    loops: usize,
}

impl Search<'_> {
    fn list(&mut self, body: &[Stmt]) {
        for stmt in body {
            let first = self.claims.len();
            stmt.for_each_list(&mut |inner| self.list(inner));
            if let Stmt::For(own) = stmt {
                let inner = self.claims.split_off(first);
                let mut mine = self.claims_of(own);
                // A loop further in that has all the uses keeps them.
                let taken = |array: VarId| {
                    inner.iter().filter(|claim| claim.array == array).map(|claim| claim.uses).sum::<usize>()
                };
                mine.retain(|claim| taken(claim.array) < claim.uses);
                self.claims.extend(inner.into_iter().filter(|claim| mine.iter().all(|own| own.array != claim.array)));
                self.claims.append(&mut mine);
                self.loops += 1;
            }
        }
    }

    fn claims_of(&self, own: &For) -> Vec<Claim> {
        let has_team =
            |stmt: &Stmt| matches!(stmt, Stmt::Map(map) if map.spread != Spread::Sequential && stmt.is_long_loop());
        if !own.declares || own.axis.is_short() || any(&own.body, &has_team) {
            return Vec::new();
        }
        let (mut uses, mut moving) = (indexmap::IndexMap::<VarId, usize>::new(), VarSet::default());
        walk(&own.body, &mut |stmt| {
            access::of_statement(stmt, &mut |Access { var, part, .. }| {
                if self.arrays.contains_key(&var) {
                    *uses.entry(var).or_default() += 1;
                    let follows = |index: &Expr| index.mentions(&|found| found == own.axis.var);
                    moving.extend(
                        matches!(part, Part::Element(element) if element.indices.iter().any(follows)).then_some(var),
                    );
                }
            });
        });
        uses.retain(|var, _| !moving.contains(var));
        if uses.is_empty() || jumps_out(&own.body) {
            return Vec::new();
        }
        let effects = Effects::of(&own.body);
        uses.retain(|var, _| effects.changes(*var) && !effects.declared.contains(var));
        let is_free = || {
            let map = Map::new("", Spread::Sequential, vec![own.axis.clone()], own.body.clone());
            Dependence::of(&Map { promised: 0, ..map }, &effects.filtered(|var| !uses.contains_key(&var)), self.vars)
                .free[0]
        };
        if uses.is_empty()
            || !is_free()
            || uses.keys().any(|var| is_live_on_close_look(&own.body, &effects, *var, self.vars))
        {
            return Vec::new();
        }
        uses.into_iter().map(|(array, uses)| Claim { number: self.loops, array, uses }).collect()
    }
}
