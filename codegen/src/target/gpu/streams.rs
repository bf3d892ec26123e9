//! Puts device work on streams, orders the streams by events, and makes the host wait only when it needs a result.
//!
//! Work within a state that shares no memory goes to different streams. Before the state ends, stream 0 is made to
//! follow all the others, so between states there is one stream, and the host has waited for none.

use std::slice::from_ref;

use flowprobe_ir::{Result, Within};

use super::summary::{CURRENT_STREAM, Role, Summary, check_host_access, is_on_device};
use super::{Gpu, Queue, kernel, memory, thread, transfer};
use crate::analysis::effects::Effects;
use crate::analysis::effects::overlap;
use crate::loops::{Binding, Detail, Expr, Stmt, VarId, Vars};
use crate::site::SiteKind;

/// More streams than this seldom overlap more work.
const MOST_STREAMS: usize = 4;

/// After this much work in a state its streams are joined, which keeps the search for dependencies short.
const LONGEST_BRANCHING: usize = 256;

/// Work that has been given a stream.
struct Placed {
    stream: usize,
    effects: Effects,
    /// How many statements of the state are done when it has been queued.
    position: usize,
}

/// The streams of one state, since they last were one.
#[derive(Default)]
struct Branches {
    /// Where they were one.
    start: usize,
    placed: Vec<Placed>,
    /// For each stream, the position up to which it is known to follow each other stream.
    follows: [[Option<usize>; MOST_STREAMS]; MOST_STREAMS],
}

impl Branches {
    fn last(&self, stream: usize) -> Option<usize> {
        self.placed.iter().rev().find(|work| work.stream == stream).map(|work| work.position)
    }

    /// A stream for work that has to come after `needed`, given as a position on each stream.
    fn choose(&self, needed: &[Option<usize>; MOST_STREAMS]) -> usize {
        let streams = || 0..MOST_STREAMS;
        let continued = streams().find(|stream| needed[*stream].is_some() && needed[*stream] == self.last(*stream));
        continued.or_else(|| streams().min_by_key(|stream| self.last(*stream))).unwrap_or(0)
    }
}

/// A state's statements so far, and the events to record between them.
#[derive(Default)]
struct Schedule {
    done: Vec<Stmt>,
    /// The position and the stream of each event.
    marks: Vec<(usize, usize)>,
    branches: Branches,
}

/// Lowers the device work of one function.
pub(super) struct Scheduler<'a, 'p> {
    gpu: &'a mut Gpu<'p>,
    /// The elements around the current statement, outermost first.
    elements: Vec<(SiteKind, String)>,
    /// What queued work may still do to host memory that the host has yet to use or free, with its stream.
    pending: Vec<(Effects, usize)>,
    /// All that the host does in this function.
    by_host: Effects,
    /// The caller's arrays, which last until the function returns.
    arguments: Vec<VarId>,
    /// Whether queued work uses the host's memory, so that the function may only return when the device is done.
    must_wait: bool,
    /// Whether some work is in a state that is not `nosync`.
    should_wait: bool,
    /// Whether the outermost state around the current statement is `nosync`.
    may_run_on: bool,
}

impl<'a, 'p> Scheduler<'a, 'p> {
    /// Lowers `body`. It returns when the device is done, unless that uses no host memory and either its states are
    /// `nosync` or the caller has set it up to run ahead.
    pub fn function(gpu: &'a mut Gpu<'p>, body: &mut Vec<Stmt>, arguments: &[VarId]) -> Result<()> {
        transfer::drop_undefined(body, &mut Default::default());
        transfer::stage_host_updates(body, &mut gpu.program.vars);
        memory::follow_references(body, &mut gpu.program.vars);
        transfer::pass_scalars(body, &mut gpu.program.vars);
        transfer::fetch_ranges(body, &mut gpu.program.vars);
        memory::choose_holders(body, false, &mut gpu.program.vars);
        let vars = &gpu.program.vars;
        let Summary { now: by_host, .. } = Summary::of(body, gpu.program);
        let arguments = arguments.iter().copied().filter(|var| vars[*var].is_memory()).collect();
        let mut scheduler = Scheduler {
            gpu,
            elements: Vec::new(),
            pending: Vec::new(),
            by_host,
            arguments,
            must_wait: false,
            should_wait: false,
            may_run_on: false,
        };
        scheduler.in_order(body, 0, true)?;
        if scheduler.must_wait || scheduler.should_wait {
            scheduler.gpu.waits = true;
            // Inside the graph's own site, so that its time on the host includes the device's.
            let wait = if scheduler.must_wait { scheduler.ask("wait", [0]) } else { scheduler.ask("finish", []) };
            let sites = &scheduler.gpu.program.sites;
            match body
                .iter_mut()
                .find(|stmt| matches!(stmt, Stmt::Site(site, _) if sites[*site].kind == SiteKind::Sdfg))
            {
                Some(Stmt::Site(_, inner)) => *inner = vec![Stmt::Block(std::mem::take(inner)), wait],
                _ => body.push(wait),
            }
        }
        Ok(())
    }

