//! Runs passes on the loop IR in `filetests/NAME.loops`, and compares what comes out with `filetests/NAME.snap`.
//!
//! A file starts with `passes:` and their names, then the buffers and the head of the call, which all its cases
//! share. A case is a line `== what it shows`, and the body of the call. `== -O0: ...` runs at that level, not `-O2`.
//! In place of passes, `verify` only lists problems, and a word that [`answer`] knows asks an analysis.

use std::fmt::Write;
use std::path::Path;

use crate::analysis::alias::Arguments;
use crate::analysis::effects::Effects;
use crate::analysis::liveness::is_live_into;
use crate::analysis::ranges::Ranges;
use crate::analysis::traps::may_trap;
use crate::api::{Level, Vendor};
use crate::loops::{Expr, Program, Stmt, parse, text, verify};
use crate::pipeline::{passes, run_pass};

fn answer(question: &str, program: &Program) -> Option<String> {
    let (vars, [Stmt::Site(_, body)]) = (&program.vars, &program.call.body[..]) else { unreachable!() };
    let either = |holds: bool, yes: &str, no: &str| if holds { yes } else { no }.to_owned();
    let first_value = || if let Stmt::Declare(_, Some(value)) = &body[0] { value } else { panic!("no `let` is first") };
    Some(match question {
        // Whether the body needs what it finds in the first parameter.
        "liveness" => either(is_live_into(&program.call.body, program.call.parameters[0], vars), "live", "dead"),
        // Whether the first statement has to keep its order with the rest.
        "conflicts" => either(Effects::of(&body[..1]).conflicts(&Effects::of(&body[1..]), vars), "conflict", "none"),
        // Whether the rest may change the value that the first statement takes.
        "effects" => {
            let effects = Effects::of(&body[1..]);
            either(effects.affect(first_value(), Arguments::Apart, vars), "changes", "stays")
                + &either(effects.is_opaque, ", opaque", "")
        }
        "traps" => either(may_trap(first_value()), "may trap", "safe"),
        // The most that the index of each store can be.
        "ranges" => {
            let (effects, mut bounds) = (Effects::of(body), String::new());
            Ranges::new(&[], body, &effects, vars).walk(body, &mut |stmt, ranges| {
                if let Stmt::Assign(Expr::Element(element), _) = stmt {
                    let most =
                        ranges.most(&element.indices[0]).map(|most| text::statements(&[Stmt::Eval(most)], program));
                    bounds += most.as_deref().map_or("unknown", str::trim);
                }
            });
            bounds
        }
        _ => return None,
    })
}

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
        if let Some(answer) = answer(names, &program) {
            _ = writeln!(out, "{answer}\n");
            continue;
        }
        for name in names.split(' ') {
            assert!(passes().any(|known| known == name), "there is no pass {name}");
            let level = match title.split(':').next() {
                Some("-O0") => Level::O0,
                Some("-O1") => Level::O1,
                _ => Level::O2,
            };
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
