//! `auto`: timers where they cost nothing that matters, samples below those, and events for work on a GPU.

use flowprobe_codegen::{Answer, Channel, Context, Library, Nesting, Place, Probe, Provider, SiteKind, Support};

use crate::meter::{self, declare, work};

pub struct Auto;

/// The more often a site may run, the more work it has to hold.
fn is_coarse(nesting: Nesting) -> bool {
    !nesting.in_innermost_loop && (nesting.within > nesting.around || (nesting.around == 0 && nesting.has_own_code))
}

impl Provider for Auto {
    fn name(&self) -> &str {
        "auto"
    }

    fn summary(&self) -> &str {
        "The profile to start with: coarse timers, samples below them, and events on a GPU"
    }

    fn suits(&self, kind: SiteKind) -> bool {
        meter::computes(kind) && kind != SiteKind::Tasklet
    }

    fn companions(&self, kind: SiteKind) -> &[&str] {
        match kind {
            SiteKind::Sdfg => &["hotspots"],
            SiteKind::Map | SiteKind::Node | SiteKind::Copy => &["gpu-events"],
            _ => &[],
        }
    }

    fn probe(&self, place: &Place<'_>) -> Answer {
        // `-O2` may have put a map around it.
        let is_in_map = place.site.in_map || (place.site.context == Context::Parallel && !place.site.per_thread);
        if !place.nesting.is_call && (is_in_map || !is_coarse(place.nesting)) {
            return Ok(None);
        }
        if place.nesting.is_call || place.site.mpi.is_some() {
            return crate::timer::Timer.probe(place);
        }
        // Sizes are known only at run time, so the timer itself finds out whether the site is too short after all.
        let (timer, work) = (place.local(), work(place).unwrap_or_else(|| "0, 0, 0".into()));
        let declaration = declare("CoarseTimer", place, &format!(", {timer}_is_dropped"));
        let open = format!("static bool {timer}_is_dropped;\n{declaration}if ({timer}) {timer}.start({work});");
        Ok(Some(Probe::scoped(open)))
    }

    fn support(&self, _: &Library<'_>) -> Support {
        Support { channel: Some(Channel::default()), ..Support::default() }
    }
}
