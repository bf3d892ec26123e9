//! How far from zero the integers in a kernel can be, in terms of values that the host knows before the launch.
//!
//! Unlike [`ranges`](super::ranges), it bounds every step of a computation at once, and not only the result: the bound
//! of a sum or a product is no less than those of its operands.

use flowprobe_ir::Type;
use rustc_hash::{FxHashMap, FxHashSet};

use super::affine::Poly;
use super::traps::may_trap;
use crate::loops::{Among, Axis, Binary, Expr, For, Launch, Literal, Op, Place, Reach, Stmt, Unary, VarId, Vars, walk};

/// The most threads in a block.
const BLOCK: i64 = 1024;
/// Variables that are set from each other are followed so many times against the order of the code.
const ROUNDS: usize = 8;

/// A bound on an absolute value. Its multiples are positive, and each factor stands for the absolute value of that
/// expression, or for one if that is more.
#[derive(Clone, Debug, PartialEq)]
pub struct Magnitude(Poly);

impl Magnitude {
    /// None is past 32 bits whatever the factors are.
    fn checked(poly: Option<Poly>) -> Option<Magnitude> {
        poly.map(Magnitude).filter(|bound| bound.least() < i32::MAX.into())
    }

    fn constant(value: i64) -> Option<Magnitude> {
        Magnitude::checked(value.checked_abs().map(|value| value.max(1).into()))
    }

    fn least(&self) -> i64 {
        self.0.terms().fold(0, |sum, (_, times)| sum.saturating_add(times))
    }

    pub fn plus(&self, other: &Magnitude) -> Option<Magnitude> {
        Magnitude::checked(self.0.plus(&other.0, 1))
    }

    pub fn times(&self, other: &Magnitude) -> Option<Magnitude> {
        Magnitude::checked(self.0.times(&other.0))
    }

    /// One that is no less than either.
    pub fn join(&self, other: &Magnitude) -> Option<Magnitude> {
        Magnitude::checked(self.0.termwise_max(&other.0))
    }

    /// Whether the two have the same factors, or `other` has only some of them.
    pub fn is_like(&self, other: &Magnitude) -> bool {
        other.terms().all(|(theirs, _)| theirs.is_empty() || self.terms().any(|(own, _)| own == theirs))
    }

    pub fn terms(&self) -> impl Iterator<Item = (&[Expr], i64)> {
        self.0.terms()
    }
}

