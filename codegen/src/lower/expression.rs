//! Resolves the names in an expression and types it.

use flowprobe_ir::{BinaryOp, DataKind, Diagnostic, Expr as Syntax, Name, Result, Type, refuse};

use super::Lowerer;
use super::connectors::Local;
use super::data::Located;
use super::index::Exact;
use super::location::place_in_grid;
use super::value::Value;
use crate::functions;
use crate::loops::Expr;
use crate::loops::{Literal, Op, unknown};
use crate::site::Context;
use flowprobe_ir::UnaryOp;

/// Where an expression stands, which decides what it can name and how it divides.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// A size, a range or a mapped symbol.
    Symbolic,
    /// A condition, or an assignment on an edge or in a loop header.
    Control,
    /// A tasklet or a lambda.
    Code,
}

/// CUDA's names for the first lanes of a vector.
const LANES: [&str; 4] = ["x", "y", "z", "w"];

impl<'g> Lowerer<'g> {
    pub(super) fn value(&mut self, expr: &Syntax, mode: Mode) -> Result<Value> {
        Ok(match expr {
            Syntax::Int(value) => Value::integer(*value),
            Syntax::Float(value) => Expr::real(*value).into(),
            Syntax::Imaginary(value) => {
                self.require(&Type::Complex128);
                super::call::complex(Type::Complex128, [Expr::real(0.0), Expr::real(*value)])
            }
            Syntax::Bool(value) => Expr::bool(*value).into(),
            Syntax::Str(text) => Expr::apply(Op::Cast, Type::String, [Expr::string(text)]).into(),
            Syntax::None => Expr::literal(Literal::Null, Type::Void.pointer()).into(),
            Syntax::Name(name) => self.name(name, mode)?,
            Syntax::Unary(op @ UnaryOp::Negate, operand) => self.term(operand, mode)?.unary(*op)?,
            Syntax::Unary(op, operand) => self.value(operand, mode)?.unary(*op)?,
            // C++ would overflow an `int` on the way to a number such as `1 << 40`.
            Syntax::Binary(..) if let Some(exact) = literal(expr).filter(|exact| i32::try_from(*exact).is_err()) => {
                Expr::Int(exact).into()
            }
            Syntax::Binary(op, operands) => self.binary(*op, &operands[0], &operands[1], mode)?,
            Syntax::Select(parts) => {
                Value::select(self.value(&parts[0], mode)?, self.value(&parts[1], mode)?, self.value(&parts[2], mode)?)
            }
            // On an edge as in a size, what is about to be rounded is not rounded before.
            Syntax::Call(call)
                if mode == Mode::Control
                    && matches!(self.exact_function(call), Some(Exact::Floor | Exact::Ceiling))
                    && let Some(exact) = self.exactly(expr)? =>
            {
                exact
            }
            Syntax::Call(call) => self.call(call, mode)?,
            Syntax::Index(..) | Syntax::Field(..) if let Some(place) = self.reach(expr, mode)? => place.value(),
            Syntax::Index(base, indices) => self.subscript(base, indices, mode)?,
            Syntax::Field(base, field) => self.field(expr, base, field, mode)?,
            Syntax::Tuple(_) => refuse!("`{expr}` is a tuple or a list, which has no value here"; help: "use an array"),
        })
    }

    /// A condition on an edge, a branch or a loop.
    pub(super) fn condition(&mut self, expr: &Syntax) -> Result<Expr> {
        Ok(self.value(expr, Mode::Control)?.truth())
    }

