//! Prints `NAME.h`, the interface for callers in C and C++.

use askama::Template;
use flowprobe_ir::Type;
use indexmap::IndexSet;

use crate::api::Argument;
use crate::api::Signature;
use crate::names::identifier;
use crate::names::type_name;
use crate::shared_exports;
use crate::shared_exports::SharedExport;
use crate::tree::Program;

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

#[derive(Template)]
#[template(path = "interface.h", escape = "none")]
struct Header<'p> {
    signature: &'p Signature,
    init_parameters: String,
    call_parameters: String,
    size_parameters: String,
    set_parameters: String,
    definitions: IndexSet<String>,
    workspaces: Vec<[SharedExport; 2]>,
    uses_gpu: bool,
    /// What the GPU pass and the providers declare.
    more: &'p [String],
}

pub(super) fn header(program: &Program) -> String {
    let signature = &program.signature;
    let mut types = Types { program, definitions: IndexSet::new(), seen: IndexSet::new() };
    let handle = format!("{}* __state", signature.state());
    let symbols = if signature.workspaces.is_empty() { &[] } else { &signature.init_arguments[..] };
    let header = Header {
        signature,
        init_parameters: types.parameters(&[], &signature.init_arguments),
        call_parameters: types.parameters(&[&handle], &signature.arguments),
        size_parameters: types.parameters(&[&handle], symbols),
        set_parameters: types.parameters(&[&handle, "char* __memory"], symbols),
        definitions: types.definitions,
        workspaces: shared_exports::workspaces(signature).collect(),
        uses_gpu: program.uses_gpu,
        more: &program.text.interface,
    };
    header.to_string()
}
