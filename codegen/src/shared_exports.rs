//! The exports whose names, as in DaCe, do not say which graph they are for. Several graphs in one process all have them.

use crate::tree::Program;
use crate::{Signature, Vendor};

/// Such an export, and its twin whose name ends in the graph's.
///
/// ```
/// let export = flowprobe_codegen::SharedExport::new("set_level", "heat");
/// assert_eq!(export.own, "set_level_heat");
/// assert!(export.alias().contains("#define set_level set_level_heat"));
/// ```
#[derive(Clone, Debug)]
pub struct SharedExport {
    /// The name that other libraries have too. Define it with `FP_SHARED_EXPORT`.
    pub shared: String,
    /// The name that `NAME.h` declares.
    pub own: String,
}

impl SharedExport {
    /// The export `shared` of the library `graph`.
    pub fn new(shared: &str, graph: &str) -> Self {
        Self { shared: shared.to_owned(), own: format!("{shared}_{graph}") }
    }

    /// Lines for `NAME.h` that make the shared name mean this graph's function. After the headers of two graphs, it
    /// means one that does not exist.
    pub fn alias(&self) -> String {
        let Self { shared, own } = self;
        format!(
            "#ifndef {shared}\n#define {shared} {own}\n#else\n\
             #undef {shared}\n#define {shared} {shared}_needs_the_name_of_a_graph\n#endif"
        )
    }
}

/// For each workspace, the function that gives its size and the one that sets it.
pub(crate) fn workspaces(signature: &Signature) -> impl Iterator<Item = [SharedExport; 2]> {
    signature.workspaces.iter().map(|storage| {
        ["get_external_memory_size", "set_external_memory"]
            .map(|verb| SharedExport::new(&format!("__dace_{verb}_{}", storage.name()), &signature.name))
    })
}

/// Makes the GPU exports take the state of any graph and the stream of any vendor (`flowprobe/gpu/state.hpp`).
pub(crate) fn widen_gpu_exports(program: &mut Program, vendor: Vendor) {
    let (signature, text) = (&program.signature, &mut program.text);
    let stream = if vendor == Vendor::Cuda { "struct CUstream_st*" } else { "struct ihipStream_t*" };
    let is_export = |text: &&mut String| text.contains(" __dace_gpu_");
    for declaration in text.interface.iter_mut().filter(is_export) {
        *declaration = declaration.replace(&format!("({}*", signature.state()), "(void*").replace(stream, "void*");
    }
    for code in text.declarations.iter_mut().chain(&mut text.definitions) {
        if code == "FP_GPU_MEMORY_EXPORTS" {
            *code = format!("FP_GPU_MEMORY_EXPORTS({})", signature.name);
        } else if code.starts_with("FP_EXPORT") && is_export(&code) {
            let widened = code.replace("state->gpu_context->", "fp::gpu::controls_of(state).");
            *code = widened.replacen("FP_EXPORT", "FP_SHARED_EXPORT", 1);
        }
    }
}
