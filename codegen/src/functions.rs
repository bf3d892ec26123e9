//! The functions and constants that Python tasklets, conditions and symbolic expressions may name.
//!
//! Each maps to a function of the runtime's headers. The result types here are the ones that those
//! functions have in C++, which are DaCe's.
//!
//! ```
//! use flowprobe_codegen::functions::{constant, lookup};
//! use flowprobe_ir::Type;
//!
//! let root = lookup("math.sqrt", &[Type::Int32]).unwrap();
//! assert_eq!((root.callee.as_str(), root.result), ("fp::sqrt", Type::Float64));
//! assert_eq!(lookup("erf", &[Type::Complex128]), None);
//! assert_eq!(constant("np.pi"), Some(("3.141592653589793".into(), Type::Float64)));
//! ```

mod includes;

use std::sync::{Arc, LazyLock};

use flowprobe_ir::{Name, Type};
use rustc_hash::FxHashMap;

pub use includes::headers_for_cpp;

const CORE: &str = "flowprobe/core.hpp";
const MATH: &str = "flowprobe/math.hpp";

/// How to call a function from C++.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// The qualified C++ name.
    pub callee: String,
    /// What declares it, as written between `<` and `>`. Overloads for a type come with that type's header.
    pub header: &'static str,
    /// [`Type::Void`] if there is none.
    pub result: Type,
    /// The floating-point operations that one call counts as.
    pub flops: u32,
    /// How many trailing arguments are written by reference.
    pub outputs: usize,
}

/// Which operands a function takes. Each includes those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Domain {
    Integer,
    Real,
    Complex,
    Any,
}

/// How the result's type follows from the operands'.
#[derive(Clone, Copy)]
enum Rule {
    Common,
    /// The common type, or a double in place of an integer.
    Fractional,
    First,
    FirstFractional,
    /// The common type of all but a leading condition.
    Branches,
    /// The real type behind a complex one.
    Part,
    PartFractional,
    /// An integer stays as it is, and a float becomes a 64-bit integer.
    Whole,
    Double,
    Bool,
    Int32,
    Int64,
    /// No result but the last two arguments.
    TwoOutputs,
}

/// Functions with one signature, as words `callee` or `callee=name,name`. The name `_` is the callee's own. A `~` in
/// front marks one that only picks, rounds or takes apart, and so is quick and counts as no operation.
struct Family {
    /// The number of arguments, where 0 is any but none.
    arity: usize,
    domain: Domain,
    rule: Rule,
    /// Whether it also works lane by lane on vectors.
    lanewise: bool,
    words: &'static str,
}

const fn scalar(arity: usize, domain: Domain, rule: Rule, words: &'static str) -> Family {
    Family { arity, domain, rule, lanewise: false, words }
}

const fn lanewise(arity: usize, domain: Domain, rule: Rule, words: &'static str) -> Family {
    Family { arity, domain, rule, lanewise: true, words }
}

