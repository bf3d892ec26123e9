//! The texts that the builder takes: names, memlets, ranges and the code of tasklets.

use std::fmt::{self, Display};

use super::expr::{Expr, Symbol};
use super::program::{Element, Graph, Id, Output, Range, Role, Selection, Test, Window};

pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// An expression as DaCe writes it outside code.
pub fn symbolic(expr: impl Display) -> String {
    expr.to_string().replace("min(", "Min(").replace("max(", "Max(")
}

pub fn ranges(axes: &[(Symbol, Range)]) -> String {
    list(axes.iter().map(|(name, range)| format!("{name}={range}")))
}

impl Display for Range {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}", symbolic(&self.start), symbolic(&self.stop))?;
        if self.step == Expr::Int(1) { Ok(()) } else { write!(out, ":{}", self.step) }
    }
}

/// An input's connector. Its value is always `xNUMBER`.
pub fn input_connector(number: usize, input: &Element) -> String {
    format!("{}{number}", if input.in_code { "all" } else { "x" })
}

impl Graph {
    pub fn name(&self, id: Id) -> String {
        let prefix = match self.containers[id].role {
            Role::Argument | Role::SameAs(_) => "a",
            Role::Connector { .. } => "c",
            Role::Transient(_) => "tmp",
            Role::View(_) => "view",
            Role::Reference => "ref",
            Role::Stream => "queue",
        };
        format!("{prefix}{id}")
    }

    pub fn window(&self, window: &Window) -> String {
        let axes = window.axes.iter().map(|axis| match axis {
            Selection::At(index) => symbolic(index),
            Selection::Over(range) => range.to_string(),
        });
        let name = self.name(window.container);
        if window.axes.is_empty() { name } else { format!("{name}[{}]", list(axes)) }
    }

    pub fn memlet(&self, element: &Element) -> String {
        if element.in_code { self.name(element.container) } else { self.window(&element.clone().window()) }
    }

    /// The memlet by which a nested graph gets a container of this one.
    pub fn passed(&self, id: Id, row: Option<&Expr>) -> String {
        let rest = ", :".repeat(self.containers[id].layout.shape.len().saturating_sub(1));
        row.map_or(self.name(id), |row| format!("{}[{row}{rest}]", self.name(id)))
    }

    pub fn test(&self, test: &Test) -> String {
        match test {
            Test::Holds(condition) => condition.to_string(),
            Test::IsOdd(element) => format!("{} % 2 != 0", self.memlet(element)),
        }
    }
}

pub fn code(inputs: &[Element], outputs: &[Output]) -> String {
    let loads = inputs.iter().enumerate().filter(|(_, input)| input.in_code);
    let loads = loads.map(|(number, input)| format!("x{number} = all{number}[{}]", list(&input.index)));
    let stores = outputs.iter().enumerate().map(|(number, Output { target, value, condition, .. })| {
        let guard = condition.as_ref().map_or(String::new(), |condition| format!("if {condition}: "));
        let index = if target.in_code { format!("[{}]", list(&target.index)) } else { String::new() };
        format!("{guard}y{number}{index} = {value}")
    });
    loads.chain(stores).collect::<Vec<_>>().join("\n")
}
