//! Keeps the cache below its size limit.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;

use super::Cache;
use super::files::{children, total_size};
use crate::build::tool::setting;
use crate::error::{Error, Result};

pub const DEFAULT_LIMIT: u64 = 2 << 30;

/// How long an unlocked draft is spared: its maker may be about to lock it.
const DRAFT_GRACE: Duration = Duration::from_secs(60);

impl Cache {
    /// Adds to the running total, so that the entries need only be walked once that is over the limit.
    pub(super) fn account_for(&self, added: u64) -> io::Result<()> {
        self.remove_abandoned_drafts();
        let mut ledger =
            File::options().read(true).write(true).create(true).truncate(false).open(self.root.join("size"))?;
        let _ = ledger.lock();
        let mut text = Vec::new();
        ledger.read_to_end(&mut text)?;
        let total = match String::from_utf8_lossy(&text).trim().parse::<u64>().map(|total| total.saturating_add(added))
        {
            Ok(total) if total <= self.limit => total,
            _ => self.evict(),
        };
        ledger.rewind()?;
        let line = format!("{total:20}\n");
        ledger.write_all(line.as_bytes())?;
        ledger.set_len(line.len() as u64)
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

/// The limit in bytes that `FLOWPROBE_CACHE_SIZE` sets.
pub fn limit_from_env() -> Result<u64> {
    setting("FLOWPROBE_CACHE_SIZE").map_or(Ok(DEFAULT_LIMIT), |size| parse_size(&size.to_string_lossy()))
}

pub fn parse_size(text: &str) -> Result<u64> {
    let upper = text.trim().to_ascii_uppercase();
    let number = upper.trim_end_matches(['K', 'M', 'G', 'T', 'I', 'B', ' ']);
    let power = upper[number.len()..].trim().chars().next().and_then(|unit| "BKMGT".find(unit)).unwrap_or(0);
    match number.parse::<f64>() {
        Ok(size) if size >= 0.0 => Ok((size * 1024f64.powi(power as i32)) as u64),
        _ => Err(Error::new(format!("FLOWPROBE_CACHE_SIZE is `{text}`, which is no size"))
            .help("write it like `500M` or `4G`")),
    }
}
