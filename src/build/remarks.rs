//! Asks the C++ compiler which loops it vectorised, and puts its answer in a sampled library, for reports to read.

use std::fs;

use flowprobe_codegen::names::string_literal;

use super::cache::Entry;

/// The flag by which a provider asks for this.
const WANTED: &str = "-DFLOWPROBE_SAMPLED";
const GCC_FLAGS: &[&str] = &["-fopt-info-vec-optimized-missed"];
const CLANG_FLAGS: &[&str] = &["-Rpass=loop-vectorize", "-Rpass-analysis=loop-vectorize", "-fno-caret-diagnostics"];

/// Beside a unit's object. Each line is `FILE:LINE:` and then why the loop there is not vectorised, or nothing.
pub(super) const FILE: &str = "loops.txt";

/// The flags to add to `flags`, which change no instruction.
pub(super) fn flags(flags: &[String], is_clang: bool) -> &'static [&'static str] {
    match flags.iter().any(|flag| flag == WANTED) {
        true if is_clang => CLANG_FLAGS,
        true => GCC_FLAGS,
        false => &[],
    }
}

/// Splits a compiler's output into the content of [`FILE`] and the rest.
pub(super) fn split(log: &str) -> (String, String) {
    let (mut loops, mut rest, mut failed) = (String::new(), String::new(), None);
    for line in log.lines() {
        let remark = [": optimized: ", ": missed: ", ": remark: "].iter().find_map(|mark| line.split_once(mark));
        let Some((place, text)) = remark else {
            // g++ goes on with a statement's text after a remark about it.
            rest.extend([line, "\n"].into_iter().filter(|_| failed.is_none() || line.contains("warning")));
            continue;
        };
        let place = place.rsplit('/').next().and_then(|place| Some(place.rsplit_once(':')?.0)).unwrap_or_default();
        let text = text.trim().split(" [-R").next().unwrap_or_default();
        if text.starts_with("loop vectorized") || text.starts_with("vectorized loop") {
            loops += &format!("{place}:\n");
        } else if let Some(reason) = text.strip_prefix("loop not vectorized: ") {
            loops += &format!("{place}:{reason}\n");
        } else if text == "couldn't vectorize loop" {
            failed = Some(Some(place));
        } else if let Some(place) = failed.replace(None).flatten() {
            let reason = text.trim_start_matches("not vectorized: ").split(':').next().unwrap_or_default();
            loops += &format!("{place}:{}\n", reason.trim_end_matches('.'));
        }
    }
    (loops, rest)
}

/// The source of a unit that holds what was said about `objects`, if anything was.
pub(super) fn unit(objects: &[Entry]) -> Option<String> {
    let text: String = objects.iter().filter_map(|object| fs::read_to_string(object.folder.join(FILE)).ok()).collect();
    let declaration = "[[gnu::used, gnu::section(\".flowprobe_loops\")]] static const char loops[]";
    (!text.is_empty()).then(|| format!("{declaration} = {};\n", string_literal(&text)))
}

#[test]
fn both_compilers_are_understood() {
    let log = "\
        /c/a.cpp:3:5: warning: unused\n\
        /c/a.cpp:12:5: missed: couldn't vectorize loop\n\
        /c/b.hpp:14:9: missed: not vectorized: control flow in loop.\n\
        /c/a.cpp:15:9: missed: statement clobbers memory: f ();\n\
        /c/a.cpp:20:5: optimized: loop vectorized using 32 byte vectors\n\
        /c/a.cpp:30:5: remark: loop not vectorized: call instruction cannot be vectorized [-Rpass-analysis]\n\
        /c/a.cpp:40:5: remark: vectorized loop (vectorization width: 4) [-Rpass=loop-vectorize]\n";
    let loops = "a.cpp:12:control flow in loop\na.cpp:20:\na.cpp:30:call instruction cannot be vectorized\na.cpp:40:\n";
    assert_eq!(split(log), (loops.to_owned(), "/c/a.cpp:3:5: warning: unused\n".to_owned()));
}
