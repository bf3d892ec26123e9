//! The text of the programs that graphs were made from: finding it, and keeping it with the reports.

mod functions;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::description::Description;
use crate::files;
use crate::report::Report;

/// A report names its sources itself, so it gets to see no file with another ending.
const ENDINGS: [&str; 12] = ["py", "pyw", "f", "for", "ftn", "f77", "f90", "f95", "f03", "f08", "c", "cpp"];
const MAX_BYTES: u64 = 16 << 20;

/// The tool that a program is written for, in whose terms advice is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Language {
    Dace,
    Gt4py,
    Fortran,
    /// Nothing is known but the graph.
    Graph,
}

#[derive(Debug)]
pub(crate) struct SourceFile {
    pub lines: Vec<String>,
    /// For each line, the index of the line that starts the innermost function around it.
    owners: Vec<Option<usize>>,
    /// By those lines.
    names: HashMap<usize, String>,
    /// Tells files of one name apart.
    pub identity: u64,
    uses_gt4py: bool,
}

fn ending(name: &str) -> String {
    Path::new(name).extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

impl SourceFile {
    pub fn new(name: &str, text: &str) -> Self {
        use std::hash::BuildHasher;
        let lines = Vec::from_iter(text.trim_start_matches('\u{feff}').lines().map(str::to_owned));
        let (owners, names) = match Language::of(name, None) {
            Language::Dace => functions::python(&lines),
            Language::Fortran => functions::fortran(&lines),
            _ => Default::default(),
        };
        let identity = std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default().hash_one(&lines);
        let uses_gt4py =
            ["field_operator", "scan_operator", "import gt4py", "from gt4py"].iter().any(|word| text.contains(word));
        Self { lines, owners, names, identity, uses_gt4py }
    }

    pub fn line(&self, line: u32) -> Option<&str> {
        self.lines.get((line as usize).checked_sub(1)?).map(|text| text.trim())
    }

    /// The name and the first line of the function that `line` is in.
    pub fn function(&self, line: u32) -> Option<(&str, u32)> {
        let start = (*self.owners.get((line as usize).checked_sub(1)?)?)?;
        Some((self.names.get(&start)?, start as u32 + 1))
    }
}

impl Language {
    pub fn of(name: &str, file: Option<&SourceFile>) -> Self {
        match ending(name).as_str() {
            "py" | "pyw" if file.is_some_and(|file| file.uses_gt4py) => Self::Gt4py,
            "py" | "pyw" => Self::Dace,
            other if other.starts_with('f') => Self::Fortran,
            _ => Self::Graph,
        }
    }
}

/// The sources in the file at `path`, which need not exist.
pub(crate) fn kept(path: &Path) -> Result<BTreeMap<String, Arc<SourceFile>>, String> {
    let texts: BTreeMap<String, String> = if path.exists() { files::json(path)? } else { BTreeMap::new() };
    Ok(texts.iter().map(|(name, text)| (name.clone(), Arc::new(SourceFile::new(name, text)))).collect())
}

/// Each file that `description` names, with the last of its lines that it names.
fn named_in(description: &Description) -> BTreeMap<&str, u32> {
    let mut named = BTreeMap::new();
    for (file, line) in description.sites.iter().filter_map(|site| site.position()) {
        named.entry(file).and_modify(|last: &mut u32| *last = line.max(*last)).or_insert(line);
    }
    named
}

fn read(name: &str, path: &Path) -> Option<Arc<SourceFile>> {
    let is_source =
        ENDINGS.contains(&ending(&path.to_string_lossy()).as_str()) && path.metadata().ok()?.len() <= MAX_BYTES;
    let bytes = is_source.then(|| files::read(path).ok())??;
    Some(Arc::new(SourceFile::new(name, &String::from_utf8_lossy(&bytes))))
}

impl Report {
    /// Looks for the sources that are still missing among `paths`, each of which comes after the name that source
    /// positions have for it. The first that has all the lines is taken.
    pub fn take_sources(&mut self, paths: &[(String, PathBuf)]) {
        let mut known = HashMap::new();
        for (module, library) in self.modules.iter().zip(&mut self.libraries) {
            for (name, last) in named_in(&module.description) {
                if library.sources.contains_key(name) {
                    continue;
                }
                let mut candidates = paths.iter().filter(|(own, _)| own == name);
                let found = candidates.find_map(|(_, path)| {
                    known
                        .entry(path)
                        .or_insert_with(|| read(name, path))
                        .clone()
                        .filter(|file| file.line(last).is_some())
                });
                library.sources.extend(found.map(|file| (name.to_owned(), file)));
            }
        }
    }

    /// Looks for the sources that are still missing among `places`: files, and folders down to `depth` levels. Where
    /// several different files have one name, none is taken, and a warning says so.
    pub fn find_sources(&mut self, places: &[PathBuf], depth: usize) {
        let libraries = self.modules.iter().zip(&self.libraries);
        let missing = libraries.flat_map(|(module, library)| {
            named_in(&module.description).into_keys().filter(|name| !library.sources.contains_key(*name))
        });
        let missing = BTreeSet::from_iter(missing.map(str::to_owned));
        let walks =
            places.iter().filter(|_| !missing.is_empty()).map(|place| walkdir::WalkDir::new(place).max_depth(depth));
        let mut found = BTreeMap::<&String, BTreeMap<u64, PathBuf>>::new();
        for entry in walks.flatten().flatten() {
            if let Some(name) = missing.iter().filter(|name| entry.path().ends_with(name)).max_by_key(|name| name.len())
            {
                let identity = read(name, entry.path()).map(|file| (file.identity, entry.path().to_owned()));
                found.entry(name).or_default().extend(identity);
            }
        }
        let mut paths = Vec::new();
        for (name, files) in found {
            match files.len() {
                0 | 1 => paths.extend(files.into_values().map(|path| (name.clone(), path))),
                count => self
                    .warnings
                    .push(format!("{count} different files are named {name}; give the right one with --source")),
            }
        }
        self.take_sources(&paths);
    }

    /// Puts the sources that were found beside the reports, so that these show the text that ran after it has changed.
    ///
    /// # Errors
    ///
    /// A report's folder cannot be written.
    pub fn keep_sources(&self) -> io::Result<()> {
        for library in self.libraries.iter().filter(|library| !library.sources.is_empty()) {
            let texts = library.sources.iter().map(|(name, file)| (name, file.lines.join("\n") + "\n"));
            let draft = tempfile::Builder::new()
                .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666))
                .tempfile_in(library.kept_sources.with_file_name(""))?;
            io::Write::write_all(&mut draft.as_file(), &serde_json::to_vec(&BTreeMap::from_iter(texts))?)?;
            draft.persist(&library.kept_sources)?;
        }
        Ok(())
    }

    pub(crate) fn source(&self, module: usize, name: &str) -> Option<&SourceFile> {
        self.libraries.get(module)?.sources.get(name).map(|file| &**file)
    }
}
