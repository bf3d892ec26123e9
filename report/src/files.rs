//! Finds report files and reads them, turning every failure into words.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use crate::description::Description;
use crate::line_table::LineTable;
use crate::wire;

/// No report or description is read beyond this size.
const MAX_FILE_BYTES: u64 = 1 << 30;

/// The report files in `folder`, in the order of their names.
pub(crate) fn reports_in(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        let text = name.to_string_lossy();
        if text.starts_with("flowprobe-") && text.ends_with(".json") {
            files.push(folder.join(name));
        }
    }
    files.sort();
    Ok(files)
}

/// Reads just enough to know that `path` is a report, and which rank wrote it.
pub(crate) fn rank_of(path: &Path) -> Result<Option<u32>, String> {
    let head: wire::Head = parse(&read(path)?)?;
    if head.format != wire::FORMAT {
        return Err("it is not a report that a measured program wrote".to_owned());
    }
    if head.version != wire::VERSION {
        return Err(format!("it has version {}, and this flowprobe reads version {}", head.version, wire::VERSION));
    }
    Ok(head.process.rank)
}

pub(crate) fn json<T: DeserializeOwned>(path: &Path) -> Result<T, String> {
    parse(&read(path)?)
}

/// Brings the report `file` at `path` up to date with its journal, if it has one.
pub(crate) fn apply_journal(path: &Path, file: &mut wire::File) -> Result<(), String> {
    let Some(name) = &file.journal else { return Ok(()) };
    let path = path.with_file_name(file_name(name)?);
    if !path.exists() {
        return Ok(());
    }
    // Each line holds all the figures of one library so far. The process may have died within the last.
    for line in read(&path)?.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")) {
        let later: wire::Module = parse(line)?;
        let earlier = file.modules.iter_mut().rfind(|module| module.description == later.description);
        *earlier.ok_or("it names a library that the report lacks")? = later;
    }
    Ok(())
}

/// The description `id` that belongs to the report at `report`.
pub(crate) fn description(report: &Path, id: &str) -> Result<Description, String> {
    from_shelf(report, &format!("{id}.json"), Description::parse)
}

pub(crate) fn line_table(report: &Path, id: &str) -> Result<LineTable, String> {
    from_shelf(report, &format!("{id}.lines"), LineTable::parse)
}

/// The path of the file `name` among those that the reports beside `report` share.
pub(crate) fn on_shelf(report: &Path, name: &str) -> Result<PathBuf, String> {
    Ok(report.with_file_name("descriptions").join(file_name(name)?))
}

fn from_shelf<T>(report: &Path, name: &str, parse: fn(&[u8]) -> Result<T, String>) -> Result<T, String> {
    let path = on_shelf(report, name)?;
    read(&path).and_then(|bytes| parse(&bytes)).map_err(|why| format!("{}: {why}", path.display()))
}

/// `name`, if it leads to no other folder. A report cannot name a file anywhere else.
pub(crate) fn file_name(name: &str) -> Result<&str, String> {
    if Path::new(name).file_name().is_some_and(|last| last == name) {
        Ok(name)
    } else {
        Err(format!("`{name}` is not the name of a file"))
    }
}

/// Opens a plain file. Opening anything else, such as a pipe, could block for ever.
pub(crate) fn open(path: &Path) -> Result<fs::File, String> {
    if !fs::metadata(path).map_err(|error| error.to_string())?.is_file() {
        return Err("it is not a plain file".to_owned());
    }
    fs::File::open(path).map_err(|error| error.to_string())
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>, String> {
    let mut file = open(path)?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
        return Err("it is larger than 1 GiB".to_owned());
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    Ok(bytes)
}

fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, String> {
    serde_json::from_slice(text).map_err(|error| match error.classify() {
        serde_json::error::Category::Eof => format!("it is cut short after {} bytes", text.len()),
        serde_json::error::Category::Syntax => format!("it is not JSON ({error})"),
        _ => format!("it is not a valid report ({error})"),
    })
}
