//! Picks the headers for C++ that was written against DaCe's all-including `dace.h`.

const BASE: &str = "flowprobe/dace.hpp";
const MATH: &str = "flowprobe/dace_math.hpp";
const MEMORY: &str = "flowprobe/dace_memory.hpp";

/// All that DaCe's header brings in, for code whose needs cannot be told.
#[rustfmt::skip]
const EVERYTHING: [&str; 27] = [
    MATH, MEMORY, "algorithm", "array", "atomic", "chrono", "cmath", "complex", "ctime", "fstream", "functional",
    "iomanip", "iostream", "map", "memory", "mutex", "new", "numeric", "sstream", "stdexcept", "string", "thread",
    "tuple", "type_traits", "unordered_map", "utility", "vector",
];

/// The header for each of the commonest names in `std`.
const STANDARD: [(&str, &str); 7] = [
    ("chrono", "chrono nano micro milli ratio"),
    ("vector", "vector"),
    ("string", "string to_string"),
    ("stdexcept", "runtime_error logic_error invalid_argument out_of_range"),
    ("iostream", "cout cerr endl flush"),
    ("algorithm", "min max swap fill fill_n copy copy_n sort clamp"),
    (
        MATH,
        "abs fabs sqrt cbrt exp log log2 log10 pow sin cos tan tanh atan atan2 floor ceil round fmod fmin fmax hypot \
            isnan isinf isfinite copysign numeric_limits real imag conj",
    ),
];

/// Words that need no more than the base header, even before a parenthesis.
const LIGHT: &str = "if for while switch return sizeof alignof decltype static_assert assert catch defined else \
    int long unsigned float double bool char void size_t int32_t int64_t uint32_t uint64_t NULL \
    printf fprintf snprintf puts fflush memcpy memmove memset strcmp strlen malloc free getenv abort exit \
    bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 uint float32 float64";

/// Prefixes of names that come from a toolkit or library with its own header.
const TOOLKITS: [&str; 8] = ["cuda", "hip", "gpu", "__", "DACE_", "MPI_", "cblas_", "LAPACK"];

/// The headers that `code` needs if it was written for DaCe, as written between `<` and `>`.
///
/// Known names cost only their own header. Any doubt is settled by including more.
///
/// ```
/// use flowprobe_codegen::functions::headers_for_cpp;
///
/// assert_eq!(headers_for_cpp("std::vector<int> seen;"), ["flowprobe/dace.hpp", "vector"]);
/// ```
pub fn headers_for_cpp(code: &str) -> Vec<&'static str> {
    let mut headers = vec![BASE];
    let mut rest = code;
    while let Some(start) = rest.find(is_word) {
        let length = rest[start..].find(|c| !is_word(c)).unwrap_or(rest.len() - start);
        let (before, after) = code.split_at(code.len() - rest.len() + start);
        let (word, after) = after.split_at(length);
        for header in needed_by(before.trim_end(), word, after.trim_start()) {
            if !headers.contains(header) {
                headers.push(header);
            }
        }
        rest = after;
    }
    headers
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn lists(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|listed| listed == word)
}

fn needed_by(before: &str, word: &str, after: &str) -> &'static [&'static str] {
    let scope = before.strip_suffix("::").map(|text| text.trim_end().rsplit(|c| !is_word(c)).next().unwrap_or(""));
    let is_member = before.ends_with('.') || before.ends_with("->") || scope.is_some_and(|name| !name.is_empty());
    let is_macro = word.len() > 2 && word.starts_with(char::is_uppercase) && !word.contains(char::is_lowercase);
    match (scope, word) {
        _ if lists(LIGHT, word) => &[],
        (Some("std"), _) => match STANDARD.iter().find(|(_, words)| lists(words, word)) {
            Some((header, _)) => std::slice::from_ref(header),
            None => &EVERYTHING,
        },
        (Some("dace"), "warpReduce") => &["flowprobe/gpu/dace_warp.hpp"],
        (Some("cub"), _) => &["flowprobe/gpu/dace_cub.hpp"],
        (Some("dace"), _) => &[MATH, MEMORY],
        (_, "std" | "dace") if !after.starts_with("::") => &EVERYTHING,
        (_, "include") if before.ends_with('#') => &EVERYTHING,
        _ if word.starts_with("omp_") => &["omp.h"],
        _ if is_member || TOOLKITS.iter().any(|prefix| word.starts_with(prefix)) => &[],
        (_, "sleep" | "usleep" | "getpid") if after.starts_with('(') => &["unistd.h"],
        (_, "time" | "clock" | "clock_gettime" | "nanosleep") if after.starts_with('(') => &["time.h"],
        _ if is_macro || after.starts_with('(') || lists("cmplx min max Min Max", word) => &[MATH],
        _ => &[],
    }
}
