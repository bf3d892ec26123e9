//! Graphs for which DaCe is known to compute a wrong result, or code that does not compile.

use flowprobe::ir::builder::{RegionBuilder, ScopeBuilder};
use flowprobe::ir::{Lifetime, Schedule};
use flowprobe::{GraphBuilder, Type};

use crate::support::made::{SUM, run, run_from_host, save, values};
use crate::support::{Array, Finish, Sandbox, vector};

/// Enough iterations for a team of threads, and for a lost update to show.
const MANY: i32 = 400_000;

fn fill(region: &mut RegionBuilder, label: &str, array: &str, size: &str, value: &str) {
    region.state(label, |state| {
        let (range, code) = (format!("i=0:{size}"), format!("out = {value}"));
        state.mapped_tasklet(label, &range, &[], &code, &[("out", &format!("{array}[i]"))]);
    });
}

/// Adds up `size` elements of `array` in `total[0]`.
fn add_up(state: &mut ScopeBuilder, array: &str, size: &str) {
    state.map("add_up", &format!("i=0:{size}"), |each| {
        each.tasklet("add", "out = x").input("x", &format!("{array}[i]")).output("out", "total[0]").resolve(SUM);
    });
}

fn with_total(name: &str) -> GraphBuilder {
    let mut graph = GraphBuilder::new(name);
    graph.array("total", Type::Int64, "1");
    graph
}

/// `total[0]` after a call with each of `sizes` as `N`.
fn totals(graph: GraphBuilder, sizes: &[i32]) -> Vec<i64> {
    let sandbox = Sandbox::new();
    let file = save(&sandbox, graph);
    let call = |size: &i32| sandbox.run(&file, [("total", vector(&[0_i64])), ("N", Array::scalar(*size))], &[]);
    sizes.iter().map(|size| values::<i64>(&call(size), "total")[0]).collect()
}

#[test]
fn an_array_is_allocated_once_a_branch_has_set_its_size() {
    let mut graph = with_total("sized_in_branch");
    graph.transient("buffer", Type::Int64, "size");
    graph.conditional("choose", |choice| {
        choice.when("N > 5", |large| large.assign("size", "1000 * N"));
        choice.otherwise(|small| small.assign("size", "3"));
    });
    fill(&mut graph, "count", "buffer", "size", "i");
    graph.state("sum", |state| add_up(state, "buffer", "size"));
    assert_eq!(totals(graph, &[1, 100]), [3, 99_999 * 50_000]);
}

#[test]
fn an_array_written_in_two_branches_lives_until_its_last_use() {
    let mut graph = with_total("written_in_branches");
    graph.transient("buffer", Type::Int64, "size");
    graph.transient("other", Type::Int64, "size");
    graph.assign("size", "2 * N");
    graph.conditional("choose", |choice| {
        choice.when("N > 500", |large| fill(large, "twos", "buffer", "size", "2"));
        choice.otherwise(|small| fill(small, "threes", "buffer", "size", "3"));
    });
    fill(&mut graph, "scribble", "other", "size", "-1");
    graph.state("sum", |state| add_up(state, "buffer", "size"));
    assert_eq!(totals(graph, &[100, 1000]), [600, 4000]);
}

#[test]
fn an_array_hoisted_out_of_a_nested_graph_reaches_it() {
    let mut graph = with_total("hoisted");
    graph.for_range("twice", "round=0:2", |body| {
        for (name, lifetime) in
            [("whole", Lifetime::Sdfg), ("global", Lifetime::Global), ("persistent", Lifetime::Persistent)]
        {
            let innermost = |inner: &mut GraphBuilder| {
                inner.transient("buffer", Type::Int64, "M").lifetime = lifetime;
                fill(inner, "count", "buffer", "M", "i");
                inner.state("sum", |state| add_up(state, "buffer", "M"));
            };
            let middle = |middle: &mut GraphBuilder| {
                middle.state("call", |state| {
                    state.nested("inner", innermost).output("total", "total").resolve(SUM).symbol("M", "N + 1");
                });
            };
            body.state(name, |state| _ = state.nested(name, middle).output("total", "total").resolve(SUM));
        }
    });
    assert_eq!(totals(graph, &[1000]), [6 * 500_500]);
}