    pub(super) fn local(&self, name: &str, mode: Mode) -> Option<&Local<'g>> {
        self.code.locals.get(name).filter(|_| mode == Mode::Code)
    }

    /// A term of a difference. A symbol is Python's own integer there, whatever type it is passed in.
    fn term(&mut self, syntax: &Syntax, mode: Mode) -> Result<Value> {
        let value = self.value(syntax, mode)?;
        let is_symbol =
            matches!(syntax, Syntax::Name(name) if self.local(name, mode).is_none() && self.frame.symbols.has(name));
        Ok(if value.ty.is_unsigned() && (is_symbol || mode != Mode::Code) { value.cast(&Type::Int64) } else { value })
    }

    fn name(&mut self, name: &Name, mode: Mode) -> Result<Value> {
        if let Some(local) = self.local(name, mode) {
            return Ok(local.read());
        }
        if let Some(symbol) = self.frame.symbols.get(name) {
            return Ok(symbol.clone());
        }
        if let Some(constant) = self.scalar_constant(name)? {
            return Ok(constant);
        }
        if self.is_data(name) {
            return Ok(self.container(name)?.value());
        }
        if let Some(constant) = functions::constant_value(name).filter(|_| !self.user.defines(name)) {
            return Ok(known_constant(constant));
        }
        match name.as_str() {
            "true" | "false" => Ok(Expr::bool(name == "true").into()),
            "nullptr" | "NULL" | "NoneSymbol" => self.value(&Syntax::None, mode),
            "__unknown_size" => refuse!("a size is `?`, which is not known"; help: "give the size as a symbol"),
            _ if self.user.may_define(name) => {
                let is_size = mode != Mode::Code && functions::constant_value(name).is_none();
                Ok(Expr::named(name.clone(), if is_size { Type::Int32 } else { unknown() }).into())
            }
            _ => refuse!("`{name}` is not defined here";
                help: "declare it as a symbol of the graph, map it in `symbol_mapping`, or pass it through a connector"),
        }
    }

    fn scalar_constant(&mut self, name: &Name) -> Result<Option<Value>> {
        match self.constant(name) {
            Some(constant) if constant.data.kind == DataKind::Scalar => {
                self.require(&constant.data.dtype);
                if constant.values[0].mentions(|inner| self.constant(inner).is_some()) {
                    refuse!("the constant `{name}` is not a number"; help: "give it a value");
                }
                Ok(Some(self.value(&constant.values[0], Mode::Control)?.cast(&constant.data.dtype)))
            }
            _ => Ok(None),
        }
    }

    fn binary(&mut self, op: BinaryOp, left: &Syntax, right: &Syntax, mode: Mode) -> Result<Value> {
        let is_null = |expr: &Syntax| {
            matches!(expr, Syntax::None)
                || matches!(expr, Syntax::Name(name) if name == "nullptr" || name == "NoneSymbol")
        };
        if is_null(right)
            && let Some(place) = self.reach(left, mode)?.filter(|place| place.data.kind != DataKind::Scalar)
        {
            return Value::from(place.pointer).binary(op, self.value(right, mode)?);
        }
        let outer = self.code.whole_powers;
        self.code.whole_powers = match op {
            BinaryOp::Div => false,
            BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul | BinaryOp::Pow | BinaryOp::And | BinaryOp::Or => outer,
            BinaryOp::Lt | BinaryOp::Le | BinaryOp::Gt | BinaryOp::Ge | BinaryOp::Eq | BinaryOp::Ne => false,
            BinaryOp::Mod | BinaryOp::FloorDiv => outer,
            _ => true,
        };
        let operands =
            [left, right].map(|side| if op == BinaryOp::Sub { self.term(side, mode) } else { self.value(side, mode) });
        self.code.whole_powers = outer;
        let [base, operand] = operands;
        let (mut base, operand) = (base?, operand?);
        match op {
            BinaryOp::Eq | BinaryOp::Ne if is_null(right) && base.ty.is_number() => {
                self.value(&Syntax::Bool(op == BinaryOp::Ne), mode)
            }
            BinaryOp::Pow => self.power(base, right, operand, mode),
            _ => {
                if op == BinaryOp::Div && mode == Mode::Symbolic && base.ty.is_integer() {
                    base = base.cast(&Type::Float64);
                }
                base.binary(op, operand)
            }
        }
    }

    /// Whole exponents become multiplications, and a half a root. A power of integers is one too, unless its exponent
    /// may be negative and a fraction would be of use.
    pub(super) fn power(&mut self, base: Value, written: &Syntax, exponent: Value, mode: Mode) -> Result<Value> {
        let fractional = |base: Value| if base.ty.is_integer() { base.cast(&Type::Float64) } else { base };
        let base = if base.ex.as_int().is_some() && exponent.ty.is_integer() { base.cast(&Type::Int64) } else { base };
        let is_negated = matches!(written, Syntax::Unary(UnaryOp::Negate, _));
        let is_whole = !is_negated && (mode != Mode::Code || self.code.whole_powers);
        let literal = match written {
            Syntax::Float(value) => Some(*value),
            Syntax::Call(cast) if cast.function.starts_with("dace.") && !base.ty.is_integer() => {
                match cast.arguments.as_slice() {
                    [Syntax::Int(value)] if exponent.ty.is_float() && exponent.ty.common(&base.ty) == base.ty => {
                        Some(*value as f64)
                    }
                    _ => None,
                }
            }
            _ => None,
        };
        match (literal, exponent.clone().index()) {
            (Some(0.5), _) => self.builtin("sqrt", vec![base]),
            (Some(whole), _) if whole.fract() == 0.0 && whole.abs() <= 16.0 => {
                fractional(base).binary(BinaryOp::Pow, Value::integer(whole as i128))
            }
            (_, Expr::Int(..0)) => fractional(base).binary(BinaryOp::Pow, exponent),
            (_, Expr::Int(_)) => base.binary(BinaryOp::Pow, exponent),
            _ if !is_whole && base.ty.is_integer() && exponent.ty.is_signed() => {
                self.builtin("pow", vec![base, exponent])
            }
            _ if base.ty.is_integer() && mode != Mode::Code => base.cast(&Type::Int64).binary(BinaryOp::Pow, exponent),
            _ => base.binary(BinaryOp::Pow, exponent),
        }
    }

    /// A value in a tasklet. `is_whole` says that it is bound for an integer.
    pub(super) fn whole_value(&mut self, syntax: &Syntax, is_whole: bool) -> Result<Value> {
        let outer = std::mem::replace(&mut self.code.whole_powers, is_whole);
        let value = self.value(syntax, Mode::Code);
        self.code.whole_powers = outer;
        value
    }

    pub(super) fn subscripts(&mut self, indices: &[Syntax], mode: Mode) -> Result<Vec<Expr>> {
        let one = |index: &Syntax| {
            let index = match index {
                Syntax::Call(slice) if slice.function == "slice" && is_one_element(&slice.arguments) => {
                    &slice.arguments[0]
                }
                other => other,
            };
            if mode == Mode::Code { Ok(self.whole_value(index, true)?.index()) } else { self.index(index) }
        };
        indices.iter().map(one).collect()
    }

    /// The container, member or element that `expr` names, if it starts with a container whose layout is known.
    pub(super) fn reach(&mut self, expr: &Syntax, mode: Mode) -> Result<Option<Located<'g>>> {
        Ok(match expr {
            Syntax::Name(name) => match self.local(name, mode) {
                Some(local) => local.structure(),
                None if self.frame.symbols.has(name) || !self.is_data(name) => None,
                None => Some(self.container(name)?),
            },
            Syntax::Field(base, field) => self.reach(base, mode)?.and_then(|parent| parent.member(field)),
            Syntax::Index(base, indices) => match self.reach(base, mode)? {
                Some(array) if !array.is_element => {
                    let indices = self.subscripts(indices, mode)?;
                    Some(self.element(array, indices).map_err(|problem| problem.within(format!("`{expr}`")))?)
                }
                _ => None,
            },
            _ => None,
        })
    }

    fn subscript(&mut self, base: &Syntax, indices: &[Syntax], mode: Mode) -> Result<Value> {
        let indices = self.subscripts(indices, mode)?;
        if let Syntax::Name(name) = base
            && let Some(Local::Ports(ports)) = self.local(name, mode)
            && ports[0].takes_subscripts()
        {
            return Ok(ports[0]
                .subscripted(indices)
                .map_err(|problem| problem.within(format!("connector {name:?}")))?
                .read());
        }
        let value = self.value(base, mode)?;
        match (&value.ty, indices.as_slice()) {
            (Type::Pointer(_), [index]) => Ok(value.ex.at(index.clone()).into()),
            (Type::Vector(lane, _), [index]) => Ok(value.ex.clone().lane(index.clone(), (**lane).clone()).into()),
            (Type::Opaque(_), [index]) => Ok(value.ex.lane(index.clone(), unknown()).into()),
            _ if indices.iter().all(|index| *index == Expr::Int(0)) => Ok(value),
            _ => {
                refuse!("`{base}` is {}, which cannot be indexed", value.ty; help: "give its memlet more than one element")
            }
        }
    }

    fn field(&mut self, whole: &Syntax, base: &Syntax, field: &Name, mode: Mode) -> Result<Value> {
        let dotted = whole.dotted().unwrap_or_default();
        let root = flowprobe_ir::root_name(&dotted);
        if self.local(root, mode).is_none()
            && let Some(constant) = functions::constant_value(&dotted)
        {
            return Ok(known_constant(constant));
        }
        let is_own = self.local(root, mode).is_some() || self.frame.symbols.has(root) || self.is_data(root);
        if let Some(place) = place_in_grid(&dotted).filter(|_| self.around.context == Context::Device && !is_own) {
            return Ok(place.into());
        }
        let mut value = self.value(base, mode)?;
        if value.ty.pointee().is_some() {
            value = value.ex.pointee().into();
        }
        match &value.ty {
            Type::Struct(layout) => {
                let layout = self.program.structs.get(&layout.name).unwrap_or(layout);
                let found = layout.fields.iter().find(|(name, _)| name == field);
                let (_, ty) =
                    found.ok_or_else(|| Diagnostic::new(format!("`{}` has no field `{field}`", layout.name)))?;
                Ok(value.ex.field(field.clone(), ty.clone()).into())
            }
            Type::Vector(lane, lanes)
                if let Some(at) = LANES.iter().take(*lanes as usize).position(|name| field == name) =>
            {
                Ok(value.ex.clone().lane(Expr::Int(at as i64), (**lane).clone()).into())
            }
            Type::Opaque(_) => Ok(value.ex.field(field.clone(), unknown()).into()),
            _ if field == "real" || field == "imag" => self.builtin(field, vec![value]),
            ty => refuse!("`{base}` is {ty}, which has no field `{field}`"),
        }
    }
}

fn known_constant((value, ty): (f64, Type)) -> Value {
    match ty {
        Type::Int32 => Value::integer(value as i128).cast(&ty),
        _ => Expr::literal(Literal::Real(value.to_bits()), ty).into(),
    }
}

/// The value of sums, products, powers and shifts of 32-bit literals.
fn literal(expr: &Syntax) -> Option<i64> {
    use BinaryOp::{Add, Mul, Pow, ShiftLeft, Sub};
    match expr {
        Syntax::Int(value) => i32::try_from(*value).ok().map(i64::from),
        Syntax::Binary(op @ (Add | Sub | Mul | Pow | ShiftLeft), operands) => {
            let (right, left) = (literal(&operands[1])?, literal(&operands[0])?);
            Syntax::binary(*op, left.into(), right.into()).evaluate(&|_| None)
        }
        _ => None,
    }
}

fn is_one_element(bounds: &[Syntax]) -> bool {
    matches!(bounds, [start, stop] if Syntax::binary(BinaryOp::Sub, stop.clone(), start.clone()).evaluate(&|_| None) == Some(1))
}
