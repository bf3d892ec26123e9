//! Runs compilers and linkers through the cache: units in parallel, each cached by itself.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use super::cache::Entry;
use super::host::flag_values;
use super::key::{Key, Stamp};
use super::sources::{EMULATOR_HEADERS, Tree};
use super::tool::{Tool, setting};
use super::{Builder, Event, kernels, remarks};
use crate::error::{IoContext, Result};
use crate::output;

const OBJECT: &str = "unit.o";

/// Files that are compiled together. They are written to disk only if something has to be compiled.
pub(crate) struct Folder<'s> {
    files: Tree<'s>,
    /// Stands for every file that is no unit, and so might be included.
    headers: Key,
    written: OnceLock<Result<Entry>>,
}

impl<'s> Folder<'s> {
    pub fn new(files: Tree<'s>, is_unit: impl Fn(&str) -> bool) -> Self {
        let headers = Key::of(files.iter().filter(|(name, _)| !is_unit(name)).collect::<Vec<_>>());
        Self { files, headers, written: OnceLock::new() }
    }

    /// The files are in the cache, so that a compiler's, a sanitizer's or a profiler's references to them hold.
    fn on_disk(&self, builder: &Builder) -> Result<&Path> {
        let write = |folder: &Path| {
            for (name, text) in &self.files {
                let path = output::inside(folder, name)?;
                fs::create_dir_all(path.with_file_name(""))
                    .and_then(|()| fs::write(&path, text))
                    .doing("write", &path)?;
            }
            Ok(Vec::new())
        };
        let entry = self.written.get_or_init(|| builder.cache.get_or_make(Key::of(("sources", &self.files)), write));
        entry.as_ref().map(|entry| entry.folder.as_path()).map_err(Clone::clone)
    }
}

/// One file to compile.
pub(crate) struct Unit<'a> {
    pub folder: &'a Folder<'a>,
    pub name: String,
    pub tool: &'a Tool,
    pub flags: Vec<String>,
    pub finds: Includes,
}

/// How a unit's compiler is told where the folder is. `-I` would let `NAME.h` hide a system header.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Includes {
    Host,
    /// With the emulator's stand-ins before any real toolkit.
    Emulated,
    /// Generated files find the runtime's headers beside themselves.
    Relative,
}

impl Unit<'_> {
    fn text(&self) -> &str {
        self.folder.files[&self.name]
    }

    fn key(&self) -> Key {
        Key::of(("unit", self.tool.identity, &self.flags, self.finds, self.folder.headers, &self.name, self.text()))
    }

    fn arguments(&self, sources: &Path, draft: &Path) -> Vec<OsString> {
        let mut arguments: Vec<OsString> = match self.finds {
            Includes::Host => vec!["-iquote".into(), sources.into()],
            Includes::Emulated => {
                vec!["-iquote".into(), sources.into(), "-I".into(), sources.join(EMULATOR_HEADERS).into()]
            }
            Includes::Relative => Vec::new(),
        };
        arguments.extend(self.flags.iter().map(OsString::from));
        arguments.extend(["-c".into(), sources.join(&self.name).into(), "-o".into(), draft.join(OBJECT).into()]);
        arguments.extend(["-MD".into(), "-MF".into(), draft.join("unit.d").into()]);
        arguments
    }
}

/// The result of a link.
pub(crate) struct Linked {
    /// The file's name.
    pub name: String,
    entry: Entry,
}

impl Linked {
    pub fn path(&self) -> PathBuf {
        self.entry.folder.join(&self.name)
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        fs::read(self.path()).doing("read", &self.path())
    }
}

impl Builder {
    /// The objects for `units`, in their order. After a failure, no further unit is started.
    pub(crate) fn compile(&self, units: &[Unit<'_>]) -> Result<Vec<Entry>> {
        let objects: Vec<OnceLock<Result<Entry>>> = units
            .iter()
            .map(|unit| self.cache.get(unit.key()).map_or_else(OnceLock::new, |entry| Ok(entry).into()))
            .collect();
        let mut queue: Vec<_> = units.iter().zip(&objects).filter(|(_, object)| object.get().is_none()).collect();
        queue.sort_by_key(|(unit, _)| unit.text().len()); // popped from the end: the longest starts first
        let (total, done, queue) = (queue.len(), AtomicUsize::new(0), Mutex::new(queue));
        let queue = || queue.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let next = || queue().pop();
        let work = || {
            while let Some((unit, object)) = next() {
                self.notify(Event::Compiling {
                    unit: &unit.name,
                    started: done.fetch_add(1, Ordering::Relaxed) + 1,
                    total,
                });
                if object.get_or_init(|| self.compile_one(unit)).is_err() {
                    queue().clear();
                }
            }
        };
        std::thread::scope(|scope| {
            let jobs =
                || self.options.jobs.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get);
            for _ in 1..if total > 1 { jobs().min(total) } else { 0 } {
                let _ = std::thread::Builder::new().spawn_scoped(scope, work);
            }
            work();
        });
        objects.into_iter().filter_map(OnceLock::into_inner).collect()
    }

