//! Library nodes, lowered straight to the loop IR.
//!
//! A node becomes loops, which suit any place and any type, or a call of one of the runtime's tuned host routines.
//! This module sees only the node, its operands as strided windows, and a [`Scope`] for its properties.

mod contraction;
mod device;
mod elementwise;
mod expanded;
mod factor;
mod loops;
mod operands;
mod products;
mod properties;
mod reduce;
pub(super) mod routines;

use flowprobe_ir::{Expr as Syntax, Lambda, Library, Name, Result, Type, refuse};

pub(super) use expanded::link_expanded;

use crate::loops::{Binary, Combine, Expr, Program, Site, Spread, Stmt, VarId, Window};
use crate::native::is_native;
use crate::site::Context;

/// The place in the graph where a node is lowered.
pub(crate) trait Scope {
    fn program(&mut self) -> &mut Program;
    /// A size or an index.
    fn integer(&mut self, expr: &Syntax) -> Result<Expr>;
    /// A value with the arithmetic of a tasklet.
    fn number(&mut self, expr: &Syntax) -> Result<Expr>;
    /// A write-conflict resolution on values of type `ty`.
    fn combine(&mut self, lambda: &Lambda, ty: &Type) -> Result<Combine>;
}

/// The data on one connector.
#[derive(Clone, Debug)]
pub(crate) struct Operand {
    /// Empty for the unnamed connectors of `Reduce`.
    pub connector: Name,
    /// With every dimension of the memlet's subset.
    pub window: Window,
    /// An output memlet's conflict resolution.
    pub resolution: Option<Combine>,
}

/// One library node, and the statements made for it so far.
pub(crate) struct Node<'a> {
    pub scope: &'a mut dyn Scope,
    pub library: &'a Library,
    /// The node's own site, for its label and for who executes it. It learns the work of a routine.
    pub site: &'a mut Site,
    pub inputs: Vec<Operand>,
    pub outputs: Vec<Operand>,
    pub body: Vec<Stmt>,
}

impl Node<'_> {
    /// The statements that do the node's work. They need a C++ scope of their own.
    pub fn lower(mut self) -> Result<Vec<Stmt>> {
        let (classpath, class) = (&self.library.classpath, self.library.class());
        let package = classpath.strip_prefix("dace.libraries.").and_then(|rest| rest.split('.').next());
        match (package.unwrap_or_default(), class) {
            ("mpi" | "comm", _) => super::mpi::lower(&mut self),
            ("standard" | "blas" | "linalg" | "lapack", _) if is_native(class) => self.lower_class(class),
            _ if classpath == "dace.sdfg.nodes.Reduce" => self.reduce(),
            _ => self.unsupported(),
        }?;
        Ok(self.body)
    }

    fn lower_class(&mut self, class: &str) -> Result<()> {
        match class {
            "Reduce" => self.reduce(),
            "AllNode" | "AnyNode" | "CountLibraryNode" => self.reduce_mask(class),
            "ArgMin" => self.find_extreme([Binary::Lt, Binary::Le]),
            "ArgMax" => self.find_extreme([Binary::Gt, Binary::Ge]),
            "Norm2" => self.norm(),
            "CopyLibraryNode" => self.copy_node(),
            "FillLibraryNode" | "MemsetLibraryNode" => self.fill(),
            "MergeLibraryNode" => self.merge(),
            "Broadcast" => self.broadcast(),
            "CShift" => self.rotate(),
            "Transpose" => self.transpose(),
            "TensorTranspose" => self.transpose_tensor(),
            "Axpy" => self.axpy(),
            "Ger" => self.ger(),
            "MatMul" | "Gemm" | "BatchedMatMul" => self.matmul(["_a", "_b", "_c"]),
            "Gemv" => self.matmul(["_A", "_x", "_y"]),
            "Dot" => self.dot(),
            "TensorDot" => self.tensordot(),
            "Einsum" => self.einsum(),
            "Cholesky" | "Solve" | "Inv" | "Getrf" | "Getrs" | "Getri" | "Potrf" => self.factor(class),
            _ => self.unsupported(),
        }
    }

    /// Refuses the node by name.
    pub fn unsupported<T>(&self) -> Result<T> {
        refuse!("library node `{}` is not supported", self.library.classpath;
            help: "call `sdfg.expand_library_nodes()` in DaCe before saving the graph")
    }

    /// Whether the node runs on the host and all its data is there.
    pub fn on_host(&self) -> bool {
        let on_device = |operand: &Operand| operand.window.storage.is_device();
        self.site.context != Context::Device && !self.inputs.iter().chain(&self.outputs).any(on_device)
    }

    /// Where the node's own loops run.
    fn spread(&self) -> Spread {
        match self.site.context {
            // Another thread would find its own array.
            Context::Host
                if self
                    .inputs
                    .iter()
                    .chain(&self.outputs)
                    .any(|each| each.window.storage == flowprobe_ir::Storage::ThreadLocal) =>
            {
                Spread::Sequential
            }
            Context::Host if self.on_host() => Spread::Threads,
            Context::Host => Spread::GpuGrid,
            Context::Parallel | Context::Device => Spread::Sequential,
        }
    }

    /// A new variable, and its value.
    fn variable(&mut self, name: &str, ty: Type) -> (VarId, Expr) {
        let vars = &mut self.scope.program().vars;
        let var = vars.add(name, ty);
        (var, vars.value(var))
    }

    /// Declares a variable with a value.
    pub fn declare(&mut self, name: &str, ty: Type, value: Expr) -> Expr {
        let (var, variable) = self.variable(name, ty);
        self.body.push(Stmt::Declare(var, Some(value)));
        variable
    }
}
