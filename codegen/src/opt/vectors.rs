//! Tells the C++ compiler which innermost loops have independent iterations, where it could not find that out itself.
//!
//! It then turns their branches into selections and masks, and needs no test of the distances between rows.

use flowprobe_ir::Storage;

use crate::analysis::access::{self, Part};
use crate::analysis::alias;
use crate::analysis::cost::distances;
use crate::analysis::dependence::Dependence;
use crate::analysis::effects::{Effects, mixes_arguments};
use crate::analysis::ranges::Ranges;
use crate::loops::{
    Around, Binary, Conduct, Expr, For, Hint, Map, Op, Program, Spread, Stmt, Vars, any, jumps_out, walk, walk_mut,
};
use crate::site::Context;

/// The most assignments that a body may have once its short loops are written out.
const MOST_UNROLLED: i64 = 200;

pub fn run(program: &mut Program) {
    program.bottom_up(&mut |program, stmt, around| {
        let Stmt::For(own) = stmt else { return };
        let counts = own.declares && own.hint.is_none() && own.follows_axis() && !own.axis.is_short();
        if around.context == Context::Device || !counts || any(&own.body, &Stmt::is_long_loop) {
            return;
        }
        if own.independent {
            unroll(&mut own.body);
        }
        if !any(&own.body, &|inner| is_unfit(inner, &program.vars)) {
            mark(program, own, around);
        }
    });
}

/// Has the short loops written out, as they have to be before the one around them can have lanes.
fn unroll(body: &mut [Stmt]) {
    fn size(body: &[Stmt]) -> i64 {
        let own = |stmt: &Stmt| {
            let mut inside = i64::from(matches!(stmt, Stmt::Assign(..) | Stmt::Update(_)));
            stmt.for_each_list(&mut |inner| inside += size(inner));
            stmt.axes().iter().filter_map(|axis| axis.count().as_int()).fold(inside, i64::saturating_mul)
        };
        body.iter().map(own).fold(0, i64::saturating_add)
    }
    if size(body) <= MOST_UNROLLED {
        walk_mut(body, &mut |stmt| match stmt {
            Stmt::For(inner) if inner.declares && inner.hint.is_none() => {
                inner.hint =
                    inner.axis.count().as_int().filter(|count| *count > 1).map(|count| Hint::Unroll(Some(count)))
            }
            _ => {}
        });
    }
}

/// Whether it has no form for vectors, or would need memory for each lane.
fn is_unfit(stmt: &Stmt, vars: &Vars) -> bool {
    let is_scalar = |part: &Expr| match part.parts() {
        Some((Op::Binary(op), [_, divisor])) if op.divides() || *op == Binary::Pow => {
            part.ty().is_integer() && divisor.clone().index().as_int().is_none()
        }
        _ => part.conduct().is_some_and(|conduct| conduct != Conduct::Pure) || part.ty().is_complex(),
    };
    stmt.has(&is_scalar)
        || match stmt {
            Stmt::Declare(var, _) => !vars[*var].is_plain(),
            Stmt::Update(update) => update.combine.sharing != crate::loops::Sharing::Alone,
            _ => !matches!(stmt, Stmt::Assign(..) | Stmt::If(..) | Stmt::For(_) | Stmt::Site(..) | Stmt::Block(_)),
        }
}

fn mark(program: &mut Program, own: &mut For, around: Around) {
    let (vars, effects) = (&program.vars, Effects::of(&own.body));
    let is_shared = |var| !vars[var].is_memory() && !effects.declared.contains(&var);
    let is_of_thread = |var| vars[var].storage == Storage::ThreadLocal;
    if effects.changed().any(is_shared) || effects.all().any(is_of_thread) || jumps_out(&own.body) {
        return;
    }
    if !is_doubtful(own, &effects, vars) || !is_in_rows(own, &effects, vars) {
        return;
    }
    let tested = program.apart.as_ref().and_then(|apart| apart.of(effects.all()));
    let condition = match (tested, around.is_apart) {
        _ if own.independent || !mixes_arguments(&effects, vars) => None,
        (Some(_), Some(true)) => None,
        (Some(apart), None) => Some(vars.value(apart)),
        _ => {
            return program.sites.remark(
                around.site,
                "vectors",
                "has no lanes, since the caller's arrays may overlap",
                "",
            );
        }
    };
    let is_promised = own.independent
        && !any(&own.body, &|stmt| matches!(stmt, Stmt::Update(update) if !matches!(update.target, Expr::Var(..))));
    if !is_promised {
        let map = Map::new("", Spread::Sequential, vec![own.axis.clone()], std::mem::take(&mut own.body));
        let map = Map { promised: 0, ..map };
        let is_free = Dependence::of(&map, &effects, vars).free[0];
        own.body = map.body;
        if !is_free {
            return program.sites.remark(
                around.site,
                "vectors",
                "has no lanes, since its iterations may depend on each other",
                "",
            );
        }
    }
    own.hint = Some(Hint::Lanes(Vec::new(), condition));
    program.sites.remark(around.site, "vectors", "tells the compiler that its iterations are independent", "");
}

/// Whether it has a branch, or writes an array that it also uses at another place.
fn is_doubtful(own: &For, effects: &Effects, vars: &Vars) -> bool {
    let (mut found, mut places) = (false, Vec::new());
    walk(&own.body, &mut |stmt| {
        found |= matches!(stmt, Stmt::If(..));
        access::of_statement(stmt, &mut |access| match access.part {
            Part::Element(element) if !found && effects.changes(access.var) => {
                found |= places.iter().any(|(var, known)| *var == access.var && *known != element);
                places.push((access.var, element));
            }
            _ => {}
        });
    });
    found || (own.independent && effects.changed().any(|var| alias::is_open(var, vars)))
}

/// Whether each store, and most loads, go to the element beside the last. The compiler takes the hint as an order.
fn is_in_rows(own: &For, effects: &Effects, vars: &Vars) -> bool {
    let (mut near, mut far, mut are_stores_near) = (0, 0, true);
    let mut ranges = Ranges::new(std::slice::from_ref(&own.axis), &own.body, effects, vars);
    ranges.walk(&own.body, &mut |stmt, ranges| {
        if matches!(stmt, Stmt::Site(..) | Stmt::Block(_)) {
            return;
        }
        access::of_statement(stmt, &mut |access| {
            let Part::Element(element) = access.part else { return };
            let place = ranges.steady(&element.buffer.at(element.indices.clone()).address());
            let step = match place.as_ref().and_then(Expr::addressed) {
                Some(Expr::Element(element)) => distances(element, &[own.axis.var])[0],
                _ => u32::MAX,
            };
            (near, far) = (near + u32::from(step == 1), far + u32::from(step > 1));
            are_stores_near &= step == 1 || !access.how.changes();
        });
    });
    are_stores_near && near > far
}
