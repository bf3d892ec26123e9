//! A seeded mutator for the graph reader and for the expression and tasklet front end, through to generated code.
//!
//! Any answer is right except a panic, an abort or a hang. `FUZZ_SECONDS` makes a run long, `FUZZ_SEED` picks its
//! mutations, and `FUZZ_GRAPHS` names a folder to start from in place of the fixtures.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use flowprobe::Graph;
use flowprobe::codegen::{Options, Vendor, marks_for};
use flowprobe::ir::{Dialect, patch, source};
use serde_json::{Value, json};

use crate::support::{fixture, graph_json};

const SHORT_RUN: u64 = 300;
const HANG: Duration = Duration::from_secs(30);
const LARGEST_GRAPH: usize = 100_000;

const ATOMS: &[&str] = &[
    "0",
    "1",
    "-1",
    "2",
    "63",
    "64",
    "2147483648",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551616",
    "170141183460469231731687303715884105727",
    "0.5",
    "1e308",
    "1e999",
    "3j",
    "True",
    "None",
    "''",
    "N",
    "$N",
    "i",
    "$?",
    "2i64",
    "1.5f32",
    "()",
    "[]",
    "math.pi",
    "...",
    "é",
];
const OPERATORS: &[&str] =
    &["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "and", "or", "<", "==", "!=", "is", "in", "@"];
const FUNCTIONS: &[&str] = &[
    "Min",
    "max",
    "int_floor",
    "int_ceil",
    "floor",
    "ceiling",
    "Abs",
    "Mod",
    "CMod",
    "PyMod",
    "pow",
    "ipow",
    "sqrt",
    "round",
    "math.atan2",
    "real",
    "conj",
    "int",
    "bool",
    "dace.float32",
    "dace.uint8",
    "dace.complex128",
    "symbol",
    "SymExpr",
    "range",
    "len",
    "IfExpr",
    "Not",
    "unknown",
];
/// Each `#` becomes an expression, and each `~` a name.
const FORMS: &[&str] = &[
    "-#",
    "not #",
    "(# if # else #)",
    "~[#]",
    "~[#, #]",
    "~[#:#]",
    "~.~",
    "(#, #)",
    "# < # < #",
    "(~ := #)",
    "~(~=#)",
];
const STATEMENTS: &[&str] = &[
    "~ = #",
    "~ += #",
    "~[#] = #",
    "~, ~ = #, #",
    "~, ~ = #",
    "~ = ~ = #",
    "~: dace.int8 = #",
    "~.~ = #",
    "#",
    "break",
    "continue",
    "return",
    "assert #",
    "if #:\n  ~ = #\nelse:\n  ~ = #",
    "for ~ in range(#):\n  ~ = #",
    "for ~ in range(#, #, #):\n  break",
    "while #:\n  ~ = #",
    "lambda ~, ~: #",
];
const CODE_KEYS: &[&str] = &["string_data", "start", "end", "step", "total_size", "wcr", "identity"];
const CODE_HOLDERS: &[&str] = &["shape", "strides", "offset", "symbol_mapping", "assignments"];

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 += 1;
        xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes()) as usize % bound
    }

    fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    fn fill(&mut self, form: &str, names: &[&str], depth: usize) -> String {
        let part = |letter| match letter {
            '#' => self.expression(names, depth),
            '~' => self.pick(names).to_string(),
            other => other.to_string(),
        };
        form.chars().map(part).collect()
    }

    fn expression(&mut self, names: &[&str], depth: usize) -> String {
        let form = match self.below(if depth == 0 { 2 } else { 7 }) {
            0 => self.pick(ATOMS).to_string(),
            1 => "~".to_owned(),
            2..=4 => format!("(# {} #)", self.pick(OPERATORS)),
            5 => format!("{}({})", self.pick(FUNCTIONS), self.pick(&["", "#", "#", "#, #", "#, #", "#, #, #"])),
            _ => self.pick(FORMS).to_string(),
        };
        self.fill(&form, names, depth.saturating_sub(1))
    }
}

/// A graph, and the JSON pointer of every value in it.
struct Seed {
    json: Value,
    places: Vec<String>,
}

