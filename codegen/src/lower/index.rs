//! Sizes, ranges and indices: 64-bit arithmetic in which `/` is exact until something rounds it.

use flowprobe_ir::{BinaryOp, Call, Expr, Result, Type, UnaryOp, refuse};

use super::Lowerer;
use super::expression::Mode;
use super::value::Value;
use crate::tree::Ex;

/// A sum of fractions repeats their denominators, so that the code for nested ones grows exponentially.
const MAX_DENOMINATOR_PARTS: usize = 1000;

/// A numerator and a denominator.
struct Ratio(Ex, Ex);

impl Ratio {
    fn whole(ex: Ex) -> Ratio {
        Ratio(ex, Ex::Int(1))
    }

    fn over(self, other: Ratio) -> Ratio {
        Ratio(self.0 * other.1, self.1 * other.0)
    }

    fn floor(self) -> Ratio {
        Ratio::whole(self.0.floor_div(self.1))
    }

    fn ceiling(self) -> Ratio {
        match self.1 {
            Ex::Int(divisor @ 1..) => Ratio(self.0 + Ex::Int(divisor - 1), self.1).floor(),
            _ => Ratio::whole(Ex::call("fp::ceil_div", [self.0, self.1])),
        }
    }

    fn truncated(self) -> Ex {
        match (&self.0, &self.1) {
            (_, Ex::Int(1)) => self.0,
            (Ex::Int(a), Ex::Int(b @ 1..)) => Ex::Int(a / b),
            _ => Ex::binary("/", self.0, self.1),
        }
    }
}

impl Lowerer<'_> {
    /// A size, an index or a bound.
    pub(super) fn index(&mut self, expr: &Expr) -> Result<Ex> {
        Ok(self.symbolic(expr)?.index())
    }

    /// A symbolic expression of any type.
    pub(super) fn symbolic(&mut self, expr: &Expr) -> Result<Value> {
        if matches!(expr, Expr::Name(_) | Expr::Bool(_)) {
            return self.value(expr, Mode::Symbolic);
        }
        match self.ratio(expr)?.map(Ratio::truncated) {
            Some(Ex::Int(literal)) => {
                Ok(Value::new(Ex::Int(literal), Value::integer(literal.into()).ty.common(&Type::Int32)))
            }
            Some(ex) => Ok(Value::from_index(ex, self.index_type([expr]))),
            None => self.value(expr, Mode::Symbolic),
        }
    }

    /// DaCe's type for a value computed from `exprs`: 32 bits unless something in them has more.
    pub(super) fn index_type<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Type {
        let mut long = false;
        for expr in exprs {
            expr.walk(&mut |part| {
                long |= match part {
                    Expr::Int(value) => i32::try_from(*value).is_err(),
                    Expr::Name(name) => {
                        let ty = self.frame.symbols.get(name).map(|symbol| &symbol.ty);
                        let ty = ty.or_else(|| self.frame.sdfg.find_data(name).map(|data| &data.dtype));
                        matches!(ty, Some(Type::Int64 | Type::UInt64 | Type::UInt32))
                    }
                    Expr::Call(call) => call.function.ends_with("int64"),
                    _ => false,
                };
            });
        }
        if long { Type::Int64 } else { Type::Int32 }
    }

    /// Nothing, if floating point takes part.
    fn ratio(&mut self, expr: &Expr) -> Result<Option<Ratio>> {
        match expr {
            Expr::Int(_) if let Some(value) = expr.as_int() => Ok(Some(Ratio::whole(Ex::Int(value)))),
            Expr::Unary(UnaryOp::Negate, operand) => {
                Ok(self.ratio(operand)?.map(|Ratio(a, b)| Ratio(Ex::Int(0) - a, b)))
            }
            Expr::Binary(op, operands) if is_rational(*op) => {
                let (Some(left), Some(right)) = (self.ratio(&operands[0])?, self.ratio(&operands[1])?) else {
                    return Ok(None);
                };
                let mut parts = 0;
                [&left.1, &right.1].into_iter().for_each(|denominator| denominator.walk(&mut |_| parts += 1));
                if parts > MAX_DENOMINATOR_PARTS {
                    refuse!("a fraction's denominator is past the limit of {MAX_DENOMINATOR_PARTS} operations";
                        help: "assign parts of the expression to symbols");
                }
                Ok(binary(*op, left, right))
            }
            Expr::Call(call) if is_integer_function(&call.function) => self.integer_function(call),
            _ => {
                let value = self.value(expr, Mode::Symbolic)?;
                Ok(value.ty.is_integer().then(|| Ratio::whole(value.index())))
            }
        }
    }

    fn integer_function(&mut self, call: &Call) -> Result<Option<Ratio>> {
        let arguments = call.arguments.iter().map(|each| self.ratio(each)).collect::<Result<Option<Vec<_>>>>()?;
        let Some(arguments) = arguments else { return Ok(None) };
        let callee = match call.function.as_str() {
            "Min" | "min" => "fp::min",
            "Max" | "max" => "fp::max",
            "Mod" | "PyMod" => "fp::py_mod",
            "CMod" => "fp::c_mod",
            name => {
                let quotient = arguments.into_iter().reduce(Ratio::over);
                return Ok(quotient.map(if name.contains("floor") { Ratio::floor } else { Ratio::ceiling }));
            }
        };
        let arguments: Vec<Ex> = arguments.into_iter().map(Ratio::truncated).collect();
        let literals = arguments.iter().map(Ex::as_int).collect::<Option<Vec<i64>>>();
        let folded = literals.and_then(|values| {
            Expr::call(call.function.clone(), values.into_iter().map(Expr::from).collect()).evaluate(&|_| None)
        });
        Ok(Some(Ratio::whole(folded.map_or_else(|| Ex::call(callee, arguments), Ex::Int))))
    }
}

