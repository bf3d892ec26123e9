//! The one owner of identifiers, string literals and comment text in generated code.
//!
//! ```
//! use flowprobe_codegen::names::{comment, identifier, string_literal};
//!
//! assert_eq!([identifier("new"), identifier("2 m")], ["new_", "_2_m"]);
//! assert_eq!(string_literal("say \"hi\"\n"), r#""say \"hi\"\n""#);
//! assert_eq!(comment("one\ntwo"), "one two");
//! ```

use std::fmt::Write;

use flowprobe_ir::{Name, Type};
use rustc_hash::{FxHashMap, FxHashSet};

/// Keywords of C and C++, and the macros, types and namespaces that generated code meets.
const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t \
    char32_t class compl concept const consteval constexpr constinit const_cast continue co_await co_return co_yield \
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend goto if \
    inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public \
    register reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct \
    switch template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void \
    volatile wchar_t while xor xor_eq fp flowprobe dace std errno stdin stdout stderr linux unix i386 assert \
    threadIdx blockIdx blockDim gridDim warpSize dim3 NULL EOF NAN INFINITY HUGE HUGE_VAL BUFSIZ DOMAIN OVERFLOW \
    UNDERFLOW SING TLOSS PLOSS MAXFLOAT EDOM ERANGE EINVAL EIO EPERM EINTR EBUSY ENOMEM ENOENT EAGAIN ETIME EADV \
    EXDEV EPIPE ELOOP EFAULT EEXIST WNOHANG WEXITED CSIGNAL NFDBITS NZERO __state __dace_current_stream __func__ \
    __restrict __restrict__ __inline __inline__ __const __asm __asm__ __attribute __attribute__ __real __real__ \
    __imag __imag__ __complex __complex__ __null __signed __thread __typeof __volatile __extension__ __label__ \
    __int128 __float128 __half __linux __unix __k8 __amd64 __x86_64 __cplusplus __alignof __decltype __wur";

/// Families of macros and functions that headers define.
const RESERVED_PREFIXES: [&str; 26] = [
    "FP_",
    "fp_",
    "FLOWPROBE",
    "flowprobe_",
    "__builtin",
    "__dace_",
    "__program_",
    "M_PI",
    "M_E",
    "M_L",
    "M_SQRT",
    "FLT_",
    "DBL_",
    "MPI_",
    "omp_",
    "cuda",
    "hip",
    "nvtx",
    "roctx",
    "SEEK_",
    "EXIT_",
    "CLOCK_",
    "INT",
    "UINT",
    "SIG",
    "PAPI_",
];

fn is_reserved(name: &str) -> bool {
    static WORDS: std::sync::LazyLock<FxHashSet<&str>> = std::sync::LazyLock::new(|| RESERVED.split(' ').collect());
    let is_type = name.ends_with("_t") && ["int", "uint", "size", "ptrdiff"].iter().any(|stem| name.starts_with(stem));
    WORDS.contains(name) || is_type
}

