//! Turns a nest inside out: a block of independent iterations goes through the loops in their body side by side.
//!
//! So the columns of a vertical sweep become the lanes of its vectors. Where they lie far apart, a few at a time still
//! hide the latency of a recurrence.

mod cut;
mod values;

use cut::Cutter;

use crate::analysis::cost::{FACTOR, distances, for_each_element};
use crate::analysis::dependence::Dependence;
use crate::analysis::effects::Effects;
use crate::loops::{Around, Expr, For, Map, Program, Spread, Stmt, Vars, any, walk};

/// Enough for the processor to see that it reads a stretch of memory.
const WIDE: i64 = 256;
/// More streams than this would evict each other from the cache.
const NARROW: i64 = 4;

pub fn run(program: &mut Program) {
    if program.device.is_some() {
        return;
    }
    program.with_call(|program, body, site| {
        for width in [WIDE, NARROW] {
            list(program, body, Around::call(site), width);
        }
    });
}

/// Says whether there are lanes in it.
fn list(program: &mut Program, body: &mut [Stmt], around: Around, width: i64) -> bool {
    let mut found = false;
    for stmt in body {
        if matches!(stmt, Stmt::For(own) if own.is_blocks) {
            found = true;
            continue;
        }
        let (inside, mut has_lanes) = (around.inside(stmt), false);
        stmt.for_each_list_mut(&mut |inner| has_lanes |= list(program, inner, inside, width));
        if let Stmt::For(own) = stmt
            && !has_lanes
            && is_candidate(own)
            && let Some(turned) = turn(program, own, around, width)
        {
            (*stmt, has_lanes) = (turned, true);
        }
        found |= has_lanes;
    }
    found
}

/// Directly nested loops of one map are in the best order already.
fn is_candidate(own: &For) -> bool {
    own.independent
        && own.hint.is_none()
        && own.axis.step == Expr::Int(1)
        && !own.axis.is_short()
        && !matches!(&own.body[..], [Stmt::For(inner)] if inner.independent && !inner.axis.is_short())
        && any(&own.body, &Stmt::is_long_loop)
        && !any(&own.body, &|stmt| matches!(stmt, Stmt::Parallel(_) | Stmt::Outlined(_)))
}

fn turn(program: &mut Program, own: &For, around: Around, width: i64) -> Option<Stmt> {
    let effects = Effects::of(&own.body);
    let mut cutter = Cutter::new(own, &effects, &program.vars);
    let innermost = cutter.innermost(&own.body);
    if innermost.is_empty() || !pays(own, &innermost, &effects, width, &program.vars) {
        return None;
    }
    let turned = cutter.cut(program).and_then(|cut| values::carry(cut, own, width, program));
    let remark = match (&turned, width) {
        (None, _) => "keeps its loops inside, since a temporary or a call cannot be given lanes",
        (_, WIDE) => "has neighbouring iterations as the lanes of the loops inside it",
        _ => "runs a few iterations side by side, since the loops inside it wait for their own results",
    };
    program.sites.remark(around.site, "lanes", remark, &program.vars[own.axis.var].name);
    walk(turned.as_slice(), &mut |stmt| {
        if let Stmt::Site(site, _) = stmt {
            for repeat in &mut program.sites[*site].traits.loops {
                (repeat.strided, repeat.better, repeat.could_vectorise) = (Vec::new(), None, false);
            }
        }
    });
    turned
}

fn pays(own: &For, innermost: &[&For], effects: &Effects, width: i64, vars: &Vars) -> bool {
    let (mut far_across, mut far_along) = (0, 0);
    for inner in innermost {
        for_each_element(&inner.body, &mut |element, weight| {
            if element.buffer.start.base().is_none_or(|var| !effects.declared.contains(&var)) {
                let steps = distances(element, &[own.axis.var, inner.axis.var]);
                far_across += weight * u32::from(steps[0] >= FACTOR / 2);
                far_along += weight * u32::from(steps[1] >= FACTOR / 2);
            }
        });
    }
    let is_bound = |inner: &&For| {
        let map = Map::new("", Spread::Sequential, vec![inner.axis.clone()], inner.body.clone());
        !Dependence::of(&Map { promised: 0, ..map }, &Effects::of(&inner.body), vars).free[0]
    };
    // A sum has lanes of its own, and integers are quick.
    let waits = |inner: &&For| {
        let is_slow = |stmt: &Stmt| matches!(stmt, Stmt::Assign(target, _) if target.ty().is_float());
        !inner.independent
            && any(&inner.body, &is_slow)
            && !any(&inner.body, &|stmt| matches!(stmt, Stmt::Update(_)))
            && is_bound(inner)
    };
    match width {
        WIDE => far_across < far_along || (far_across == 0 && innermost.iter().any(is_bound)),
        _ => innermost.iter().any(waits),
    }
}
