//! The complete set of files from which a library is built: the generated ones and the runtime that they reach.

use std::collections::BTreeMap;
use std::path::Path;

use flowprobe_codegen::{File, Generated, Needs, Role, Vendor};
use serde::{Deserialize, Serialize};

use super::{BuildOptions, script};
use crate::error::Result;
use crate::output;

/// Files by their path in an output folder.
pub(crate) type Tree<'s> = BTreeMap<String, &'s str>;

/// Where the emulator's stand-ins for the vendors' headers are in an output folder.
pub(crate) const EMULATOR_HEADERS: &str = "flowprobe/emulate";

/// A shared library of flowprobe's own, of which a process has one however many graphs it loads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RuntimeLibrary {
    Measure,
    Emulate,
}

impl RuntimeLibrary {
    /// The flags that build it, besides its name and sources. It runs on any processor of its architecture.
    pub const FLAGS: &[&str] = &["-std=c++17", "-O1", "-fPIC", "-fvisibility=hidden", "-pthread"];
    pub const LINK_FLAGS: &[&str] = &["-shared", "-pthread", "-Wl,-z,nodelete", "-ldl"];

    pub fn soname(self) -> &'static str {
        match self {
            Self::Measure => "libflowprobe_rt.so.1",
            Self::Emulate => "libflowprobe-emulate.so.1",
        }
    }

    fn embedded_units(self) -> impl Iterator<Item = &'static flowprobe_runtime::File> {
        flowprobe_runtime::FILES.iter().filter(move |file| match self {
            Self::Measure => file.path == "src/measure/runtime.cpp",
            Self::Emulate => file.path.starts_with("src/emulate/") && file.path.ends_with(".cpp"),
        })
    }

    /// The paths of the files to compile.
    pub fn units(self) -> Vec<String> {
        self.embedded_units().map(|file| output_path(file.path)).collect()
    }

    /// Its units, and all that they include.
    pub fn tree(self) -> Tree<'static> {
        let mut tree = Tree::new();
        self.embedded_units().for_each(|file| add_with_includes(&mut tree, file));
        tree
    }
}

/// What code generation gave, as far as building needs it.
///
/// ```
/// # let mut graph = flowprobe::GraphBuilder::new("fill");
/// # graph.array("a", flowprobe::Type::Float64, "N");
/// # graph.state("only", |state| _ = state.mapped_tasklet("ones", "i=0:N", &[], "y = 1", &[("y", "a[i]")]));
/// # let generated = flowprobe::Graph::new(graph.build()?)?.generate(&Default::default(), &mut [])?;
/// let folder = tempfile::tempdir()?;
/// flowprobe::Sources::from(&generated).write(folder.path(), &Default::default())?;
/// for name in ["fill.cpp", "fill.h", "flowprobe/core.hpp", "build.sh"] {
///     assert!(folder.path().join(name).is_file());
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sources {
    pub(crate) name: String,
    pub(crate) files: Vec<File>,
    pub(crate) gpu: Option<Vendor>,
    pub(crate) needs: Needs,
}

impl From<&Generated> for Sources {
    fn from(Generated { name, files, gpu, needs, .. }: &Generated) -> Self {
        Self { name: name.clone(), files: files.clone(), gpu: *gpu, needs: needs.clone() }
    }
}

impl Sources {
    /// The file name of the library that they make.
    pub fn library_name(&self) -> String {
        format!("lib{}.so", self.name)
    }

    /// Writes the sources, the runtime that they need and a `build.sh` to `folder`. Of the `options`, only the GPU
    /// architecture and emulation count.
    pub fn write(&self, folder: &Path, options: &BuildOptions) -> Result<()> {
        self.write_with(folder, options, &[])
    }

