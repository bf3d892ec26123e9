//! `flowprobe run`: arguments in every layout, what is refused, and programs that fail.

use flowprobe::array::Element;
use serde_json::json;

use crate::support::native::{Native, axpy};
use crate::support::{Array, Arrays, BINARY, Finish, Sandbox, assert_close, fixture, read_npz, vector};

fn doubles(arrays: &Arrays, name: &str) -> Vec<f64> {
    arrays[name].values().unwrap()
}

fn axpy_inputs() -> Vec<(&'static str, Array)> {
    vec![
        ("x", vector(&[1.0, 2.0])),
        ("y", vector(&[10.0, 20.0])),
        ("a", Array::scalar(0.5)),
        ("k", Array::scalar(3_i64)),
    ]
}

#[test]
fn python_numbers_narrow_and_sizes_are_inferred_and_calls_repeat() {
    let sandbox = Sandbox::new();
    let graph = axpy().save(&sandbox);
    let once = sandbox.run(&graph, axpy_inputs(), &[]);
    assert_eq!((doubles(&once, "x"), doubles(&once, "y")), (vec![1.0, 2.0], vec![13.5, 24.0]));
    let thrice = sandbox.run(&graph, axpy_inputs(), &["--repeat", "3", "-D", "a=2", "-D", "UNUSED=7"]);
    assert_eq!(doubles(&thrice, "y"), [25.0, 41.0]);
}

#[test]
fn wrong_arguments_are_refused_before_anything_is_built() {
    let sandbox = Sandbox::new();
    let graph = axpy().save(&sandbox);
    let cases = [
        ("z", vector(&[1.0]), "no argument `z`\n  help: it takes x: float64[N], y: float64[N]"),
        ("alpha", Array::scalar(0.5), "no argument or symbol `alpha`"),
        ("x", vector(&[1.0_f32, 2.0]), "`x` is float32[2], but the graph takes float64[N]"),
        ("x", Array::new(&[1, 2], &[1.0, 2.0]), "`x` is float64[1, 2], but the graph takes float64[N]"),
        (
            "y",
            vector(&[1.0; 3]),
            "`y` has shape [3], but the graph takes float64[N], which is [2]\n  help: N = 2 (from the shape of `x`)",
        ),
        ("N", Array::scalar(5), "N = 5 (given)"),
        ("N", Array::scalar(-1), "negative"),
        ("k", Array::scalar(300), "`k` is 300, which is no value of its type int8"),
        ("k", Array::scalar(1.5), "`k` is 1.5"),
        ("a", vector(&[1.0, 2.0]), "`a` is float64[2], but the graph takes float32"),
    ];
    for (name, value, message) in cases {
        let inputs = axpy_inputs().into_iter().chain([(name, value)]);
        sandbox.run_command(&graph, inputs, &[]).env("CXX", "no-such-compiler").fails_saying(&[message]);
    }
    sandbox.on("run", &graph, &[]).fails_saying(&["-D N=VALUE -D k=VALUE"]);
    sandbox.on("run", &graph, &["-D", "N=2", "-D", "k=1", "-D", "n=2"]).fails_saying(&["no argument or symbol `n`"]);
    sandbox.on("run", &graph, &["--args", "native.sdfg"]).fails_saying(&["not an `.npz` file"]);
    sandbox.on("run", &graph, &["-D", "N"]).exits_with(2);
    sandbox.on("run", &graph, &["--repeat", "0"]).exits_with(2);
    assert!(!sandbox.path("out.npz").exists());
}

#[test]
fn arrays_that_are_not_given_depend_only_on_the_seed() {
    let sandbox = Sandbox::new();
    let graph = axpy().save(&sandbox);
    let x = |seed| {
        doubles(&sandbox.run(&graph, [("N", Array::scalar(50)), ("k", Array::scalar(0))], &["--seed", seed]), "x")
    };
    let first = x("1");
    assert!(first.iter().all(|value| *value > 0.0 && *value <= 1.0) && first[0] != first[1]);
    assert_eq!(x("1"), first);
    assert_ne!(x("2"), first);
}

