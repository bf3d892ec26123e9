//! Advice and the user's terms, from real runs. `tests/advice` checks the gains, which takes an idle machine.

use flowprobe::ir::SourcePosition;
use flowprobe::{GraphBuilder, Type};
use serde_json::{Value, json};

use crate::support::made::{SUM, save};
use crate::support::measuring::summary;
use crate::support::{Finish, Sandbox};

/// Two loops around one statement, from line 3 of `model.py`.
fn nest(code: &str, read: &str, written: &str) -> GraphBuilder {
    let mut graph = GraphBuilder::new("nest");
    graph.array("a", Type::Float64, "N, N");
    graph.array("b", Type::Float64, "N, N");
    graph.for_range("outer", "i=1:N", |outer| {
        outer.for_range("inner", "j=1:N", |inner| {
            inner.state("step", |state| {
                let tasklet = state.tasklet("work", code).input("x", read).output("y", written);
                tasklet.node().meta.source = Some(SourcePosition { file: "model.py".into(), line: 3 });
            });
        });
    });
    graph
}

fn profile(sandbox: &Sandbox, graph: GraphBuilder, folder: &str, flags: &[&str]) -> Value {
    let mut command = sandbox.on("run", save(sandbox, graph), &[&["-i", "auto", "--report", folder], flags].concat());
    command.env("OMP_NUM_THREADS", "2").succeeds();
    summary(sandbox, folder)
}

/// The traits of the sites that have any, by name.
fn traits(graph: GraphBuilder) -> Value {
    let sandbox = Sandbox::new();
    profile(&sandbox, graph, "r", &["-D", "N=4"]);
    let files = sandbox.path("r/descriptions").read_dir().unwrap().map(|file| file.unwrap().path());
    let file = files.into_iter().find(|file| file.extension().unwrap() == "json").unwrap();
    let description: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let named = |own: &Value| {
        (description["sites"][own[0].as_u64().unwrap() as usize]["name"].as_str().unwrap().to_owned(), own[1].clone())
    };
    description["traits"].as_array().unwrap().iter().rev().map(named).collect()
}

fn kinds(summary: &Value) -> Vec<&str> {
    summary["advice"].as_array().unwrap().iter().map(|item| item["kind"].as_str().unwrap()).collect()
}

#[test]
fn a_loop_could_have_threads_only_where_its_iterations_are_independent() {
    let sharing = |read| {
        let traits = traits(nest("y = x + 1", read, "b[i, j]"));
        ["outer", "inner"].map(|name| traits[name]["loops"][0]["could_share"].clone())
    };
    assert_eq!(sharing("a[i, j]"), [json!("i"), json!("j")]);
    assert_eq!(sharing("b[i - 1, j]"), [Value::Null, json!("j")]);
    assert_eq!(sharing("b[i, j - 1]"), [json!("i"), Value::Null]);
}

#[test]
fn a_stride_counts_only_where_another_loop_would_do_better() {
    let inner = |read, written| traits(nest("y = x + 1", read, written))["inner"]["loops"][0].clone();
    let across = inner("a[j, i]", "b[j, i]");
    assert_eq!(
        [&across["strided"], &across["better"], &across["may_swap"]],
        [&json!(["a", "b"]), &json!("i"), &json!(true)]
    );
    assert_eq!(inner("b[j - 1, i - 1]", "b[j, i]")["may_swap"], Value::Null);
    assert_eq!(inner("a[j, i]", "b[i, j]")["strided"], Value::Null);
}

#[test]
fn a_temporary_is_handed_on_only_element_by_element() {
    let handed = |range, read: &[(&str, &str)], code| {
        let mut graph = GraphBuilder::new("passes");
        graph.array("a", Type::Float64, "N");
        graph.array("b", Type::Float64, "N");
        graph.transient("t", Type::Float64, "N");
        graph.state("one", |state| {
            _ = state.mapped_tasklet("make", range, &[("x", "a[i]")], "y = 2 * x", &[("y", "t[i]")])
        });
        graph.state("two", |state| _ = state.mapped_tasklet("take", range, read, code, &[("y", "b[i]")]));
        traits(graph)["take"]["hands"].clone()
    };
    assert_eq!(handed("i=0:N", &[("x", "t[i]")], "y = x"), json!(["t"]));
    assert_eq!(handed("i=1:N", &[("x", "t[i]"), ("z", "t[i - 1]")], "y = x + z"), Value::Null);
}

