//! Finds a node's operands, fits their shapes to each other, and keeps a result clear of its inputs.

use flowprobe_ir::{Diagnostic, Result, Type, refuse};

use super::{Node, Operand};
use crate::analysis::alias::{self, Alias};
use crate::loops::{Combine, Copy, Expr, Spread, Stmt, Window};
use flowprobe_ir::Storage;

fn named<'a>(operands: &'a [Operand], connector: &str) -> Option<&'a Operand> {
    operands.iter().find(|operand| operand.connector == connector)
}

impl Node<'_> {
    /// The data on an input connector that need not be connected.
    pub fn optional_input(&self, connector: &str) -> Option<Window> {
        named(&self.inputs, connector).map(|operand| operand.window.clone())
    }

    pub fn input(&self, connector: &str) -> Result<Window> {
        self.optional_input(connector).ok_or_else(|| Diagnostic::new(format!("input `{connector}` is not connected")))
    }

    /// The data on an output connector that need not be connected, and that the node can only overwrite.
    pub fn optional_output(&self, connector: &str) -> Result<Option<Window>> {
        match named(&self.outputs, connector) {
            Some(Operand { resolution: Some(_), .. }) => {
                refuse!("output `{connector}` has a write-conflict resolution"; help: "write to a transient first")
            }
            operand => Ok(operand.map(|operand| operand.window.clone())),
        }
    }

    /// The data on an output connector that the node can only overwrite.
    pub fn output(&self, connector: &str) -> Result<Window> {
        self.optional_output(connector)?
            .ok_or_else(|| Diagnostic::new(format!("output `{connector}` is not connected")))
    }

    /// The operand of a node that takes one input, whatever its connector is called.
    pub(super) fn only_input(&self) -> Result<Window> {
        match &*self.inputs {
            [operand] => Ok(operand.window.clone()),
            all => refuse!("the node has {} inputs with data, but takes one", all.len()),
        }
    }

    /// The operand of a node that has one output.
    pub(super) fn only_output(&self) -> Result<Operand> {
        match &*self.outputs {
            [operand] => Ok(operand.clone()),
            all => refuse!("the node has {} outputs with data, but takes one", all.len()),
        }
    }

    /// Has `compute` write the node's only output: through a temporary if the memlet resolves conflicts, or if an
    /// input lies in the same container. The inputs in `in_place` may be the very same elements as the output.
    pub(super) fn produce(
        &mut self,
        in_place: &[&str],
        compute: impl FnOnce(&mut Self, Window) -> Result<()>,
    ) -> Result<()> {
        let Operand { window, resolution, .. } = self.only_output()?;
        let inputs = self.inputs.clone();
        let in_the_way = |input: &Operand| {
            let harmless = in_place.contains(&&*input.connector) && alias::is_same(&input.window, &window);
            !harmless && self.may_overlap(&input.window, &window)
        };
        if resolution.is_none() && !inputs.iter().any(in_the_way) {
            return compute(self, window);
        }
        let temporary = self.temporary(&window);
        if resolution.is_none() && self.reads_output()? {
            self.copy(window.clone(), temporary.clone(), None);
        }
        compute(self, temporary.clone())?;
        self.copy(temporary, window, resolution);
        Ok(())
    }

    /// Whether two windows lie in one container, or in two that the graph allows to overlap.
    pub(super) fn may_overlap(&mut self, a: &Window, b: &Window) -> bool {
        let is_one = a.pointer.base().is_some_and(|base| b.pointer.base() == Some(base));
        is_one || (self.on_host() && alias::between_windows(a, b, &self.scope.program().vars) == Alias::Maybe)
    }

    /// Whether the old content of the output takes part in the result.
    fn reads_output(&mut self) -> Result<bool> {
        Ok(match self.library.class() {
            "Reduce" => self.expression("identity")?.is_none(),
            _ => self.beta(&Type::Float64)? != Expr::Int(0),
        })
    }

    /// The weight of the output's old content. A conflict resolution takes its place.
    pub(super) fn beta(&mut self, ty: &Type) -> Result<Expr> {
        if self.only_output()?.resolution.is_some() { Ok(Expr::Int(0)) } else { self.coefficient("beta", 0, ty) }
    }

    /// Dense memory with the shape and type of `like`.
    fn temporary(&mut self, like: &Window) -> Window {
        let storage = if self.spread() == Spread::GpuGrid { Storage::GpuGlobal } else { Storage::Register };
        like.temporary(
            &format!("{}_result", self.site.meta.label),
            storage,
            &mut self.scope.program().vars,
            &mut self.body,
        )
    }

    pub(super) fn copy(&mut self, source: Window, destination: Window, combine: Option<Combine>) {
        let (source, destination) = (source.squeezed(), destination.squeezed());
        self.body.push(Stmt::Copy(Box::new(Copy {
            label: self.site.meta.label.clone(),
            source,
            destination,
            combine,
        })));
    }
}

