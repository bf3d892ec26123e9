//! `memory`, `kokkos` and `tool`: the providers that are told what is allocated, freed and copied.

use flowprobe_codegen::{Answer, Library, Place, Provider, SiteKind, Support};

use crate::meter::{self, meter, only_on_the_calling_thread};

pub struct Memory;
pub struct Kokkos;
pub struct Tool;

impl Provider for Memory {
    fn name(&self) -> &str {
        "memory"
    }

    fn summary(&self) -> &str {
        "Bytes allocated for each container, the high-water mark, and what was live at it"
    }

    fn suits(&self, kind: SiteKind) -> bool {
        kind == SiteKind::Alloc
    }

    fn covers_parts(&self) -> bool {
        true
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        Ok(Some(meter(place, true)))
    }

    fn support(&self, library: &Library<'_>) -> Support {
        meter::support(library)
    }
}

impl Provider for Kokkos {
    fn name(&self) -> &str {
        "kokkos"
    }

    fn summary(&self) -> &str {
        "Drives the Kokkos Tools connector in KOKKOS_TOOLS_LIBS"
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        if place.site.per_thread {
            return Ok(None);
        }
        only_on_the_calling_thread(place, "Kokkos Tools connectors expect one thread")?;
        Ok(Some(meter(place, true)))
    }

    fn support(&self, library: &Library<'_>) -> Support {
        meter::support(library)
    }
}

impl Provider for Tool {
    fn name(&self) -> &str {
        "tool"
    }

    fn summary(&self) -> &str {
        "Calls your own run-time tools, from FLOWPROBE_TOOLS"
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        Ok((!place.site.per_thread).then(|| meter(place, true)))
    }

    fn support(&self, library: &Library<'_>) -> Support {
        meter::support(library)
    }
}