fn collect_places(json: &Value, at: String, places: &mut Vec<String>) {
    let is_unread = |key: &str| {
        ["guid", "src_subset", "dst_subset", "scope_dict", "volume", "num_accesses", "debuginfo"].contains(&key)
    };
    for (key, value) in json.as_object().into_iter().flatten().filter(|(key, _)| !is_unread(key)) {
        collect_places(value, format!("{at}/{key}"), places);
    }
    for (index, value) in json.as_array().into_iter().flatten().enumerate() {
        collect_places(value, format!("{at}/{index}"), places);
    }
    places.push(at);
}

fn collect_seeds(folder: &Path, seeds: &mut Vec<Seed>) {
    let mut paths: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    for path in paths {
        let size = || {
            source::decode(std::fs::read(&path).unwrap())
                .ok()
                .filter(|text| serde_json::from_str::<Value>(text).is_ok())
                .map(|text| text.len())
        };
        if path.is_dir() {
            collect_seeds(&path, seeds);
        } else if path.to_string_lossy().contains(".sdfg") && size().is_some_and(|size| size <= LARGEST_GRAPH) {
            let (json, mut places) = (graph_json(&path), Vec::new());
            collect_places(&json, String::new(), &mut places);
            seeds.push(Seed { json, places });
        }
    }
}

fn key(place: &str) -> &str {
    place.rsplit('/').next().unwrap_or_default()
}

/// Changes a few values, mostly to what the same key holds elsewhere, so that the result often passes the reader.
fn mutate_structure(random: &mut Random, seeds: &[Seed]) -> Vec<u8> {
    let seed = random.pick(seeds);
    let mut json = seed.json.clone();
    for _ in 0..*random.pick(&[1, 1, 1, 2, 3]) {
        let (place, donor) = (random.pick(&seed.places), if random.below(2) == 0 { seed } else { random.pick(seeds) });
        let alike: Vec<_> = donor.places.iter().filter(|other| key(other) == key(place)).collect();
        let Some(value) = json.pointer_mut(place) else { continue };
        match (random.below(8), value) {
            (0, value) => {
                *value = random
                    .pick(&[
                        json!(null),
                        json!(null),
                        json!([]),
                        json!({}),
                        json!(""),
                        json!(-1),
                        json!(true),
                        json!(4294967295_u32),
                    ])
                    .clone()
            }
            (1..=3, Value::Array(items)) if !items.is_empty() => drop(items.remove(random.below(items.len()))),
            (4, Value::Array(items)) if !items.is_empty() => items.push(random.pick(items).clone()),
            (1..=3, Value::Object(members)) => {
                let added = donor
                    .json
                    .pointer(alike.first().map_or("", |_| random.pick(&alike).as_str()))
                    .and_then(Value::as_object);
                members.extend(
                    added
                        .into_iter()
                        .flatten()
                        .filter(|_| random.below(3) == 0)
                        .map(|(key, value)| (key.clone(), value.clone())),
                );
            }
            (_, value) if !alike.is_empty() => {
                *value = donor.json.pointer(random.pick(&alike).as_str()).cloned().unwrap_or_default()
            }
            _ => {}
        }
    }
    let mut bytes = json.to_string().into_bytes();
    if random.below(10) == 0 {
        let at = random.below(bytes.len());
        bytes[at] = random.below(256) as u8;
        bytes.truncate(if random.below(4) == 0 { at } else { usize::MAX });
    }
    bytes
}

