//! Runs the manual's commands as they are written, beside a copy of the files that they name.
//!
//! A code block says after its language how it is checked:
//!
//! | Word | The block is |
//! |---|---|
//! | none | run, if it is `sh` or `python`. Rustdoc runs `rust`; `text` and `json` show output |
//! | `file=NAME` | written to that file, for the page's commands |
//! | `from=PATH` | an excerpt of that file, which other tests run |
//! | `needs=tools` | run by an ignored test, as `python` is |
//! | `needs=hardware` | run with the stand-ins of `fixtures/stand-ins/hardware.sh` |
//! | `needs=checkout` | for building, installing or testing flowprobe itself, which is the job of `.ci/run` |

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag, TagEnd};

use crate::support::{BINARY, Finish, Sandbox};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Each page that has commands, what they need, and text that they print.
const PLAIN: &[(&str, &[&str])] = &[
    ("README.md", &["sdfg shallow_water_opt", "writes h"]),
    ("docs/advice.md", &["With _Mult__map 50% shorter", "critical path"]),
    ("docs/command-line.md", &["sdfg lifetime_external", "out/liblifetime_external.so"]),
    ("docs/embedding.md", &["2.0 4.0 2.0\n1.0 0.0 3.0\n"]),
    ("docs/gpu.md", &["gpu-events (emulated"]),
    ("docs/providers.md", &["sdfg shallow_water_opt", "the replay is exact"]),
    ("docs/runtime.md", &["sdfg_smooth ran 1 time", "sdfg smooth"]),
    ("docs/writing-providers.md", &["> state", "sdfg_smooth\n"]),
];
const HARDWARE: &[(&str, &[&str])] = &[
    ("docs/external-tools.md", &["nsys ran flowprobe", "ncu ran flowprobe", "rocprofv3 ran flowprobe"]),
    ("docs/gpu.md", &["gpu-events (emulated"]),
];
const TOOLS: &[(&str, &[&str])] = &[
    ("docs/command-line.md", &["2 ranks"]),
    ("docs/embedding.md", &["2.0 4.0 2.0\n1.0 0.0 3.0\n"]),
    ("docs/external-tools.md", &["likwid-perfctr ran ./host", "2.0 4.0 2.0", "likwid"]),
    ("docs/gpu.md", &["libstencil.so"]),
    ("docs/providers.md", &["PAGE-FAULTS"]),
    ("docs/python.md", &["peak 0.1254, total 1.0000", "sdfg heat", "is the slowest"]),
    ("docs/reports.md", &["sdfg stencil", "of roof"]),
    ("docs/tutorial.md", &["[stride: gains about", "With sweep 80% shorter", "The whole run went from"]),
];

struct Block {
    /// The language, and the words after it.
    info: String,
    text: String,
}

impl Block {
    fn language(&self) -> &str {
        self.info.split(' ').next().unwrap()
    }

    fn word(&self, key: &str) -> Option<&str> {
        self.info.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }

    /// What running it needs, and the shell's text for doing so.
    fn command(&self) -> Option<(&str, String)> {
        match self.language() {
            "sh" => Some((self.word("needs").unwrap_or(""), self.text.replace("cargo run --release --", "flowprobe"))),
            "python" => Some(("tools", format!("python <<'END'\n{}END\n", self.text))),
            _ => None,
        }
    }
}

fn read(file: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(ROOT).join(file)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let names = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let pages = names.map(|name| Path::new("docs").join(name)).filter(|path| path.extension() == Some("md".as_ref()));
    pages.chain(["README.md".into()]).collect()
}

fn blocks(page: impl AsRef<Path>) -> Vec<Block> {
    let (mut blocks, mut inside) = (Vec::new(), false);
    for event in Parser::new(&read(page)) {
        match event {
            Event::Start(Tag::CodeBlock(kind)) => {
                let info = if let CodeBlockKind::Fenced(info) = kind { info.to_string() } else { String::new() };
                blocks.push(Block { info, text: String::new() });
                inside = true;
            }
            Event::Text(text) if inside => blocks.last_mut().unwrap().text.push_str(&text),
            _ => inside = false,
        }
    }
    blocks
}