    /// The innermost element and its state, for messages at run time.
    fn element(&self) -> String {
        let state = self.elements.iter().rev().skip(1).find(|(kind, _)| *kind == SiteKind::State);
        match (self.elements.last(), state) {
            (Some((_, element)), Some((_, state))) => format!("{element} in {state}"),
            (Some((_, element)), None) => element.clone(),
            (None, _) => format!("sdfg `{}`", self.gpu.program.signature.name),
        }
    }

    /// A call of one of the context's methods.
    fn ask<const N: usize>(&self, method: &'static str, numbers: [usize; N]) -> Stmt {
        let arguments =
            numbers.map(|number| Expr::Int(number as i64)).into_iter().chain([Expr::string(&self.element())]);
        Stmt::Eval(self.gpu.context.clone().method(method, flowprobe_ir::Type::Void, arguments))
    }

    /// Makes the host wait for the streams of the pending work that `matters`.
    fn wait_for(&mut self, matters: impl Fn(&Effects, &Vars) -> bool, done: &mut Vec<Stmt>) {
        while let Some(&(_, stream)) = self.pending.iter().find(|(effects, _)| matters(effects, &self.gpu.program.vars))
        {
            done.push(self.ask("wait", [stream]));
            self.pending.retain(|(_, other)| *other != stream);
        }
    }

    /// Lowers a list whose work all goes to one stream. `settles` says that nothing may stay pending after it.
    fn in_order(&mut self, body: &mut Vec<Stmt>, stream: usize, settles: bool) -> Result<()> {
        let mut done = Vec::new();
        for stmt in std::mem::take(body) {
            let summary = Summary::of(from_ref(&stmt), self.gpu.program);
            self.wait_for(|pending, vars| summary.frees || pending.conflicts(&summary.now, vars), &mut done);
            self.statement(stmt, &summary, stream, &mut done)?;
        }
        self.close(&mut done, settles);
        *body = done;
        Ok(())
    }

    /// Waits for the work on variables whose scope ends here, or for all.
    fn close(&mut self, done: &mut Vec<Stmt>, settles: bool) {
        let mut declared = Vec::new();
        done.iter().for_each(|stmt| stmt.for_each_declared(&mut |var| declared.push(var)));
        self.wait_for(|pending, _| settles || pending.all().any(|var| declared.contains(&var)), done);
    }

    /// Lowers a state, with its independent branches on different streams.
    fn state(&mut self, body: &mut Vec<Stmt>) -> Result<()> {
        let mut schedule = Schedule::default();
        for stmt in std::mem::take(body) {
            let summary = Summary::of(from_ref(&stmt), self.gpu.program);
            self.wait_for(|pending, vars| summary.frees || pending.conflicts(&summary.now, vars), &mut schedule.done);
            let is_joint =
                summary.needs_all || (summary.uses_device && schedule.branches.placed.len() == LONGEST_BRANCHING);
            let mut stream = 0;
            if is_joint {
                self.join(&mut schedule);
            } else if summary.uses_device {
                stream = self.branch(&mut schedule, &summary.later);
            }
            self.statement(stmt, &summary, stream, &mut schedule.done)?;
            let position = schedule.done.len();
            if is_joint {
                schedule.branches = Branches { start: position, ..Branches::default() };
            } else if summary.uses_device {
                schedule.branches.placed.push(Placed { stream, effects: summary.later, position });
            }
        }
        self.join(&mut schedule);
        self.close(&mut schedule.done, true);
        self.gpu.events = self.gpu.events.max(schedule.marks.len());
        let mut marks: Vec<_> = schedule.marks.into_iter().enumerate().collect();
        marks.sort_by_key(|(_, (position, _))| std::cmp::Reverse(*position));
        for (event, (position, stream)) in marks {
            schedule.done.insert(position, self.ask("mark", [event, stream]));
        }
        *body = schedule.done;
        Ok(())
    }

    /// Picks the stream for work with these effects, and makes it follow what the work depends on.
    fn branch(&mut self, schedule: &mut Schedule, effects: &Effects) -> usize {
        let mut needed = [None; MOST_STREAMS];
        for earlier in &schedule.branches.placed {
            let shares_target = overlap(&earlier.effects.atomics, &effects.atomics, &self.gpu.program.vars);
            if shares_target || earlier.effects.conflicts(effects, &self.gpu.program.vars) {
                needed[earlier.stream] = Some(earlier.position);
            }
        }
        let stream = schedule.branches.choose(&needed);
        self.gpu.streams = self.gpu.streams.max(stream + 1);
        needed[0] = needed[0].or(Some(schedule.branches.start));
        for (other, position) in needed.into_iter().enumerate() {
            self.follow(schedule, stream, other, position);
        }
        stream
    }

