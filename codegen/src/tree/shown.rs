//! Expressions as C++ text.

use std::fmt::{self, Display, Formatter};

use super::{Ex, Home, VarId, Vars};
use crate::names::type_name;

const SELECT: u8 = 1;
const UNARY: u8 = 12;
const POSTFIX: u8 = 13;

fn level(op: &str) -> u8 {
    match op {
        "||" => 2,
        "&&" => 3,
        "|" => 4,
        "^" => 5,
        "&" => 6,
        "==" | "!=" => 7,
        "<" | "<=" | ">" | ">=" => 8,
        "<<" | ">>" => 9,
        "+" | "-" => 10,
        _ => 11,
    }
}

fn precedence(ex: &Ex) -> u8 {
    match ex {
        Ex::Select(_) => SELECT,
        Ex::Binary(op, _) => level(op),
        Ex::Unary(..) | Ex::Cast(..) | Ex::Int(..0) => UNARY,
        Ex::Text(text) if text.starts_with('-') => UNARY,
        _ => POSTFIX,
    }
}

/// An expression as C++ text.
pub struct Shown<'a> {
    ex: &'a Ex,
    vars: &'a Vars,
    /// It gets brackets if it binds less tightly than this.
    level: u8,
}

impl Vars {
    /// Prints `ex`. The names are final once the naming pass has run.
    pub fn show<'a>(&'a self, ex: &'a Ex) -> Shown<'a> {
        Shown { ex, vars: self, level: 0 }
    }

    /// `TYPE name` or `TYPE name[length]`.
    pub fn declarator(&self, var: VarId) -> String {
        let var = &self[var];
        let length = var.length.map(|length| format!("[{}]", length.max(1))).unwrap_or_default();
        format!("{} {}{length}", type_name(&var.ty), var.name)
    }
}

impl<'a> Shown<'a> {
    fn operand(&self, ex: &'a Ex, level: u8) -> Shown<'a> {
        Shown { ex, vars: self.vars, level }
    }

    fn list(&self, out: &mut Formatter<'_>, brackets: [&str; 2], items: &'a [Ex]) -> fmt::Result {
        out.write_str(brackets[0])?;
        for (index, item) in items.iter().enumerate() {
            write!(out, "{}{}", if index == 0 { "" } else { ", " }, self.operand(item, 0))?;
        }
        out.write_str(brackets[1])
    }

    fn bare(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.ex {
            Ex::Int(i64::MIN) => out.write_str("INT64_MIN"),
            Ex::Int(value) => value.fmt(out),
            Ex::Text(text) => out.write_str(text),
            Ex::Var(var) if self.vars[*var].home == Home::State => write!(out, "__state->{}", self.vars[*var].name),
            Ex::Var(var) => out.write_str(&self.vars[*var].name),
            Ex::Unary(op, operand) => write!(out, "{op}{}", self.operand(operand, POSTFIX)),
            Ex::Binary(op, operands) => {
                // Below the arithmetic operators C's precedence surprises readers, so brackets spell it out.
                let own = level(op);
                let chained = matches!(&operands[0], Ex::Binary(left, _) if left == op) && own < 7;
                let tight = if own <= 3 {
                    7
                } else if own <= 6 || own == 9 {
                    UNARY
                } else if own <= 8 {
                    10
                } else {
                    own
                };
                let (left, right) = (if chained { own } else { tight }, tight.max(own + 1));
                write!(out, "{} {op} {}", self.operand(&operands[0], left), self.operand(&operands[1], right))
            }
            Ex::Select(parts) => {
                let [condition, then, otherwise] = parts.each_ref().map(|part| self.operand(part, SELECT + 1));
                write!(out, "{condition} ? {then} : {otherwise}")
            }
            Ex::Call(function, arguments) => {
                out.write_str(function)?;
                self.list(out, ["(", ")"], arguments)
            }
            Ex::Invoke(parts) => {
                self.operand(&parts[0], POSTFIX).fmt(out)?;
                self.list(out, ["(", ")"], &parts[1..])
            }
            Ex::Index(parts) => write!(out, "{}[{}]", self.operand(&parts[0], POSTFIX), self.operand(&parts[1], 0)),
            Ex::Field(base, name) => match &**base {
                Ex::Index(parts) if parts[1] == Ex::Int(0) => {
                    write!(out, "{}->{name}", self.operand(&parts[0], POSTFIX))
                }
                _ => write!(out, "{}.{name}", self.operand(base, POSTFIX)),
            },
            Ex::Cast(ty, operand) => write!(out, "({}){}", type_name(ty), self.operand(operand, UNARY)),
            Ex::Construct(ty, fields) => {
                out.write_str(&type_name(ty))?;
                self.list(out, ["{", "}"], fields)
            }
        }
    }
}

impl Display for Shown<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        if precedence(self.ex) >= self.level {
            return self.bare(out);
        }
        out.write_str("(")?;
        self.bare(out)?;
        out.write_str(")")
    }
}
