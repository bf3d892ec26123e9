//! Takes the tree's integer expressions into the symbolic form in which they can be compared and summed.

use flowprobe_ir::{BinaryOp, Expr, Name, Poly, UnaryOp};
use indexmap::IndexSet;
use smol_str::format_smolstr;

use crate::tree::{Ex, VarId, Vars};

/// An expression with more parts than this is given up, so that chains of substitutions cannot explode.
const MAX_PARTS: usize = 200;

/// Names for the tree's variables: `n0`, `n1` and so on.
pub(super) struct Integers<'v> {
    pub vars: &'v Vars,
    named: IndexSet<VarId>,
    counters: usize,
    origins: IndexSet<Ex>,
}

impl<'v> Integers<'v> {
    pub fn new(vars: &'v Vars) -> Self {
        Self { vars, named: IndexSet::new(), counters: 0, origins: IndexSet::new() }
    }

    pub fn name(&mut self, var: VarId) -> Name {
        format_smolstr!("n{}", self.named.insert_full(var).0)
    }

    /// The variable behind a name; none for a [`counter`](Self::counter).
    pub fn var(&self, name: &str) -> Option<VarId> {
        self.named.get_index(name.strip_prefix('n')?.parse().ok()?).copied()
    }

    /// A new name for the number of an iteration.
    pub fn counter(&mut self) -> Name {
        self.counters += 1;
        format_smolstr!("k{}", self.counters)
    }

    /// A stand-in for the address in a pointer that is not a variable.
    pub fn origin(&mut self, pointer: &Ex) -> Expr {
        Expr::Name(format_smolstr!("p{}", self.origins.insert_full(pointer.clone()).0))
    }

    /// `ex`, if it is integer arithmetic on variables alone.
    pub fn of(&mut self, ex: &Ex) -> Option<Expr> {
        match ex {
            Ex::Int(value) => Some((*value).into()),
            Ex::Var(var) => {
                let described = &self.vars[*var];
                let is_integer = described.ty.is_signed() || described.ty.is_unsigned();
                (is_integer && described.length.is_none()).then(|| Expr::Name(self.name(*var)))
            }
            Ex::Cast(ty, operand) if ty.is_integer() && ty.size() >= Some(4) => self.of(operand),
            Ex::Unary("-", operand) => Some(Expr::Unary(UnaryOp::Negate, self.of(operand)?.into())),
            Ex::Binary(op, operands) => binary(op, self.of(&operands[0])?, self.of(&operands[1])?),
            Ex::Select(parts) => {
                let [holds, _] = self.cases(&parts[0])?;
                let taken = holds.into_iter().map(|case| Expr::call("Max", vec![case, 0.into()])).reduce(plus)?;
                let otherwise = self.of(&parts[2])?;
                Some(plus(times(taken, minus(self.of(&parts[1])?, otherwise.clone())), otherwise))
            }
            Ex::Call(function, arguments) => {
                call(function, arguments.iter().map(|argument| self.of(argument)).collect::<Option<_>>()?)
            }
            _ => None,
        }
    }

    /// The ways in which a comparison of integers can hold, and those in which it can fail. Each way is a
    /// number that is 1 if it applies, and otherwise 0 or less.
    pub fn cases(&mut self, condition: &Ex) -> Option<[Vec<Expr>; 2]> {
        let Ex::Binary(op, operands) = condition else { return None };
        let excess = minus(self.of(&operands[0])?, self.of(&operands[1])?);
        let positive = |value: Expr| Expr::call("Min", vec![value, 1.into()]);
        let greater = || positive(excess.clone());
        let less = || positive(minus(0.into(), excess.clone()));
        let at_least = || positive(plus(excess.clone(), 1.into()));
        let at_most = || positive(minus(1.into(), excess.clone()));
        let equal = || minus(1.into(), Expr::call("Abs", vec![excess.clone()]));
        Some(match *op {
            "<" => [vec![less()], vec![at_least()]],
            "<=" => [vec![at_most()], vec![greater()]],
            ">" => [vec![greater()], vec![at_most()]],
            ">=" => [vec![at_least()], vec![less()]],
            "==" => [vec![equal()], vec![less(), greater()]],
            "!=" => [vec![less(), greater()], vec![equal()]],
            _ => return None,
        })
    }
}

