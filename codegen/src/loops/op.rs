//! The operations that an expression can apply.

use std::rc::Rc;

use flowprobe_ir::{Name, Type};

use crate::functions::Builtin;

/// What an [`Expr`](super::Expr) does with its operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Literal(Literal),
    /// The operand is first converted to the result's type.
    Unary(Unary),
    /// Arithmetic converts its operands to the result's type, and a comparison to the type that C gives the two.
    Binary(Binary),
    /// A condition and two values, of which only one is evaluated.
    Select,
    /// Converts a number, or reinterprets a pointer.
    Cast,
    /// A row of the table of functions.
    Builtin(Builtin),
    /// A function of the user's own C++, which may do anything.
    User(Name),
    /// Calls the first operand with the others.
    Callback,
    Routine(Rc<Routine>),
    /// Where the running thread of a kernel is.
    Place(Place),
    /// A method of an object of the runtime, which it may change, with its template argument.
    Method(&'static str, Option<Type>),
    /// The address of a variable, an element or a member.
    Address,
    Field(Name),
    /// One lane of a vector, or a subscript of a value of unknown type.
    Lane,
    /// A struct or an object of the result's type. With the type `Void` it is a list that a routine takes.
    Record,
    /// An argument that the callee may assign.
    Output,
    /// An address through which the callee only reads.
    ReadOnly,
    /// Evaluates the first operand, and has the value of the second.
    Then,
}

/// A constant other than a plain integer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Literal {
    Bool(bool),
    /// The bits of an `f64`.
    Real(u64),
    /// An integer past the signed range.
    Unsigned(u64),
    Text(Name),
    Null,
    /// The zero of any type.
    Zero,
    /// A constant that the runtime, a library or the user's C++ defines.
    Named(Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Negate,
    Not,
    Invert,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Of integers, rounded towards zero.
    Div,
    /// With the sign of the dividend.
    Rem,
    FloorDiv,
    CeilDiv,
    /// With the sign of the divisor.
    FloorRem,
    Pow,
    Min,
    Max,
    ShiftLeft,
    ShiftRight,
    BitAnd,
    BitOr,
    BitXor,
    /// Like `Or`, it evaluates its second operand only if the first leaves the result open.
    And,
    Or,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Binary {
    pub fn is_comparison(self) -> bool {
        matches!(self, Binary::Eq | Binary::Ne | Binary::Lt | Binary::Le | Binary::Gt | Binary::Ge)
    }

    pub fn is_logical(self) -> bool {
        matches!(self, Binary::And | Binary::Or)
    }

    pub fn is_shift(self) -> bool {
        matches!(self, Binary::ShiftLeft | Binary::ShiftRight)
    }

    pub fn divides(self) -> bool {
        matches!(self, Binary::Div | Binary::Rem | Binary::FloorDiv | Binary::CeilDiv | Binary::FloorRem)
    }

    /// How Python writes it between its operands, if it does.
    pub fn sign(self) -> Option<&'static str> {
        use Binary::*;
        #[rustfmt::skip]
    let signs = [
        (Add, "+"), (Sub, "-"), (Mul, "*"), (Div, "/"), (Rem, "%"), (FloorDiv, "//"), (Pow, "**"), (ShiftLeft, "<<"),
        (ShiftRight, ">>"), (BitAnd, "&"), (BitOr, "|"), (BitXor, "^"), (And, "and"), (Or, "or"), (Eq, "=="),
        (Ne, "!="), (Lt, "<"), (Le, "<="), (Gt, ">"), (Ge, ">="),
    ];
        signs.into_iter().find(|(op, _)| *op == self).map(|(_, sign)| sign)
    }

    /// The comparison of integers that holds where this one fails.
    pub fn opposite(self) -> Option<Binary> {
        let pairs = [(Binary::Eq, Binary::Ne), (Binary::Lt, Binary::Ge), (Binary::Le, Binary::Gt)];
        pairs.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]).find(|(own, _)| *own == self).map(|(_, other)| other)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// The position along x, y or z of the thread's or the block's iteration, whichever launch runs it.
    Iteration(Among, usize),
    /// Along x, y or z, within this launch.
    Index(Among, usize),
    Count(Among, usize),
    /// Over all three dimensions.
    Number(Among),
    /// The threads of a block.
    BlockSize,
    WarpSize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Among {
    /// The threads of the grid.
    Grid,
    /// The blocks of the grid.
    Blocks,
    /// The threads of one block.
    Block,
}

/// A function of the runtime or of an outside library.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Routine {
    pub name: Name,
    /// Its template arguments.
    pub types: Vec<Type>,
    pub conduct: Conduct,
    pub unit: Option<Unit>,
}

/// What calling a function does, besides giving a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Conduct {
    Pure,
    /// Nothing, but the value depends on the thread that asks.
    PerThread,
    /// It reads and writes through the addresses that it is given.
    Memory,
    /// The same, but later, on a stream of the GPU.
    Queued,
    /// It acts on something outside the program's memory, or fails, so the order of such calls matters.
    Outside,
    /// It waits for the other threads of its team or block, and they then see what this one has written.
    Barrier,
}

/// A group of tuned routines that are compiled together, apart from the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    Copy,
    Reduce,
    Dot,
    Products,
    Factors,
}

impl Unit {
    /// The most axes that a routine takes.
    pub const MAX_RANK: usize = 32;

    /// Whether the routines are compiled for elements of this type.
    pub fn takes(ty: &Type) -> bool {
        ty.is_integer() || ty.is_complex() || matches!(ty, Type::Float32 | Type::Float64)
    }
}

/// A class of the runtime.
pub fn class(name: &str) -> Type {
    Type::Opaque(smol_str::format_smolstr!("fp::{name}"))
}

/// The type of what the user's own C++ returns, which only the C++ compiler knows.
pub fn unknown() -> Type {
    Type::Opaque(Name::new_static("auto"))
}

/// The signed integer of 32 or 64 bits for which a kernel is compiled. Such a value meets only its like and literals.
pub fn index_type() -> Type {
    Type::Opaque(Name::new_static("fp_index"))
}