    fn follow(&self, schedule: &mut Schedule, stream: usize, other: usize, position: Option<usize>) {
        let known = &mut schedule.branches.follows[stream][other];
        let Some(position) = position.filter(|position| stream != other && *known < Some(*position)) else { return };
        *known = Some(position);
        let event = schedule.marks.iter().position(|mark| *mark == (position, other)).unwrap_or_else(|| {
            schedule.marks.push((position, other));
            schedule.marks.len() - 1
        });
        schedule.done.push(self.ask("follow", [stream, event]));
    }

    fn join(&self, schedule: &mut Schedule) {
        for other in 1..MOST_STREAMS {
            let last = schedule.branches.last(other);
            self.follow(schedule, 0, other, last);
        }
    }

    fn statement(&mut self, mut stmt: Stmt, summary: &Summary, stream: usize, done: &mut Vec<Stmt>) -> Result<()> {
        let role = Role::of(&stmt, &self.gpu.program.vars);
        if summary.uses_device {
            check_host_access(&stmt, &self.gpu.program.vars)?;
        }
        let queue = Queue { stream, element: self.element() };
        match role {
            Role::Queued => stmt = self.queued(stmt, &queue)?,
            Role::OnStream => {
                let Stmt::Foreign(foreign) = &mut stmt else { unreachable!("only C++ has this role") };
                foreign.bindings.push(Binding::input(CURRENT_STREAM, self.gpu.stream(stream)));
            }
            Role::Outside => {
                self.compound(&mut stmt, summary, stream)?;
                self.pending.clear();
                done.extend([self.ask("wait", [stream]), stmt, self.ask("wait_for_device", [])]);
                return Ok(());
            }
            Role::Memory => {
                if let Stmt::Allocate(allocate) = &stmt {
                    let element = Expr::string(&format!("array `{}`", allocate.name));
                    let arguments = [self.gpu.context.clone(), allocate.count.clone(), element];
                    stmt = memory::allocation(allocate, arguments, &self.gpu.program.vars);
                }
            }
            Role::Host => {
                self.compound(&mut stmt, summary, stream)?;
            }
        }
        if matches!(role, Role::Queued | Role::OnStream) {
            self.note_pending(&summary.later, stream);
        }
        done.push(stmt);
        Ok(())
    }

    fn queued(&mut self, stmt: Stmt, queue: &Queue) -> Result<Stmt> {
        match stmt {
            Stmt::Map(map) => kernel::launch(self.gpu, queue, *map),
            Stmt::Copy(copy) => transfer::queue(self.gpu, queue, &copy),
            Stmt::Eval(ref call) if let Some((op, operands)) = call.parts() => {
                let arguments = queue.head(self.gpu).into_iter().chain(operands.iter().cloned());
                Ok(Stmt::Eval(Expr::apply(op.clone(), call.ty().clone(), arguments)))
            }
            other => Ok(other),
        }
    }

    fn note_pending(&mut self, later: &Effects, stream: usize) {
        let vars = &self.gpu.program.vars;
        let on_host = later.filtered(|var| !is_on_device(vars, var));
        self.must_wait |= !on_host.is_empty();
        self.should_wait |= !self.may_run_on;
        // The wait at the end of the call covers the caller's arrays, if the host leaves them alone until then.
        if on_host.all().any(|var| !self.arguments.contains(&var)) || on_host.conflicts(&self.by_host, vars) {
            self.pending.push((on_host, stream));
        }
    }

    fn compound(&mut self, stmt: &mut Stmt, summary: &Summary, stream: usize) -> Result<()> {
        if !summary.uses_device {
            return Ok(());
        }
        match stmt {
            Stmt::Site(site, body) => {
                let own = self.gpu.stream(stream);
                let site = &mut self.gpu.program.sites[*site];
                let (kind, element) = (site.kind, site.describe());
                site.stream = (!summary.later.is_empty() || kind != SiteKind::Alloc).then_some(own);
                if let Detail::State { nosync, .. } = site.detail
                    && self.elements.iter().all(|(kind, _)| *kind != SiteKind::State)
                {
                    self.may_run_on = nosync;
                }
                self.elements.push((kind, element.clone()));
                let lowered =
                    if kind == SiteKind::State { self.state(body) } else { self.in_order(body, stream, false) };
                self.elements.pop();
                lowered.within(|| element.replace('`', "\""))
            }
            Stmt::Block(body) => self.in_order(body, stream, false),
            _ => {
                if matches!(stmt, Stmt::Parallel(_)) {
                    flowprobe_ir::refuse!("a CPU_Persistent map has work for the GPU"; help: "give it the schedule `Sequential`");
                }
                if let Stmt::Map(map) = stmt {
                    // The context and its streams belong to one host thread.
                    *stmt = thread::in_order(std::mem::take(&mut map.axes), false, std::mem::take(&mut map.body));
                }
                // Work from before may be waited for on one path only.
                let (before, mut lowered) = (self.pending.clone(), Ok(()));
                stmt.for_each_list_mut(&mut |inner| {
                    self.pending.clear();
                    lowered = lowered.clone().and_then(|()| self.in_order(inner, stream, true));
                });
                self.pending = before;
                lowered
            }
        }
    }
}