#[test]
fn advice_names_the_line_and_goes_when_it_is_followed() {
    let sandbox = Sandbox::new();
    sandbox.write("model.py", "import dace\ndef sweep(a, b):\n    b[j, i] = a[j, i] + 1\n");
    let flags = ["-D", "N=2000", "--repeat", "5"];
    let slow = profile(&sandbox, nest("y = x + 1", "a[j, i]", "b[j, i]"), "slow", &flags);
    let item = slow["advice"].as_array().unwrap().iter().find(|item| item["kind"] == "stride").expect("advice");
    let message = item["message"].as_str().unwrap();
    assert!(message.starts_with("model.py:3: ") && message.contains("so that i runs inside j"), "{message}");
    assert!(slow["functions"][0]["name"] == "sweep" && slow["lines"][0]["text"] == "b[j, i] = a[j, i] + 1");

    sandbox.write("model.py", "import dace\ndef sweep(a, b):\n    b[i, j] = a[i, j] + 1\n");
    let fixed =
        profile(&sandbox, nest("y = x + 1", "a[i, j]", "b[i, j]"), "fixed", &["-D", "N=1999", "--repeat", "20"]);
    assert!(!kinds(&fixed).contains(&"stride"), "{}", fixed["advice"]);
    let diff: Value =
        serde_json::from_str(&sandbox.flowprobe(["diff", "slow", "fixed", "--format", "json"]).succeeds().stdout)
            .unwrap();
    assert!(diff["whole"]["verdict"] == "faster" && diff["functions"][0]["verdict"] == "faster", "{diff}");
    assert_eq!(diff["differences"][0], json!({"what": "sizes", "old": "N=2000", "new": "N=1999"}));
    sandbox
        .flowprobe(["diff", "fixed", "slow", "--fail-over", "20", "--format", "html", "-o", "diff.html"])
        .exits_with(1);
    assert!(sandbox.read("diff.html").contains("% slower"));

    let predicted = sandbox.on("report", "slow", &["--what-if", "sweep=50", "--format", "json"]).succeeds().stdout;
    let predicted = serde_json::from_str::<Value>(&predicted).unwrap()["what_if"].take();
    let part = predicted["predicted_ns"].as_f64().unwrap() / predicted["baseline_ns"].as_f64().unwrap();
    assert!((0.45..0.6).contains(&part) && predicted["upper_bound"] == true, "{predicted}");
    sandbox.on("report", "slow", &["--what-if", "absent=50"]).exits_with(1);
    sandbox.on("report", "slow", &["--what-if", "sweep"]).exits_with(2);
}

#[test]
fn the_cpp_compiler_says_which_loops_it_did_not_vectorise() {
    let advised = |code| {
        let summary =
            profile(&Sandbox::new(), nest(code, "a[i, j]", "b[i, j]"), "r", &["-D", "N=200", "--repeat", "2000"]);
        kinds(&summary).contains(&"not-vectorised")
    };
    assert!(advised("y = x + (N * N * N + j) // (j + 1) // (i + j)"));
    assert!(!advised("y = x / (x + 1.5) / (x + 2)"));
}

#[test]
fn samples_show_the_time_in_atomic_updates() {
    for ty in [Type::Float64, Type::Int64] {
        let mut graph = GraphBuilder::new("scatter");
        graph.array("b", ty, "N + 1");
        graph.state("add", |state| {
            state.map("spread", "i=0:N", |scope| {
                scope
                    .tasklet("both", "y = 1\nz = 1")
                    .output("y", "b[i]")
                    .resolve(SUM)
                    .output("z", "b[i + 1]")
                    .resolve(SUM);
            });
        });
        let summary = profile(&Sandbox::new(), graph, "r", &["-D", "N=2000000", "--repeat", "20", "-O0"]);
        assert!(kinds(&summary).contains(&"atomics"), "{}", summary["regions"]);
    }
}
