//! A bounded store of build results that any number of processes may share.
//!
//! An entry is a folder that is filled under another name, renamed into place, and never changed again, so
//! nobody sees half of one. Locks only save work and protect entries in use from eviction: on a file system
//! without them, results stay right.

use std::fs::{self, File, TryLockError};
use std::hash::Hash;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::key::{Key, Stamp};
use super::tool::setting;
use crate::error::{Error, IoContext, Result};

const DEFAULT_LIMIT: u64 = 2 << 30;
const RECORD: &str = ".record";
const VALUE: &str = "value.json";

/// How long an unlocked draft is spared: its maker may be about to lock it.
const DRAFT_GRACE: Duration = Duration::from_secs(60);

/// The build cache.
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
    outputs: Vec<(PathBuf, u64)>,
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
        let limit = match setting("FLOWPROBE_CACHE_SIZE") {
            Some(size) => parse_size(&size.to_string_lossy())?,
            None => DEFAULT_LIMIT,
        };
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
        let intact = |(path, size): &(PathBuf, u64)| folder.join(path).metadata().is_ok_and(|file| file.len() == *size);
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
        let record = Record { inputs, outputs: files_below(draft.path()), digest };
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

    /// Adds to the running total, so that the entries need only be walked once that is over the limit.
    fn account_for(&self, added: u64) -> io::Result<()> {
        self.remove_abandoned_drafts();
        let mut ledger =
            File::options().read(true).write(true).create(true).truncate(false).open(self.root.join("size"))?;
        let _ = ledger.lock();
        let mut text = String::new();
        ledger.read_to_string(&mut text)?;
        let total = match text.trim().parse::<u64>().map(|total| total.saturating_add(added)) {
            Ok(total) if total <= self.limit => total,
            _ => self.evict(),
        };
        ledger.rewind()?;
        ledger.write_all(format!("{total:20}\n").as_bytes())
    }

    /// Removes the entries that were used longest ago until a quarter of the limit is free. Returns what is left.
    fn evict(&self) -> u64 {
        let used = |folder: &Path| folder.metadata().and_then(|folder| folder.modified()).ok();
        let mut entries: Vec<_> =
            children(&self.root.join("entries")).map(|folder| (used(&folder), total_size(&folder), folder)).collect();
        entries.sort();
        let mut total = entries.iter().map(|(_, size, _)| size).sum();
        for (_, size, folder) in entries {
            if total > self.limit / 4 * 3 && self.discard(&folder) {
                total -= size;
            }
        }
        total
    }

    fn remove_abandoned_drafts(&self) {
        let age = |draft: &Path| draft.metadata().ok()?.modified().ok()?.elapsed().ok();
        for draft in children(&self.root.join("drafts")).filter(|draft| age(draft) > Some(DRAFT_GRACE)) {
            if File::open(&draft).is_ok_and(|lock| lock.try_lock().is_ok()) {
                let _ = fs::remove_dir_all(draft);
            }
        }
    }

    /// Removes an entry in one step, unless it is in use.
    fn discard(&self, folder: &Path) -> bool {
        let Ok(lock) = File::open(folder) else { return false };
        !matches!(lock.try_lock(), Err(TryLockError::WouldBlock))
            && TempDir::with_prefix_in("", self.root.join("drafts"))
                .is_ok_and(|bin| fs::rename(folder, bin.path()).is_ok())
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

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    fs::read(path).and_then(|json| Ok(serde_json::from_slice(&json)?)).doing("read", path)
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    serde_json::to_vec(value).map_err(io::Error::from).and_then(|json| fs::write(path, json)).doing("write", path)
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|child| child.path())
}

/// Every file at any depth, by its path from `folder`, with its size.
fn files_below(folder: &Path) -> Vec<(PathBuf, u64)> {
    let mut files = Vec::new();
    for child in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = PathBuf::from(child.file_name());
        match child.metadata() {
            Ok(inner) if inner.is_dir() => {
                files.extend(files_below(&child.path()).into_iter().map(|(path, size)| (name.join(path), size)));
            }
            Ok(file) => files.push((name, file.len())),
            Err(_) => {}
        }
    }
    files
}

fn total_size(folder: &Path) -> u64 {
    files_below(folder).iter().map(|(_, size)| size).sum()
}

