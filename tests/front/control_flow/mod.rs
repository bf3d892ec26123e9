//! Random control flow with random marks. The ranges have to be balanced on every way out, and both they and the
//! results have to be what an interpreter of the same program finds.
//!
//! `FLOWPROBE_TEST_SEEDS=FIRST..END` tries other batches of programs than the usual one.

mod build;
mod interpret;
mod program;

use flowprobe::{GraphBuilder, Type};
use interpret::Trace;
use program::{Block, Generator};

use crate::support::Sandbox;
use crate::support::made::run_from_host;

const PROGRAMS: usize = 24;
const INPUTS: i64 = 12;

/// Prints each range, and stops the program if a thread closes one that it did not open.
const NVTX: &str = r#"#pragma once
#include <atomic>
#include <cstdio>
#include <cstdlib>
inline thread_local int own_ranges;
inline std::atomic<int> all_ranges;
inline int nvtxRangePushA(const char* name) { std::printf("+%s ", name); ++all_ranges; return own_ranges++; }
inline int nvtxRangePop() { std::printf("- "); --all_ranges; if (own_ranges == 0) std::abort(); return --own_ranges; }
"#;

/// Prints a line for each call: its ranges, and then the result and whether it failed.
fn host() -> String {
    format!(
        r#"#include <nvtx3/nvToolsExt.h>
#include "batch.h"
int main() {{
  for (int program = 0; program < {PROGRAMS}; ++program)
    for (int input = 0; input < {INPUTS}; ++input) {{
      int64_t hash = input;
      batch_state_t* state = __dace_init_batch(program);
      std::printf("| ");
      __program_batch(state, &hash, program);
      std::printf("| %ld %s |", long(hash), flowprobe_last_error_batch() ? "true" : "false");
      __dace_exit_batch(state);
      std::printf("\n");
      if (all_ranges != 0) return 1;
    }}
}}"#
    )
}

/// One graph that runs the program with the number `WHICH`.
fn batch(programs: &[Vec<Block>], marked: bool) -> GraphBuilder {
    let mut graph = GraphBuilder::new("batch");
    graph.array("hash", Type::Int64, "1");
    graph.support().global = "#include <stdexcept>".into();
    graph.conditional("choose", |choice| {
        for (number, program) in programs.iter().enumerate() {
            choice.when(&format!("WHICH == {number}"), |region| build::blocks(region, program, marked));
        }
    });
    if marked {
        graph.instrument("tx");
    }
    graph
}

fn check_batch(seed: u64) -> Vec<Trace> {
    let mut generator = Generator::new(seed);
    let programs: Vec<_> = (0..PROGRAMS).map(|_| generator.program()).collect();
    let calls = || (0..PROGRAMS).flat_map(|number| (0..INPUTS).map(move |input| (number, input)));
    let traces: Vec<Trace> = calls().map(|(number, input)| Trace::of(&programs[number], input)).collect();
    let sandbox = Sandbox::new();
    sandbox.write("nvtx3/nvToolsExt.h", NVTX);
    for marked in [false, true] {
        let printed = run_from_host(&sandbox, batch(&programs, marked), &host(), "-O0");
        assert_eq!(printed.lines().count(), traces.len());
        for ((line, trace), (number, input)) in printed.lines().zip(&traces).zip(calls()) {
            let ranges = if marked { format!("+sdfg_batch {}- ", trace.ranges) } else { String::new() };
            let expected = format!("| {ranges}| {} {} |", trace.hash, trace.threw);
            let call = &line[line.find('|').unwrap()..=line.rfind('|').unwrap()];
            assert_eq!(call, expected, "seed {seed}, program {number}, input {input}: {:#?}", programs[number]);
        }
    }
    traces
}

#[test]
fn ranges_and_results_of_random_programs_are_the_interpreters() {
    let seeds = std::env::var("FLOWPROBE_TEST_SEEDS").unwrap_or("1..2".into());
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    let traces: Vec<Trace> = (first.parse().unwrap()..end.parse().unwrap()).flat_map(check_batch).collect();
    for way_out in ["Break", "Continue", "Return", "Throw"] {
        let closed = traces.iter().filter(|trace| trace.closed_by.contains(way_out)).count();
        assert!(closed >= 3, "only {closed} calls left a range by {way_out}");
    }
}
