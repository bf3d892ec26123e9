//! The linalg and LAPACK nodes, which are calls of the runtime's routines.

use flowprobe_ir::{Result, Type, refuse};

use super::Node;
use super::operands::may_match;

/// What a routine takes on one connector.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// The matrix that is factored or was.
    Matrix,
    /// What comes of it, in the same shape.
    Image,
    Sides,
    Solutions,
    Pivots,
}

use crate::loops::{Conduct, Expr, Stmt, Unit, Window};
use Role::{Image, Matrix, Pivots, Sides, Solutions};

/// A node's routine, and its outputs and inputs in the order of that routine's parameters.
type Form = (&'static str, &'static [(&'static str, Role)], &'static [(&'static str, Role)]);

fn form(class: &str) -> Form {
    match class {
        "Cholesky" => ("cholesky", &[("_b", Image)], &[("_a", Matrix)]),
        "Solve" => ("solve", &[("_bout", Solutions)], &[("_ain", Matrix), ("_bin", Sides)]),
        "Inv" => ("invert", &[("_aout", Image)], &[("_ain", Matrix)]),
        "Getrf" => ("getrf", &[("_xout", Image), ("_ipiv", Pivots)], &[("_xin", Matrix)]),
        "Getrs" => ("getrs", &[("_rhs_out", Solutions)], &[("_a", Matrix), ("_ipiv", Pivots), ("_rhs_in", Sides)]),
        "Getri" => ("getri", &[("_xout", Image)], &[("_xin", Matrix), ("_ipiv", Pivots)]),
        _ => ("potrf", &[("_xout", Image)], &[("_xin", Matrix)]),
    }
}

impl Node<'_> {
    pub(super) fn factor(&mut self, class: &str) -> Result<()> {
        let (function, outputs, inputs) = form(class);
        if !self.on_host() {
            refuse!("library node `{}` is not supported on the GPU", self.library.classpath;
                help: "copy its data to the host, or call `sdfg.expand_library_nodes()` in DaCe before saving the graph");
        }
        let a = self.input(inputs[0].0)?.with_rank(2)?;
        let ty = a.dtype.clone();
        if !matches!(ty.real(), Type::Float32 | Type::Float64) {
            refuse!("`{class}` takes float32, float64 or complex elements, but not {ty}");
        }
        if class != "Getrf" && !may_match(&a.extents[0], &a.extents[1]) {
            refuse!("`{class}` takes a square matrix");
        }
        let sides = inputs.iter().find(|(_, role)| *role == Sides).map(|(connector, _)| self.input(connector));
        let sides = sides.transpose()?.map(|sides| columns(&sides, &a)).transpose()?;
        let outputs = outputs.iter().map(|(connector, role)| (connector, role, self.output(connector)));
        let mut arguments = Vec::new();
        for (connector, role, window) in outputs.chain(inputs.iter().map(|(name, role)| (name, role, self.input(name))))
        {
            let (window, wanted) = (window?, if *role == Pivots { &Type::Int32 } else { &ty });
            if window.dtype != *wanted {
                refuse!("`{connector}` holds {}, but must hold {wanted}", window.dtype);
            }
            let Window { pointer, extents, strides, .. } = match role {
                Matrix | Image => window.shaped_like(&a)?,
                Sides | Solutions => window.shaped_like(sides.as_ref().unwrap_or(&a))?,
                Pivots => window.with_rank(1)?.with_rank(2)?.picked(&[1, 0]),
            };
            arguments.push(Expr::call(
                "fp::matrix",
                Conduct::Memory,
                crate::loops::class("Matrix"),
                std::iter::once(pointer).chain(extents).chain(strides),
            ));
        }
        if matches!(class, "Cholesky" | "Potrf") {
            arguments.push(Expr::bool(self.flag("lower", true)?));
        }
        let call = self.routine(Unit::Factors, function, &[&ty], Type::Int32, arguments);
        let (rows, columns) = (a.extents[0].clone(), a.extents[1].clone());
        let count = sides.map_or(columns.clone(), |sides| sides.extents[1].clone());
        // The leading terms, for a square matrix.
        let (flops, last) = match class {
            "Cholesky" | "Potrf" => (1.0 / 3.0, count),
            "Getrf" => (2.0 / 3.0, count),
            "Getri" => (4.0 / 3.0, count),
            "Solve" => (2.0 / 3.0, rows.clone() + Expr::Int(3) * count),
            _ => (2.0, count),
        };
        self.count_routine(flops, &[rows, columns, last], &ty);
        let info = self.optional_output("_res")?;
        self.body.push(info.map_or(Stmt::Eval(call.clone()), |info| Stmt::Assign(info.first(), call)));
        Ok(())
    }
}

/// Right-hand sides as the columns of a matrix that is as high as `a`.
fn columns(sides: &Window, a: &Window) -> Result<Window> {
    let matrix = sides.with_rank(2)?;
    match [matrix.clone(), matrix.picked(&[1, 0])] {
        [matrix, _] if may_match(&matrix.extents[0], &a.extents[0]) => Ok(matrix),
        [_, turned] if turned.extents[1] == Expr::Int(1) && may_match(&turned.extents[0], &a.extents[0]) => Ok(turned),
        _ => refuse!("the right-hand sides are not as high as the matrix"),
    }
}
