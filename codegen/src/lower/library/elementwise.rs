//! Nodes that make each element of their result from one element of each operand.

use flowprobe_ir::{Expr as Syntax, Result, Type, refuse};

use super::Node;
use super::loops::{blended, is_small, scaled};
use crate::loops::Expr;
use crate::loops::{Binary, Op, Window};

/// A transposition of at most this many elements is left to plain loops.
const SMALL: i64 = 1024;

impl Node<'_> {
    pub(super) fn copy_node(&mut self) -> Result<()> {
        let (source, output) = (self.input("_cpy_in")?, self.only_output()?);
        if let (Some(read), Some(written)) = (source.count().as_int(), output.window.count().as_int())
            && read != written
        {
            refuse!("the node copies {read} elements to a place for {written}");
        }
        self.copy(source, output.window, output.resolution);
        Ok(())
    }

    pub(super) fn fill(&mut self) -> Result<()> {
        self.produce(&[], |node, out| {
            let value = match node.optional_input("_fill_val") {
                Some(source) => source.first(),
                None => node.number("value", &out.dtype)?.unwrap_or(Expr::Int(0)),
            };
            let value = match (&out.dtype, value) {
                (Type::Struct(_) | Type::Opaque(_), Expr::Int(0)) => Expr::apply(Op::Record, out.dtype.clone(), []),
                (_, value) => value,
            };
            node.assign_each(&out, [], |[]| value);
            Ok(())
        })
    }

    pub(super) fn merge(&mut self) -> Result<()> {
        self.produce(&["_mrg_mask", "_mrg_t", "_mrg_f"], |node, out| {
            let stretched = |connector| node.input(connector)?.broadcast(&out);
            let operands = [stretched("_mrg_mask")?, stretched("_mrg_t")?, stretched("_mrg_f")?];

            node.assign_each(&out, operands, |[mask, yes, no]| {
                Expr::select(mask, yes.cast(&out.dtype), no.cast(&out.dtype))
            });
            Ok(())
        })
    }

    pub(super) fn broadcast(&mut self) -> Result<()> {
        self.produce(&[], |node, out| {
            let mut source = node.input("_src")?;
            // Absent is Fortran's SPREAD along the first axis, but null is NumPy's rule.
            let absent = !node.library.properties.contains_key("dim");
            if let Some(axis) = if absent { Some(0) } else { node.dim(out.rank())? } {
                source = source.with_rank(out.rank().saturating_sub(1))?;
                source.insert_unit(axis);
            }
            node.assign_each(&out, [source.broadcast(&out)?], |[value]| value.cast(&out.dtype));
            Ok(())
        })
    }

    /// A circular shift, as two copies.
    pub(super) fn rotate(&mut self) -> Result<()> {
        let source = self.input("_x")?;
        let (axis, Some(shift)) = (self.dim(source.rank())?.unwrap_or(0), self.integer("shift")?) else {
            refuse!("property `shift` is not set");
        };
        let shift = match self.text("direction")?.map(str::to_ascii_uppercase).as_deref() {
            None | Some("FORTRAN") => shift,
            Some("NUMPY") => Expr::Int(0) - shift,
            Some(other) => refuse!("property `direction` is {other:?}, which is neither FORTRAN nor NUMPY"),
        };
        let length = source.extents.get(axis).map_or(Expr::Int(1), |extent| extent.clone().at_least_zero());
        let wrapped = Expr::wide(Binary::FloorRem, shift, length.clone().max(Expr::Int(1)));
        let late = self.declare("shift", Type::Int64, wrapped);
        let early = length - late.clone();
        self.produce(&[], |node, out| {
            let source = source.with_rank(source.rank().max(1))?;
            let out = out.shaped_like(&source)?;
            for (from, to, count) in [(&late, &Expr::Int(0), &early), (&Expr::Int(0), &early, &late)] {
                node.copy(source.slice(axis, from, count), out.slice(axis, to, count), None);
            }
            Ok(())
        })
    }

    pub(super) fn transpose(&mut self) -> Result<()> {
        let source = self.input("_inp")?.with_rank(2)?;
        self.permute(&source.picked(&[1, 0]))
    }

    pub(super) fn transpose_tensor(&mut self) -> Result<()> {
        let source = self.input("_inp_tensor")?;
        match self.axes("axes", source.rank())? {
            Some(axes) if axes.len() == source.rank() => self.permute(&source.picked(&axes)),
            _ => refuse!("property `axes` must name each of the input's {} axes", source.rank()),
        }
    }

    fn permute(&mut self, source: &Window) -> Result<()> {
        self.produce(&[], |node, out| {
            let out = out.shaped_like(source)?;
            let (alpha, beta) = (node.coefficient("alpha", 1, &out.dtype)?, node.beta(&out.dtype)?);
            let plain = (&alpha, &beta, &source.dtype) == (&Expr::Int(1), &Expr::Int(0), &out.dtype);
            if plain && !is_small(&out.extents, SMALL) {
                node.copy(source.clone(), out, None);
            } else {
                node.assign_each(&out, [source.clone(), out.clone()], |[new, old]| {
                    blended(scaled(&alpha, new), &beta, old)
                });
            }
            Ok(())
        })
    }

    pub(super) fn axpy(&mut self) -> Result<()> {
        let (lane, lanes) = match self.only_output()?.window.dtype {
            Type::Vector(lane, lanes) => ((*lane).clone(), i64::from(lanes)),
            scalar => (scalar, 1),
        };
        let count = self.integer("n")?.map(|count| count.floor_div(Expr::Int(lanes)));
        for operand in self.inputs.iter_mut().chain(&mut self.outputs) {
            operand.window = operand.window.with_rank(1)?;
            count.iter().for_each(|count| operand.window.shorten(count.clone()));
        }
        self.produce(&["_x", "_y"], |node, out| {
            let (x, y) = (node.input("_x")?.shaped_like(&out)?, node.input("_y")?.shaped_like(&out)?);
            // DaCe leaves the coefficient out of the file when it is a symbol called `a`.
            let a = match node.expression("a")? {
                Some(_) => node.coefficient("a", 1, &lane)?,
                None => node.scope.number(&Syntax::name("a"))?,
            };
            node.assign_each(&out, [x, y], |[x, y]| Expr::binary(Binary::Add, scaled(&a, x), y));
            Ok(())
        })
    }

    pub(super) fn ger(&mut self) -> Result<()> {
        self.produce(&["_A"], |node, out| {
            let (out, alpha) = (out.with_rank(2)?, node.coefficient("alpha", 1, &out.dtype)?);
            let mut x = node.input("_x")?.with_rank(1)?;
            x.insert_unit(1);
            let y = node.input("_y")?.with_rank(1)?.broadcast(&out)?;
            let operands = [x.broadcast(&out)?, y, node.input("_A")?.shaped_like(&out)?];
            node.assign_each(&out, operands, |[x, y, a]| {
                Expr::binary(Binary::Add, Expr::binary(Binary::Mul, scaled(&alpha, x), y), a)
            });
            Ok(())
        })
    }
}

impl Window {
    /// `count` indices of one dimension, from `start`.
    fn slice(&self, axis: usize, start: &Expr, count: &Expr) -> Window {
        let mut part = self.clone();
        let mut first = vec![Expr::Int(0); self.rank()];
        first[axis] = start.clone();
        (part.pointer, part.corner) = (self.at(&first).address(), None);
        part.extents[axis] = count.clone();
        part
    }

    /// Keeps at most `count` elements of a vector.
    pub(super) fn shorten(&mut self, count: Expr) {
        if count != self.extents[0] {
            self.extents[0] = count.min(self.extents[0].clone());
        }
    }
}