#[test]
fn arrays_reach_the_graph_with_its_own_strides() {
    let sandbox = Sandbox::new();
    let code = "for (int i = 0; i < 8; ++i) _seen[i] = _padded[i];\n_padded[5] = -1;\n_free[S0 + 2 * S1] = -2;";
    let graph = Native::new(code)
        .symbols(&["S0", "S1"])
        .array("seen", "int32", &["8"])
        .argument("padded", "Array", json!({"shape": ["2", "2"], "strides": ["1", "4"], "total_size": "8"}))
        .argument("free", "Array", json!({"shape": ["2", "3"], "strides": ["S0", "S1"], "total_size": "1 + S0 + 2*S1"}))
        .save(&sandbox);
    for strides in [&[][..], &["-D", "S0=1", "-D", "S1=5"], &["-D", "S0=1"]] {
        let inputs =
            [("padded", Array::new(&[2, 2], &[1, 2, 3, 4])), ("free", Array::new(&[2, 3], &[1, 2, 3, 4, 5, 6]))];
        let out = sandbox.run(&graph, inputs, strides);
        assert_eq!(out["seen"], vector(&[1, 3, 0, 0, 2, 4, 0, 0]));
        assert_eq!(out["padded"], Array::new(&[2, 2], &[1, 2, 3, -1]));
        assert_eq!(out["free"], Array::new(&[2, 3], &[1, 2, 3, 4, 5, -2]));
    }
}

#[test]
fn fortran_order_offsets_and_workspaces_give_daces_results() {
    for case in ["driver/copy_layouts", "driver/array_offsets", "driver/lifetime_external"] {
        Sandbox::new().check_case(case, &[], 1e-12);
    }
}

#[test]
fn complex_scalars_records_and_structures_are_passed() {
    let sandbox = Sandbox::new();
    let pair = json!({"type": "struct", "name": "pair", "data": [["index", "int8"], ["value", "float64"]]});
    let members = json!([["count", {"type": "Scalar", "attributes": {"dtype": "int32"}}],
        ["area", {"type": "Array", "attributes": {"dtype": "float64", "shape": ["count"]}}]]);
    let grid = json!({"type": "struct", "name": "grid_t", "data": [["area", {"type": "pointer", "dtype": "float64"}], ["count", "int32"]]});
    let graph = Native::new("_pairs[1].value += _pairs[1].index * _z.imag();\n_grid->area[_grid->count - 1] = 9;")
        .scalar("z", "complex64")
        .argument("pairs", "Array", json!({"dtype": pair, "shape": ["2"]}))
        .argument(
            "grid",
            "Structure",
            json!({"dtype": {"type": "pointer", "dtype": grid}, "shape": ["1"], "name": "grid_t", "members": members}),
        )
        .save(&sandbox);
    // The members are in the other order than the graph's.
    let record = Element::c_struct([("value".to_owned(), Element::Float(8)), ("index".to_owned(), Element::Int(1))]);
    let pairs = [[0; 8], [0; 8], 0.5_f64.to_ne_bytes(), [3, 0, 0, 0, 0, 0, 0, 0]].concat();
    let inputs = [("pairs", Array::from_bytes(record, vec![2], pairs)), ("grid.area", vector(&[1.0, 2.0, 3.0]))];
    let out = sandbox.run(&graph, inputs, &["-D", "z=1+2j"]);
    assert_eq!(out["pairs"].bytes()[24..], 6.5_f64.to_ne_bytes());
    assert_eq!(doubles(&out, "grid.area"), [1.0, 2.0, 9.0]);
}

/// Misbehaves in the way that `HOW` picks.
fn faulty(sandbox: &Sandbox) -> std::path::PathBuf {
    let code = "if (HOW == 1) *(volatile int*)8 = 1;\nif (HOW == 2) exit(0);\nif (HOW == 3) _x[N] = 1;";
    let graph = Native::new(code).symbols(&["HOW", "N"]).array("x", "float64", &["N"]);
    graph.with_code("global_code", "#include <stdlib.h>").with_code("init_code", "if (HOW == 4) abort();").save(sandbox)
}

