//! Flattens a signature into the named values that a caller supplies, and matches given arrays to those.

use flowprobe_codegen::Argument;
use flowprobe_ir::{Data, DataKind, Expr, Name, Type};

use crate::array::{Array, Element};
use crate::error::{Error, Result};

/// Something to pass: a parameter, or a member of a structure.
#[derive(Debug)]
pub(crate) struct Input<'s> {
    /// A member's is dotted: `grid.area`.
    pub name: String,
    /// Of a structure: its C layout, with pointers as integers.
    pub element: Element,
    pub kind: Kind<'s>,
}

#[derive(Debug)]
pub(crate) enum Kind<'s> {
    /// A scalar or a symbol.
    Value,
    /// A pointer to elements, of which each has `lanes` numbers if it is a vector.
    Memory { data: &'s Data, lanes: Option<usize> },
    /// A pointer to a struct of these members, in the order of its fields.
    Structure(Vec<Input<'s>>),
}

impl<'s> Input<'s> {
    pub fn of(argument: &'s Argument) -> Result<Self> {
        Self::new(argument.name.to_string(), &argument.ty, argument.data.as_ref())
    }

    fn new(name: String, ty: &Type, data: Option<&'s Data>) -> Result<Self> {
        let refuse = |what: String| {
            Error::new(format!("`run` cannot pass the argument `{name}`, which is {what}"))
                .help("make the library with `flowprobe build`, and call it from C, Fortran or Python")
        };
        let numbers = |ty: &Type| element(ty).ok_or_else(|| refuse(format!("of type {ty}")));
        let (element, kind) = match data.filter(|data| data.dtype != *ty).map(|data| (data, &data.kind, &data.dtype)) {
            None => (numbers(ty)?, Kind::Value),
            Some((data, DataKind::Structure(_), Type::Struct(layout))) => {
                let member = |(field, ty): &(Name, Type)| Self::new(format!("{name}.{field}"), ty, data.member(field));
                let members: Vec<_> = layout.fields.iter().map(member).collect::<Result<_>>()?;
                (
                    Element::c_struct(members.iter().map(|member| (member.name.clone(), member.as_field()))),
                    Kind::Structure(members),
                )
            }
            Some((_, DataKind::Containers(_) | DataKind::Structure(_), _)) => {
                return Err(refuse("an array of containers".into()));
            }
            Some((_, DataKind::Stream, _)) => return Err(refuse("a stream".into())),
            Some((data, _, Type::Vector(lane, lanes))) => {
                (numbers(lane)?, Kind::Memory { data, lanes: Some(*lanes as usize) })
            }
            Some((data, _, dtype)) => (numbers(dtype)?, Kind::Memory { data, lanes: None }),
        };
        Ok(Self { name, element, kind })
    }

    /// What stands for it in a struct or a parameter list.
    pub fn as_field(&self) -> Element {
        if matches!(self.kind, Kind::Value) { self.element.clone() } else { Element::Uint(size_of::<usize>()) }
    }

    /// Itself, or the members of a structure at any depth.
    pub fn leaves(&self) -> Vec<&Self> {
        match &self.kind {
            Kind::Structure(members) => members.iter().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }

    /// The shape that NumPy sees.
    pub fn shape(&self) -> Vec<Expr> {
        let Kind::Memory { data, lanes } = &self.kind else { return Vec::new() };
        let sizes = data.shape.iter().filter(|_| data.kind != DataKind::Scalar).cloned();
        sizes.chain(lanes.map(|lanes| Expr::Int(lanes as i128))).collect()
    }

    /// Its type and shape, as in `float64[M, N]`.
    pub fn expected(&self) -> String {
        let sizes: Vec<_> = self.shape().iter().map(Expr::to_string).collect();
        if sizes.is_empty() { self.element.to_string() } else { format!("{}[{}]", self.element, sizes.join(", ")) }
    }

    /// The elements of `given` as the graph's type. Only a single number is converted, and only if its value survives.
    pub fn convert(&self, given: Array) -> Result<Vec<u8>> {
        let (name, single) = (&self.name, self.shape().iter().all(|size| *size == Expr::Int(1)));
        let mismatch = || Error::new(format!("`{name}` is {given}, but the graph takes {}", self.expected()));
        if single && let Some(number) = given.number().filter(|_| given.shape().is_empty() || self.shape().is_empty()) {
            let mut bytes = vec![0; self.element.size()];
            let lossy = || Error::new(format!("`{name}` is {number}, which is no value of its type {}", self.element));
            return self.element.store(number, &mut bytes).map(|()| bytes).ok_or_else(lossy);
        }
        if given.shape().len() != self.shape().len() {
            return Err(mismatch());
        }
        if *given.element() == self.element {
            return Ok(given.into_bytes());
        }
        let advice = format!("convert it with `{name}.astype(...)`; arrays are never converted silently");
        repack(&given, &self.element).ok_or_else(|| mismatch().help(advice))
    }
}

/// Records whose members differ only in order or padding, laid out as `wanted`.
fn repack(given: &Array, wanted: &Element) -> Option<Vec<u8>> {
    let mut moves = Vec::new();
    match_members(given.element(), 0, wanted, 0, &mut moves)?;
    let mut bytes = vec![0; given.shape().iter().product::<usize>() * wanted.size()];
    for (from, to) in
        given.bytes().chunks_exact(given.element().size().max(1)).zip(bytes.chunks_exact_mut(wanted.size().max(1)))
    {
        moves.iter().for_each(|&(source, target, size)| to[target..][..size].copy_from_slice(&from[source..][..size]));
    }
    Some(bytes)
}

fn match_members(
    from: &Element,
    source: usize,
    to: &Element,
    target: usize,
    moves: &mut Vec<(usize, usize, usize)>,
) -> Option<()> {
    match (from, to) {
        (Element::Record { fields: given, .. }, Element::Record { fields: wanted, .. })
            if given.len() == wanted.len() =>
        {
            wanted.iter().try_for_each(|field| {
                let same = given.iter().find(|other| other.name == field.name)?;
                match_members(&same.element, source + same.offset, &field.element, target + field.offset, moves)
            })
        }
        _ => (from == to).then(|| moves.push((source, target, to.size()))),
    }
}

/// The NumPy type for `ty`, if there is one.
fn element(ty: &Type) -> Option<Element> {
    let size = ty.size()? as usize;
    Some(match ty {
        Type::Bool => Element::Bool,
        Type::BFloat16 | Type::Float8E4M3 | Type::Float8E5M2 => return None,
        Type::Struct(layout) => {
            let members = layout.fields.iter().map(|(name, ty)| Some((name.to_string(), element(ty)?)));
            Element::c_struct(members.collect::<Option<Vec<_>>>()?)
        }
        _ if ty.is_signed() => Element::Int(size),
        _ if ty.is_unsigned() => Element::Uint(size),
        _ if ty.is_float() => Element::Float(size),
        _ if ty.is_complex() => Element::Complex(size),
        _ => return None,
    })
}
