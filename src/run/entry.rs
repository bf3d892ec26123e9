//! Generates the unit through which the one fixed `main` calls a particular graph.

use flowprobe_codegen::{Argument, File, Role, Signature};

/// The parameters of init and of the program, each once. Buffers for their values come last, in this order.
pub(crate) fn parameters(signature: &Signature) -> Vec<&Argument> {
    let only_init = |init: &&Argument| signature.arguments.iter().all(|argument| argument.name != init.name);
    signature.arguments.iter().chain(signature.init_arguments.iter().filter(only_init)).collect()
}

/// The units that turn the graph's objects into a program.
pub(crate) fn units(signature: &Signature) -> [File; 2] {
    let main = File { name: "run-main.cpp".into(), role: Role::Source, text: include_str!("main.cpp").into() };
    [main, entry_unit(signature)]
}

/// A unit that exports the `flowprobe_entry_*` functions, through which one binding can call any graph.
pub fn entry_unit(signature: &Signature) -> File {
    File { name: "run-entry.cpp".into(), role: Role::Source, text: entry(signature) }
}

fn entry(signature: &Signature) -> String {
    let parameters = parameters(signature);
    let values = |arguments: &[Argument]| -> String {
        let places =
            arguments.iter().filter_map(|argument| parameters.iter().position(|known| known.name == argument.name));
        places.map(|place| format!(", values[{place}]")).collect()
    };
    let (symbols, arguments) = (values(&signature.init_arguments), values(&signature.arguments));
    let workspace = |storage: &flowprobe_ir::Storage| {
        let (name, on_device) = (storage.name(), storage.is_device());
        format!(
            "  memory = allocate(flowprobe_call(__dace_get_external_memory_size_{name}, &state{symbols}), {on_device});\n  \
             flowprobe_call(__dace_set_external_memory_{name}, &state, &memory{symbols});\n"
        )
    };
    let workspaces: String = signature.workspaces.iter().map(workspace).collect();
    let (name, init, program) = (&signature.name, signature.init(), signature.program());
    let (exit, last_error) = (signature.exit(), signature.last_error());
    format!(
        r#"// Calls the graph with arguments that are given as an array of pointers to their values.
#include <stddef.h>

#include "{name}.h"

template <class Result, class... Parameter, class... Pointer>
static Result flowprobe_call(Result (*function)(Parameter...), Pointer... value) {{
  return function(*static_cast<Parameter*>(static_cast<void*>(value))...);
}}

#pragma GCC visibility push(default)
extern "C" {{
void* flowprobe_entry_init([[maybe_unused]] void** values) {{ return flowprobe_call({init}{symbols}); }}
void flowprobe_entry_workspaces([[maybe_unused]] void* state, [[maybe_unused]] void** values,
                                [[maybe_unused]] char* (*allocate)(size_t, bool)) {{
  [[maybe_unused]] char* memory;
{workspaces}}}
void flowprobe_entry_call(void* state, [[maybe_unused]] void** values) {{ flowprobe_call({program}, &state{arguments}); }}
int flowprobe_entry_exit(void* state) {{ return flowprobe_call({exit}, &state); }}
const char* flowprobe_entry_error() {{ return {last_error}(); }}
}}
#pragma GCC visibility pop
"#
    )
}
