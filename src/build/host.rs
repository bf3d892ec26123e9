//! The host's C++ compiler: what it can do, and where it looks for files.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde::{Deserialize, Serialize};

use super::cache::Cache;
use super::compiler;
use super::key::Key;
use super::tool::{Tool, setting, words};
use crate::error::{Error, IoContext, Result};

/// The variables that change what a compiler finds or does.
const COMPILER_VARIABLES: &[&str] = &[
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "LD_RUN_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "NVCC_CCBIN",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "HIPCC_COMPILE_FLAGS_APPEND",
    "HIPCC_LINK_FLAGS_APPEND",
    "OMPI_CXX",
    "MPICH_CXX",
    // On clusters the compiler is a wrapper whose meaning the loaded modules decide.
    "LOADEDMODULES",
];

/// The host's C++ compiler with the user's flags.
#[derive(Clone, Debug)]
pub(crate) struct Host {
    pub tool: Tool,
    pub is_clang: bool,
    /// `CXXFLAGS`, which go last on every command.
    pub user_flags: Vec<String>,
    /// `LDFLAGS`.
    pub user_link_flags: Vec<String>,
    pub facts: Facts,
}

/// What one run of the compiler told us. It is cached, so that later builds start no process to learn it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Facts {
    pub version: String,
    /// Whether `omp.h` is there. Clang comes without it.
    pub has_openmp: bool,
    pub include_dirs: Vec<PathBuf>,
    pub library_dirs: Vec<PathBuf>,
}

impl Facts {
    /// What `tool` says with `flags`, and a key that changes whenever that may.
    pub fn of(tool: &Tool, flags: &[String], cache: &Cache) -> Result<(Self, Key)> {
        cache.remember(("compiler facts", tool.identity, flags), || probe(tool, flags))
    }
}

impl Host {
    /// The compiler in `CXX`, or else the system's.
    pub fn find(cache: &Cache) -> Result<Self> {
        let (mut tool, is_clang) = compiler::find(cache)?;
        let (user_flags, user_link_flags) = (words("CXXFLAGS")?, words("LDFLAGS")?);
        let variables: Vec<Option<OsString>> = COMPILER_VARIABLES.iter().map(|name| setting(name)).collect();
        tool.identity = Key::of((tool.identity, variables, processor()));

        let (facts, digest) = Facts::of(&tool, &user_flags, cache)?;
        tool.identity = digest;
        Ok(Self { tool, is_clang, user_flags, user_link_flags, facts })
    }

    /// Other compilers put their own name before the version.
    pub fn is_gcc_on_x86(&self) -> bool {
        cfg!(target_arch = "x86_64") && !self.is_clang && self.facts.version.starts_with(|c: char| c.is_ascii_digit())
    }

    /// The folders in which the linker looks, those that the user's flags add first.
    pub fn library_dirs(&self) -> Vec<PathBuf> {
        let flags = [&self.user_link_flags[..], &self.user_flags].concat();
        flag_values(&flags, "-L").map(PathBuf::from).chain(self.facts.library_dirs.iter().cloned()).collect()
    }
}

/// The values of every `-Xvalue` and `-X value` among `flags`, where `-X` is `option`.
pub(crate) fn flag_values<'a>(flags: &'a [String], option: &'a str) -> impl Iterator<Item = &'a str> {
    flags.iter().enumerate().filter_map(move |(index, flag)| match flag.strip_prefix(option)? {
        "" => flags.get(index + 1).map(String::as_str),
        value => Some(value),
    })
}

/// Asks the compiler about itself. Also returns the files whose change makes the answer outdated.
fn probe(tool: &Tool, user_flags: &[String]) -> Result<(Facts, Vec<PathBuf>)> {
    let mut command = tool.command();
    command.args(["-E", "-dM", "-v"]).args(user_flags).args(["-x", "c++", "/dev/null"]).env("LC_ALL", "C");
    let output = command.stdin(Stdio::null()).output().doing("start", &tool.path)?;
    let (macros, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let defined = |name: &str| {
        macros.lines().find_map(|line| line.strip_prefix("#define ")?.strip_prefix(name)?.strip_prefix(' '))
    };
    if !output.status.success() || defined("__cplusplus").is_none() {
        let complaints: Vec<_> = log.lines().filter(|line| line.contains("error")).collect();
        let problem = format!("`{}` does not work as a C++ compiler\n{}", tool.path.display(), complaints.join("\n"));
        return Err(Error::new(problem.trim_end()).help("check CXX and CXXFLAGS"));
    }

    let listed = log.lines().skip_while(|line| !line.starts_with("#include <...>")).skip(1);
    let include_dirs: Vec<_> = listed.map_while(|line| line.strip_prefix(' ')).map(PathBuf::from).collect();
    let has_openmp = include_dirs.iter().any(|folder| folder.join("omp.h").exists());
    let facts = Facts {
        version: defined("__VERSION__").unwrap_or_default().trim_matches('"').to_owned(),
        has_openmp,
        library_dirs: library_dirs(tool, &log),
        include_dirs,
    };
    // The compiler proper, which a wrapper hides; a folder that is yet to be made; a header that may come or go.
    let proper =
        log.lines().filter(|line| line.contains("cc1")).filter_map(|line| shlex::split(line)?.into_iter().next());
    let absent =
        log.lines().filter_map(|line| Some(line.strip_prefix("ignoring nonexistent directory ")?.trim_matches('"')));
    let mut inputs: Vec<_> =
        proper.map(PathBuf::from).filter(|path| path.is_file()).chain(absent.map(PathBuf::from)).collect();
    inputs.extend(facts.include_dirs.iter().map(|folder| folder.join("omp.h")));
    Ok((facts, inputs))
}

/// GCC has printed its library path in `log` already; others are asked for it.
fn library_dirs(tool: &Tool, log: &str) -> Vec<PathBuf> {
    let after = |text: &str, prefix: &str| text.lines().find_map(|line| line.strip_prefix(prefix)).map(OsString::from);
    let asked = || {
        after(&String::from_utf8_lossy(&tool.command().arg("-print-search-dirs").output().ok()?.stdout), "libraries: =")
    };
    let lists = [
        setting("LIBRARY_PATH"),
        after(log, "LIBRARY_PATH=").or_else(asked),
        Some("/usr/local/lib:/usr/local/lib64".into()),
    ];
    lists.iter().flatten().flat_map(std::env::split_paths).collect()
}

/// What `-march=native` depends on. Nodes of one cluster share a cache but not always a processor.
fn processor() -> Vec<String> {
    const FIELDS: &[&str] = &["vendor_id", "cpu family", "model", "flags", "Features", "CPU ", "isa", "cpu\t"];
    let lines =
        File::open(Path::new("/proc/cpuinfo")).map(|file| BufReader::new(file).lines().map_while(std::io::Result::ok));
    let first_core = lines.into_iter().flatten().take_while(|line| !line.is_empty());
    first_core.filter(|line| FIELDS.iter().any(|field| line.starts_with(field))).collect()
}
