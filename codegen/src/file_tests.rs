//! Runs passes on the loop IR in `filetests/NAME.loops`, and compares what comes out with `filetests/NAME.snap`.
//!
//! A file starts with `passes:` and their names, then the buffers and the head of the call, which all its cases
//! share. A case is a line `== what it shows`, and the body of the call. `== -O0: ...` runs at that level.
//! In place of passes, `verify` only lists problems, and `liveness` says whether the body needs what it finds in the
//! first parameter.

use std::fmt::Write;
use std::path::Path;

use crate::analysis::liveness::is_live_into;
use crate::api::{Level, Vendor};
use crate::loops::{parse, text, verify};
use crate::pipeline::{passes, run_pass};

fn outcome(source: &str) -> String {
    let mut parts = source.split("\n== ");
    let (names, shared) = parts.next().unwrap().strip_prefix("passes: ").unwrap().split_once('\n').unwrap();
    let mut out = String::new();
    for case in parts {
        let (title, body) = case.split_once('\n').unwrap();
        let mut program = parse::program(&format!("{shared}\n{body}"));
        _ = writeln!(out, "== {title}");
        for problem in verify::problems(&program) {
            _ = writeln!(out, "{problem}");
        }
        if names == "verify" {
            continue;
        }
        if names == "liveness" {
            let (body, var) = (&program.call.body, program.call.parameters[0]);
            _ = writeln!(out, "{}\n", if is_live_into(body, var, &program.vars) { "live" } else { "dead" });
            continue;
        }
        for name in names.split(' ') {
            assert!(passes().any(|known| known == name), "there is no pass {name}");
            let level = if title.starts_with("-O0") { Level::O0 } else { Level::O1 };
            run_pass(name, &mut program, level, Vendor::Cuda).unwrap();
        }
        _ = writeln!(out, "{}", text::statements(&program.call.body, &program));
    }
    out
}

#[test]
fn passes_do_what_their_files_say() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("filetests");
    let files = std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|path| path.extension().is_some_and(|own| own == "loops")).collect();
    assert!(!files.is_empty());
    for path in files {
        let (name, source) = (path.file_stem().unwrap().to_str().unwrap(), std::fs::read_to_string(&path).unwrap());
        insta::with_settings!({ snapshot_path => &folder, prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, outcome(&source));
        });
    }
}
