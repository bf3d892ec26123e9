//! Checks and completes the arguments of one run, and lays them out as the graph expects them in memory.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};

use flowprobe_codegen::Signature;
use flowprobe_ir::{Data, Expr, Name};

use super::inputs::{Input, Kind};
use super::symbols::{Symbols, names};
use super::{entry, seed};
use crate::array::{Array, Arrays, Element, Layout, Number, byte_count};
use crate::error::{Error, Result};

/// Seeded integers stay below this, and below every extent, so that they are valid as indices.
const LARGEST_SEEDED_INT: u64 = 100;

/// The complete arguments of a run.
///
/// ```
/// use flowprobe::{Arguments, Array, Arrays};
///
/// # let mut graph = flowprobe::GraphBuilder::new("fill");
/// # graph.array("a", flowprobe::Type::Float64, "N");
/// # graph.state("only", |state| _ = state.mapped_tasklet("ones", "i=0:N", &[], "y = 1", &[("y", "a[i]")]));
/// # let generated = flowprobe::Graph::new(graph.build()?)?.generate(&Default::default(), &mut [])?;
/// // The graph takes `a: float64[N]`, so `N` is enough to make up an `a`.
/// let sized = Arrays::from([("N".into(), Array::scalar(4))]);
/// assert_eq!(Arguments::bind(&generated.signature, sized, 0)?.seeded(), ["a"]);
///
/// let error = Arguments::bind(&generated.signature, Arrays::new(), 0).unwrap_err();
/// assert!(error.to_string().contains("no value was given for `N`"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Arguments {
    /// A buffer only points at earlier ones. The last are the parameters' values.
    buffers: Vec<Buffer>,
    parameters: usize,
    seeded: Vec<String>,
    ignored: Vec<(String, Option<Number>)>,
}

/// One allocation in the program that runs the graph.
#[derive(Debug, Default)]
struct Buffer {
    bytes: Vec<u8>,
    on_device: bool,
    /// The offsets at which the addresses of other buffers belong.
    links: Vec<(usize, usize)>,
    /// The array that it holds, which is read back after the run.
    array: Option<(String, Element, Layout)>,
}

impl Arguments {
    /// Matches `given` to the parameters, infers symbols from shapes, and fills what is missing from `seed`.
    ///
    /// Fails, naming every problem, if a name, type or shape is wrong or if a size is unknown.
    pub fn bind(signature: &Signature, given: Arrays, seed: u64) -> Result<Self> {
        let inputs: Vec<_> = entry::parameters(signature).into_iter().map(Input::of).collect::<Result<_>>()?;
        let leaves: Vec<_> = inputs.iter().flat_map(Input::leaves).collect();
        let symbols = find_symbols(signature, &leaves, &given);
        let extents = leaves.iter().flat_map(|leaf| leaf.shape()).filter_map(|size| symbols.evaluate(&size));
        let largest_int =
            extents.filter(|extent| *extent > 1).map(|extent| extent as u64 - 1).fold(LARGEST_SEEDED_INT, u64::min);

        let arguments = Self { buffers: Vec::new(), parameters: inputs.len(), seeded: Vec::new(), ignored: Vec::new() };
        let mut binder =
            Binder { arguments, given, symbols, seed, largest_int, missing: BTreeSet::new(), errors: Vec::new() };
        let values: Vec<_> = inputs.iter().map(|input| binder.value(input)).collect();
        binder.arguments.buffers.extend(values);
        binder.finish(&leaves)
    }

    /// The arguments that were not given, and got seeded values.
    pub fn seeded(&self) -> &[String] {
        &self.seeded
    }

    /// The given numbers that are neither a parameter nor part of a parameter's layout.
    pub fn ignored(&self) -> &[(String, Option<Number>)] {
        &self.ignored
    }

    /// Writes the form that `main.cpp` reads.
    pub(crate) fn write(&self, out: &mut impl Write, returned: bool) -> io::Result<()> {
        let words =
            |values: &[usize]| values.iter().flat_map(|&value| (value as u64).to_ne_bytes()).collect::<Vec<_>>();
        out.write_all(&words(&[self.buffers.len(), self.parameters]))?;
        for Buffer { bytes, on_device, links, array } in &self.buffers {
            let flags = usize::from(*on_device) | usize::from(returned && array.is_some()) << 1;
            out.write_all(&words(&[bytes.len(), flags, links.len()]))?;
            links.iter().try_for_each(|&(offset, target)| out.write_all(&words(&[offset, target])))?;
            out.write_all(bytes)?;
        }
        out.flush()
    }

    /// The arrays as the program left them in `results`.
    pub(crate) fn read_back(self, results: &mut impl Read) -> io::Result<Arrays> {
        let mut arrays = Arrays::new();
        for Buffer { mut bytes, array, .. } in self.buffers {
            let Some((name, element, layout)) = array else { continue };
            results.read_exact(&mut bytes)?;
            let dense = layout.gather(element.size(), bytes);
            arrays.insert(name, Array::from_bytes(element, layout.shape, dense));
        }
        Ok(arrays)
    }
}

