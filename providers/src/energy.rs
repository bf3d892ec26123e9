//! `energy`: joules from RAPL and NVML.

use flowprobe_codegen::{Answer, Library, Place, Provider, SiteKind, Support};

use crate::meter::{self, meter, only_on_the_calling_thread};

pub struct Energy;

impl Provider for Energy {
    fn name(&self) -> &str {
        "energy"
    }

    fn summary(&self) -> &str {
        "Joules from RAPL and NVML"
    }

    fn suits(&self, kind: SiteKind) -> bool {
        meter::computes(kind)
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        if place.site.per_thread {
            return Ok(None);
        }
        only_on_the_calling_thread(place, "energy is counted for whole processors")?;
        Ok(Some(meter(place, false)))
    }

    fn support(&self, library: &Library<'_>) -> Support {
        meter::support(library)
    }
}
