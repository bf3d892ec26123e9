//! Reads and writes NumPy's `.npz` files.
//!
//! ```
//! use flowprobe::array::{Array, Arrays, npz};
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("in.npz");
//! let arrays = Arrays::from([("a".into(), Array::new(&[2, 2], &[1, 2, 3, 4]))]);
//! npz::write(std::fs::File::create(&path)?, &arrays)?;
//! assert_eq!(npz::read(&path)?, arrays);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, Write};
use std::ops::Range;
use std::path::Path;

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, TypeStr, WriteOptions, WriterBuilder};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Array, Arrays, Element, Field, Layout, byte_count};
use crate::error::{Error, IoContext, Result};

const HOW_TO_WRITE: &str = "write the arguments with `numpy.savez(path, NAME=value, ...)`";

/// The arrays in the file at `path`, which may be compressed, big-endian or in Fortran order.
pub fn read(path: &Path) -> Result<Arrays> {
    let mut file = File::open(path).doing("read", path)?;
    let arrays = if file.metadata().is_ok_and(|file| file.is_file()) {
        read_archive(BufReader::new(file))
    } else {
        let mut piped = Vec::new();
        file.read_to_end(&mut piped).doing("read", path)?;
        read_archive(Cursor::new(piped))
    };
    arrays.map_err(|cause| Error::new(format!("{}: {cause}", path.display())).help(HOW_TO_WRITE))
}

/// Writes `arrays` as `numpy.savez` would.
pub fn write(out: impl Write, arrays: &Arrays) -> io::Result<()> {
    let mut archive = ZipWriter::new_stream(out);
    for (name, array) in arrays {
        let large = array.bytes.len() > i32::MAX as usize;
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(large);
        archive.start_file(format!("{name}.npy"), options)?;
        let shape: Vec<u64> = array.shape.iter().map(|&extent| extent as u64).collect();
        WriteOptions::new_header_only()
            .dtype(dtype(&array.element))
            .shape(&shape)
            .writer(&mut archive)
            .write_header_only()?;
        archive.write_all(&array.bytes)?;
    }
    archive.finish()?;
    Ok(())
}

fn read_archive(mut file: impl Read + Seek) -> io::Result<Arrays> {
    let mut start = Vec::new();
    file.by_ref().take(32).read_to_end(&mut start)?;
    let mut archive = ZipArchive::new(file).map_err(|_| io::Error::other(not_an_archive(&start)))?;
    let mut arrays = Arrays::new();
    for index in 0..archive.len() {
        let member = archive.by_index(index)?;
        let full_name = String::from_utf8_lossy(member.name_raw()).into_owned();
        let name = full_name.strip_suffix(".npy").unwrap_or(&full_name);
        let array = read_array(member).map_err(|cause| io::Error::other(format!("cannot read `{name}`: {cause}")))?;
        arrays.insert(name.to_owned(), array);
    }
    Ok(arrays)
}

fn not_an_archive(start: &[u8]) -> &'static str {
    match start {
        [] => "the file is empty",
        [b'P', b'K', ..] => "the file is cut short or damaged",
        _ if start.starts_with(b"\x93NUMPY") => "this is a single `.npy` array, which has no name",
        _ if start.starts_with(b"version https://git-lfs") => {
            "this is a Git LFS pointer; fetch the file with `git lfs pull`"
        }
        _ => "this is not an `.npz` file",
    }
}

fn read_array(mut member: impl Read) -> io::Result<Array> {
    let header = NpyHeader::from_reader(Cursor::new(read_header(&mut member)?))?;
    let mut swapped = Vec::new();
    let element = element(&header.dtype(), 0, &mut swapped)?;
    let shape: Vec<usize> = header.shape().iter().map(|&extent| extent as usize).collect();
    let size = byte_count(&element, &shape).ok_or_else(|| io::Error::other("its shape is impossibly large"))?;

    // Asking for one byte more reaches the end of the member, where its checksum is tested.
    let mut bytes = Vec::new();
    member.take((size as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    if bytes.len() != size {
        return Err(io::Error::other(format!("its data is not the {size} bytes that its shape needs")));
    }
    if !swapped.is_empty() {
        for item in bytes.chunks_exact_mut(element.size()) {
            swapped.iter().for_each(|word| item[word.clone()].reverse());
        }
    }
    if header.order() == Order::Fortran && size > 0 {
        bytes = Layout::fortran(&shape).gather(element.size(), bytes);
    }
    Ok(Array { element, shape, bytes })
}

/// The header's bytes, if they are tame enough for `npyz`, whose parser backtracks and multiplies unchecked.
fn read_header(member: &mut impl Read) -> io::Result<Vec<u8>> {
    const MAX_LENGTH: u32 = 10_000; // NumPy's own limit
    const MAX_NESTING: i32 = 7;
    let damaged = || io::Error::other("it is not a NumPy array, or its header is damaged");
    let mut header = vec![0; 12];
    member.read_exact(&mut header).map_err(|_| damaged())?;
    let (text_start, length) = match header[..] {
        [0x93, .., 1, _, a, b, _, _] => (10, u32::from_le_bytes([a, b, 0, 0])),
        [0x93, .., a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d])),
        _ => return Err(damaged()),
    };
    if !(2..=MAX_LENGTH).contains(&length) {
        return Err(damaged());
    }
    header.resize(text_start + length as usize, 0);
    member.read_exact(&mut header[12..]).map_err(|_| damaged())?;

    let text = String::from_utf8_lossy(&header[text_start..]);
    let step = |c: char| i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
    let too_deep =
        text.chars().try_fold(0, |depth, c| Some(depth + step(c)).filter(|depth| *depth <= MAX_NESTING)).is_none();
    let shape = text.rsplit_once("'shape'").map_or("", |(_, shape)| shape);
    let mut extents = shape.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse::<u64>().ok());
    let overflows = extents.try_fold(1_u64, |count, extent| count.checked_mul(extent.max(1))).is_none();
    if too_deep || overflows { Err(damaged()) } else { Ok(header) }
}