    /// The same, followed by `built`.
    pub(crate) fn write_with(&self, folder: &Path, options: &BuildOptions, built: &[(String, Vec<u8>)]) -> Result<()> {
        let (script, emulate) = (script::text(self, options)?, options.emulate);
        let mut tree = self.tree(emulate);
        self.runtime_libraries(emulate).into_iter().for_each(|library| tree.append(&mut library.tree()));
        tree.insert("build.sh".to_owned(), &script);
        let texts = tree.iter().map(|(name, text)| (name.as_str(), text.as_bytes()));
        output::write_all(folder, texts.chain(built.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice()))))
    }

    /// The files that are compiled, each by itself.
    pub(crate) fn units(&self) -> impl Iterator<Item = &File> {
        self.files.iter().filter(|file| matches!(file.role, Role::Source | Role::GpuSource))
    }

    pub(crate) fn runtime_libraries(&self, emulate: bool) -> Vec<RuntimeLibrary> {
        let measure = self.needs.measuring_runtime.then_some(RuntimeLibrary::Measure);
        measure.into_iter().chain((emulate && self.gpu.is_some()).then_some(RuntimeLibrary::Emulate)).collect()
    }

    /// The generated files and the headers that they include.
    pub(crate) fn tree(&self, emulate: bool) -> Tree<'_> {
        let mut tree = Tree::new();
        let stand_ins =
            flowprobe_runtime::FILES.iter().filter(|file| output_path(file.path).starts_with(EMULATOR_HEADERS));
        stand_ins.filter(|_| emulate && self.gpu.is_some()).for_each(|file| add_with_includes(&mut tree, file));
        self.files.iter().for_each(|file| add_generated(&mut tree, file));
        tree
    }

    /// `unit` and its headers, if it includes nothing generated. Every graph that has such a unit shares its object.
    pub(crate) fn independent_tree<'s>(&self, unit: &'s File) -> Option<Tree<'s>> {
        let is_included = |file: &File| unit.text.contains(&format!("\"{}\"", file.name));
        let mut tree = Tree::new();
        (unit.role == Role::Source && !self.headers().any(is_included)).then(|| {
            add_generated(&mut tree, unit);
            tree
        })
    }

    /// `unit`, which is none of these sources, and the headers that it may include.
    pub(crate) fn tree_with<'s>(&'s self, unit: &'s File) -> Tree<'s> {
        self.independent_tree(unit).unwrap_or_else(|| {
            let mut tree = Tree::new();
            self.headers().chain([unit]).for_each(|file| add_generated(&mut tree, file));
            tree
        })
    }

    fn headers(&self) -> impl Iterator<Item = &File> {
        self.files.iter().filter(|file| matches!(file.role, Role::Interface | Role::Included))
    }
}

fn add_generated<'s>(tree: &mut Tree<'s>, file: &'s File) {
    included("include", &file.text).for_each(|header| add_with_includes(tree, header));
    tree.insert(file.name.clone(), &file.text);
}

/// Headers lie where `#include "flowprobe/NAME"` finds them with no flag, and the runtime's sources below those.
fn output_path(embedded: &str) -> String {
    embedded.strip_prefix("include/").map_or_else(|| format!("flowprobe/{embedded}"), str::to_owned)
}

fn add_with_includes(tree: &mut Tree<'_>, file: &'static flowprobe_runtime::File) {
    if tree.insert(output_path(file.path), file.text).is_none() {
        let folder = file.path.rsplit_once('/').map_or("", |(folder, _)| folder);
        included(folder, file.text).for_each(|header| add_with_includes(tree, header));
    }
}

/// The embedded files that `text`, which lies in the embedded `folder`, may include.
fn included<'t>(folder: &'t str, text: &'t str) -> impl Iterator<Item = &'static flowprobe_runtime::File> + 't {
    let names = text.split("#include \"").skip(1).filter_map(|rest| Some(rest.split_once('"')?.0));
    names.filter_map(move |name| {
        [folder, "include"].into_iter().find_map(|folder| flowprobe_runtime::file(&join(folder, name)))
    })
}

fn join(folder: &str, name: &str) -> String {
    match (name.strip_prefix("../"), folder.rsplit_once('/')) {
        (Some(rest), Some((parent, _))) => join(parent, rest),
        _ => format!("{folder}/{name}"),
    }
}
