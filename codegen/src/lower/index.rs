//! Sizes, ranges and indices: 64-bit arithmetic in which `/` is exact until something rounds it.

use flowprobe_ir::{BinaryOp, Call, Expr as Syntax, Result, Type, UnaryOp, refuse};

use super::Lowerer;
use super::expression::Mode;
use super::value::Value;
use crate::loops::{Binary, Conduct, Expr};

/// A sum of fractions repeats their denominators, so that the code for nested ones grows exponentially.
const MAX_DENOMINATOR_PARTS: usize = 1000;

/// A numerator and a denominator.
#[derive(Clone)]
struct Ratio(Expr, Expr);

impl Ratio {
    fn whole(ex: Expr) -> Ratio {
        Ratio(ex, Expr::Int(1))
    }

    fn over(self, other: Ratio) -> Ratio {
        Ratio(self.0 * other.1, self.1 * other.0)
    }

    fn floor(self) -> Ratio {
        Ratio::whole(self.0.floor_div(self.1))
    }

    fn truncated(self) -> Expr {
        let is_power = |part: &Expr| matches!(part.as_binary(), Some((Binary::Pow, ..)));
        match (&self.0, &self.1) {
            (_, Expr::Int(1)) => self.0,
            (Expr::Int(a), Expr::Int(b @ 1..)) => Expr::Int(a / b),
            // The exponent is seldom negative, and then there is nothing to divide by.
            (_, denominator) if denominator.any(&is_power) => {
                let is_whole = Expr::binary(Binary::Eq, self.1.clone(), Expr::Int(1));
                Expr::select(is_whole, self.0.clone().index(), Expr::wide(Binary::Div, self.0, self.1))
            }
            _ => Expr::wide(Binary::Div, self.0, self.1),
        }
    }

    /// The same with a positive denominator.
    fn upright(self) -> Ratio {
        let sign = match self.1 {
            Expr::Int(denominator) => Expr::Int(if denominator < 0 { -1 } else { 1 }),
            _ => Expr::call("fp::direction", Conduct::Pure, Type::Int64, [self.1.clone()]),
        };
        Ratio(self.0 * sign.clone(), self.1 * sign)
    }

    /// `apply` on the numerators of the two over a common denominator.
    fn combined(self, other: Ratio, apply: impl FnOnce(Expr, Expr) -> Expr) -> Ratio {
        if self.1 == other.1 {
            return Ratio(apply(self.0, other.0), self.1);
        }
        Ratio(apply(self.0 * other.1.clone(), other.0 * self.1.clone()), self.1 * other.1)
    }

    fn remainder(self, op: Binary, divisor: Ratio) -> Ratio {
        self.combined(divisor, |a, b| match (&a, &b) {
            (Expr::Int(a), Expr::Int(b @ 1..)) => Expr::Int(if op == Binary::Rem { a % b } else { a.rem_euclid(*b) }),
            _ => Expr::wide(op, a, b),
        })
    }

    /// A negative exponent turns the fraction over. Where its sign is not known, one of the two parts is 1.
    fn power(self, exponent: Expr) -> Ratio {
        let (up, down) = (exponent.clone().at_least_zero(), (-exponent).at_least_zero());
        let part = |first: &Expr, second: &Expr| power(first.clone(), up.clone()) * power(second.clone(), down.clone());
        Ratio(part(&self.0, &self.1), part(&self.1, &self.0))
    }
}

fn power(base: Expr, exponent: Expr) -> Expr {
    match (&base, &exponent) {
        (_, Expr::Int(0)) | (Expr::Int(1), _) => Expr::Int(1),
        (Expr::Int(base), Expr::Int(count @ 0..64)) if let Some(value) = base.checked_pow(*count as u32) => {
            Expr::Int(value)
        }
        (_, Expr::Int(1)) => base,
        (Expr::Var(..), Expr::Int(count @ 2..=3)) => Expr::product((0..*count).map(|_| base.clone())),
        _ => Expr::wide(Binary::Pow, base, exponent),
    }
}