#[test]
fn accumulating_writes_that_collide_lose_nothing() {
    let mut graph = GraphBuilder::new("colliding");
    for name in ["pairs", "mirrored", "viewed"] {
        graph.array(name, Type::Int64, "N + 1");
    }
    graph.view("window", Type::Int64, "4", "viewed[1:5]");
    // The threads start at opposite ends of what they share, so they have to meet.
    graph.for_range("repeat", "round=0:8", |body| {
        body.state("add", |state| {
            for targets in [["pairs[i]", "pairs[i + 1]"], ["mirrored[i]", "mirrored[N - i]"]] {
                state.map("two_writes", "i=0:N", |each| {
                    let tasklet = each.tasklet("ones", "a = 1\nb = 1");
                    tasklet.output("a", targets[0]).resolve(SUM).output("b", targets[1]).resolve(SUM);
                });
            }
            state.map("through_view", "i=0:N", |each| {
                each.tasklet("one", "a = 1").output("a", "window[i % 4]").resolve(SUM);
            });
        });
    });
    let zeros = || vector(&vec![0_i64; MANY as usize + 1]);
    let out = run(graph, [("pairs", zeros()), ("mirrored", zeros()), ("viewed", zeros())]);
    let mut twice_but_at_the_ends = vec![16_i64; MANY as usize + 1];
    (twice_but_at_the_ends[0], twice_but_at_the_ends[MANY as usize]) = (8, 8);
    assert!(values::<i64>(&out, "pairs") == twice_but_at_the_ends);
    assert!(values::<i64>(&out, "mirrored") == twice_but_at_the_ends);
    let quarter = 2 * i64::from(MANY);
    assert_eq!(values::<i64>(&out, "viewed")[..6], [0, quarter, quarter, quarter, quarter, 0]);
}

#[test]
fn a_complex_scalar_arrives_and_a_complex_sum_is_atomic() {
    let mut graph = GraphBuilder::new("complex_sum");
    graph.scalar("z", Type::Complex128);
    graph.array("bins", Type::Complex128, "3");
    graph.state("add", |state| {
        let map = state.map("spread", "i=0:N", |each| {
            each.tasklet("add", "out = value").input("value", "z").output("out", "bins[i % 3]").resolve(SUM);
        });
        map.schedule(Schedule::Multicore);
    });
    let host = r#"#include <complex>
        #include <cstdio>
        using Complex = std::complex<double>;
        extern "C" void* __dace_init_complex_sum(int);
        extern "C" void __program_complex_sum(void*, Complex* bins, int N, Complex z);
        int main() {
          Complex bins[3];
          __program_complex_sum(__dace_init_complex_sum(600000), bins, 600000, {1.5, -2});
          for (Complex bin : bins) std::printf("%g %g, ", bin.real(), bin.imag());
        }"#;
    assert_eq!(run_from_host(&Sandbox::new(), graph, host, "-O1"), "300000 -400000, ".repeat(3));
}

/// A state that appends `digit` to the decimal digits of `total[0]`.
fn append(region: &mut RegionBuilder, label: &str, digit: &str) {
    region.state(label, |state| {
        state.tasklet(label, &format!("b = 10 * a + {digit}")).input("a", "total[0]").output("b", "total[0]");
    });
}

#[test]
fn a_state_that_loops_to_itself_runs_its_last_iteration() {
    let mut graph = with_total("self_loop");
    graph.state("start", |_| {});
    append(&mut graph, "again", "k");
    graph.state("end", |_| {});
    graph.edge("start", "again").assign("k", "1");
    graph.edge("again", "again").when("k < N").assign("k", "k + 1");
    graph.edge("again", "end").when("k >= N");
    assert_eq!(totals(graph, &[0, 4]), [1, 1234]);
}

