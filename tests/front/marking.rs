//! `flowprobe instrument`.

use serde_json::Value;

use crate::support::{Finish, Sandbox, fixture, graph_json};

const GRAPHS: [&str; 3] = ["driver/copy_layouts/graph.sdfgz", "work/elimination.sdfgz", "work/masked.sdfgz"];
const SELECTIONS: [&str; 6] = ["-i", "timer", "-i", "tx:map,copy", "-i", "memory"];

fn remove_marks(json: &mut Value) {
    match json {
        Value::Object(members) => {
            members.retain(|key, _| key != "instrument" && key != "_meta_flowprobe");
            members.values_mut().for_each(remove_marks);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_marks),
        _ => {}
    }
}

fn sources(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let mut paths: Vec<_> =
        std::fs::read_dir(sandbox.path(folder)).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.iter().filter_map(|path| std::fs::read_to_string(path).ok()).collect()
}

#[test]
fn stored_marks_give_the_code_of_the_selections_and_change_nothing_else() {
    for graph in GRAPHS.map(fixture) {
        let sandbox = Sandbox::new();
        sandbox.on("instrument", &graph, &SELECTIONS).args(["-o", "marked.sdfgz"]).succeeds();
        sandbox.on("codegen", &graph, &SELECTIONS).args(["-o", "selected"]).succeeds();
        sandbox.on("codegen", "marked.sdfgz", &["-o", "marked"]).succeeds();
        assert!(sources(&sandbox, "marked") == sources(&sandbox, "selected"), "{}", graph.display());

        let again = sandbox.on("instrument", "marked.sdfgz", &SELECTIONS).args(["-o", "-"]).succeeds().stdout;
        let (mut marked, mut original) = (graph_json(sandbox.path("marked.sdfgz")), graph_json(&graph));
        assert_eq!(serde_json::from_str::<Value>(&again).unwrap(), marked);
        remove_marks(&mut marked);
        remove_marks(&mut original);
        assert_eq!(marked, original);
    }
}

#[test]
fn a_selection_that_matches_nothing_warns_and_a_wrong_one_writes_nothing() {
    let (sandbox, graph) = (Sandbox::new(), fixture(GRAPHS[0]));
    let warns = |selection| {
        let marked = sandbox.on("instrument", &graph, &["-i", selection, "-o", "-"]).succeeds();
        assert_ne!(marked.stderr.contains("matches nothing"), marked.stdout.contains("_meta_flowprobe"), "{selection}");
        marked.stderr.contains("matches nothing")
    };
    assert_eq!(["timer:map=absent", "timer=absent", "tx:copy,alloc,init=absent"].map(warns), [true; 3]);
    assert_eq!(["timer=exit_*", "timer=copy_*", "timer:copy=*_to_*"].map(warns), [false; 3]);
    sandbox.on("instrument", &graph, &["-i", "timer:mop", "-o", "out"]).fails_saying(&["mop", "map"]);
    sandbox.on("instrument", &graph, &["-o", "out"]).exits_with(2);
    assert!(!sandbox.path("out").exists());
}

#[test]
#[ignore = "needs Python with DaCe"]
fn dace_loads_the_marks_without_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.on("instrument", fixture(GRAPHS[1]), &SELECTIONS).args(["-o", "marked.sdfgz"]).succeeds();
    let code = "import dace, warnings\nwarnings.simplefilter('error')\ngraph = dace.SDFG.from_file('marked.sdfgz')\ngraph.validate()\n\
        print({state.instrument.name for state in graph.states()}, graph.instrument.name)";
    assert_eq!(sandbox.command("python").args(["-c", code]).succeeds().stdout.trim(), "{'Timer'} Timer");
}