/// Replaces or extends one size, index, condition or tasklet, with the names that it had.
fn mutate_code(random: &mut Random, seeds: &[Seed]) -> Vec<u8> {
    let seed = random.pick(seeds);
    let wanted = if random.below(2) == 0 { &CODE_KEYS[..1] } else { CODE_KEYS };
    let is_code = |place: &&String| {
        let holder = key(place.rsplit_once('/').map_or("", |(holder, _)| holder));
        let is_text = seed.json.pointer(place).and_then(Value::as_str).is_some_and(|text| !text.is_empty());
        (wanted.contains(&key(place)) || (wanted.len() > 1 && CODE_HOLDERS.contains(&holder))) && is_text
    };
    let mut json = seed.json.clone();
    if let Some(place) = (0..2000).map(|_| random.pick(&seed.places)).find(is_code) {
        let value = json.pointer_mut(place).unwrap();
        let old = value.as_str().unwrap().to_owned();
        let words: Vec<_> = old
            .split(|letter: char| !letter.is_alphanumeric() && letter != '_')
            .filter(|word| !word.is_empty())
            .chain(["N"])
            .collect();
        let (depth, statement) = (random.below(4), *random.pick(STATEMENTS));
        *value = match random.below(4) {
            0 if old.contains(" = ") => format!("{old}\n{}", random.fill(statement, &words, depth)),
            0 => random.expression(&words, depth),
            1 => format!("{old} {} {}", random.pick(OPERATORS), random.expression(&words, depth)),
            _ => {
                let word = *random.pick(&words);
                let at = old.rfind(word).unwrap_or(0);
                format!(
                    "{}{}{}",
                    &old[..at],
                    random.expression(&words, depth),
                    old.get(at + word.len()..).unwrap_or("")
                )
            }
        }
        .into();
    }
    json.to_string().into_bytes()
}

/// Everything that is done to a graph short of compiling it. Says whether code came out.
fn digest(bytes: Vec<u8>, round: u64) -> Option<()> {
    let text = source::decode(bytes).ok()?;
    let graph = Graph::parse(&text, Path::new("fuzzed"), round.is_multiple_of(5).then_some(Dialect::V1)).ok()?;
    let selections = ["timer", "tx:map,copy,tasklet", "memory", "data", "gpu-events"].map(String::from);
    let selections = if round.is_multiple_of(2) { selections.to_vec() } else { Vec::new() };
    let mut providers = flowprobe::providers::builtin();
    if round.is_multiple_of(8) {
        patch::add_marks(&text, &marks_for(graph.checked(), &selections, &providers).unwrap()).unwrap();
    }
    let vendor = if round.is_multiple_of(3) { Vendor::Hip } else { Vendor::Cuda };
    graph.generate(&Options { vendor, selections, ..Options::default() }, &mut providers).ok().map(drop)
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().expect(name))
}

fn fuzz(name: &str, mutate: fn(&mut Random, &[Seed]) -> Vec<u8>) {
    let mut seeds = Vec::new();
    collect_seeds(&std::env::var_os("FUZZ_GRAPHS").map_or_else(|| fixture(""), PathBuf::from), &mut seeds);
    let (start, seed) = (Instant::now(), setting("FUZZ_SEED").unwrap_or(1));
    let goes_on =
        |round: &u64| setting("FUZZ_SECONDS").map_or(*round < SHORT_RUN, |seconds| start.elapsed().as_secs() < seconds);
    let kept = |round: &str| Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fuzz-{name}-{seed}-{round}.sdfg"));

    let (mut rounds, mut compiled, mut failures) = (0, 0, Vec::new());
    for round in (0..).take_while(goes_on) {
        let bytes = mutate(&mut Random(seed << 48 | round << 20), &seeds);
        // An abort leaves no chance to keep its input afterwards.
        std::fs::write(kept("latest"), &bytes).unwrap();
        let (sender, answer) = channel();
        let attempt = move || sender.send(catch_unwind(AssertUnwindSafe(|| digest(bytes, round))).ok());
        std::thread::Builder::new()
            .name(format!("round {round}"))
            .stack_size(flowprobe::STACK_BYTES)
            .spawn(attempt)
            .unwrap();
        match answer.recv_timeout(HANG) {
            Ok(Some(outcome)) => compiled += usize::from(outcome.is_some()),
            Err(RecvTimeoutError::Timeout) => panic!("round {round} hangs on {}", kept("latest").display()),
            _ => {
                std::fs::rename(kept("latest"), kept(&round.to_string())).unwrap();
                failures.push(kept(&round.to_string()));
            }
        }
        rounds += 1;
    }
    println!("{name}: {rounds} mutants of {} graphs, of which {compiled} gave code", seeds.len());
    assert!(failures.is_empty(), "these inputs panic: {failures:#?}");
    assert!(compiled > rounds / 20 && compiled < rounds, "the mutants do not reach both outcomes");
}

#[test]
fn mutated_graphs_never_panic() {
    fuzz("structure", mutate_structure);
}

#[test]
fn mutated_expressions_and_tasklets_never_panic() {
    fuzz("code", mutate_code);
}
