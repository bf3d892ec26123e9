//! A bounded store of build results that any number of processes may share.
//!
//! An entry is a folder that is filled under another name, renamed into place, and never changed again, so
//! nobody sees half of one. Locks only save work and protect entries in use from eviction: on a file system
//! without them, results stay right.

mod evict;
mod files;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::hash::Hash;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use files::{content_key, files_below, read_json, total_size, write_json};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::key::{Key, Stamp};
use super::tool::setting;
use crate::error::{Error, IoContext, Result};

const RECORD: &str = ".record";
const VALUE: &str = "value.json";

/// Where a [`Builder`](super::Builder) keeps objects, libraries and what it has learnt about the compiler.
///
/// ```
/// let folder = tempfile::tempdir()?;
/// let cache = flowprobe::Cache::open(folder.path(), 100 << 20)?;
/// assert!(cache.folder().starts_with(folder.path()));
/// assert_eq!((cache.size(), cache.limit()), (0, 100 << 20));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Cache {
    /// A subfolder of the user's choice, so that eviction can never touch anybody else's files.
    root: PathBuf,
    limit: u64,
    /// Set when there is no usable folder and the cache lasts for this process only.
    _temporary: Option<TempDir>,
}

/// A finished entry, which is not evicted while this value lives.
#[derive(Debug)]
pub(crate) struct Entry {
    pub folder: PathBuf,
    /// Stands for the content: the key and the state of the outside files that went into it.
    pub digest: Key,
    _lock: File,
}

/// What an entry was made from and what it holds.
#[derive(Serialize, Deserialize)]
struct Record {
    inputs: Vec<(PathBuf, Option<Stamp>)>,
    /// Each with the key of its content, since a crash can zero a file and leave its size and times.
    outputs: Vec<(PathBuf, Option<Key>)>,
    digest: Key,
}

enum Lookup {
    Fresh(Entry),
    /// The entry is outdated or damaged. Others may be using it, so its successor lives under this key.
    Superseded(Key),
    Absent,
}

impl Cache {
    /// The cache in `folder`, which is trimmed whenever it grows past `limit` bytes.
    pub fn open(folder: &Path, limit: u64) -> Result<Self> {
        let root = std::path::absolute(folder).doing("find", folder)?.join("flowprobe-1");
        for part in ["entries", "drafts", "locks"] {
            fs::create_dir_all(root.join(part)).doing("create the build cache (FLOWPROBE_CACHE) in", folder)?;
        }
        Ok(Self { root, limit, _temporary: None })
    }

    /// The cache that `FLOWPROBE_CACHE` and `FLOWPROBE_CACHE_SIZE` name, or else the one in the user's home.
    pub fn from_env() -> Result<Self> {
        let limit = evict::limit_from_env()?;
        if let Some(folder) = setting("FLOWPROBE_CACHE") {
            return Self::open(folder.as_ref(), limit);
        }
        let home = || setting("HOME").map(|home| Path::new(&home).join(".cache"));
        let usual = setting("XDG_CACHE_HOME").map(PathBuf::from).or_else(home);
        let usable = |cache: &Self| tempfile::tempfile_in(cache.root.join("drafts")).is_ok();
        if let Some(cache) = usual.and_then(|folder| Self::open(&folder.join("flowprobe"), limit).ok()).filter(usable) {
            return Ok(cache);
        }
        // Compute nodes often have a read-only home.
        let temporary = crate::output::scratch()?;
        let cache = Self::open(temporary.path(), limit)?;
        Ok(Self { _temporary: Some(temporary), ..cache })
    }

    /// Where the cache is.
    pub fn folder(&self) -> &Path {
        &self.root
    }

    /// The size in bytes above which entries are evicted.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The bytes that all entries take now.
    pub fn size(&self) -> u64 {
        total_size(&self.root.join("entries"))
    }

    /// The entry for `key`, if it is there and the files that it was made from are unchanged.
    pub(crate) fn get(&self, mut key: Key) -> Option<Entry> {
        loop {
            match self.look_up(key) {
                Lookup::Fresh(entry) => return Some(entry),
                Lookup::Superseded(next) => key = next,
                Lookup::Absent => return None,
            }
        }
    }

    /// The entry for `key`. If there is none, `make` fills a folder and returns the outside files that it read.
    ///
    /// Of several processes that want the same entry, one makes it and the others wait.
    pub(crate) fn get_or_make(&self, mut key: Key, make: impl FnOnce(&Path) -> Result<Vec<PathBuf>>) -> Result<Entry> {
        let mut turn = None;
        loop {
            match self.look_up(key) {
                Lookup::Fresh(entry) => return Ok(entry),
                Lookup::Superseded(next) => (key, turn) = (next, None),
                Lookup::Absent if turn.is_none() => turn = Some(Turn::wait(self.root.join(format!("locks/{key}")))?),
                Lookup::Absent => return self.make(key, make),
            }
        }
    }

