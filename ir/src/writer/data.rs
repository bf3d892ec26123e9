//! Writes types, containers, constants, subsets and symbolic expressions.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Object, Writer};
use crate::{
    BinaryOp, Binding, Constant, Data, DataKind, Dialect, Expr, Lifetime, Name, Storage, Subset, Type, UnaryOp,
};

pub(super) fn dtype(ty: &Type) -> Value {
    match ty {
        Type::Pointer(pointee) => {
            json!({ "type": "pointer", "dtype": (**pointee != Type::Void).then(|| dtype(pointee)) })
        }
        Type::Vector(lane, lanes) => json!({ "type": "vector", "dtype": dtype(lane), "elements": lanes.to_string() }),
        Type::Opaque(name) if name != "pyobject" => json!({ "type": "opaque", "ctype": name.as_str() }),
        Type::Struct(layout) => {
            let fields: Value = layout.fields.iter().map(|(name, ty)| json!([name.as_str(), dtype(ty)])).collect();
            let bytes = ty.size().unwrap_or(0);
            json!({ "type": "struct", "name": layout.name.as_str(), "data": fields, "length": [], "bytes": bytes })
        }
        Type::Callback(callback) => {
            let arguments: Value = callback.parameters.iter().map(dtype).collect();
            let results: Value = (callback.result != Type::Void).then(|| dtype(&callback.result)).into_iter().collect();
            json!({ "type": "callback", "arguments": arguments, "returntypes": results })
        }
        named => named.to_string().into(),
    }
}

fn class(data: &Data) -> String {
    let base = match data.kind {
        DataKind::Scalar if data.binding == Binding::Own => "Scalar",
        DataKind::Scalar | DataKind::Array => "Array",
        DataKind::Stream => "Stream",
        DataKind::Structure(_) => "Structure",
        DataKind::Containers(_) if data.binding == Binding::View => "Container",
        DataKind::Containers(_) => "ContainerArray",
    };
    match data.binding {
        Binding::Own => base.to_owned(),
        Binding::View => format!("{base}View"),
        Binding::Reference => format!("{base}Reference"),
    }
}

fn literal(value: &Expr) -> Value {
    match value {
        Expr::Bool(value) => (*value).into(),
        Expr::Int(value) => serde_json::Number::from_i128(*value).map_or_else(|| value.to_string().into(), Value::from),
        Expr::Float(value) if value.is_finite() => (*value).into(),
        other => other.to_string().into(),
    }
}

/// Row-major `values` as nested lists.
fn nested_lists(values: &[Expr], shape: &[Expr]) -> Value {
    let rows = shape.first().and_then(Expr::as_int).and_then(|rows| usize::try_from(rows).ok());
    match rows.and_then(|rows| values.len().checked_div(rows)) {
        Some(row @ 1..) if shape.len() > 1 => values.chunks(row).map(|row| nested_lists(row, &shape[1..])).collect(),
        _ => values.iter().map(literal).collect(),
    }
}

/// The function by which DaCe 2 spells an operator that SymPy lacks or would read differently.
fn operator_function(op: BinaryOp) -> Option<&'static str> {
    Some(match op {
        BinaryOp::FloorDiv => "__int_floor",
        BinaryOp::ShiftLeft => "left_shift",
        BinaryOp::ShiftRight => "right_shift",
        BinaryOp::BitAnd => "bitwise_and",
        BinaryOp::BitOr => "bitwise_or",
        BinaryOp::BitXor => "bitwise_xor",
        _ => return None,
    })
}

