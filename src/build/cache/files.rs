//! Reading, writing and measuring the files of an entry.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::build::key::Key;
use crate::error::{IoContext, Result};

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    fs::read(path).and_then(|json| Ok(serde_json::from_slice(&json)?)).doing("read", path)
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    serde_json::to_vec(value).map_err(io::Error::from).and_then(|json| fs::write(path, json)).doing("write", path)
}

pub fn content_key(path: &Path) -> Option<Key> {
    fs::read(path).ok().map(Key::of)
}

pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|child| child.path())
}

/// Every file at any depth, by its path from `folder`, with its size.
pub fn files_below(folder: &Path) -> Vec<(PathBuf, u64)> {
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

pub fn total_size(folder: &Path) -> u64 {
    files_below(folder).iter().map(|(_, size)| size).sum()
}