#[test]
fn a_crash_is_reported_and_leaves_earlier_output_alone() {
    let sandbox = Sandbox::new();
    let graph = faulty(&sandbox);
    sandbox.write("out.npz", "earlier");
    let cases = [
        ("HOW=1", ["crashed during the call", "SIGSEGV"]),
        ("HOW=2", ["ended during the call", "status: 0"]),
        ("HOW=4", ["crashed during init", "SIGABRT"]),
    ];
    for (how, message) in cases {
        sandbox.on("run", &graph, &["-D", how, "-D", "N=4", "--output", "out.npz"]).fails_saying(&message);
    }
    assert_eq!(sandbox.read("out.npz"), "earlier");
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 2);
}

#[test]
#[ignore = "needs AddressSanitizer"]
fn a_sanitizer_sees_past_the_end_of_an_argument_and_is_otherwise_silent() {
    let sandbox = Sandbox::new();
    let graph = faulty(&sandbox);
    let run = |how| {
        let mut command = sandbox.on("run", &graph, &["-D", how, "-D", "N=5"]);
        command.env("CXXFLAGS", "-g -fsanitize=address,undefined -fno-sanitize-recover=all");
        command
    };
    run("HOW=0").succeeds();
    run("HOW=3").fails_saying(&["heap-buffer-overflow", "native.cpp"]);
}

#[test]
fn the_table_holds_only_this_run() {
    let sandbox = Sandbox::new();
    let graph = axpy().save(&sandbox);
    for calls in ["7", "5"] {
        let table = sandbox
            .run_command(&graph, axpy_inputs(), &["-i", "timer:state", "--repeat", calls, "--report", "kept"])
            .succeeds()
            .stdout;
        let row = table.lines().find(|line| line.contains("only")).expect(&table);
        assert!(row.split_whitespace().any(|cell| cell == calls), "{table}");
    }
    assert_eq!(
        flowprobe::report::Report::load(&[sandbox.path("kept")])
            .unwrap()
            .regions
            .iter()
            .map(|region| region.count)
            .max(),
        Some(12)
    );
}

#[test]
#[ignore = "needs Python with NumPy"]
fn files_as_numpy_writes_them_are_read_and_numpy_reads_ours() {
    let sandbox = Sandbox::new();
    let graph = Native::new("_m[1] += _a + _k;").symbols(&["M", "N"]).array("m", "float64", &["M", "N"]);
    let graph = graph.scalar("a", "float32").scalar("k", "int8").save(&sandbox);
    let python = |code: &str| sandbox.command("python").args(["-c", &format!("import numpy as np\n{code}")]).succeeds();
    for (save, form) in
        [("savez", "m"), ("savez_compressed", "np.asfortranarray(m)"), ("savez", "m.astype('>f8').T.copy().T")]
    {
        python(&format!("m = np.arange(6.0).reshape(2, 3)\nnp.{save}('in.npz', m={form}, a=0.25, k=2)"));
        sandbox.on("run", &graph, &["--args", "in.npz", "--output", "out.npz"]).succeeds();
        assert_eq!(
            python("print(np.load('out.npz')['m'].tolist())").stdout.trim(),
            "[[0.0, 3.25, 2.0], [3.0, 4.0, 5.0]]"
        );
    }
    python("np.savez('in.npz', m=None)");
    sandbox.on("run", &graph, &["--args", "in.npz"]).fails_saying(&["`m`", "pickled"]);
}

#[test]
#[ignore = "needs Open MPI, and `unshare` and `ip` to keep it on loopback"]
fn ranks_share_one_build_and_have_their_own_files() {
    let sandbox = Sandbox::new();
    let case = fixture("driver/halo_exchange");
    let mut command = sandbox.mpirun(2);
    command
        .args([BINARY, "run", "-v", "--output", "out.npz", "--args"])
        .arg(case.join("args.{rank}.npz"))
        .arg(case.join("graph.sdfgz"));
    let said = command.env("FLOWPROBE_CACHE", sandbox.path("cache")).succeeds().stderr;
    assert_eq!(said.matches("run-entry.cpp -o").count(), 1, "{said}");
    for rank in 0..2 {
        let expected = read_npz(case.join(format!("expected.{rank}.npz")));
        assert_close(&read_npz(sandbox.path(format!("out.{rank}.npz"))), &expected, 1e-10);
    }
}