    fn compile_one(&self, unit: &Unit<'_>) -> Result<Entry> {
        let sources = unit.folder.on_disk(self)?;
        self.cache.get_or_make(unit.key(), |draft| {
            let notes = self.invoke(unit.tool, &format!("compiling {}", unit.name), &unit.arguments(sources, draft))?;
            for (name, text) in notes.into_iter().filter(|(_, text)| !text.is_empty()) {
                fs::write(draft.join(name), text).doing("write in", draft)?;
            }
            let rule = fs::read_to_string(draft.join("unit.d")).unwrap_or_default();
            let _ = fs::remove_file(draft.join("unit.d"));
            Ok(prerequisites(&rule).filter(|path| !path.starts_with(sources)).collect())
        })
    }

    /// Links `objects` and flowprobe's own shared `libraries` into the file `name`.
    pub(crate) fn link(
        &self,
        name: &str,
        tool: &Tool,
        objects: &[Entry],
        libraries: &[&Linked],
        flags: &[String],
    ) -> Result<Linked> {
        let digests: Vec<_> =
            objects.iter().chain(libraries.iter().map(|library| &library.entry)).map(|entry| entry.digest).collect();
        let key = Key::of(("link", name, tool.identity, digests, flags, self.linked_files(flags)));
        let link = |draft: &Path| {
            let inputs = objects
                .iter()
                .map(|object| object.folder.join(OBJECT))
                .chain(libraries.iter().map(|library| library.path()));
            let mut arguments: Vec<OsString> =
                inputs.map(OsString::from).chain(flags.iter().map(OsString::from)).collect();
            arguments.extend(["-o".into(), output::inside(draft, name)?.into()]);
            self.invoke(tool, &format!("linking {name}"), &arguments).map(|_| Vec::new())
        };
        self.cache.get_or_make(key, link).map(|entry| Linked { name: name.to_owned(), entry })
    }

    /// Whether `source` makes a program with `flags`. A yes holds until a file that the linker looked for changes.
    pub(crate) fn links(&self, tool: &Tool, source: &str, flags: &[String]) -> Result<bool> {
        let attempt = || {
            let scratch = output::scratch()?;
            let (file, program) = (scratch.path().join("probe.cpp"), scratch.path().join("probe"));
            fs::write(&file, source).doing("write", &file)?;
            let mut command = tool.command();
            command.arg(file).arg("-o").arg(program).args(flags).arg("-Wl,--verbose");
            command.env("LC_ALL", "C").env("TMPDIR", scratch.path()).stdin(Stdio::null());
            let ran = command.output().doing("start", &tool.path)?;
            let log = String::from_utf8_lossy(&ran.stdout) + String::from_utf8_lossy(&ran.stderr);
            let sought = sought_by_linker(&log).into_iter().filter(|path| !path.starts_with(scratch.path()));
            Ok(ran.status.success().then(|| ((), sought.collect())))
        };
        let key = ("links", tool.identity, source, flags, self.linked_files(flags), setting("LD_LIBRARY_PATH"));
        Ok(self.cache.remember_found(key, attempt)?.is_some())
    }

    /// The state of the libraries and objects that `flags` name.
    fn linked_files(&self, flags: &[String]) -> Vec<Option<Stamp>> {
        let folders: Vec<_> = flag_values(flags, "-L").map(PathBuf::from).chain(self.host.library_dirs()).collect();
        let library = |name: &str| {
            let files = name
                .strip_prefix(':')
                .map_or_else(|| vec![format!("lib{name}.so"), format!("lib{name}.a")], |file| vec![file.to_owned()]);
            folders.iter().find_map(|folder| files.iter().find_map(|file| Stamp::of(&folder.join(file))))
        };
        let files = flags.iter().map(Path::new).filter(|path| path.is_file()).map(Stamp::of);
        flag_values(flags, "-l").map(library).chain(files).collect()
    }

    /// Returns what the tool said about loops and kernels, with the files to keep it in.
    fn invoke(&self, tool: &Tool, task: &str, arguments: &[OsString]) -> Result<[(&'static str, String); 2]> {
        self.notify(Event::Command(&tool.line(arguments)));
        let (kernels, log) = kernels::split(&tool.run(task, arguments)?);
        let (loops, log) = remarks::split(&log);
        if !log.trim().is_empty() {
            self.notify(Event::CompilerOutput(log.trim_end()));
        }
        Ok([(remarks::FILE, loops), (kernels::FILE, kernels)])
    }
}

/// The files that a linker's verbose `log` names, in the words of GNU ld, gold or lld.
fn sought_by_linker(log: &str) -> BTreeSet<PathBuf> {
    let named = |line: &'_ str| {
        let attempt = line.split_once("ttempt to open ").and_then(|(_, rest)| Some(rest.rsplit_once(' ')?.0));
        let needed = || Some(line.strip_prefix("found ")?.split_once(" at ")?.1);
        attempt.or_else(needed).or_else(|| line.strip_prefix("ld.lld: ")).map(PathBuf::from)
    };
    log.lines().filter_map(named).collect()
}

/// The files after the colon of a Make rule, as compilers write it.
fn prerequisites(rule: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let list = rule.split_once(": ").map_or("", |(_, list)| list).replace("\\\n", " ").replace("\\ ", "\0");
    let unescape = |word: &str| PathBuf::from(word.replace('\0', " ").replace("\\#", "#").replace("$$", "$"));
    list.split_ascii_whitespace().map(unescape).collect::<Vec<_>>().into_iter()
}

#[test]
fn make_rules_are_unescaped() {
    let found: Vec<_> = prerequisites("a\\ b/unit.o: x.cpp \\\n my\\ dir/$$y\\#.h\n").collect();
    assert_eq!(found, [Path::new("x.cpp"), Path::new("my dir/$y#.h")]);
}