#[rustfmt::skip]
const FAMILIES: &[Family] = {
    use Domain::{Any, Complex, Integer, Real};
    use Rule::*;
    &[
        lanewise(0, Complex, Common, "~min=_,Min ~max=_,Max"),
        lanewise(1, Complex, Part, "~abs=_,Abs,absolute ~real=_,re ~imag=_,im"),
        lanewise(1, Complex, PartFractional, "~fabs"),
        lanewise(1, Complex, Fractional, "sqrt exp exp2 expm1 log=_,ln log2 log10 log1p sin cos tan sinh cosh tanh"),
        lanewise(1, Complex, Fractional, "asin=_,arcsin acos=_,arccos atan=_,arctan ~round ~rint"),
        lanewise(1, Complex, Fractional, "asinh=_,arcsinh acosh=_,arccosh atanh=_,arctanh"),
        lanewise(1, Real, Fractional, "cbrt erf erfc tgamma=_,gamma lgamma=_,loggamma logb"),
        lanewise(1, Real, Fractional, "~floor ~ceil ~trunc=_,fix ~nearbyint"),
        lanewise(1, Complex, First, "~conj=_,conjugate ~sign ~sign_numpy_2"),
        lanewise(1, Complex, Bool, "isnan isinf isfinite"),
        lanewise(2, Real, Fractional, "atan2=_,arctan2 hypot ~copysign nextafter remainder fdim ~fmin ~fmax fmod"),
        lanewise(2, Real, Common, "c_mod=_,CMod,FtnMod,ftn_mod,cpp_mod py_mod=_,PyMod,Mod,mod,FtnModulo,ftn_modulo"),
        lanewise(2, Real, Common, "ceil_div=int_ceil"),
        lanewise(2, Complex, Common, "floor_div=py_floor,int_floor,__int_floor,int_floor_ni,floor_divide"),
        lanewise(2, Complex, Common, "pow=ipow,power,Pow"),
        lanewise(2, Complex, Fractional, "fractional_pow=pow"),
        scalar(2, Complex, Double, "np_float_pow=_,float_power"),
        scalar(2, Complex, Fractional, "log_base=log"),
        scalar(2, Real, Fractional, "logaddexp logaddexp2"),
        scalar(2, Real, FirstFractional, "ldexp=_,scalbn"),
        scalar(3, Real, Fractional, "fma"),
        scalar(1, Complex, Fractional, "rsqrt"),
        scalar(1, Real, Fractional, "deg2rad=_,radians rad2deg=_,degrees"),
        scalar(1, Complex, PartFractional, "arg=_,angle,phase"),
        scalar(1, Complex, Part, "norm"),
        lanewise(1, Complex, First, "square reciprocal ~negative"),
        scalar(1, Real, First, "heaviside=_,Heaviside ~round_same=ROUND"),
        scalar(1, Real, Whole, "~ifloor ~iceil=ceiling"),
        scalar(1, Real, Int32, "~iround ~sgn exponent_of=frexp"),
        scalar(1, Real, Int64, "~llround=_,lround factorial"),
        scalar(1, Real, Bool, "signbit"),
        scalar(2, Real, Common, "heaviside=_,Heaviside gcd lcm"),
        scalar(2, Complex, Common, "~minimum ~maximum add subtract multiply"),
        scalar(3, Complex, Common, "~clip"),
        scalar(2, Integer, Common, "bitwise_and=_,__bitwise_and,BitwiseAnd bitwise_or=_,__bitwise_or,BitwiseOr"),
        scalar(2, Integer, Common, "bitwise_xor=_,__bitwise_xor,BitwiseXor"),
        scalar(1, Integer, First, "bitwise_invert=_,__bitwise_invert,BitwiseNot,bitwise_not,invert"),
        scalar(2, Integer, First, "left_shift=_,__left_shift,LeftShift right_shift=_,__right_shift,RightShift"),
        scalar(2, Integer, First, "bitwise_set bitwise_clear bitwise_shift"),
        scalar(2, Integer, Bool, "bitwise_test"),
        scalar(3, Integer, First, "bitwise_extract"),
        scalar(2, Any, Bool, "equal=_,Eq,Is not_equal=_,Ne,NotEq,IsNot less=_,Lt less_equal=_,Le,LtE"),
        scalar(2, Any, Bool, "greater=_,Gt greater_equal=_,Ge,GtE"),
        scalar(0, Any, Bool, "logical_and=_,And,AND logical_or=_,Or,OR logical_xor=_,Xor"),
        scalar(1, Any, Bool, "logical_not=_,Not"),
        scalar(3, Any, Branches, "~select=IfExpr,where"),
        scalar(4, Any, TwoOutputs, "py_divmod cpp_divmod"),
        scalar(3, Any, TwoOutputs, "np_modf np_frexp"),
    ]
};

const IN_CORE: [&str; 8] = ["min", "max", "abs", "c_mod", "py_mod", "floor_div", "ceil_div", "pow"];

const MODULES: [&str; 10] =
    ["dace.math.", "dace.cmath.", "math.", "cmath.", "numpy.", "np.", "sympy.", "builtins.", "std.", "dace."];

/// Functions of the C libraries that tasklets call by their own names.
const FOREIGN: [(&str, &str, Type); 9] = [
    ("printf", "stdio.h", Type::Int32),
    ("puts", "stdio.h", Type::Int32),
    ("rand", "stdlib.h", Type::Int32),
    ("abort", "stdlib.h", Type::Void),
    ("omp_get_thread_num", "omp.h", Type::Int32),
    ("omp_get_num_threads", "omp.h", Type::Int32),
    ("omp_get_max_threads", "omp.h", Type::Int32),
    ("omp_in_parallel", "omp.h", Type::Int32),
    ("omp_get_wtime", "omp.h", Type::Float64),
];

/// About as long as this many additions.
const CALL_COST: i64 = 16;

/// One function: its spelling, types, purity, cost and operations. All are spelt alike for the host and for a GPU.
struct Row {
    name: &'static str,
    callee: Name,
    header: &'static str,
    /// None for a function of the C library, which takes anything and has effects.
    family: Option<&'static Family>,
    /// The result, if there is no family.
    result: Type,
    is_free: bool,
}

