//! Each part of the graph language, compiled and run: saved graphs with DaCe's results, and graphs made here.

use std::sync::Arc;

use flowprobe::ir::{CallbackType, Data, DataKind, Expr, Lifetime, NodeKind, Schedule, Storage, parse_expression};
use flowprobe::{GraphBuilder, Type};
use serde_json::json;

use crate::support::made::{SUM, run, run_from_host, save, values};
use crate::support::{Array, Finish, Sandbox, graph_json, vector};

/// A test for each folder of `fixtures/language` that is named.
macro_rules! saved_cases {
    ($($case:ident)*) => {$(
        #[test]
        fn $case() {
            Sandbox::new().check_case(concat!("language/", stringify!($case)), &[], 1e-6);
        }
    )*};
}

saved_cases! {
    array_offsets casts constants copy_in_map copy_layouts dtypes_integer interstate_reads lifetime_long
    loop_sized_transient map_dynamic_range memlet_dynamic negative_floordiv nested_symbol_mapping reference_set
    struct_elements symbolic_functions tasklet_state_fields tasklet_statements vector_types view_reinterpret wcr_custom
    softmax_rows_opt spmv_csr stream_staging v1_nested_offset_squeezed v1_tasklet_edges
}

fn doubles(size: &str) -> Data {
    Data::array(Type::Float64, vec![parse_expression(size).unwrap()])
}

#[test]
fn a_host_passes_a_structure_and_an_array_of_arrays() {
    let mut graph = GraphBuilder::new("members");
    let members =
        [("count", Data::scalar(Type::Int8)), ("depth", doubles("3")), ("scale", Data::scalar(Type::Float32))];
    graph.structure("grid", "Grid", &members);
    graph.array("rows", Type::Float64.pointer(), "2").kind = DataKind::Containers(Arc::new(doubles("3")));
    graph.view("second", Type::Float64, "3", "rows[1]");
    graph.state("scale", |state| {
        let inputs = [("depth", "grid.depth[i]"), ("scale", "grid.scale")];
        state.mapped_tasklet("scale", "i=0:3", &inputs, "out = depth * scale", &[("out", "second[i]")]);
        state.tasklet("count", "new = old + 1").input("old", "grid.count").output("new", "grid.count");
    });
    let host = r#"#include <cstdio>
        struct Grid { signed char count; double* depth; float scale; };
        extern "C" void* __dace_init_members();
        extern "C" void __program_members(void*, Grid*, double**);
        int main() {
          double depth[] = {1, 2, 3}, first[3] = {}, second[3] = {}, *rows[] = {first, second};
          Grid grid{6, depth, 0.5f};
          __program_members(__dace_init_members(), &grid, rows);
          std::printf("%d %g %g %g %g", grid.count, first[0], second[0], second[1], second[2]);
        }"#;
    assert_eq!(run_from_host(&Sandbox::new(), graph, host, "-O1"), "7 0 0.5 1 1.5");
}

#[test]
fn a_tasklet_calls_back_into_the_host() {
    let mut graph = GraphBuilder::new("calls");
    let callback = |parameters, result| Type::Callback(Arc::new(CallbackType { parameters, result }));
    graph.symbol("report", callback(vec![Type::Float64.pointer(), Type::Int32], Type::Void));
    graph.symbol("scale", callback(vec![Type::Float64], Type::Float64));
    graph.array("x", Type::Float64, "3");
    graph.state("call", |state| {
        state.mapped_tasklet("scale", "i=0:3", &[("old", "x[i]")], "new = scale(old) + 1", &[("new", "x[i]")]);
        state.tasklet("report", "report(all, 3)").input("all", "x");
    });
    let host = r#"#include <cstdio>
        #include "calls.h"
        void report(double* x, int32_t count) { while (count--) std::printf("%g ", *x++); }
        double scale(double x) { return 10 * x; }
        int main() {
          double x[] = {1, 2, 3};
          __program_calls(__dace_init_calls(report, scale), x, report, scale);
        }"#;
    assert_eq!(run_from_host(&Sandbox::new(), graph, host, "-O1"), "11 21 31 ");
}

