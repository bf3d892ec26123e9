//! Reads types, containers, constants and subsets.

use std::sync::Arc;

use super::Reader;
use super::json::{Json, malformed};
use crate::{
    Binding, CallbackType, Constant, Data, DataKind, Expr, Lifetime, Name, Range, Result, Storage, StructType, Subset,
    Type, Within, parse_expression, refuse,
};

/// The most dimensions of a container, a subset or a map. NumPy's limit is the same.
const MAX_DIMENSIONS: usize = 64;

/// The list `key`, which has an item for each dimension.
fn dimensions<'j, 't>(json: &'j Json<'t>, key: &str) -> Result<&'j [Json<'t>]> {
    let items = json.list(key)?;
    if items.len() > MAX_DIMENSIONS {
        refuse!("{} dimensions are past the limit of {MAX_DIMENSIONS}", items.len(); help: "merge some of them");
    }
    Ok(items)
}

/// A `[name, value]` pair.
fn pair<'j, 't>(json: &'j Json<'t>) -> Result<(Name, &'j Json<'t>)> {
    let [name, value] = json.as_pair().ok_or_else(|| malformed("members", "a list of pairs"))?;
    Ok((name.as_str().ok_or_else(|| malformed("name", "a string"))?.into(), value))
}

impl Reader<'_> {
    /// A type. DaCe leaves out the default, int32.
    pub(super) fn dtype(&mut self, json: &Json) -> Result<Type> {
        let inner = json.get("dtype");
        Ok(match json.as_str().or(json.get("type").as_str()) {
            None if json.is_null() => Type::Int32,
            Some("pointer") if inner.is_null() => Type::Void.pointer(),
            Some("pointer") => self.dtype(inner)?.pointer(),
            Some("string") => Type::String,
            Some("void") => Type::Void,
            Some("pyobject" | "object_") => Type::Opaque("pyobject".into()),
            Some("opaque") => Type::Opaque(json.text("ctype")?.into()),
            Some("vector") => match json.get("elements").as_count() {
                Some(lanes @ 1..=4096) => Type::Vector(Arc::new(self.dtype(inner)?), lanes),
                _ => refuse!("a vector's length is not a small constant"; help: "specialise the symbol before saving"),
            },
            Some("struct") => Type::Struct(Arc::new(self.struct_type(json)?)),
            Some("callback") => Type::Callback(Arc::new(self.callback(json)?)),
            name => match name.and_then(Type::named) {
                Some(number) => number,
                None => {
                    refuse!("the type `{}` is not supported", name.unwrap_or("?"); help: "use one of NumPy's types")
                }
            },
        })
    }

    fn struct_type(&mut self, json: &Json) -> Result<StructType> {
        let mut fields = Vec::new();
        for (name, ty) in json.entries("data").unwrap_or_default() {
            fields.push((name.into(), self.dtype(ty)?));
        }
        for field in json.list("data").unwrap_or_default() {
            let (name, ty) = pair(field)?;
            fields.push((name, self.dtype(ty)?));
        }
        Ok(StructType { name: json.text("name")?.into(), fields })
    }

    /// A type, or a container as a function receives it.
    fn passed(&mut self, json: &Json) -> Result<Type> {
        if json.get("attributes").is_null() {
            return self.dtype(json);
        }
        let data = self.data(json)?;
        Ok(if data.kind == DataKind::Scalar { data.dtype } else { data.dtype.pointer() })
    }

    fn callback(&mut self, json: &Json) -> Result<CallbackType> {
        let mut parameters =
            json.list("arguments")?.iter().map(|each| self.passed(each)).collect::<Result<Vec<_>>>()?;
        let results: Vec<&Json> = json.list("returntypes")?.iter().filter(|each| !each.is_null()).collect();
        let is_array = |json: &Json| !json.get("attributes").is_null() && json.get("type").as_str() != Some("Scalar");
        if let [only] = results.as_slice()
            && !is_array(only)
        {
            return Ok(CallbackType { parameters, result: self.passed(only)? });
        }
        for result in results {
            let ty = self.passed(result)?;
            parameters.push(if is_array(result) { ty } else { ty.pointer() });
        }
        Ok(CallbackType { parameters, result: Type::Void })
    }

    pub(super) fn data(&mut self, json: &Json) -> Result<Data> {
        let (class, attributes) = (json.text("type")?, json.get("attributes"));
        let (base, binding) = match (class.strip_suffix("View"), class.strip_suffix("Reference")) {
            (Some(base), _) => (base, Binding::View),
            (_, Some(base)) => (base, Binding::Reference),
            _ => (class, Binding::Own),
        };
        let mut dtype = self.dtype(attributes.get("dtype"))?;
        let kind = match base {
            "Scalar" => DataKind::Scalar,
            "" | "Array" => DataKind::Array,
            "Stream" => DataKind::Stream,
            "Structure" | "Tensor" => {
                dtype = dtype.pointee().cloned().unwrap_or(dtype);
                DataKind::Structure(self.members(attributes)?)
            }
            "Container" | "ContainerArray" | "StructArray" => {
                match attributes.get("stype").optional(|stype| self.data(stype))? {
                    Some(element) => DataKind::Containers(Arc::new(element)),
                    None => DataKind::Array,
                }
            }
            // A subclass of the user's, which DaCe too compiles as the array that it is.
            _ if !attributes.get("strides").is_null() => DataKind::Array,
            _ => {
                refuse!("containers of kind `{class}` are not supported"; help: "use an array, a scalar or a structure")
            }
        };
        let data = self.laid_out(dtype, attributes)?;
        Ok(Data {
            kind,
            binding,
            transient: attributes.flag("transient")?,
            storage: attributes.get("storage").as_str().map(Storage::named).unwrap_or_default(),
            lifetime: attributes.get("lifetime").as_str().map(Lifetime::named).unwrap_or_default(),
            alignment: attributes.get("alignment").as_count().unwrap_or(0),
            may_alias: attributes.flag("may_alias")?,
            pool: attributes.flag("pool")?,
            ..data
        })
    }

    /// An array of `dtype` with the given shape. It is dense and row-major unless `attributes` say otherwise.
    fn laid_out(&mut self, dtype: Type, attributes: &Json) -> Result<Data> {
        let shape = self.symbolic_list(dimensions(attributes, "shape")?)?;
        let mut data = Data::array(dtype, if shape.is_empty() { vec![Expr::Int(1)] } else { shape });
        for (key, list) in [("strides", &mut data.strides), ("offset", &mut data.offset)] {
            if let given @ [_, ..] = attributes.list(key)? {
                *list = self.symbolic_list(given)?;
            }
        }
        for (key, size) in [("total_size", &mut data.total_size), ("start_offset", &mut data.start_offset)] {
            if let Some(given) = attributes.get(key).optional(|given| self.symbolic(given))? {
                *size = given;
            }
        }
        Ok(data)
    }

    fn members(&mut self, attributes: &Json) -> Result<Arc<[(Name, Data)]>> {
        let member = |json| {
            let (name, json) = pair(json)?;
            let data =
                if json.get("attributes").is_null() { self.dtype(json).map(Data::scalar) } else { self.data(json) };
            Ok((name.clone(), data.within(|| format!("member {name:?}"))?))
        };
        attributes.list("members")?.iter().map(member).collect()
    }

    pub(super) fn constant(&mut self, json: &Json) -> Result<Constant> {
        let [description, value] = json.as_pair().ok_or_else(|| malformed("constants_prop", "a pair"))?;
        let mut data = self.data(description)?;
        let mut values = Vec::new();
        literals(value, &mut values)?;
        if data.kind != DataKind::Scalar {
            data = Data::array(data.dtype, data.shape);
        }
        if data.total_size.evaluate(&|_| None).is_some_and(|size| size != values.len() as i64) || values.is_empty() {
            refuse!("it has {} values, which does not fit its shape", values.len(); help: "save the graph again with DaCe");
        }
        Ok(Constant { data: data.transient(), values: values.into() })
    }

    pub(super) fn subset(&mut self, json: &Json) -> Result<Subset> {
        match json.get("type").as_str() {
            Some("Range") => {
                dimensions(json, "ranges")?.iter().map(|range| self.range(range)).collect::<Result<_>>().map(Subset)
            }
            Some("Indices") => {
                Ok(Subset(self.symbolic_list(dimensions(json, "indices")?)?.into_iter().map(Range::index).collect()))
            }
            _ => refuse!("a subset is not a range"; help: "give each memlet one range for each dimension"),
        }
    }

    fn range(&mut self, json: &Json) -> Result<Range> {
        let mut or_one = |key| {
            Ok::<_, crate::Diagnostic>(json.get(key).optional(|given| self.symbolic(given))?.unwrap_or(Expr::Int(1)))
        };
        let (step, tile) = (or_one("step")?, or_one("tile")?);
        Ok(Range { start: self.symbolic(json.get("start"))?, end: self.symbolic(json.get("end"))?, step, tile })
    }
}

fn literals(json: &Json, out: &mut Vec<Expr>) -> Result<()> {
    match json {
        Json::Bool(value) => out.push(Expr::Bool(*value)),
        Json::Int(value) => out.push((*value).into()),
        Json::Large(value) => out.push(Expr::Int((*value).into())),
        Json::Float(value) => out.push(Expr::Float(*value)),
        Json::Text(text) => out.push(parse_expression(text).unwrap_or_else(|_| Expr::Str(text.as_ref().into()))),
        Json::List(items) => items.iter().try_for_each(|item| literals(item, out))?,
        Json::Object(_) if !json.any(&["data", "value"]).is_null() => literals(json.any(&["data", "value"]), out)?,
        _ => refuse!("its value is neither a number nor an array"; help: "pass it as an argument instead"),
    }
    Ok(())
}
