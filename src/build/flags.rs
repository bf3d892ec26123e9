//! The flags that both flowprobe's own builds and `build.sh` use.

/// The language, and what makes the result a library that shows only its interface.
pub(crate) const LIBRARY: &[&str] = &["-std=c++17", "-fPIC", "-fvisibility=hidden"];

/// None of these changes a value: sums keep their order, a division stays one, and NaN and -0.0 stay what they are.
/// Loops are aligned, or the speed of a short one would depend on the code before it, probes included.
pub(crate) const OPTIMISE: &[&str] = &["-O3", "-fno-math-errno", "-fno-trapping-math", "-falign-loops=32"];

pub(crate) const NATIVE: &str =
    if cfg!(any(target_arch = "powerpc64", target_arch = "aarch64")) { "-mcpu=native" } else { "-march=native" };

/// For g++ on x86-64. Wide gather instructions are slower than single loads on AMD's processors, and on Intel's that have
/// the microcode against Downfall, but g++ 12 still chooses them.
pub(crate) const NO_GATHERS: &str = "-mtune-ctrl=^use_gather";

/// How the flags begin with which a user says how to compile, rather than what to define, include or warn of.
pub(crate) const CODE_OPTIONS: [&str; 3] = ["-O", "-f", "-m"];

/// For a user who has such flags: one that takes back an effect of ours on values, unless theirs begin like one of
/// those after it. Elsewhere than on x86-64, every processor has a fused multiply-add without [`NATIVE`].
pub(crate) const DEFERRING: &[(&str, &[&str])] = &[
    ("-DFP_SCALAR_MATH", &["-ffast-math", "-Ofast", "-UFP_SCALAR_MATH"]),
    #[cfg(target_arch = "x86_64")]
    (UNFUSED, &["-march=", "-mfma", "-mavx512"]),
];
pub(crate) const UNFUSED: &str = "-ffp-contract=off";

/// What a graph with C++ of its own asks for, and the first CUDA that has it.
pub(crate) const CXX20: &str = "-std=c++2a";
pub(crate) const CXX20_CUDA: [u32; 2] = [12, 0];

/// What strict arithmetic is known by.
pub(crate) const STRICT: &str = "-DFP_STRICT";

/// What to add so that a user who sets flags gets none of ours that change values.
pub(crate) fn deferring_to(user_flags: &[String]) -> impl Iterator<Item = &'static str> {
    let has = |options: &[&str]| user_flags.iter().any(|flag| options.iter().any(|option| flag.starts_with(option)));
    DEFERRING.iter().filter(move |(_, unless)| has(&CODE_OPTIONS) && !has(unless)).map(|(flag, _)| *flag)
}

/// Nsight needs the line information, which changes no instruction.
pub(crate) const NVCC: &[&str] = &["-std=c++17", "-O3", "--expt-relaxed-constexpr", "-lineinfo"];

/// What the static CUDA runtime needs.
pub(crate) const CUDA_LIBRARIES: &[&str] = &["-lcudart_static", "-ldl", "-lrt", "-lpthread"];

/// The architectures for a machine without a GPU. NVIDIA's also runs on later devices.
pub(crate) const DEFAULT_CUDA_ARCH: &str = "sm_80";
pub(crate) const DEFAULT_HIP_ARCH: &str = "gfx90a";

/// The macro that makes GPU code call the vendor's BLAS, which the emulator cannot follow.
pub(crate) const GPU_BLAS_MACRO: &str = "FLOWPROBE_GPU_BLAS";

/// Owned copies of `flags`.
pub(crate) fn owned(flags: &[&str]) -> Vec<String> {
    flags.iter().map(|&flag| flag.to_owned()).collect()
}