#[test]
fn external_transients_live_in_the_hosts_workspace() {
    let mut graph = GraphBuilder::new("borrowed");
    graph.array("x", Type::Float64, "N");
    for (name, dtype) in [("bytes", Type::Int8), ("halves", Type::Float64)] {
        let data = graph.transient(name, dtype, "N");
        (data.lifetime, data.storage) = (Lifetime::External, Storage::Heap);
    }
    graph.state("use", |state| {
        let outputs = [("byte", "bytes[i]"), ("half", "halves[i]")];
        state.mapped_tasklet("split", "i=0:N", &[("a", "x[i]")], "byte = i\nhalf = a / 2", &outputs);
        state.mapped_tasklet("join", "i=0:N", &outputs, "a = half + byte", &[("a", "x[i]")]);
    });
    let host = r#"#include <cstdio>
        #include <cstring>
        #include "borrowed.h"
        int main() {
          double x[] = {2, 6, 10}, last_half = 5;
          alignas(64) static char memory[1024];
          borrowed_state_t* state = __dace_init_borrowed(3);
          __program_borrowed(state, x, 3);
          std::printf("%s\n", flowprobe_last_error_borrowed());
          size_t size = __dace_get_external_memory_size_CPU_Heap(state, 3);
          std::memset(memory, 1, sizeof memory);
          __dace_set_external_memory_CPU_Heap(state, memory, 3);
          __program_borrowed(state, x, 3);
          char* found = static_cast<char*>(memmem(memory, size, &last_half, 8));
          bool aligned = found && (found - memory) % 8 == 0, within = size >= 27 && size < 512 && memory[size] == 1;
          std::printf("%g %g %g %d %d", x[0], x[1], x[2], aligned, within);
        }"#;
    let printed = run_from_host(&Sandbox::new(), graph, host, "-O1");
    assert!(printed.contains("no workspace was set") && printed.ends_with("\n1 4 7 1 1"), "{printed}");
}

#[test]
fn a_nested_graph_is_read_from_a_file_of_its_own() {
    let (sandbox, mut graph) = (Sandbox::new(), GraphBuilder::new("outer"));
    graph.array("x", Type::Float64, "N");
    graph.state("call", |state| {
        let call = state.nested("inner", |inner| {
            inner.state("double", |state| {
                state.mapped_tasklet("double", "i=1:N", &[("a", "y[i]")], "b = 2 * a", &[("b", "y[i]")]);
            });
        });
        call.input("y", "x[1:N]").output("y", "x[1:N]");
    });
    let mut json = graph_json(save(&sandbox, graph));
    let node = &mut json["nodes"][0]["nodes"][0]["attributes"];
    let inner = node["sdfg"].take();
    node["ext_sdfg_path"] = "parts/inner.sdfg".into();
    let outer = sandbox.write("graphs/outer.sdfg", json.to_string());
    sandbox.on("check", &outer, &[]).fails_saying(&["parts/inner.sdfg", "no such file"]);
    sandbox.write("graphs/parts/inner.sdfg", inner.to_string());
    let out = sandbox.run(outer, [("x", vector(&[1.0, 2.0, 3.0]))], &[]);
    assert_eq!(values::<f64>(&out, "x"), [1.0, 4.0, 6.0]);
}

#[test]
fn half_precision_rounds_to_even_and_sums_atomically() {
    let mut graph = GraphBuilder::new("halves");
    graph.array("x", Type::Float64, "4");
    graph.array("rounded", Type::Float16, "4");
    graph.array("counts", Type::Float64, "2");
    graph.transient("bins", Type::Float16, "2");
    graph.state("use", |state| {
        state.mapped_tasklet("round", "i=0:4", &[("a", "x[i]")], "b = dace.float16(a)", &[("b", "rounded[i]")]);
        let count = state.zeroed("bins").map("count", "i=0:4000", |each| {
            each.tasklet("one", "b = 1").output("b", "bins[i % 2]").resolve(SUM);
        });
        if let NodeKind::Map(map) = &mut count.node().kind {
            map.omp_threads = 2;
        }
        state.mapped_tasklet("widen", "i=0:2", &[("a", "bins[i]")], "b = a", &[("b", "counts[i]")]);
    });
    let out = run(graph, [("x", vector(&[2049.0, 2051.0, 1e5, 6e-8]))]);
    let bits: Vec<u16> = out["rounded"].bytes().chunks(2).map(|pair| u16::from_ne_bytes([pair[0], pair[1]])).collect();
    assert_eq!((out["rounded"].element().size(), bits), (2, vec![0x6800, 0x6802, 0x7c00, 0x0001]));
    assert_eq!(values::<f64>(&out, "counts"), [2000.0, 2000.0]);
}

#[test]
fn each_thread_has_its_own_thread_local_array() {
    let mut graph = GraphBuilder::new("private");
    graph.array("sums", Type::Int64, "N");
    let scratch = graph.transient("scratch", Type::Int64, "M");
    (scratch.storage, scratch.lifetime) = (Storage::ThreadLocal, Lifetime::Sdfg);
    graph.state("use", |state| {
        let rows = state.map("rows", "i=0:N", |row| {
            row.local("scratch");
            row.mapped_tasklet("fill", "j=0:M", &[], "out = i", &[("out", "scratch[j]")]);
            row.reduce("sum", "scratch", "sums[i]", SUM).property("identity", "0");
        });
        rows.schedule(Schedule::Multicore);
    });
    let out = run(graph, [("N", Array::scalar(20_000)), ("M", Array::scalar(200))]);
    assert!(values::<i64>(&out, "sums") == (0..20_000).map(|row| 200 * row).collect::<Vec<_>>());
}

