//! The loops of one statement, and the uses of memory in them.

use flowprobe_ir::{Storage, Type};
use rustc_hash::FxHashMap;

use crate::analysis::access::{self, Access, How, Part};
use crate::analysis::affine::Poly;
use crate::analysis::alias;
use crate::loops::{Axis, Conduct, Detail, Element, Op, Program, Spread, Stmt, VarId, jumps_out};

#[derive(Default)]
pub struct Outline<'s> {
    /// Each axis of a map is one. Parents come first.
    pub loops: Vec<Loop<'s>>,
    pub uses: Vec<Use<'s>>,
    /// The innermost loop around each declaration.
    pub declared: FxHashMap<VarId, Option<usize>>,
    /// The innermost loop around each call of a routine.
    pub calls: Vec<Option<usize>>,
    /// Whether it has anything that may not be repeated, or that no access shows.
    pub is_unfit: bool,
}

pub struct Loop<'s> {
    pub stmt: &'s Stmt,
    /// Nothing for a loop that does not count.
    pub axis: Option<&'s Axis>,
    pub parent: Option<usize>,
    /// Whether any part of its range could be run by itself.
    pub can_be_cut: bool,
}

/// A use of memory, or a change of a scalar.
pub struct Use<'s> {
    pub var: VarId,
    pub changes: bool,
    /// Set if this allocates it.
    pub count: Option<&'s crate::loops::Expr>,
    pub element: Option<&'s Element>,
    /// The innermost loop around it.
    pub inside: Option<usize>,
    /// For each index that is a counter plus a constant: its axis, that loop, and the constant.
    pub links: Vec<(usize, usize, i64)>,
}

impl Use<'_> {
    /// The loops that its indices follow.
    pub fn loops(&self) -> impl Iterator<Item = usize> {
        self.links.iter().map(|(_, own, _)| *own)
    }
}

impl<'s> Outline<'s> {
    pub fn of(stmt: &'s Stmt, program: &Program) -> Outline<'s> {
        let mut outline = Outline { is_unfit: jumps_out(std::slice::from_ref(stmt)), ..Outline::default() };
        outline.add(stmt, None, program);
        outline
    }

    /// A loop and those around it, from the inside out.
    pub fn around(&self, inside: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(inside, |at| self.loops[*at].parent)
    }

    fn add(&mut self, stmt: &'s Stmt, mut inside: Option<usize>, program: &Program) {
        let vars = &program.vars;
        self.is_unfit |= is_unfit(stmt, program);
        if stmt.has(&|part| part.conduct() == Some(Conduct::Memory)) {
            self.calls.push(inside);
        }
        if !stmt.is_loop() {
            stmt.for_each_declared(&mut |var| _ = self.declared.insert(var, inside));
        }
        let is_opaque = access::of_statement(stmt, &mut |Access { var, how, part }| {
            let own = &vars[var];
            self.is_unfit |=
                matches!(how, How::Keep) || alias::is_open(var, vars) || own.storage == Storage::ThreadLocal;
            let changes = how.changes() || matches!(how, How::Rebind);
            let is_local = matches!(stmt, Stmt::Declare(new, _) if *new == var)
                || (!own.is_memory() && self.declared.get(&var) == Some(&inside));
            if (own.is_memory() || changes) && !is_local {
                let count = if let (Stmt::Allocate(new), How::Rebind) = (stmt, how) { Some(&new.count) } else { None };
                let element = if let Part::Element(element) = part { Some(element) } else { None };
                let element = element.filter(|element| element.buffer.start.as_var() == Some(var));
                let links = element.map(|element| self.links(element, inside)).unwrap_or_default();
                self.uses.push(Use { var, changes, count, element, inside, links });
            }
        });
        self.is_unfit |= is_opaque;
        let can_be_cut = match stmt {
            Stmt::For(own) => own.declares && own.follows_axis() && own.hint.is_none() && !jumps_out(&own.body),
            _ => true,
        };
        let axes = stmt.axes().iter().map(Some).chain(matches!(stmt, Stmt::While(..)).then_some(None));
        for axis in axes {
            let counts = axis.is_some_and(|axis| axis.step.as_int() == Some(1) && vars[axis.var].ty == Type::Int64);
            self.loops.push(Loop { stmt, axis, parent: inside, can_be_cut: can_be_cut && counts });
            inside = Some(self.loops.len() - 1);
        }
        stmt.for_each_list(&mut |body| body.iter().for_each(|inner| self.add(inner, inside, program)));
    }

    fn links(&self, element: &Element, inside: Option<usize>) -> Vec<(usize, usize, i64)> {
        let link = |(axis, index): (usize, &crate::loops::Expr)| {
            let index = Poly::of(index);
            let counter = index.factors().next()?.as_var()?;
            let (slope, rest) = index.linear_in(counter)?;
            let own = self.around(inside).find(|at| self.loops[*at].axis.is_some_and(|axis| axis.var == counter))?;
            (slope.constant() == Some(1)).then_some((axis, own, rest.constant().filter(|by| by.abs() < 1 << 20)?))
        };
        element.indices.iter().enumerate().filter_map(link).collect()
    }
}

fn is_unfit(stmt: &Stmt, Program { sites, .. }: &Program) -> bool {
    match stmt {
        Stmt::Site(site, _) => {
            // The system's product of a matrix and a vector is worth more than the cache.
            let is_product = matches!(&sites[*site].detail, Detail::Library(library)
                if library.fold.as_ref().is_some_and(|fold| fold.factors.len() > 1 && fold.is_folded.len() > 1));
            sites[*site].shows_data() || is_product
        }
        Stmt::Map(map) => {
            !matches!(map.spread, Spread::Threads | Spread::Sequential)
                || map.omp_threads > 0
                || map.omp_schedule.is_some()
        }
        Stmt::Allocate(new) => new.keep,
        Stmt::Label(_) | Stmt::Parallel(_) | Stmt::Copy(_) => true,
        _ => stmt.has(&|part| matches!(part.parts(), Some((Op::Method(..), _)))),
    }
}
