//! `CPU_Persistent` maps. Every thread of a team runs the body once, whatever the range, with its number as the first
//! parameter. The threads share the iterations of the parallel maps in it, and wait for each other after each.

use flowprobe_ir::{Name, NodeId, Result, Schedule, Type, refuse};

use super::map::Hidden;
use super::{At, Lowerer};
use crate::Context;
use crate::tree::{Ex, Map, Parallel, Spread, Stmt, VarId};

/// The symbol by which the body knows the size of the team.
const TEAM_SIZE: &str = "__omp_num_threads";

/// The class of a thread's variable through which it waits for the rest of its team.
pub(crate) const TEAM_MEMBER: &str = "fp::Member";

/// The variables that each thread of a team has.
#[derive(Clone, Copy)]
pub struct Team {
    /// Its `fp::Team`.
    place: VarId,
    member: VarId,
}

impl<'g> Lowerer<'g> {
    pub(super) fn team(
        &mut self,
        at: At<'g>,
        entry: NodeId,
        map: &flowprobe_ir::Map,
        hidden: &mut Hidden,
    ) -> Result<[Stmt; 2]> {
        let ([number], Context::Host) = (&map.params[..], self.around.context) else {
            refuse!("a CPU_Persistent map has several parameters, or is inside a parallel map";
                help: "make it the outermost map, with the thread's number as its only parameter");
        };
        let written = self.separation(at, entry, map)?;
        self.around.contended.extend(written.into_keys());
        let team = self.variable("team", Type::Opaque("fp::Team".into()));
        let barrier = self.variable("barrier", Type::Opaque("fp::Barrier".into()));
        let member = self.variable("member", Type::Opaque(TEAM_MEMBER.into()));
        let mut body = vec![Stmt::Declare(member, Some(barrier.into()))];
        for (name, field) in [(number.clone(), "index"), (Name::from(TEAM_SIZE), "size")] {
            let (var, value) = self.symbol_variable(&name, Type::Int32);
            body.push(Stmt::Declare(var, Some(Ex::from(team).field(field))));
            hidden.push((name.clone(), self.frame.symbols.insert(name, value)));
        }
        (self.around.context, self.around.spread) = (Context::Parallel, Some(Spread::Threads));
        self.around.team = Some(Team { place: team, member });
        body.extend(self.scope_body(at, entry)?);
        let threads = Parallel { team, condition: None, threads: map.omp_threads, body };
        Ok([Stmt::Declare(barrier, None), Stmt::Parallel(Box::new(threads))])
    }

    /// The team that shares a map with this schedule, if one does. Its body is then each thread's own.
    pub(super) fn take_team(&mut self, schedule: &Schedule) -> Option<Team> {
        let is_outermost = self.around.spread == Some(Spread::Threads);
        let is_shared = *schedule == Schedule::Multicore || (*schedule == Schedule::Default && is_outermost);
        self.around.team.take_if(|_| is_shared)
    }

    /// This thread's share of the first axis of `map`, and then the wait for the others.
    pub(super) fn share(&mut self, team: Team, mut map: Map) -> Result<Vec<Stmt>> {
        let Some(axis) = map.axes.first_mut() else { refuse!("a map has no parameter") };
        let slice = self.variable("slice", Type::Opaque("fp::Slice".into()));
        let own = Stmt::Declare(slice, Some(Ex::call("fp::share", [team.place.into(), axis.count()])));
        axis.narrow(slice);
        Ok(vec![own, Stmt::Map(Box::new(map)), Stmt::Eval(Ex::from(team.member).method("wait", []))])
    }
}