/// The rows, and those that each name may mean.
struct Table {
    rows: Vec<Row>,
    by_name: FxHashMap<&'static str, Vec<Builtin>>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table { rows: Vec::new(), by_name: FxHashMap::default() };
    let mut add = |names: &'static str, row: Row| {
        for name in names.split(',').map(|name| if name == "_" { row.name } else { name }) {
            table.by_name.entry(name).or_default().push(Builtin(table.rows.len() as u16));
        }
        table.rows.push(row);
    };
    for family in FAMILIES {
        for word in family.words.split(' ') {
            let (marked, names) = word.split_once('=').unwrap_or((word, "_"));
            let (name, is_free) = (marked.trim_start_matches('~'), marked.starts_with('~'));
            let (callee, header) = (format!("fp::{name}").into(), if IN_CORE.contains(&name) { CORE } else { MATH });
            add(names, Row { name, callee, header, family: Some(family), result: Type::Void, is_free });
        }
    }
    for (name, header, result) in FOREIGN {
        add("_", Row { name, callee: format!("::{name}").into(), header, family: None, result, is_free: true });
    }
    table
});

/// A row of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Builtin(u16);

impl Builtin {
    fn row(self) -> &'static Row {
        &TABLE.rows[usize::from(self.0)]
    }

    pub fn name(self) -> &'static str {
        self.row().name
    }

    pub fn callee(self) -> Name {
        self.row().callee.clone()
    }

    pub fn header(self) -> &'static str {
        self.row().header
    }

    pub fn is_pure(self) -> bool {
        self.row().family.is_some()
    }

    /// Whether it may divide, if it is given integers.
    pub fn may_divide(self) -> bool {
        !self.row().is_free
    }

    pub fn cost(self) -> i64 {
        if self.row().is_free { 1 } else { CALL_COST }
    }

    /// The floating-point operations that one call on real or complex numbers counts as.
    pub fn operations(self, is_complex: bool) -> u32 {
        match self.name() {
            "abs" if is_complex => 4,
            "fma" => 2,
            _ => u32::from(!self.row().is_free),
        }
    }

    /// How many trailing arguments it assigns.
    pub fn outputs(self) -> usize {
        if self.row().family.is_some_and(|family| matches!(family.rule, Rule::TwoOutputs)) { 2 } else { 0 }
    }

    /// Its result for arguments of these types, if it takes them.
    fn result(self, args: &[Type]) -> Option<Type> {
        let Some(family) = self.row().family else { return Some(self.row().result.clone()) };
        let width = width(args).filter(|_| family.lanewise);
        let lanes: Vec<Type> = args.iter().map(|ty| lane(ty, width)).collect();
        let result = lanes.iter().all(|ty| domain(ty) <= family.domain).then(|| family.rule.result(&lanes))?;
        Some(width.map_or(result.clone(), |width| Type::Vector(Arc::new(result), width)))
    }
}

fn width(args: &[Type]) -> Option<u32> {
    args.iter().find_map(|ty| if let Type::Vector(_, width) = ty { Some(*width) } else { None })
}

/// The row that the bare or dotted `name` means for arguments of these types, and its result.
pub(crate) fn find(name: &str, args: &[Type]) -> Option<(Builtin, Type)> {
    let named = |bare: &str| {
        let fits = |builtin: &&Builtin| match builtin.row().family {
            Some(family) => !args.is_empty() && (family.arity == args.len() || family.arity == 0),
            None => bare == name,
        };
        let builtin = *TABLE.by_name.get(bare)?.iter().find(fits)?;
        Some((builtin, builtin.result(args)?))
    };
    let bare = without_module(name);
    let bare = if name.starts_with("np.") || name.starts_with("numpy.") { numpy_meaning(bare) } else { bare };
    // C's names for one precision or width, such as `expf` and `llabs`.
    named(bare).or_else(|| named(if matches!(name, "labs" | "llabs") { "abs" } else { name.strip_suffix('f')? }))
}

