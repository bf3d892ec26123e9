//! Turns the bytes of a graph file into JSON text, whatever an editor or a transfer did to them.
//!
//! The content decides, never the file's name. This module also recognises the things that people pass in
//! place of a graph, so that the message names the cause and not a JSON syntax error.
//!
//! ```
//! use flowprobe_ir::source::{SourceError, decode};
//!
//! let utf16 = b"{\0}\0";
//! assert_eq!(decode(utf16.to_vec()).as_deref(), Ok("{}"));
//! assert_eq!(decode(b"version https://git-lfs.github.com/spec/v1".to_vec()), Err(SourceError::LfsPointer));
//! ```

use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use flate2::bufread::MultiGzDecoder;

/// The most bytes that a graph may have, both as a file and after decompression.
pub const MAX_BYTES: usize = 1 << 30;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// A `.sdfgz` that was sent through `gzip` once more is still read.
const MAX_GZIP_LAYERS: usize = 2;

/// Deflate cannot shrink anything by more than this.
const MAX_DEFLATE_RATIO: usize = 1032;

/// The first bytes of other formats, and what to say about each.
const OTHER_FORMATS: &[(&[u8], &str)] = &[
    (b"PK\x03\x04", "a zip archive or an `.npz` file; unpack an archive, and pass arguments with `--args`"),
    (b"\x93NUMPY", "a NumPy array; pass arguments in an `.npz` file with `--args`"),
    (b"\x7fELF", "a compiled program or library; pass the `.sdfg` file that it was made from"),
    (b"\x80\x04", "a Python pickle; write the graph with `sdfg.save(path)`"),
    (b"\x80\x05", "a Python pickle; write the graph with `sdfg.save(path)`"),
    (b"\xfd7zXZ", "compressed with xz; decompress it first, as only gzip is read"),
    (b"BZh", "compressed with bzip2; decompress it first, as only gzip is read"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; decompress it first, as only gzip is read"),
    (GZIP_MAGIC, "gzipped several times over; decompress it first"),
];

/// Why a file's bytes are not the text of a graph.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SourceError {
    /// There is nothing but white space.
    #[error("the file is empty; save or copy the graph again")]
    Empty,
    /// The file, or what it decompresses to, is over [`MAX_BYTES`].
    #[error("the graph is larger than the limit of {} MiB (after decompression); save it without indentation or split it", MAX_BYTES >> 20)]
    TooLarge,
    /// The file stops in the middle.
    #[error("the file is cut short: {0}; copy or save it again")]
    Cut(&'static str),
    /// The gzip stream does not decompress.
    #[error("the gzip data is damaged ({0}); copy the file again, in binary mode")]
    Damaged(String),
    /// The file is the placeholder that Git LFS leaves in a checkout.
    #[error("this is a Git LFS pointer, not the graph itself; fetch the graph with `git lfs pull`")]
    LfsPointer,
    /// The bytes are neither UTF-8 nor UTF-16.
    #[error("the file is not UTF-8 or UTF-16 text (line {line}); save it as UTF-8")]
    Encoding {
        /// The line of the first bad byte, from 1.
        line: usize,
    },
    /// The file is in some other known format.
    #[error("this is not a graph: it is {0}")]
    OtherFormat(&'static str),
}

/// The JSON text in `bytes`, which may be gzipped, start with a byte-order mark, or be UTF-16.
///
/// ```
/// let text = flowprobe_ir::source::decode(b"\xef\xbb\xbf{}".to_vec()).unwrap();
/// assert_eq!(text, "{}");
/// ```
///
/// # Errors
///
/// The bytes are empty, too many, cut, damaged or of another known format. Whether the text is JSON is left to
/// [`read`](crate::read).
pub fn decode(bytes: Vec<u8>) -> Result<String, SourceError> {
    decode_within(bytes, MAX_BYTES)
}

fn decode_within(mut bytes: Vec<u8>, limit: usize) -> Result<String, SourceError> {
    if bytes.len() > limit {
        return Err(SourceError::TooLarge);
    }
    for _ in 0..MAX_GZIP_LAYERS {
        if bytes.starts_with(GZIP_MAGIC) {
            bytes = gunzip(&bytes, limit)?;
        }
    }
    if let Some((_, what)) = OTHER_FORMATS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        return Err(SourceError::OtherFormat(what));
    }
    let text = to_text(bytes)?;
    check_outline(text.trim_ascii())?;
    Ok(text)
}

fn gunzip(packed: &[u8], limit: usize) -> Result<Vec<u8>, SourceError> {
    // The trailer states the size, which saves growing a buffer of hundreds of megabytes. It is only a hint.
    let stated = packed.last_chunk().map_or(0, |size| u32::from_le_bytes(*size) as usize);
    let plausible = stated <= limit.min(packed.len().saturating_mul(MAX_DEFLATE_RATIO));
    let mut bytes = Vec::new();
    let reader = || MultiGzDecoder::new(packed).take(limit as u64 + 1);
    let size = if plausible { stated } else { io::copy(&mut reader(), &mut io::sink()).map_err(gzip_error)? as usize };
    if size > limit || bytes.try_reserve_exact(size).is_err() {
        return Err(SourceError::TooLarge);
    }
    reader().read_to_end(&mut bytes).map_err(gzip_error)?;
    if bytes.len() > limit { Err(SourceError::TooLarge) } else { Ok(bytes) }
}

fn gzip_error(error: io::Error) -> SourceError {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => SourceError::Cut("its gzip data stops early"),
        io::ErrorKind::OutOfMemory => SourceError::TooLarge,
        _ => SourceError::Damaged(error.to_string()),
    }
}

