//! Graph files as editors, transfers and careless or hostile hands leave them.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::native::{Native, axpy};
use crate::support::{Array, BINARY, Finish, Sandbox, assert_close, fixture, graph_json, read_npz, vector};

const CASE: &str = "driver/lifetime_external";

fn clean() -> Value {
    graph_json(fixture(CASE).join("graph.sdfgz"))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn reversed(json: &Value) -> Value {
    match json {
        Value::Object(members) => members.iter().rev().map(|(key, value)| (key.clone(), reversed(value))).collect(),
        Value::Array(items) => items.iter().map(reversed).collect(),
        other => other.clone(),
    }
}

#[test]
fn a_graph_saved_again_gives_the_same_code() {
    let sandbox = Sandbox::new();
    let code = |command: &mut Command| {
        command.args(["-o", "out", "-i", "timer"]).succeeds();
        let code = sandbox.read("out/lifetime_external.cpp");
        fs::remove_dir_all(sandbox.path("out")).unwrap();
        code
    };
    let pretty = serde_json::to_string_pretty(&clean()).unwrap();
    let expected = code(&mut sandbox.on("codegen", sandbox.write("clean.sdfg", clean().to_string()), &[]));
    let marked = format!("\u{feff}{}\r\n", pretty.replace('\n', "\r\n"));
    let forms = [
        ("windows.sdfg", marked.clone().into_bytes()),
        ("little.sdfg", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("big.sdfg", marked.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("reordered.sdfg", reversed(&clean()).to_string().into_bytes()),
        ("packed.sdfg", gzip(pretty.as_bytes())),
        ("Überströmung 2/plain text.sdfgz", pretty.into_bytes()),
    ];
    for (name, bytes) in forms {
        let path = sandbox.write(name, bytes);
        assert_eq!(code(&mut sandbox.on("codegen", &path, &[])), expected, "{name}");
        assert_eq!(code(sandbox.on("codegen", "-", &[]).stdin(File::open(path).unwrap())), expected, "{name}, piped");
    }
}

#[test]
fn what_is_no_graph_is_named_by_every_command() {
    let sandbox = Sandbox::new();
    let text = clean().to_string();
    let cases: [(&[u8], &str); 8] = [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "git lfs pull"),
        (&text.as_bytes()[..text.len() / 2], "cut short"),
        (&gzip(text.as_bytes())[..200], "cut short"),
        (br#"{"traceEvents": [], "sdfgHash": ""}"#, "flowprobe report"),
        (&fs::read(fixture(CASE).join("args.npz")).unwrap(), "--args"),
        (b"import dace", "not JSON"),
        (b"[1, 2]", "not an SDFG"),
    ];
    let commands: [&[&str]; 5] = [
        &["check"],
        &["codegen", "-o", "out"],
        &["build", "-o", "out"],
        &["run"],
        &["instrument", "-i", "tx", "-o", "out"],
    ];
    for command in commands {
        for (bytes, cause) in cases {
            sandbox.write("bad.sdfg", bytes);
            sandbox.on(command[0], "bad.sdfg", &command[1..]).fails_saying(&["error: bad.sdfg: ", cause]);
        }
        sandbox.on(command[0], "absent.sdfg", &command[1..]).fails_saying(&["absent.sdfg", "No such file"]);
    }
    assert!(!sandbox.path("out").exists());
}

/// `flowprobe check GRAPH` with at most `megabytes` of address space and 20 seconds of processor time.
fn capped_check(sandbox: &Sandbox, graph: &Path, megabytes: usize) -> Command {
    let mut command = sandbox.command("sh");
    command
        .args([
            "-c",
            &format!("ulimit -v {}; ulimit -t 20; exec \"$0\" check -i timer \"$1\"", megabytes << 10),
            BINARY,
        ])
        .arg(graph);
    command
}

fn with_python(code: &str) -> String {
    let mut graph = Native::new("").array("x", "float64", &["1"]).scalar("a", "float64").0;
    graph["nodes"][0]["nodes"][0]["attributes"]["code"] = json!({"string_data": code, "language": "Python"});
    graph.to_string()
}

fn with_index(index: &str) -> String {
    let mut graph = Native::new("_x = 1;").symbols(&["N"]).array("x", "float64", &["8"]).0;
    let ranges = &mut graph["nodes"][0]["edges"][0]["attributes"]["data"]["attributes"]["subset"]["ranges"];
    *ranges = json!([{"start": index, "end": index, "step": "1"}]);
    graph.to_string()
}

/// `form` within itself, at its `#`, so often that doubling the work at each level never ends.
fn nested(form: &str) -> String {
    (0..80).fold("N".to_owned(), |inner, _| form.replace('#', &inner))
}

#[test]
fn nested_operators_take_no_exponential_time() {
    let sandbox = Sandbox::new();
    for form in ["Mod(#, N)", "Mod(N, #)", "(# % N)", "int_ceil(N, #)", "(# + 1)**2", "ceiling(N/#)", "Min(# + 1, N)"] {
        capped_check(&sandbox, &sandbox.write("nested.sdfg", with_index(&nested(form))), 1000).succeeds();
    }
}

#[test]
fn past_each_limit_the_refusal_is_quick_and_small() {
    let sandbox = Sandbox::new();
    let cases = [
        (gzip(&vec![b' '; 1 << 20]).repeat(1100), "limit of 1024 MiB"),
        ("[".repeat(1_000_000).into_bytes(), "levels deep"),
        (format!("{{\"attributes\": {}", "{\"sdfg\":".repeat(100_000)).into_bytes(), "levels deep"),
        (with_python(&format!("_x = {}_a{}", "(".repeat(100_000), ")".repeat(100_000))).into_bytes(), "levels deep"),
        (with_python(&format!("_x = {}_a", "-".repeat(100_000))).into_bytes(), "levels deep"),
        (with_python(&format!("_x = _a{}", " + _a".repeat(100_000))).into_bytes(), "levels deep"),
        (with_python(&"_x = _a\n".repeat(200_000)).into_bytes(), "past the limit"),
        (with_python(&format!("_x = {}", nested("(0 < # < 3)"))).into_bytes(), "chained comparison"),
        (with_index(&nested("(1 + N/#)")).into_bytes(), "denominator"),
    ];
    for (bytes, cause) in cases {
        capped_check(&sandbox, &sandbox.write("past.sdfg", bytes), 500).fails_saying(&[cause]);
    }
    File::create(sandbox.path("sparse.sdfg")).unwrap().set_len(1 << 34).unwrap();
    capped_check(&sandbox, Path::new("sparse.sdfg"), 500).fails_saying(&["limit of 1024 MiB"]);
}

#[test]
fn just_within_the_limits_a_graph_compiles() {
    let sandbox = Sandbox::new();
    let sum = sandbox.write("sum.sdfg", with_python(&format!("_x = _a{}", " + _a".repeat(990))));
    assert_eq!(sandbox.run(sum, [("a", Array::scalar(2.0))], &[])["x"], vector(&[1982.0]));

    let graph = axpy().0.to_string();
    let (head, rest) = graph.split_once("\"nodes\":[").unwrap();
    let (state, tail) = rest.rsplit_once("],\"edges\":[]").unwrap();
    let (open, close) =
        (r#"{"type":"ControlFlowRegion","label":"r","id":0,"nodes":["#.repeat(480), r#"],"edges":[]}"#.repeat(480));
    let deep = sandbox.write("deep.sdfg", format!("{head}\"nodes\":[{open}{state}{close}],\"edges\":[]{tail}"));
    capped_check(&sandbox, &deep, 1000).succeeds();
}

const HOSTILE: &[&str] = &[
    "a\"b'c",
    "back\\",
    "two\nlines\r#error x",
    "*/ #error x /*",
    "??/",
    "%s%n${x}",
    "風 🌍\u{202e}é",
    "nul\0\u{1b}[2J",
    "../../escape",
    "/tmp/escape",
    "class",
    "",
];

fn relabel(json: &mut Value, label: &str) {
    if let Some(own) = json.get_mut("label") {
        *own = label.into();
    }
    match json {
        Value::Object(members) => members.values_mut().for_each(|value| relabel(value, label)),
        Value::Array(items) => items.iter_mut().for_each(|value| relabel(value, label)),
        _ => {}
    }
}

fn hostile_graph(label: &str) -> String {
    let mut graph = clean();
    relabel(&mut graph, label);
    graph["attributes"]["name"] = label.into();
    graph["source_files"] = json!([label, label]);
    graph.to_string().replace("\"stage0\"", &json!(format!("{}0", label.replace('.', ""))).to_string())
}

#[test]
fn labels_stay_text_in_the_code_and_in_reports() {
    let sandbox = Sandbox::new();
    let label = HOSTILE.join(" ") + "\\";
    let graph = sandbox.write("hostile.sdfg", hostile_graph(&label));
    let outputs =
        sandbox.run(graph, read_npz(fixture(CASE).join("args.npz")), &["-i", "timer", "-i", "tx", "-i", "memory"]);
    assert_close(&outputs, &read_npz(fixture(CASE).join("expected.npz")), 1e-12);
    let json = sandbox.flowprobe(["report", "flowprobe-reports", "--format", "json"]).succeeds().stdout;
    let report: Value = serde_json::from_str(&json).unwrap();
    let names: Vec<_> =
        report["regions"].as_array().unwrap().iter().filter_map(|region| region["name"].as_str()).collect();
    assert!(names.iter().any(|name| name.ends_with(&label)), "{names:?}");
    let table = sandbox.flowprobe(["report", "flowprobe-reports"]).succeeds().stdout;
    assert!(!table.contains(['\x1b', '\r', '\0']), "{table:?}");
}

#[test]
fn no_name_steers_a_file_out_of_the_folder_or_breaks_the_code() {
    let long = "x".repeat(300);
    for name in HOSTILE.iter().copied().chain(["math", "stdint", "flowprobe", "-o", "main", &long]) {
        let sandbox = Sandbox::new();
        sandbox
            .on("codegen", sandbox.write("hostile.sdfg", hostile_graph(name)), &["-o", "a/b/out", "-i", "timer"])
            .succeeds();
        let count = |folder| fs::read_dir(sandbox.path(folder)).unwrap().count();
        assert_eq!(["", "a", "a/b"].map(count), [2, 1, 1], "{name:?}");
        sandbox.command("sh").args(["-c", "c++ -std=c++17 -fsyntax-only a/b/out/*.cpp"]).succeeds();
    }
}

#[test]
fn a_constant_may_have_the_name_of_a_c_function() {
    let sandbox = Sandbox::new();
    let mut graph =
        Native::new("_x[0] = gamma[1];").array("x", "int32", &["2"]).with_code("global_code", "#include <math.h>");
    let table = json!([{"type": "Array", "attributes": {"shape": ["2"]}}, {"type": "ndarray", "data": [4, 5], "dtype": "int32"}]);
    graph.0["attributes"]["constants_prop"] = json!({"gamma": table});
    assert_eq!(sandbox.run(graph.save(&sandbox), [("x", vector(&[0, 0]))], &[])["x"], vector(&[5, 0]));
}

#[test]
fn only_build_and_run_start_other_programs() {
    let sandbox = Sandbox::new();
    let graph = axpy().with_code("global_code", "#error compiled").save(&sandbox);
    let commands: [&[&str]; 3] =
        [&["check"], &["codegen", "-o", "out"], &["instrument", "-i", "timer", "-o", "marked.sdfg"]];
    for command in commands {
        sandbox.on(command[0], &graph, &command[1..]).env("PATH", "").env("FLOWPROBE_CACHE", "cache").succeeds();
    }
    assert!(!sandbox.path("cache").exists());
}
