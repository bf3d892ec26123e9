//! The CPU fixtures under ThreadSanitizer, with every parallel map on its threads.

use std::process::Command;

use flowprobe::{GraphBuilder, Type};

use crate::support::made::{SUM, save};
use crate::support::{Finish, Sandbox, fixture, on_every_core, sanitizer};

const FOLDERS: [&str; 4] = ["language", "driver", "library", "faults"];
/// These need MPI.
const LEFT_OUT: [&str; 2] = ["driver/halo_exchange", "library/communication"];
/// After this long, a case counts as hanging.
const TIME_LIMIT_S: &str = "120";

fn sanitized(command: &mut Command) -> &mut Command {
    // An optimiser keeps an element in a register through a whole loop, and the sanitizer then misses its races.
    let flags = format!("-O0 -gline-tables-only {} -DFP_TEAM_THRESHOLD=0", sanitizer::FLAG);
    command.env("CXX", sanitizer::COMPILER).env("CXXFLAGS", flags).env("OMP_NUM_THREADS", "3");
    command.envs(sanitizer::environment())
}

#[test]
#[ignore = "needs clang with libomp and ThreadSanitizer"]
fn the_cpu_fixtures_have_no_races() {
    let mut cases = Vec::new();
    for folder in FOLDERS {
        let entries = fixture(folder).read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir());
        cases.extend(entries.map(|entry| format!("{folder}/{}", entry.file_name().display())));
    }
    cases.retain(|case| !LEFT_OUT.contains(&case.as_str()));
    assert!(cases.len() > 50, "{cases:?}");
    let failures = on_every_core(&cases, |case| {
        let sandbox = Sandbox::new();
        let (run, mut bounded) = (sandbox.case_command(case, &["--blas", "none"]), sandbox.command("timeout"));
        let finished = sanitized(bounded.arg(TIME_LIMIT_S).arg(run.get_program()).args(run.get_args())).finish();
        (finished.code != Some(0)).then(|| format!("{case} ended with {:?}: {}\n", finished.code, finished.stderr))
    });
    let failures: String = failures.into_iter().flatten().collect();
    assert!(failures.is_empty(), "{failures}");
}

#[test]
#[ignore = "needs clang with libomp and ThreadSanitizer"]
fn a_planted_race_is_reported() {
    let sandbox = Sandbox::new();
    let run = |nonatomic: bool| {
        let mut graph = GraphBuilder::new("count");
        graph.array("total", Type::Int64, "1");
        graph.state("only", |state| {
            state.map("items", "i=0:N", |each| {
                let add = each.tasklet("add", "y = 1").output("y", "total[0]").resolve(SUM);
                if nonatomic {
                    add.nonatomic();
                }
            });
        });
        sandbox.on("run", save(&sandbox, graph), &["-D", "N=30"])
    };
    sanitized(&mut run(false)).succeeds();
    sanitized(&mut run(true)).fails_saying(&["ThreadSanitizer: data race", "map_items"]);
}