#[test]
fn an_array_of_streams_keeps_its_queues_apart() {
    let mut graph = GraphBuilder::new("queues");
    graph.array("sums", Type::Int64, "3");
    graph.stream("lanes", Type::Int64, "3");
    graph.state("push", |state| {
        state.mapped_tasklet("deal", "i=0:N", &[], "out = i", &[("out", "lanes[i % 3]")]);
    });
    graph.for_range("each", "k=0:3", |body| {
        body.state("pop", |state| {
            state.consume("drain", "lanes[k]", |each| {
                each.tasklet("add", "out = item").input("item", "lanes[k]").output("out", "sums[k]").resolve(SUM);
            });
        });
    });
    let out = run(graph, [("N", Array::scalar(90_000)), ("sums", vector(&[0_i64; 3]))]);
    assert_eq!(values::<i64>(&out, "sums"), [0, 1, 2].map(|lane| (lane..90_000).step_by(3).sum::<i64>()));
}

#[test]
fn a_consume_scope_takes_chunks_until_its_condition_holds() {
    let mut graph = GraphBuilder::new("chunks");
    graph.array("items", Type::Int32, "10");
    graph.array("seen", Type::Int32, "2");
    graph.array("rest", Type::Int32, "4");
    graph.stream("queue", Type::Int32, "1");
    graph.state("push", |state| _ = state.copy("items", "queue"));
    graph.state("take", |state| {
        let scope = state.consume("take", "queue", |each| {
            let code = "sum = 0\nfor k in range(__dace_take_numelems):\n    sum += chunk[k]\ntotal = sum\ncalls = 1";
            let tasklet = each.tasklet("add", code).input("chunk", "queue[0:4]");
            tasklet.output("total", "seen[0]").resolve(SUM).output("calls", "seen[1]").resolve(SUM);
        });
        if let NodeKind::Consume(consume) = &mut scope.node().kind {
            (consume.chunk, consume.condition) = (4, Some(parse_expression("seen[0] > 20").unwrap()));
        }
    });
    graph.state("drain", |state| _ = state.copy("queue", "rest"));
    let items: Vec<i32> = (1..=10).collect();
    let out = run(graph, [("items", vector(&items)), ("seen", vector(&[0, 0])), ("rest", vector(&[0; 4]))]);
    assert_eq!((values::<i32>(&out, "seen"), values::<i32>(&out, "rest")), (vec![36, 2], vec![9, 10, 0, 0]));
}

#[test]
fn the_builder_keeps_operations_in_the_order_given() {
    let mut graph = GraphBuilder::new("ordered");
    graph.array("a", Type::Float64, "2, 2");
    graph.array("b", Type::Float64, "2, 2");
    graph.constant("STEP", Type::Float64, Expr::Float(100.0));
    graph.transient("old", Type::Float64, "2, 2");
    graph.view("flat", Type::Float64, "4", "a");
    graph.reference("row", Type::Float64, "2");
    graph.state("all", |state| {
        state.copy("a", "old");
        state.mapped_tasklet("overwrite", "i=0:4", &[], "out = i", &[("out", "flat[i]")]);
        state.matmul("product", "old", "a", "b");
        state.copy("old[::-1, 0]", "a[0, :]");
        state.set_reference("row", "b[1, :]");
        state.tasklet("bump", "new = x + STEP").input("x", "row[1]").output("new", "row[1]");
        state.copy("b[1, 1]", "a[1, 1]");
    });
    let out = run(graph, [("a", Array::new(&[2, 2], &[1.0, 2.0, 3.0, 4.0]))]);
    assert_eq!(values::<f64>(&out, "b"), [4.0, 7.0, 8.0, 115.0]);
    assert_eq!(values::<f64>(&out, "a"), [3.0, 1.0, 2.0, 115.0]);
}

#[test]
fn an_edge_rounds_a_real_number_upwards() {
    let mut graph = GraphBuilder::new("rounding");
    graph.scalar("x", Type::Float64);
    graph.array("y", Type::Float64, "1");
    graph.assign("up", "ceil(x)");
    graph.state("store", |state| _ = state.tasklet("store", "b = up").output("b", "y[0]"));
    assert_eq!(values::<f64>(&run(graph, [("x", Array::scalar(0.25))]), "y"), [1.0]);
}

