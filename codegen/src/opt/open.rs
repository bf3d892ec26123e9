//! Puts loops in the place of copies, reductions and products with a vector, so that the next passes can see into them,
//! and speaks of every element by its container. What no pass has changed goes back to its tuned form.

use crate::analysis::alias::{self, Alias};
use crate::analysis::views;
use crate::loops::{Around, Copy, Detail, Expr, Fold, Program, Spread, Stmt, rewrite_all, walk_mut};
use crate::site::Context;

pub fn run(program: &mut Program) {
    if program.device.is_none() {
        program.with_versions(&mut list);
    }
}

fn list(program: &mut Program, body: &mut Vec<Stmt>, around: Around) {
    for stmt in body {
        if stmt.has(&|part| matches!(part, Expr::Element(element) if element.buffer.corner.is_some())) {
            stmt.for_each_expression_mut(&mut |expr| *expr = expr.rewrite(&mut traced));
        }
        let inside = around.inside(stmt);
        stmt.for_each_list_mut(&mut |inner| list(program, inner, inside));
        if let Some(mut loops) = loops(stmt, program, around) {
            rewrite_all(std::slice::from_mut(&mut loops), &mut traced);
            let tuned = std::mem::replace(stmt, loops.clone());
            program.opened.entry(around.site).or_default().push([loops, tuned]);
        }
    }
}

/// An address stays as it is, since a corner may go with it.
fn traced(part: &Expr) -> Option<Expr> {
    match part {
        Expr::Element(element) => views::traced(element).map(|outer| outer.rewrite(&mut traced)),
        _ => part.addressed().map(|_| part.clone()),
    }
}

fn loops(stmt: &Stmt, program: &mut Program, around: Around) -> Option<Stmt> {
    let Program { vars, sites, is_strict, .. } = program;
    let site = &sites[around.site];
    let spread = if around.context == Context::Host && !site.in_map { Spread::Threads } else { Spread::Sequential };
    let is_of_thread =
        |part: &Expr| part.as_var().is_some_and(|var| vars[var].storage == flowprobe_ir::Storage::ThreadLocal);
    match (stmt, &site.detail) {
        (Stmt::Copy(copy), _) if !stmt.has(&is_of_thread) => {
            let Copy { source, destination, .. } = &**copy;
            let is_apart = alias::between_windows(source, destination, vars) == Alias::No;
            (is_apart && source.extents == destination.extents && source.rank() > 0).then(|| {
                Stmt::Map(Box::new(views::unflattened(copy).as_ref().unwrap_or(copy).elementwise(spread, vars)))
            })
        }
        // The routine has an order of its own, which the other levels keep.
        (Stmt::Assign(..) | Stmt::Eval(_), Detail::Library(library)) if !*is_strict && !stmt.has(&is_of_thread) => {
            let fold = library.fold.as_ref().filter(|fold| Fold::call_in(stmt).as_ref() == Some(&fold.call))?;
            fold.loops(&site.meta.label, spread, vars)
        }
        _ => None,
    }
}

pub fn close(program: &mut Program) {
    let mut opened = std::mem::take(&mut program.opened);
    program.with_call(|program, body, _| {
        walk_mut(body, &mut |stmt| {
            let Stmt::Site(site, inside) = stmt else { return };
            for [loops, tuned] in opened.remove(site).unwrap_or_default() {
                let mut tuned = Some(tuned);
                walk_mut(inside, &mut |own| _ = tuned.take_if(|_| *own == loops).map(|tuned| *own = tuned));
                if tuned.is_some() {
                    program.sites.remark(
                        *site,
                        "open",
                        "has loops in the place of a routine, for the other passes' sake",
                        "",
                    );
                    if let Detail::Library(_) = program.sites[*site].detail {
                        program.sites[*site].detail = Detail::None;
                    }
                }
            }
        })
    });
}
