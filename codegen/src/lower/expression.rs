//! Resolves the names in an expression and types it.

use flowprobe_ir::{BinaryOp, DataKind, Diagnostic, Expr, Name, Result, Type, refuse};

use super::Lowerer;
use super::connectors::Local;
use super::data::Located;
use super::value::{Value, unknown};
use crate::Context;
use crate::functions;
use crate::gpu::place_in_grid;
use crate::names::identifier;
use crate::tree::Ex;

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
    pub(super) fn value(&mut self, expr: &Expr, mode: Mode) -> Result<Value> {
        Ok(match expr {
            Expr::Int(value) => Value::integer(*value),
            Expr::Float(value) => Value::real(*value),
            Expr::Imaginary(value) => {
                self.require(&Type::Complex128);
                Value::new(Ex::call("fp::complex128", [Ex::text("0.0"), Value::real(*value).ex]), Type::Complex128)
            }
            Expr::Bool(value) => Value::new(Ex::text(value.to_string()), Type::Bool),
            Expr::Str(text) => Value::new(Ex::string(text).cast(Type::String), Type::String),
            Expr::None => Value::new(Ex::text("nullptr"), Type::Void.pointer()),
            Expr::Name(name) => self.name(name, mode)?,
            Expr::Unary(op, operand) => self.value(operand, mode)?.unary(*op)?,
            // C++ would overflow an `int` on the way to a number such as `1 << 40`.
            Expr::Binary(..) if let Some(exact) = literal(expr).filter(|exact| i32::try_from(*exact).is_err()) => {
                Value::new(Ex::Int(exact), Type::Int64)
            }
            Expr::Binary(op, operands) => self.binary(*op, &operands[0], &operands[1], mode)?,
            Expr::Select(parts) => {
                Value::select(self.value(&parts[0], mode)?, self.value(&parts[1], mode)?, self.value(&parts[2], mode)?)
            }
            Expr::Call(call) => self.call(call, mode)?,
            Expr::Index(..) | Expr::Field(..) if let Some(place) = self.reach(expr, mode)? => place.value(),
            Expr::Index(base, indices) => self.subscript(base, indices, mode)?,
            Expr::Field(base, field) => self.field(expr, base, field, mode)?,
            Expr::Tuple(_) => refuse!("`{expr}` is a tuple or a list, which has no value here"; help: "use an array"),
        })
    }

    /// A condition on an edge, a branch or a loop.
    pub(super) fn condition(&mut self, expr: &Expr) -> Result<Ex> {
        Ok(self.value(expr, Mode::Control)?.truth())
    }

    pub(super) fn local(&self, name: &str, mode: Mode) -> Option<&Local<'g>> {
        self.locals.get(name).filter(|_| mode == Mode::Code)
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
        if let Some((text, ty)) = functions::constant(name) {
            return Ok(Value::new(Ex::text(text), ty));
        }
        match name.as_str() {
            "true" | "false" => Ok(Value::new(Ex::text(name.clone()), Type::Bool)),
            "nullptr" | "NULL" | "NoneSymbol" => self.value(&Expr::None, mode),
            "__unknown_size" => refuse!("a size is `?`, which is not known"; help: "give the size as a symbol"),
            _ if self.is_users(name) => {
                Ok(Value::new(Ex::text(name.clone()), if mode == Mode::Code { unknown() } else { Type::Int32 }))
            }
            _ => refuse!("`{name}` is not defined here";
                help: "declare it as a symbol of the graph, map it in `symbol_mapping`, or pass it through a connector"),
        }
    }

    /// Whether the user's own C++ may define `name`.
    pub(super) fn is_users(&self, name: &str) -> bool {
        self.user_names.contains(name) || (self.user_includes && identifier(name) == name)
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

    fn binary(&mut self, op: BinaryOp, left: &Expr, right: &Expr, mode: Mode) -> Result<Value> {
        let is_null = |expr: &Expr| {
            matches!(expr, Expr::None) || matches!(expr, Expr::Name(name) if name == "nullptr" || name == "NoneSymbol")
        };
        if is_null(right)
            && let Some(place) = self.reach(left, mode)?.filter(|place| place.data.kind != DataKind::Scalar)
        {
            return Value::new(place.pointer, place.data.dtype.pointer()).binary(op, self.value(right, mode)?);
        }
        let (mut base, operand) = (self.value(left, mode)?, self.value(right, mode)?);
        match op {
            BinaryOp::Eq | BinaryOp::Ne if is_null(right) && base.ty.is_number() => {
                self.value(&Expr::Bool(op == BinaryOp::Ne), mode)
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

    /// Whole exponents become multiplications, and a half a root.
    fn power(&mut self, base: Value, written: &Expr, exponent: Value, mode: Mode) -> Result<Value> {
        let fractional = |base: Value| if base.ty.is_integer() { base.cast(&Type::Float64) } else { base };
        let literal = match written {
            Expr::Float(value) => Some(*value),
            Expr::Call(cast) if cast.function.starts_with("dace.") && !base.ty.is_integer() => {
                match cast.arguments.as_slice() {
                    [Expr::Int(value)] if exponent.ty.is_float() && exponent.ty.common(&base.ty) == base.ty => {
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
            (_, Ex::Int(..0)) => fractional(base).binary(BinaryOp::Pow, exponent),
            (_, Ex::Int(_)) => base.binary(BinaryOp::Pow, exponent),
            _ if mode == Mode::Code && base.ty.is_integer() && exponent.ty.is_signed() => {
                self.builtin("pow", vec![base, exponent])
            }
            _ if base.ty.is_integer() && mode != Mode::Code => base.cast(&Type::Int64).binary(BinaryOp::Pow, exponent),
            _ => base.binary(BinaryOp::Pow, exponent),
        }
    }

    pub(super) fn subscripts(&mut self, indices: &[Expr], mode: Mode) -> Result<Vec<Ex>> {
        let one = |index: &Expr| {
            let index = match index {
                Expr::Call(slice) if slice.function == "slice" && is_one_element(&slice.arguments) => {
                    &slice.arguments[0]
                }
                other => other,
            };
            if mode == Mode::Code { Ok(self.value(index, mode)?.index()) } else { self.index(index) }
        };
        indices.iter().map(one).collect()
    }

    /// The container, member or element that `expr` names, if it starts with a container whose layout is known.
    pub(super) fn reach(&mut self, expr: &Expr, mode: Mode) -> Result<Option<Located<'g>>> {
        Ok(match expr {
            Expr::Name(name) => match self.local(name, mode) {
                Some(local) => local.structure(),
                None if self.frame.symbols.contains_key(name) || !self.is_data(name) => None,
                None => Some(self.container(name)?),
            },
            Expr::Field(base, field) => self.reach(base, mode)?.and_then(|parent| parent.member(field)),
            Expr::Index(base, indices) => match self.reach(base, mode)? {
                Some(array) if !array.is_element => {
                    let indices = self.subscripts(indices, mode)?;
                    Some(self.element(array, indices).map_err(|problem| problem.within(format!("`{expr}`")))?)
                }
                _ => None,
            },
            _ => None,
        })
    }

    fn subscript(&mut self, base: &Expr, indices: &[Expr], mode: Mode) -> Result<Value> {
        let indices = self.subscripts(indices, mode)?;
        if let Expr::Name(name) = base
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
            (Type::Pointer(element) | Type::Vector(element, _), [index]) => {
                Ok(Value::new(Ex::Index([value.ex.clone(), index.clone()].into()), (**element).clone()))
            }
            (Type::Opaque(_), [index]) => Ok(Value::new(value.ex.at(index.clone()), unknown())),
            _ if indices.iter().all(|index| *index == Ex::Int(0)) => Ok(value),
            _ => {
                refuse!("`{base}` is {}, which cannot be indexed", value.ty; help: "give its memlet more than one element")
            }
        }
    }

    fn field(&mut self, whole: &Expr, base: &Expr, field: &Name, mode: Mode) -> Result<Value> {
        let dotted = whole.dotted().unwrap_or_default();
        let root = flowprobe_ir::root_name(&dotted);
        if self.local(root, mode).is_none()
            && let Some((text, ty)) = functions::constant(&dotted)
        {
            return Ok(Value::new(Ex::text(text), ty));
        }
        let is_own = self.local(root, mode).is_some() || self.frame.symbols.contains_key(root) || self.is_data(root);
        if let Some(place) = place_in_grid(&dotted).filter(|_| self.around.context == Context::Device && !is_own) {
            return Ok(Value::new(place, Type::Int64));
        }
        let mut value = self.value(base, mode)?;
        if let Some(pointee) = value.ty.pointee().cloned() {
            value = Value::new(value.ex.at(Ex::Int(0)), pointee);
        }
        match &value.ty {
            Type::Struct(layout) => {
                let layout = self.program.structs.get(&layout.name).unwrap_or(layout);
                let found = layout.fields.iter().find(|(name, _)| name == field);
                let (_, ty) =
                    found.ok_or_else(|| Diagnostic::new(format!("`{}` has no field `{field}`", layout.name)))?;
                Ok(Value::new(value.ex.field(identifier(field)), ty.clone()))
            }
            Type::Vector(lane, lanes)
                if let Some(at) = LANES.iter().take(*lanes as usize).position(|name| field == name) =>
            {
                Ok(Value::new(value.ex.at(Ex::Int(at as i64)), (**lane).clone()))
            }
            Type::Opaque(_) => Ok(Value::new(value.ex.field(identifier(field)), unknown())),
            _ if field == "real" || field == "imag" => self.builtin(field, vec![value]),
            ty => refuse!("`{base}` is {ty}, which has no field `{field}`"),
        }
    }
}

/// The value of sums, products, powers and shifts of 32-bit literals.
fn literal(expr: &Expr) -> Option<i64> {
    use BinaryOp::{Add, Mul, Pow, ShiftLeft, Sub};
    match expr {
        Expr::Int(value) => i32::try_from(*value).ok().map(i64::from),
        Expr::Binary(op @ (Add | Sub | Mul | Pow | ShiftLeft), operands) => {
            let (right, left) = (literal(&operands[1])?, literal(&operands[0])?);
            Expr::binary(*op, left.into(), right.into()).evaluate(&|_| None)
        }
        _ => None,
    }
}

fn is_one_element(bounds: &[Expr]) -> bool {
    matches!(bounds, [start, stop] if Expr::binary(BinaryOp::Sub, stop.clone(), start.clone()).evaluate(&|_| None) == Some(1))
}
