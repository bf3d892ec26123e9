//! Reads a node's properties, which a file leaves out when they have their default.

use flowprobe_ir::{BinaryOp, Diagnostic, Expr as Syntax, Result, Type, UnaryOp, parse_expression};
use serde_json::Value;

use super::Node;
use crate::loops::Expr;
use crate::reduction::Reduction;

impl<'a> Node<'a> {
    /// The property, unless it is absent or Python's `None`.
    fn property(&self, name: &str) -> Option<&'a Value> {
        self.library.properties.get(name).filter(|value| !value.is_null() && *value != "None")
    }

    fn typed<T>(&self, name: &str, wanted: &str, read: impl FnOnce(&'a Value) -> Option<T>) -> Result<Option<T>> {
        let wrong = |value| Diagnostic::new(format!("property `{name}` is {value}, which is not {wanted}"));
        self.property(name).map(|value| read(value).ok_or_else(|| wrong(value))).transpose()
    }

    /// A property that is true or false.
    pub fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.typed(name, "true or false", Value::as_bool)?.unwrap_or(default))
    }

    /// A property that is a string.
    pub fn text(&self, name: &str) -> Result<Option<&'a str>> {
        self.typed(name, "a string", Value::as_str)
    }

    /// A list of axes of an operand with `rank` of them. Negative ones count from the end.
    pub(super) fn axes(&self, name: &str, rank: usize) -> Result<Option<Vec<usize>>> {
        let axis = |value: &Value| {
            let index = isize::try_from(value.as_i64()?).ok()?;
            (if index < 0 { rank } else { 0 }).checked_add_signed(index).filter(|axis| *axis < rank)
        };
        self.typed(name, &format!("a list of distinct axes below {rank}"), |list| {
            let axes: Vec<usize> = list.as_array()?.iter().map(axis).collect::<Option<_>>()?;
            (0..axes.len()).all(|place| !axes[..place].contains(&axes[place])).then_some(axes)
        })
    }

    /// The axis that Fortran's `dim` names by counting from 1; none if it is absent or -1.
    pub(super) fn dim(&self, rank: usize) -> Result<Option<usize>> {
        let axis = |value: &Value| match value.as_i64()? {
            -1 => Some(None),
            dim => usize::try_from(dim).ok()?.checked_sub(1).filter(|axis| *axis < rank).map(Some),
        };
        Ok(self.typed("dim", &format!("an axis from 1 to {rank}"), axis)?.flatten())
    }

    /// A property that is a number or a symbolic expression.
    pub fn expression(&self, name: &str) -> Result<Option<Syntax>> {
        self.typed(name, "a number or an expression", expression)
    }

    /// A property that is a size or an index.
    pub(super) fn integer(&mut self, name: &str) -> Result<Option<Expr>> {
        self.expression(name)?.map(|expr| self.scope.integer(&expr)).transpose()
    }

    /// A property that is a list of sizes.
    pub fn integers(&mut self, name: &str) -> Result<Option<Vec<Expr>>> {
        let read = |list: &Value| list.as_array()?.iter().map(expression).collect::<Option<Vec<Syntax>>>();
        let list = self.typed(name, "a list of expressions", read)?;
        list.map(|list| list.iter().map(|expr| self.scope.integer(expr)).collect()).transpose()
    }

    /// A numeric property for use with values of type `ty`. Zero and one come as [`Expr::Int`].
    pub(super) fn number(&mut self, name: &str, ty: &Type) -> Result<Option<Expr>> {
        let Some(expr) = self.expression(name)? else { return Ok(None) };
        Ok(Some(match (literal(&expr), ty) {
            (Some(value), _) if value == 0.0 || value == 1.0 => Expr::Int(value as i64),
            (Some(value), ty) if value.is_infinite() && ty.is_integer() => {
                (if value > 0.0 { Reduction::Min } else { Reduction::Max }).neutral(ty)
            }
            _ => self.scope.number(&with_true_division(&expr))?,
        }))
    }

    /// A coefficient such as `alpha`, in type `ty` unless it is zero or one, or `ty` is an integer.
    pub(super) fn coefficient(&mut self, name: &str, default: i64, ty: &Type) -> Result<Expr> {
        Ok(match self.number(name, ty)?.unwrap_or(Expr::Int(default)) {
            plain @ Expr::Int(0 | 1) => plain,
            value if ty.is_integer() => value,
            value => value.cast(ty),
        })
    }
}

fn expression(value: &Value) -> Option<Syntax> {
    match value {
        Value::Bool(value) => Some(Syntax::Int(i128::from(*value))),
        Value::Number(number) => number.as_i128().map(Syntax::Int).or(number.as_f64().map(Syntax::Float)),
        Value::String(text) => parse_expression(text).ok(),
        Value::Object(fields) => expression(fields.get("main").or(fields.get("value"))?),
        _ => None,
    }
}

fn literal(expr: &Syntax) -> Option<f64> {
    match expr {
        Syntax::Int(value) => Some(*value as f64),
        Syntax::Float(value) => Some(*value),
        Syntax::Bool(value) => Some(f64::from(*value)),
        Syntax::Name(name) if name == "inf" || name == "oo" => Some(f64::INFINITY),
        Syntax::Unary(UnaryOp::Negate, operand) => literal(operand).map(|value| -value),
        _ => None,
    }
}

/// In a property, `1/2` is a half.
fn with_true_division(expr: &Syntax) -> Syntax {
    match expr {
        Syntax::Binary(op, operands) => {
            let [left, right] = operands.each_ref().map(with_true_division);
            let left =
                if *op == BinaryOp::Div { Syntax::binary(BinaryOp::Mul, Syntax::Float(1.0), left) } else { left };
            Syntax::binary(*op, left, right)
        }
        Syntax::Unary(op, operand) => Syntax::Unary(*op, with_true_division(operand).into()),
        other => other.clone(),
    }
}