/// One way in which a variable gets a value.
enum Source<'a> {
    Value(&'a Expr),
    Counts(&'a For),
}

/// The bounds that hold throughout one kernel.
pub struct Magnitudes {
    declared: FxHashSet<VarId>,
    /// The variables that something reaches through their address.
    escaped: FxHashSet<VarId>,
    of_variable: FxHashMap<VarId, Magnitude>,
    /// On the positions along x, y and z, those past the end of the range included.
    of_grid: Vec<Magnitude>,
}

impl Magnitudes {
    /// Nothing if not even the grid has a bound.
    pub fn of(launch: &Launch, vars: &Vars) -> Option<Magnitudes> {
        let (mut sources, mut order) = (FxHashMap::<VarId, Vec<Source<'_>>>::default(), Vec::new());
        let mut escaped = FxHashSet::default();
        walk(&launch.body, &mut |stmt| {
            stmt.for_each_declared(&mut |var| order.push(var));
            match stmt {
                Stmt::Declare(var, Some(value)) | Stmt::Assign(Expr::Var(var, _), value) => {
                    sources.entry(*var).or_default().push(Source::Value(value))
                }
                Stmt::For(counted) => sources.entry(counted.axis.var).or_default().push(Source::Counts(counted)),
                _ => {}
            }
            escaping(stmt, &mut |var| _ = escaped.insert(var));
        });
        let declared = order.iter().copied().collect();
        let mut found = Magnitudes { declared, escaped, of_variable: FxHashMap::default(), of_grid: Vec::new() };
        let block = Magnitude::constant(BLOCK)?;
        found.of_grid = launch.extent.iter().map(|count| found.bound(count)?.plus(&block)).collect::<Option<_>>()?;

        order.retain(|var| vars[*var].ty.is_signed() && !vars[*var].is_memory() && vars[*var].reach != Reach::Open);
        order.retain(|var| sources.contains_key(var) && !found.escaped.contains(var));
        for _ in 0..ROUNDS {
            let before = order.len();
            order.retain(|var| !found.settle(*var, &sources[var], launch.axes.iter().find(|axis| axis.var == *var)));
            if order.len() == before {
                break;
            }
        }
        Some(found)
    }

    /// Bounds `var`, if all that it is set from has a bound. Where the threads divide an `axis`, the variable is only
    /// used while it is within that.
    fn settle(&mut self, var: VarId, sources: &[Source<'_>], axis: Option<&Axis>) -> bool {
        let each = sources.iter().map(|source| match source {
            Source::Value(value) => self.bound(value),
            Source::Counts(counted) => self.of_counter(counted),
        });
        let assigned = each.reduce(|a, b| a?.join(&b?)).flatten();
        let bound = match axis {
            Some(axis) => assigned.and_then(|_| self.bound(&axis.start)?.join(&self.bound(&axis.stop)?)),
            None => assigned,
        };
        bound.map(|bound| self.of_variable.insert(var, bound)).is_some()
    }

    /// On all the values that a loop gives its counter, the one that ends it included.
    pub fn of_counter(&self, For { axis, test, .. }: &For) -> Option<Magnitude> {
        let is_stride = |part: &Expr| matches!(part.parts(), Some((Op::Place(Place::Count(..) | Place::BlockSize), _)));
        let nears_stop = match (test, &axis.step) {
            (None, _) | (Some(Binary::Lt), Expr::Int(1..)) | (Some(Binary::Gt), Expr::Int(..0)) => true,
            (Some(Binary::Lt), step) => step.any(&is_stride) && !step.mentions(&|_| true),
            _ => false,
        };
        let last = self.bound(&axis.stop).filter(|_| nears_stop)?.plus(&self.bound(&axis.step)?)?;
        if axis.start.as_var() == Some(axis.var) { Some(last) } else { last.join(&self.bound(&axis.start)?) }
    }

    /// Whether the variable's value is all that the kernel uses of it.
    pub fn is_plain(&self, var: VarId) -> bool {
        !self.escaped.contains(&var)
    }

    pub fn is_parameter(&self, var: VarId) -> bool {
        !self.declared.contains(&var)
    }

    pub fn of_grid(&self) -> &[Magnitude] {
        &self.of_grid
    }

    /// A bound on `expr`. It also holds for the operands of sums, products, extremes and choices, but not of divisions.
    pub fn bound(&self, expr: &Expr) -> Option<Magnitude> {
        match expr {
            Expr::Int(value) => Magnitude::constant(*value),
            Expr::Var(var, _) if self.declared.contains(var) => self.of_variable.get(var).cloned(),
            _ if !expr.ty().is_integer() => None,
            _ => self.of_operation(expr).or_else(|| self.is_known_to_host(expr).then(|| atom(expr))),
        }
    }

    /// The same, if it follows from bounds on the operands.
    pub fn of_operation(&self, expr: &Expr) -> Option<Magnitude> {
        let both = |a: &Expr, b: &Expr| Some((self.bound(a)?, self.bound(b)?));
        match expr.parts().filter(|_| matches!(expr.ty(), Type::Int32 | Type::Int64))? {
            (Op::Literal(Literal::Zero), _) => Magnitude::constant(0),
            (Op::Cast | Op::Unary(Unary::Negate), [inner]) => self.bound(inner),
            (Op::Select, [_, a, b]) | (Op::Binary(Binary::Min | Binary::Max), [a, b]) => {
                both(a, b).and_then(|(a, b)| a.join(&b))
            }
            (Op::Binary(Binary::Add | Binary::Sub), [a, b]) => both(a, b).and_then(|(a, b)| a.plus(&b)),
            (Op::Binary(Binary::Mul), [a, b]) => both(a, b).and_then(|(a, b)| a.times(&b)),
            (Op::Binary(Binary::Rem | Binary::FloorRem), [a, b]) => both(a, b).map(|(_, divisor)| divisor),
            (Op::Binary(op), [a, b]) if op.divides() => both(a, b).map(|(dividend, _)| dividend),
            (Op::Routine(routine), [span, _]) if routine.name == "fp::steps" => self.bound(span),
            (Op::Place(place), _) => match place {
                Place::Index(Among::Block, _) | Place::Count(Among::Block, _) => Magnitude::constant(BLOCK),
                Place::Number(Among::Block) | Place::BlockSize | Place::WarpSize => Magnitude::constant(BLOCK),
                Place::Iteration(_, along) | Place::Index(_, along) | Place::Count(_, along) => {
                    self.of_grid.get(*along).cloned().or(Magnitude::constant(BLOCK))
                }
                Place::Number(_) => None,
            },
            _ => None,
        }
    }

    /// Whether the host can evaluate it for any launch, and gets the kernel's value. Their maths libraries may differ.
    fn is_known_to_host(&self, expr: &Expr) -> bool {
        let is_inexact = |part: &Expr| !part.ty().is_integer() && *part.ty() != Type::Bool;
        !may_trap(expr) && !expr.mentions(&|var| self.declared.contains(&var)) && !expr.any(&is_inexact)
    }
}

fn atom(expr: &Expr) -> Magnitude {
    Magnitude(Poly::factor(expr.clone()))
}

/// Calls `visit` on each variable that the statement uses other than by reading or assigning it.
fn escaping(stmt: &Stmt, visit: &mut dyn FnMut(VarId)) {
    let mut place = |place: &Expr| place.as_var().into_iter().for_each(&mut *visit);
    match stmt {
        Stmt::Update(update) => [&update.target].into_iter().chain(&update.fetch).for_each(&mut place),
        Stmt::Foreign(code) => {
            code.bindings.iter().filter(|each| each.by_reference).for_each(|each| place(&each.value))
        }
        _ => {}
    }
    stmt.for_each_expression(&mut |expr| {
        expr.walk(&mut |part| {
            if let Some((Op::Address | Op::Output, [inner])) = part.parts() {
                place(inner);
            }
        })
    });
}
