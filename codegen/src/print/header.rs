//! Prints `NAME.h`, the interface for callers in C and C++.

use std::fmt::Write;

use flowprobe_ir::Type;
use indexmap::IndexSet;

use crate::names::identifier;
use crate::tree::Program;
use crate::{Argument, type_name};

/// Spells types in C, and collects the definitions that the spellings need.
struct Types<'p> {
    program: &'p Program,
    definitions: IndexSet<String>,
    seen: IndexSet<String>,
}

impl Types<'_> {
    /// A definition that several generated headers may hold.
    fn shared(&mut self, name: String, definition: String) -> String {
        self.definitions
            .insert(format!("#ifndef FLOWPROBE_HAS_{name}\n#define FLOWPROBE_HAS_{name}\n{definition}\n#endif\n"));
        name
    }

    fn spell(&mut self, ty: &Type) -> String {
        match ty {
            Type::Complex64 | Type::Complex128 => self.shared(
                format!("flowprobe_{ty}"),
                format!("typedef struct {{ {} re, im; }} flowprobe_{ty};", type_name(&ty.real())),
            ),
            Type::Vector(lane, lanes) => {
                let (lane, name) = (self.spell(lane), format!("flowprobe_{}_x{lanes}", identifier(&lane.to_string())));
                self.shared(name.clone(), format!("typedef struct {{ {lane} lane[{lanes}]; }} {name};"))
            }
            Type::Pointer(pointee) => self.spell(pointee) + "*",
            Type::Struct(layout) => self.structure(self.program.structs.get(&layout.name).unwrap_or(layout)),
            Type::Callback(callback) => {
                let parameters: Vec<String> = callback.parameters.iter().map(|ty| self.spell(ty)).collect();
                let (result, parameters) = (
                    self.spell(&callback.result),
                    if parameters.is_empty() { "void".to_owned() } else { parameters.join(", ") },
                );
                let name = format!("{}_callback_{}", self.program.signature.name, self.definitions.len());
                self.definitions.insert(format!("typedef {result} (*{name})({parameters});\n"));
                name
            }
            // Formats that C lacks are passed as their bits.
            small if small.is_small_float() => format!("uint{}_t", 8 * small.size().unwrap_or(1)),
            other => type_name(other),
        }
    }

    fn structure(&mut self, layout: &flowprobe_ir::StructType) -> String {
        let name = identifier(&layout.name);
        if self.seen.insert(name.clone()) && !layout.fields.is_empty() {
            let fields: String = layout.fields.iter().fold(String::new(), |text, (field, ty)| {
                text + &format!("  {} {};\n", self.spell(ty), identifier(field))
            });
            self.shared(name.clone(), format!("struct {name} {{\n{fields}}};"));
        } else {
            self.definitions.insert(format!("struct {name};\n"));
        }
        format!("struct {name}")
    }

    fn parameters(&mut self, leading: &[&str], arguments: &[Argument]) -> String {
        let own = arguments.iter().map(|argument| format!("{} {}", self.spell(&argument.ty), argument.c_name));
        let all: Vec<String> = leading.iter().map(|text| (*text).to_owned()).chain(own).collect();
        match all.len() {
            0 => "void".to_owned(),
            1..=4 => all.join(", "),
            _ => format!("\n    {}", all.join(",\n    ")),
        }
    }
}

pub(super) fn header(program: &Program) -> String {
    let signature = &program.signature;
    let (name, state) = (&signature.name, signature.state());
    let mut types = Types { program, definitions: IndexSet::new(), seen: IndexSet::new() };
    let handle = format!("{state}* __state");
    let mut functions = format!(
        "/* Prepares the calls. Returns null on failure. */\n{state}* {}({});\n\n\
         /* Runs the graph. */\nvoid {}({});\n\n\
         /* Frees the state. Returns 0 if neither this nor any call failed. */\nint {}({handle});\n\n\
         /* Why this thread's latest call into the library failed, or null if it did not. */\nconst char* {}(void);\n",
        signature.init(),
        types.parameters(&[], &signature.init_arguments),
        signature.program(),
        types.parameters(&[&handle], &signature.arguments),
        signature.exit(),
        signature.last_error(),
    );
    for storage in signature.workspaces.iter().map(|storage| storage.name()) {
        _ = write!(
            functions,
            "\n/* Between init and the first call, give the graph a workspace of this many bytes. */\n\
             size_t __dace_get_external_memory_size_{storage}({});\nvoid __dace_set_external_memory_{storage}({});\n",
            types.parameters(&[&handle], &signature.init_arguments),
            types.parameters(&[&handle, "char* __memory"], &signature.init_arguments),
        );
    }
    let definitions: String = types.definitions.iter().fold(String::new(), |text, each| text + each + "\n");
    let more: String = program.text.interface.iter().fold(String::new(), |text, each| text + "\n" + each + "\n");
    format!(
        "/* The C interface of the graph {name}. Generated by flowprobe. */\n\
         #ifndef FLOWPROBE_GRAPH_{name}_H\n#define FLOWPROBE_GRAPH_{name}_H\n\n\
         #include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n\n\
         #ifdef __cplusplus\nextern \"C\" {{\n#endif\n\n\
         {definitions}typedef struct {state} {state};\n\n{functions}{more}\n\
         #ifdef __cplusplus\n}}\n#endif\n\n#endif\n"
    )
}
