//! Lists every C++ file under `include/` and `src/`, so that the crate embeds them all.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn collect(folder: &Path, found: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            collect(&path, found)?;
        } else if path.extension().is_none_or(|extension| extension != "rs") {
            found.push(path);
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut paths = Vec::new();
    for folder in ["include", "src"] {
        println!("cargo::rerun-if-changed={folder}");
        collect(Path::new(folder), &mut paths)?;
    }
    let mut names: Vec<String> = paths.iter().map(|path| path.to_string_lossy().replace('\\', "/")).collect();
    names.sort();
    let entry = |name: &String| {
        format!(
            "File {{ path: {name:?}, text: include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {name:?})) }},\n"
        )
    };
    let table: String = names.iter().map(entry).collect();
    fs::write(Path::new(&env::var("OUT_DIR")?).join("files.rs"), format!("&[\n{table}]"))?;
    Ok(())
}
