//! Has `cc` find the host's C++ compiler and tell its family. That starts a process, so the answer is cached.

use std::ffi::OsStr;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::cache::Cache;
use super::tool::{Tool, places_of, setting, words};
use crate::error::{Error, Result};

const HOW_TO_INSTALL: &str =
    "install one (Debian and Ubuntu: `apt install g++`; Fedora: `dnf install gcc-c++`) or name it in CXX";

#[derive(Serialize, Deserialize)]
struct Answer {
    /// The wrapper if there is one, the compiler, and the arguments that are part of its name.
    words: Vec<String>,
    is_clang: bool,
}

/// The compiler in `CXX`, or else the system's, and whether it is clang.
pub(super) fn find(cache: &Cache) -> Result<(Tool, bool)> {
    let (named, given) = (setting("CXX"), words("CXX")?);
    let search = || {
        // `cc` splits CXX at every space, quoted or not, so then it is told the program.
        let is_quoted = named.as_ref().is_some_and(|text| text.to_string_lossy().contains(['"', '\'', '\\']));
        let commands = match named {
            Some(_) if is_quoted => vec![given.clone()],
            Some(_) => vec![Vec::new()],
            None => vec![Vec::new(), vec!["g++".to_owned()], vec!["clang++".to_owned()]],
        };
        let mut sought = Vec::new();
        for command in commands {
            let answer = ask(&command, &given)?;
            sought.extend(answer.words.iter().flat_map(|word| places_of(Path::new(word))));
            if Tool::from_words(answer.words.clone()).is_some() {
                return Ok(Some((answer, sought)));
            }
        }
        Ok(None)
    };
    // `cc` also reads HOST_CXX and CXX_TARGET.
    let mut variables: Vec<_> = std::env::vars_os().collect();
    variables.retain(|(name, _)| name == "PATH" || name.to_string_lossy().split('_').any(|part| part == "CXX"));
    variables.sort();
    let answer: Option<Answer> = cache.remember_found(("compiler's name", variables), search)?;
    answer.and_then(|answer| Some((Tool::from_words(answer.words)?, answer.is_clang))).ok_or_else(|| {
        let problem = match &named {
            Some(named) => format!("the C++ compiler `{}` in CXX was not found", named.display()),
            None => "no C++ compiler was found".to_owned(),
        };
        Error::new(problem).help(HOW_TO_INSTALL)
    })
}

/// What `cc` makes of `command`, or if that is empty, of the environment. `given` are the words of `CXX`.
fn ask(command: &[String], given: &[String]) -> Result<Answer> {
    let (target, mut build) = (env!("FLOWPROBE_TARGET"), cc::Build::new());
    build.cpp(true).target(target).host(target).opt_level(3).debug(false).no_default_flags(true);
    build.inherit_rustflags(false).cargo_metadata(false).cargo_warnings(false);
    if let Some(program) = command.first() {
        build.compiler(program);
    }
    let found = build.try_get_compiler().map_err(|why| Error::new(format!("cannot choose a C++ compiler: {why}")))?;
    let whole = found.to_command();
    // Its flags come last. We have our own.
    let fixed = whole.get_args().take(whole.get_args().len() - found.args().len());
    // It also borrows Rust's wrapper, which the user did not ask for here.
    let is_asked_for =
        |program: &&OsStr| *program == found.path() || given.first().is_some_and(|first| **first == **program);
    let words = Some(whole.get_program())
        .filter(is_asked_for)
        .into_iter()
        .chain(fixed)
        .map(|word| word.to_string_lossy().into_owned());
    Ok(Answer { words: words.chain(command.iter().skip(1).cloned()).collect(), is_clang: found.is_like_clang() })
}
