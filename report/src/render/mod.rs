//! The forms in which a report is shown, other than HTML. Labels are text in all of them.

pub(crate) mod data;
mod diff;
pub(crate) mod sections;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod trace;