/// The function that the bare or dotted `name` means for arguments of these types, if there is one.
pub fn lookup(name: &str, args: &[Type]) -> Option<Function> {
    let (builtin, result) = find(name, args)?;
    let (width, family) = (width(args), builtin.row().family);
    let is_number = |ty: &Type| Domain::Integer < domain(&lane(ty, width)) && domain(&lane(ty, width)) < Domain::Any;
    let counts =
        family.is_some() && (args.iter().any(is_number) || is_number(&result)) && lane(&result, width) != Type::Bool;
    let operations =
        if family.is_some_and(|family| family.arity == 0) { u32::try_from(args.len() - 1).ok()? } else { 1 };
    let flops = if counts { operations.saturating_mul(width.unwrap_or(1)) } else { 0 };
    Some(Function {
        callee: builtin.callee().into(),
        header: builtin.header(),
        result,
        flops,
        outputs: builtin.outputs(),
    })
}

/// The C++ text and the type of a constant such as `math.pi` or `inf`. The text needs no header.
pub fn constant(name: &str) -> Option<(String, Type)> {
    constant_value(name).map(|(value, ty)| match ty {
        Type::Int32 => (if value > 0.0 { "INT32_MAX" } else { "INT32_MIN" }.to_owned(), ty),
        _ => (crate::names::real_literal(value, &ty), ty),
    })
}

pub(crate) fn constant_value(name: &str) -> Option<(f64, Type)> {
    use std::f64::consts;
    let bare = without_module(name);
    let value = match bare {
        "inf" | "Inf" | "oo" | "infty" | "INFINITY" | "HUGE_VAL" => f64::INFINITY,
        "nan" | "NaN" | "NAN" => f64::NAN,
        "pi" | "M_PI" => consts::PI,
        "M_E" => consts::E,
        "e" | "E" if bare != name => consts::E,
        "tau" if bare != name => consts::TAU,
        "DBL_MAX" => f64::MAX,
        "DBL_MIN" => f64::MIN_POSITIVE,
        "DBL_EPSILON" => f64::EPSILON,
        "FLT_MAX" => return Some((f32::MAX.into(), Type::Float32)),
        "FLT_MIN" => return Some((f32::MIN_POSITIVE.into(), Type::Float32)),
        "FLT_EPSILON" => return Some((f32::EPSILON.into(), Type::Float32)),
        "INT_MAX" => return Some((i32::MAX.into(), Type::Int32)),
        "INT_MIN" => return Some((i32::MIN.into(), Type::Int32)),
        _ => return None,
    };
    Some((value, Type::Float64))
}

pub(crate) fn without_module(name: &str) -> &str {
    MODULES.iter().find_map(|module| name.strip_prefix(module)).unwrap_or(name)
}

/// Where NumPy's function differs from C's of the same name.
fn numpy_meaning(name: &str) -> &str {
    match name {
        "round" | "around" => "rint",
        "remainder" => "py_mod",
        "fmod" => "c_mod",
        "sign" => "sign_numpy_2",
        "pow" => "power",
        other => other,
    }
}

fn lane(ty: &Type, width: Option<u32>) -> Type {
    match ty {
        Type::Vector(lane, lanes) if Some(*lanes) == width => (**lane).clone(),
        other => other.clone(),
    }
}

fn domain(ty: &Type) -> Domain {
    match ty {
        _ if ty.is_integer() => Domain::Integer,
        _ if ty.is_float() => Domain::Real,
        _ if ty.is_complex() => Domain::Complex,
        _ => Domain::Any,
    }
}

/// The runtime's `common`: equal types stay, and others are promoted as in C, narrow floats through float.
fn common(types: &[Type]) -> Type {
    let widened = |ty: &Type| if ty.is_float() { ty.common(&Type::Float32) } else { ty.clone() };
    let join = |a: Type, b: Type| if a == b { a } else { widened(&a).arithmetic(&widened(&b)) };
    types.iter().cloned().reduce(join).unwrap_or(Type::Void)
}

fn fractional(ty: Type) -> Type {
    if ty.is_integer() { Type::Float64 } else { ty }
}

impl Rule {
    fn result(self, args: &[Type]) -> Type {
        let first = args[0].clone();
        match self {
            Rule::Common => common(args),
            Rule::Fractional => fractional(common(args)),
            Rule::First => first,
            Rule::FirstFractional => fractional(first),
            Rule::Branches => common(&args[1..]),
            Rule::Part => first.real(),
            Rule::PartFractional => fractional(first.real()),
            Rule::Whole if first.is_integer() => first,
            Rule::Whole | Rule::Int64 => Type::Int64,
            Rule::Double => common(args).common(&Type::Float64),
            Rule::Bool => Type::Bool,
            Rule::Int32 => Type::Int32,
            Rule::TwoOutputs => Type::Void,
        }
    }
}

#[cfg(test)]
mod tests;
