//! Outside programs and the environment variables that name them.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::key::{Key, Stamp};
use crate::error::{Error, IoContext, Result};

/// How many lines of a compiler's complaints are shown.
const MAX_LOG_LINES: usize = 60;

/// The value of an environment variable, unless it is unset or empty.
pub(crate) fn setting(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// The words of an environment variable, split as a shell would.
pub(crate) fn words(name: &str) -> Result<Vec<String>> {
    let value = setting(name).unwrap_or_default();
    let split = value.to_str().and_then(shlex::split);
    split.ok_or_else(|| Error::new(format!("{name} has an unclosed quote or is not UTF-8: {}", value.display())))
}

/// A program that exists, with the arguments that always follow it (`ccache g++`).
#[derive(Clone, Debug)]
pub(crate) struct Tool {
    pub path: PathBuf,
    pub arguments: Vec<String>,
    /// Changes when the program is replaced.
    pub identity: Key,
}

impl Tool {
    /// The program at `name` if that has a slash, else the first of that name on the `PATH`.
    pub fn find(name: impl AsRef<Path>) -> Option<Self> {
        let path = locate(name.as_ref())?;
        Some(Self { identity: Key::of((&path, Stamp::of(&path))), path, arguments: Vec::new() })
    }

    /// The program that the first word names, with the others as arguments.
    pub fn from_words(words: Vec<String>) -> Option<Self> {
        let (name, arguments) = words.split_first()?;
        let tool = Self::find(name)?;
        let wrapped: Vec<_> = arguments.iter().map(|word| Self::find(word).map(|tool| tool.identity)).collect();
        Some(Self { identity: Key::of((tool.identity, arguments, wrapped)), arguments: arguments.to_vec(), ..tool })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.args(&self.arguments);
        // hipcc expects all of ROCm there, but beside a packaged HIP the folder may hold no more than rocTX.
        let lacks_hip =
            |root: OsString| !["include/hip", "hip"].iter().any(|name| Path::new(&root).join(name).exists());
        if self.path.ends_with("hipcc") && setting("ROCM_PATH").is_some_and(lacks_hip) {
            command.env_remove("ROCM_PATH");
        }
        command
    }

    /// What the program prints when asked something, if it answers.
    pub fn ask(&self, arguments: &[&str]) -> Option<String> {
        let output = self.command().args(arguments).stdin(Stdio::null()).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Runs the program in order to do `task`, and returns its warnings.
    pub fn run(&self, task: &str, arguments: &[OsString]) -> Result<String> {
        let output = self.command().args(arguments).stdin(Stdio::null()).output().doing("start", &self.path)?;
        let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() {
            return Ok(log);
        }
        let mut shown: Vec<_> = log.lines().take(MAX_LOG_LINES).collect();
        shown.extend(log.lines().nth(MAX_LOG_LINES).map(|_| "..."));
        let line = self.line(arguments);
        Err(Error::new(format!("{task} failed ({})\n{}\n  command: {line}", output.status, shown.join("\n"))))
    }

    /// The command as one would type it.
    pub fn line(&self, arguments: &[OsString]) -> String {
        let fixed = std::iter::once(self.path.as_os_str()).chain(self.arguments.iter().map(OsStr::new));
        let quoted: Vec<_> =
            fixed.chain(arguments.iter().map(OsString::as_os_str)).map(|word| quote(&word.to_string_lossy())).collect();
        quoted.join(" ")
    }
}

/// `word` as a shell needs it.
pub(crate) fn quote(word: &str) -> String {
    let plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=+,.:/".contains(c));
    if plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn locate(name: &Path) -> Option<PathBuf> {
    let runs =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
    places_of(name).into_iter().find(runs).and_then(|path| std::path::absolute(path).ok())
}

/// Where the program `name` may be, likeliest first.
pub(crate) fn places_of(name: &Path) -> Vec<PathBuf> {
    if name.components().count() > 1 {
        return vec![name.to_owned()];
    }
    setting("PATH").iter().flat_map(std::env::split_paths).map(|folder| folder.join(name)).collect()
}