impl Lowerer<'_> {
    /// A size, an index or a bound.
    pub(super) fn index(&mut self, syntax: &Syntax) -> Result<Expr> {
        match syntax {
            Syntax::Int(_) if let Some(value) = syntax.as_int() => Ok(Expr::Int(value)),
            Syntax::Name(_) | Syntax::Bool(_) => Ok(self.value(syntax, Mode::Symbolic)?.index()),
            _ => match self.ratio(syntax)? {
                Some(ratio) => Ok(ratio.truncated()),
                None => Ok(self.value(syntax, Mode::Symbolic)?.index()),
            },
        }
    }

    /// A symbolic expression of any type.
    pub(super) fn symbolic(&mut self, syntax: &Syntax) -> Result<Value> {
        if matches!(syntax, Syntax::Name(_) | Syntax::Bool(_)) {
            return self.value(syntax, Mode::Symbolic);
        }
        self.exactly(syntax)?.map_or_else(|| self.value(syntax, Mode::Symbolic), Ok)
    }

    /// The value of `syntax` in exact arithmetic, unless floating point takes part.
    pub(super) fn exactly(&mut self, syntax: &Syntax) -> Result<Option<Value>> {
        Ok(self.ratio(syntax)?.map(|ratio| match ratio.truncated() {
            literal @ Expr::Int(_) => literal.into(),
            ex => Value::from_index(ex, self.index_type([syntax])),
        }))
    }

    /// DaCe's type for a value computed from `parts`: 32 bits unless something in them has or soon needs more.
    pub(super) fn index_type<'e>(&self, parts: impl IntoIterator<Item = &'e Syntax>) -> Type {
        let mut long = false;
        for syntax in parts {
            syntax.walk(&mut |part| {
                long |= match part {
                    Syntax::Int(value) => i32::try_from(*value).is_err(),
                    Syntax::Name(name) => {
                        let ty = self.frame.symbols.get(name).map(|symbol| &symbol.ty);
                        let ty = ty.or_else(|| self.frame.sdfg.find_data(name).map(|data| &data.dtype));
                        matches!(ty, Some(Type::Int64 | Type::UInt64 | Type::UInt32))
                    }
                    Syntax::Call(call) => call.function.ends_with("int64"),
                    Syntax::Binary(BinaryOp::Pow, operands) => operands[1].as_int().is_none(),
                    _ => false,
                };
            });
        }
        if long { Type::Int64 } else { Type::Int32 }
    }

    /// Nothing, if floating point takes part.
    fn ratio(&mut self, syntax: &Syntax) -> Result<Option<Ratio>> {
        match syntax {
            Syntax::Int(_) if let Some(value) = syntax.as_int() => Ok(Some(Ratio::whole(Expr::Int(value)))),
            Syntax::Unary(UnaryOp::Negate, operand) => {
                Ok(self.ratio(operand)?.map(|Ratio(a, b)| Ratio(Expr::Int(0) - a, b)))
            }
            Syntax::Binary(op, operands) if is_rational(*op) => Ok(self
                .ratios(&**operands)?
                .and_then(|both| <[Ratio; 2]>::try_from(both).ok())
                .and_then(|[a, b]| binary(*op, a, b))),
            Syntax::Call(call) if let Some(function) = self.exact_function(call) => {
                Ok(self.ratios(&call.arguments)?.and_then(|arguments| apply(function, arguments)))
            }
            _ => {
                let value = self.value(syntax, Mode::Symbolic)?;
                Ok(value.ty.is_integer().then(|| Ratio::whole(value.index())))
            }
        }
    }

    fn ratios(&mut self, operands: &[Syntax]) -> Result<Option<Vec<Ratio>>> {
        let ratios = operands.iter().map(|each| self.ratio(each)).collect::<Result<Option<Vec<_>>>>()?;
        let mut parts = 0;
        ratios.iter().flatten().for_each(|ratio| ratio.1.walk(&mut |_| parts += 1));
        if parts > MAX_DENOMINATOR_PARTS + operands.len() {
            refuse!("a fraction's denominator is past the limit of {MAX_DENOMINATOR_PARTS} operations";
                help: "assign parts of the expression to symbols");
        }
        Ok(ratios)
    }

    /// What `call` does to fractions, if it is a function that keeps them exact.
    pub(super) fn exact_function(&self, call: &Call) -> Option<Exact> {
        let function = match (crate::functions::without_module(&call.function), call.arguments.len()) {
            ("floor", 1) | ("int_floor", 2) => Exact::Floor,
            ("ceiling" | "ceil", 1) | ("int_ceil", 2) => Exact::Ceiling,
            ("Min" | "min", 1..) => Exact::Min,
            ("Max" | "max", 1..) => Exact::Max,
            ("Abs" | "abs", 1) => Exact::Abs,
            ("Mod" | "PyMod", 2) => Exact::Remainder(Binary::FloorRem),
            ("CMod", 2) => Exact::Remainder(Binary::Rem),
            ("ipow" | "pow" | "Pow", 2) => Exact::Power,
            _ => return None,
        };
        Some(function).filter(|_| call.keywords.is_empty() && !self.user.defines(&call.function))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Exact {
    Floor,
    Ceiling,
    Min,
    Max,
    Abs,
    Remainder(Binary),
    Power,
}

fn apply(function: Exact, arguments: Vec<Ratio>) -> Option<Ratio> {
    let mut each = arguments.into_iter();
    match function {
        Exact::Floor => each.reduce(Ratio::over).map(Ratio::floor),
        Exact::Ceiling => each.reduce(Ratio::over).map(|Ratio(a, b)| Ratio::whole(a.ceil_div(b))),
        Exact::Min => each.map(Ratio::upright).reduce(|a, b| a.combined(b, Expr::min)),
        Exact::Max => each.map(Ratio::upright).reduce(|a, b| a.combined(b, Expr::max)),
        Exact::Abs => each.next().map(Ratio::upright).map(|Ratio(a, b)| Ratio(a.clone().max(-a), b)),
        Exact::Remainder(op) => each.reduce(|a, b| a.remainder(op, b)),
        Exact::Power => binary(BinaryOp::Pow, each.next()?, each.next()?),
    }
}

fn is_rational(op: BinaryOp) -> bool {
    use BinaryOp::{Add, Div, FloorDiv, Mod, Mul, Pow, Sub};
    matches!(op, Add | Sub | Mul | Div | FloorDiv | Mod | Pow)
}

fn binary(op: BinaryOp, left: Ratio, right: Ratio) -> Option<Ratio> {
    Some(match op {
        BinaryOp::Add => left.combined(right, |a, b| a + b),
        BinaryOp::Sub => left.combined(right, |a, b| a - b),
        BinaryOp::Mul => Ratio(left.0 * right.0, left.1 * right.1),
        BinaryOp::Div => left.over(right),
        BinaryOp::FloorDiv => left.over(right).floor(),
        BinaryOp::Mod => left.remainder(Binary::Rem, right),
        _ if right.1 != Expr::Int(1) => return None,
        _ => left.power(right.0),
    })
}