/// Whether a header that generated code includes might define it. Our own variables keep clear of these.
fn is_risky(name: &str) -> bool {
    let is_macro = (name.starts_with("__") && name.ends_with("__")) || name.ends_with("_MAX") || name.ends_with("_MIN");
    is_macro || RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// `text` with everything but ASCII letters, digits and underscores replaced, and no digit first.
pub fn word(text: &str) -> String {
    let mut word: String =
        text.chars().take(200).map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' }).collect();
    if word.chars().next().is_none_or(|first| first.is_ascii_digit()) {
        word.insert(0, '_');
    }
    word
}

/// `text` as an identifier that C and C++ accept. A reserved word gets an underscore at its end.
pub fn identifier(text: &str) -> String {
    let word = word(text);
    if is_reserved(&word) { word + if text.ends_with("__") { "v" } else { "_" } } else { word }
}

/// The C++ spelling of a type, in a form that a name can follow.
///
/// ```
/// use flowprobe_codegen::type_name;
/// use flowprobe_ir::Type;
///
/// assert_eq!(type_name(&Type::Int32.pointer()), "int32_t*");
/// assert_eq!(type_name(&Type::Complex64), "fp::complex64");
/// ```
pub fn type_name(ty: &Type) -> String {
    match ty {
        Type::Bool => "bool".into(),
        Type::Float32 => "float".into(),
        Type::Float64 => "double".into(),
        Type::Void => "void".into(),
        Type::String => "char*".into(),
        Type::Pointer(pointee) => type_name(pointee) + "*",
        Type::Vector(lane, lanes) => format!("fp::vec<{}, {lanes}>", type_name(lane)),
        Type::Opaque(name) if name == "pyobject" => "void*".into(),
        Type::Opaque(name) => name.to_string(),
        Type::Struct(layout) => identifier(&layout.name),
        Type::Callback(callback) => {
            let parameters: Vec<String> = callback.parameters.iter().map(type_name).collect();
            format!("fp::Function<{}({})>", type_name(&callback.result), parameters.join(", "))
        }
        integer if integer.is_integer() => format!("{integer}_t"),
        other => format!("fp::{other}"),
    }
}

/// `text` as a C string literal, with its quotes.
pub fn string_literal(text: &str) -> String {
    let mut literal = String::with_capacity(text.len() + 2);
    literal.push('"');
    for byte in text.bytes() {
        match byte {
            b'"' | b'\\' => literal.extend(['\\', byte as char]),
            b'?' if literal.ends_with('?') => literal.push_str("\\?"),
            b'\n' => literal.push_str("\\n"),
            b' '..=b'~' => literal.push(byte as char),
            _ => _ = write!(literal, "\\{byte:03o}"),
        }
    }
    literal + "\""
}

/// `value` as a literal of type `ty`, which needs no header.
pub(crate) fn real_literal(value: f64, ty: &Type) -> String {
    match value {
        f64::INFINITY => "__builtin_huge_val()".to_owned(),
        f64::NEG_INFINITY => "-__builtin_huge_val()".to_owned(),
        _ if value.is_nan() => "__builtin_nan(\"\")".to_owned(),
        _ if *ty == Type::Float32 => format!("{:?}f", value as f32),
        _ => format!("{value:?}"),
    }
}

/// `text` made safe after `//`: one line, with nothing that continues it or changes the direction of writing.
pub fn comment(text: &str) -> String {
    let unsafe_letter = |letter: char| {
        letter.is_control() || matches!(letter, '\\' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(unsafe_letter, " ").replace("??/", "?? /").replace("*/", "* /")
}

/// Hands out identifiers that differ from all those still in use.
///
/// ```
/// let mut namer = flowprobe_codegen::names::Namer::default();
/// namer.reserve("sum");
/// assert_eq!([namer.take("sum"), namer.take("sum"), namer.take("i")], ["sum_1", "sum_2", "i"]);
/// ```
#[derive(Debug, Default)]
pub struct Namer {
    live: FxHashSet<Name>,
    order: Vec<Name>,
    /// The last number put after each stem, so that many equal wishes take linear time.
    suffixes: FxHashMap<Name, u32>,
}

impl Namer {
    /// Keeps `name` from being handed out.
    pub fn reserve(&mut self, name: &str) {
        self.live.insert(name.into());
    }

    /// An identifier as close to `wish` as is free.
    pub fn take(&mut self, wish: &str) -> Name {
        let mut name = Name::from(if is_risky(wish) { word(&format!("v_{wish}_v")) } else { identifier(wish) });
        if self.live.contains(&name) {
            let stem = name.clone();
            let last = self.suffixes.entry(stem.clone()).or_insert(0);
            let first = if self.live.contains(format!("{stem}_{last}").as_str()) { *last + 1 } else { 1 };
            for suffix in first.. {
                // Not through `word`, which would cut the number off a long stem.
                name = format!("{stem}_{suffix}").into();
                if !self.live.contains(&name) {
                    *last = suffix;
                    break;
                }
            }
        }
        self.live.insert(name.clone());
        self.order.push(name.clone());
        name
    }

    /// Names taken during `work` are free again afterwards.
    pub(crate) fn scoped(&mut self, work: impl FnOnce(&mut Self)) {
        let before = self.order.len();
        work(self);
        self.order.drain(before..).for_each(|name| _ = self.live.remove(&name));
    }
}