#[test]
fn half_precision_has_numeric_limits() {
    let mut graph = GraphBuilder::new("limits");
    graph.array("y", Type::Float64, "4");
    graph.state("ask", |state| {
        for (slot, limit) in ["max", "lowest", "min", "epsilon"].iter().enumerate() {
            let code = format!("b = float(std::numeric_limits<dace::float16>::{limit}());");
            state.cpp_tasklet("ask", &code).output("b", &format!("y[{slot}]"));
        }
    });
    assert_eq!(values::<f64>(&run(graph, []), "y"), [65504.0, -65504.0, 2_f64.powi(-14), 2_f64.powi(-10)]);
}

#[test]
fn a_vector_is_resolved_into_one_number_lane_by_lane() {
    let (mut graph, quad) = (GraphBuilder::new("lanes"), Type::Vector(Arc::new(Type::Float64), 4));
    graph.array("x", quad.clone(), "1");
    graph.array("y", Type::Float64, "4");
    graph.state("add", |state| {
        state.tasklet("add", "b = a + a").input("a", "x[0]").output("b", "y[1]").typed(quad).resolve(SUM);
    });
    let out = run(graph, [("x", Array::new(&[1, 4], &[0.0, 1.0, 2.0, 3.0])), ("y", vector(&[1.0; 4]))]);
    assert_eq!(values::<f64>(&out, "y"), [1.0, 13.0, 1.0, 1.0]);
}

#[test]
fn a_chained_assignment_copies_or_fetches_what_a_sum_held() {
    let mut graph = GraphBuilder::new("chained");
    for (name, size) in [("copies", "2"), ("counter", "1"), ("tickets", "N")] {
        graph.array(name, Type::Int64, size);
    }
    graph.state("chain", |state| {
        state.tasklet("both", "a = b = c = 7\nb += c").output("a", "copies[0]").output("b", "copies[1]");
        state.map("draw", "i=0:N", |each| {
            let draw = each.tasklet("draw", "ticket = count = 1").output("ticket", "tickets[i]");
            draw.output("count", "counter[0]").resolve(SUM).dynamic();
        });
    });
    let out = run(graph, [("counter", vector(&[0_i64])), ("N", Array::scalar(50_000))]);
    let mut tickets = values::<i64>(&out, "tickets");
    tickets.sort_unstable();
    assert_eq!((values::<i64>(&out, "copies"), values::<i64>(&out, "counter")), (vec![7, 14], vec![50_000]));
    assert!(tickets.into_iter().eq(0..50_000));
}

#[test]
fn a_tiled_range_takes_several_neighbours_at_each_step() {
    let (sandbox, mut graph) = (Sandbox::new(), GraphBuilder::new("tiles"));
    graph.array("x", Type::Int32, "12");
    graph.array("y", Type::Int32, "6");
    graph.state("gather", |state| _ = state.copy("x[1:7]", "y"));
    let mut file = graph_json(save(&sandbox, graph));
    let memlet = &mut file["nodes"][0]["edges"][0]["attributes"]["data"]["attributes"];
    for key in ["subset", "src_subset"] {
        memlet[key] = json!({"type": "Range", "ranges": [{"start": "1", "end": "9", "step": "4", "tile": "2"}]});
    }
    let out = sandbox.run(sandbox.write("tiled.sdfg", file.to_string()), [("x", vector(&Vec::from_iter(0..12)))], &[]);
    assert_eq!(values::<i32>(&out, "y"), [1, 2, 5, 6, 9, 10]);
}

#[test]
fn a_jump_closes_inner_probes_before_outer_ones() {
    let (sandbox, mut graph) = (Sandbox::new(), GraphBuilder::new("jumps"));
    graph.for_range("steps", "k=0:3", |body| {
        body.conditional("outer", |outer| {
            outer.when("k >= 0", |taken| {
                taken.conditional("inner", |inner| {
                    inner.when("k == 0", |first| _ = first.continue_loop());
                    inner.when("k == 1", |second| _ = second.break_loop());
                });
            });
        });
    });
    graph.conditional("outer_end", |outer| {
        outer.when("1 > 0", |taken| {
            _ = taken.conditional("inner_end", |inner| _ = inner.when("1 > 0", |end| _ = end.return_early()))
        });
    });
    let text = "name = 'text'\nincludes = ['stdio.h']\nopen = 'printf(\"(\");'\nclose = 'printf(\")\");'";
    let object = "name = 'object'\nincludes = ['stdio.h']\n\
        open = 'printf(\"[\"); struct ${local}_t { ~${local}_t() { printf(\"]\"); } } ${local};'";
    sandbox.write("text.toml", text);
    sandbox.write("object.toml", object);
    let providers = ["--provider", "text.toml", "--provider", "object.toml"];
    let mut command = sandbox.on("run", save(&sandbox, graph), &providers);
    let printed =
        command.args(["-i", "text:region=outer*", "-i", "text:region=inner*", "-i", "object:region"]).succeeds();
    assert_eq!(printed.stdout, "[([([])])([([])])]([([])])");
}