/// Whether `name` is an [`origin`](Integers::origin).
pub(super) fn is_origin(name: &Name) -> bool {
    name.starts_with('p')
}

fn binary(op: &str, left: Expr, right: Expr) -> Option<Expr> {
    Some(match op {
        "+" => plus(left, right),
        "-" => minus(left, right),
        "*" => times(left, right),
        "/" => Expr::call("int_div", vec![left, right]),
        "%" if is_small(&left) && is_small(&right) => {
            minus(left.clone(), times(Expr::call("int_div", vec![left, right.clone()]), right))
        }
        "<<" => times(left, Expr::binary(BinaryOp::Pow, 2.into(), right)),
        _ => return None,
    })
}

fn call(function: &str, arguments: Vec<Expr>) -> Option<Expr> {
    Some(match (function.rsplit("::").next()?, arguments.as_slice()) {
        ("min", [_, _, ..]) => arguments.into_iter().reduce(|a, b| Expr::call("Min", vec![a, b]))?,
        ("max", [_, _, ..]) => arguments.into_iter().reduce(|a, b| Expr::call("Max", vec![a, b]))?,
        ("abs", [_]) => Expr::call("Abs", arguments),
        ("floor_div", [_, _]) => Expr::call("int_floor", arguments),
        ("ceil_div", [_, _]) => Expr::call("int_ceil", arguments),
        ("c_div", [a, b]) => binary("/", a.clone(), b.clone())?,
        ("c_mod", [a, b]) => binary("%", a.clone(), b.clone())?,
        ("py_mod", [a, b]) if is_small(a) && is_small(b) => {
            minus(a.clone(), times(Expr::call("int_floor", arguments.clone()), b.clone()))
        }
        ("pow", [a, b]) => Expr::binary(BinaryOp::Pow, a.clone(), b.clone()),
        _ => return None,
    })
}

pub(super) fn plus(a: Expr, b: Expr) -> Expr {
    Expr::binary(BinaryOp::Add, a, b)
}

pub(super) fn minus(a: Expr, b: Expr) -> Expr {
    Expr::binary(BinaryOp::Sub, a, b)
}

pub(super) fn times(a: Expr, b: Expr) -> Expr {
    Expr::binary(BinaryOp::Mul, a, b)
}

/// The form in which equal expressions look equal.
pub(super) fn normal(expr: &Expr) -> Expr {
    Poly::of(expr).to_expr()
}

pub(super) fn mentions(expr: &Expr, name: &Name) -> bool {
    expr.mentions(|found| found == name)
}

/// What a name stands for: itself (`None`), an expression, or something unknown (`Some(None)`).
pub(super) type Values<'a> = &'a dyn Fn(&Name) -> Option<Option<Expr>>;

/// `expr` with names replaced, unless one of them is unknown.
pub(super) fn replace(expr: &Expr, values: Values) -> Option<Expr> {
    if !expr.mentions(|name| values(name).is_some()) {
        return Some(expr.clone());
    }
    if expr.mentions(|name| matches!(values(name), Some(None))) {
        return None;
    }
    let result = normal(&expr.substitute(&|name| values(name).flatten()));
    is_small(&result).then_some(result)
}

fn is_small(expr: &Expr) -> bool {
    let mut parts = 0;
    expr.walk(&mut |_| parts += 1);
    parts <= MAX_PARTS
}

/// `expr` with `name` replaced by `value`.
pub(super) fn at(expr: &Expr, name: &Name, value: &Expr) -> Option<Expr> {
    replace(expr, &|found| (found == name).then(|| Some(value.clone())))
}

/// The values that a loop gives its variable.
pub(super) struct Loop {
    pub var: Name,
    pub start: Expr,
    pub step: Expr,
    /// The number of iterations, or less than zero.
    pub trips: Expr,
    /// Stands for the number of an iteration.
    pub counter: Name,
}

impl Loop {
    /// The variable's value in iteration `number`.
    pub fn value(&self, number: Expr) -> Expr {
        normal(&plus(self.start.clone(), times(self.step.clone(), number)))
    }

    pub fn last(&self) -> Expr {
        self.value(minus(self.trips.clone(), 1.into()))
    }
}
