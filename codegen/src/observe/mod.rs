//! Notes on each site what a report's advice needs to know about the code that really runs. It changes no code.

mod handing;
pub mod outlook;
mod repeats;

use crate::loops::{Detail, Program, Stmt, class};
use crate::site::{Context, SiteKind};

/// While maps are still maps, with their threads and the order of their loops decided.
pub fn loops(program: &mut Program) {
    repeats::survey(program);
    handing::survey(program);
}

/// Once it is settled where the memory of temporaries comes from.
pub fn memory(program: &mut Program) {
    program.top_down(&mut |program, stmt, around| {
        let site = &mut program.sites[around.site];
        match (&*stmt, &site.detail) {
            (Stmt::Allocate(new), _) if !new.keep && !new.pool && site.kind == SiteKind::Alloc => {
                let is_reused = program.vars[new.holder].ty == class("LoopBuffer");
                site.traits.allocates.push(new.name.to_string());
                site.traits.allocates_in_loop |= !is_reused && site.nesting.around > 0;
            }
            (_, Detail::Data { data, .. }) if site.kind == SiteKind::Copy && around.context == Context::Host => {
                if let [(_, from), (_, to)] = &data[..] {
                    site.traits.crosses = from.storage.is_device() != to.storage.is_device();
                }
            }
            _ => {}
        }
    });
}