fn to_text(mut bytes: Vec<u8>) -> Result<String, SourceError> {
    // JSON starts with an ASCII character, so a zero in the first two bytes gives UTF-16 away even without a mark.
    let (encoding, mark) = Encoding::for_bom(&bytes).unwrap_or(match bytes[..] {
        [0, 1..128, ..] => (UTF_16BE, 0),
        [1..128, 0, ..] => (UTF_16LE, 0),
        _ => (UTF_8, 0),
    });
    if encoding == UTF_8 {
        bytes.drain(..mark);
        return String::from_utf8(bytes).map_err(|error| match error.utf8_error().error_len() {
            None => SourceError::Cut("it ends inside a character"),
            Some(_) => bad_byte_after(&error.as_bytes()[..error.utf8_error().valid_up_to()]),
        });
    }
    if !bytes.len().is_multiple_of(2) {
        return Err(SourceError::Cut("it ends inside a character"));
    }
    let (text, malformed) = encoding.decode_without_bom_handling(&bytes[mark..]);
    match text.find(['\0', char::REPLACEMENT_CHARACTER]) {
        Some(at) if malformed || text[at..].starts_with('\0') => Err(bad_byte_after(text[..at].as_bytes())),
        _ => Ok(text.into_owned()),
    }
}

fn bad_byte_after(good: &[u8]) -> SourceError {
    SourceError::Encoding { line: 1 + good.iter().filter(|&&byte| byte == b'\n').count() }
}

/// Recognises from its first characters a text that is no graph.
fn check_outline(text: &str) -> Result<(), SourceError> {
    if text.is_empty() {
        Err(SourceError::Empty)
    } else if text.starts_with("version https://git-lfs.github.com/spec/") {
        Err(SourceError::LfsPointer)
    } else if text.starts_with('<') {
        Err(SourceError::OtherFormat("a web page or XML; download the raw file, not the page that shows it"))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    const TEXT: &str = "{\"label\": \"é 風 🌍\"}\r\n";

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(unit).collect()
    }

    #[test]
    fn every_encoding_gives_the_same_text_plain_and_gzipped() {
        for text in [TEXT.to_owned(), format!("\u{feff}{TEXT}")] {
            for bytes in [text.clone().into_bytes(), utf16(&text, u16::to_le_bytes), utf16(&text, u16::to_be_bytes)] {
                assert_eq!(decode(gzip(&gzip(&bytes))).as_deref(), Ok(TEXT));
                assert_eq!(decode(gzip(&bytes)).as_deref(), Ok(TEXT));
                assert_eq!(decode(bytes).as_deref(), Ok(TEXT));
            }
        }
    }

    #[test]
    fn gzip_members_are_joined() {
        assert_eq!(decode([gzip(b"{\"a\":"), gzip(b"1}")].concat()).as_deref(), Ok("{\"a\":1}"));
    }

    #[test]
    fn gzip_cut_anywhere_is_called_cut() {
        let packed = gzip(TEXT.as_bytes());
        for end in 2..packed.len() {
            assert!(matches!(decode(packed[..end].to_vec()), Err(SourceError::Cut(_))), "at {end}");
        }
    }

    #[test]
    fn the_limit_holds_after_decompression_even_if_the_trailer_understates_it() {
        let spaces = gzip(&[b' '; 5000]);
        assert_eq!(decode_within(spaces.clone(), 4000), Err(SourceError::TooLarge));
        assert_eq!(decode_within([spaces, gzip(b"{}")].concat(), 4000), Err(SourceError::TooLarge));
        assert_eq!(decode_within(vec![b' '; 5000], 4000), Err(SourceError::TooLarge));
    }

    #[test]
    fn what_is_no_graph_is_named() {
        let said = |bytes: &[u8]| decode(bytes.to_vec()).unwrap_err().to_string();
        assert!(said(b" \r\n").contains("empty"));
        assert!(said(b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n").contains("git lfs pull"));
        assert!(said(b"PK\x03\x04\xff").contains("--args"));
        assert!(said(b"<!DOCTYPE html>").contains("web page"));
        assert!(said(b"{\n\"a\": \"\xe9\"}").contains("line 2"));
    }
}
