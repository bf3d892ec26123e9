//! The values of symbols, and of expressions.

use crate::dataflow::expr::{Expr, Operator, Symbol};
use crate::dataflow::number::{Number, Undefined};
use crate::dataflow::program::Range;

/// A value with its type.
pub type Typed = (i128, Number);

pub struct Symbols {
    values: [Option<i64>; 128],
    /// The narrowest type that a symbol may have in code.
    pub ty: Number,
}

fn apply(operator: Operator, left: i128, right: i128) -> Result<i128, Undefined> {
    let floor = || left / right - i128::from(left % right != 0 && (left < 0) != (right < 0));
    Ok(match operator {
        Operator::FloorDiv | Operator::Remainder | Operator::Modulo if right == 0 => return Err("a division by zero"),
        Operator::Add => left + right,
        Operator::Sub => left - right,
        Operator::Mul => left.saturating_mul(right),
        Operator::FloorDiv => floor(),
        Operator::Remainder => left % right,
        Operator::Modulo => left - floor() * right,
        Operator::Min => left.min(right),
        Operator::Max => left.max(right),
        Operator::BitXor => left ^ right,
        Operator::Less => (left < right).into(),
        Operator::Equal => (left == right).into(),
        Operator::NotEqual => (left != right).into(),
    })
}

impl Symbols {
    pub fn new(ty: Number) -> Symbols {
        Symbols { values: [None; 128], ty }
    }

    /// Returns the value that it had.
    pub fn set(&mut self, name: Symbol, value: Option<i64>) -> Option<i64> {
        std::mem::replace(&mut self.values[name as usize], value)
    }

    /// A size, a bound or an index in a memlet, whose arithmetic is exact.
    pub fn index(&self, expr: &Expr) -> Result<i64, Undefined> {
        match expr {
            Expr::Int(value) => Ok(*value),
            Expr::Symbol(name) => self.values[*name as usize].ok_or("a symbol has no value"),
            Expr::Binary(operator, operands) => {
                Ok(apply(*operator, self.index(&operands[0])? as i128, self.index(&operands[1])? as i128)? as i64)
            }
            _ => Err("an index is not symbolic"),
        }
    }

    /// Code, which has a meaning only where C's arithmetic and exact arithmetic agree.
    pub fn code(&self, expr: &Expr, inputs: &[Typed]) -> Result<Typed, Undefined> {
        Ok(match expr {
            Expr::Int(value) => (*value as i128, Number::Signed(32)),
            Expr::Symbol(_) => (self.ty.exactly(self.index(expr)? as i128)?, self.ty),
            Expr::Input(number) => *inputs.get(*number).ok_or("there is no such input")?,
            Expr::Cast(ty, operand) => {
                let (value, from) = self.code(operand, inputs)?;
                (ty.convert(value, from)?, *ty)
            }
            Expr::Select(parts) => {
                self.code(&parts[if self.code(&parts[0], inputs)?.0 != 0 { 1 } else { 2 }], inputs)?
            }
            Expr::Binary(operator, operands) => {
                let (left, right) = (self.code(&operands[0], inputs)?, self.code(&operands[1], inputs)?);
                let ty = left.1.beside(right.1);
                let value = ty.exactly(apply(*operator, ty.exactly(left.0)?, ty.exactly(right.0)?)?)?;
                (
                    value,
                    if matches!(operator, Operator::Less | Operator::Equal | Operator::NotEqual) {
                        Number::Bool
                    } else {
                        ty
                    },
                )
            }
        })
    }

    /// The values of a range, in order.
    pub fn values(&self, range: &Range) -> Result<impl DoubleEndedIterator<Item = i64> + use<>, Undefined> {
        let (start, stop, step) = (self.index(&range.start)?, self.index(&range.stop)?, self.index(&range.step)?);
        let (length, stride) = if range.runs_down() { (start - stop, -step) } else { (stop - start, step) };
        if stride < 0 || (stride == 0 && length > 0) {
            return Err("a range never ends");
        }
        let count = if length > 0 { (length + stride - 1) / stride } else { 0 };
        Ok((0..count).map(move |position| start + position * step))
    }
}