#[test]
fn a_cycle_is_entered_at_either_of_its_two_entries() {
    let mut graph = with_total("irreducible");
    graph.state("start", |_| {});
    append(&mut graph, "one", "1");
    append(&mut graph, "two", "2");
    graph.edge("start", "one").when("N % 2 == 1").assign("left", "N");
    graph.edge("start", "two").when("N % 2 == 0").assign("left", "N");
    graph.edge("one", "two").when("left > 1").assign("left", "left - 1");
    graph.edge("two", "one").when("left > 1").assign("left", "left - 1");
    assert_eq!(totals(graph, &[3, 4]), [121, 2121]);
}

#[test]
fn names_that_mean_something_in_cpp_are_just_names() {
    let mut graph = GraphBuilder::new("template");
    graph.array("new", Type::Float64, "limit");
    graph.array("double", Type::Float64, "limit");
    graph.scalar("errno", Type::Float64);
    graph.transient("trace", Type::Float64, "limit");
    graph.for_range("switch", "int=1:2", |body| {
        body.state("default", |state| {
            let (inputs, code) = ([("this", "new[auto]"), ("fp", "errno")], "std = this * fp\ndelete = std + int");
            state.mapped_tasklet("operator", "auto=0:limit", &inputs, code, &[("delete", "trace[auto]")]);
            state.copy("trace", "double");
        });
    });
    let out = run(graph, [("new", vector(&[1.0, 2.0])), ("errno", Array::scalar(10.0))]);
    assert_eq!(values::<f64>(&out, "double"), [11.0, 21.0]);
}

#[test]
fn a_power_of_two_is_an_index_and_a_size() {
    let mut graph = with_total("powers");
    graph.transient("buffer", Type::Int64, "2**N + 1");
    fill(&mut graph, "count", "buffer", "2**N + 1", "i");
    graph.state("pick", |state| {
        state.map("powers", "k=0:N+1", |each| {
            each.tasklet("add", "out = x").input("x", "buffer[2**k]").output("out", "total[0]").resolve(SUM);
        });
    });
    assert_eq!(totals(graph, &[0, 10]), [1, 2047]);
}

#[test]
fn an_array_is_copied_to_a_stream_in_order() {
    let mut graph = GraphBuilder::new("through_stream");
    graph.array("from", Type::Int32, "2, 4");
    graph.array("to", Type::Int32, "5");
    graph.stream("queue", Type::Int32, "1");
    graph.state("push", |state| _ = state.copy("from[:, 1::2]", "queue[0]"));
    graph.state("drain", |state| _ = state.copy("queue[0]", "to"));
    let out = run(graph, [("from", Array::new(&[2, 4], &[0, 1, 2, 3, 4, 5, 6, 7])), ("to", vector(&[-1; 5]))]);
    assert_eq!(values::<i32>(&out, "to"), [1, 3, 5, 7, -1]);
}

#[test]
fn builds_that_share_a_folder_each_leave_a_whole_library() {
    let (sandbox, mut graph) = (Sandbox::new(), with_total("shared_folder"));
    append(&mut graph, "only", "7");
    let file = save(&sandbox, graph);
    sandbox.write(
        "host.cpp",
        r#"#include <cstdint>
        #include <dlfcn.h>
        int main() {
          void* library = dlopen("out/libshared_folder.so", RTLD_NOW);
          if (!library) return 1;
          int64_t total = 4;
          void* state = reinterpret_cast<void* (*)()>(dlsym(library, "__dace_init_shared_folder"))();
          reinterpret_cast<void (*)(void*, int64_t*)>(dlsym(library, "__program_shared_folder"))(state, &total);
          return total;
        }"#,
    );
    sandbox.command("c++").args(["host.cpp", "-o", "host", "-ldl"]).succeeds();
    let build_and_load = || {
        for _ in 0..3 {
            sandbox.on("build", &file, &["-o", "out"]).succeeds();
            sandbox.command(sandbox.path("host")).exits_with(47);
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(build_and_load)));
}
