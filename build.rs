//! Tells the library its own target, which `cc` needs in order to find that target's C++ compiler.

fn main() -> Result<(), std::env::VarError> {
    println!("cargo::rustc-env=FLOWPROBE_TARGET={}", std::env::var("TARGET")?);
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
