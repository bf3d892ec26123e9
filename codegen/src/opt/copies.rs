//! Picks the way to do a copy on the host: one assignment, a block move, the runtime's tiled copy, or a map.

use flowprobe_ir::{Storage, Type};

use crate::analysis::alias::{self, Alias};
use crate::loops::{Around, Conduct, Copy, Expr, Program, Routine, Spread, Stmt, Unit, Window};
use crate::site::Context;

/// Every copy becomes a map, by way of a temporary if its sides may overlap.
pub fn plainly(program: &mut Program) {
    run(program, false);
}

pub fn tuned(program: &mut Program) {
    run(program, true);
}

fn run(program: &mut Program, tunes: bool) {
    program.bottom_up(&mut |program, stmt, around| {
        if let Stmt::Copy(copy) = stmt
            && around.context != Context::Device
            && !copy.touches_device()
        {
            *stmt = Copier { program, around, tunes }.copy(copy);
        }
    });
}

struct Copier<'p> {
    program: &'p mut Program,
    around: Around,
    tunes: bool,
}

impl Copier<'_> {
    fn remark(&mut self, text: &'static str) {
        self.program.sites.remark(self.around.site, "copies", text, "");
    }

    /// Every element is read before any is written.
    fn copy(&mut self, copy: &Copy) -> Stmt {
        let Copy { source, destination, .. } = copy;
        if source.rank() == 0 && destination.rank() == 0 {
            return copy.element(destination.first(), source.first());
        }
        if let Some(block) = self.block_move(copy) {
            return block;
        }
        let sides = [source, destination].into_iter().filter_map(|side| side.pointer.base());
        match (
            alias::within_copy(copy, &self.program.vars),
            self.program.apart.as_ref().and_then(|apart| apart.of(sides)),
        ) {
            (Alias::No, _) => self.disjoint(copy),
            (Alias::ByCaller, Some(apart)) => {
                let staged = self.staged(copy, |this, step| this.elementwise(step, Spread::Sequential));
                Stmt::If(self.program.vars.value(apart), vec![self.disjoint(copy)], vec![staged])
            }
            _ => self.tiled(copy).unwrap_or_else(|| self.staged(copy, Self::disjoint)),
        }
    }

    fn staged(&mut self, copy: &Copy, step: impl Fn(&mut Self, &Copy) -> Stmt) -> Stmt {
        self.remark("goes through a temporary where its sides may overlap");
        let mut steps = Vec::new();
        let halves = copy.by_way_of_temporary(&mut self.program.vars, &mut steps);
        steps.extend(halves.iter().map(|half| step(self, half)));
        Stmt::Block(steps)
    }

    fn disjoint(&mut self, copy: &Copy) -> Stmt {
        let transposes = unit_axis(&copy.source).zip(unit_axis(&copy.destination)).is_some_and(|(from, to)| from != to);
        let is_alone = self.around.context == Context::Host;
        let direct = self.block_move(copy).or_else(|| (transposes && is_alone).then(|| self.tiled(copy))?);
        direct.unwrap_or_else(|| self.elementwise(copy, if is_alone { Spread::Threads } else { Spread::Sequential }))
    }

    fn elementwise(&mut self, copy: &Copy, spread: Spread) -> Stmt {
        // Another thread would find its own array.
        let is_local = [&copy.source, &copy.destination].iter().any(|side| side.storage == Storage::ThreadLocal);
        Stmt::Map(Box::new(
            copy.elementwise(if is_local { Spread::Sequential } else { spread }, &mut self.program.vars),
        ))
    }

    fn moves_bytes(&self, Copy { source, destination, combine, .. }: &Copy) -> bool {
        self.tunes && combine.is_none() && source.dtype == destination.dtype && source.extents == destination.extents
    }

    /// It is right even if the sides overlap, as is the tiled copy.
    fn block_move(&mut self, copy: &Copy) -> Option<Stmt> {
        let Copy { source, destination, .. } = copy;
        let ([count], Some(_), Some(_)) = (&source.extents[..], unit_axis(source), unit_axis(destination)) else {
            return None;
        };
        let arguments = [destination.pointer.clone(), source.pointer.clone().read_only(), count.clone()];
        self.moves_bytes(copy).then(|| {
            self.remark("is one block move");
            Stmt::Eval(Expr::call("fp::copy_n", Conduct::Memory, Type::Void, arguments))
        })
    }

    fn tiled(&mut self, copy: &Copy) -> Option<Stmt> {
        let Copy { source, destination, .. } = copy;
        if !self.moves_bytes(copy) || source.rank() > Unit::MAX_RANK {
            return None;
        }
        self.remark("is left to the runtime's tiled copy");
        let (types, unit) = (vec![source.dtype.clone()], Some(Unit::Copy));
        let routine = Routine { name: "fp::copy_strided".into(), types, conduct: Conduct::Memory, unit };
        let arguments =
            [destination.pointer.clone(), source.pointer.clone().read_only(), destination.paired_with(source)];
        Some(Stmt::Eval(Expr::routine(routine, Type::Void, arguments)))
    }
}

/// The dimension in which neighbours lie side by side.
fn unit_axis(window: &Window) -> Option<usize> {
    window.strides.iter().position(|stride| *stride == Expr::Int(1))
}