fn find_symbols(signature: &Signature, leaves: &[&Input<'_>], given: &Arrays) -> Symbols {
    let mut symbols = Symbols::default();
    let integer = |array: &Array| i64::try_from(array.number()?.as_int()?).ok();
    let is_array = |name: &str| leaves.iter().any(|leaf| leaf.name == name && !leaf.shape().is_empty());
    for (name, array) in given.iter().filter(|(name, _)| !is_array(name)) {
        // The sizes in a structure name its members without the structure.
        let short = name.rsplit('.').next().filter(|short| !given.contains_key(*short));
        integer(array).into_iter().for_each(|value| {
            short.into_iter().chain([name.as_str()]).for_each(|name| symbols.set(name, value, "given"))
        });
    }
    signature.constants.iter().for_each(|(name, value)| symbols.set(name, *value, "a constant of the graph"));

    let shapes: Vec<_> = leaves
        .iter()
        .filter_map(|leaf| Some((leaf.name.as_str(), leaf.shape(), given.get(&leaf.name)?.shape())))
        .collect();
    let mut facts = Vec::new();
    for (name, sizes, extents) in shapes.iter().filter(|(_, sizes, extents)| sizes.len() == extents.len()) {
        facts.extend(sizes.iter().zip(*extents).map(|(size, extent)| (*name, size, *extent as i64)));
    }
    symbols.infer(&facts);
    for leaf in leaves {
        if let Kind::Memory { data, .. } = leaf.kind {
            symbols.choose_strides(&leaf.name, data);
        }
    }
    symbols
}

/// Turns inputs into buffers, and goes on after a problem so that all of them are reported.
struct Binder {
    arguments: Arguments,
    /// What has not been used yet.
    given: Arrays,
    symbols: Symbols,
    seed: u64,
    largest_int: u64,
    /// The integers that are needed and unknown.
    missing: BTreeSet<String>,
    errors: Vec<Error>,
}

impl Binder {
    /// What is passed for `input`: its value, or a pointer to a new buffer.
    fn value(&mut self, input: &Input<'_>) -> Buffer {
        let buffer = match &input.kind {
            Kind::Value => self.scalar(input).map(|bytes| Buffer { bytes, ..Buffer::default() }),
            Kind::Memory { data, lanes } => self.array(input, data, *lanes).map(|buffer| self.pointer_to(buffer)),
            Kind::Structure(members) => {
                Ok(self.structure(&input.element, members)).map(|buffer| self.pointer_to(buffer))
            }
        };
        buffer.map_err(|error| self.errors.push(error)).unwrap_or_default()
    }

    fn pointer_to(&mut self, buffer: Buffer) -> Buffer {
        self.arguments.buffers.push(buffer);
        Buffer {
            bytes: vec![0; size_of::<usize>()],
            links: vec![(0, self.arguments.buffers.len() - 1)],
            ..Buffer::default()
        }
    }

    fn structure(&mut self, record: &Element, members: &[Input<'_>]) -> Buffer {
        let mut buffer = Buffer { bytes: vec![0; record.size()], ..Buffer::default() };
        let Element::Record { fields, .. } = record else { return buffer };
        for (field, member) in fields.iter().zip(members) {
            let Buffer { bytes, links, .. } = self.value(member);
            buffer.bytes[field.offset..][..bytes.len()].copy_from_slice(&bytes);
            buffer.links.extend(links.into_iter().map(|(_, target)| (field.offset, target)));
        }
        buffer
    }

    fn scalar(&mut self, input: &Input<'_>) -> Result<Vec<u8>> {
        let short = input.name.rsplit('.').next().unwrap_or_default();
        let inferred = self.symbols.get(short).map(|value| Array::from(Number::Int(value.into())));
        match self.given.remove(&input.name).or(inferred) {
            Some(given) => input.convert(given),
            // An integer may be a size or a number of steps, which is not ours to make up.
            None if matches!(input.element, Element::Int(_) | Element::Uint(_)) => {
                self.missing.insert(input.name.clone());
                Ok(Vec::new())
            }
            None => self.seeded(input, &[]),
        }
    }

    fn seeded(&mut self, input: &Input<'_>, shape: &[usize]) -> Result<Vec<u8>> {
        let mut bytes = zeroed(&input.name, byte_count(&input.element, shape))?;
        if !input.name.starts_with("__return") {
            seed::fill(&mut bytes, &input.element, &input.name, self.seed, self.largest_int);
            self.arguments.seeded.push(input.name.clone());
        }
        Ok(bytes)
    }

    fn array(&mut self, input: &Input<'_>, data: &Data, lanes: Option<usize>) -> Result<Buffer> {
        let (name, sizes) = (&input.name, input.shape());
        let given =
            self.given.remove(name).map(|array| Ok((array.shape().to_vec(), input.convert(array)?))).transpose()?;
        let Some((layout, length)) = self.layout(input, data, lanes)? else { return Ok(Buffer::default()) };
        let dense = match given {
            Some((shape, _)) if shape != layout.shape && !shape.is_empty() && !sizes.is_empty() => {
                let error = Error::new(format!(
                    "`{name}` has shape {shape:?}, but the graph takes {}, which is {:?}",
                    input.expected(),
                    layout.shape
                ));
                let values = self.symbols.explain(&sizes);
                return Err(if values.is_empty() { error } else { error.help(values.join(", ")) });
            }
            Some((_, bytes)) => bytes,
            None => self.seeded(input, &layout.shape)?,
        };
        let buffer = zeroed(name, length.and_then(|length| length.checked_mul(input.element.size())))?;
        let bytes = layout.scatter(input.element.size(), dense, buffer);
        let array = Some((name.clone(), input.element.clone(), layout));
        Ok(Buffer { bytes, on_device: data.storage.is_device(), links: Vec::new(), array })
    }

    /// The array's layout and the length of its buffer, or nothing if symbols are missing.
    fn layout(
        &mut self,
        input: &Input<'_>,
        data: &Data,
        lanes: Option<usize>,
    ) -> Result<Option<(Layout, Option<usize>)>> {
        let sizes = input.shape();
        let unknown = Some(self.symbols.unknown(&sizes)).filter(|unknown| !unknown.is_empty());
        let unknown = unknown.unwrap_or_else(|| self.symbols.unknown(&data.strides));
        if !unknown.is_empty() {
            self.missing.extend(unknown.into_iter().map(Name::to_string));
            return Ok(None);
        }
        let counts = |what: &str, exprs: &[Expr]| -> Result<Vec<usize>> {
            let count = |expr| self.symbols.evaluate(expr).and_then(|value| usize::try_from(value).ok());
            let bad = |expr| {
                let values = self.symbols.explain(std::slice::from_ref(expr)).join(", ");
                Error::new(format!("the {what} `{expr}` of `{}` is negative, too large or undefined", input.name))
                    .help(format!("check {values}"))
            };
            exprs.iter().map(|expr| count(expr).ok_or_else(|| bad(expr))).collect()
        };
        let (shape, width) = (counts("size", &sizes)?, lanes.unwrap_or(1));
        let strides = counts("stride", &data.strides)?.into_iter().take(shape.len() - usize::from(lanes.is_some()));
        let layout = Layout {
            shape,
            strides: strides.map(|stride| stride.saturating_mul(width)).chain(lanes.map(|_| 1)).collect(),
        };
        let padded = self.symbols.evaluate(&data.total_size).and_then(|size| usize::try_from(size).ok()).unwrap_or(0);
        let length = layout.span().map(|span| span.max(padded.saturating_mul(width)));
        Ok(Some((layout, length)))
    }

    /// Accounts for what was given and not used, and for what was needed and not given.
    fn finish(mut self, leaves: &[&Input<'_>]) -> Result<Arguments> {
        let data =
            leaves.iter().filter_map(|leaf| if let Kind::Memory { data, .. } = leaf.kind { Some(data) } else { None });
        let in_layouts = names(data.flat_map(|data| data.shape.iter().chain(&data.strides).chain([&data.total_size])));
        for (name, array) in std::mem::take(&mut self.given) {
            if !array.shape().is_empty() {
                let all: Vec<_> = leaves.iter().map(|leaf| format!("{}: {}", leaf.name, leaf.expected())).collect();
                self.errors.push(
                    Error::new(format!("the graph has no argument `{name}`"))
                        .help(format!("it takes {}", all.join(", "))),
                );
            } else if !in_layouts.contains(&Name::from(&name)) {
                self.arguments.ignored.push((name, array.number()));
            } else if self.missing.remove(&name) {
                self.errors.push(Error::new(format!("`{name}` is part of a size, so it must be a whole number")));
            }
        }
        if !self.missing.is_empty() {
            let quoted = |names: &mut dyn Iterator<Item = &String>| {
                names.map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
            };
            let flags: Vec<_> = self.missing.iter().map(|name| format!("-D {name}=VALUE")).collect();
            let unused = quoted(&mut self.arguments.ignored.iter().map(|(name, _)| name));
            let note = if unused.is_empty() { unused } else { format!(" (given, but no argument: {unused})") };
            let problem =
                format!("no value was given for {}, and no shape settles it{note}", quoted(&mut self.missing.iter()));
            self.errors.push(
                Error::new(problem).help(format!("add `{}`, or put the values in the `--args` file", flags.join(" "))),
            );
        }
        Error::unless_empty(self.errors).map(|()| self.arguments)
    }
}

/// A buffer of `size` zeros, or an error in place of an abort if there is no such memory.
fn zeroed(name: &str, size: Option<usize>) -> Result<Vec<u8>> {
    let available = size.filter(|size| Vec::<u8>::new().try_reserve_exact(*size).is_ok());
    let wanted = size.map_or("more bytes than can be counted".to_owned(), |size| format!("{size} bytes"));
    available.map(|size| vec![0; size]).ok_or_else(|| {
        Error::new(format!("there is no memory for `{name}`, which takes {wanted}")).help("choose smaller sizes")
    })
}