/// The element type for `dtype`. Notes in `swapped` the words, from `offset`, that are in the other byte order.
fn element(dtype: &DType, offset: usize, swapped: &mut Vec<Range<usize>>) -> io::Result<Element> {
    match dtype {
        DType::Plain(number) => {
            let element = number_type(number)?;
            if ![Endianness::of_machine(), Endianness::Irrelevant].contains(&number.endianness()) {
                let word = if let Element::Complex(size) = element { size / 2 } else { element.size() };
                swapped.extend((offset..offset + element.size()).step_by(word).map(|start| start..start + word));
            }
            Ok(element)
        }
        DType::Record(members) => {
            let (mut fields, mut size) = (Vec::new(), 0_usize);
            for npyz::Field { name, dtype } in members {
                if !name.is_empty() {
                    fields.push(Field {
                        name: name.clone(),
                        offset: size,
                        element: element(dtype, offset + size, swapped)?,
                    });
                }
                size += dtype.num_bytes().unwrap_or(0);
            }
            Ok(Element::Record { fields, size })
        }
        DType::Array(..) => Err(io::Error::other("its records hold arrays, which is not supported")),
    }
}

fn number_type(text: &TypeStr) -> io::Result<Element> {
    Ok(match (text.type_char(), text.size_field() as usize) {
        (TypeChar::Bool, 1) => Element::Bool,
        (TypeChar::Int, size @ (1 | 2 | 4 | 8)) => Element::Int(size),
        (TypeChar::Uint, size @ (1 | 2 | 4 | 8)) => Element::Uint(size),
        (TypeChar::Float, size @ (2 | 4 | 8)) => Element::Float(size),
        (TypeChar::Complex, size @ (8 | 16)) => Element::Complex(size),
        (TypeChar::Object, _) => return Err(io::Error::other("it holds pickled Python objects, not numbers")),
        _ => return Err(io::Error::other(format!("its type `{text}` is not one that a graph can take"))),
    })
}

fn dtype(element: &Element) -> DType {
    let plain = |kind: char, size: usize| {
        let order = if size == 1 || kind == 'V' { Endianness::Irrelevant } else { Endianness::of_machine() };
        DType::Plain(format!("{}{kind}{size}", order.to_str()).parse().expect("a NumPy type string"))
    };
    let padding = |size: usize| (size > 0).then(|| npyz::Field { name: String::new(), dtype: plain('V', size) });
    match element {
        Element::Bool => plain('b', 1),
        Element::Int(size) => plain('i', *size),
        Element::Uint(size) => plain('u', *size),
        Element::Float(size) => plain('f', *size),
        Element::Complex(size) => plain('c', *size),
        Element::Record { fields, size } => {
            let (mut members, mut end) = (Vec::new(), 0);
            for field in fields {
                members.extend(padding(field.offset - end));
                members.push(npyz::Field { name: field.name.clone(), dtype: dtype(&field.element) });
                end = field.offset + field.element.size();
            }
            members.extend(padding(size - end));
            DType::Record(members)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn npy(header: &str, data: &[u8]) -> io::Result<Array> {
        let length = (header.len() as u16).to_le_bytes();
        read_array(&[b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), data].concat()[..])
    }

    #[test]
    fn what_is_written_reads_back() {
        let record = Element::c_struct([("i".to_owned(), Element::Int(1)), ("v".to_owned(), Element::Float(8))]);
        let arrays = Arrays::from([
            ("größe".to_owned(), Array::scalar(true)),
            ("empty".to_owned(), Array::new::<f32>(&[2, 0], &[])),
            ("z".to_owned(), Array::new(&[1, 2], &[[1.0, 2.0], [3.0, 4.0]])),
            ("pairs".to_owned(), Array::from_bytes(record, vec![2], (0..32).collect())),
        ]);
        let mut file = Vec::new();
        write(&mut file, &arrays).unwrap();
        assert_eq!(read_archive(Cursor::new(&file)).unwrap(), arrays);
        assert!(read_archive(Cursor::new(&file[..file.len() / 2])).unwrap_err().to_string().contains("cut short"));
    }

    #[test]
    fn big_endian_fortran_order_becomes_native_row_major() {
        let data = [0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0];
        let array = npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }", &data).unwrap();
        assert_eq!(array, Array::new::<i16>(&[2, 3], &[1, 2, 3, 4, 5, 256]));
        let data = [1.5_f32.to_be_bytes(), 2.5_f32.to_be_bytes()].concat();
        assert_eq!(
            npy("{'descr': '>c8', 'fortran_order': False, 'shape': (), }", &data).unwrap(),
            Array::scalar([1.5_f32, 2.5])
        );
    }

    #[test]
    fn impossible_headers_are_refused() {
        let said = |descr: &str, shape: &str| {
            npy(&format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"), &[])
                .unwrap_err()
                .to_string()
        };
        assert!(said("'|O'", "()").contains("pickled"));
        assert!(said("'<U3'", "()").contains("`<U3`"));
        assert!(said("'<f8'", "(1000000000000,)").contains("8000000000000 bytes"));
        assert!(said("'<f8'", "(9999999999999, 9999999999999)").contains("damaged"));
        assert!(said(&"[".repeat(5000), "()").contains("damaged"));
    }
}
