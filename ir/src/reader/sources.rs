//! The files that a graph says it was made from.

use indexmap::IndexMap;

use crate::{Expr, Name, Statement};

/// A file below one of these folders is a framework's own, and never the user's source.
const FRAMEWORKS: [(&str, &[&str]); 3] = [
    ("dace", &["frontend", "sdfg", "transformation", "libraries", "codegen", "runtime", "autodiff"]),
    ("gt4py", &["next", "cartesian", "eve", "storage", "_core"]),
    ("site-packages", &["dace", "gt4py"]),
];

/// By path, with the name by which positions know each.
#[derive(Default)]
pub(super) struct SourceFiles(IndexMap<String, Option<Name>>);

impl SourceFiles {
    /// The file's name, with as many folders as it takes to tell it from those before. Nothing for a framework's file.
    pub fn name(&mut self, path: &str) -> Option<Name> {
        if let Some(known) = self.0.get(path) {
            return known.clone();
        }
        let parts = Vec::from_iter(path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")));
        let is_framework =
            |pair: &[&str]| FRAMEWORKS.iter().any(|(top, own)| *top == pair[0] && own.contains(&pair[1]));
        let mut endings = (0..parts.len()).rev().take(3).map(|first| Name::from(parts[first..].join("/")));
        let first = endings.clone().next();
        let name = endings.find(|name| !self.0.values().flatten().any(|taken| taken == name)).or(first);
        let name = name.filter(|_| !parts.windows(2).any(is_framework));
        self.0.insert(path.to_owned(), name.clone());
        name
    }

    /// The statements, with such names in those that give a position.
    pub fn rename_in(&mut self, mut statements: Vec<Statement>) -> Vec<Statement> {
        statements.retain_mut(|statement| {
            let Some(position) = statement.position() else { return true };
            let renamed = self.name(&position.file).map(|name| format!("#line {} {name}", position.line));
            renamed.map(|text| *statement = Statement::Eval(Expr::Str(text.into()))).is_some()
        });
        statements
    }

    /// The user's files, each after its name.
    pub fn into_paths(self) -> Vec<(Name, String)> {
        self.0.into_iter().filter_map(|(path, name)| Some((name?, path))).collect()
    }
}

#[test]
fn namesakes_are_told_apart_and_frameworks_left_out() {
    let mut files = SourceFiles::default();
    let paths =
        ["/m/ocean/util.py", "C:\\m\\ice\\util.py", "/m/ocean/util.py", "/x/gt4py/next/a.py", "/u/dace/mine.py"];
    let names = paths.map(|path| files.name(path).unwrap_or_default());
    assert_eq!(names, ["util.py", "ice/util.py", "util.py", "", "mine.py"]);
}
