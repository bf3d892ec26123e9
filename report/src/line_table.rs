//! Finds the site that a machine address belongs to, from the line table that a sampled library leaves with its reports.

use std::collections::HashMap;
use std::rc::Rc;

use gimli::{EndianRcSlice, RunTimeEndian, SectionId};
use object::{Object, ObjectSection};

use crate::description::Description;

/// The runtime's functions for updates that threads may make at once.
const ATOMICS: [&str; 2] = ["atomic_update", "atomic_add"];
const ABOUT_OUTER_LOOPS: [&str; 3] = ["nest", "outer", "inner"];

pub(crate) struct LineTable {
    context: addr2line::Context<EndianRcSlice<RunTimeEndian>>,
    known: HashMap<u64, Option<usize>>,
    /// What the C++ compiler said about loops: lines of `FILE:LINE:REASON`.
    loops: String,
}

impl LineTable {
    /// `bytes` is an ELF file with DWARF's sections.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let file = object::File::parse(bytes).map_err(|error| error.to_string())?;
        let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let section = |id: SectionId| {
            let data = file.section_by_name(id.name()).map(|section| section.uncompressed_data()).transpose()?;
            Ok::<_, object::Error>(EndianRcSlice::new(Rc::from(&*data.unwrap_or_default()), endian))
        };
        let dwarf = gimli::Dwarf::load(section).map_err(|error| error.to_string())?;
        let context = addr2line::Context::from_dwarf(dwarf).map_err(|error| error.to_string())?;
        let loops =
            file.section_by_name(".flowprobe_loops").and_then(|section| section.data().ok()).unwrap_or_default();
        Ok(Self { context, known: HashMap::new(), loops: String::from_utf8_lossy(loops).into_owned() })
    }

    /// By the site of each loop that the C++ compiler spoke of: why it is not vectorised, or nothing if any version is.
    pub fn vectoriser(&self, description: &Description) -> HashMap<usize, Option<String>> {
        let mut found = HashMap::new();
        let remarks = self.loops.lines().filter_map(|remark| {
            let [file, line, reason] = remark.splitn(3, ':').collect::<Vec<_>>()[..] else { return None };
            Some((description.loop_around(description.site_at(file, line.parse().ok()?)?)?, reason))
        });
        for (site, reason) in remarks.filter(|(_, reason)| !ABOUT_OUTER_LOOPS.iter().any(|word| reason.contains(word)))
        {
            let known = found.entry(site).or_insert_with(|| Some(reason.to_owned()));
            known.take_if(|_| reason.is_empty());
        }
        found
    }

    /// Whether a thread that was interrupted at `address` was in an atomic update, or had just finished one.
    pub fn is_atomic(&self, address: u64) -> bool {
        [address, address.saturating_sub(1)].into_iter().any(|address| {
            let Ok(mut frames) = self.context.find_frames(address).skip_all_loads() else { return false };
            let mut functions = std::iter::from_fn(|| frames.next().ok().flatten()).filter_map(|frame| frame.function);
            functions.any(|function| function.raw_name().is_ok_and(|name| ATOMICS.iter().any(|own| name.contains(own))))
        })
    }

    /// Code from a header belongs to the site that it was inlined into.
    pub fn site(&mut self, description: &Description, address: u64) -> Option<usize> {
        *self.known.entry(address).or_insert_with(|| {
            let mut frames = self.context.find_frames(address).skip_all_loads().ok()?;
            let mut places = std::iter::from_fn(|| frames.next().ok().flatten()).filter_map(|frame| frame.location);
            places.find_map(|place| description.site_at(place.file?.rsplit('/').next()?, place.line?))
        })
    }
}
