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

use std::sync::Arc;

use flowprobe_ir::Type;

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

/// Functions with one signature, as words `callee` or `callee=name,name`. The name `_` is the callee's own.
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
        lanewise(0, Complex, Common, "min=_,Min max=_,Max"),
        lanewise(1, Complex, Part, "abs=_,Abs,absolute real=_,re imag=_,im"),
        lanewise(1, Complex, PartFractional, "fabs"),
        lanewise(1, Complex, Fractional, "sqrt exp exp2 expm1 log=_,ln log2 log10 log1p sin cos tan sinh cosh tanh"),
        lanewise(1, Complex, Fractional, "asin=_,arcsin acos=_,arccos atan=_,arctan round rint"),
        lanewise(1, Complex, Fractional, "asinh=_,arcsinh acosh=_,arccosh atanh=_,arctanh"),
        lanewise(1, Real, Fractional, "cbrt erf erfc tgamma=_,gamma lgamma=_,loggamma logb"),
        lanewise(1, Real, Fractional, "floor ceil trunc=_,fix nearbyint"),
        lanewise(1, Complex, First, "conj=_,conjugate sign sign_numpy_2"),
        lanewise(1, Complex, Bool, "isnan isinf isfinite"),
        lanewise(2, Real, Fractional, "atan2=_,arctan2 hypot copysign nextafter remainder fdim fmin fmax fmod"),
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
        lanewise(1, Complex, First, "square reciprocal negative"),
        scalar(1, Real, First, "heaviside=_,Heaviside round_same=ROUND"),
        scalar(1, Real, Whole, "ifloor iceil=ceiling"),
        scalar(1, Real, Int32, "iround sgn exponent_of=frexp"),
        scalar(1, Real, Int64, "llround=_,lround factorial"),
        scalar(1, Real, Bool, "signbit"),
        scalar(2, Real, Common, "heaviside=_,Heaviside gcd lcm"),
        scalar(2, Complex, Common, "minimum maximum add subtract multiply"),
        scalar(3, Complex, Common, "clip"),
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
        scalar(3, Any, Branches, "select=IfExpr,where"),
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

/// The function that the bare or dotted `name` means for arguments of these types, if there is one.
pub fn lookup(name: &str, args: &[Type]) -> Option<Function> {
    if let Some((callee, header, result)) = FOREIGN.iter().find(|(known, ..)| *known == name) {
        return Some(Function { callee: format!("::{callee}"), header, result: result.clone(), flops: 0, outputs: 0 });
    }
    let bare = without_module(name);
    let bare = if name.starts_with("np.") || name.starts_with("numpy.") { numpy_meaning(bare) } else { bare };
    find(bare, args).or_else(|| {
        // C's names for one precision or width, such as `expf` and `llabs`.
        let generic = if matches!(name, "labs" | "llabs") { "abs" } else { name.strip_suffix('f')? };
        find(generic, args)
    })
}

/// The C++ text and the type of a constant such as `math.pi` or `inf`. The text needs no header.
pub fn constant(name: &str) -> Option<(String, Type)> {
    use std::f64::consts;
    let bare = without_module(name);
    let text = match bare {
        "inf" | "Inf" | "oo" | "infty" | "INFINITY" | "HUGE_VAL" => "__builtin_huge_val()".into(),
        "nan" | "NaN" | "NAN" => "__builtin_nan(\"\")".into(),
        "pi" | "M_PI" => format!("{:?}", consts::PI),
        "M_E" => format!("{:?}", consts::E),
        "e" | "E" if bare != name => format!("{:?}", consts::E),
        "tau" if bare != name => format!("{:?}", consts::TAU),
        "DBL_MAX" => format!("{:e}", f64::MAX),
        "DBL_MIN" => format!("{:e}", f64::MIN_POSITIVE),
        "DBL_EPSILON" => format!("{:e}", f64::EPSILON),
        "FLT_MAX" => return Some((format!("{:e}f", f32::MAX), Type::Float32)),
        "FLT_MIN" => return Some((format!("{:e}f", f32::MIN_POSITIVE), Type::Float32)),
        "FLT_EPSILON" => return Some((format!("{:e}f", f32::EPSILON), Type::Float32)),
        "INT_MAX" => return Some(("INT32_MAX".into(), Type::Int32)),
        "INT_MIN" => return Some(("INT32_MIN".into(), Type::Int32)),
        _ => return None,
    };
    Some((text, Type::Float64))
}

fn without_module(name: &str) -> &str {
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

fn find(name: &str, args: &[Type]) -> Option<Function> {
    let fits = |family: &&Family| if family.arity == 0 { !args.is_empty() } else { family.arity == args.len() };
    let (family, callee) = FAMILIES.iter().filter(fits).find_map(|family| Some((family, family.callee(name)?)))?;
    let width = args.iter().find_map(|ty| if let Type::Vector(_, width) = ty { Some(*width) } else { None });
    let lanes: Vec<Type> = args.iter().map(|ty| lane(ty, width.filter(|_| family.lanewise))).collect();
    if lanes.iter().any(|ty| domain(ty) > family.domain) {
        return None;
    }
    let result = family.rule.result(&lanes);
    let counts = lanes.iter().any(|ty| ty.is_float() || ty.is_complex()) || result.is_float();
    let operations = if family.arity == 0 { u32::try_from(args.len() - 1).ok()? } else { 1 };
    Some(Function {
        callee: format!("fp::{callee}"),
        header: if IN_CORE.contains(&callee) { CORE } else { MATH },
        flops: if counts && result != Type::Bool { operations.saturating_mul(width.unwrap_or(1)) } else { 0 },
        outputs: if matches!(family.rule, Rule::TwoOutputs) { 2 } else { 0 },
        result: match width {
            Some(width) if family.lanewise => Type::Vector(Arc::new(result), width),
            _ => result,
        },
    })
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

impl Family {
    fn callee(&self, name: &str) -> Option<&'static str> {
        self.words.split(' ').find_map(|word| {
            let (callee, names) = word.split_once('=').unwrap_or((word, "_"));
            names.split(',').any(|known| name == if known == "_" { callee } else { known }).then_some(callee)
        })
    }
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
