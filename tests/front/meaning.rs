//! Corners of what a graph means that DaCe's own tests depend on. The graphs of `fixtures/meaning` are as DaCe saves them.

use flowprobe::{GraphBuilder, Type};

use crate::support::made::{run, values};
use crate::support::{Array, Arrays, Sandbox, fixture, vector};

/// Every array after one call of a saved graph. Those that are not given start with seeded values.
fn run_saved<const N: usize>(name: &str, inputs: [(&str, Array); N]) -> Arrays {
    Sandbox::new().run(fixture(&format!("meaning/{name}.sdfgz")), inputs, &[])
}

#[test]
fn an_assignment_rounds_as_it_was_written() {
    let mut graph = GraphBuilder::new("rounding");
    graph.scalar("x", Type::Float64);
    graph.array("y", Type::Float64, "1");
    graph.assign("up", "ceil(x)");
    graph.state("store", |state| _ = state.tasklet("store", "b = up").output("b", "y[0]"));
    let out = run(graph, [("x", Array::scalar(0.25)), ("y", vector(&[0.0]))]);
    assert_eq!(values::<f64>(&out, "y"), [1.0]);
}

/// Each of three threads counts itself. Then they share two maps, of which the second reads what others wrote.
#[test]
fn each_thread_runs_a_persistent_map_once_and_shares_the_maps_in_it() {
    let sizes = [("threads", 4), ("first", 100), ("second", 100)];
    let out = run_saved("team", sizes.map(|(name, size)| (name, vector(&vec![0_i64; size]))));
    assert_eq!(values::<i64>(&out, "threads"), [1, 1, 1, 0]);
    assert_eq!(values::<i64>(&out, "first"), Vec::from_iter(0..100));
    assert_eq!(values::<i64>(&out, "second"), Vec::from_iter((0..100).rev()));
}

#[test]
fn half_precision_has_numeric_limits() {
    let mut graph = GraphBuilder::new("limits");
    graph.array("y", Type::Float64, "4");
    graph.state("ask", |state| {
        for (index, limit) in ["max", "lowest", "min", "epsilon"].into_iter().enumerate() {
            let code = format!("b = float(std::numeric_limits<dace::float16>::{limit}());");
            state.cpp_tasklet(limit, &code).output("b", &format!("y[{index}]"));
        }
    });
    let out = run(graph, [("y", vector(&[0.0; 4]))]);
    assert_eq!(values::<f64>(&out, "y"), [65504.0, -65504.0, 1.0 / 16384.0, 1.0 / 1024.0]);
}

/// The four lanes of `x + x` are added to `y[1]`.
#[test]
fn a_vector_is_resolved_into_one_number_lane_by_lane() {
    let out = run_saved("lanes", [("x", Array::new(&[1, 4], &[0.0, 1.0, 2.0, 3.0])), ("y", vector(&[1.0; 4]))]);
    assert_eq!(values::<f64>(&out, "y"), [1.0, 13.0, 1.0, 1.0]);
}

/// Each iteration pushes `10 + i`, through an array with room for eight, to the stream behind `y`.
#[test]
fn an_array_between_streams_passes_on_only_what_it_got() {
    let mut got = values::<i64>(&run_saved("staged", [("y", vector(&[0_i64; 5]))]), "y");
    got.sort_unstable();
    assert_eq!(got, [10, 11, 12, 13, 14]);
}

#[test]
fn dace_s_expansion_of_a_fourier_transform_gives_the_transform() {
    let out = run_saved("fourier", []);
    let [x, got] = ["x", "__return"].map(|name| out[name].numbers().map(|number| number.parts()).collect::<Vec<_>>());
    assert!(got.len() == 6 && x.iter().any(|(_, im)| *im != 0.0));
    for (k, (re, im)) in (0..).zip(got) {
        let term = |(n, (re, im)): (i32, &(f64, f64))| {
            let (sin, cos) = (-std::f64::consts::TAU * f64::from(k * n) / 6.0).sin_cos();
            (re * cos - im * sin, re * sin + im * cos)
        };
        let want = (0..).zip(&x).map(term).fold((0.0, 0.0), |sum, term| (sum.0 + term.0, sum.1 + term.1));
        assert!((re - want.0).hypot(im - want.1) < 1e-12, "element {k} is {re} + {im}i, not {want:?}");
    }
}
