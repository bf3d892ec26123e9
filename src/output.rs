//! Writes results so that a failure, or another process, never meets half a file.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use tempfile::{NamedTempFile, TempDir};

use crate::error::{Error, IoContext, Result};

/// A private folder that is removed when the value is dropped.
pub(crate) fn scratch() -> Result<TempDir> {
    TempDir::with_prefix("flowprobe-").doing("create a temporary folder (TMPDIR) in", &std::env::temp_dir())
}

/// A file that takes its place only when it is complete.
///
/// Creating it first finds an unwritable path before any long work is done.
///
/// ```
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("results/time.txt");
/// let file = flowprobe::PendingFile::create(&path)?;
/// assert!(!path.exists());
/// file.finish(|out| write!(out, "12 ms"))?;
/// assert_eq!(std::fs::read_to_string(path)?, "12 ms");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct PendingFile {
    target: PathBuf,
    /// Absent when the target is a device or a pipe, which must be written to and not replaced.
    draft: Option<NamedTempFile>,
}

impl PendingFile {
    /// Prepares to write `path`, creating its folder if need be.
    pub fn create(path: &Path) -> Result<Self> {
        Self::with_mode(path, 0o666)
    }

    fn with_mode(path: &Path, mode: u32) -> Result<Self> {
        match path.metadata() {
            Ok(found) if found.is_dir() => {
                return Err(io::Error::from(io::ErrorKind::IsADirectory)).doing("write", path);
            }
            Ok(found) if !found.is_file() => return Ok(Self { target: path.to_owned(), draft: None }),
            _ => {}
        }
        let target = if path.is_symlink() { path.canonicalize().doing("follow", path)? } else { path.to_owned() };
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        fs::create_dir_all(folder).doing("create the folder", folder)?;
        let mut builder = tempfile::Builder::new();
        let draft = builder.prefix(".flowprobe-").permissions(Permissions::from_mode(mode)).tempfile_in(folder);
        Ok(Self { draft: Some(draft.doing("write", path)?), target })
    }

    /// Writes the content and puts the file in place.
    pub fn finish(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        self.fill(write)?;
        self.commit()
    }

    fn fill(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let file = match &self.draft {
            Some(draft) => draft.as_file().try_clone(),
            None => File::options().write(true).open(&self.target),
        };
        let written = file.map(BufWriter::new).and_then(|mut file| write(&mut file).and_then(|()| file.flush()));
        written.doing("write", &self.target)
    }

    fn commit(self) -> Result<()> {
        let Some(draft) = self.draft else { return Ok(()) };
        draft.persist(&self.target).map(drop).map_err(|failure| failure.error).doing("write", &self.target)
    }
}

/// `name` below `folder`. Names come from graphs, so one that could lead elsewhere is refused.
pub(crate) fn inside(folder: &Path, name: &str) -> Result<PathBuf> {
    if !name.is_empty() && Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
        Ok(folder.join(name))
    } else {
        Err(Error::new(format!("the file name {name:?} would lead out of the output folder")))
    }
}

/// Writes all of `files` below `folder` or none, in the given order, and leaves alone those that are up to date.
pub(crate) fn write_all<'a>(folder: &Path, files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Result<()> {
    let mut pending = Vec::new();
    for (name, content) in files {
        let path = inside(folder, name)?;
        let same_size = path.metadata().is_ok_and(|old| old.is_file() && old.len() == content.len() as u64);
        if same_size && fs::read(&path).is_ok_and(|old| old == content) {
            continue;
        }
        let executable = content.starts_with(b"\x7fELF") || content.starts_with(b"#!");
        let file = PendingFile::with_mode(&path, if executable { 0o777 } else { 0o666 })?;
        file.fill(|out| out.write_all(content))?;
        pending.push(file);
    }
    pending.into_iter().try_for_each(PendingFile::commit)
}