    /// The value that `compute` gives for `inputs`, with its entry's digest. `compute` also returns the files it read.
    pub(crate) fn remember<T: Serialize + DeserializeOwned>(
        &self,
        inputs: impl Hash,
        compute: impl FnOnce() -> Result<(T, Vec<PathBuf>)>,
    ) -> Result<(T, Key)> {
        let mut computed = None;
        let entry = self.get_or_make(Key::of((env!("CARGO_PKG_VERSION"), inputs)), |folder| {
            let (value, read) = compute()?;
            write_json(&folder.join(VALUE), computed.insert(value))?;
            Ok(read)
        })?;
        let value = computed.map_or_else(|| read_json(&entry.folder.join(VALUE)), Ok)?;
        Ok((value, entry.digest))
    }

    /// The same for a search. That it found nothing is not remembered, since nobody can list all that may change that.
    pub(crate) fn remember_found<T: Serialize + DeserializeOwned>(
        &self,
        inputs: impl Hash,
        search: impl FnOnce() -> Result<Option<(T, Vec<PathBuf>)>>,
    ) -> Result<Option<T>> {
        let mut is_missing = false;
        let remembered = self.remember(inputs, || {
            search()?.ok_or_else(|| {
                is_missing = true;
                Error::new("nothing was found")
            })
        });
        if is_missing { Ok(None) } else { remembered.map(|(found, _)| Some(found)) }
    }

    fn entry_folder(&self, key: Key) -> PathBuf {
        self.root.join(format!("entries/{key}"))
    }

    fn look_up(&self, key: Key) -> Lookup {
        let folder = self.entry_folder(key);
        let Ok(lock) = File::open(&folder) else { return Lookup::Absent };
        let _ = lock.lock_shared();
        let inode = |file: io::Result<fs::Metadata>| file.map(|file| file.ino()).ok();
        if inode(lock.metadata()) != inode(folder.metadata()) {
            return Lookup::Absent; // evicted while we waited
        }
        let _ = lock.set_modified(SystemTime::now());
        let Ok(record) = read_json::<Record>(&folder.join(RECORD)) else { return Lookup::Superseded(Key::of(key)) };
        let now: Vec<_> = record.inputs.iter().map(|(path, _)| Stamp::of(path)).collect();
        let intact = |(path, then): &(PathBuf, Option<Key>)| then.is_some() && content_key(&folder.join(path)) == *then;
        if record.inputs.iter().map(|(_, then)| then).eq(&now) && record.outputs.iter().all(intact) {
            Lookup::Fresh(Entry { folder, digest: record.digest, _lock: lock })
        } else {
            Lookup::Superseded(Key::of((key, now)))
        }
    }

    fn make(&self, key: Key, make: impl FnOnce(&Path) -> Result<Vec<PathBuf>>) -> Result<Entry> {
        let drafts = self.root.join("drafts");
        let draft =
            TempDir::with_prefix_in("", &drafts).doing("write to the build cache (FLOWPROBE_CACHE) in", &drafts)?;
        let lock = File::open(draft.path()).doing("open", draft.path())?;
        let _ = lock.lock_shared();
        let started = Stamp::of(draft.path());

        let read = make(draft.path())?;
        // A file that was edited meanwhile gets no stamp, so that the entry never passes for fresh.
        let settled = |stamp: &Stamp| started.is_none_or(|started| !stamp.is_after(&started));
        let inputs: Vec<_> = read.into_iter().map(|path| (path.clone(), Stamp::of(&path).filter(settled))).collect();
        let digest = Key::of((key, &inputs, started.filter(|_| inputs.iter().any(|(_, stamp)| stamp.is_none()))));
        let with_key = |(path, _): (PathBuf, u64)| (path.clone(), content_key(&draft.path().join(path)));
        let record = Record { inputs, outputs: files_below(draft.path()).into_iter().map(with_key).collect(), digest };
        write_json(&draft.path().join(RECORD), &record)?;

        let size = total_size(draft.path());
        let folder = self.entry_folder(key);
        if let Err(error) = fs::rename(draft.path(), &folder) {
            // Without locks, another process may have finished first.
            return self.get(key).ok_or(error).doing("store", &folder);
        }
        let _ = draft.keep();
        let _ = self.account_for(size);
        Ok(Entry { folder, digest, _lock: lock })
    }
}

/// The right to make one entry. The kernel takes it back from a process that is killed.
struct Turn {
    path: PathBuf,
    _lock: File,
}

impl Turn {
    fn wait(path: PathBuf) -> Result<Self> {
        let lock = File::create(&path).doing("write to the build cache (FLOWPROBE_CACHE) at", &path)?;
        let _ = lock.lock();
        Ok(Self { path, _lock: lock })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