fn is_rational(op: BinaryOp) -> bool {
    use BinaryOp::{Add, Div, FloorDiv, Mod, Mul, Pow, Sub};
    matches!(op, Add | Sub | Mul | Div | FloorDiv | Mod | Pow)
}

fn is_integer_function(name: &str) -> bool {
    matches!(
        name,
        "floor"
            | "ceiling"
            | "ceil"
            | "int_floor"
            | "int_ceil"
            | "Min"
            | "Max"
            | "min"
            | "max"
            | "Mod"
            | "PyMod"
            | "CMod"
    )
}

fn power(base: Ex, exponent: Ex) -> Ex {
    match exponent {
        Ex::Int(count @ 0..=3) if base.operands().is_empty() => {
            (0..count).fold(Ex::Int(1), |product, _| product * base.clone())
        }
        _ if base == Ex::Int(1) => base,
        _ => Ex::call("fp::pow", [base.cast(Type::Int64), exponent]),
    }
}

fn binary(op: BinaryOp, left: Ratio, right: Ratio) -> Option<Ratio> {
    Some(match op {
        BinaryOp::Add if left.1 == right.1 => Ratio(left.0 + right.0, left.1),
        BinaryOp::Sub if left.1 == right.1 => Ratio(left.0 - right.0, left.1),
        BinaryOp::Add => Ratio(left.0 * right.1.clone() + right.0 * left.1.clone(), left.1 * right.1),
        BinaryOp::Sub => Ratio(left.0 * right.1.clone() - right.0 * left.1.clone(), left.1 * right.1),
        BinaryOp::Mul => Ratio(left.0 * right.0, left.1 * right.1),
        BinaryOp::Div => left.over(right),
        BinaryOp::FloorDiv => left.over(right).floor(),
        BinaryOp::Mod => Ratio::whole(Ex::binary("%", left.truncated(), right.truncated())),
        _ if right.1 != Ex::Int(1) => return None,
        _ => match right.0 {
            Ex::Int(exponent @ ..0) => {
                let exponent = Ex::Int(exponent.saturating_neg());
                Ratio(power(left.1, exponent.clone()), power(left.0, exponent))
            }
            exponent => Ratio(power(left.0, exponent.clone()), power(left.1, exponent)),
        },
    })
}
