//! What the user's own C++ defines, and what of it has to run in init and exit.

use flowprobe_ir::{Data, DataKind, Name, NodeKind, Sdfg, Storage, Type, identifiers};
use rustc_hash::FxHashSet;

use crate::api::Manifest;
use crate::functions::headers_for_cpp;
use crate::loops::Program;
use crate::names::identifier;

#[derive(Default)]
pub struct UserCode {
    /// Every word of the code at file scope.
    words: FxHashSet<Name>,
    /// The functions, variables and macros that it declares.
    declared: FxHashSet<Name>,
    /// Whether it includes headers, which may define any name.
    pub has_includes: bool,
    pub init: Vec<String>,
    pub exit: Vec<String>,
}

impl UserCode {
    /// All global code stands before all tasklets, wherever in the graph it comes from.
    pub fn of(root: &Sdfg, manifest: &Manifest) -> UserCode {
        let mut user = UserCode { has_includes: !manifest.includes.is_empty(), ..UserCode::default() };
        root.for_each_sdfg(&mut |sdfg| {
            user.read(&sdfg.support.global);
            sdfg.body.for_each_state(&mut |state| {
                for (_, node) in state.graph.nodes() {
                    if let NodeKind::Tasklet(tasklet) = &node.kind {
                        user.read(&tasklet.support.global);
                    }
                }
            });
        });
        user
    }

    fn read(&mut self, code: &str) {
        if !code.is_empty() {
            self.words.extend(identifiers(code).map(Name::from));
            self.declared.extend(declared_names(code).into_iter().map(Name::from));
            self.has_includes |= code.contains("#include");
        }
    }

    /// Whether it may define `name`.
    pub fn may_define(&self, name: &str) -> bool {
        self.words.contains(name) || (self.has_includes && identifier(name) == name)
    }

    /// Whether it does, so that no built-in function or constant of that name is meant.
    pub fn defines(&self, name: &str) -> bool {
        self.declared.contains(name)
    }
}

/// Words and single signs, without comments and literals. A directive is left out too, but for `define NAME`.
fn tokens(mut code: &str) -> Vec<&str> {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let unescaped = |text: &str, end: char| {
        let mut escaped = false;
        text.find(|letter| {
            let is_end = !escaped && letter == end;
            escaped = !escaped && letter == '\\';
            is_end
        })
    };
    let mut tokens = Vec::new();
    while let Some(first) = code.chars().next() {
        let rest = &code[first.len_utf8()..];
        let skipped = match first {
            '/' if rest.starts_with('*') => rest[1..].find("*/").map(|at| at + 3),
            '/' if rest.starts_with('/') => rest.find('\n'),
            '"' | '\'' => unescaped(rest, first).map(|at| at + 1),
            '#' => {
                let mut words = identifiers(rest);
                if words.next() == Some("define") {
                    tokens.extend(["define"].into_iter().chain(words.next()).chain([";"]));
                }
                unescaped(rest, '\n')
            }
            _ => {
                let inside = |letter| is_word(letter) || (letter == '\'' && first.is_ascii_digit());
                let length = if is_word(first) { rest.find(|letter| !inside(letter)).unwrap_or(rest.len()) } else { 0 };
                tokens.extend((!first.is_whitespace()).then(|| &code[..first.len_utf8() + length]));
                Some(length)
            }
        };
        code = skipped.map_or("", |length| &rest[length..]);
    }
    tokens
}

/// The names that `code` declares at file scope: those that follow a type, outside any brackets and initialiser.
fn declared_names(code: &str) -> Vec<&str> {
    let tokens = tokens(code);
    let is_word = |token: &str| token.starts_with(|first: char| first.is_alphabetic() || first == '_');
    let (mut names, mut depth, mut in_value) = (Vec::new(), 0_usize, false);
    for (at, token) in tokens.iter().copied().enumerate() {
        let (before, after) =
            (at.checked_sub(1).map_or("", |at| tokens[at]), tokens.get(at + 1).copied().unwrap_or(""));
        match token {
            // What these hold is at file scope too.
            "{" if depth == 0 && matches!(before, "extern" | "namespace") => {}
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" => depth = depth.saturating_sub(1),
            _ if depth > 0 => {}
            "=" => in_value = before != "operator",
            ";" | "," | ">" => in_value = false,
            _ if is_word(token) && !in_value && matches!(after, "(" | "=" | ";" | "," | "[" | "{") => {
                let is_type_name = matches!(before, "struct" | "class" | "typename" | "namespace" | "enum");
                names.extend(
                    (!is_type_name && (is_word(before) || matches!(before, "*" | "&" | ">" | ","))).then_some(token),
                );
            }
            _ => {}
        }
    }
    names
}

/// Adds what the graph keeps for its GPU source, if it has anything for a GPU.
pub fn add_device_code(program: &mut Program, root: &Sdfg) {
    let Program { device: Some(device), text, .. } = program else { return };
    let (mut init, mut exit) = (Vec::new(), Vec::new());
    root.for_each_sdfg(&mut |sdfg| {
        let support = &sdfg.gpu_support;
        for code in [&support.global, &support.init, &support.exit].into_iter().filter(|code| !code.is_empty()) {
            headers_for_cpp(code).into_iter().for_each(|header| text.include(header));
        }
        text.user_globals.extend(Some(support.global.clone()).filter(|code| !code.is_empty()));
        init.extend(Some(support.init.clone()).filter(|code| !code.is_empty() && !init.contains(code)));
        exit.extend(Some(support.exit.clone()).filter(|code| !code.is_empty() && !exit.contains(code)));
        sdfg.data.values().for_each(|data| device_members(data, &mut device.members));
    });
    (device.init, device.exit) = (init.join("\n"), exit.join("\n"));
}

fn device_members(data: &Data, found: &mut FxHashSet<(Name, Name)>) {
    let (DataKind::Structure(members), Type::Struct(layout)) = (&data.kind, &data.dtype) else { return };
    for (name, member) in members.iter() {
        if matches!(member.storage, Storage::GpuGlobal | Storage::Pinned) {
            found.insert((layout.name.clone(), name.clone()));
        }
        device_members(member, found);
    }
}

#[cfg(test)]
mod tests {
    use super::declared_names;

    #[test]
    fn only_declarations_at_file_scope_count() {
        let code = r#"
            #include <cmath>
            #define sign(x) \
                double hidden(x)
            // double commented(double);
            /* int gone; */ const char* note = "int quoted(", pi = 3'000 * sqrt(2);
            template <class T> static inline T norm(T x, T exp = 1) { return x * floor(x); }
            struct Vec { double abs() const; };
            namespace mine { double clip(double); }
            extern "C" { double gamma(double); }
            auto round = [](double x) { return x; };
        "#;
        assert_eq!(declared_names(code), ["sign", "note", "pi", "norm", "gamma", "round"]);
    }
}