/// Whether two extents may be equal. A literal 1 is taken not to equal a symbol, as it would broadcast.
pub(super) fn may_match(a: &Expr, b: &Expr) -> bool {
    match (a.as_int(), b.as_int()) {
        (Some(a), Some(b)) => a.max(0) == b.max(0),
        (a, b) => a != Some(1) && b != Some(1),
    }
}

impl Window {
    /// The given dimensions, in that order.
    pub(super) fn picked(&self, axes: &[usize]) -> Window {
        let pick = |list: &[Expr]| axes.iter().map(|axis| list[*axis].clone()).collect();
        Window { extents: pick(&self.extents), strides: pick(&self.strides), ..self.clone() }
    }

    /// With `rank` dimensions, by dropping the first that have extent one or by adding such in front.
    pub(super) fn with_rank(&self, rank: usize) -> Result<Window> {
        let mut window = self.clone();
        while window.rank() > rank {
            let Some(unit) = window.extents.iter().position(|extent| *extent == Expr::Int(1)) else {
                refuse!("an operand has {} dimensions where {rank} are expected", window.rank());
            };
            window.extents.remove(unit);
            window.strides.remove(unit);
        }
        while window.rank() < rank {
            window.insert_unit(0);
        }
        Ok(window)
    }

    pub(super) fn insert_unit(&mut self, axis: usize) {
        self.extents.insert(axis, Expr::Int(1));
        self.strides.insert(axis, Expr::Int(0));
    }

    /// Stretched to the extents of `result` by NumPy's rule.
    pub(super) fn broadcast(&self, result: &Window) -> Result<Window> {
        let mut window = self.with_rank(result.rank())?;
        for ((extent, stride), wanted) in window.extents.iter_mut().zip(&mut window.strides).zip(&result.extents) {
            match (extent.as_int(), wanted.as_int()) {
                (Some(1), _) => *stride = Expr::Int(0),
                (Some(own), Some(wanted)) if own.max(0) != wanted.max(0) => {
                    refuse!("an operand has extent {own} where the result has {wanted}")
                }
                _ => {}
            }
            extent.clone_from(wanted);
        }
        Ok(window)
    }

    /// With the extents of `other`, from which it may differ only by dimensions of extent one.
    pub(super) fn shaped_like(&self, other: &Window) -> Result<Window> {
        let same_rank = self.rank() == other.rank();
        let mut window = self.clone();
        if !same_rank || !self.extents.iter().zip(&other.extents).all(|(a, b)| may_match(a, b)) {
            window = window.squeezed();
            for axis in (0..other.rank()).filter(|axis| other.extents[*axis] == Expr::Int(1)) {
                window.insert_unit(axis.min(window.rank()));
            }
        }
        if window.rank() != other.rank() || !window.extents.iter().zip(&other.extents).all(|(a, b)| may_match(a, b)) {
            refuse!("the shapes of the node's operands do not fit each other");
        }
        Ok(Window { extents: other.extents.clone(), ..window })
    }
}