/// Runs the blocks of each page that have these needs, each from the top of the page's own folder.
fn run(needs: &str, pages: &[(&str, &[&str])]) {
    for (page, expected) in pages {
        let sandbox = Sandbox::new();
        let mut script = format!("cp -r '{ROOT}/examples' '{ROOT}/fixtures' '{ROOT}/benches' '{ROOT}/runtime' .\n");
        script += if needs.is_empty() { "" } else { ". fixtures/stand-ins/hardware.sh\n" };
        for block in blocks(page) {
            if let Some(name) = block.word("file") {
                sandbox.write(name, &block.text);
            }
            // `-e` would let a failure before `&&` pass.
            let command = block.command().filter(|(its, _)| *its == needs);
            script.extend(command.map(|(_, text)| format!("(\n{})\n", text.replace(" && ", "\n"))));
        }
        let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut shell = if needs == "tools" { sandbox.without_network("sh") } else { sandbox.command("sh") };
        shell.env("PATH", path).env("PYTHONPATH", Path::new(ROOT).join("python")).env("PYTHONDONTWRITEBYTECODE", "1");
        let printed = shell.args(["-ec", &script]).succeeds().stdout;
        for text in *expected {
            assert!(printed.contains(text), "{page} does not print {text:?}:\n{printed}");
        }
    }
}

#[test]
fn plain_commands_work() {
    run("", PLAIN);
}

#[test]
fn commands_for_gpus_and_profilers_work_with_stand_ins() {
    run("hardware", HARDWARE);
}

#[test]
#[ignore = "needs DaCe, Open MPI, gfortran, CMake, PAPI, LIKWID, nvcc, hipcc and 1 GB of memory"]
fn commands_for_outside_tools_work() {
    run("tools", TOOLS);
}

#[test]
fn no_block_goes_unchecked() {
    for page in pages() {
        let is_in = |list: &[(&str, _)]| list.iter().any(|(name, _)| Path::new(name) == page);
        for block in blocks(&page) {
            let is_checked = match (block.command(), block.word("from")) {
                (Some(("", _)), _) => is_in(PLAIN),
                (Some(("hardware", _)), _) => is_in(HARDWARE),
                (Some(("tools", _)), _) => is_in(TOOLS),
                (Some((needs, _)), _) => needs == "checkout",
                (None, Some(file)) => block.text.lines().all(|line| read(file).contains(line)),
                _ if block.language() == "rust" => read("src/lib.rs").contains(page.to_str().unwrap()),
                _ => block.word("file").is_some() || ["text", "json"].contains(&block.language()),
            };
            assert!(is_checked, "nothing checks this block of {}:\n{}", page.display(), block.text);
        }
    }
}

/// The names by which links reach a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let (mut anchors, mut title) = (Vec::new(), String::new());
    for event in Parser::new(&read(page)) {
        match event {
            Event::Start(Tag::Heading { .. }) => title.clear(),
            Event::Text(text) | Event::Code(text) => title.push_str(&text.to_lowercase().replace(' ', "-")),
            Event::End(TagEnd::Heading(_)) => {
                anchors.push(title.replace(|c: char| !c.is_alphanumeric() && c != '-', ""))
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn links_lead_somewhere() {
    for page in pages() {
        for event in Parser::new(&read(&page)) {
            let Event::Start(Tag::Link { dest_url: link, .. } | Tag::Image { dest_url: link, .. }) = event else {
                continue;
            };
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.parent().unwrap().join(file) };
            let is_there = || {
                Path::new(ROOT).join(&target).exists()
                    && (anchor.is_empty() || anchors(&target).iter().any(|name| name == anchor))
            };
            assert!(link.starts_with("https:") || is_there(), "{} links to {link}", page.display());
        }
    }
}
