//! The interface through which measurement is woven in.
//!
//! A provider answers once for each site with both halves of a probe, and once for the library with what those
//! probes need. It never holds the output, so both halves are placed or neither is.

use flowprobe_ir::Name;

use crate::api::Needs;
use crate::api::Signature;
use crate::api::Vendor;
use crate::names::word;
use crate::site::{Nesting, SiteKind};
use crate::tree::Site;
use crate::tree::{Ex, Vars};

/// A way of measuring sites. Where several share a site, the one that comes first in the list is outermost.
///
/// ```
/// use flowprobe_codegen::names::string_literal;
/// use flowprobe_codegen::{Answer, Library, Options, Place, Probe, Provider, Support, generate};
///
/// struct Announce;
///
/// impl Provider for Announce {
///     fn name(&self) -> &str {
///         "announce"
///     }
///
///     fn summary(&self) -> &str {
///         "Prints each site's name as it starts"
///     }
///
///     fn probe(&self, place: &Place<'_>) -> Answer {
///         let open = format!("puts({});", string_literal(&place.site.name));
///         Ok((!place.site.per_thread).then(|| Probe::around(open, "fflush(stdout);")))
///     }
///
///     fn support(&self, _: &Library<'_>) -> Support {
///         Support { includes: vec!["<stdio.h>".into()], ..Support::default() }
///     }
/// }
///
/// # let mut graph = flowprobe_ir::GraphBuilder::new("fill");
/// # graph.array("a", flowprobe_ir::Type::Float64, "N");
/// # graph.state("only", |state| _ = state.mapped_tasklet("ones", "i=0:N", &[], "y = 1", &[("y", "a[i]")]));
/// # let graph = flowprobe_ir::check(graph.build()?, None)?;
/// let options = Options { selections: vec!["announce:state".into()], ..Options::default() };
/// let generated = generate(&graph, &options, &mut [Box::new(Announce)])?;
/// assert!(generated.files[0].text.contains(r#"puts("state_only");"#));
/// # Ok::<(), flowprobe_ir::Diagnostics>(())
/// ```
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

    /// The providers that are asked too wherever this one is, at a site of this kind. Their refusals are not reported.
    fn companions(&self, _kind: SiteKind) -> &[&str] {
        &[]
    }

    /// Whether it samples whole calls. Once it has a probe there, it is offered every team of threads, and the library's
    /// description says which site each line of generated code belongs to.
    fn takes_samples(&self) -> bool {
        false
    }

    /// For a provider that takes samples: the probe for the team of a parallel map.
    fn team_probe(&self, _place: &Place<'_>) -> Option<TeamProbe> {
        None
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
///
/// ```
/// use flowprobe_codegen::Probe;
///
/// let counted = Probe { after: "++finished;".into(), ..Probe::around("++active;", "--active;") };
/// assert_eq!(counted.close, "--active;");
/// assert!(Probe::scoped("Zone zone;").close.is_empty());
/// ```
#[derive(Clone, Debug, Default)]
pub struct Probe {
    /// Runs before the site's code.
    pub open: String,
    /// Runs when the site's code has reached its end, before `close`.
    pub after: String,
    /// Runs on every way out: the end, a jump or an exception.
    pub close: String,
}

impl Probe {
    /// A probe of two statements, such as a push and a pop.
    pub fn around(open: impl Into<String>, close: impl Into<String>) -> Probe {
        Probe { open: open.into(), close: close.into(), ..Probe::default() }
    }

    /// A probe that is closed by the destructor of something that it declares.
    pub fn scoped(open: impl Into<String>) -> Probe {
        Probe::around(open, "")
    }
}

/// Declarations whose destructors close them. They run only when a team really starts, and not for a map that is too
/// small for one.
#[derive(Clone, Debug, Default)]
pub struct TeamProbe {
    /// On the thread that starts the team.
    pub around: String,
    /// On each thread of the team, around its share of the work.
    pub on_each_thread: String,
}

/// The library that is being generated, as one provider sees it.
#[derive(Clone, Copy)]
pub struct Library<'a> {
    /// Its name and parameters.
    pub signature: &'a Signature,
    /// Whose runtime and markers a probe may call.
    pub vendor: Vendor,
    /// Whether the graph has work for a GPU, so that the vendor's runtime may be called.
    pub uses_gpu: bool,
    pub(crate) provider: &'a str,
}

impl<'a> Library<'a> {
    /// One without work for a GPU, as `provider` sees it.
    pub fn on_host(signature: &'a Signature, vendor: Vendor, provider: &'a dyn Provider) -> Self {
        Self { signature, vendor, uses_gpu: false, provider: provider.name() }
    }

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
    /// Its identity in the graph, and the expressions that it offers.
    pub site: &'a Site,
    /// Its number among the sites that have probes, by which the measuring runtime knows it.
    pub slot: u32,
    /// Tells a provider whether a site further in would suit it better.
    pub contents: Contents,
    /// Tells a provider how often a probe here would run, and around how much work.
    pub nesting: Nesting,
    /// Each way in which the provider was named here: its name or one of its DaCe names.
    pub spellings: &'a [Name],
    /// The same value that [`Provider::support`] gets.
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
    /// The libraries and flags that the probes' text takes to build.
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
