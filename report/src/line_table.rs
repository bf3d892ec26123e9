//! Finds the site that a machine address belongs to, from the line table that a sampled library leaves with its reports.

use std::collections::HashMap;
use std::rc::Rc;

use gimli::{EndianRcSlice, RunTimeEndian, SectionId};
use object::{Object, ObjectSection};

use crate::description::Description;

pub(crate) struct LineTable {
    context: addr2line::Context<EndianRcSlice<RunTimeEndian>>,
    known: HashMap<u64, Option<usize>>,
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
        Ok(Self { context, known: HashMap::new() })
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