fn parse_size(text: &str) -> Result<u64> {
    let upper = text.trim().to_ascii_uppercase();
    let number = upper.trim_end_matches(['K', 'M', 'G', 'T', 'I', 'B', ' ']);
    let power = upper[number.len()..].trim().chars().next().and_then(|unit| "BKMGT".find(unit)).unwrap_or(0);
    match number.parse::<f64>() {
        Ok(size) if size >= 0.0 => Ok((size * 1024f64.powi(power as i32)) as u64),
        _ => Err(Error::new(format!("FLOWPROBE_CACHE_SIZE is `{text}`, which is no size"))
            .help("write it like `500M` or `4G`")),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    fn cache(limit: u64) -> (TempDir, Cache) {
        let folder = TempDir::new().unwrap();
        let cache = Cache::open(folder.path(), limit).unwrap();
        (folder, cache)
    }

    fn put(cache: &Cache, name: &str, content: &[u8], inputs: &[&Path]) -> Entry {
        let make = |draft: &Path| {
            fs::write(draft.join("out"), content).unwrap();
            Ok(inputs.iter().map(PathBuf::from).collect())
        };
        cache.get_or_make(Key::of(name), make).unwrap()
    }

    fn content(entry: &Entry) -> Vec<u8> {
        fs::read(entry.folder.join("out")).unwrap()
    }

    #[test]
    fn an_entry_is_made_again_only_when_an_input_changes() {
        let (folder, cache) = cache(DEFAULT_LIMIT);
        let header = folder.path().join("user.h");
        fs::write(&header, "1").unwrap();
        let first = put(&cache, "unit", b"first", &[&header]);
        assert_eq!(content(&put(&cache, "unit", b"second", &[&header])), b"first");
        fs::write(&header, "22").unwrap();
        let third = put(&cache, "unit", b"third", &[&header]);
        assert_eq!((content(&first), content(&third)), (b"first".to_vec(), b"third".to_vec()));
        assert_ne!(first.digest, third.digest);
        assert_eq!(content(&put(&cache, "unit", b"fourth", &[&header])), b"third");
    }

    #[test]
    fn a_damaged_entry_is_not_used() {
        let (_folder, cache) = cache(DEFAULT_LIMIT);
        for victim in ["out", RECORD] {
            fs::write(put(&cache, victim, b"whole", &[]).folder.join(victim), "").unwrap();
            assert_eq!(content(&put(&cache, victim, b"again", &[])), b"again");
        }
    }

    #[test]
    fn a_failure_leaves_nothing() {
        let (_folder, cache) = cache(DEFAULT_LIMIT);
        let fail = |draft: &Path| {
            fs::write(draft.join("out"), "half").unwrap();
            Err(Error::new("interrupted"))
        };
        assert!(cache.get_or_make(Key::of("unit"), fail).is_err());
        assert_eq!(files_below(cache.folder()), []);
    }

    #[test]
    fn concurrent_callers_make_an_entry_once() {
        let (_folder, cache) = cache(DEFAULT_LIMIT);
        let made = AtomicUsize::new(0);
        let make = |_: &Path| {
            made.fetch_add(1, Ordering::SeqCst);
            std::thread::sleep(Duration::from_millis(30));
            Ok(Vec::new())
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| cache.get_or_make(Key::of("unit"), make).unwrap());
            }
        });
        assert_eq!(made.into_inner(), 1);
    }

    #[test]
    fn eviction_keeps_the_size_bounded_and_spares_what_is_in_use() {
        let (_folder, cache) = cache(10_000);
        let held = put(&cache, "held", &[1; 2000], &[]);
        for round in 0..20 {
            put(&cache, &round.to_string(), &[0; 2000], &[]);
            assert!(cache.size() <= 10_000);
        }
        assert_eq!(content(&held), [1; 2000]);
        assert!(cache.get(Key::of("0")).is_none() && cache.get(Key::of("19")).is_some());
    }

    #[test]
    fn sizes_take_units() {
        let sizes = ["123", "2k", "1.5 GiB", "500MB"].map(|text| parse_size(text).unwrap());
        assert_eq!(sizes, [123, 2048, 3 << 29, 500 << 20]);
        assert!(parse_size("lots").is_err());
    }
}
