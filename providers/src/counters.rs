//! `likwid`, `likwid-gpu`, `papi` and `perf`: hardware counters.

use flowprobe_codegen::{
    Answer, Candidate, Channel, Context, Dependency, IfMissing, Library, Place, Probe, Provider, SiteKind, Support,
    Vendor,
};

use crate::meter::{self, declare, meter, only_on_the_calling_thread};

pub struct Likwid;
pub struct LikwidGpu;
pub struct Papi;
pub struct Perf;

/// An outside library that the runtime drives.
struct Driven {
    name: &'static str,
    /// What to install to get it.
    packages: &'static str,
    header: &'static str,
    library: &'static str,
    /// The function by which the build finds the library, and the runtime the copy that was linked.
    function: &'static str,
}

impl Driven {
    /// Adds it to `support`, with an expression for the version that the runtime is told.
    fn add_to(&self, mut support: Support, version: &str) -> Support {
        let (header, function) = (Some(self.header.into()), Some(self.function.into()));
        support.needs.depend(Dependency {
            name: self.name.into(),
            install: format!("install {}", self.packages),
            candidates: vec![Candidate { header, function, libraries: vec![self.library.into()], define: None }],
            if_missing: IfMissing::Fail,
        });
        // After the graph's code, whose names the header's macros could otherwise break.
        support.definitions = format!("#include <{}>", self.header);
        support.channel = Some(Channel { clock: None, anchor: Some((self.function.into(), version.into())) });
        support
    }
}

const LIKWID: Driven = Driven {
    name: "LIKWID",
    packages: "LIKWID 5.2 or later (`liblikwid-dev` on Debian and Ubuntu)",
    header: "likwid.h",
    library: "likwid",
    function: "likwid_markerInit",
};

const PAPI: Driven = Driven {
    name: "PAPI",
    packages: "PAPI (`libpapi-dev` on Debian and Ubuntu, `papi-devel` on Fedora)",
    header: "papi.h",
    library: "papi",
    function: "PAPI_library_init",
};

/// CPU counters see only their own thread, so every thread that may work in the site reads them itself.
fn on_each_thread(place: &Place<'_>) -> Answer {
    let needs_team = place.contents.threads && place.site.context == Context::Host && !place.site.per_thread;
    let class = if needs_team { "TeamMeter" } else { "Meter" };
    Ok((!place.contents.thread_site).then(|| Probe::scoped(declare(class, place, ""))))
}

impl Provider for Likwid {
    fn name(&self) -> &str {
        "likwid"
    }

    fn summary(&self) -> &str {
        "CPU counters through LIKWID's markers, alone or under likwid-perfctr"
    }

    fn dace_names(&self) -> &[&str] {
        &["LIKWID_CPU"]
    }

    fn suits(&self, kind: SiteKind) -> bool {
        meter::computes(kind)
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        on_each_thread(place)
    }

    fn support(&self, _: &Library<'_>) -> Support {
        LIKWID.add_to(Support::default(), "0")
    }
}

impl Provider for LikwidGpu {
    fn name(&self) -> &str {
        "likwid-gpu"
    }

    fn summary(&self) -> &str {
        "NVIDIA or AMD counters through LIKWID's markers; waits for the device"
    }

    fn dace_names(&self) -> &[&str] {
        &["LIKWID_GPU"]
    }

    fn suits(&self, kind: SiteKind) -> bool {
        meter::computes(kind)
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        only_on_the_calling_thread(place, "LIKWID's GPU markers serve one thread")?;
        if place.contents.gpu_work { Ok(Some(meter(place, false))) } else { Err("it puts no work on a GPU".into()) }
    }

    /// In place of a version, the runtime is told whose markers to use.
    fn support(&self, library: &Library<'_>) -> Support {
        LIKWID.add_to(meter::support(library), if library.vendor == Vendor::Hip { "1" } else { "0" })
    }
}

impl Provider for Perf {
    fn name(&self) -> &str {
        "perf"
    }

    fn summary(&self) -> &str {
        "The kernel's counters for each thread, with no library to install"
    }

    fn suits(&self, kind: SiteKind) -> bool {
        meter::computes(kind)
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        on_each_thread(place)
    }

    fn support(&self, _: &Library<'_>) -> Support {
        Support { channel: Some(Channel::default()), ..Support::default() }
    }
}

impl Provider for Papi {
    fn name(&self) -> &str {
        "papi"
    }

    fn summary(&self) -> &str {
        "The PAPI events in FLOWPROBE_PAPI_EVENTS, for each thread"
    }

    fn dace_names(&self) -> &[&str] {
        &["PAPI_Counters"]
    }

    fn suits(&self, kind: SiteKind) -> bool {
        meter::computes(kind)
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        on_each_thread(place)
    }

    fn support(&self, _: &Library<'_>) -> Support {
        PAPI.add_to(Support::default(), "PAPI_VER_CURRENT")
    }
}
