//! The floating-point operations in an expression.
//!
//! An addition, subtraction, multiplication or division is one, and so is a call of a mathematical function. Complex
//! arithmetic counts the real operations of the textbook formula. Comparisons, signs, minima, rounding, conversions and
//! arithmetic on literals alone are free.

use flowprobe_ir::Type;

use crate::functions;
use crate::tree::{Ex, Vars};

/// Functions that only pick, round or take apart.
const FREE: &str = "min max fmin fmax minimum maximum clip select abs fabs negative sign sign_numpy_2 sgn copysign \
                    floor ceil trunc round rint nearbyint ifloor iceil iround llround round_same real imag conj";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Number {
    Other,
    Real,
    Complex,
}

/// What kind of number a value is, or points to, and how many lanes it has.
#[derive(Clone, Copy)]
struct Value {
    number: Number,
    lanes: f64,
    is_literal: bool,
}

impl Value {
    const LITERAL: Value = Value { number: Number::Other, lanes: 1.0, is_literal: true };

    fn of(ty: &Type) -> Value {
        let number = match ty {
            Type::Pointer(element) => return Value::of(element),
            Type::Vector(element, lanes) => return Value { lanes: *lanes as f64, ..Value::of(element) },
            _ if ty.is_complex() => Number::Complex,
            _ if ty.is_float() => Number::Real,
            _ => Number::Other,
        };
        Value { number, lanes: 1.0, is_literal: false }
    }

    fn with(self, other: Value) -> Value {
        let is_literal = self.is_literal && other.is_literal;
        Value { number: self.number.max(other.number), lanes: self.lanes.max(other.lanes), is_literal }
    }
}

/// The type of a variable, element or member, or of a pointer to one.
pub(super) fn type_of(vars: &Vars, ex: &Ex) -> Option<Type> {
    match ex {
        Ex::Var(var) if vars[*var].length.is_some() => Some(vars[*var].ty.pointer()),
        Ex::Var(var) => Some(vars[*var].ty.clone()),
        Ex::Cast(ty, _) | Ex::Construct(ty, _) => Some(ty.clone()),
        Ex::Unary("&", place) => Some(type_of(vars, place)?.pointer()),
        Ex::Index(parts) => type_of(vars, &parts[0])?.pointee().cloned(),
        Ex::Field(base, name) => match type_of(vars, base)? {
            Type::Struct(layout) => layout.fields.iter().find(|field| field.0 == *name).map(|field| field.1.clone()),
            _ => None,
        },
        _ => None,
    }
}

pub(super) fn flops(vars: &Vars, ex: &Ex) -> f64 {
    let mut total = 0.0;
    visit(vars, ex, &mut total);
    total
}

fn visit(vars: &Vars, ex: &Ex, total: &mut f64) -> Value {
    let operands: Vec<Value> = ex.operands().iter().map(|operand| visit(vars, operand, total)).collect();
    let all = operands.iter().fold(Value::LITERAL, |all, next| all.with(*next));
    let (number, cost) = match ex {
        Ex::Text(text) if is_real(text) => (Number::Real, 0.0),
        Ex::Binary(op @ ("+" | "-" | "*" | "/"), _) => {
            (all.number, arithmetic(op, operands[0].number, operands[1].number))
        }
        Ex::Call(function, _) => call(function, &operands, all.number),
        Ex::Unary("-", _) => (all.number, 0.0),
        Ex::Select(_) => (operands[1].with(operands[2]).number, 0.0),
        Ex::Int(_) | Ex::Text(_) | Ex::Binary(..) | Ex::Unary("!" | "~", _) => (Number::Other, 0.0),
        _ => {
            let is_literal = all.is_literal && matches!(ex, Ex::Cast(..) | Ex::Construct(..));
            return Value { is_literal, ..type_of(vars, ex).map_or(all, |ty| Value::of(&ty)) };
        }
    };
    if !all.is_literal {
        *total += cost * all.lanes;
    }
    Value { number, ..all }
}

fn is_real(literal: &str) -> bool {
    literal.starts_with(|c: char| c.is_ascii_digit() || c == '-' || c == '(') && literal.contains(['.', 'e'])
}

fn arithmetic(op: &str, left: Number, right: Number) -> f64 {
    match (op, left.min(right), left.max(right)) {
        (_, _, Number::Other) => 0.0,
        (_, _, Number::Real) | ("+" | "-", Number::Other | Number::Real, _) => 1.0,
        ("/", ..) if right == Number::Complex => 11.0,
        ("*", Number::Complex, _) => 6.0,
        _ => 2.0,
    }
}

fn call(function: &str, arguments: &[Value], widest: Number) -> (Number, f64) {
    let name = function.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(function);
    let like = |argument: &Value| match argument.number {
        Number::Other => Type::Int64,
        Number::Real => Type::Float64,
        Number::Complex => Type::Complex128,
    };
    let known = functions::lookup(name, &arguments.iter().map(like).collect::<Vec<_>>());
    match (name, widest, known) {
        ("complex64" | "complex128", ..) => (Number::Complex, 0.0),
        ("abs", Number::Complex, _) => (Number::Real, 4.0),
        ("fma", ..) => (Number::Real, 2.0),
        ("pow", Number::Other, _) | ("next" | "vec", ..) => (widest, 0.0),
        (.., Some(known)) if FREE.split(' ').any(|free| free == name) => (Value::of(&known.result).number, 0.0),
        (.., Some(known)) => (Value::of(&known.result).number, known.flops.into()),
        (_, Number::Other, None) if name != "fractional_pow" => (Number::Other, 0.0),
        _ => (widest.max(Number::Real), 1.0),
    }
}