impl Writer<'_> {
    /// A size, an index or a mapped symbol.
    pub(super) fn symbolic(self, expr: &Expr) -> Value {
        match self.dialect {
            Dialect::V1 => expr.to_string().into(),
            Dialect::V2 => self.respelled(expr).to_string().into(),
        }
    }

    pub(super) fn symbolic_list(self, list: &[Expr]) -> Value {
        list.iter().map(|expr| self.symbolic(expr)).collect()
    }

    fn respelled(self, expr: &Expr) -> Expr {
        let all = |operands: &[Expr]| operands.iter().map(|operand| self.respelled(operand)).collect::<Vec<_>>();
        match expr {
            Expr::Binary(op, operands) => match operator_function(*op) {
                Some(function) => Expr::call(function, all(&**operands)),
                None => Expr::binary(*op, self.respelled(&operands[0]), self.respelled(&operands[1])),
            },
            Expr::Unary(UnaryOp::Negate, operand) => Expr::Unary(UnaryOp::Negate, Arc::new(self.respelled(operand))),
            Expr::Call(call) if call.keywords.is_empty() => Expr::call(call.function.clone(), all(&call.arguments)),
            Expr::Index(base, indices) => Expr::call("Subscript", [vec![self.respelled(base)], all(indices)].concat()),
            other => other.substitute(&|name| Some(Expr::name(self.symbol(name)))),
        }
    }

    fn symbol(self, name: &Name) -> String {
        match self.sdfg.symbols.get(name) {
            Some(ty) if ty.is_number() && *ty != Type::Int32 => format!("symbol(${name}, dtype=dace.{ty})"),
            _ => format!("${name}"),
        }
    }

    pub(super) fn subset(self, subset: &Subset) -> Value {
        let ranges = subset.iter().map(|range| {
            let [start, end, step, tile] = range.parts().map(|part| self.symbolic(part));
            Object::default().with("start", start).with("end", end).with("step", step).with("tile", tile)
        });
        Object::of_type("Range").with("ranges", Value::from_iter(ranges)).into()
    }

    pub(super) fn data(self, data: &Data) -> Value {
        let common = Object::default()
            .with("dtype", dtype(&data.dtype))
            .with("shape", self.symbolic_list(&data.shape))
            .with_flag("transient", data.transient)
            .with_some("storage", (data.storage != Storage::Default).then(|| data.storage.name()))
            .with_some("lifetime", (data.lifetime != Lifetime::Scope).then(|| data.lifetime.name()));
        let attributes = match &data.kind {
            DataKind::Scalar if data.binding == Binding::Own => common,
            DataKind::Stream => common.with("offset", self.symbolic_list(&data.offset)).with("buffer_size", "1"),
            DataKind::Structure(members) => {
                let members = members.iter().map(|(name, member)| json!([name.as_str(), self.data(member)]));
                let name = if let Type::Struct(layout) = &data.dtype { Some(layout.name.as_str()) } else { None };
                common
                    .with("dtype", dtype(&data.dtype.pointer()))
                    .with("members", Value::from_iter(members))
                    .with_some("name", name)
            }
            DataKind::Containers(element) => self.layout(common, data).with("stype", self.data(element)),
            DataKind::Scalar | DataKind::Array => self.layout(common, data),
        };
        Object::of_type(&class(data)).with("attributes", attributes).into()
    }

    fn layout(self, attributes: Object, data: &Data) -> Object {
        let start = data.start_offset.as_int().map_or_else(|| self.symbolic(&data.start_offset), Value::from);
        attributes
            .with("strides", self.symbolic_list(&data.strides))
            .with("offset", self.symbolic_list(&data.offset))
            .with("total_size", self.symbolic(&data.total_size))
            .with_some("start_offset", (start != 0).then_some(start))
            .with_some("alignment", (data.alignment != 0).then_some(data.alignment))
            .with_flag("may_alias", data.may_alias)
            .with_flag("pool", data.pool)
    }

    pub(super) fn constant(self, Constant { data, values }: &Constant) -> Value {
        let value = match (&data.kind, &**values) {
            (DataKind::Scalar, [only]) => literal(only),
            _ => json!({ "type": "ndarray", "data": nested_lists(values, &data.shape), "dtype": dtype(&data.dtype) }),
        };
        Value::Array(vec![self.data(data), value])
    }
}
