//! Compiles programs to one C++ unit, and writes down what its host has to feed them.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use flowprobe::Graph;
use flowprobe::codegen::{Argument, File, Generated, Level, Options, Role as FileRole};

use super::build;
use super::calls::Case;
use super::number::Number;
use super::program::{GIVEN, Program, Role};
use super::text::list;

/// The C++ of `program`, or why there is none.
pub fn generate(name: &str, program: &Program, level: Level) -> Result<Generated, String> {
    let compile = || {
        let sdfg = build::graph(name, program).build().map_err(|problems| format!("invalid: {problems}"))?;
        let generated = Graph::new(sdfg).and_then(|graph| graph.generate_at(level, &Options::default(), &mut []));
        generated.map_err(|problem| format!("refused: {problem}"))
    };
    catch_unwind(AssertUnwindSafe(compile)).unwrap_or_else(|_| Err("panicked: in the compiler".to_owned()))
}

fn sources(generated: &Generated) -> impl Iterator<Item = &File> {
    generated.files.iter().filter(|file| matches!(file.role, FileRole::Source | FileRole::GpuSource))
}

fn is_shared(file: &File) -> bool {
    file.name.starts_with("flowprobe-")
}

/// The units with the runtime's routines, which are the same for every graph that calls them.
pub fn routines(generated: &Generated) -> impl Iterator<Item = &File> {
    sources(generated).filter(|file| is_shared(file))
}

/// Each program's sources are in a namespace of their own, after the headers that they include.
pub fn source(programs: &[(&Case, Generated)]) -> String {
    let (mut includes, mut bodies) = (vec!["#include \"host.hpp\""], String::new());
    for (case, generated) in programs {
        _ = writeln!(bodies, "namespace {} {{", generated.name);
        for line in sources(generated).filter(|file| !is_shared(file)).flat_map(|file| file.text.lines()) {
            match line.starts_with("#include") {
                true if includes.contains(&line) => {}
                true => includes.push(line),
                // These are the only exported names that do not hold the program's.
                false if line.starts_with("FP_SHARED_EXPORT") && line.contains("__dace_gpu_") => {}
                false if line.starts_with("FP_GPU_MEMORY_EXPORTS") => {}
                false if line.contains("_external_memory_") => {
                    bodies.extend([&line.replace("FP_SHARED_EXPORT", "static"), "\n"])
                }
                false => bodies.extend([line, "\n"]),
            }
        }
        _ = writeln!(bodies, "{}}}", entry(&case.program, generated));
    }
    let entries = list(programs.iter().map(|(_, generated)| format!("{}::entry", generated.name)));
    let main = format!(
        "const host::Entry entries[] = {{{entries}}};\nint main() {{ return host::run(entries, {}); }}",
        programs.len()
    );
    format!("{}\n{bodies}{main}\n", includes.join("\n"))
}

/// The function through which the host starts, calls and ends a program.
fn entry(program: &Program, generated: &Generated) -> String {
    let (signature, graph) = (&generated.signature, &program.graph);
    let value = |argument: &Argument| {
        let array = (0..graph.containers.len()).find(|id| graph.name(*id) == argument.name);
        let size = GIVEN.iter().position(|name| name.to_string() == argument.name);
        match (array.map(|id| (id, &graph.containers[id].role)), size) {
            (Some((_, &Role::SameAs(id)) | (id, _)), _) => format!("host::Pointer{{arrays[{id}]}}"),
            (_, Some(position)) => format!("sizes[{position}]"),
            // The interpreter has found that any other symbol is assigned before it is read.
            _ => "0".to_owned(),
        }
    };
    let after_state =
        |arguments: &[Argument]| arguments.iter().fold(String::new(), |text, each| text + ", " + &value(each));
    let (symbols, arguments) = (after_state(&signature.init_arguments), after_state(&signature.arguments));
    let mut text = "static bool entry(void* const* arrays, const int64_t* sizes) {\n".to_owned();
    _ = writeln!(text, "  auto* state = {}({});", signature.init(), symbols.trim_start_matches(", "));
    for storage in signature.workspaces.iter().map(|storage| storage.name()) {
        let memory =
            format!("static_cast<char*>(malloc(__dace_get_external_memory_size_{storage}(state{symbols}) + 1))");
        _ = writeln!(text, "  __dace_set_external_memory_{storage}(state, {memory}{symbols});");
    }
    (0..program.calls).for_each(|_| _ = writeln!(text, "  {}(state{arguments});", signature.program()));
    text + &format!("  return {}(state) == 0;\n}}\n", signature.exit())
}

/// What `host::run` reads: each call's sizes, and its arrays before and after.
pub fn input<'c>(cases: impl IntoIterator<Item = &'c Case>, rounds: u32) -> Vec<u8> {
    let mut bytes = i64::from(rounds).to_le_bytes().to_vec();
    for case in cases {
        bytes.extend((case.calls.len() as i64).to_le_bytes());
        for call in &case.calls {
            bytes.extend(call.sizes.into_iter().chain([call.arguments.len() as i64]).flat_map(i64::to_le_bytes));
            for array in &call.arguments {
                let (kind, bits) = match array.ty {
                    Number::Bool => ('u', 8),
                    Number::Signed(bits) => ('i', bits),
                    Number::Unsigned(bits) => ('u', bits),
                    Number::Float(bits) => ('f', bits),
                };
                let size = bits as usize / 8;
                bytes.extend(
                    [array.id, size, kind as usize, array.before.len()].map(|x| (x as i64).to_le_bytes()).concat(),
                );
                for &value in array.before.iter().chain(&array.after) {
                    let stored = match array.ty {
                        Number::Float(32) => (value as f32).to_bits().into(),
                        Number::Float(_) => (value as f64).to_bits(),
                        _ => value as u64,
                    };
                    bytes.extend_from_slice(&stored.to_le_bytes()[..size]);
                }
            }
        }
    }
    bytes
}
