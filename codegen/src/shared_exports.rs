//! The exports whose names, as in DaCe, do not say which graph they are for. Several graphs in one process all have them.

use crate::api::Signature;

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
