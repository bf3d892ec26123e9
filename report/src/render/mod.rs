//! The forms in which a report is shown, other than HTML. Labels are text in all of them.

pub(crate) mod csv;
pub(crate) mod diff;
mod grid;
pub(crate) mod hotspots;
pub(crate) mod json;
mod roofline;
pub(crate) mod sections;
pub(crate) mod shown;
pub(crate) mod summary;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod trace;
pub(crate) mod units;
