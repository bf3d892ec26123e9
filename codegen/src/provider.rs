//! The interface through which measurement is woven in.
//!
//! A provider answers once for each site with both halves of a probe, and once for the library with what those
//! probes need. It never holds the output, so both halves are placed or neither is.

use flowprobe_ir::Name;

use crate::names::word;
use crate::tree::{Ex, Vars};
use crate::{Needs, Signature, Site, SiteKind, Vendor};

/// A way of measuring sites. Where several share a site, the one that comes first in the list is outermost.
pub trait Provider: Send {
    /// The name in selections and reports.
    fn name(&self) -> &str;

    /// One line for `flowprobe providers`.
    fn summary(&self) -> &str;

    /// The values of DaCe's `instrument` field that mean this provider. The first is what the plain name means.
    fn dace_names(&self) -> &[&str] {
        &[]
    }

    /// Whether it can measure sites of this kind at all.
    fn suits(&self, kind: SiteKind) -> bool {
        kind != SiteKind::Access
    }

    /// Whether a mark on a state also covers its copies, and a mark on a graph its allocations, init and exit.
    fn covers_parts(&self) -> bool {
        false
    }

    /// The probe for a selected site, which is never in device code.
    fn probe(&self, place: &Place<'_>) -> Answer;

    /// What the probes need from the rest of the library. It is asked only if there is any probe.
    fn support(&self, library: &Library<'_>) -> Support;
}

/// `Ok(None)` means that nothing belongs here. `Err` says why the site cannot be measured, which becomes a warning if
/// the graph has a mark there.
pub type Answer = Result<Option<Probe>, String>;

/// C++ statements around a site. They share one scope, so `open` may declare variables for the other two.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    pub open: String,
    /// Runs when the site's code has reached its end, before `close`.
    pub after: String,
    /// Runs on every way out: the end, a jump or an exception.
    pub close: String,
}

impl Probe {
    pub fn around(open: impl Into<String>, close: impl Into<String>) -> Probe {
        Probe { open: open.into(), close: close.into(), ..Probe::default() }
    }

    /// A probe that is closed by the destructor of something that it declares.
    pub fn scoped(open: impl Into<String>) -> Probe {
        Probe::around(open, "")
    }
}

/// The library that is being generated, as one provider sees it.
#[derive(Clone, Copy)]
pub struct Library<'a> {
    pub signature: &'a Signature,
    pub vendor: Vendor,
    /// Whether the graph has work for a GPU, so that the vendor's runtime may be called.
    pub uses_gpu: bool,
    pub(crate) provider: &'a str,
}

impl Library<'_> {
    /// The variable of the provider's [`Channel`]. Names that start with it are the provider's to use.
    pub fn channel(&self) -> String {
        format!("fp_probe_{}", word(self.provider))
    }
}

/// What the code of a site holds, at any depth.
#[derive(Clone, Copy, Debug, Default)]
pub struct Contents {
    /// It is a parallel map, whose threads will be offered next as a site with [`Site::per_thread`].
    pub thread_site: bool,
    /// It may start a team of threads.
    pub threads: bool,
    /// It may queue work on a GPU.
    pub gpu_work: bool,
}

/// A site that is offered to a provider.
pub struct Place<'a> {
    pub site: &'a Site,
    /// Its number among the sites that have probes, by which the measuring runtime knows it.
    pub slot: u32,
    pub contents: Contents,
    /// Each way in which the provider was named here: its name or one of its DaCe names.
    pub spellings: &'a [Name],
    pub library: Library<'a>,
    pub(crate) vars: &'a Vars,
}

impl Place<'_> {
    /// One of the site's expressions as C++.
    pub fn show(&self, ex: &Ex) -> String {
        self.vars.show(ex).to_string()
    }

    /// A name for a local variable that nothing else has. Longer names that start with it are free too.
    pub fn local(&self) -> String {
        format!("fp_{}_{}", word(self.library.provider), self.slot)
    }
}

/// What a provider adds to a library besides its probes. All text is C++.
#[derive(Clone, Debug, Default)]
pub struct Support {
    /// Each as it follows `#include`, with its quotes or angle brackets.
    pub includes: Vec<String>,
    /// At file scope in every unit.
    pub declarations: String,
    /// At file scope in one unit.
    pub definitions: String,
    /// Member declarations, reached through `__state->`.
    pub state_fields: Vec<String>,
    /// C declarations for `NAME.h`.
    pub interface: String,
    /// Runs at the start of init.
    pub set_up: String,
    /// Runs at the end of each call.
    pub after_call: String,
    /// Runs at the end of exit.
    pub tear_down: String,
    pub needs: Needs,
    /// Set by a provider that records through the measuring runtime.
    pub channel: Option<Channel>,
}

/// A provider's line to the measuring runtime, which brings switching, sampling and reports.
#[derive(Clone, Debug, Default)]
pub struct Channel {
    /// An expression for the name of the clock, if it is not the host's.
    pub clock: Option<String>,
    /// A function of the outside library that the runtime is to drive, and an expression for its version.
    pub anchor: Option<(String, String)>,
}
